"""A sweep's scores as Markdown, CSV and LaTeX: their mean and standard deviation over the seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..analysis.latex import latex_table
from ..analysis.result_files import csv_table, markdown_table, mean_and_std_text
from ..files import write_text
from ..metrics.resampling import mean_and_std
from ..training.score_tables import METRICS

# The outcome of a cell, which is one training run of the sweep. It has these keys:
#   values: The name of its value on each axis, by axis.
#   seed: Its seed as text, or None if the sweep lists no seeds.
#   error: Why it failed. Only a failed cell has this key, and it has none of those below.
#   tasks: Its validation scores, by task and then by metric. It is empty if no post was left to validate on.
#   posts, note: Which posts it was scored on, and any caveats. Either may be missing.
Record = dict[str, Any]


@dataclass
class GridPoint:
    """The runs that share a value of every axis, and differ in their seed."""

    values: tuple[str, ...]  # in the order of the axes
    scores: dict[str, list[Mapping[str, float | None]]] = field(default_factory=dict)  # by task, for each run
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def mean_and_std(self, task: str, metric: str) -> tuple[float | None, float | None]:
        """Summarise the runs in which the metric is defined. A standard deviation needs two."""
        return mean_and_std(run.get(metric) for run in self.scores.get(task, []))

    def printed(self, task: str, metrics: Sequence[str]) -> list[str]:
        """Return the number of runs and each metric's score, as they are printed."""
        done = len(self.scores.get(task, []))
        runs = f"{done}, {len(self.errors)} failed" if self.errors else str(done)
        scores = [mean_and_std_text(*self.mean_and_std(task, metric)) for metric in metrics]
        return [runs, *scores]


def _grid_points(records: Iterable[Record]) -> list[GridPoint]:
    points: dict[tuple[str, ...], GridPoint] = {}
    for record in records:
        values = tuple(record["values"].values())
        point = points.setdefault(values, GridPoint(values))
        posts = f"Scored on {record['posts']}." if "posts" in record else None
        point.notes += [note for note in (posts, record.get("note")) if note and note not in point.notes]
        if "error" in record:
            point.errors.append(record["error"])
        for task, scores in record.get("tasks", {}).items():
            point.scores.setdefault(task, []).append(scores)
    return list(points.values())


def _points_by_task(points: Sequence[GridPoint]) -> dict[str, list[GridPoint]]:
    """Return the table's rows. Points without scores, as when all their runs failed, come last under the task ""."""
    by_task = defaultdict(list)
    for point in points:
        for task in point.scores:
            by_task[task].append(point)
    failed = [point for point in points if not point.scores]
    if failed:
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


def _csv(axes: Sequence[str], by_task: Mapping[str, Sequence[GridPoint]], metrics: Sequence[str]) -> str:
    header = [*axes, "task", "runs", "failed"]
    for metric in metrics:
        header += [f"{metric}_mean", f"{metric}_std"]
    rows = []
    for task, points in by_task.items():
        for point in points:
            row: list[str | float | None] = [*point.values, task, len(point.scores.get(task, [])), len(point.errors)]
            for metric in metrics:
                row += point.mean_and_std(task, metric)
            first_error = point.errors[0] if point.errors else ""
            rows.append([*row, first_error, " ".join(point.notes)])
    return csv_table([[*header, "error", "notes"], *rows])


def write_sweep_tables(records: Sequence[Record], folder: Path, metric: str = "f1_macro") -> str:
    """Write results.md, .csv and .tex from the records of the cells that have run. Return the Markdown table.

    The tables have the usual metrics, and the one by which the sweep ranks its cells.
    """
    metrics = list(dict.fromkeys([*METRICS, metric]))
    axes = list(records[0]["values"])
    points = _grid_points(records)
    by_task = _points_by_task(points)
    notes = _notes([point for point in points if point.scores])
    write_text(folder / "results.csv", _csv(axes, by_task, metrics))

    markdown_rows = [[*axes, "task", "runs", *metrics]]
    latex_rows = defaultdict(list)
    for task, task_points in by_task.items():
        for point in task_points:
            figures = point.printed(task, metrics)
            markdown_rows.append([*point.values, task, *figures])
            latex_rows[task].append([*point.values, *figures])

    headers = [axis.replace("_", " ").capitalize() for axis in axes]
    caption = ["Validation scores, and after any ± their standard deviation between seeds.", *notes]
    write_text(folder / "results.tex", latex_table([*headers, "Runs", *metrics], latex_rows, caption))
    write_text(folder / "results.md", markdown_table(markdown_rows, notes))
    return markdown_table(markdown_rows)
