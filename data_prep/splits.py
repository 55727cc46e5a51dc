"""Decide which items train and which validate. A test split does neither.

`read_splits` takes the splits that the data and --validation give. `complete_validation` later holds out a part of the
training items if that left no validation items, and `fold_numbers` makes the folds of a cross-validation.

Three kinds of related posts must not end up on both sides:

- A **copy** has exactly the same text and context. `hold_out` and `fold_numbers` keep copies in one part.
- A **group** is the posts that --keep_together links, such as one author's. Those two keep groups in one part too.
- A **repeat** is the same post by the looser rule of `PostSet`, which ignores letter case, for one. It is dropped from
  training after the split: here for the data's own splits, and in `training/run_data.py` for the drawn ones.

The same corpus and seed must give the same parts, since a resumed run draws them again. After a change that gives
other parts, an earlier release's unfinished runs are refused for having other data. Say so in the changelog.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import SixvotesError
from ..metrics.scheme import Bools, Floats, Ints
from .corpus import Corpus
from .judging import FEWEST_POSTS, notes_on_shared_groups
from .ledger import ledger_lines, notices, refuse_unread_labels, total_ledger
from .options import ReadOptions
from .posts import PostSet, stock_phrases

logger = logging.getLogger(__name__)

HELD_OUT = 0.1  # the default share of the training items that validates, where no other items do


def _first_copies(corpus: Corpus) -> Ints:
    """Return, for each item, the first item with the same text and context."""
    first: dict[tuple[str, ...], int] = {}
    return np.array([first.setdefault((post.text, *post.context.values()), n) for n, post in enumerate(corpus.posts)])


def group_numbers(corpus: Corpus) -> Ints:
    """Return each item's group, as a number from 0. Neither a split nor a resample may separate a group.

    Under --keep_together, a shared value or a shared text links two posts. Without it, each post is its own group.
    The same groups decide which posts judge a model, and what its intervals resample.
    """
    if not any(corpus.together):
        return np.arange(len(corpus))

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[str, int] = {}
    # A gold file may have no texts, and its empty ones are no copies of each other.
    links = [(row, copy) for row, copy in enumerate(_first_copies(corpus)) if corpus.texts[row]]
    for row, values in enumerate(corpus.together):
        links += [(row, first.setdefault(value, row)) for value in values]
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(len(corpus), len(corpus)))
    return np.asarray(connected_components(graph, directed=False)[1])


def _parts_of_whole_groups(corpus: Corpus, shares: Floats, seed: int, remedy: str) -> Ints:
    """Divide the corpus into parts of whole groups, and return each item's part as an index into `shares`.

    The groups are dealt out one by one, roughly from the largest down. Each goes to the part that is furthest below
    its share of the group's strata. The strata are all posts, each language, and each hard label.

    Args:
        corpus: The items.
        shares: [parts] The share of the items that each part should get. They sum to 1.
        seed: For the order of the groups.
        remedy: How the message ends if there are fewer groups than parts.
    """
    groups = group_numbers(corpus)
    sizes = np.bincount(groups)
    if len(sizes) < len(shares):
        raise SixvotesError(
            f"{corpus.name} has too few groups to make {len(shares)} parts: --keep_together, with the copies of a "
            f"text, ties its posts into {len(sizes)}. Name a column with more values, or {remedy}."
        )
    languages = np.array(corpus.languages)[:, None] == np.unique(corpus.languages)
    # [items, strata] Every item is in the first stratum, so column 0 of `counts` and of `filled` is a size.
    strata = np.column_stack([np.ones(len(corpus)), languages, *(gold.hard for gold in corpus.gold.values())])
    counts = np.zeros((len(sizes), strata.shape[1]))  # [groups, strata]
    np.add.at(counts, groups, strata)
    weights = counts / np.maximum(counts.sum(axis=0), 1)  # so that a rare label matters as much as a common one

    filled = np.zeros((len(shares), counts.shape[1]))  # [parts, strata] What each part has so far.
    parts = np.zeros(len(sizes), dtype=np.int64)  # [groups]
    # Large groups go first, so that the small ones can even the parts out. The random factor lets seeds differ.
    order = np.argsort(-sizes * np.random.default_rng(seed).uniform(1, 2, len(sizes)))
    for done, group in enumerate(order):
        # [parts] How full each part would be for its share, halfway through taking the group. This is
        # Sainte-Laguë's rule for sharing out seats, which favours neither large parts nor small ones.
        fullness = (filled + counts[group] / 2) @ weights[group] / shares
        # No part may stay empty, so the last groups go to those that still are.
        is_empty = filled[:, 0] == 0
        parts[group] = is_empty.argmax() if is_empty.sum() == len(order) - done else fullness.argmin()
        filled[parts[group]] += counts[group]
    if np.abs(filled[:, 0] / (shares * len(corpus)) - 1).max() > 0.5:
        logger.warning("warning: --keep_together ties %d posts into one group, so the parts are uneven.", sizes.max())
    return parts[groups]


def with_whole_groups(groups: Ints, rows: Bools) -> Bools:
    """Mark these rows and all others of their groups. `groups` is what `group_numbers` returns."""
    return np.isin(groups, groups[rows])


def _positions(corpus: Corpus, seed: int) -> Floats:
    """Place each item in [0, 1), such that every interval is a stratified sample. Equal posts share one place."""
    first_copy = _first_copies(corpus)
    rows = np.unique(first_copy)
    labels = [np.where(gold.has_hard, gold.hard.argmax(axis=1), -1)[rows] for gold in corpus.gold.values()]
    # Sort by each task's hard label, then by language, then at random. lexsort takes its main key last.
    order = np.lexsort([np.random.default_rng(seed).random(len(rows)), np.array(corpus.languages)[rows], *labels[::-1]])
    positions = np.zeros(len(corpus))
    # Steps of the golden ratio spread any run of neighbours, and so any stratum, evenly over the interval.
    positions[rows[order]] = (np.arange(len(rows)) * (5**0.5 - 1) / 2) % 1
    return np.asarray(positions[first_copy])


def hold_out(corpus: Corpus, share: float, seed: int) -> Bools:
    """Mark about this `share` of the items, stratified by label and language. Copies and groups stay together."""
    if any(corpus.together):
        parts = _parts_of_whole_groups(corpus, np.array([1 - share, share]), seed, "pass --validation none")
        return np.asarray(parts == 1)
    held = _positions(corpus, seed) < share
    if held.all():
        raise SixvotesError(f"{corpus.name} has too few different posts to hold some out. Pass --validation none.")
    return held


def fold_numbers(corpus: Corpus, folds: int, seed: int) -> Ints:
    """Give each item a fold from 0 to `folds` - 1, in the way that `hold_out` draws its part."""
    if any(corpus.together):
        return _parts_of_whole_groups(corpus, np.full(folds, 1 / folds), seed, "ask for fewer --folds")
    _, ranks = np.unique(_positions(corpus, seed), return_inverse=True)
    different_posts = ranks.max() + 1
    if different_posts < folds:
        raise SixvotesError(f"{corpus.name} has too few different posts for {folds} folds.")
    return np.asarray(ranks * folds // different_posts)


def _usable(corpus: Corpus) -> Corpus:
    """Return the labelled items outside the test split, with their parent tasks' votes. Refuse if none is left."""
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
    """Return what --validation says if that is a share or `none`, and None if it names data."""
    if len(validation) != 1 or not isinstance(validation[0], str):
        return None
    word = validation[0]
    return word if word == "none" or word.replace(".", "", 1).isdigit() else None


