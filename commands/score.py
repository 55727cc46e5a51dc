"""Score a run, or compare two, by EXIST's official metrics."""

import logging

from ..analysis.scoring import RESAMPLES, gold_for, score_runs, tasks_of
from ..analysis.terminal import score_text
from ..data_prep.loading import read_corpus
from ..data_prep.predictions.runs import Run
from ..files import to_json
from .flags import Parser, read_options

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("score", __doc__)
    parser.add_data("--gold", "A corpus, or gold files.")
    parser.add_data("--predictions", "A run, `predict`'s output or a table; or two.")
    parser.add_argument("--task", help="Default: every task that the run answers.")
    parser.add_argument("--prediction_column", help="In a table, the column with the predictions.")
    parser.add_argument("--allow_partial", action="store_true", help="Score missing answers as PyEvALL does.")
    parser.add_argument("--bootstrap", type=int, default=RESAMPLES, help="Resamples for the intervals; 0 for none.")
    parser.add_argument("--seed", type=int, default=0, help="For the resampling.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args(flags)
    if len(arguments.predictions) > 2:
        parser.error("--predictions takes one run, or two to compare")
    if min(arguments.bootstrap, arguments.seed) < 0:
        parser.error("--bootstrap and --seed cannot be negative")

    runs = [Run(path, arguments.prediction_column, arguments.id_column) for path in arguments.predictions]
    used = set().union(*(run.words for run in runs))
    corpus = read_corpus(arguments.gold, read_options(arguments), keep_labels=used, need_text=False)
    corpus = gold_for(corpus, runs[0], arguments.split)
    reports = [
        score_runs(runs, corpus, task, arguments.allow_partial, arguments.bootstrap, arguments.seed)
        for task in tasks_of(runs, corpus, arguments.task)
    ]
    for warning in dict.fromkeys(warning for report in reports for warning in report["warnings"]):
        logger.warning("warning: %s", warning)
    if arguments.json:
        print(to_json({**reports[0], "other_tasks": {report["task"]: report for report in reports[1:]}}))
    else:
        print("\n\n\n".join(map(score_text, reports)))
