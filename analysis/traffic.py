"""How good a model is on the traffic, judged by the random sample in the lists that `review --sample` wrote.

Each sampled row carries one mark, such as `flagged 213 of 10000 (draw 3f9a2c)`. It is text, which no spreadsheet rounds
or reformats. It gives the size of the row's stratum and not a weight, since that depends on how many rows are answered.
Its place, such as `17 of 150`, counts the drawn rows of its stratum.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.layouts.columns import header_names
from ..data_prep.loading import read_corpus
from ..data_prep.options import ReadOptions
from ..data_prep.reviews import PLACE, SAMPLE, ListedPost, PostKey, holds_review, is_review, listed_posts, post_keys
from ..data_prep.runs import Run
from ..data_prep.sources import Sources, read_sources
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..metrics.sample import STRATA, Sample, draw_rows, strata_of, traffic_estimates
from ..metrics.scheme import Bools, Floats
from . import attrition
from .terminal import bounds_text, table

NO_SAMPLE = (
    "`review` picks unusual posts, so a list without --sample is no sample of the traffic. To measure or to tune a "
    "model, answer a list from `sixvotes review --sample 200`, or label random posts."
)
_MARK = re.compile(
    rf"(?P<stratum>{'|'.join(STRATA)}) (?P<size>\d+) of (?P<traffic>\d+) \(draw (?P<draw>[0-9a-f]{{6}})\)"
    r"(?: x(?P<copies>[1-9]\d*))?"
)
_PLACE = re.compile(r"(?P<number>[1-9]\d*) of (?P<drawn>[1-9]\d*)")
_MEANINGS = {
    "precision": "of the flagged posts are harmful",
    "recall": "of the harmful posts are flagged",
    "prevalence": "of all posts are harmful",
}


def draw_sample(corpus: Corpus, scores: Floats, is_flagged: Bools, size: int) -> dict[int, tuple[str, str]]:
    """Return the mark and the place of each drawn row, in random order, with each stratum spread over the whole list.

    `scores` and `is_flagged` are the model's, with shape [posts].
    Of several drawn copies of a post, one stands for all.
    """
    strata = strata_of(scores, is_flagged)
    # The same posts in the same strata give the same draw, so lists of different sizes from them can be pooled.
    draw = hashlib.sha256(corpus.fingerprint().encode() + strata.tobytes()).hexdigest()[:6]
    random = np.random.default_rng(int(draw, 16))
    sizes = np.bincount(strata)
    drawn = draw_rows(strata, size, random)
    copies: dict[PostKey, list[int]] = {}
    for row, key in zip(drawn.tolist(), post_keys(corpus.take(drawn), by_id=False), strict=True):
        copies.setdefault(key, []).append(row)
    listed = Counter(strata[rows[0]] for rows in copies.values())
    numbers: Counter[int] = Counter()
    cells = {}
    positions = {}
    for row, *others in copies.values():
        stratum = strata[row]
        numbers[stratum] += 1
        mark = f"{STRATA[stratum]} {sizes[stratum]} of {len(corpus)} (draw {draw})"
        if others:
            mark += f" x{len(others) + 1}"
        cells[row] = mark, f"{numbers[stratum]} of {listed[stratum]}"
        positions[row] = (numbers[stratum] - random.random()) / listed[stratum]
    return {row: cells[row] for row in sorted(cells, key=positions.__getitem__)}


def read_lists(sources: Sources, options: ReadOptions, corpus: Corpus) -> list[ListedPost]:
    """Return the rows of the lists from `review` among the sources that the corpus was read from."""
    if not holds_review(corpus):
        return []
    posts = []
    for listed in filter(is_review, read_sources(sources, options, header_names(options))):
        posts += listed_posts(listed, options.context, corpus.has_ids)
    return posts


def is_listed(corpus: Corpus, listed: Sequence[ListedPost]) -> Bools:
    """Mark the posts that one of the lists answers."""
    answered = {post.key for post in listed if post.is_answered}
    return np.array([key in answered for key in post_keys(corpus, corpus.has_ids)], dtype=bool)


@dataclass(frozen=True)
class _Stratum:
    index: int  # into STRATA
    size: int  # its posts in the traffic
    traffic: int  # the posts in all strata of the draw
    draw: int


def _parse_mark(mark: str, file_name: str) -> tuple[_Stratum, int]:
    """Return a row's stratum, and how many drawn copies of its post the row stands for."""
    parts = _MARK.fullmatch(mark)
    if not parts:
        raise SixvotesError(f"{file_name}: {mark!r} in {SAMPLE} is not what `review` wrote. Restore that cell.")
    stratum = _Stratum(
        STRATA.index(parts["stratum"]), int(parts["size"]), int(parts["traffic"]), int(parts["draw"], 16)
    )
    return stratum, int(parts["copies"] or 1)


