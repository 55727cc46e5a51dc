"""Layer integrated gradients on the word embeddings, summed into the words of the original text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding

from ...data_prep.posts import Post, Posts
from ...data_prep.tasks import Task
from ...errors import SixvotesError, import_extra
from ...inference.backends.batching import Batch
from ...inference.backends.head_predictor import head_outputs, read_forecasts
from ...inference.backends.torch_backend import TorchPredictor
from ...inference.predictor import Predictor
from ...metrics.scheme import Floats

FIRST_STEPS, MAX_STEPS = 32, 1024
TOLERANCE = 0.05  # of the change in score
_SMALLEST_CHANGE = 1e-3  # below it, a relative error says nothing


@dataclass
class Word:
    word: str
    start: int
    end: int
    attribution: float
    pooling_weight: float | None


@dataclass
class Explanation:
    text: str
    label: str
    score: float
    baseline_score: float  # with every token of the text and its context masked
    completeness_error: float  # how far the attributions' sum is from score - baseline_score, as a share of that
    steps: int
    truncated: bool
    words: list[Word]
    context: str
    context_words: list[Word]


def explainable(predictor: Predictor) -> TorchPredictor:
    if not isinstance(predictor, TorchPredictor):
        raise SixvotesError(
            "Only a single network can be explained: an encoder, an LSTM, or one member of an ensemble."
        )
    predictor.model.float()  # in half precision, the attributions would not add up
    return predictor


def _blank_token(predictor: TorchPredictor) -> int:
    """Choose the token that masks a word.

    It is never padding or another special token, because a model derives positions and what to pool from those.
    """
    tokenizer = predictor.tokenizer
    candidates = [tokenizer.mask_token_id, tokenizer.unk_token_id, *tokenizer(" the")["input_ids"]]
    special = predictor.config.special_token_ids
    return int(next(token for token in candidates if token is not None and token not in special))


def _default_columns(shares: Floats, task: Task) -> list[int]:
    """Choose the label to explain for each post: YES, or else the likeliest label other than NO."""
    is_no = (np.arange(len(task.classes)) == task.harmless_column) & (task.scheme.binary or task.hierarchical)
    return [int(column) for column in np.where(is_no, -1, shares).argmax(axis=1)]


def _integrate(
    predictor: TorchPredictor, task: str, batch: Batch, columns: list[int], steps: int
) -> tuple[Floats, Floats, Floats]:
    """Return each token's attribution, and each text's score and baseline score."""
    model, tensors = predictor.model, predictor.tensors(batch)
    ids, mask = tensors["input_ids"], tensors["attention_mask"]
    is_special = torch.isin(ids, ids.new_tensor(predictor.config.special_token_ids))
    blank, target = ids.where(is_special, _blank_token(predictor)), ids.new_tensor(columns)

    def scores(input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return head_outputs(model(input_ids, attention_mask).head_logits, predictor.config)[f"{task}/scores"]

    method = import_extra("captum.attr", "analysis").LayerIntegratedGradients(
        scores, model.encoder.get_input_embeddings()
    )
    at_once = max(len(ids), predictor.budget // ids.shape[1])
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN's LSTM has no gradient outside training
        attributions = method.attribute(ids, blank, target, (mask,), n_steps=steps, internal_batch_size=at_once)
    with torch.no_grad():
        score, baseline = (
            scores(inputs, mask).gather(1, target[:, None])[:, 0].cpu().numpy() for inputs in (ids, blank)
        )
    return attributions.detach().sum(dim=-1).cpu().numpy(), score, baseline


def _pooling_weights(predictor: TorchPredictor, batch: Batch) -> Floats | None:
    pooling: Any = getattr(predictor.model, "pooling", None)
    if not hasattr(pooling, "attend"):
        return None
    weights = []
    hook = pooling.register_forward_pre_hook(lambda _, given: weights.append(pooling.token_weights(given[0], given[2])))
    with hook, torch.no_grad():
        predictor.model(**predictor.tensors(batch))
    return np.asarray(weights[0].cpu().numpy())


def _deciding_windows(predictor: TorchPredictor, texts: Posts, task: str) -> list[Post]:
    """Return each short post as it is, and of each long post the window that counts the most."""
    deciding = []
    for text in texts:
        windows, row = predictor.windows([text]), 0
        if not windows.is_whole:
            forecasts = read_forecasts(predictor.head_logits(windows.posts), predictor.config, windows.posts)
            row = int(windows.weights(forecasts, predictor.rules, task).argmax())
        deciding.append(Post.of(windows.posts[row]))
    return deciding


def _words(
    text: str, read_from: int, sequence: int, encoding: Encoding, attributions: Floats, weights: Floats | None
) -> list[Word]:
    """Sum the tokens' attributions and pooling weights into words. Words that were cleaned up or not read get zero.

    `sequence` is 0 for the post and 1 for its context.
    """
    spans = [match.span() for match in re.finditer(r"\S+", text)]
    if not spans:
        return []
    tokens = [token for token, sequence_id in enumerate(encoding.sequence_ids) if sequence_id == sequence]
    starts = read_from + np.array(encoding.offsets)[tokens, 0]
    word_of = np.minimum(np.searchsorted([end for _, end in spans], starts, side="right"), len(spans) - 1)

    def summed(values: Floats) -> list[float]:
        return [float(total) for total in np.bincount(word_of, values[tokens], minlength=len(spans))]

    pooled = [None] * len(spans) if weights is None else summed(weights)
    return [
        Word(text[start:end], start, end, attribution, weight)
        for (start, end), attribution, weight in zip(spans, summed(attributions), pooled, strict=True)
    ]


def explain(
    predictor: TorchPredictor, texts: Posts, task: str, labels: Sequence[str] | None = None
) -> list[Explanation]:
    """Attribute each text's score to its words. Steps double until the attributions add up to the score's change."""
    definition = predictor.rules[task].task
    if unknown := set(labels or ()) - set(definition.classes):
        raise SixvotesError(f"{task} has no label {unknown.pop()!r}. Choose from: {', '.join(definition.classes)}.")
    whole, posts = list(map(Post.of, texts)), _deciding_windows(predictor, texts, task)
    shares = predictor.forecast(texts)[task].shares
    columns = _default_columns(shares, definition) if labels is None else list(map(definition.classes.index, labels))
    encodings, cut = predictor.batcher.encode(posts)[0], predictor.truncated(texts)
    found: dict[int, Explanation] = {}
    pending, steps = list(range(len(texts))), FIRST_STEPS
    while pending and steps <= MAX_STEPS:
        for batch in predictor.batcher.of_ids([encodings[row].ids for row in pending], predictor.budget // 4):
            rows = [pending[place] for place in batch.rows]
            tokens, scores, baselines = _integrate(predictor, task, batch, [columns[row] for row in rows], steps)
            weights = _pooling_weights(predictor, batch)
            for place, row in enumerate(rows):
                text, context = whole[row].text, posts[row].context_for(predictor.context_columns)
                per_token = encodings[row], tokens[place], None if weights is None else weights[place]
                words = _words(text, text.find(posts[row].text), 0, *per_token)
                context_words = _words(context, 0, 1, *per_token)
                score, baseline = float(scores[place]), float(baselines[place])
                gap = abs(float(tokens[place].sum()) - (score - baseline))
                error = gap / max(abs(score - baseline), _SMALLEST_CHANGE)
                label = definition.classes[columns[row]]
                score = float(shares[row, columns[row]])  # for the post's own panel, or over all its windows
                found[row] = Explanation(
                    text, label, score, baseline, error, steps, cut[row], words, context, context_words
                )
        pending, steps = [row for row in pending if found[row].completeness_error > TOLERANCE], steps * 2
    return [found[row] for row in range(len(texts))]
