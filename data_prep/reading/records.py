"""Read data that comes as *records*, which are dicts of one row's cells: JSON, JSON Lines, and tables in memory.

The first of these shapes that fits the JSON, or a list or a dict in memory, decides the table:

- A list of objects, or JSON Lines: a row for each object, and a column for each key.
- A list of texts: a row for each, in the column `text`.
- An object with a string under `text`, as a JSON Lines file of one line has: a single row.
- pandas' `split` layout, {"columns": [...], "data": [[...], ...]}: those columns and rows.
- An object with one list of objects, such as {"version": 2, "documents": [...]}: the rows of that list. The other keys
  are dropped.
- An object with a list of objects for each of one or more splits: the rows of all lists, and a column `split`.
- An object with a usual title among its keys, of which it has under 1,000: a column for each key. Its values are whole
  columns if they are all lists of one length, or all objects with the same keys, which go into the column `(index)`.
  Otherwise they are the cells of a single row.
- Any other object, such as one keyed by id, or one with the lists `members` and `documents`: a row for each key, which
  stands in the column `(key)`. An object's fields become columns. Anything else stands whole in the column `value`, or
  in `text` if most values are different phrases. An adapter can make rows of a list there with `table_from_records`.

A file of only one line is JSON, and not JSON Lines, whatever its suffix. Parquet files become records too.

This is the table that an adapter in `tool_exports.py` gets. Nested values stay whole in their cells until
`layouts/nesting.py` runs. Only Label Studio's annotations are flattened here, by `label_studio.py`, to save memory.
`size` and `is_known` are as in `formats.read_pieces`.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from ...errors import SixvotesError
from .label_studio import flat_task
from .table import INDEX_COLUMN, KEY_COLUMN, MAX_COLUMNS, MAX_FILE_BYTES, KnownName, Table, in_pieces, split_named_by

_MANY_KEYS = 1000  # so many keys of an object are ids, even if one is "text"
_AFTER_ITEM = re.compile(r"\s*(?:(?P<comma>,)\s*|\]\s*\Z)")  # in a list that is the whole document

NumberedRecords = Iterable[tuple[int, Any]]  # anything but a dict is refused, under its number


@lru_cache(maxsize=4096)
def _field_key(name: str) -> str:
    return re.sub(r"[\s_]+", "", name.casefold())


def table_from_records(name: str, records: NumberedRecords, unit: str = "item", kind: str = "JSON") -> Table:
    """Make a table with a row for each record, and a column for each field. A record that lacks one has None there.

    Fields of different records that differ only in letter case, spaces or underscores are one column.

    Args:
        name: The name of the file.
        records: Dicts, each with the number by which the user finds it.
        unit: What those numbers count.
        kind: The format, as `inspect` shows it.
    """
    columns: dict[str, list[Any]] = {}
    titles: dict[str, str] = {}  # by `_field_key`, the first spelling
    numbers: list[int] = []
    for row, (number, record) in enumerate(records):
        if not isinstance(record, dict):
            raise SixvotesError(f"{name}, {unit} {number}: expected an object with named fields.")
        if len(columns) > MAX_COLUMNS or len(columns) * row > MAX_FILE_BYTES // 4:
            raise SixvotesError(f"{name} has too many different field names to be a table.")
        numbers.append(number)
        for key, cell in flat_task(record).items():
            title = titles.setdefault(_field_key(key), key)
            # Two spellings within one record are different fields, so the second keeps its own column from then on.
            column = columns.setdefault(key if title in record or key in columns else title, [])
            column[row:] = [None] * (row - len(column)) + [cell]  # earlier records may have lacked the field
    for column in columns.values():
        column += [None] * (len(numbers) - len(column))
    return Table(name, {title.strip(): cells for title, cells in columns.items()}, numbers, unit, {"format": kind})


def record_tables(name: str, records: NumberedRecords, size: int | None, unit: str, kind: str) -> Iterator[Table]:
    """Yield tables of `size` records, or one table of all. The other arguments are those of `table_from_records`."""
    # A whole file's records are not gathered into a list, so that `flat_task` can shrink each as it is parsed.
    for piece in in_pieces(records, size) if size else [records]:
        yield table_from_records(name, piece, unit, kind)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has a repeated id or key, such as {key}. Keep one of each")
    return content


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys, strict=False)


@contextmanager
def _explaining(text: str, name: str, first_line: int = 1) -> Iterator[None]:
    """Turn an error in parsing the JSON `text` into a message for the user. The arguments are as in `parse_json`."""
    try:
        yield
    except RecursionError:
        raise SixvotesError(f"{name} is nested too deeply: the limit is about 1,000 levels.") from None
    except json.JSONDecodeError as error:
        line = first_line + text.rstrip().count("\n", 0, error.pos)
        raise SixvotesError(
            f"{name}, line {line} is not valid JSON ({error.msg}). If it is truncated, get it again."
        ) from None
    except ValueError as error:
        raise SixvotesError(f"{name}: {error}.") from None


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    """Parse JSON that begins in the line `first_line` of the file `name`. A key may not occur twice."""
    with _explaining(text, name, first_line):
        return _DECODER.decode(text)


def _list_items(text: str, name: str, start: int) -> Iterator[Any]:
    """Parse the items of a JSON list one by one, to save memory. The first begins at the position `start`."""
    with _explaining(text, name):
        while True:
            item, end = _DECODER.raw_decode(text, start)
            yield item
            if not (after := _AFTER_ITEM.match(text, end)):
                raise json.JSONDecodeError("Expecting ',' or the end of the list", text, end)
            if not after["comma"]:
                return
            start = after.end()


def read_json(text: str, name: str, is_known: KnownName, size: int | None) -> Iterator[Table]:
    """Read a JSON document. Only a list of objects comes in pieces of `size` items."""
    if opening := re.match(r"\s*\[\s*(?=\{)", text):
        return record_tables(name, enumerate(_list_items(text, name, opening.end()), 1), size, "item", "JSON")
    return iter([_json_table(parse_json(text, name), name, is_known)])


def read_json_lines(lines: Iterator[str], name: str, size: int | None) -> Iterator[Table]:
    """Read an object from each line that is not blank, in pieces of `size` lines."""
    records = ((number, parse_json(line, name, number)) for number, line in enumerate(lines, 1) if line.strip())
    return record_tables(name, records, size, "line", "JSON Lines")


def _json_table(content: Any, name: str, is_known: KnownName) -> Table:
    """Make a table of parsed JSON: a list of records or of texts, or an object that holds records in some shape."""
    if isinstance(content, dict) and isinstance(content.get("text"), str) and len(content) < _MANY_KEYS:
        content = [content]
    elif isinstance(content, dict):
        content = _wrapped_records(content) or _records_of_object(content, is_known)
    if not isinstance(content, list):
        raise SixvotesError(f"{name} holds a single value, not a list or an object of items.")
    if set(map(type, content)) == {str}:
        content = [{"text": text} for text in content]
    return table_from_records(name, enumerate(content, 1))


def is_json_lines(lines: Iterator[str]) -> bool:
    """Tell whether the first line is a whole JSON value, and another line follows."""
    first_lines = list(islice(filter(str.strip, lines), 2))
    if len(first_lines) < 2:
        return False
    try:
        json.loads(first_lines[0], strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _wrapped_records(content: dict[str, Any]) -> list[Any]:
    """Return the records under one key, under a key for each split, or in pandas' `split` layout. Else return []."""
    titles = content.get("columns")
    if isinstance(titles, list) and _are_lists(content.get("data"), len(titles)):
        return [dict(zip(map(str, titles), row, strict=True)) for row in content["data"]]
    lists = {key: rows for key, rows in content.items() if isinstance(rows, list) and set(map(type, rows)) == {dict}}
    if len(lists) > 1 and not all(map(split_named_by, lists)):
        return []
    records = []
    for key, rows in lists.items():
        split = {"split": key} if split_named_by(key) else {}
        records += [split | row for row in rows]
    return records


