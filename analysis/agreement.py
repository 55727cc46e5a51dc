"""How much a corpus's annotators agree, as records for `inspect` and as DataFrames for Python.

The formulas are in `metrics/agreement.py`. This module chooses those that apply to a task, and adds intervals.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus
from ..data_prep.splits import group_numbers
from ..data_prep.tasks import Task, ratings_of
from ..errors import SixvotesError
from ..metrics.agreement import cohen_kappas, defined, fleiss_kappa, mean_alpha, vote_tables
from ..metrics.resampling import Variance, jackknife_weights, t_test
from ..metrics.scheme import Floats, Ints
from .annotators import single_votes
from .terminal import bounds_text, table

if TYPE_CHECKING:
    import pandas

PAIRS_IN_JSON = 1000  # A crowd can have millions of pairs of annotators.
PAIRS_IN_TEXT = 10
_JACKKNIFE_BLOCKS = 200


class Agreement(NamedTuple):
    """What `measure_agreement` returns."""

    coefficients: "pandas.DataFrame"  # task, coefficient, value, low, high, posts, note
    pairs: "pandas.DataFrame"  # task, first, second, posts, cohen_kappa


class _PairTable(NamedTuple):
    """The columns of a table with a row for each pair of annotators."""

    first: NDArray[np.str_]
    second: NDArray[np.str_]
    posts: Ints  # the number of posts that both judged
    cohen_kappa: Floats  # NaN where it is undefined


def measure_agreement(data: Any, ordinal: bool = False) -> Agreement:
    """Measure the inter-annotator agreement in each task.

    Args:
        data: A Corpus, or anything that `read_corpus` takes.
        ordinal: Also give an ordinal alpha for labels in the order of their task file. Ratings, such as 3 or 3-Strong,
            always get one.

    Returns:
        Two DataFrames: Krippendorff's alpha with its 95% interval and Fleiss' kappa, and each pair's Cohen's kappa.
    """
    import pandas

    corpus = data if isinstance(data, Corpus) else read_corpus(data, need_text=False)
    if not corpus.gold:
        raise SixvotesError(f"{corpus.name} has no votes. Name their column, as in read_corpus(label_column=...).")
    rows = []
    pairs = []
    for name in corpus.gold:
        task = corpus.tasks[name]
        rows += [{"task": name, **row} for row in _coefficients(corpus, task, ordinal)]
        pairs.append(pandas.DataFrame({"task": name, **_pairs(corpus, task)._asdict()}))
    coefficients = pandas.DataFrame(rows).astype(dict.fromkeys(("value", "low", "high"), float))
    return Agreement(coefficients, pandas.concat(pairs, ignore_index=True))


def describe_agreement(corpus: Corpus, task: Task) -> dict[str, Any]:
    """Return a task's `agreement` entry in the report of `inspect`.

    It has the `coefficients`, the `pair_count` of the annotators who judged a post together, and as `pairs` a record
    for each of the pairs who share the most posts.
    """
    pairs = _pairs(corpus, task)
    columns = [column[:PAIRS_IN_JSON].tolist() for column in pairs]
    records = []
    for first, second, posts, kappa in zip(*columns, strict=True):
        records.append({"first": first, "second": second, "posts": posts, "cohen_kappa": defined(kappa)})
    return {"coefficients": _coefficients(corpus, task), "pair_count": len(pairs.posts), "pairs": records}


def _coefficients(corpus: Corpus, task: Task, ordinal: bool = False) -> list[dict[str, Any]]:
    """Measure each coefficient on the posts with two votes or more. `ordinal` is as in `measure_agreement`.

    Returns:
        A record for each: its name under `coefficient`, its `value`, the `low` and `high` end of its 95% interval, the
        number of `posts`, and a `note`, which may be empty. A figure that cannot be given is None.
    """
    gold = corpus.gold[task.name]
    is_paired = gold.voters - gold.unknown > 1.5  # counts that come from rounded shares are only nearly whole
    figures = {}
    if is_paired.any():
        gold = gold.take(is_paired)
        groups = group_numbers(corpus)[is_paired]
        ratings = ratings_of(task.classes)
        if (ratings or ordinal) and not task.hierarchical:
            in_order = gold.counts[:, np.argsort(ratings)] if ratings else gold.counts
            figures["krippendorff_alpha_ordinal"] = _alpha([in_order], groups, ordinal=True)
        tables = vote_tables(gold, task.scheme)
        figures["krippendorff_alpha_nominal"] = _alpha(tables, groups, ordinal=False)
        figures["fleiss_kappa"] = _fleiss(tables[0], task)
    else:
        figures["krippendorff_alpha_nominal"] = {"note": "No post has two votes."}
    blank = {"value": None, "low": None, "high": None, "posts": int(is_paired.sum()), "note": ""}
    return [{"coefficient": name, **blank, **found} for name, found in figures.items()]


def _alpha(tables: list[Floats], groups: Ints, ordinal: bool) -> dict[str, Any]:
    """Return a `note` and, as far as they exist, Krippendorff's alpha as `value` and its interval as `low` and `high`.

    Args:
        tables: [posts, classes] votes. A multi-label task has a table for each label, and their alphas are averaged.
        groups: [posts] The jackknife leaves out the posts with the same number together.
        ordinal: Whether the columns are ranks, in their order.
    """
    value = defined(mean_alpha(tables, ordinal=ordinal))
    if value is None:
        return {"note": "All votes are the same."}
    left_out = [
        mean_alpha(tables, weights, ordinal) for weights in jackknife_weights(groups, _JACKKNIFE_BLOCKS, seed=0)
    ]
    bounds = t_test(value, [Variance.of_jackknife(np.concatenate(left_out))])["interval"]
    if not bounds:
        return {"value": value, "note": "Too few posts have each label for an interval."}
    note = "The mean over the labels." if len(tables) > 1 else ""
    return {"value": value, "low": max(bounds[0], -1.0), "high": min(bounds[1], 1.0), "note": note}


def _fleiss(counts: Floats, task: Task) -> dict[str, Any]:
    """From [posts, classes] votes, return Fleiss' kappa as `value`, or a `note` that says why there is none."""
    voters = counts.sum(axis=1).round()
    if task.multi_label:
        return {"note": "It needs one label per vote."}
    if voters.min() < voters.max():
        return {"note": f"It needs equally many votes per post, not {voters.min():g} to {voters.max():g}."}
    value = defined(fleiss_kappa(counts))
    return {"note": "All votes are the same."} if value is None else {"value": value}