def _drawn_rows(
    posts: Mapping[ListedPost, _Stratum], answered: Container[PostKey], name: str
) -> list[attrition.DrawnRow]:
    """Return every row of one draw, with those that were deleted from its lists.

    Lists without places, as earlier releases wrote them, are taken to be whole and in their first order.
    """
    rows = []
    if not all(post.place for post in posts):
        stratum_of = {post.key: stratum.index for post, stratum in posts.items()}
        for number, (key, index) in enumerate(stratum_of.items()):
            top = number / len(stratum_of)
            bottom = (number + 1) / len(stratum_of)
            rows.append(attrition.DrawnRow(index, top, bottom, key in answered))
        return rows
    drawn_counts: Counter[int] = Counter()  # by stratum
    answered_places = set()
    for post, stratum in posts.items():
        place = _PLACE.fullmatch(post.place)
        if not place or int(place["drawn"]) > stratum.size:
            raise SixvotesError(f"{name}: {post.place!r} in {PLACE} is not what `review` wrote. Restore that cell.")
        drawn_counts[stratum.index] = max(drawn_counts[stratum.index], int(place["drawn"]))
        if post.key in answered:
            answered_places.add((stratum.index, int(place["number"])))
    for index, count in drawn_counts.items():
        for number in range(1, count + 1):
            is_answered = (index, number) in answered_places
            rows.append(attrition.DrawnRow(index, (number - 1) / count, number / count, is_answered))
    return rows


def _weighed(posts: Sequence[ListedPost], row_of: Mapping[PostKey, int], corpus: Corpus) -> Sample:
    """Divide each stratum's size among its answered posts, whose rows in the corpus `row_of` gives."""
    answered: dict[_Stratum, dict[int, int]] = {}  # the number of copies, by row
    traffic_sizes = {}
    for post in posts:
        stratum, copies = _parse_mark(post.mark, corpus.name)
        traffic_sizes[stratum.draw] = stratum.traffic
        if post.key in row_of:
            answered.setdefault(stratum, {})[row_of[post.key]] = copies
    covered: Counter[int] = Counter()  # by draw, the posts in the strata that have any answer
    sample = Sample(np.zeros(len(corpus)), *np.zeros((2, len(corpus)), dtype=int))
    for stratum, copies_by_row in answered.items():
        rows = list(copies_by_row)
        counts = np.array(list(copies_by_row.values()))
        sample.weights[rows] += stratum.size * counts / counts.sum()
        sample.strata[rows] = stratum.index
        sample.draws[rows] = stratum.draw
        covered[stratum.draw] += stratum.size
    if any(covered[draw] != size for draw, size in traffic_sizes.items()):
        raise SixvotesError(
            f"{corpus.name}: too little of the random sample is answered to stand for the traffic. Answer more of the "
            f"rows that have a {SAMPLE}, of each kind: {', '.join(STRATA)}. {attrition.FILL_IN}"
        )
    return sample


def answered_sample(listed: Sequence[ListedPost], corpus: Corpus, task: Task) -> tuple[Sample, list[str]]:
    """Weigh the corpus's posts, and return notes for the user. A post outside the answered sample has the weight 0."""
    gold = corpus.gold[task.name]
    posts = [post for post in listed if post.mark]
    harm = gold.harm(task.harmless_column)
    is_answered = is_listed(corpus, listed) & (gold.voters > 0)
    row_of = {key: row for row, key in enumerate(post_keys(corpus, corpus.has_ids)) if is_answered[row]}
    sample = _weighed(posts, row_of, corpus)
    is_sampled = sample.weights > 0
    attrition.require_harmless_answers(harm[is_sampled], corpus.name)
    attrition.require_blind_second_opinions(
        sample.take(is_sampled), gold.voters[is_sampled], harm[is_sampled], corpus.name
    )

    # Rows that were skipped for their label widen the intervals. Each draw has its own order, so it is checked alone.
    by_draw: dict[int, dict[ListedPost, _Stratum]] = {}
    for post in posts:
        stratum, _ = _parse_mark(post.mark, corpus.name)
        by_draw.setdefault(stratum.draw, {})[post] = stratum
    skipped = np.zeros(len(corpus))
    drawn = []
    for draw, draw_posts in by_draw.items():
        rows = _drawn_rows(draw_posts, row_of, corpus.name)
        in_draw = is_sampled & (sample.draws == draw)
        skipped[in_draw] = attrition.skipped_shares(rows, corpus.name)[sample.strata[in_draw]]
        drawn += rows
    notes = []
    unanswered = sum(not row.is_answered for row in drawn)
    if unanswered:
        notes.append(f"{unanswered:,} of the {len(drawn):,} sampled posts have no answer.")
    if skipped.any():
        notes.append(
            "Some were passed over, and not at random. The intervals and any target hold whatever their labels are, "
            "so answering them narrows the intervals."
        )
    return replace(sample, skipped=skipped), notes


