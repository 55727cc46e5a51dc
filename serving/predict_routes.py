"""`/predict`, with the whole answer of the `predict` command, and `/`, for Hugging Face's `InferenceClient`."""

from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from .service import Refusal, Service, Text

MAX_ANNOTATORS = 100


class Exact(BaseModel):
    """A field that is not known is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


class Asked(Exact):
    text: Text
    context: Text | dict[str, Text] | None = Field(None, description="One text, or one for each context column.")
    annotators: list[Text] = Field([], max_length=MAX_ANNOTATORS, description="Who will judge the post.")
    id: Text | int | None = Field(None, description="It is echoed, and names the post in the decision log.")


class Pair(Exact):
    text: Text
    text_pair: Text | None = None


class Parameters(Exact):
    top_k: int | None = Field(None, ge=1)
    function_to_apply: str | None = None
    truncation: bool | None = Field(None, description="If false, a post that is too long is refused.")


class Inputs(Exact):
    inputs: Text | Pair | list[Text | Pair]
    parameters: Parameters | None = None
    truncate: bool | None = Field(None, description="As `parameters.truncation`.")
    truncation_direction: Literal["right", "Right"] | None = None
    raw_scores: Literal[False] | None = None
    options: dict[str, Any] | None = Field(None, description="Older clients' `wait_for_model` and `use_cache`.")


def _ranked(row: dict[str, Any], task: str) -> list[dict[str, Any]]:
    mark = {"truncated": True} if "truncated" in row else {}
    by_score = sorted(row[task]["scores"].items(), key=lambda pair: -pair[1])
    return [{"label": label, "score": score, **mark} for label, score in by_score]


def predict_routes(service: Service) -> APIRouter:
    router = APIRouter()
    task = service.model.task

    @router.post("/predict")
    async def predict(asked: Asked | list[Asked]) -> JSONResponse:
        """Every task's answer to one post, or a list of those to a list of posts."""
        items = asked if isinstance(asked, list) else [asked]
        posts = []
        for item in items:
            post_id = "" if item.id is None else str(item.id)
            posts.append(service.post(item.text, item.context, item.annotators, post_id))
        rows = []
        for item, post, answers in zip(items, posts, await service.answer(posts), strict=True):
            row = answers | {"model_digest": service.model.digest}
            if item.id is not None:
                row = {"id": item.id} | row
            elif post.id:
                row = {"id": post.id} | row
            rows.append(row)
        return JSONResponse(rows if isinstance(asked, list) else rows[0])

    @router.post("/")
    async def text_classification(asked: Inputs) -> JSONResponse:
        """One task's labels by falling score. There is a list for each post, even if there is only one."""
        parameters = asked.parameters or Parameters.model_construct()
        function = "sigmoid" if service.model.predictor.rules[task].task.multi_label else "softmax"
        if parameters.function_to_apply not in (None, function):
            raise Refusal(422, f"The scores are shares, so function_to_apply can only be {function}.")
        items = asked.inputs if isinstance(asked.inputs, list) else [asked.inputs]
        posts = []
        for item in items:
            posts.append(service.post(item) if isinstance(item, str) else service.post(item.text, item.text_pair))
        rows = await service.answer(posts)
        if False in (asked.truncate, parameters.truncation) and any("truncated" in row for row in rows):
            raise Refusal(422, "A post is longer than the model reads, and truncation is off.")
        return JSONResponse([_ranked(row, task)[: parameters.top_k] for row in rows])

    return router
