"""A sweep's scores as Markdown, CSV and LaTeX: their mean and standard deviation over the seeds."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import LATEX_ESCAPE_RULES, tabulate

from ..files import markdown_text, spreadsheet_text, write_text
from ..training.score_tables import METRICS

Record = dict[str, Any]  # a cell's `values` and `seed`, and its `tasks` with their scores or else its `error`


@dataclass
class GridPoint:
    """The runs that share a value of every axis, and differ in their seed."""

    values: tuple[str, ...]
    scores: dict[str, list[Mapping[str, float | None]]] = field(default_factory=dict)  # by task, for each run
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def mean_and_std(self, task: str, metric: str) -> tuple[float | None, float | None]:
        """Summarise the runs in which the metric is defined. A standard deviation needs two."""
        values = [run.get(metric) for run in self.scores.get(task, [])]
        defined = [value for value in values if value is not None]
        mean = float(np.mean(defined)) if defined else None
        std = float(np.std(defined, ddof=1)) if len(defined) > 1 else None
        return mean, std

    def runs_text(self, task: str) -> str:
        done = len(self.scores.get(task, []))
        return f"{done}, {len(self.errors)} failed" if self.errors else str(done)


def _grid_points(records: Iterable[Record]) -> list[GridPoint]:
    points: dict[tuple[str, ...], GridPoint] = {}
    for record in records:
        values = tuple(record["values"].values())
        point = points.setdefault(values, GridPoint(values))
        if "note" in record and record["note"] not in point.notes:
            point.notes.append(record["note"])
        if "error" in record:
            point.errors.append(record["error"])
        for task, scores in record.get("tasks", {}).items():
            point.scores.setdefault(task, []).append(scores)
    return list(points.values())


def _points_by_task(points: Sequence[GridPoint]) -> dict[str, list[GridPoint]]:
    """Return the table's rows. Points whose runs all failed come last, under the task ""."""
    by_task = defaultdict(list)
    for point in points:
        for task in point.scores:
            by_task[task].append(point)
    if failed := [point for point in points if not point.scores]:
        by_task[""] = failed
    return by_task


def _notes(points: Sequence[GridPoint]) -> list[str]:
    """Give each note once. One that holds only for some rows starts with their axes' values."""
    rows_by_note = defaultdict(list)
    for point in points:
        for note in point.notes:
            rows_by_note[note].append(", ".join(point.values))
    notes = []
    for note, rows in rows_by_note.items():
        notes.append(note if len(rows) == len(points) else f"{'; '.join(rows)}: {note}")
    return notes


def _csv(axes: Sequence[str], by_task: Mapping[str, Sequence[GridPoint]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    headers = [*map(spreadsheet_text, axes), "task", "runs", "failed"]
    for metric in METRICS:
        headers += [f"{metric}_mean", f"{metric}_std"]
    writer.writerow([*headers, "error", "notes"])
    for task, points in by_task.items():
        for point in points:
            row: list[object] = [*map(spreadsheet_text, [*point.values, task])]
            row += [len(point.scores.get(task, [])), len(point.errors)]
            for metric in METRICS:
                row += point.mean_and_std(task, metric)
            first_error = point.errors[0] if point.errors else ""
            writer.writerow([*row, spreadsheet_text(first_error), spreadsheet_text(" ".join(point.notes))])
    return text.getvalue()


def _table(axes: Sequence[str], by_task: Mapping[str, Sequence[GridPoint]], style: str, escape: Any) -> str:
    rows = []
    for task, points in by_task.items():
        for point in points:
            row = [*map(escape, [*point.values, task]), point.runs_text(task)]
            for metric in METRICS:
                figures = point.mean_and_std(task, metric)
                row.append(" ± ".join(f"{figure:.3f}" for figure in figures if figure is not None))
            rows.append(row)
    headers = [*map(escape, axes), "task", "runs", *METRICS]
    return str(tabulate(rows, headers, style, disable_numparse=True)) + "\n"


def write_sweep_tables(records: Sequence[Record], folder: Path) -> str:
    """Write results.md, .csv and .tex from the records of the cells that have run. Return the Markdown table."""
    axes = list(records[0]["values"])
    points = _grid_points(records)
    by_task = _points_by_task(points)
    notes = _notes(points)
    markdown = _table(axes, by_task, "github", markdown_text)
    write_text(folder / "results.csv", _csv(axes, by_task))
    latex = _table(axes, by_task, "latex_booktabs", str).replace("±", r"$\pm$")  # tabulate escapes the table's cells
    escapes = str.maketrans(LATEX_ESCAPE_RULES)
    write_text(folder / "results.tex", latex + "".join(f"\n{note.translate(escapes)}\n" for note in notes))
    write_text(folder / "results.md", markdown + "".join(f"\n{markdown_text(note)}\n" for note in notes))
    return markdown
