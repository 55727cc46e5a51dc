"""A file of predictions: an EXIST run of any edition, `predict`'s output, or a table of ids and labels."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import SixvotesError
from ...metrics.checks import Faults, hard_matrix, soft_matrix
from ...metrics.gold import Gold
from ...metrics.scheme import Floats
from ...metrics.scores import Answers
from ..harm import label_key
from ..layouts.ballots import Counts, VoteReader
from ..layouts.cells import CellError, is_missing, number
from ..layouts.columns import LABEL_NAMES, ROLES, header_names, list_columns, named, require_column
from ..layouts.items import read_ids, repeated
from ..layouts.vote_columns import Layout, named_layouts, share_layouts
from ..options import ReadOptions
from ..reading.formats import read_table
from ..reading.json_files import KEY_COLUMN
from ..reading.table import Table, cell_text, name_key
from ..tasks import Task
from .flat import nested

_PREDICTED_NAMES = ("prediction", "predictions", "predicted", "predicted_label", "pred", "y_pred")


@dataclass
class Values:
    """One task's cells, an entry per row; None where the run gives none."""

    hard: list[Any] | None = None
    soft: list[Any] | None = None
    disagreement: list[Any] | None = None


class Run:
    def __init__(
        self,
        source: str | Path | Table,
        column: str | None = None,
        id_column: str | None = None,
        sheet: str | None = None,
    ) -> None:
        options = ReadOptions(label_column=[column] if column else [], id_column=id_column, sheet=sheet)
        self.table = source if isinstance(source, Table) else read_table(source, options, header_names(options))
        self.table = self.table if column else nested(self.table)
        self.name = self.table.name
        self.column = column and require_column(self.table, column, "--prediction_column")
        id_columns = named(self.table, [name_key(id_column or "id_exist"), *ROLES["id"]])
        id_columns += [title for title in self.table.columns if title == KEY_COLUMN]
        if not id_columns:
            raise SixvotesError(f"{self.name} has no column of ids. {list_columns(self.table)} Call one `id`.")
        self._id_column = id_columns[0]
        self.ids = read_ids(self.table, self._id_column)
        for title in named(self.table, ["test_case"]):
            if len(cases := sorted({cell_text(cell).strip() for cell in self.table.columns[title]})) > 1:
                raise SixvotesError(f"{self.name} mixes the test cases {', '.join(cases[:5])}. Keep one.")

    @cached_property
    def words(self) -> set[str]:
        """Collect the words in the run's headers and cells, to tell whether it uses a label."""
        distinct = {repr(cell)[:500] for cells in self.table.columns.values() for cell in cells[:20_000]}
        return set(re.findall(r"[^\W\d_]+", " ".join([*self.table.columns, *distinct])))

    def names(self, task: Task) -> bool:
        """Tell whether the run has columns that carry this task's name."""
        return not self.column and bool(self._named_layouts(task))

    def _named_layouts(self, task: Task) -> list[Layout]:
        return named_layouts(self.table, task.model_copy(update={"column": (task.name, *task.column)}))

    def layouts(self, task: Task) -> list[Layout]:
        if self.column:
            return [Layout((self.column,))]
        table = self.table
        shares = share_layouts(table, task)
        if official := named(table, ("value", "hard_label", "soft_label")):
            return [*(Layout((title,)) for title in official), *shares]
        predicted = [title for title in table.columns if re.search(r"(^|_)(pred|model|output)", name_key(title))]
        # Beside a column of predictions, one called `label` is the gold.
        predicted = named(table, _PREDICTED_NAMES) or [title for title in predicted if self._holds_labels(title, task)]
        by_name = [] if predicted else self._named_layouts(task)
        # A task may be named as a gold column is, such as `label`, and then its name settles nothing.
        is_ambiguous = name_key(task.name) in LABEL_NAMES
        if by_name and (not is_ambiguous or isinstance(by_name[0].cells(table, 1)[0], dict | Counts)):
            return by_name
        titles = predicted or named(table, LABEL_NAMES)[:1]
        if titles and not predicted:
            in_layouts = [title for layout in by_name + shares for title in layout.columns]
            others = set(table.columns) - {self._id_column, *titles, *in_layouts}
            titles += sorted(title for title in others if self._holds_labels(title, task))
        if len(titles) > 1:
            raise SixvotesError(
                f"{self.name}: the predictions could be in {' or '.join(map(repr, titles))}. "
                "Choose with --prediction_column."
            )
        found = by_name or [*(Layout((title,)) for title in titles + named(table, ["scores"])), *shares]
        return found or self._under_another_name(task)

    def _under_another_name(self, task: Task) -> list[Layout]:
        """Find the one task in `predict`'s output that has these labels. A model may name a task differently."""
        first = {title: cells[0] for title, cells in self.table.columns.items() if isinstance(cells[0], dict)}
        alike = [title for title, cell in first.items() if set(cell.get("scores") or ()) == set(task.classes)]
        return [Layout((alike[0],))] if len(alike) == 1 else []

    def _holds_labels(self, title: str, task: Task) -> bool:
        reader, cells, labels = VoteReader(task), self.table.columns[title][:200], 0
        for cell in cells:
            with suppress(CellError):
                labels += reader.choice(cell) is not None
        return 2 * labels > len(cells)

    def values(self, task: Task, faults: Faults, rows: int | None = None) -> Values:
        found, reader = Values(), VoteReader(task)
        for layout in self.layouts(task):
            if len(layout.columns) > 1 and not layout.labels:
                continue
            cells = []
            for key, cell in zip(self.ids[:rows], layout.cells(self.table, rows), strict=True):
                try:
                    cells.append(_shares_of(cell, task) if isinstance(cell, Counts) else reader.parts(cell))
                except CellError as error:
                    faults.add("cells that cannot be read", f"id {key}: {error}")
                    cells.append(None)
            if any(isinstance(cell, dict) and "scores" in cell for cell in cells):  # the output of `predict`
                answers = [cell if isinstance(cell, dict) else {} for cell in cells]
                hard = [answer.get("label") for answer in answers]
                soft = [answer.get("scores") for answer in answers]
                disagreement = [answer.get("disagreement") for answer in answers]
                return Values(hard, soft, None if None in disagreement else disagreement)
            if 2 * sum(isinstance(cell, dict) for cell in cells) > sum(not is_missing(cell) for cell in cells):
                found.soft = found.soft or cells
            elif not all(map(is_missing, cells)):
                found.hard = found.hard or cells
        return found

    def count_unknown_labels(self, task: Task) -> float:
        """Count the labels in the first rows that the task lacks. A run with nothing for the task gets infinity."""
        values, spellings = self.values(task, Faults(), rows=2000), task.spellings()
        cells = values.hard or values.soft or []
        labels = [label for cell in cells for label in (cell if isinstance(cell, list | dict) else [cell])]
        return sum(label_key(cell_text(label)) not in spellings for label in labels) if cells else np.inf

    def unseen_labels(self, task: Task) -> list[str]:
        """List the extra labels of a run that scores all the task's labels and more: its model knows more classes."""
        scored = next(iter(self.values(task, Faults(), rows=1).soft or []), None)
        by_key = {label_key(str(label)): str(label) for label in scored} if isinstance(scored, dict) else {}
        known = set(map(label_key, task.classes))
        return [label for key, label in by_key.items() if key not in known] if known <= set(by_key) else []

    def probabilities(self, task: Task) -> Floats:
        """Return every row's probabilities, in the order of the run."""
        faults, spellings = Faults(), task.spellings()
        if (cells := self.values(task, faults).soft) is None:
            raise SixvotesError(
                f"{self.name} has no probabilities for {task.name}. {list_columns(self.table)} "
                f"Give it a column for each label, such as {task.classes[1]}."
            )
        cells = list(map(_as_numbers, cells))
        shares = soft_matrix(cells, self.ids, task.scheme, faults, lambda label: spellings.get(label_key(label)))
        if lines := faults.lines():
            raise SixvotesError(f"{self.name} cannot answer {task.name}:\n  " + "\n  ".join(lines))
        return shares.clip(0, 1) if task.multi_label else shares / shares.sum(axis=1, keepdims=True)

    def answers(self, task: Task, ids: list[str], gold: Gold, partial: bool) -> tuple[Answers, Any]:
        """Return the run's answers in the gold's order, and per class the count of hard answers outside the gold."""
        faults, scheme, spellings = Faults(), task.scheme, task.spellings()
        spell = cache(lambda label: spellings.get(label_key(label)))
        values = self.values(task, faults)
        if values.hard is None and values.soft is None:
            raise SixvotesError(
                f"{self.name} has no predictions for {task.name}. {list_columns(self.table)} "
                "Choose with --task or --prediction_column."
            )
        for key in repeated(self.ids):
            faults.add("repeated ids", key)
        position = {key: row for row, key in enumerate(self.ids)}
        # An id that the run lacks points at one extra, empty row.
        rows = np.array([position.get(key, len(self.ids)) for key in ids])
        if (rows == len(self.ids)).all():
            raise SixvotesError(f"{self.name} and the gold share no id: it has {self.ids[0]}, the gold {ids[0]}.")

        labels = shares = answered = None
        outside: Any = 0.0
        absent = np.zeros(len(ids), dtype=bool)
        for cells, needed in ((values.hard, gold.has_hard), (values.soft, gold.has_soft)):
            if cells is None:
                continue
            given = np.array([*(not _is_empty(cell, spell) for cell in cells), False])
            absent |= needed & ~given[rows]
            keys = [key for key, kept in zip(self.ids, given, strict=False) if kept]
            filled = [cell for cell, kept in zip(cells, given, strict=False) if kept]
            matrix = np.zeros((len(given), len(scheme.classes)))
            if cells is values.hard:
                matrix[given] = hard_matrix([_as_labels(cell) for cell in filled], keys, scheme, faults, spell)
                labels, outside = matrix[rows] > 0, np.delete(matrix, rows, axis=0).sum(axis=0)
            else:
                matrix[given] = soft_matrix([_as_numbers(cell) for cell in filled], keys, scheme, faults, spell)
                shares, answered = matrix[rows], given[rows]
        if not partial:
            for row in np.flatnonzero(absent):
                faults.add("missing ids or empty values (--allow_partial scores them as PyEvALL does)", ids[row])
        self._refuse_faults(faults, task)
        return Answers(labels, shares, answered, _disagreement(values, rows)), outside

    def _refuse_faults(self, faults: Faults, task: Task) -> None:
        if lines := faults.lines():
            if any(line.startswith(("unknown labels", "several labels", "shares that do not sum")) for line in lines):
                lines.append("If the run is right and the gold was misread, define the task with --tasks_file.")
            raise SixvotesError(f"{self.name} cannot be scored on {task.name}:\n  " + "\n  ".join(lines))


