"""The report of `score` as text for a terminal.

A **run** is a file of predictions. `score` takes one or two, which the tables call `run` and `second`. Throughout,
`runs` maps those names to their reports. The first run's report is the whole report, which holds the second's.
"""

from collections.abc import Mapping
from typing import Any

from ..files import for_terminal
from .terminal import bounds_text, printable, table
from .traffic import traffic_text

# The columns of the two tables: the metrics of a run's labels, and those of its shares. No other metric is shown.
_HARD_METRICS = ("icm_hard", "icm_hard_norm", "accuracy", "f1_macro", "f1_yes", "f1_macro_official", "f1_yes_official")
_SOFT_METRICS = ("f1_macro_given_yes", "icm_soft", "icm_soft_norm", "cross_entropy", "js_distance")
_ON_OFFICIAL_F1 = (
    "f1_macro and f1_yes are over the items with a hard gold. The `_official` ones count answers on all other items as "
    "errors, as PyEvALL does."
)

Report = Mapping[str, Any]  # as `scoring.score_runs` returns it, with the `notes` and any `traffic` that `score` adds


def _heading(report: Report, runs: Mapping[str, Report]) -> str:
    splits = f" of the {' and '.join(report['splits'])} split" if report["splits"] else ""
    lines = [f"{report['task']}: {report['items']:,} items{splits}, {report['hard_items']:,} with a hard gold"]
    lines += [f"{name}: {run['run']}, from {', '.join(run['columns'])}" for name, run in runs.items()]
    return "\n".join(map(printable, lines + report["notes"]))


def _metric_tables(report: Report, runs: Mapping[str, Report]) -> list[str]:
    """Tabulate the hard metrics and the soft ones. Each run has rows for its intervals, languages and difficulties."""
    rows = dict(report["baselines"])
    for name, run in runs.items():
        rows[name] = run
        if run["intervals"]:
            rows[f"{name}, 95% interval"] = {metric: bounds_text(bounds) for metric, bounds in run["intervals"].items()}
        for part, scores in (*run["per_language"].items(), *run["per_difficulty"].items()):
            rows[f"{name}, {part} ({scores['items']:,})"] = scores
    reported = set().union(*runs.values())  # the keys that any run has
    tables = []
    for group in (_HARD_METRICS, _SOFT_METRICS):
        metrics = [metric for metric in group if metric in reported]
        if metrics:
            cells = [[name, *map(scores.get, metrics)] for name, scores in rows.items()]
            tables.append(table(cells, ["", *metrics]))
    return tables


def _detail_tables(name: str, run: Report) -> list[str]:
    """Tabulate one run's scores by class, and what is gained by sending contested posts to a person."""
    tables = []
    if "per_class" in run:
        rows = [[label, *scores.values()] for label, scores in run["per_class"].items()]
        tables.append(table(rows, [f"{name}, per class", "precision", "recall", "f1", "support"]))
    if "review" in run:
        points = run["review"]
        rows = [[f"{point['sent']:.0%}", point["accuracy_of_rest"], point["split_among_sent"]] for point in points]
        tables.append(table(rows, [f"{name}, sent to a person", "accuracy of the rest", "split among those sent"]))
    return tables


def _paired_test_table(tests: Report) -> str:
    rows = []
    for metric, test in tests.items():
        rows.append([metric, test["difference"], bounds_text(test["interval"]), test["p_value"]])
    return table(rows, ["run minus second", "difference", "95% interval", "p, paired"])


def score_text(report: Report) -> str:
    """Return one task's tables, with a heading above them and notes below."""
    runs = {"run": report}
    if "second" in report:
        runs["second"] = report["second"]
    blocks = [_heading(report, runs), *_metric_tables(report, runs)]
    for name, run in runs.items():
        blocks += _detail_tables(name, run)
    if report.get("comparison"):
        blocks.append(_paired_test_table(report["comparison"]))
    blocks += [f"{metric} is undefined: {why}." for metric, why in report.get("undefined", {}).items()]
    if "f1_macro_official" in report:
        blocks.append(_ON_OFFICIAL_F1)
    for name, run in runs.items():
        if "traffic" in run:
            blocks.append(f"{name}: {printable(run['run'])}\n{traffic_text(run['traffic'])}")
    return for_terminal("\n\n".join(blocks))
