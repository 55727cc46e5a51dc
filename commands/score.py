"""Score a run, or compare two, by the official metrics of EXIST or of GerMS-Detect."""

import argparse
import logging
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..analysis.score_text import score_text
from ..analysis.scoring import SCORE_UNSEEN_POSTS, score_runs, tasks_to_score
from ..analysis.terminal import table
from ..analysis.traffic import traffic_of_run
from ..data_prep.campaigns import germs
from ..data_prep.corpus import Corpus
from ..data_prep.judging import FOR_SCORING, default_split, labelled_under, posts_text, select_posts
from ..data_prep.layouts.items import repeated
from ..data_prep.loading import read_corpus
from ..data_prep.options import ReadOptions
from ..data_prep.reading.binary_files import SheetError
from ..data_prep.reviews import holds_review
from ..data_prep.run_origin import Origin, exposure_of_run
from ..data_prep.runs import Run, answered_splits, matched, refuse_own_gold
from ..errors import SixvotesError
from ..files import to_json
from ..metrics.resampling import RESAMPLES
from .flags import Parser, count, read_options
from .judging import notes_on_training_split, read_with_groups

logger = logging.getLogger(__name__)

Content = TypeVar("Content")


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("score", __doc__)
    parser.add_data("--gold", "A corpus, gold files, or an answered list from `review`.")
    parser.add_data("--predictions", "A run, `predict`'s output or a table; or two.")
    parser.add_campaign(None, "Whose metrics to use. Default: germs for its zips and tables, and otherwise exist.")
    parser.add_argument("--task", help="Default: every task that the run answers.")
    parser.add_argument("--prediction_column", help="In a table, the column with the predictions.")
    parser.add_argument("--allow_partial", action="store_true", help="Score missing answers as PyEvALL does.")
    parser.add_argument("--bootstrap", type=count, default=RESAMPLES, help="Resamples for the intervals; 0 for none.")
    parser.add_argument("--seed", type=count, default=0, help="For the resampling.")
    parser.add_json()
    arguments = parser.parse_args(flags)
    if not arguments.campaign and germs.recognises(Path(arguments.predictions[0])):
        arguments.campaign = "germs"
    if arguments.campaign == "germs":
        parser.refuse_beside_campaign(
            arguments, "task", "prediction_column", "allow_partial", "bootstrap", "seed", "keep_together"
        )
    elif len(arguments.predictions) > 2:
        parser.error("--predictions takes one run, or two to compare")
    return arguments


def run(flags: list[str]) -> None:
    """Print the scores. In this module a **run** is a file of predictions, and the **gold** is the labelled data.

    No model is loaded. A file that sixvotes wrote has an **origin**, which gives its model's tasks, and marks on the
    posts which that model was trained on. Such a run is scored on the same posts as `report` would score its model on.
    The JSON is the first task's report, with those of any further tasks under `other_tasks`.
    """
    arguments = _parse(flags)
    if arguments.campaign == "germs":
        results = _germs_results(arguments)
        text = "\n\n".join(table(result.items(), ["", germs.TITLE]) for result in results)
        print(to_json({"campaign": "germs", "results": results}) if arguments.json else text)
        return

    reports = _reports(arguments)
    for warning in dict.fromkeys(chain.from_iterable(report["warnings"] for report in reports)):
        logger.warning("warning: %s", warning)
    if arguments.json:
        for note in reports[0]["notes"]:  # in the text, they stand above each table
            logger.warning(note)
        print(to_json({**reports[0], "other_tasks": {report["task"]: report for report in reports[1:]}}))
    else:
        print("\n\n\n".join(map(score_text, reports)))


def _in_sheet(read: Callable[..., Content], sheet: str | None) -> Content:
    """Call `read(sheet=...)`. A workbook that lacks the sheet is read as if none were named.

    The one --sheet may be meant for the gold or for the predictions. `_read_gold` checks that some file had it.
    """
    try:
        return read(sheet=sheet)
    except SheetError:
        return read(sheet=None)


