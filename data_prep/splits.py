"""Which items train and which validate. A test split does neither."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import SixvotesError
from ..metrics.scheme import Bools, Floats
from .corpus import Corpus
from .loading import read_corpus
from .options import ReadOptions
from .readings import notices, refuse_unread_labels

logger = logging.getLogger(__name__)

HELD_OUT = 0.1


def _positions(corpus: Corpus, seed: int) -> Floats:
    """A place in [0, 1) for each item, such that every interval is a stratified sample. Equal posts share one."""
    first: dict[tuple[str, ...], int] = {}
    first_copy = np.array(
        [first.setdefault((post.text, *post.context.values()), row) for row, post in enumerate(corpus.posts)]
    )
    rows = np.unique(first_copy)
    labels = [np.where(gold.has_hard, gold.hard.argmax(axis=1), -1)[rows] for gold in corpus.gold.values()]
    order = np.lexsort([np.random.default_rng(seed).random(len(rows)), np.array(corpus.languages)[rows], *labels[::-1]])
    positions = np.zeros(len(corpus))
    # Steps of the golden ratio spread any run of neighbours, and so any stratum, evenly over the interval.
    positions[rows[order]] = (np.arange(len(rows)) * (5**0.5 - 1) / 2) % 1
    return np.asarray(positions[first_copy])


def hold_out(corpus: Corpus, share: float, seed: int) -> Bools:
    held = _positions(corpus, seed) < share
    if held.all():
        raise SixvotesError(f"{corpus.name} has too few different posts to hold some out. Pass --validation none.")
    return held


def fold_numbers(corpus: Corpus, folds: int, seed: int) -> np.ndarray:
    _, ranks = np.unique(_positions(corpus, seed), return_inverse=True)
    if ranks.max() < folds:
        raise SixvotesError(f"{corpus.name} has too few different posts for {folds} folds.")
    return np.asarray(ranks * folds // (ranks.max() + 1))


def _usable(corpus: Corpus) -> Corpus:
    """The labelled items outside the test split."""
    refuse_unread_labels(corpus)
    if not corpus.gold:
        raise SixvotesError(
            f"{corpus.name} has no labels that sixvotes recognises. Name their column with --label_column, "
            "define the tasks with --tasks_file, or add the gold files."
        )
    test = corpus.in_split("test")
    if test.all():
        raise SixvotesError(
            f"{corpus.name} is a test split, by its name or its split column, and a test split is never used for "
            "training or validation. Give the training or dev data; if it is not a test split, rename it."
        )
    if test.any():
        logger.info("Leaving the test split of %d items alone.", test.sum())
    if unlabelled := int(np.sum(~test & ~corpus.labelled)):
        logger.warning("Leaving out %d items that have no label.", unlabelled)
    if not np.any(~test & corpus.labelled):
        raise SixvotesError(f"{corpus.name} has no labelled item outside its test split.")
    return corpus.take(~test & corpus.labelled).with_parents()


def share_or_none(validation: Sequence[Any]) -> str | None:
    """What --validation says, unless it names data."""
    is_word = len(validation) == 1 and isinstance(validation[0], str)
    return (
        validation[0] if is_word and (validation[0] == "none" or validation[0].replace(".", "", 1).isdigit()) else None
    )


def read_splits(
    data: Sequence[Any], validation: Sequence[Any], options: ReadOptions, annotator_groups: Sequence[str] = ()
) -> tuple[Corpus, Corpus, float]:
    """The training items, the validation items, and the share to hold out for tasks that these do not cover."""
    corpus = _usable(read_corpus(data, options, annotator_groups=annotator_groups))
    for notice in notices(corpus, options):
        logger.info(notice)
    nothing = corpus.take(np.zeros(len(corpus), dtype=bool))
    if (choice := share_or_none(validation)) == "none":
        return corpus, nothing, 0.0
    if choice:
        if not 0 < float(choice) < 1:
            raise SixvotesError("--validation takes files, `none`, or a share between 0 and 1, such as 0.1.")
        return corpus, nothing, float(choice)
    if not validation:
        dev = corpus.in_split("dev")
        return (corpus, nothing, HELD_OUT) if dev.all() else (corpus.take(~dev), corpus.take(dev), HELD_OUT)

    given = read_corpus(validation, options, annotator_groups=annotator_groups, like=list(corpus.tasks.values()))
    given = _usable(given)
    if given.in_split("dev").any():
        given = given.take(given.in_split("dev"))
    if not set(given.gold) & set(corpus.gold):
        raise SixvotesError(f"{given.name} has none of the training data's tasks, {', '.join(corpus.gold)}.")
    for task in corpus.tasks.values():
        given = given.with_task(task)
    # Row numbers are no ids, so then the posts themselves are compared.
    by_id = corpus.has_ids and given.has_ids
    ours, held = (
        [(by_id and key, post.text, *post.context.values()) for key, post in zip(own.ids, own.posts, strict=True)]
        for own in (corpus, given)
    )
    shared = np.array(list(map(set(held).__contains__, ours)))
    if shared.all():
        raise SixvotesError("Every training item is also in --validation. Leave it out to hold out a part.")
    if shared.any():
        logger.info("Not training on %d items that are also in --validation.", shared.sum())
    return corpus.take(~shared), Corpus.join([nothing, given]), HELD_OUT


def complete_validation(training: Corpus, validation: Corpus, share: float, seed: int) -> tuple[Corpus, Corpus]:
    """Hold out part of the training items for each top-level task that has no validation items."""
    needy = np.zeros(len(training), dtype=bool)
    for name, gold in training.gold.items():
        if training.tasks[name].parent is None and not validation.gold[name].voters.any():
            needy |= gold.voters > 0
    if not share or not needy.any():
        return training, validation
    held = needy.copy()
    held[needy] = hold_out(training.take(needy), share, seed)
    logger.info(
        "No dev split is in use: holding out %d of %d items for validation, stratified by label and language, seed %d.",
        *(held.sum(), needy.sum(), seed),
    )
    return training.take(~held), Corpus.join([validation, training.take(held)])
