"""A sweep's scores, with their mean and standard deviation over seeds, as Markdown, CSV and LaTeX."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from ..files import markdown_text, spreadsheet_text, write_text

METRICS = ("accuracy", "f1_macro", "icm_hard_norm", "icm_soft_norm", "cross_entropy")


@dataclass
class _Row:
    names: list[str]  # the axes' values, then the task
    runs: list[dict[str, Any]]
    failures: list[str]

    def mean_and_spread(self, metric: str) -> tuple[float | None, float | None]:
        values = [run[metric] for run in self.runs if run.get(metric) is not None]
        mean = float(np.mean(values)) if values else None
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        return mean, spread

    def shown(self, metric: str) -> str:
        return " ± ".join(f"{value:.3f}" for value in self.mean_and_spread(metric) if value is not None)


def _rows(records: Sequence[dict[str, Any]]) -> list[_Row]:
    by_cell: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for record in records:
        by_cell.setdefault(tuple(record["values"].values()), []).append(record)
    rows = []
    for values, cell_records in by_cell.items():
        done = [record["tasks"] for record in cell_records if "tasks" in record]
        failures = [record["error"] for record in cell_records if "error" in record]
        for task in done[0] if done else [""]:
            rows.append(_Row([*values, task], [tasks[task] for tasks in done if task in tasks], failures))
    tasks = list(dict.fromkeys(row.names[-1] for row in rows))
    return sorted(rows, key=lambda row: (not row.runs, tasks.index(row.names[-1])))


def write_tables(records: Sequence[dict[str, Any]], folder: Path) -> str:
    records = [record for record in records if "tasks" in record or "error" in record]
    rows, names = _rows(records), [*records[0]["values"], "task"]

    def table(style: str, escape: Callable[[str], str]) -> str:
        lines = []
        for row in rows:
            runs = f"{len(row.runs)}, {len(row.failures)} failed" if row.failures else str(len(row.runs))
            lines.append([*map(escape, row.names), runs, *map(row.shown, METRICS)])
        return str(tabulate(lines, [*map(escape, names), "runs", *METRICS], style, disable_numparse=True)) + "\n"

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    figures = [f"{metric}_{part}" for metric in METRICS for part in ("mean", "std")]
    writer.writerow([*map(spreadsheet_text, names), "runs", "failed", *figures, "error"])
    for row in rows:
        numbers = [value for metric in METRICS for value in row.mean_and_spread(metric)]
        error = spreadsheet_text(row.failures[0] if row.failures else "")
        writer.writerow([*map(spreadsheet_text, row.names), len(row.runs), len(row.failures), *numbers, error])
    markdown = table("github", markdown_text)
    write_text(folder / "results.csv", text.getvalue())
    write_text(folder / "results.tex", table("latex_booktabs", str).replace("±", r"$\pm$"))  # tabulate escapes LaTeX
    write_text(folder / "results.md", markdown)
    return markdown