def _disagreement(values: Values, rows: np.ndarray) -> Any:
    with suppress(CellError):
        if values.disagreement:
            return np.array([*map(number, values.disagreement), 0.0])[rows]
    return None


def _shares_of(cell: Counts, task: Task) -> Any:
    if all(map(is_missing, cell.by_label.values())):
        return None
    if task.scheme.binary and len(cell.by_label) == 1:
        yes = number(cell.by_label[task.classes[1]])
        return dict(zip(task.classes, (1 - yes, yes), strict=True))
    return cell.by_label


def _is_empty(cell: Any, spell: Any) -> bool:
    return cell in ([], {}) or (is_missing(cell) and spell(cell_text(cell)) is None)


def _as_labels(cell: Any) -> Any:
    """Turn a cell into a list of labels as text, since a table may hold a label as the number 1 or as TRUE."""
    parts = cell if isinstance(cell, list) else [cell]
    return [part if isinstance(part, list | dict) else cell_text(part) for part in parts]


def _as_numbers(cell: Any) -> Any:
    """Parse the shares that a table holds as text. A cell with anything but numbers stays, and is reported later."""
    if isinstance(cell, dict) and any(isinstance(share, str) for share in cell.values()):
        with suppress(CellError):
            return {label: number(share) for label, share in cell.items()}
    return cell
