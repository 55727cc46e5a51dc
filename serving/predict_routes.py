"""`/predict`, with the whole answer of the `predict` command, and `/`, for Hugging Face's `InferenceClient`."""

from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from .model import Rows
from .refusal import Refusal
from .service import Service, Text

MAX_ANNOTATORS = 100


class Strict(BaseModel):
    """A field that is not known is refused, never ignored."""

    model_config = ConfigDict(extra="forbid")


class PredictRequest(Strict):
    text: Text
    context: Text | dict[str, Text] | None = Field(None, description="One text, or one for each context column.")
    annotators: list[Text] = Field([], max_length=MAX_ANNOTATORS, description="Who will judge the post.")
    id: Text | int | None = Field(None, description="It is echoed, and names the post in the decision log.")


# The next three classes mirror a request for text classification to Hugging Face's servers, so their fields are fixed.
# `text_pair` is the post's context. The last three fields accept only what the server does anyway.
class TextPair(Strict):
    text: Text
    text_pair: Text | None = None


class Parameters(Strict):
    top_k: int | None = Field(None, ge=1)
    function_to_apply: str | None = None
    truncation: bool | None = Field(None, description="If false, a post that is too long is refused.")


class ClassificationRequest(Strict):
    inputs: Text | TextPair | list[Text | TextPair]
    parameters: Parameters | None = None
    truncate: bool | None = Field(None, description="As `parameters.truncation`.")
    truncation_direction: Literal["right", "Right"] | None = None
    raw_scores: Literal[False] | None = None
    options: dict[str, Any] | None = Field(None, description="Older clients' `wait_for_model` and `use_cache`.")


async def _predict(service: Service, items: list[PredictRequest]) -> Rows:
    """Return each item's answers, with the model's digest and any id."""
    posts = []
    for item in items:
        post_id = "" if item.id is None else str(item.id)
        posts.append(service.make_post(item.text, item.context, item.annotators, post_id))
    rows = []
    for item, post, answers in zip(items, posts, await service.answer(posts), strict=True):
        row = answers | {"model_digest": service.model.digest}
        if item.id is not None:  # the client's own id keeps its type, while `post.id` is always text
            row = {"id": item.id} | row
        elif post.id:  # it was made up for the decision log
            row = {"id": post.id} | row
        rows.append(row)
    return rows


def _ranked_labels(row: dict[str, Any], task: str) -> list[dict[str, Any]]:
    """Return a post's labels by falling score, as transformers' pipeline lists them."""
    mark = {"truncated": True} if "truncated" in row else {}
    scores = row[task]["scores"]
    return [{"label": label, "score": scores[label], **mark} for label in sorted(scores, key=scores.get, reverse=True)]


def predict_routes(service: Service) -> APIRouter:
    """Return the two routes. Their docstrings appear in `/openapi.json`."""
    router = APIRouter()
    task = service.model.task
    # A client may name the function that turns logits into scores. It cannot be changed, so only this one is accepted.
    function = "sigmoid" if service.model.predictor.rules[task].task.multi_label else "softmax"

    @router.post("/predict")
    async def predict(asked: PredictRequest | list[PredictRequest]) -> JSONResponse:
        """Every task's answer to one post, or a list of those to a list of posts."""
        if isinstance(asked, list):
            return JSONResponse(await _predict(service, asked))
        [row] = await _predict(service, [asked])
        return JSONResponse(row)

    @router.post("/")
    async def text_classification(asked: ClassificationRequest) -> JSONResponse:
        """One task's labels by falling score. There is a list for each post, even if there is only one."""
        parameters = asked.parameters or Parameters.model_construct()  # with every field at its default
        if parameters.function_to_apply not in (None, function):
            raise Refusal(422, f"The scores are shares, so function_to_apply can only be {function}.")
        items = asked.inputs if isinstance(asked.inputs, list) else [asked.inputs]
        posts = []
        for item in items:
            if isinstance(item, str):
                posts.append(service.make_post(item))
            else:
                posts.append(service.make_post(item.text, item.text_pair))
        may_truncate = False not in (asked.truncate, parameters.truncation)  # unset, these two are None
        rows = await service.answer(posts, may_truncate)
        return JSONResponse([_ranked_labels(row, task)[: parameters.top_k] for row in rows])

    return router
