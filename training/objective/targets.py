"""What each head should learn from each item."""

import logging
from dataclasses import dataclass

import datasets
import numpy as np

from ...data_prep.corpus import Corpus
from ...metrics.gold import Gold
from ...metrics.panel import hypergeometric
from ...metrics.scheme import Floats
from ...modeling.heads import Head
from ...modeling.tokenization_sixvotes import SixvotesTokenizer
from .head_design import VOTE_CLASSES_PANEL

logger = logging.getLogger(__name__)


@dataclass
class Target:
    """Both have a column per logit. A row of zero weights teaches nothing."""

    values: Floats
    weights: Floats
    panel_is_sample: Floats | None = None  # more voters than the vote head has


def _vote_target(gold: Gold, size: int, one_class: bool) -> Target:
    voters, yes = gold.voters.round().astype(int), gold.yes.round().astype(int)
    weights = np.repeat((voters > 0)[:, None], size + 1, axis=1).astype(float)
    if one_class:
        return Target(np.eye(size + 1)[np.round(size * gold.soft[:, 1]).astype(int)], weights)
    values = np.ones((len(voters), size + 1))
    for count in set(voters.tolist()) - {0}:
        rows = voters == count
        # Fewer voters are a sample of the panel: their likelihood. Of more, the panel is a sample: its distribution.
        table = hypergeometric(size, count).T if count <= size else hypergeometric(count, size)
        values[rows] = table[yes[rows]]
    return Target(values, weights, (voters > size).astype(float))


def head_target(head: Head, corpus: Corpus, mode: str) -> Target:
    """`mode` is the `--heads` setting."""
    gold = corpus.gold[head["task"]]
    if head["kind"] == "groups":
        known = corpus.groups.get(head["task"], {})
        yes, votes = np.stack([known.get(name, np.zeros((len(corpus), 2))) for name in head["classes"]]).T
        return Target(yes / np.maximum(votes, 1), votes / np.maximum(votes.sum(axis=1, keepdims=True), 1))
    if head["kind"] == "votes":
        return _vote_target(gold, head["size"] - 1, one_class=mode == "vote_class")
    if head.get("parent"):
        weight = np.maximum(gold.yes - gold.unknown, 0)  # each YES voter who chose is one observation
        values = np.minimum(gold.counts[:, 1:] / np.maximum(weight, 1e-9)[:, None], 1)
    else:
        values, weight = (gold.hard, gold.has_hard) if mode == "hard" else (gold.soft, gold.has_soft)
        values = values[:, 1:] if head["kind"] == "sigmoid" else values
    return Target(values.astype(float), np.repeat(weight[:, None], values.shape[1], axis=1).astype(float))


def _weigh_classes(target: Target, power: float) -> None:
    """Rare classes count more, and the mean weight stays the same."""
    mass = (target.values * target.weights).sum(axis=0)
    factors = np.maximum(mass, 1) ** -power
    target.weights *= factors * mass.sum() / max((factors * mass).sum(), 1e-12)


def contrast_classes(corpus: Corpus, task: str) -> np.ndarray:
    """round(6 * YES share), or the hard label of a task with no YES; -1 where there is none."""
    gold, scheme = corpus.gold[task], corpus.tasks[task].scheme
    if scheme.binary or scheme.hierarchical:
        classes = np.round(VOTE_CLASSES_PANEL * gold.yes / np.maximum(gold.voters, 1))
        return np.where(gold.voters > 0, classes, -1).astype(int)
    return np.where(gold.has_hard, gold.hard.argmax(axis=1), -1)


def label_columns(corpus: Corpus, heads: list[Head], mode: str, class_weight_power: float = 0) -> dict[str, np.ndarray]:
    targets = [head_target(head, corpus, mode) for head in heads]
    for head, target in zip(heads, targets, strict=True):
        if class_weight_power and head["kind"] in ("softmax", "sum"):
            _weigh_classes(target, class_weight_power)
    sampled = [np.zeros(len(corpus)) if t.panel_is_sample is None else t.panel_is_sample for t in targets]
    return {
        "targets": np.hstack([target.values for target in targets]).astype(np.float32),
        "weights": np.hstack([target.weights for target in targets]).astype(np.float32),
        "panel_is_sample": np.column_stack(sampled).astype(np.float32),
        "contrast_class": contrast_classes(corpus, heads[0]["task"]),
    }


def encode(corpus: Corpus, tokenizer: SixvotesTokenizer, labels: dict[str, np.ndarray]) -> datasets.Dataset:
    encoded = tokenizer(corpus.texts)
    if cut := sum(bool(encoding.overflowing) for encoding in encoded.encodings):
        logger.info("%d of %d texts are cut to %d tokens.", cut, len(corpus), tokenizer.model_max_length)
    return datasets.Dataset.from_dict({**encoded, **labels})
