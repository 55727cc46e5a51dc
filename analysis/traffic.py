"""How good a model is on the traffic, judged by the random sample in the lists that `review --sample` wrote.

Each sampled row carries one mark, such as `flagged 213 of 10000 (draw 3f9a2c)`. It is text, which no spreadsheet rounds
or reformats. It gives the size of the row's stratum and not a weight, since that depends on how many rows are answered.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.layouts.columns import header_names
from ..data_prep.options import ReadOptions
from ..data_prep.reviews import SAMPLE, ListedPost, PostKey, holds_review, is_review, listed_posts, post_keys
from ..data_prep.runs import Run
from ..data_prep.sources import Sources, read_sources
from ..errors import SixvotesError
from ..metrics.sample import STRATA, Sample, draw_rows, strata_of, traffic_estimates
from ..metrics.scheme import Bools, Floats
from .terminal import table

NO_SAMPLE = (
    "`review` picks unusual posts, so a list without --sample is no sample of the traffic. To measure or to tune a "
    "model, answer a list from `sixvotes review --sample 200`, or label random posts."
)
_MARK = re.compile(rf"({'|'.join(STRATA)}) (\d+) of (\d+) \(draw ([0-9a-f]{{6}})\)(?: x([1-9]\d*))?")
_MEANINGS = {
    "precision": "of the flagged posts are harmful",
    "recall": "of the harmful posts are flagged",
    "prevalence": "of all posts are harmful",
}


def draw_sample(corpus: Corpus, scores: Floats, is_flagged: Bools, size: int) -> dict[int, str]:
    """Return the mark of each drawn row, in random order. Of several drawn copies of a post, one stands for all."""
    strata = strata_of(scores, is_flagged)
    # The same posts in the same strata give the same draw, so lists of different sizes from them can be pooled.
    draw = hashlib.sha256(corpus.fingerprint().encode() + strata.tobytes()).hexdigest()[:6]
    random, sizes = np.random.default_rng(int(draw, 16)), np.bincount(strata)
    drawn = draw_rows(strata, size, random)
    copies: dict[PostKey, list[int]] = {}
    for row, key in zip(drawn.tolist(), post_keys(corpus.take(drawn), by_id=False), strict=True):
        copies.setdefault(key, []).append(row)
    marks = {}
    for row, *others in copies.values():
        mark = f"{STRATA[strata[row]]} {sizes[strata[row]]} of {len(corpus)} (draw {draw})"
        marks[row] = f"{mark} x{len(others) + 1}" if others else mark
    return {row: marks[row] for row in random.permutation(list(marks)).tolist()}


def read_lists(sources: Sources, options: ReadOptions, corpus: Corpus) -> list[ListedPost]:
    """Return the rows of the lists from `review` among the sources that the corpus was read from."""
    if not holds_review(corpus):
        return []
    tables = filter(is_review, read_sources(sources, options, header_names(options)))
    return [post for listed in tables for post in listed_posts(listed, options.context, corpus.has_ids)]


@dataclass(frozen=True)
class _Stratum:
    name: str
    size: int
    traffic: int  # the posts in all strata of the draw
    draw: str


def _parse_mark(mark: str, file_name: str) -> tuple[_Stratum, int]:
    """Return a row's stratum, and how many drawn copies of its post the row stands for."""
    if not (parts := _MARK.fullmatch(mark)):
        raise SixvotesError(f"{file_name}: {mark!r} in {SAMPLE} is not what `review` wrote. Restore that cell.")
    return _Stratum(parts[1], int(parts[2]), int(parts[3]), parts[4]), int(parts[5] or 1)


