"""How much a corpus's annotators agree, as records for `inspect` and as DataFrames."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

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

MOST_PAIRS = 1000  # in `inspect --json`. A crowd can have millions.
_BLOCKS = 200  # of the jackknife
_PAIR_COLUMNS = ("first", "second", "posts", "cohen_kappa")


class Agreement(NamedTuple):
    coefficients: "pandas.DataFrame"  # task, coefficient, value, low, high, posts, note
    pairs: "pandas.DataFrame"  # task, first, second, posts, cohen_kappa


def measure_agreement(data: Any, ordinal: bool = False) -> Agreement:
    """Return each task's Krippendorff's alpha with its 95% interval and Fleiss' kappa, and each pair's Cohen's kappa.

    `data` is a Corpus, or anything that `read_corpus` takes. Ratings such as 3 or 3-Strong also get an ordinal alpha.
    With `ordinal`, so do other labels, in the order of their task file.
    """
    import pandas

    corpus = data if isinstance(data, Corpus) else read_corpus(data, need_text=False)
    if not corpus.gold:
        raise SixvotesError(f"{corpus.name} has no votes. Name their column, as in read_corpus(label_column=...).")
    rows, pairs = [], []
    for task in (corpus.tasks[name] for name in corpus.gold):
        rows += [{"task": task.name, **row} for row in _coefficients(corpus, task, ordinal)]
        pairs.append(pandas.DataFrame({"task": task.name, **_pairs(corpus, task)}))
    coefficients = pandas.DataFrame(rows).astype(dict.fromkeys(("value", "low", "high"), float))
    return Agreement(coefficients, pandas.concat(pairs, ignore_index=True))


def describe_agreement(corpus: Corpus, task: Task) -> dict[str, Any]:
    """Return the coefficients, the number of pairs of annotators who met, and the pairs who share the most posts."""
    pairs = _pairs(corpus, task)
    listed = zip(*(column[:MOST_PAIRS].tolist() for column in pairs.values()), strict=True)
    records = [dict(zip(_PAIR_COLUMNS, (*pair, defined(kappa)), strict=True)) for *pair, kappa in listed]
    return {"coefficients": _coefficients(corpus, task), "pair_count": len(pairs["posts"]), "pairs": records}


def _coefficients(corpus: Corpus, task: Task, ordinal: bool = False) -> list[dict[str, Any]]:
    gold = corpus.gold[task.name]
    is_paired = gold.voters - gold.unknown > 1.5
    tables = vote_tables(gold.take(is_paired), task.scheme)
    if not is_paired.any():
        figures = {"krippendorff_alpha_nominal": {"note": "No post has two votes."}}
    else:
        figures, groups = {}, group_numbers(corpus)[is_paired]
        ratings = ratings_of(task.classes)
        if (ratings or ordinal) and not task.hierarchical:
            in_order = gold.counts[is_paired][:, np.argsort(ratings or range(len(task.classes)))]
            figures["krippendorff_alpha_ordinal"] = _alpha([in_order], groups, ordinal=True)
        figures["krippendorff_alpha_nominal"] = _alpha(tables, groups, ordinal=False)
        figures["fleiss_kappa"] = _fleiss(tables[0], task)
    blank = {"value": None, "low": None, "high": None, "posts": int(is_paired.sum()), "note": ""}
    return [{"coefficient": name, **blank, **found} for name, found in figures.items()]


def _alpha(tables: list[Floats], groups: Ints, ordinal: bool) -> dict[str, Any]:
    if (value := defined(mean_alpha(tables, ordinal=ordinal))) is None:
        return {"note": "All votes are the same."}
    left_out = [mean_alpha(tables, weights, ordinal) for weights in jackknife_weights(groups, _BLOCKS, seed=0)]
    if not (bounds := t_test(value, [Variance.of_jackknife(np.concatenate(left_out))])["interval"]):
        return {"value": value, "note": "Too few posts have each label for an interval."}
    note = "The mean over the labels." if len(tables) > 1 else ""
    return {"value": value, "low": max(bounds[0], -1.0), "high": min(bounds[1], 1.0), "note": note}


def _fleiss(counts: Floats, task: Task) -> dict[str, Any]:
    voters = counts.sum(axis=1).round()
    if task.multi_label:
        return {"note": "It needs one label per vote."}
    if voters.min() < voters.max():
        return {"note": f"It needs equally many votes per post, not {voters.min():g} to {voters.max():g}."}
    value = defined(fleiss_kappa(counts))
    return {"note": "All votes are the same."} if value is None else {"value": value}


def _pairs(corpus: Corpus, task: Task) -> dict[str, Any]:
    """Return the columns of a table of the named annotators who met, with those who share the most posts first."""
    votes, labels = single_votes(corpus, task)
    is_named = votes.annotator.astype(bool)
    if task.multi_label or not is_named.any():
        return {name: np.array([], kind) for name, kind in zip(_PAIR_COLUMNS, (str, str, int, float), strict=True)}
    names, annotators = np.unique(votes.annotator[is_named].astype(str), return_inverse=True)
    items, labels = votes.item[is_named], labels[is_named]
    once = np.unique(items * len(names) + annotators, return_index=True)[1]  # one person's first vote on a post
    first, second, posts, kappas = cohen_kappas(items[once], annotators[once], labels[once])
    order = np.lexsort((second, first, -posts))
    return dict(
        zip(_PAIR_COLUMNS, (names[first[order]], names[second[order]], posts[order], kappas[order]), strict=True)
    )


def agreement_text(described: Mapping[str, Any], most_pairs: int = 10) -> str:
    rows = []
    for row in described["coefficients"]:
        bounds = None if row["low"] is None else (row["low"], row["high"])
        rows.append([row["coefficient"], row["value"], bounds_text(bounds), row["note"]])
    posts = described["coefficients"][0]["posts"]
    text = table(rows, [f"agreement on {posts:,} posts", "value", "95% interval", ""])
    if pairs := described["pairs"][:most_pairs]:
        headers = [f"pair ({len(pairs)} of {described['pair_count']:,})", "", "shared posts", "Cohen's kappa"]
        text += "\n\n" + table((pair.values() for pair in pairs), headers)
    return text