def without_learnt(sample: Sample, is_learnt: Bools, harm: Floats, name: str, who: str) -> Sample:
    """Return the sample without the posts that a model has learnt. A few are made up for, and many are refused.

    A model learns from lists, which hold a far greater part of the harmful posts than of the others.
    `is_learnt` and `harm` have shape [posts]. `name` and `who` name the data and the model in the refusal.
    """
    if not is_learnt.any():
        return sample
    attrition.require_few_learnt(is_learnt, harm, sample, attrition.FEW, name, who)
    return sample.without(is_learnt, harm)


def traffic_of_run(
    run: Run, corpus: Corpus, task: str, sources: Sources, options: ReadOptions
) -> dict[str, Any] | None:
    """Estimate how the run's labels do on the traffic. Return None unless the gold holds a list from `review`.

    `corpus` holds those posts of the `sources` that judge the run. Any others are taken to be learnt.
    """
    if not (listed := read_lists(sources, options, corpus)):
        return None
    if not any(post.mark for post in listed):
        return {"notes": [f"These scores describe only the listed posts. {NO_SAMPLE}"]}
    definition = corpus.tasks[task]
    definition.require_harm("An estimate for the traffic")
    # The sample is weighed with the learnt posts in it, since they were drawn with the rest.
    whole = read_corpus(sources, options, like=list(corpus.tasks.values()), need_text=False).with_parents()
    whole = whole.with_task(definition)
    if not np.any(whole.gold[task].voters[is_listed(whole, listed)]):
        return {"notes": [f"The lists from `review` do not answer {task}, so there is no estimate for the traffic."]}
    sample, notes = answered_sample(listed, whole, definition)
    notes.append("The other scores describe only the listed posts, and not the traffic.")
    whole = whole.take(sample.weights > 0)
    sample = sample.take(sample.weights > 0)

    row_of = {key: row for row, key in enumerate(post_keys(corpus, corpus.has_ids))}
    rows = np.array([row_of.get(key, -1) for key in post_keys(whole, corpus.has_ids)])
    is_learnt = rows < 0
    harmless = definition.harmless_column
    harm = whole.gold[task].harm(harmless)
    try:
        sample = without_learnt(sample, is_learnt, harm, corpus.name, f"the model of {run.name}")
    except SixvotesError as error:
        return {"notes": [f"There is no estimate for the traffic. {error}", *notes]}
    harm = harm[~is_learnt]
    rows = rows[~is_learnt]
    answers, _ = run.answers(definition, corpus.ids, corpus.gold[task], True)
    if answers.labels is None or not answers.labels[rows].any(axis=1).all():
        return {"notes": ["An estimate for the traffic needs the run's label for every sampled post.", *notes]}
    is_flagged = ~answers.labels[rows, harmless]
    scores = is_flagged.astype(float) if answers.shares is None else 1 - answers.shares[rows, harmless]
    return traffic_estimates(sample, scores, is_flagged, harm) | {"notes": notes}


def _estimate_cells(figure: Mapping[str, Any]) -> list[str | None]:
    estimate = f"{figure['estimate']:.3f}" if figure["interval"] else None
    return [estimate, bounds_text(figure["interval"])]


def language_text(traffic: Mapping[str, Any]) -> str:
    """Tabulate the precision and the recall in each language, which `tune` reports under `per_language`."""
    rows = []
    for key, title in (("flagged", "flagged"), ("not_allowed", "reviewed or removed")):
        for language, figures in traffic["per_language"].items():
            if key in figures:
                precision = _estimate_cells(figures[key]["precision"])
                recall = _estimate_cells(figures[key]["recall"])
                rows.append([language, figures["reviewed_posts"], title, *precision, *recall])
    interval = f"{traffic['confidence']:.0%} interval"
    return table(rows, ["language", "sampled", "posts that are", "precision", interval, "recall", interval])


def traffic_text(traffic: Mapping[str, Any]) -> str:
    """Tabulate the estimates, if there are any, above their notes."""
    notes = list(traffic.get("notes", ()))
    if "precision" not in traffic:
        return "\n".join(notes)
    rows = []
    for name, meaning in _MEANINGS.items():
        rows.append([name, *_estimate_cells(traffic[name]), meaning])
    if not traffic["drawn_for_this_model"]:
        notes.append("Another model drew this sample, so the intervals are wider than with a sample by this model.")
    headers = ["on the traffic", "estimate", f"{traffic['confidence']:.0%} interval", ""]
    return "\n".join([table(rows, headers), f"From a random sample of {traffic['reviewed_posts']:,} posts.", *notes])