def answered_sample(listed: Sequence[ListedPost], corpus: Corpus) -> tuple[Sample, list[str]]:
    """Weigh the corpus's posts, and return notes for the user. A post outside the answered sample has the weight 0."""
    row_of = {key: row for row, key in enumerate(post_keys(corpus, corpus.has_ids))}
    is_labelled, drawn = corpus.labelled, set()
    answered: dict[_Stratum, dict[int, int]] = {}  # the number of copies, by row
    for post in (post for post in listed if post.mark):
        stratum, copies = _parse_mark(post.mark, corpus.name)
        drawn.add((stratum, post.key))
        if post.is_answered and post.key in row_of and is_labelled[row_of[post.key]]:
            answered.setdefault(stratum, {})[row_of[post.key]] = copies
    covered: Counter[str] = Counter()
    sample = Sample(np.zeros(len(corpus)), *np.zeros((2, len(corpus)), dtype=int))
    for stratum, copies_by_row in answered.items():
        rows, counts = list(copies_by_row), np.array(list(copies_by_row.values()))
        sample.weights[rows] += stratum.size * counts / counts.sum()
        sample.strata[rows], sample.draws[rows] = STRATA.index(stratum.name), int(stratum.draw, 16)
        covered[stratum.draw] += stratum.size
    if any(covered[stratum.draw] != stratum.traffic for stratum, _ in drawn):
        raise SixvotesError(
            f"{corpus.name}: too little of the random sample is answered to stand for the traffic. Answer more of the "
            f"rows that have a {SAMPLE}, of each kind: {', '.join(STRATA)}."
        )
    notes = []
    if skipped := len(drawn) - sum(map(len, answered.values())):
        notes.append(
            f"{skipped:,} of the {len(drawn):,} sampled posts have no answer. That does no harm if the list was "
            "worked from the top, but skews the estimates if it was sorted first, or if hard posts were skipped."
        )
    return sample, notes


def traffic_of_run(
    run: Run, corpus: Corpus, task: str, sources: Sources, options: ReadOptions
) -> dict[str, Any] | None:
    """Estimate how the run's labels do on the traffic. Return None unless the gold holds a list from `review`."""
    if not (listed := read_lists(sources, options, corpus)):
        return None
    if not any(post.mark for post in listed):
        return {"notes": [f"These scores describe only the listed posts. {NO_SAMPLE}"]}
    sample, notes = answered_sample(listed, corpus)
    notes.append("The other scores describe only the listed posts, and not the traffic.")
    definition, gold = corpus.tasks[task], corpus.gold[task]
    definition.require_harm("An estimate for the traffic")
    answers, _ = run.answers(definition, corpus.ids, gold, True)
    harmless, rows = definition.harmless_column, (sample.weights > 0) & gold.has_hard
    if answers.labels is None or not rows.any():
        return {"notes": ["An estimate for the traffic needs labels in the run and in the sample.", *notes]}
    is_flagged = answers.labels.any(axis=1) & ~answers.labels[:, harmless]
    scores = is_flagged.astype(float) if answers.shares is None else 1 - answers.shares[:, harmless]
    estimates = traffic_estimates(sample.take(rows), scores[rows], is_flagged[rows], ~gold.hard[rows, harmless])
    return estimates | {"notes": notes}


def traffic_text(traffic: Mapping[str, Any]) -> str:
    """Tabulate the estimates, if there are any, above their notes."""
    notes = list(traffic.get("notes", ()))
    if "precision" not in traffic:
        return "\n".join(notes)
    rows = []
    for name, meaning in _MEANINGS.items():
        estimate, interval = traffic[name]["estimate"], traffic[name]["interval"]
        figures = (f"{estimate:.3f}", f"{interval[0]:.3f} to {interval[1]:.3f}") if interval else (None, None)
        rows.append([name, *figures, meaning])
    if not traffic["drawn_for_this_model"]:
        notes.append("Another model drew this sample, so the intervals are wider than with a sample by this model.")
    headers = ["on the traffic", "estimate", f"{traffic['confidence']:.0%} interval", ""]
    return "\n".join([table(rows, headers), f"From a random sample of {traffic['reviewed_posts']:,} posts.", *notes])
