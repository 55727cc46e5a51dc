"""Where a table keeps a task's votes: in one column, in one per annotator, or in one per label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..reading.table import Table, name_key
from ..tasks import Task
from .cells import Ballots, Counts, is_missing, label_text
from .columns import LABEL_NAMES, ROLES, TOTAL_NAMES, named, stem

_VOTER = r"(?:annotator|annotation|annot|ann|rater|coder|worker|judge|labell?er|anotador|vote|label|a|r)"
_COUNT_WORDS = {
    *("votes", "vote", "count", "counts", "n", "num", "number", "of", "label"),
    *("share", "soft", "p", "prob", "probability", "score", "scores", "value"),
}
_TICKS = {"0": False, "1": True, "false": False, "true": True}
MAX_COUNT_COLUMNS = 30
_MOST = 0.8


@dataclass(frozen=True)
class Layout:
    columns: tuple[str, ...]
    labels: tuple[str, ...] = ()  # if given, the columns hold each label's count or share
    total: str | int | None = None  # a column, or the size of every panel
    ticked: bool = False  # each row is one annotator's, with a 1 under each label that they chose
    pooled: bool = (
        False  # each of a post's rows holds several votes, so its annotator is someone else, such as a writer
    )

    def cells(self, table: Table, rows: int | None = None) -> list[Any]:
        """One cell per row, whatever the layout."""
        columns = [table.columns[title][:rows] for title in self.columns]
        if self.ticked:
            return list(map(self._ticked_labels, zip(*columns, strict=True)))
        if self.labels:
            totals = table.columns[self.total][:rows] if isinstance(self.total, str) else [self.total] * len(table)
            by_label = (dict(zip(self.labels, row, strict=True)) for row in zip(*columns, strict=True))
            return list(map(Counts, by_label, totals))
        return columns[0] if len(columns) == 1 else [Ballots(row) for row in zip(*columns, strict=True)]

    @property
    def is_per_annotator(self) -> bool:
        return len(self.columns) > 1 and not self.labels

    def annotators(self, cells: Sequence[Any]) -> list[tuple[str, ...]]:
        """A column per annotator names them, and so does a mapping from annotators to votes."""
        if self.is_per_annotator:
            return [self.columns] * len(cells)
        return [tuple(cell) if isinstance(cell, dict) else () for cell in cells]

    def _ticked_labels(self, row: Sequence[Any]) -> list[str] | None:
        chosen = [label for label, cell in zip(self.labels, row, strict=True) if _TICKS.get(label_text(cell).lower())]
        return None if all(map(is_missing, row)) else chosen


def with_ticks(table: Table, layout: Layout) -> Layout:
    """Columns per label that hold only 0 and 1 are answers, not counts."""
    if len(layout.labels) < 2 or layout.total:
        return layout
    filled = (cell for title in layout.columns for cell in table.columns[title] if not is_missing(cell))
    return replace(layout, ticked=all(label_text(cell).lower() in _TICKS for cell in filled))


def summed_layouts(table: Table) -> list[Layout]:
    """Neighbouring columns of whole numbers that add up to the number of annotators. A few rows may be faulty."""
    if not (totals := named(table, (*TOTAL_NAMES, "count"))):
        return []
    numbers = {
        title: np.array([float(text) if (text := label_text(cell)).isdecimal() else np.nan for cell in cells])
        for title, cells in table.columns.items()
    }
    numbers = {title: column for title, column in numbers.items() if np.isfinite(column).mean() >= _MOST}
    total = numbers.pop(totals[0], np.zeros(1))
    titles = [title for title in numbers if name_key(title) not in (*LABEL_NAMES, *ROLES["id"])][:MAX_COUNT_COLUMNS]
    runs = (titles[start:end] for start in range(len(titles)) for end in range(len(titles), start + 1, -1))
    found = next((run for run in runs if np.mean(sum(numbers[title] for title in run) == total) >= _MOST), [])
    return [Layout(tuple(found), tuple(found), totals[0])] if found and np.nanmax(total) > 1 else []


def total_column(table: Table, of: str = "") -> str | None:
    """A column may have its own, such as toxicity_annotator_count."""
    return next(iter(named(table, [*(f"{name_key(of)}_{name}" for name in TOTAL_NAMES), *TOTAL_NAMES])), None)


def named_layouts(table: Table, task: Task) -> list[Layout]:
    """Layouts whose columns carry the task's name, likeliest first."""
    names = list(dict.fromkeys(task.column or (task.name,)))
    stems = list(dict.fromkeys(stem(name) for name in names))
    exact = named(table, [name_key(name) for name in names])
    loose = [title for name in stems for title in table.columns if stem(title) == name and title not in exact]
    single = [Layout((title,)) for title in exact + loose]
    wide = [Layout(tuple(exact))] if len(exact) == len(names) > 1 else []
    for name in map(re.escape, stems):
        wide += _per_annotator(table, rf"{name}_{_VOTER}_?\d+|{name}_{_VOTER}_[a-z]|{_VOTER}_?(\d+|[a-z])_{name}")
        # Up to three numbers after a task are EXIST's subtasks, as in task1_2.
        wide += _per_annotator(table, rf"{name}_\d+", least=4 if re.fullmatch(r"task\d", name) else 2)
    if any(title in layout.columns for layout in wide for title in exact + loose):
        single = []
    return single + wide + _per_label(table, task, stems)


