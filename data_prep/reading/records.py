"""Data that comes as records: JSON, JSON Lines, and a DataFrame, a Dataset or dicts that are already in Python."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ...errors import SixvotesError
from .table import KEY_COLUMN, KnownName, Table, in_pieces, name_key, table_from_records

_AFTER_ITEM = re.compile(r"\s*(?:(,)\s*|\]\s*\Z)")


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        keys = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
        raise ValueError(f"{len(keys)} repeated id or key, such as {', '.join(keys[:3])}. Keep one of each")
    return content


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys, strict=False)


@contextmanager
def _explaining(text: str, name: str, first_line: int = 1) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise SixvotesError(f"{name} is nested too deeply: the limit is about 1,000 levels.") from None
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated") or not text[error.pos :].strip()
        advice = "It ends too early, so it is probably truncated." if cut else "Correct it, or export it again."
        line = first_line + text.rstrip().count("\n", 0, error.pos)
        raise SixvotesError(f"{name}, line {line} is not valid JSON ({error.msg}). {advice}") from None
    except ValueError as error:
        raise SixvotesError(f"{name}: {error}.") from None


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    with _explaining(text, name, first_line):
        return _DECODER.decode(text)


def _list_items(text: str, name: str, start: int) -> Iterator[Any]:
    """One by one, since a tool's whole export as objects takes ten times the memory of its text."""
    with _explaining(text, name):
        while True:
            item, end = _DECODER.raw_decode(text, start)
            yield item
            if not (after := _AFTER_ITEM.match(text, end)):
                raise json.JSONDecodeError("Expecting ',' or the end of the list", text, end)
            if not after[1]:
                return
            start = after.end()


def read_json(text: str, name: str, is_known: KnownName, size: int) -> Iterator[Table]:
    if not (opening := re.match(r"\s*\[\s*(?=\{)", text)):
        yield json_table(parse_json(text, name), name, is_known)
        return
    for piece in in_pieces(enumerate(_list_items(text, name, opening.end()), 1), size):
        table = table_from_records(name, [item for _, item in piece], [number for number, _ in piece], "item")
        yield replace(table, read_as={"format": "JSON"})


def is_json_lines(lines: Iterator[str]) -> bool:
    """Whether the first line is a whole value, and more follows."""
    first, *more = islice(filter(str.strip, lines), 2)
    try:
        json.loads(first if more else "", strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def json_table(content: Any, name: str, is_known: KnownName) -> Table:
    records = _records(content, name, is_known)
    table = table_from_records(name, records, range(1, len(records) + 1), "item")
    return replace(table, read_as={"format": "JSON, keyed by id" if KEY_COLUMN in table.columns else "JSON"})


def read_json_lines(lines: Iterator[str], name: str, size: int | None) -> Iterator[Table]:
    for piece in in_pieces(((number, line) for number, line in enumerate(lines, 1) if line.strip()), size):
        records = [parse_json(line, name, number) for number, line in piece]
        table = table_from_records(name, records, [number for number, _ in piece], "line")
        yield replace(table, read_as={"format": "JSON Lines"})


def _records(content: Any, name: str, is_known: KnownName) -> list[Any]:
    if isinstance(content, list):
        return content
    if not isinstance(content, dict):
        raise SixvotesError(f"{name} holds a single value, not a list or an object of items.")
    values = list(content.values())
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):  # pandas' "split"
        titles = [str(title) for title in content["columns"]]
        if all(isinstance(row, list) and len(row) == len(titles) for row in content["data"]):
            return [dict(zip(titles, row, strict=True)) for row in content["data"]]
    lists = {key: rows for key, rows in content.items() if isinstance(rows, list) and rows and type(rows[0]) is dict}
    if len(lists) == 1:
        return next(iter(lists.values()))
    if lists and all(name_key(key) in ("train", "training", "dev", "validation", "test") for key in lists):
        return [{"split": key, **row} if isinstance(row, dict) else row for key, rows in lists.items() for row in rows]
    if len(content) < 1000 and any(is_known(key) for key in content):
        if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
        if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):  # pandas' default
            return [{title: cells[key] for title, cells in content.items()} for key in values[0]]
        return [content]  # JSON Lines with one line
    texts = {value for value in values if isinstance(value, str) and " " in value}
    title = "text" if 2 * len(texts) > len(values) > 2 else "value"  # labels would repeat
    rows = (value if isinstance(value, dict) else {title: value} for value in values)
    return [{KEY_COLUMN: " ".join(key.split()), **row} for key, row in zip(content, rows, strict=True)]


def is_table(source: object) -> bool:
    return hasattr(source, "columns") or hasattr(source, "column_names")


def holds_splits(source: object) -> bool:
    return isinstance(source, Mapping) and any(map(is_table, source.values()))


def plain(cell: Any) -> Any:
    """As JSON would hold it: no arrays, tuples, or pandas' marks for a missing value."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {str(key): plain(part) for key, part in cell.items()}
    if isinstance(cell, list | tuple | set):
        return [plain(part) for part in (sorted(cell, key=str) if isinstance(cell, set) else cell)]
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def read_object(source: Any, is_known: KnownName, name: str) -> dict[str, Table]:
    """A table per split; under an empty name if the source has no splits."""
    if holds_splits(source):
        return {str(split): _table(part, is_known, f"{name}, split {split}") for split, part in source.items()}
    return {"": _table(source, is_known, name)}


def _table(source: Any, is_known: KnownName, name: str) -> Table:
    if isinstance(source, list | tuple | Mapping):
        return json_table(plain(source), name, is_known)
    is_dataset = hasattr(source, "features") and not hasattr(source, "reset_index")
    if is_dataset and not hasattr(source, "__len__"):
        raise SixvotesError(f"{name} is a stream. Make a Dataset of it, or of a part, with Dataset.from_list.")
    if is_dataset and hasattr(source, "to_dict"):
        columns = list(source.to_dict().items())
    elif hasattr(source, "reset_index") and is_table(source):
        kept = [level for level in source.index.names if level is not None and level not in source.columns]
        columns = list((source.reset_index(kept) if kept else source).items())
    elif hasattr(source, "to_pydict"):
        columns = list(source.to_pydict().items())
    else:
        raise SixvotesError(
            f"Data must be a path, a DataFrame, a Dataset, a DatasetDict or a list of dicts, not {name}."
        )
    cells = {str(title).strip(): plain(column) for title, column in columns}
    doubled = [title for title, count in Counter(str(title).strip() for title, _ in columns).items() if count > 1]
    table = Table(name, cells, range(1, len(source) + 1), read_as={"format": type(source).__name__}, doubled=doubled)
    return with_class_names(table, source.features.arrow_schema) if is_dataset else table


def with_class_names(table: Table, schema: Any) -> Table:
    """`datasets` writes a ClassLabel as numbers, and keeps their names in the metadata of the Arrow schema."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # there is none, or another program's
        for title, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and title.strip() in table.columns:
                table.class_names[title.strip()] = list(map(str, feature["names"]))
    for title, listed in table.class_names.items():
        if names := dict(enumerate(listed)):
            table.columns[title] = [  # -1, for an unlabelled row, has no name
                [names.get(index) for index in cell] if isinstance(cell, list) else names.get(cell)
                for cell in table.columns[title]
            ]
    return table
