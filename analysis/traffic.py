"""How good a model is on the traffic, judged by the random sample in the lists that `review --sample` wrote.

The **traffic** is all the posts that `review` was given. It is divided into three **strata** by a model's scores, as
`metrics/sample.py` explains, and a **draw** is one random sample from them. A **list** is the file that people answer.
It may come back sorted, cut or half done, so each sampled row carries all that is needed to weigh it, in two cells:

- Its **mark**, such as `flagged 213 of 10000 (draw 3f9a2c)`, gives its stratum, the stratum's size, the traffic's size
  and the draw. It gives no weight, since that depends on how many rows are answered. If the same post was drawn twice,
  one row stands for both, and its mark ends in ` x2`.
- Its **place**, such as `17 of 150`, numbers it among the rows of its stratum, so that a deleted row is noticed.

Both are text, which no spreadsheet rounds or reformats. `draw_sample` writes them, and `_MARK` and `_PLACE` read them.
Lists that users have stored must stay readable.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
from ..storage.migrations import assumed_positions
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
    """Draw a sample of the traffic for a list.

    Args:
        corpus: The traffic.
        scores: The model's chance that each post is harmful, with shape [posts].
        is_flagged: Whether the model flags each post, with shape [posts].
        size: How many posts to draw. Several drawn copies of a post become one row, so the list may be shorter.

    Returns:
        The mark and the place of each drawn post, by its row in the corpus. The order is the list's: it is random,
        with each stratum spread evenly from top to bottom, so that a list that is half done is still a fair sample.
    """
    strata = strata_of(scores, is_flagged)
    # The same posts in the same strata give the same draw, so lists of different sizes from them can be pooled.
    draw = hashlib.sha256(corpus.fingerprint().encode() + strata.tobytes()).hexdigest()[:6]
    random = np.random.default_rng(int(draw, 16))
    sizes = np.bincount(strata)
    drawn = draw_rows(strata, size, random)
    copies: dict[PostKey, list[int]] = {}  # the drawn rows that hold each post
    for row, key in zip(drawn.tolist(), post_keys(corpus.take(drawn), by_id=False), strict=True):
        copies.setdefault(key, []).append(row)
    listed = Counter(strata[rows[0]] for rows in copies.values())  # by stratum, its rows in the list
    numbers: Counter[int] = Counter()  # by stratum, its rows so far
    cells = {}
    positions = {}  # from 0 at the top of the list to 1 at its bottom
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
    """Return, for each of the corpus's posts, whether one of the lists answers it."""
    answered = {post.key for post in listed if post.is_answered}
    return np.array([key in answered for key in post_keys(corpus, corpus.has_ids)], dtype=bool)


@dataclass(frozen=True)
class _Stratum:
    index: int  # into STRATA
    size: int  # its posts in the traffic
    traffic: int  # the posts in all strata of the draw
    draw: int


class _SampledPost(NamedTuple):
    """A row of a list that belongs to its sample, with what its mark says."""

    listed: ListedPost
    stratum: _Stratum
    copies: int  # how many drawn copies of its post the row stands for


def _parse_mark(post: ListedPost, file_name: str) -> _SampledPost:
    parts = _MARK.fullmatch(post.mark)
    if not parts:
        raise SixvotesError(f"{file_name}: {post.mark!r} in {SAMPLE} is not what `review` wrote. Restore that cell.")
    stratum = _Stratum(
        STRATA.index(parts["stratum"]), int(parts["size"]), int(parts["traffic"]), int(parts["draw"], 16)
    )
    return _SampledPost(post, stratum, int(parts["copies"] or 1))


def _drawn_rows(
    posts: Mapping[ListedPost, _Stratum], answered: Container[PostKey], name: str
) -> list[attrition.DrawnRow]:
    """Return every row of one draw, with those that were deleted from its lists.

    Args:
        posts: The draw's rows that the lists still hold, and their strata.
        answered: The keys of the posts that have an answer.
        name: The data's name, for messages.
    """
    if positions := assumed_positions(posts):  # only for a list without places
        stratum_of = {post.key: stratum.index for post, stratum in posts.items()}
        return [attrition.DrawnRow(stratum_of[key], *positions[key], key in answered) for key in positions]
    drawn_counts: Counter[int] = Counter()  # by stratum
    answered_places = set()
    for post, stratum in posts.items():
        place = _PLACE.fullmatch(post.place)
        if not place or int(place["drawn"]) > stratum.size:
            raise SixvotesError(f"{name}: {post.place!r} in {PLACE} is not what `review` wrote. Restore that cell.")
        drawn_counts[stratum.index] = max(drawn_counts[stratum.index], int(place["drawn"]))
        if post.key in answered:
            answered_places.add((stratum.index, int(place["number"])))
    rows = []
    for index, count in drawn_counts.items():
        for number in range(1, count + 1):
            is_answered = (index, number) in answered_places
            rows.append(attrition.DrawnRow(index, (number - 1) / count, number / count, is_answered))
    return rows