def annotator_layouts(table: Table) -> list[Layout]:
    """Columns such as rater_1 and rater_2, or en_a1 and en_a2. Each prefix gives a layout."""
    numbered = rf"{_VOTER}_?\d+|{_VOTER}_[a-z]"
    found = [re.fullmatch(rf"(.+_)(?!label){_VOTER}_?\d+", name_key(title)) for title in table.columns]
    prefixes = dict.fromkeys(re.escape(match[1]) for match in found if match)
    prefixed = [layout for prefix in prefixes for layout in _per_annotator(table, rf"{prefix}{_VOTER}_?\d+")]
    return _per_annotator(table, numbered) or prefixed


def count_layouts(table: Table, task: Task) -> list[Layout]:
    """Columns that are named after the task's labels, such as yes_votes and no_votes."""
    return _per_label(table, task, [""])


def share_layouts(table: Table, task: Task) -> list[Layout]:
    """A run's columns of shares. Unlike counts they need no total, so a lone column for YES will do."""
    return [replace(layout, total=None) for layout in _per_label(table, task, [""], needs_total=False)]


def _per_annotator(table: Table, pattern: str, least: int = 2) -> list[Layout]:
    titles = [t for t in table.columns if re.fullmatch(pattern, stem(t)) or re.fullmatch(pattern, name_key(t))]
    # The order of annotators settles ties, so it must not depend on the order of columns.
    titles.sort(key=lambda title: [part.zfill(9) for part in re.split(r"(\d+)", name_key(title))])
    return [Layout(tuple(titles))] if len(titles) >= least else []


def _per_label(table: Table, task: Task, prefixes: list[str], needs_total: bool = True) -> list[Layout]:
    spellings = {name_key(spelt): index for spelt, index in task.spellings().items() if not spelt.isdigit()}
    spellings |= {name_key(label): index for index, label in enumerate(task.classes)}
    answers = list(task.classes)
    if task.hierarchical:
        spellings.setdefault("unknown", len(answers))
        answers.append("UNKNOWN")
    found: dict[int, list[str]] = {}
    for title in table.columns:
        for prefix in prefixes:
            rest, hits = re.subn(rf"(^|_){re.escape(prefix)}(_|$)", "_", stem(title)) if prefix else (stem(title), 1)
            label = "_".join(word for word in rest.split("_") if word and word not in _COUNT_WORDS)
            if hits and label and label in spellings and (prefix or not label.isdigit()):
                found.setdefault(spellings[label], []).append(title)
                break
    required = {index for index, label in enumerate(task.classes) if index and label not in task.optional_labels}
    total = total_column(table)
    if not required <= set(found) or (needs_total and not task.hierarchical and 0 not in found and total is None):
        return []
    if task.hierarchical and prefixes == [""] and any("yes" in name_key(title).split("_") for title in table.columns):
        found.pop(0, None)  # beside a YES column, the NO column is the parent's
    titles = tuple(candidates[0] for candidates in found.values())
    return [Layout(titles, tuple(answers[index] for index in found), total)]
