"""Read a *run*, which is the shared tasks' word for one system's file of predictions, and line it up with a gold.

It may be an EXIST run of any edition, `predict`'s output, or a table of ids and labels. A *hard* prediction is a label
or a list of labels, and a *soft* one maps each label to its share. What is wrong with single rows is collected in
`Faults`, so that one message can list all of it.

`Run.answers` finds rows by id alone. So a run first goes through `matched`, which checks that its ids mean the gold's
posts.
"""

import logging
import re
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SixvotesError
from ..metrics.checks import Faults, Speller, hard_matrix, soft_matrix
from ..metrics.gold import Gold
from ..metrics.scheme import Bools, Floats
from ..metrics.scores import Answers
from .corpus import Corpus
from .flat_predictions import HASH, nested
from .layouts.cell_syntax import CellError, in_a_list, is_missing, number, parse_labels
from .layouts.columns import find_roles, header_names, list_columns, named, require_column
from .layouts.items import read_ids, repeated
from .layouts.plan import Layout
from .layouts.predicted_columns import layouts_by_name, predicted_layouts
from .options import ReadOptions
from .posts import text_hash
from .reading.formats import read_table
from .reading.table import Table, cell_text
from .tasks import Task, label_key

logger = logging.getLogger(__name__)


@dataclass
class Values:
    """One task's predictions, parsed but not yet checked.

    Each list has an entry for each row of the run, which may be empty. A field is None if the run lacks that kind.
    """

    hard: list[Any] | None = None  # a label, or a list of labels
    soft: list[Any] | None = None  # a dict from labels to shares
    disagreement: list[Any] | None = None  # the predicted chance that the panel splits, as `predict` writes it