def _are_lists(values: Any, length: int) -> bool:
    return isinstance(values, list) and all(isinstance(value, list) and len(value) == length for value in values)


def _records_of_object(content: dict[str, Any], is_known: KnownName) -> list[Any]:
    """Return the records of an object whose keys are either the items' ids or the columns' titles."""
    values = list(content.values())
    if len(content) >= _MANY_KEYS or not any(map(is_known, content)):
        return _keyed_records(content)
    if isinstance(values[0], list) and _are_lists(values, len(values[0])):  # {"text": ["a", "b"], "label": [0, 1]}
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [content]  # a single record
    records = []
    for key in values[0]:  # {"text": {"0": "a", "1": "b"}, "label": {"0": 0, "1": 1}}, as pandas writes by default
        records.append({title: cells[key] for title, cells in content.items()} | {INDEX_COLUMN: key})
    return records


def _keyed_records(content: dict[str, Any]) -> list[Any]:
    """Return a record for each key of an object that is keyed by id.

    A value that is no object goes into the column `value`. That column is called `text` instead if most values are
    different phrases, since labels would repeat.
    """
    texts = {value for value in content.values() if isinstance(value, str) and " " in value}
    title = "text" if 2 * len(texts) > len(content) > 2 else "value"
    records = []
    for key, value in content.items():
        fields = value if isinstance(value, dict) else {title: value}
        records.append({KEY_COLUMN: " ".join(key.split()), **fields})
    return records