def _pairs(corpus: Corpus, task: Task) -> _PairTable:
    """List the pairs of named annotators who judged a post together, with those who share the most posts first.

    The table is empty for a multi-label task, and for data that does not say who voted.
    """
    votes, labels = single_votes(corpus, task)
    is_named = votes.annotator.astype(bool)
    if task.multi_label or not is_named.any():
        return _PairTable(*(np.array([], kind) for kind in (str, str, int, float)))
    names, annotators = np.unique(votes.annotator[is_named].astype(str), return_inverse=True)
    items = votes.item[is_named]
    labels = labels[is_named]
    # If a person voted twice on a post, only the first vote counts.
    _, kept = np.unique(items * len(names) + annotators, return_index=True)
    first, second, posts, kappas = cohen_kappas(items[kept], annotators[kept], labels[kept])
    order = np.lexsort((second, first, -posts))
    return _PairTable(names[first[order]], names[second[order]], posts[order], kappas[order])


def agreement_text(described: Mapping[str, Any]) -> str:
    """Tabulate what `describe_agreement` returns."""
    rows = []
    for row in described["coefficients"]:
        bounds = None if row["low"] is None else (row["low"], row["high"])
        rows.append([row["coefficient"], row["value"], bounds_text(bounds), row["note"]])
    posts = described["coefficients"][0]["posts"]
    text = table(rows, [f"agreement on {posts:,} posts", "value", "95% interval", ""])
    if pairs := described["pairs"][:PAIRS_IN_TEXT]:
        headers = [f"pair ({len(pairs)} of {described['pair_count']:,})", "", "shared posts", "Cohen's kappa"]
        text += "\n\n" + table((pair.values() for pair in pairs), headers)
    return text