class Run:
    """One system's predictions, with a row for each id.

    Args:
        source: A file, or a table that was read already.
        column: The column of predictions, if its title does not say so.
        id_column: The column of ids, likewise.
        sheet: The sheet, if the file is a workbook.
    """

    def __init__(
        self,
        source: str | Path | Table,
        column: str | None = None,
        id_column: str | None = None,
        sheet: str | None = None,
    ) -> None:
        options = ReadOptions(label_column=[column] if column else [], id_column=id_column, sheet=sheet)
        self.table = source if isinstance(source, Table) else read_table(source, options, header_names(options))
        if not column:
            self.table = nested(self.table)
        self.name = self.table.name
        self.column = column and require_column(self.table, column, "--prediction_column")
        ids = find_roles(self.table, options, has_text=False).id
        if not ids:
            raise SixvotesError(f"{self.name} has no column of ids. {list_columns(self.table)} Call one `id`.")
        self.ids = read_ids(self.table, ids)
        for title in named(self.table, ["test_case"]):  # EXIST's scorer takes each test case for a separate data set
            cases = sorted({cell_text(cell).strip() for cell in self.table.columns[title]})
            if len(cases) > 1:
                raise SixvotesError(f"{self.name} mixes the test cases {', '.join(cases[:5])}. Keep one.")

    @cached_property
    def words(self) -> set[str]:
        """Collect the words in the run's titles and cells, to tell whether it uses a label. Only a sample is read."""
        distinct: set[str] = set()
        for cells in self.table.columns.values():
            distinct.update(repr(cell)[:500] for cell in cells[:20_000])
        return set(re.findall(r"[^\W\d_]+", " ".join([*self.table.columns, *distinct])))

    def without(self, ids: Collection[str]) -> "Run":
        """Return the run less its rows with these ids, which are not to be scored. At least one row must remain."""
        rows = [row for row, key in enumerate(self.ids) if key not in ids]
        if not rows:
            raise SixvotesError(f"{self.name} answers none of the posts that are scored. Predict on the gold's posts.")
        run = copy(self)
        run.table = self.table.take(rows)
        run.ids = [self.ids[row] for row in rows]
        return run

    def names(self, task: Task) -> bool:
        """Tell whether the run has columns that carry this task's name."""
        return not self.column and bool(layouts_by_name(self.table, task))

    def layouts(self, task: Task) -> list[Layout]:
        """Find the columns that hold a task's predicted labels and shares."""
        return [Layout((self.column,))] if self.column else predicted_layouts(self.table, task)

    def _cells(self, layout: Layout, task: Task, faults: Faults, rows: int | None) -> list[Any]:
        """Parse a layout's first `rows` cells, or all. One that cannot be read becomes None, and goes into `faults`."""
        spellings = task.spellings()
        cells = []
        for key, cell in zip(self.ids[:rows], layout.cells(self.table), strict=False):
            try:
                cells.append(_shares_of(cell, task) if layout.labels else _parsed(cell, spellings))
            except CellError as error:
                faults.add("cells that cannot be read", f"id {key}: {error}")
                cells.append(None)
        return cells

    def values(self, task: Task, faults: Faults, rows: int | None = None) -> Values:
        """Parse a task's predictions, in the first `rows` or in all. Cells that cannot be read go into `faults`."""
        found = Values()
        for layout in self.layouts(task):
            cells = self._cells(layout, task, faults, rows)
            mappings = [cell for cell in cells if isinstance(cell, dict)]
            if any("scores" in mapping for mapping in mappings):
                return _values_from_predict(cells)
            # A column is soft if most of its filled cells are mappings. The first column of each kind is taken.
            filled = len(cells) - sum(map(is_missing, cells))
            if 2 * len(mappings) > filled:
                found.soft = found.soft or cells
            elif filled:
                found.hard = found.hard or cells
        return found

    def count_unknown_labels(self, task: Task) -> float:
        """Count the labels in the first rows that the task lacks. A run with nothing for the task gets infinity."""
        values = self.values(task, Faults(), rows=2000)
        spell = _speller(task)
        unknown = 0
        for cell in values.hard or values.soft or ():
            labels = cell if isinstance(cell, dict) else in_a_list(cell)
            unknown += sum(spell(cell_text(label)) is None for label in labels)
        return unknown if values.hard or values.soft else np.inf

    def unseen_labels(self, task: Task) -> list[str]:
        """List the extra labels of a run that scores all the task's labels and more: its model knows more classes."""
        soft = self.values(task, Faults(), rows=1).soft  # the first row stands for all
        labels = list(map(str, soft[0])) if soft and isinstance(soft[0], dict) else []
        known = set(map(label_key, task.classes))
        if not known <= set(map(label_key, labels)):
            return []
        return [label for label in labels if label_key(label) not in known]

    def probabilities(self, task: Task) -> Floats:
        """Return every row's probabilities in the order of the run, with the shape (rows, classes)."""
        faults = Faults()
        if (cells := self.values(task, faults).soft) is None:
            raise SixvotesError(
                f"{self.name} has no probabilities for {task.name}. {list_columns(self.table)} "
                f"Give it a column for each label, such as {task.classes[1]}."
            )
        shares = soft_matrix(list(map(_as_numbers, cells)), self.ids, task.scheme, faults, _speller(task))
        if lines := faults.lines():
            raise SixvotesError(f"{self.name} cannot answer {task.name}:\n  " + "\n  ".join(lines))
        return shares.clip(0, 1) if task.multi_label else shares / shares.sum(axis=1, keepdims=True)

    def answers(self, task: Task, ids: list[str], gold: Gold, partial: bool) -> tuple[Answers, Floats | float]:
        """Line the run up with the gold, or refuse it with a list of its faults.

        Args:
            task: The task.
            ids: The id of each of the gold's items.
            gold: The task's gold on those items.
            partial: Whether the run may lack answers.

        Returns:
            The answers in the order of `ids`, and [classes] the number of hard answers to ids that the gold lacks,
            which the official F1 counts. A run without hard answers has a plain 0 there.
        """
        faults = Faults()
        values = self.values(task, faults)
        if values.hard is None and values.soft is None:
            raise SixvotesError(
                f"{self.name} has no predictions for {task.name}. {list_columns(self.table)} "
                "Choose with --task or --prediction_column."
            )
        for key in repeated(self.ids):
            faults.add("repeated ids", key)
        position = {key: row for row, key in enumerate(self.ids)}
        # Each gold item's row in the run. An item that the run lacks gets -1, and so every array that `rows` indexes
        # has an extra, empty row at its end.
        rows = np.array([position.get(key, -1) for key in ids])
        if rows.max() < 0:
            raise SixvotesError(f"{self.name} and the gold share no id: it has {self.ids[0]}, the gold {ids[0]}.")

        answers = Answers()
        outside: Floats | float = 0.0
        is_absent = np.zeros(len(ids), dtype=bool)
        if values.hard:
            labels, is_given = self._matrix(values.hard, task, faults, is_hard=True)
            answers = Answers(labels[rows] > 0)
            outside = np.delete(labels, rows, axis=0).sum(axis=0)
            is_absent |= gold.has_hard & ~is_given[rows]
        if values.soft:
            shares, is_given = self._matrix(values.soft, task, faults, is_hard=False)
            answers = replace(answers, shares=shares[rows], answered=is_given[rows])
            is_absent |= gold.has_soft & ~is_given[rows]
        if values.disagreement:
            with suppress(CellError):  # the other scores do not need it
                answers = replace(answers, disagreement=np.array([*map(number, values.disagreement), 0.0])[rows])
        for row in np.flatnonzero(is_absent & (not partial)):
            faults.add("missing ids or empty values (--allow_partial counts them as errors, as PyEvALL does)", ids[row])
        self._refuse_faults(faults, task)
        return answers, outside

    def _matrix(self, cells: list[Any], task: Task, faults: Faults, is_hard: bool) -> tuple[Floats, Bools]:
        """Return the hard or soft `cells` as [rows + 1, classes], and [rows + 1] which of them hold an answer.

        The last row is empty, and stands for every item that the run lacks.
        """
        spell = _speller(task)
        matrix = np.zeros((len(cells) + 1, len(task.classes)))
        rows = [row for row, cell in enumerate(cells) if not _is_empty(cell, spell)]
        keys = [self.ids[row] for row in rows]
        if is_hard:
            matrix[rows] = hard_matrix([_as_labels(cells[row]) for row in rows], keys, task.scheme, faults, spell)
        else:
            matrix[rows] = soft_matrix([_as_numbers(cells[row]) for row in rows], keys, task.scheme, faults, spell)
        return matrix, np.isin(np.arange(len(matrix)), rows)

    def _refuse_faults(self, faults: Faults, task: Task) -> None:
        if lines := faults.lines():
            if any(line.startswith(("unknown labels", "several labels", "shares that do not sum")) for line in lines):
                lines.append("If the run is right and the gold was misread, define the task with --tasks_file.")
            raise SixvotesError(f"{self.name} cannot be scored on {task.name}:\n  " + "\n  ".join(lines))