def _read_gold(arguments: argparse.Namespace, runs: Sequence[Run], origin: Origin) -> tuple[Corpus, list[str]]:
    """Read all splits of the gold, with the tasks of the runs' joined `origin`. Return it, and notes on its groups."""
    # An optional label that no vote uses is dropped from its task, unless a run gives it.
    words = set().union(*(run.words for run in runs))

    def read(options: ReadOptions) -> Corpus:
        reader = partial(read_corpus, arguments.gold, options, like=origin.tasks, keep_labels=words, need_text=False)
        return _in_sheet(reader, arguments.sheet)

    whole, notes = read_with_groups(read, read_options(arguments), origin.keep_together)
    files = whole.files + [run.table.read_as for run in runs]
    if arguments.sheet and not any(file.get("sheet") == arguments.sheet for file in files):
        raise SixvotesError(
            f"Neither the gold nor the predictions are a workbook with the sheet {arguments.sheet}. Check --sheet."
        )
    return whole, notes


def _split_to_score(whole: Corpus, run: Run, origin: Origin, split: str | None) -> tuple[Corpus, list[str]]:
    """Return the posts to score, and notes on that choice. `split` is the value of --split, which decides if given.

    Otherwise the splits count in which the run answers any post. If it is from `predict`, which answers training posts
    too, they are narrowed to dev, or else to test. `origin.tasks` is empty if no run is from sixvotes.
    """
    if not whole.gold:
        raise SixvotesError(f"{whole.name} has no labels to score against. Give a labelled corpus or a gold file.")
    corpus = whole.only_split(split)
    if not split and len(set(whole.splits)) > 1:
        corpus = answered_splits(whole, run.ids)
    if twice := repeated(corpus.ids):
        raise SixvotesError(f"{corpus.name}: the id {twice[0]} occurs more than once. Choose one --split, or one file.")
    if not corpus.labelled.any():
        raise SixvotesError(f"{corpus.name} has no labels for the items that {run.name} answers.")

    notes: list[str] = []
    if not split and origin.tasks and not origin.is_validation:
        corpus, notes = default_split(corpus, FOR_SCORING)
    elif not split and len(set(corpus.splits)) > 1:
        notes.append(f"These scores pool {posts_text(corpus)}. To score one, pass --split.")
    if origin.tasks:
        corpus = labelled_under(corpus, origin.tasks)
    return corpus, notes + notes_on_training_split(whole, corpus)


def _validated_posts(run: Run, corpus: Corpus) -> tuple[Corpus, list[str]]:
    """Keep the posts that a model's validation predictions answer, and return a note if that leaves any out.

    Such a run lacks the training posts by design. If it answers none of the posts, all are kept, so that the scoring
    reports the mismatch.
    """
    ids = set(run.ids)
    answered = corpus.take(np.array([key in ids for key in corpus.ids]))
    if len(answered) in (0, len(corpus)):
        return corpus, []
    return answered, [f"Only the {len(answered):,} validation posts of {run.name} are scored, of {len(corpus):,}."]


def _advice_on_split(run: Run, corpus: Corpus) -> str | None:
    """Say which --split would hold exactly the labelled posts that the run answers, if it leaves others unanswered.

    The splits are those that the data spells out, such as DEV_EN and DEV_ES. Return None if the run answers everything
    or nothing, or if no choice of such splits fits it.
    """
    run_ids = set(run.ids)
    is_answered = np.array([key in run_ids for key in corpus.ids])
    answered = Counter(compress(corpus.split_names, corpus.labelled & is_answered))
    unanswered = set(compress(corpus.split_names, corpus.labelled & ~is_answered))
    if not answered or not unanswered or "" in answered or answered.keys() & unanswered:
        return None
    return (
        f"{run.name} answers only {answered.total():,} of the {corpus.labelled.sum():,} posts in {corpus.name}. "
        f"To score just those, pass --split {shlex.quote(','.join(answered))}."
    )


def _notes_on_partial_runs(runs: Sequence[Run], corpus: Corpus, allow_partial: bool) -> list[str]:
    """With --allow_partial, return notes on the posts that each run lacks.

    Without it, refuse a run for which `_advice_on_split` has advice. The scoring refuses any other partial run.
    """
    advice = [_advice_on_split(run, corpus) for run in runs]
    notes = list(filter(None, advice))
    if notes and not allow_partial:
        raise SixvotesError(notes[0])
    labelled = set(compress(corpus.ids, corpus.labelled))
    for run in runs:
        if allow_partial and (missing := labelled - set(run.ids)):
            notes.append(f"{run.name} lacks {len(missing):,} of the {len(labelled):,} posts, which count as errors.")
    return notes


