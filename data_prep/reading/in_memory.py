"""Data that is already in Python: a DataFrame, a `datasets.Dataset`, records, or a mapping of splits to those."""

from collections.abc import Mapping
from typing import Any

from ...errors import SixvotesError
from .json_files import json_table
from .table import KnownName, Table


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
    class_names: dict[str, list[str]] = {}
    if hasattr(source, "features") and not hasattr(source, "__len__"):
        raise SixvotesError(f"{name} is a stream. Make a Dataset of it, or of a part, with Dataset.from_list.")
    if hasattr(source, "features") and hasattr(source, "to_dict"):
        class_names = {title: _class_names(feature) for title, feature in source.features.items()}
        columns = list(with_class_names(source.to_dict(), class_names).items())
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
    titles = [str(title).strip() for title, _ in columns]
    doubled = [title for title in cells if titles.count(title) > 1]
    read_as = {"format": type(source).__name__}
    return Table(name, cells, range(1, len(source) + 1), read_as=read_as, doubled=doubled, class_names=class_names)


def _class_names(feature: Any) -> list[str]:
    return list(getattr(getattr(feature, "feature", feature), "names", ()))


def with_class_names(columns: dict[str, list[Any]], class_names: dict[str, list[str]]) -> dict[str, list[Any]]:
    for title, listed in class_names.items():
        if names := dict(enumerate(listed)):
            columns[title] = [  # -1, for an unlabelled row, has no name
                [names.get(index) for index in cell] if isinstance(cell, list) else names.get(cell)
                for cell in columns[title]
            ]
    return columns
