"""Score a run, or compare two, by the official metrics of EXIST or of GerMS-Detect."""

import argparse
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, repeat
from pathlib import Path
from typing import Any, TypeVar

from ..analysis.scoring import (
    RESAMPLES,
    SCORE_UNSEEN_POSTS,
    gold_for,
    narrower_split,
    score_runs,
    score_text,
    tasks_to_score,
)
from ..analysis.terminal import table
from ..analysis.traffic import traffic_of_run
from ..data_prep.campaigns import germs
from ..data_prep.corpus import Corpus
from ..data_prep.judging import FOR_SCORING, default_split, labelled_under, posts_text, select_posts
from ..data_prep.loading import read_corpus
from ..data_prep.options import ReadOptions
from ..data_prep.reading.binary_files import SheetError
from ..data_prep.run_origin import Origin, exposure_of_run
from ..data_prep.runs import Run, answered_splits, matched, refuse_own_gold
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..files import to_json
from .flags import Parser, count, read_options
from .judging import notes_on_training_split, read_with_groups

logger = logging.getLogger(__name__)

Read = TypeVar("Read")


def run(flags: list[str]) -> None:
    parser = Parser("score", __doc__)
    parser.add_data("--gold", "A corpus, gold files, or an answered list from `review`.")
    parser.add_data("--predictions", "A run, `predict`'s output or a table; or two.")
    parser.add_campaign(None, "Whose metrics to use. Default: germs for its zips and tables, and otherwise exist.")
    parser.add_argument("--task", help="Default: every task that the run answers.")
    parser.add_argument("--prediction_column", help="In a table, the column with the predictions.")
    parser.add_argument("--allow_partial", action="store_true", help="Score missing answers as PyEvALL does.")
    parser.add_argument("--bootstrap", type=count, default=RESAMPLES, help="Resamples for the intervals; 0 for none.")
    parser.add_argument("--seed", type=count, default=0, help="For the resampling.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args(flags)
    if not arguments.campaign and germs.recognises(Path(arguments.predictions[0])):
        arguments.campaign = "germs"
    if arguments.campaign == "germs":
        parser.refuse_beside_campaign(arguments, "task prediction_column allow_partial bootstrap seed keep_together")
        results = _germs_results(arguments)
        text = "\n\n".join(table(result.items(), ["", germs.TITLE]) for result in results)
        print(to_json({"campaign": "germs", "results": results}) if arguments.json else text)
        return
    if len(arguments.predictions) > 2:
        parser.error("--predictions takes one run, or two to compare")

    reports = _reports(arguments)
    if arguments.json:  # as text, they stand above each table
        for note in reports[0]["notes"]:
            logger.warning(note)
    for warning in dict.fromkeys(warning for report in reports for warning in report["warnings"]):
        logger.warning("warning: %s", warning)
    if arguments.json:
        print(to_json({**reports[0], "other_tasks": {report["task"]: report for report in reports[1:]}}))
    else:
        print("\n\n\n".join(map(score_text, reports)))


def _in_sheet(read: Callable[..., Read], sheet: str | None) -> Read:
    """Read the sheet that --sheet names. A file that lacks that sheet is read as if none were named."""
    try:
        return read(sheet=sheet)
    except SheetError:
        return read(sheet=None)


def _read_gold(
    arguments: argparse.Namespace, runs: Sequence[Run], tasks: Sequence[Task], trained_groups: str | None
) -> tuple[Corpus, list[str]]:
    """Read the whole gold as the runs' models would, with notes on its groups."""
    words = set().union(*(run.words for run in runs))

    def read(options: ReadOptions) -> Corpus:
        reader = partial(read_corpus, arguments.gold, options, like=tasks, keep_labels=words, need_text=False)
        return _in_sheet(reader, arguments.sheet)

    whole, notes = read_with_groups(read, read_options(arguments), trained_groups)
    sheets = [file.get("sheet") for file in (*whole.files, *(run.table.read_as for run in runs))]
    if arguments.sheet and arguments.sheet not in sheets:
        raise SixvotesError(
            f"Neither the gold nor the predictions are a workbook with the sheet {arguments.sheet}. Check --sheet."
        )
    return whole, notes


def _posts_to_score(
    arguments: argparse.Namespace, runs: Sequence[Run], origins: Sequence[Origin]
) -> tuple[Corpus, Corpus, list[str]]:
    """Return the whole gold, its split that is scored, and notes.

    Runs that say where they come from are judged as their models would be. Others are scored on all that they answer.
    """
    tasks: dict[str, Task] = {}
    for task in (task for origin in origins for task in origin.tasks):
        tasks.setdefault(task.name, task)
    trained_groups = next((origin.keep_together for origin in origins if origin.keep_together), None)
    whole, notes = _read_gold(arguments, runs, list(tasks.values()), trained_groups)
    corpus = gold_for(whole, runs[0], arguments.split)
    if origins and not arguments.split:
        corpus, split_notes = default_split(corpus, FOR_SCORING)
        notes += split_notes
    elif len(set(corpus.splits)) > 1 and not arguments.split:
        notes.append(f"These scores pool {posts_text(corpus)}. To score one, pass --split.")
    if origins:
        corpus = labelled_under(corpus, tasks.values())
    return whole, corpus, notes + notes_on_training_split(whole, corpus)


def _reports(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    columns = (arguments.prediction_column, arguments.id_column)
    runs = [_in_sheet(partial(Run, path, *columns), arguments.sheet) for path in arguments.predictions]
    origins = [Origin.of(run) for run in runs]
    whole, corpus, notes = _posts_to_score(arguments, runs, [origin for origin in origins if origin])
    tasks = tasks_to_score(runs, corpus, arguments.task)
    for scored_run, task in product(runs, tasks):
        refuse_own_gold(scored_run, corpus, task)
    runs = [matched(run, corpus, len(whole)) for run in runs]
    for advice in filter(None, (narrower_split(run, corpus) for run in runs)):
        if not arguments.allow_partial:
            raise SixvotesError(advice)
        notes.append(advice)

    has_records = [origin.has_record if origin else True for origin in origins]
    selection = select_posts(list(map(exposure_of_run, runs, repeat(corpus), has_records)))
    selection.require_enough(corpus, SCORE_UNSEEN_POSTS)
    # The official F1 counts answers outside the gold as errors, which answers to posts that were set aside are not.
    set_aside = set(whole.ids if any(origins) else corpus.ids)
    corpus = corpus.take(selection.is_judged)
    runs = [run.without(set_aside - set(corpus.ids)) for run in runs]
    caveats = {"left_out": selection.left_out, "notes": notes + selection.notes}
    return [_task_report(arguments, runs, corpus, task) | caveats for task in tasks]


def _task_report(arguments: argparse.Namespace, runs: Sequence[Run], corpus: Corpus, task: str) -> dict[str, Any]:
    report = score_runs(runs, corpus, task, arguments.allow_partial, arguments.bootstrap, arguments.seed)
    options = replace(read_options(arguments), keep_together=None)
    for scored_run, scores in zip(runs, [report, report.get("second", {})], strict=False):
        if traffic := traffic_of_run(scored_run, corpus, task, arguments.gold, options):
            scores["traffic"] = traffic
    return report


def _germs_results(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    runs = {path: germs.read_run(path) for name in arguments.predictions for path in germs.run_files(Path(name))}
    whole = read_corpus(arguments.gold, read_options(arguments), need_text=False)
    task, results = germs.rating_task({name: whole.tasks[name] for name in whole.gold}, whole.name), []
    for path, (ids, subtasks) in runs.items():
        gold = whole.only_split(arguments.split) if arguments.split else answered_splits(whole, ids)
        if not gold.labelled.all():
            raise SixvotesError(f"{gold.name} has no votes for the id {gold.ids[gold.labelled.argmin()]}.")
        rows = germs.rows_for(ids, gold.ids, path)
        for name, filled in subtasks.items():
            scores = germs.SUBTASKS[name].scores(filled, rows, gold.gold[task].counts)
            results.append({"run": str(path), "subtask": name, "items": len(gold), **scores})
    return results
