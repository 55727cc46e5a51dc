"""A run's main scores as tables for the terminal."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from tabulate import tabulate

from ..files import for_terminal

METRICS = ("accuracy", "f1_macro", "icm_hard_norm", "icm_soft_norm", "cross_entropy")

Report = Mapping[str, Any]  # as in `validation_metrics.json`, which `reporting.py` writes


def _table(rows: Sequence[Sequence[Any]], headers: Sequence[str]) -> str:
    return for_terminal(tabulate(rows, headers, floatfmt=".3f", missingval="-"))


def scores_text(report: Report) -> str:
    """Return the scores of each fold, if there are folds, and those on the validation items, if there are any."""
    parts = []
    if folds := report.get("cross_validation"):
        lines = {f"fold {fold['fold']}": fold["tasks"] for fold in folds["folds"]}
        lines |= {name: folds[name] for name in ("mean", "std", "pooled")}
        rows = [[task, name, *map(lines[name][task].get, METRICS)] for task, name in product(folds["pooled"], lines)]
        parts.append(f"Cross-validation:\n{_table(rows, ['task', '', *METRICS])}")
        if folds.get("note", "") not in report.get("note", ""):  # or else it is printed below
            parts.append(folds["note"])
    # A run that was scored only out of fold has its pooled scores under `tasks` too, and they are printed above.
    if "tasks" in report and report["tasks"] != report.get("out_of_fold"):
        rows = [[task, *map(scores.get, METRICS)] for task, scores in report["tasks"].items()]
        parts.append(f"Validation:\n{_table(rows, ['task', *METRICS])}")
    if "posts" in report:
        parts.append(f"Scored on {report['posts']}.")
    if "note" in report:
        parts.append(report["note"])
    if "commit" in report:
        parts.append(f"Uploaded: {report['commit']}")
    return "".join(f"\n{part}\n" for part in parts)


def beside_teacher_text(comparison: Report) -> str:
    """Return the table for a report's entry `distilled`, which `teacher.compare_with_teacher` gives."""
    tasks = list(comparison["student"]["f1_macro"])
    rows = []
    for role in ("teacher", "student"):
        figures = comparison[role]
        speed = round(figures["posts_a_second"])
        size = round(figures["megabytes"])
        rows.append([role, speed, size, *map(figures["f1_macro"].get, tasks)])
    return _table(rows, ["", "posts a second, torch", "MB", *(f"macro-F1 {task}" for task in tasks)])