def _speller(task: Task) -> Speller:
    """Return the function that gives a label's column in any accepted spelling, or None for an unknown label."""
    spellings = task.spellings()
    return lambda label: spellings.get(label_key(label))


def _parsed(cell: Any, spellings: Container[str]) -> Any:
    """Parse a list or a mapping that a table holds as text. Labels in one cell may have commas between them."""
    if not isinstance(cell, str):
        return cell
    return parse_labels(cell, "" if cell.lstrip().startswith("{") else ",", spellings)


def _values_from_predict(cells: list[Any]) -> Values:
    """Take apart the answers that `predict` writes. The disagreement is kept only if every row has one."""
    answers = []
    for cell in cells:
        answers.append(cell if isinstance(cell, dict) else {})
    hard = [answer.get("label") for answer in answers]
    soft = [answer.get("scores") for answer in answers]
    disagreement = [answer.get("disagreement") for answer in answers]
    return Values(hard, soft, None if None in disagreement else disagreement)


def _shares_of(by_label: dict[str, Any], task: Task) -> dict[str, Any] | None:
    """Return a row's shares from its cell for each label, or None if all are blank.

    A lone column for the second of two labels gives the first label's share too.
    """
    if all(map(is_missing, by_label.values())):
        return None
    if task.scheme.binary and len(by_label) == 1:
        yes = number(by_label[task.classes[1]])
        return dict(zip(task.classes, (1 - yes, yes), strict=True))
    return by_label


def _is_empty(cell: Any, spell: Speller) -> bool:
    """Tell whether a cell holds no answer. A word for a missing value, such as `NA`, may be one of the labels."""
    return cell in ([], {}) or (is_missing(cell) and spell(cell_text(cell)) is None)


