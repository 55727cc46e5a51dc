"""An imitation of Google's Perspective API, for comment systems that were built on it.

A client sends a comment, and asks for **attributes** by name, such as TOXICITY. It gets one score for each. Here the
server's operator says with --attribute which names exist, and which of the model's scores each stands for.

The fields of requests, replies and errors are Perspective's, so their names and shapes cannot change. The classes below
mirror its request.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import hjson
from fastapi import APIRouter, Depends, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from ..errors import SixvotesError
from ..inference.answering import Rules
from .decisions import decision_score
from .languages import UNDETERMINED, base_language, detect_language
from .refusal import Refusal
from .service import Service, Text

logger = logging.getLogger(__name__)

PERSPECTIVE = "/v1alpha1/comments:"  # a route's path is this, followed by the name of its method
# Google's names for the HTTP statuses that a client gets as they are. Any other is sent as 400.
_STATUSES = {401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}


class Attribute(NamedTuple):
    """The score that one attribute stands for."""

    task: str
    label: str  # if it is empty, the score is one minus that of the task's harmless label


Attributes = Mapping[str, Attribute]  # by the name that clients ask for


class Message(BaseModel):
    """As in all of Google's APIs, a field may be spelt `clientToken` or `client_token`."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Comment(Message):
    text: Text = ""
    type: Literal["PLAIN_TEXT"] = "PLAIN_TEXT"


class Thread(Message):
    article: Comment = Comment()
    parent_comment: Comment = Comment()


class Context(Message):
    entries: list[Comment] = []
    article_and_parent_comment: Thread = Thread()

    @property
    def text(self) -> str:
        """Join the context with the nearest comment first, since the end of a long context is cut."""
        thread = self.article_and_parent_comment
        return "\n".join(part.text for part in (thread.parent_comment, *self.entries, thread.article) if part.text)


class AttributeParameters(Message):
    score_type: Literal["PROBABILITY"] = "PROBABILITY"
    score_threshold: float | None = None


class AnalyzeRequest(Message):
    """The other fields, such as `doNotStore`, concern what Perspective stored. No comment is stored here."""

    comment: Comment = Comment()
    requested_attributes: dict[Text, AttributeParameters] = {}
    languages: list[Text] = []
    drop_unsupported_attributes: bool = False
    context: Context | None = None
    client_token: Text | None = None

    @property
    def echo(self) -> dict[str, Any]:
        """Return `{"clientToken": ...}`, which a reply repeats, or an empty dict if the client sent no token."""
        return self.model_dump(include={"client_token"}, by_alias=True, exclude_none=True)


async def _parse_request(request: Request) -> AnalyzeRequest:
    """Read a body as leniently as Perspective did. Its own samples have keys without quotes."""
    try:
        return AnalyzeRequest.model_validate(hjson.loads(await request.body()))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    except (ValueError, OverflowError, IndexError, RecursionError):  # hjson raises any of these on a malformed body
        raise Refusal(400, "The body is not valid JSON.") from None


LenientRequest = Annotated[AnalyzeRequest, Depends(_parse_request)]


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
        is_valid = label in definition.classes if label else definition.can_flag
        if not is_valid:
            raise SixvotesError(
                f"Write --attribute {name}={task}:LABEL, with one of {', '.join(definition.classes[:12])}."
            )
        attributes[name] = Attribute(task, label)
    return attributes


def perspective_error(refusal: Refusal) -> dict[str, Any]:
    """Return a refusal as Google's APIs word it. Any fault of the request has the code 400."""
    if refusal.status in _STATUSES:
        return {"code": refusal.status, "message": str(refusal), "status": _STATUSES[refusal.status]}
    details = [{"@type": "type.googleapis.com/google.commentanalyzer.v1alpha1.Error", "errorType": refusal.error_type}]
    return {"code": 400, "message": str(refusal), "status": "INVALID_ARGUMENT", "details": details}


@cache  # so that it warns only once
def _warn_of_feedback() -> None:
    logger.warning("warning: a client sends feedback, which is discarded. `sixvotes review` brings decisions back.")


def _check_request(asked: AnalyzeRequest, attributes: Attributes) -> None:
    if not asked.comment.text.strip():
        raise Refusal(400, "Comment must be non-empty.", "COMMENT_EMPTY")
    if not asked.requested_attributes:
        raise Refusal(400, "Missing requested_attributes.", "NO_REQUESTED_ATTRIBUTES")
    if unknown := set(asked.requested_attributes) - set(attributes):
        known = ", ".join(attributes) or "none; its operator names them with --attribute"
        raise Refusal(400, f"Unknown requested attribute: {unknown.pop()}. This server has {known}.")


def _is_supported(languages: Sequence[str], supported: Collection[str]) -> bool:
    """Tell whether a model is for one of a comment's languages. Where either side is unknown, it is taken to be."""
    accepted = {UNDETERMINED, *map(base_language, supported)}
    return not supported or not accepted.isdisjoint(map(base_language, languages))


async def _score_comment(asked: AnalyzeRequest, service: Service, attributes: Attributes) -> dict[str, Any]:
    """Return the reply's `attributeScores`, with `truncated` if a part of the comment went unread."""
    predictor = service.model.predictor
    text = asked.comment.text
    # Perspective ignored the context, so clients send one to any model. One that the model cannot read is dropped.
    context = asked.context.text if asked.context and predictor.context_columns else None
    [row] = await service.answer([service.make_post(text, context, post_id=asked.client_token or "")])
    attribute_scores = {}
    for name, parameters in asked.requested_attributes.items():
        task, label = attributes[name]
        scores = row[task]["scores"]
        value = scores[label] if label else decision_score(scores, predictor.rules[task].task)
        if value >= (parameters.score_threshold or 0):
            score = {"value": value, "type": "PROBABILITY"}
            # The one span is the whole comment. Perspective measures spans in UTF-16 code units, of two bytes each.
            whole_text = {"begin": 0, "end": len(text.encode("utf-16-le")) // 2, "score": score}
            attribute_scores[name] = {"summaryScore": score, "spanScores": [whole_text]}
    mark = {"truncated": True} if "truncated" in row else {}
    return {"attributeScores": attribute_scores, **mark}


def perspective_routes(service: Service, attributes: Attributes) -> APIRouter:
    """Return the routes of Perspective's two methods, and of the document by which Google's clients find them.

    The docstrings of the two methods appear in `/openapi.json`.
    """
    router = APIRouter()
    if attributes:
        detect_language("")  # the first call takes a second, which no request should wait for

    @router.post(f"{PERSPECTIVE}analyze")
    async def analyze(asked: LenientRequest) -> JSONResponse:
        """Score a comment. The body is Perspective's: `comment.text`, `requestedAttributes` and any `languages`."""
        _check_request(asked, attributes)
        detected = [detect_language(asked.comment.text)]
        languages = asked.languages or detected
        if _is_supported(languages, service.model.languages):
            reply = await _score_comment(asked, service, attributes)
        elif asked.drop_unsupported_attributes:
            reply = {"attributeScores": {}}
        else:
            supported = ", ".join(sorted(service.model.languages))
            message = f"This model does not support request languages: {', '.join(languages)}. It has {supported}."
            raise Refusal(400, message, "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE")
        return JSONResponse(reply | {"languages": languages, "detectedLanguages": detected} | asked.echo)

    @router.post(f"{PERSPECTIVE}suggestscore")
    async def suggest_score(asked: LenientRequest) -> dict[str, Any]:
        """Acknowledged, so that clients go on working, and discarded."""
        _warn_of_feedback()
        return asked.echo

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