def is_table(source: object) -> bool:
    """Tell whether `source` is a DataFrame, a Dataset or an Arrow table, without importing their libraries."""
    return hasattr(source, "columns") or hasattr(source, "column_names")


def holds_splits(source: object) -> bool:
    """Tell whether `source` maps splits to tables, as a DatasetDict does."""
    return isinstance(source, Mapping) and any(map(is_table, source.values()))


def plain(cell: Any) -> Any:
    """Return a cell as JSON would hold it: no arrays, tuples, or pandas' marks for a missing value."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {str(key): plain(part) for key, part in cell.items()}
    if isinstance(cell, list | tuple | set):
        return list(map(plain, sorted(cell, key=str) if isinstance(cell, set) else cell))
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def read_object(source: Any, is_known: KnownName, name: str) -> dict[str, Table]:
    """Read data in memory as a table for each split, or as one table under an empty name."""
    if holds_splits(source):
        return {str(split): _table(part, is_known, f"{name}, split {split}") for split, part in source.items()}
    return {"": _table(source, is_known, name)}


def _table(source: Any, is_known: KnownName, name: str) -> Table:
    """Make a table of a list or a mapping, a pandas DataFrame, a `datasets.Dataset` or an Arrow table."""
    if isinstance(source, list | tuple | Mapping):
        return _json_table(plain(source), name, is_known)
    schema = None
    if hasattr(source, "reset_index") and is_table(source):  # a DataFrame, whose named index becomes a column
        if source.columns.has_duplicates:
            raise SixvotesError(f"{name} has two different columns with one title. Rename one.")
        kept = [level for level in source.index.names if level is not None and level not in source.columns]
        records = source.reset_index(kept).to_dict("records")
    elif hasattr(source, "features") and hasattr(source, "__len__"):  # a Dataset, and not a streaming one
        records = source.to_list()
        schema = source.features.arrow_schema
    elif hasattr(source, "to_pylist"):
        records = source.to_pylist()
    else:
        raise SixvotesError(
            f"Data must be a path, a DataFrame, a Dataset, a DatasetDict or a list of dicts, not {name}. Make a "
            "Dataset of a stream with Dataset.from_list."
        )
    table = table_from_records(name, enumerate(map(plain, records), 1), "row", type(source).__name__)
    return with_class_names(table, schema)


def with_class_names(table: Table, schema: Any) -> Table:
    """Replace the numbers in each ClassLabel column by their names, in place, and return the table.

    `datasets` keeps the names in the metadata of the Arrow `schema`. Without that, or with None, nothing changes.
    """
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # there is none, or another program's
        for title, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            # A list of labels is described as [label] or as {"feature": label}.
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("names") and title in table.columns:
                table.class_names[title] = list(map(str, feature["names"]))
    for title, listed in table.class_names.items():
        name_of = dict(enumerate(listed)).get  # -1, for an unlabelled row, has no name
        cells = table.columns[title]
        for row, cell in enumerate(cells):
            cells[row] = list(map(name_of, cell)) if isinstance(cell, list) else name_of(cell)
    return table
