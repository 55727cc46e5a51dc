"""Score a run, or compare two, by the official metrics of EXIST or of another campaign."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import TypeVar

from ..analysis.scoring import RESAMPLES, gold_for, score_runs, score_text, tasks_to_score
from ..data_prep.campaigns.campaign import campaign_kinds
from ..data_prep.loading import read_corpus
from ..data_prep.predictions.matching import matched, refuse_own_gold
from ..data_prep.predictions.runs import Run
from ..data_prep.reading.binary_files import SheetError
from ..files import to_json
from . import questions
from .flags import Parser, read_options

logger = logging.getLogger(__name__)


Read = TypeVar("Read")


def _in_sheet(read: Callable[..., Read], sheet: str | None) -> Read:
    """Read the sheet that --sheet names. A file that lacks that sheet is read as if none were named."""
    try:
        return read(sheet=sheet)
    except SheetError:
        return read(sheet=None)


def run(flags: list[str]) -> None:
    parser = Parser("score", __doc__)
    parser.add_data("--gold", "A corpus, or gold files.")
    parser.add_data("--predictions", "A run, `predict`'s output or a table; or two.")
    parser.add_campaign(None, "Whose metrics to use. Default: germs for its zips and tables, and otherwise exist.")
    parser.add_argument("--task", help="Default: every task that the run answers.")
    parser.add_argument("--prediction_column", help="In a table, the column with the predictions.")
    parser.add_argument("--allow_partial", action="store_true", help="Score missing answers as PyEvALL does.")
    parser.add_argument("--bootstrap", type=int, default=RESAMPLES, help="Resamples for the intervals; 0 for none.")
    parser.add_argument("--seed", type=int, default=0, help="For the resampling.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args(flags)
    arguments.campaign = arguments.campaign or questions.campaign_of(arguments.predictions[0])
    if campaign_kinds().get(arguments.campaign) == "questions":
        parser.refuse_beside_campaign(arguments, "task prediction_column allow_partial bootstrap seed")
        questions.score(arguments)
        return
    if len(arguments.predictions) > 2:
        parser.error("--predictions takes one run, or two to compare")
    if min(arguments.bootstrap, arguments.seed) < 0:
        parser.error("--bootstrap and --seed cannot be negative")

    sheet, columns = arguments.sheet, (arguments.prediction_column, arguments.id_column)
    runs = [_in_sheet(partial(Run, path, *columns), sheet) for path in arguments.predictions]
    words = set().union(*(run.words for run in runs))
    read_gold = partial(read_corpus, arguments.gold, read_options(arguments), keep_labels=words, need_text=False)
    whole = _in_sheet(read_gold, sheet)
    files = [*whole.files, *(run.table.read_as for run in runs)]
    if sheet and sheet not in [file.get("sheet") for file in files]:
        parser.error(f"neither the gold nor the predictions are a workbook with the sheet {sheet}")
    corpus = gold_for(whole, runs[0], arguments.split)
    tasks = tasks_to_score(runs, corpus, arguments.task)
    for scored_run, task in product(runs, tasks):
        refuse_own_gold(scored_run, corpus, task)
    runs = [matched(run, corpus, len(whole)) for run in runs]
    reports = [
        score_runs(runs, corpus, task, arguments.allow_partial, arguments.bootstrap, arguments.seed) for task in tasks
    ]
    for warning in dict.fromkeys(warning for report in reports for warning in report["warnings"]):
        logger.warning("warning: %s", warning)
    if arguments.json:
        print(to_json({**reports[0], "other_tasks": {report["task"]: report for report in reports[1:]}}))
    else:
        print("\n\n\n".join(map(score_text, reports)))
