"""Score a run, or compare two, by the official metrics of EXIST or of GerMS-Detect."""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from ..analysis.scoring import RESAMPLES, gold_for, score_runs, score_text, tasks_to_score
from ..analysis.terminal import table
from ..analysis.traffic import traffic_of_run
from ..data_prep.campaigns import germs
from ..data_prep.loading import read_corpus
from ..data_prep.reading.binary_files import SheetError
from ..data_prep.runs import Run, answered_splits, matched, refuse_own_gold
from ..errors import SixvotesError
from ..files import to_json
from .flags import Parser, count, read_options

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


def _reports(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    sheet, columns, options = (
        arguments.sheet,
        (arguments.prediction_column, arguments.id_column),
        read_options(arguments),
    )
    runs = [_in_sheet(partial(Run, path, *columns), sheet) for path in arguments.predictions]
    words = set().union(*(run.words for run in runs))
    whole = _in_sheet(partial(read_corpus, arguments.gold, options, keep_labels=words, need_text=False), sheet)
    if sheet and sheet not in [file.get("sheet") for file in (*whole.files, *(run.table.read_as for run in runs))]:
        raise SixvotesError(
            f"Neither the gold nor the predictions are a workbook with the sheet {sheet}. Check --sheet."
        )
    if options.keep_together and not any(whole.together):
        raise SixvotesError(f"{whole.name} has no values in {options.keep_together!r}. Check --keep_together.")
    corpus = gold_for(whole, runs[0], arguments.split)
    tasks = tasks_to_score(runs, corpus, arguments.task)
    for scored_run, task in product(runs, tasks):
        refuse_own_gold(scored_run, corpus, task)
    runs = [matched(run, corpus, len(whole)) for run in runs]
    reports = []
    for task in tasks:
        report = score_runs(runs, corpus, task, arguments.allow_partial, arguments.bootstrap, arguments.seed)
        for scored_run, scores in zip(runs, [report, report.get("second", {})], strict=False):
            if traffic := traffic_of_run(scored_run, corpus, task, arguments.gold, options):
                scores["traffic"] = traffic
        reports.append(report)
    return reports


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
