"""Context that comes in files of its own, such as a description of each meme, joined to the posts by id."""

import logging
from dataclasses import replace
from typing import Any

from ..errors import SixvotesError
from .layouts.columns import find, find_roles, list_columns
from .layouts.items import read_ids
from .options import ReadOptions
from .reading.formats import read_table
from .reading.json_files import KEY_COLUMN
from .reading.table import KnownName, Table

logger = logging.getLogger(__name__)


class ContextFiles:
    def __init__(self, options: ReadOptions, is_known: KnownName) -> None:
        self._ids = ReadOptions(id_column=options.id_column)
        self._by_id: dict[str, dict[str, Any]] = {}
        self._warned: set[tuple[str, str]] = set()
        for path in options.context_file:
            table = read_table(path, ReadOptions(), is_known)
            titles = {name: found[0] for name in options.context if (found := find(table, name))}
            if set(table.columns) == {KEY_COLUMN, "value"} and len(options.context) == 1:  # {"id": "description"}
                titles = {options.context[0]: "value"}
            if not titles:
                raise SixvotesError(f"{path}: name its context with --context_column. {list_columns(table)}")
            for name, title in titles.items():
                cells = self._by_id.setdefault(name, {})
                for key, cell in zip(self._ids_of(table), table.columns[title], strict=True):
                    if cells.setdefault(key, cell) != cell:
                        raise SixvotesError(f"{path} gives the id {key} a second {name}. Keep one.")

    def _ids_of(self, table: Table) -> list[str]:
        if not (column := find_roles(table, self._ids, has_text=False).id):
            raise SixvotesError(f"--context_file is joined by id, but {table.name} has none. {list_columns(table)}")
        return read_ids(table, column)

    def joined_to(self, table: Table) -> Table:
        for name, cells in self._by_id.items():
            if find(table, name):
                raise SixvotesError(f"Both {table.name} and --context_file have {name!r}. Rename it in one of them.")
            ids = self._ids_of(table)
            if (lacking := [key for key in ids if key not in cells]) and (table.name, name) not in self._warned:
                self._warned.add((table.name, name))
                logger.warning("warning: %s has posts with no %s, such as id %s.", table.name, name, lacking[0])
            table = replace(table, columns=table.columns | {name: [cells.get(key) for key in ids]})
        return table