def _as_labels(cell: Any) -> list[Any]:
    """Turn a cell into a list of labels as text, since a table may hold a label as the number 1 or as TRUE."""
    labels = []
    for part in in_a_list(cell):
        labels.append(part if isinstance(part, list | dict) else cell_text(part))  # `hard_matrix` reports a nested one
    return labels


def _as_numbers(cell: Any) -> Any:
    """Parse the shares that a table holds as text. A cell with anything but numbers stays, and is reported later."""
    if isinstance(cell, dict) and any(isinstance(share, str) for share in cell.values()):
        with suppress(CellError):
            return {label: number(share) for label, share in cell.items()}
    return cell


def answered_splits(gold: Corpus, ids: Iterable[str]) -> Corpus:
    """Keep the splits of the gold that hold any of a run's ids. If no split does, keep them all."""
    answered = set(ids)
    splits = {split for key, split in zip(gold.ids, gold.splits, strict=True) if key in answered}
    return gold.take(gold.in_split(*splits)) if splits else gold


def refuse_own_gold(run: Run, gold: Corpus, task: str) -> None:
    """Refuse to score a column of the gold's own file against itself."""
    answers = set().union(*(layout.columns for layout in run.layouts(gold.tasks[task])))
    for file in gold.files:
        is_same = Path(run.name).resolve() == Path(file["file"]).resolve()
        both = answers.intersection(file["columns"].get(task, "").split(", "))
        if both and is_same and file.get("sheet") == run.table.read_as.get("sheet"):
            raise SixvotesError(
                f"{run.name}: {both.pop()!r} would be scored against itself. Name the run's column with "
                "--prediction_column and the gold's with --label_column, or give another file."
            )


def _check_row_numbers(run: Run, gold: Corpus, items: int) -> None:
    """Warn if the gold has no ids, so that only row numbers match it to the run. Refuse a run with too many rows."""
    if gold.has_ids:
        return
    if len(run.ids) > items:
        raise SixvotesError(
            f"{gold.name} has no ids, and {run.name} has {len(run.ids):,} rows for its {items:,} posts, so they "
            "cannot be matched by row number. Give both an id column, or run `sixvotes predict` on the gold."
        )
    logger.warning("warning: %s has no ids, so %s is matched to it by row number alone.", gold.name, run.name)


def matched(run: Run, gold: Corpus, items: int) -> Run:
    """Return the run under the gold's ids, or refuse it if it answers other posts.

    Where ids are only row numbers, they would match any file's. So `predict` then adds a hash of each text, and the
    hashes decide here. A run without them is taken at its ids.

    `items` is the size of the gold's file, of which `gold` may be a split.
    """
    if HASH not in run.table.columns or not any(gold.texts):
        _check_row_numbers(run, gold, items)
        return run
    run_hashes = list(map(cell_text, run.table.columns[HASH]))
    gold_hashes = list(map(text_hash, gold.texts))
    by_id = dict(zip(run.ids, run_hashes, strict=True))
    # For each id that both have, whether it stands for the same text.
    agree = [by_id[key] == digest for key, digest in zip(gold.ids, gold_hashes, strict=True) if key in by_id]
    # Real ids still hold where a few texts were edited: most agree, and the run does not have all texts in other rows.
    is_edited = gold.has_ids and not set(run_hashes) >= set(gold_hashes) and 2 * sum(agree) > len(agree)
    if len(by_id) == len(run_hashes) and agree and (all(agree) or is_edited):
        return run

    # The ids repeat or mean other posts, so each of the gold's ids gets the run's first row with its text.
    first_row: dict[str, int] = {}
    for row, digest in enumerate(run_hashes):
        first_row.setdefault(digest, row)
    rows = {key: first_row[digest] for key, digest in zip(gold.ids, gold_hashes, strict=True) if digest in first_row}
    if 2 * len(rows) <= min(len(gold), len(first_row)):
        raise SixvotesError(
            f"{run.name} answers other posts: only {len(rows):,} of the {len(gold):,} in {gold.name} are among them. "
            f"Predict on the gold's posts. If their texts only differ in spelling, remove {HASH} from the run."
        )
    logger.info("%s numbers its rows otherwise than the gold, so they are matched by their texts.", run.name)
    table = run.table.take(list(rows.values()))
    return Run(replace(table, columns=table.columns | {"id": list(rows)}), run.column)