@dataclass(frozen=True)
class Splits:
    """A run's items before anything is held out at random. `validation` may be empty, but has the training tasks."""

    training: Corpus
    validation: Corpus
    hold_out_share: float  # to hold out of `training` for what `validation` lacks; k folds do that once per fold
    test: PostSet  # the posts of the test split, labelled or not
    notes: list[str]  # for the reader of the validation scores


def _divide(corpus: Corpus, validation: Sequence[Any], read: Callable[..., Corpus]) -> tuple[Corpus, Corpus, float]:
    """Return the training items, the validation items and the share to hold out later, as --validation asks."""
    empty = corpus.take(np.zeros(len(corpus), dtype=bool))
    choice = share_or_none(validation)
    if choice == "none":
        return corpus, empty, 0
    if choice:
        if not 0 < float(choice) < 1:
            raise SixvotesError("--validation takes files, `none`, or a share between 0 and 1, such as 0.1.")
        return corpus, empty, float(choice)
    if validation:
        given = _validation_items(read(validation, like=list(corpus.tasks.values())), corpus)
        # Joining with `empty` gives the validation items a gold for every training task, even one that they lack.
        return corpus, Corpus.join([replace(empty, files=[]), given]), HELD_OUT
    dev = corpus.in_split("dev")
    if dev.all():  # a dev split that is given alone is the training data
        return corpus, empty, HELD_OUT
    return corpus.take(~dev), corpus.take(dev), HELD_OUT


