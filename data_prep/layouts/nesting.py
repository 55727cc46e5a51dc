"""Nested cells as plain columns, by steps that compose.

flatten   {"data": {"text": "a"}}                             data.text = "a"
explode   {"votes": [{"user": 1, "label": "x"}, ...]}         votes.user = [1, ...], votes.label = ["x", ...]
pivot     {"result": [{"from_name": "tone", "value": "x"}]}   result.tone.value = "x"
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from ..options import ReadOptions
from ..reading.table import Ballots, KnownName, Table, cell_text, is_blank, name_key
from .cell_syntax import CellError, in_a_list, is_number, unpack
from .columns import ANSWER_NAMES, ROLES, VOTER_NAMES, flagged_names, leaf

MAX_DEPTH = 6
MAX_FIELDS = 200  # in one column; a larger object is passed over, but for the fields that flags name
_QUESTION_KEYS = ("from_name", "question", "question_name", "name")

Fields = Iterator[tuple[str, Any]]


def _is_scores(cell: dict[str, Any]) -> bool:
    """Whether an object holds only counts, scores or readings. Such an object stays in its cell."""
    are_numbers = all(is_blank(value) or is_number(value) for value in cell.values())
    return are_numbers and not _has_answer(cell) and set(map(name_key, cell)).isdisjoint(ROLES["text"])


def _has_answer(cell: dict[str, Any]) -> bool:
    return any(name_key(key) in ANSWER_NAMES for key in cell)


def _are_records(cell: Any) -> bool:
    """Whether a cell is a list of objects. Marked spans of a text do not count, since they are no votes on it."""
    if not isinstance(cell, list) or not cell:
        return False
    return isinstance(cell[0], dict) and all(
        isinstance(entry, dict) and "start" not in entry and "start_offset" not in entry for entry in cell
    )


def _question_key(records: list[dict[str, Any]]) -> str | None:
    """Return the key that names the question, if each record answers one."""
    for key in _QUESTION_KEYS:
        if all(key in record and "value" in record for record in records):
            return key
    return None


def _fields(cell: Any, path: str, wanted: list[str], depth: int = MAX_DEPTH) -> Fields:
    """Yield each value inside a cell with its dotted path. `wanted` are the columns that flags name."""
    if depth and isinstance(cell, dict) and (not _is_scores(cell) or any(name_key(path) in name for name in wanted)):
        for key, part in cell.items():
            yield from _fields(part, f"{path}.{key}", wanted, depth - 1)
    elif not depth or not _are_records(cell):
        yield path, cell
    elif question := _question_key(cell):
        for answer in cell:
            value = answer["value"] if isinstance(answer["value"], dict) else {"value": answer["value"]}
            if "start" not in value:
                yield from _fields(value, f"{path}.{cell_text(answer[question])}", wanted, depth - 1)
    else:
        yield from _by_voter([dict(_fields(record, path, [name_key(path)], depth - 1)) for record in cell])


def _by_voter(records: list[dict[str, Any]]) -> Fields:
    """Yield each field with an entry per voter. Where a voter has several records, their labels are one answer."""
    paths = list(dict.fromkeys(chain(*records)))
    voter = next((path for path in paths if leaf(path) in VOTER_NAMES), "")
    merged: dict[Any, dict[str, Any]] = {}
    for place, record in enumerate(records):
        first = merged.setdefault(cell_text(record.get(voter)) or place, record)
        for path, value in record.items():
            if first is not record and leaf(path) in ANSWER_NAMES:
                first[path] = in_a_list(first.get(path)) + in_a_list(value)
    for path in paths:
        yield path, Ballots(record.get(path) for record in merged.values())


def _columns(cells: list[Any], title: str, wanted: list[str]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for row, cell in enumerate(cells):
        for path, value in _fields(cell, title, wanted):
            if path not in columns and path != title and (len(columns) < MAX_FIELDS or name_key(path) in wanted):
                columns[path] = [None] * len(cells)
            if path in columns:
                columns[path][row] = value
    return {path: column for path, column in columns.items() if len(columns) < MAX_FIELDS or name_key(path) in wanted}


def _parsed(cells: list[Any]) -> list[Any]:
    """A CSV file holds objects as text."""
    filled = (cell for cell in cells if not is_blank(cell))
    if not all(isinstance(cell, str) and re.match(r"""\s*(\[\s*)?(\{\s*['"]|\]|\{\})""", cell) for cell in filled):
        return cells
    for parse in (json.loads, unpack):
        with suppress(ValueError, RecursionError, CellError):
            return [None if is_blank(cell) else parse(cell) for cell in cells]
    return cells


def _is_nested(title: str, cells: list[Any], options: ReadOptions, is_known: KnownName) -> bool:
    """Tell whether to take a column apart. A mapping of votes under a known title stays whole."""
    objects = [cell for cell in cells if isinstance(cell, dict)]
    is_entered = any(name.startswith(f"{title}.") for name in flagged_names(options))
    holds_votes = is_known(title) and not _is_text(title, options) and not any(map(_has_answer, objects))
    return bool(objects and (is_entered or not holds_votes)) or any(map(_are_records, cells))


def _is_text(title: str, options: ReadOptions) -> bool:
    return name_key(title) in map(name_key, (*ROLES["text"], options.text_column or "", *options.context))


def unnested(table: Table, options: ReadOptions, is_known: KnownName) -> Table:
    """Return the table with a column for each nested field. Texts, and a tool's answers, stay whole."""
    wanted = list(map(name_key, flagged_names(options)))
    columns: dict[str, list[Any]] = {}
    for title, given in table.columns.items():
        cells = given if _is_text(title, options) else _parsed(given)
        parts = {}
        if title not in table.answer_columns and _is_nested(title, cells, options, is_known):
            parts = _columns(cells, title, wanted)
        # A mapping that is taken apart may still be named as a whole.
        if not parts or (dict in map(type, cells) and not is_known(title)):
            columns[title] = given
        columns |= {path: column for path, column in parts.items() if path not in table.columns}
    return replace(table, columns=columns)
