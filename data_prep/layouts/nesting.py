"""Nested cells as plain columns, by steps that compose.

flatten   {"data": {"text": "a"}}                             data.text = "a"
explode   {"votes": [{"user": 1, "label": "x"}, ...]}         votes.user = [1, ...], votes.label = ["x", ...]
pivot     {"result": [{"from_name": "tone", "value": "x"}]}   result.tone.value = "x"

An object is a dict in a cell, a record is an object in a list, and a path is the dotted title of a value. Exploding
keeps the table's rows. It gives `Ballots`, which have the same annotator at the same place in every column.
`wanted` lists the `name_key` of the columns that flags name.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, filterfalse
from typing import Any

from ..options import ReadOptions
from ..reading.table import Ballots, KnownName, Table, cell_text, is_blank, name_key
from .cell_syntax import in_a_list, is_number, unpack
from .columns import ANSWER_NAMES, ROLES, VOTER_NAMES, flagged_names, leaf

MAX_DEPTH = 6
MAX_FIELDS = 200  # in one column; a larger object is passed over, but for the fields that flags name
_SPELT_OBJECTS = re.compile(r"""\s*(\[\s*)?(\{\s*['"]|\]|\{\})""")  # how {"a": 1}, [{'a': 1}], {} and [] start
_QUESTION_KEYS = ("from_name", "question", "question_name", "name")  # under these, a record names its question

Fields = Iterator[tuple[str, Any]]  # each value with its path


def _is_scores(cell: dict[str, Any]) -> bool:
    """Tell whether an object holds only numbers, such as counts by label, under keys that name no answer or text."""
    are_numbers = all(is_blank(value) or is_number(value) for value in cell.values())
    return are_numbers and not _has_answer(cell) and set(map(name_key, cell)).isdisjoint(ROLES["text"])


def _has_answer(cell: dict[str, Any]) -> bool:
    """Tell whether an object has a key such as `label` or `rating`."""
    return any(name_key(key) in ANSWER_NAMES for key in cell)


def _are_records(cell: Any) -> bool:
    """Tell whether a cell is a list of objects. Marked spans of a text do not count, since they are no votes on it."""
    if not isinstance(cell, list) or not cell:
        return False
    return isinstance(cell[0], dict) and all(
        isinstance(entry, dict) and "start" not in entry and "start_offset" not in entry for entry in cell
    )


def _question_key(records: list[dict[str, Any]]) -> str | None:
    """Return the key under which every record names the question that its `value` answers, or None."""
    for key in _QUESTION_KEYS:
        if all(key in record and "value" in record for record in records):
            return key
    return None


def _fields(cell: Any, path: str, wanted: list[str], levels_left: int = MAX_DEPTH) -> Fields:
    """Yield each value inside the cell at `path`. A cell that is not taken apart is yielded itself."""
    inside = f"{name_key(path)}_"  # how the `name_key` of every path inside the cell starts
    # Flatten an object. One of only numbers is opened only if a path inside it is wanted.
    if levels_left and isinstance(cell, dict) and (not _is_scores(cell) or any(n.startswith(inside) for n in wanted)):
        for key, part in cell.items():
            yield from _fields(part, f"{path}.{key}", wanted, levels_left - 1)
    elif not levels_left or not _are_records(cell):
        yield path, cell
    elif question := _question_key(cell):  # pivot
        for answer in cell:
            value = answer["value"] if isinstance(answer["value"], dict) else {"value": answer["value"]}
            if "start" not in value:  # which marks a span
                yield from _fields(value, f"{path}.{cell_text(answer[question])}", wanted, levels_left - 1)
    else:  # explode. The inside of the records is passed as wanted, so that one of only numbers is flattened too.
        yield from _by_voter([dict(_fields(record, path, [inside], levels_left - 1)) for record in cell])


def _by_voter(records: list[dict[str, Any]]) -> Fields:
    """Turn flattened records into `Ballots` for each path, with None where a record lacks the path.

    A record that names no voter is a voter of its own. One voter's several records are merged into the first, whose
    answer becomes the list of all their labels.
    """
    paths = list(dict.fromkeys(chain(*records)))
    voter = next((path for path in paths if leaf(path) in VOTER_NAMES), "")
    merged: dict[str | int, dict[str, Any]] = {}  # by the voter's name, or else by the record's place
    for place, record in enumerate(records):
        first = merged.setdefault(cell_text(record.get(voter)) or place, record)
        for path, value in record.items():
            if first is not record and leaf(path) in ANSWER_NAMES:
                first[path] = in_a_list(first.get(path)) + in_a_list(value)
    for path in paths:
        yield path, Ballots(record.get(path) for record in merged.values())


def _columns(cells: list[Any], title: str, wanted: list[str]) -> dict[str, list[Any]]:
    """Return a column for each path inside one column's cells, with None in the rows that lack the path.

    If there are `MAX_FIELDS` paths or more, only the wanted ones are returned.
    """
    columns: dict[str, list[Any]] = {}
    for row, cell in enumerate(cells):
        for path, value in _fields(cell, title, wanted):
            if path not in columns and path != title and (len(columns) < MAX_FIELDS or name_key(path) in wanted):
                columns[path] = [None] * len(cells)
            if path in columns:
                columns[path][row] = value
    return {path: column for path, column in columns.items() if len(columns) < MAX_FIELDS or name_key(path) in wanted}


def _parsed(cells: list[Any]) -> list[Any]:
    """Parse a column whose filled cells all spell objects or lists of them, as in a CSV file. Any other stays."""
    if not all(isinstance(cell, str) and _SPELT_OBJECTS.match(cell) for cell in filterfalse(is_blank, cells)):
        return cells
    for parse in (json.loads, unpack):
        with suppress(ValueError, RecursionError):
            by_text = {cell: parse(cell) for cell in filterfalse(is_blank, cells)}
            return list(map(by_text.get, cells))  # with None for a blank
    return cells


def _is_nested(title: str, cells: list[Any], options: ReadOptions, is_known: KnownName) -> bool:
    """Tell whether to take a column apart, as one of objects or of records is.

    A mapping of votes under a known title, such as {"ana": "YES"} under `votes`, stays whole, unless a flag names a
    path inside it.
    """
    objects = [cell for cell in cells if isinstance(cell, dict)]
    is_flagged_inside = any(name.startswith(f"{title}.") for name in flagged_names(options))
    holds_votes = is_known(title) and not _is_text(title, options) and not any(map(_has_answer, objects))
    return bool(objects and (is_flagged_inside or not holds_votes)) or any(map(_are_records, cells))


def _is_text(title: str, options: ReadOptions) -> bool:
    """Tell whether a column holds posts or context, which may start with a bracket without being nested."""
    return name_key(title) in map(name_key, (*ROLES["text"], options.text_column or "", *options.context))


def unnested(table: Table, options: ReadOptions, is_known: KnownName) -> Table:
    """Return the table with a column for each nested field. `is_known` is the test that `header_names` returns.

    Text in a column of posts or context is never parsed, and a tool's columns of answers stay whole.
    """
    wanted = list(map(name_key, flagged_names(options)))
    columns: dict[str, list[Any]] = {}
    for title, given in table.columns.items():
        cells = given if _is_text(title, options) else _parsed(given)
        parts = {}
        if title not in table.answer_columns and _is_nested(title, cells, options, is_known):
            parts = _columns(cells, title, wanted)
        # A mapping under an unknown title is also kept whole, so that a question can offer it for --label_column.
        if not parts or (dict in map(type, cells) and not is_known(title)):
            columns[title] = given
        columns |= {path: column for path, column in parts.items() if path not in table.columns}
    return replace(table, columns=columns)