def _weighed(posts: Sequence[_SampledPost], answered_rows: Mapping[PostKey, int], corpus: Corpus) -> Sample:
    """Divide each stratum's size among its answered posts, whose rows in the corpus `answered_rows` gives.

    The result has an entry for every post of the corpus. Refuse a draw in which some stratum has no answer.
    """
    answered: dict[_Stratum, dict[int, int]] = {}  # the number of copies, by row
    traffic_sizes = {}  # by draw
    for post, stratum, copies in posts:
        traffic_sizes[stratum.draw] = stratum.traffic
        if post.key in answered_rows:
            answered.setdefault(stratum, {})[answered_rows[post.key]] = copies
    covered: Counter[int] = Counter()  # by draw, the posts in the strata that have any answer
    sample = replace(Sample.even(len(corpus)), weights=np.zeros(len(corpus)))
    for stratum, copies_by_row in answered.items():
        rows = list(copies_by_row)
        counts = np.array(list(copies_by_row.values()))
        sample.weights[rows] += stratum.size * counts / counts.sum()  # a post may be in several draws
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
    """Weigh the corpus's posts by the lists' marks. Refuse answers that cannot stand for the traffic.

    Returns:
        A sample with an entry for every post of the corpus, and notes for the user. A post that was not drawn, or has
        no answer for the task, has the weight 0.
    """
    gold = corpus.gold[task.name]
    posts = [_parse_mark(post, corpus.name) for post in listed if post.mark]
    harm = gold.harm(task.harmless_column)
    is_answered = is_listed(corpus, listed) & (gold.voters > 0)
    answered_rows = {key: row for row, key in enumerate(post_keys(corpus, corpus.has_ids)) if is_answered[row]}
    sample = _weighed(posts, answered_rows, corpus)
    is_sampled = sample.weights > 0
    attrition.require_harmless_answers(harm[is_sampled], corpus.name)
    attrition.require_blind_second_opinions(
        sample.take(is_sampled), gold.voters[is_sampled], harm[is_sampled], corpus.name
    )

    # Rows that were skipped for their label widen the intervals. Each draw has its own order, so it is checked alone.
    by_draw: dict[int, dict[ListedPost, _Stratum]] = {}
    for post, stratum, _ in posts:
        by_draw.setdefault(stratum.draw, {})[post] = stratum
    skipped = np.zeros(len(corpus))
    drawn = []
    for draw, draw_posts in by_draw.items():
        rows = _drawn_rows(draw_posts, answered_rows, corpus.name)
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

    Merely dropping them would understate the harm: a model that is trained on earlier lists learns a far greater part
    of the traffic's harmful posts than of the others. So their weight passes to other posts of the same label.
    `is_learnt` and `harm` have shape [posts]. `name` and `who` name the data and the model in the refusal.
    """
    if not is_learnt.any():
        return sample
    attrition.require_few_learnt(is_learnt, harm, sample, attrition.FEW, name, who)
    return sample.without(is_learnt, harm)


def traffic_of_run(
    run: Run, corpus: Corpus, task: str, sources: Sources, options: ReadOptions
) -> dict[str, Any] | None:
    """Estimate how the run's labels do on the traffic.

    Args:
        run: The predictions to judge.
        corpus: Those posts of the `sources` that judge the run. Any others are taken to be learnt by its model.
        task: The name of the task.
        sources: The gold files, which are read again for their marks and their learnt posts.
        options: How to read them.

    Returns:
        None if no source is a list from `review`. Otherwise the result of `traffic_estimates` with `notes`, or only
        `notes` that say why there is no estimate.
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
    is_sampled = sample.weights > 0
    sampled = whole.take(is_sampled)

    # A sampled post that `corpus` lacks is a learnt one.
    row_of = {key: row for row, key in enumerate(post_keys(corpus, corpus.has_ids))}
    sampled_keys = post_keys(sampled, corpus.has_ids)
    is_learnt = np.array([key not in row_of for key in sampled_keys])
    harmless = definition.harmless_column
    harm = sampled.gold[task].harm(harmless)
    try:
        unlearnt = without_learnt(sample.take(is_sampled), is_learnt, harm, corpus.name, f"the model of {run.name}")
    except SixvotesError as error:
        return {"notes": [f"There is no estimate for the traffic. {error}", *notes]}
    rows = [row_of[key] for key in sampled_keys if key in row_of]  # of the posts of `unlearnt`, in `corpus`
    answers, _ = run.answers(definition, corpus.ids, corpus.gold[task], partial=True)
    if answers.labels is None or not answers.labels[rows].any(axis=1).all():
        return {"notes": ["An estimate for the traffic needs the run's label for every sampled post.", *notes]}
    is_flagged = ~answers.labels[rows, harmless]
    scores = is_flagged.astype(float) if answers.shares is None else 1 - answers.shares[rows, harmless]
    return traffic_estimates(unlearnt, scores, is_flagged, harm[~is_learnt]) | {"notes": notes}


def _estimate_cells(figure: Mapping[str, Any]) -> list[str | None]:
    """Return the table's cells for a figure's estimate and interval. Both are None if the figure is undefined."""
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
    """Tabulate a result of `traffic_of_run` or `traffic_estimates`: any estimates, and under them any notes."""
    notes = list(traffic.get("notes", ()))
    if "precision" not in traffic:
        return "\n".join(notes)
    rows = [[name, *_estimate_cells(traffic[name]), meaning] for name, meaning in _MEANINGS.items()]
    if not traffic["drawn_for_this_model"]:
        notes.append("Another model drew this sample, so the intervals are wider than with a sample by this model.")
    headers = ["on the traffic", "estimate", f"{traffic['confidence']:.0%} interval", ""]
    return "\n".join([table(rows, headers), f"From a random sample of {traffic['reviewed_posts']:,} posts.", *notes])