def _without_other_posts(run: Run, judged: Corpus, considered: Corpus, is_review: bool) -> Run:
    """Drop the run's answers to posts that were set aside, which the official F1 would count as errors.

    Args:
        run: Its answers to posts outside `considered` stay, and count as errors, as in the official scorer.
        judged: The posts that are scored.
        considered: The posts that the run may answer without fault. They include the judged ones.
        is_review: The gold holds a list from `review`, which has only a few of the posts that the run answers. All
            answers to other posts are then dropped.
    """
    known_ids = run.ids if is_review else considered.ids
    return run.without(set(known_ids) - set(judged.ids))


def _reports(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Read the runs and the gold, choose the posts that judge the runs, and return a report for each task."""
    columns = (arguments.prediction_column, arguments.id_column)
    runs = [_in_sheet(partial(Run, path, *columns), arguments.sheet) for path in arguments.predictions]
    origins = list(map(Origin.of, runs))  # None for a run that sixvotes did not write
    joined = Origin.joined(list(filter(None, origins)))
    # The posts narrow in three steps: the `whole` gold, the `corpus` of one split, and those that are `judged`.
    # All runs are scored on the same posts, so the first run's split is everyone's.
    whole, notes = _read_gold(arguments, runs, joined)
    corpus, split_notes = _split_to_score(whole, runs[0], joined, arguments.split)
    notes += split_notes

    tasks = tasks_to_score(runs, corpus, arguments.task)
    for scored_run, task in product(runs, tasks):
        refuse_own_gold(scored_run, corpus, task)
    runs = [matched(run, corpus, len(whole)) for run in runs]
    for scored_run, origin in zip(runs, origins, strict=True):
        if origin and origin.is_validation:
            corpus, run_notes = _validated_posts(scored_run, corpus)
            notes += run_notes
    notes += _notes_on_partial_runs(runs, corpus, arguments.allow_partial)

    selection = select_posts([exposure_of_run(run, corpus, origin) for run, origin in zip(runs, origins, strict=True)])
    selection.require_enough(corpus, SCORE_UNSEEN_POSTS)
    judged = corpus.take(selection.is_judged)
    # A file from `predict` may answer other splits too. If no run is from sixvotes, such answers count as errors.
    considered = whole if joined.tasks else corpus
    runs = [_without_other_posts(run, judged, considered, holds_review(whole)) for run in runs]
    caveats = {"left_out": selection.left_out, "notes": notes + selection.notes}
    return [_task_report(arguments, runs, judged, task) | caveats for task in tasks]


def _task_report(arguments: argparse.Namespace, runs: Sequence[Run], corpus: Corpus, task: str) -> dict[str, Any]:
    """Score the runs. If the gold is a sample from `review`, add what it says of the whole traffic."""
    report = score_runs(runs, corpus, task, arguments.allow_partial, arguments.bootstrap, arguments.seed)
    # The lists are read again for their weights, which need no groups. The reader would take `none` for a column.
    options = replace(read_options(arguments), keep_together=None)
    # The first run's scores stand at the top of the report, and those of a second run under `second`.
    for scored_run, scores in zip(runs, [report, report.get("second", {})], strict=False):
        if traffic := traffic_of_run(scored_run, corpus, task, arguments.gold, options):
            scores["traffic"] = traffic
    return report


def _germs_results(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Return GerMS-Detect's scores for each subtask of each file."""
    paths = chain.from_iterable(germs.run_files(Path(name)) for name in arguments.predictions)
    runs = {path: germs.read_run(path) for path in paths}
    whole = read_corpus(arguments.gold, read_options(arguments), need_text=False)
    task = germs.rating_task({name: whole.tasks[name] for name in whole.gold}, whole.name)
    results = []
    for path, (ids, subtasks) in runs.items():
        gold = whole.only_split(arguments.split) if arguments.split else answered_splits(whole, ids)
        if not gold.labelled.all():
            raise SixvotesError(f"{gold.name} has no votes for the id {gold.ids[gold.labelled.argmin()]}.")
        rows = germs.rows_for(ids, gold.ids, path)
        for name, answers in subtasks.items():
            scores = germs.SUBTASKS[name].scores(answers, rows, gold.gold[task].counts)
            results.append({"run": str(path), "subtask": name, "items": len(gold), **scores})
    return results