def read_splits(
    data: Sequence[Any],
    validation: Sequence[Any],
    read: Callable[..., Corpus],
    options: ReadOptions,
) -> Splits:
    """Read the training and validation items, and drop the training items that repeat a post that will be scored.

    Args:
        data: The sources that --data names.
        validation: What --validation says: sources, one share, or `none`. If it is empty, any dev split validates.
        read: `read_corpus` with the run's options.
        options: Those options.
    """
    whole = read(data)
    if options.split_column not in (None, "none") and not any(whole.splits):
        raise SixvotesError(
            f"{whole.name}: {options.split_column!r} names no split as train, dev or test, so every row would be "
            "trained on. Rename its values, or pass --split_column none."
        )
    corpus = _usable(whole)
    test = whole.take(whole.in_split("test"))
    for notice in [*ledger_lines(total_ledger(whole)), *notices(corpus, options)]:
        logger.info(notice)
    training, held, share = _divide(corpus, validation, read)

    if PostSet.of(held.posts).holds(training.posts).all():
        if validation:
            raise SixvotesError("Every training item is also in --validation. Leave it out to hold out a part.")
        logger.warning("warning: the dev split holds every training post, so it cannot validate, and is left out.")
        held = held.take(np.arange(0))

    scored = PostSet.of(held.posts) | PostSet.of(test.take(test.labelled).posts)
    is_repeat = scored.holds(training.posts)
    if not validation:
        # Between a data set's own train, dev and test splits, stock phrases such as "ok" may recur. New posts will hold
        # them as often, so learning them flatters no score. In other data, an overlap may be a mistake, and is dropped.
        is_repeat &= ~(stock_phrases(training.posts) & training.in_split("train"))
    if is_repeat.all():
        raise SixvotesError(f"{corpus.name}: every training item repeats a dev or test post. Check the splits.")
    if is_repeat.any():
        logger.info("Not training on %d items that repeat a validation or test post.", is_repeat.sum())
        training = training.take(~is_repeat)
    for note in notes_on_shared_groups(training, Corpus.join([held, test])):
        logger.warning("warning: %s", note)
    return Splits(training, held, share, PostSet.of(test.posts), notes_on_shared_groups(training, held))


def _validation_items(given: Corpus, training: Corpus) -> Corpus:
    """Return the items of --validation, under the training data's tasks."""
    given = _usable(given)
    if given.in_split("dev").any():
        given = given.take(given.in_split("dev"))
    if not set(given.gold) & set(training.gold):
        raise SixvotesError(f"{given.name} has none of the training data's tasks, {', '.join(training.gold)}.")
    for task in training.tasks.values():
        given = given.with_task(task)
    return given


def complete_validation(
    training: Corpus, validation: Corpus, share: float, seed: int, learnt: PostSet, fitted: PostSet
) -> tuple[Corpus, Corpus]:
    """Hold out a `share` of the training items for each top-level task that has no validation items.

    Args:
        training: The training items.
        validation: The validation items so far, with a gold for each task of `training`.
        share: How much to hold out. With 0, nothing is.
        seed: For the draw.
        learnt: The posts that a teacher or an earlier model has learnt. These and their groups cannot validate.
        fitted: The posts that such a model was only validated or fitted on. They replace learnt posts that were drawn.

    Returns:
        The remaining training items, and the validation items with the new ones at their end. Both are unchanged if
        too few posts could validate, or if none would be left to train on.
    """
    eligible = np.zeros(len(training), dtype=bool)
    for name, gold in training.gold.items():
        if training.tasks[name].parent is None and not validation.gold[name].voters.any():
            eligible |= gold.voters > 0
    if not share or not eligible.any():
        return training, validation
    drawn = eligible.copy()
    drawn[eligible] = hold_out(training.take(eligible), share, seed)

    # A drawn post that is learnt gives way to a fitted one. Those were drawn at random once, so the first ones will do.
    groups = group_numbers(training)
    is_learnt = with_whole_groups(groups, learnt.holds(training.posts))
    is_spare = eligible & ~drawn & ~is_learnt & fitted.holds(training.posts)
    replacements = np.flatnonzero(is_spare)[: np.sum(drawn & is_learnt)]
    chosen = drawn.copy()
    chosen[replacements] = True
    held = with_whole_groups(groups, chosen) & ~is_learnt

    # A draw that is small because the data is small still validates. One that the learnt posts made small does not.
    has_shrunk = held.sum() < min(drawn.sum(), FEWEST_POSTS)
    if held.all() or has_shrunk:
        return training, validation
    logger.info(
        "Holding out %d of %d items for validation, stratified by label and language, with seed %d.",
        held.sum(),
        eligible.sum(),
        seed,
    )
    return training.take(~held), Corpus.join([validation, training.take(held)])
