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
from .table import INDEX_COLUMN, KEY_COLUMN, KnownName, Table, in_pieces, name_key, table_from_records

_AFTER_ITEM = re.compile(r"\s*(?:(,)\s*|\]\s*\Z)")


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        keys = _repeated([key for key, _ in pairs])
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
        numbers, items = zip(*piece, strict=True)
        table = table_from_records(name, items, numbers, "item")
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
    wrapped = _wrapped_records(content)
    if wrapped is not None:
        return wrapped
    if len(content) < 1000 and any(map(is_known, content)):
        return _from_columns(content)
    texts = {value for value in content.values() if isinstance(value, str) and " " in value}
    title = "text" if 2 * len(texts) > len(content) > 2 else "value"  # labels would repeat
    records = []
    for key, value in content.items():
        fields = value if isinstance(value, dict) else {title: value}
        records.append({KEY_COLUMN: " ".join(key.split()), **fields})
    return records


def _wrapped_records(content: dict[str, Any]) -> list[Any] | None:
    """Find records under one key, under a key for each split, or in pandas' `split` layout."""
    titles = content.get("columns")
    rows = content.get("data")
    if isinstance(titles, list) and _are_lists(rows, len(titles)):
        return [dict(zip(map(str, titles), row, strict=True)) for row in content["data"]]
    lists = {
        key: rows for key, rows in content.items() if isinstance(rows, list) and list(map(type, rows[:1])) == [dict]
    }
    if len(lists) == 1:
        return next(iter(lists.values()))
    if not lists or not set(map(name_key, lists)) <= {"train", "training", "dev", "validation", "test"}:
        return None
    records = []
    for split, rows in lists.items():
        records += [{"split": split, **row} if isinstance(row, dict) else row for row in rows]
    return records


def _are_lists(values: Any, length: int) -> bool:
    return isinstance(values, list) and all(isinstance(value, list) and len(value) == length for value in values)


def _from_columns(content: dict[str, Any]) -> list[Any]:
    """Read an object whose keys are titles: of lists, of pandas' default layout, or of one line of JSON Lines."""
    values = list(content.values())
    if isinstance(values[0], list) and _are_lists(values, len(values[0])):
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    if not all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return [content]
    records = []
    for key in values[0]:
        records.append({title: cells[key] for title, cells in content.items()} | {INDEX_COLUMN: key})
    return records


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
        return list(map(plain, sorted(cell, key=str) if isinstance(cell, set) else cell))
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def read_object(source: Any, is_known: KnownName, name: str) -> dict[str, Table]:
    """A table per split; under an empty name if the source has no splits."""
    if holds_splits(source):
        return {str(split): _table(part, is_known, f"{name}, split {split}") for split, part in source.items()}
    return {"": _table(source, is_known, name)}


def _columns_of(source: Any, name: str) -> list[tuple[Any, Any]]:
    """Return the title and the cells of each column of a DataFrame, a Dataset or an Arrow table."""
    if hasattr(source, "reset_index") and is_table(source):
        kept = [level for level in source.index.names if level is not None and level not in source.columns]
        return list((source.reset_index(kept) if kept else source).items())
    if hasattr(source, "features") and not hasattr(source, "__len__"):
        raise SixvotesError(f"{name} is a stream. Make a Dataset of it, or of a part, with Dataset.from_list.")
    if hasattr(source, "features") and hasattr(source, "to_dict"):
        return list(source.to_dict().items())
    if hasattr(source, "to_pydict"):
        return list(source.to_pydict().items())
    raise SixvotesError(f"Data must be a path, a DataFrame, a Dataset, a DatasetDict or a list of dicts, not {name}.")


def _table(source: Any, is_known: KnownName, name: str) -> Table:
    if isinstance(source, list | tuple | Mapping):
        return json_table(plain(source), name, is_known)
    columns = [(str(title).strip(), plain(cells)) for title, cells in _columns_of(source, name)]
    doubled = _repeated([title for title, _ in columns])
    read_as = {"format": type(source).__name__}
    table = Table(name, dict(columns), range(1, len(source) + 1), read_as=read_as, doubled=doubled)
    is_dataset = hasattr(source, "features") and not hasattr(source, "reset_index")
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
                list(map(names.get, cell)) if isinstance(cell, list) else names.get(cell)
                for cell in table.columns[title]
            ]
    return table
