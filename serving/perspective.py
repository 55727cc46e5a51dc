"""Perspective's `comments:analyze`, for comment systems that were built on it."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from ..errors import SixvotesError
from ..inference.answering import Rules
from .service import Refusal, Service, Text

logger = logging.getLogger(__name__)

PERSPECTIVE = "/v1alpha1/comments:"
_STATUSES = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}

Attributes = Mapping[str, tuple[str, str]]  # a task and a label; an empty label stands for any but NO


class Comment(BaseModel):
    text: Text = ""
    type: Literal["PLAIN_TEXT"] = "PLAIN_TEXT"


class Thread(BaseModel):
    article: Comment = Comment()
    parentComment: Comment = Comment()


class Context(BaseModel):
    entries: list[Comment] = []
    articleAndParentComment: Thread = Thread()

    @property
    def text(self) -> str:
        """Join the context with the nearest comment first, since the end of a long context is cut."""
        thread = self.articleAndParentComment
        return "\n".join(part.text for part in (thread.parentComment, *self.entries, thread.article) if part.text)


class Wanted(BaseModel):
    scoreType: Literal["PROBABILITY"] = "PROBABILITY"
    scoreThreshold: float | None = None


class Analyze(BaseModel):
    """The other fields, such as `doNotStore`, concern what Perspective stored. Nothing is stored here."""

    comment: Comment = Comment()
    requestedAttributes: dict[Text, Wanted] = {}
    languages: list[Text] = []
    context: Context | None = None
    clientToken: Text | None = None


def read_attributes(entries: Sequence[str], rules: Rules) -> Attributes:
    """Parse the values of `--attribute`, each NAME=TASK or NAME=TASK:LABEL."""
    attributes = {}
    for entry in entries:
        name, _, target = entry.partition("=")
        task, _, label = target.partition(":")
        if not name or name in attributes or task not in rules:
            tasks = ", ".join(rules)
            raise SixvotesError(
                f"--attribute {entry}: write NAME=TASK, each name once. This model's tasks are {tasks}."
            )
        definition = rules[task].task
        if label not in definition.classes and (label or not definition.can_flag):
            raise SixvotesError(
                f"Write --attribute {name}={task}:LABEL, with one of {', '.join(definition.classes[:12])}."
            )
        attributes[name] = task, label
    return attributes


def perspective_error(refusal: Refusal) -> dict[str, Any]:
    if refusal.status in _STATUSES:
        return {"code": refusal.status, "message": str(refusal), "status": _STATUSES[refusal.status]}
    details = [{"@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error", "errorType": refusal.kind}]
    return {"code": 400, "message": str(refusal), "status": "INVALID_ARGUMENT", "details": details}


@cache
def _warn_of_feedback() -> None:
    logger.warning("warning: a client sends feedback, which is discarded. `sixvotes review` brings decisions back.")


def perspective_routes(service: Service, attributes: Attributes) -> APIRouter:
    router = APIRouter()

    @router.post(f"{PERSPECTIVE}analyze")
    async def analyze(asked: Analyze) -> JSONResponse:
        text = asked.comment.text
        if not text.strip():
            raise Refusal(400, "Comment must be non-empty.", "COMMENT_EMPTY")
        if not asked.requestedAttributes:
            raise Refusal(400, "Missing requested_attributes.", "NO_REQUESTED_ATTRIBUTES")
        if unknown := set(asked.requestedAttributes) - set(attributes):
            known = ", ".join(attributes) or "none; its operator names them with --attribute"
            raise Refusal(400, f"Unknown requested attribute: {unknown.pop()}. This server has {known}.")
        # Clients send a context whether or not it is read, as it was not by Perspective.
        context = asked.context.text if asked.context and service.predictor.context_columns else None
        [row] = await service.answer([service.post(text, context)])
        attribute_scores = {}
        for name, wanted in asked.requestedAttributes.items():
            task, label = attributes[name]
            scores = row[task]["scores"]
            if label:
                value = scores[label]
            else:
                value = 1 - list(scores.values())[service.predictor.rules[task].task.harmless_column]
            if value >= (wanted.scoreThreshold or 0):
                score = {"value": value, "type": "PROBABILITY"}
                whole = {"begin": 0, "end": len(text.encode("utf-16-le")) // 2, "score": score}
                attribute_scores[name] = {"summaryScore": score, "spanScores": [whole]}
        echoed = asked.model_dump(include={"languages", "clientToken"}, exclude_none=True)
        mark = {"truncated": True} if "truncated" in row else {}
        return JSONResponse({"attributeScores": attribute_scores, **echoed, **mark})

    @router.post(f"{PERSPECTIVE}suggestscore")
    async def suggest_score(asked: Analyze) -> dict[str, Any]:
        """Acknowledged, so that clients go on working, and discarded."""
        _warn_of_feedback()
        return asked.model_dump(include={"clientToken"}, exclude_none=True)

    @router.get("/$discovery/rest", include_in_schema=False)
    async def discovery(request: Request) -> dict[str, Any]:
        """Google's clients build themselves from this."""
        methods = {
            name: {
                "id": f"commentanalyzer.comments.{name}",
                "path": PERSPECTIVE[1:] + name,
                "httpMethod": "POST",
                "request": {"$ref": "Body"},
                "response": {"$ref": "Body"},
            }
            for name in ("analyze", "suggestscore")
        }
        return {
            "name": "commentanalyzer",
            "version": "v1alpha1",
            "rootUrl": str(request.base_url),
            "servicePath": "",
            "parameters": {name: {"type": "string", "location": "query"} for name in ("key", "alt")},
            "schemas": {"Body": {"id": "Body", "type": "object", "properties": {}}},
            "resources": {"comments": {"methods": methods}},
        }

    return router
