"""A table's posts: ids, texts, languages and splits, with an annotator's rows gathered into items."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...errors import SixvotesError
from ..posts import encodable
from ..reading.table import Table, cell_text
from .cells import is_missing, is_number, label_text
from .columns import AmbiguousError, Roles, split_named_by

_BETWEEN_NAMES = re.compile(r"[|;]|,(?=\S)")  # in a cell that lists annotators, unlike in "Ruiz, Ana"
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_LANGUAGES = {"english": "en", "spanish": "es", "español": "es", "inglés": "en"}


@dataclass
class Items:
    table: Table
    roles: Roles
    rows: list[list[int]] | None  # each item's rows; None if each row is an item
    by_annotator: bool = False  # each of an item's rows is another annotator's
    counted_rows: list[list[int]] | None = None  # those rows whose answers count, if some do not

    def __len__(self) -> int:
        return len(self.rows or self.table)

    def first(self, cells: list[Any]) -> list[Any]:
        return cells if self.rows is None else [cells[rows[0]] for rows in self.rows]

    def place(self, item: int) -> str:
        row = item if self.rows is None else self.rows[item][0]
        known_as = f" (id {cell_text(self.table.columns[self.roles.id][row])[:40]})" if self.roles.id else ""
        return self.table.place(row) + known_as

    def ids(self) -> list[str]:
        """Items of a table without ids are numbered from 1."""
        if self.roles.id is None:
            return [str(number + 1) for number in range(len(self))]
        return self.first(read_ids(self.table, self.roles.id))

    def texts(self) -> list[str]:
        return list(map(encodable, self.first(_joined(self.table, self.roles.text, " "))))

    def contexts(self) -> list[Mapping[str, str]]:
        columns = {name: self.first(_joined(self.table, title, "\n")) for name, title in self.roles.context.items()}
        return [dict(zip(columns, map(encodable, row), strict=True)) for row in zip(*columns.values(), strict=True)]

    def together(self) -> list[tuple[str, ...]]:
        if self.table.together is None:
            return []
        values = ["" if is_missing(cell) else label_text(cell) for cell in self.table.together[1]]
        rows_by_item = self.rows or ([row] for row in range(len(values)))
        return [tuple(sorted({values[row] for row in rows} - {""})) for rows in rows_by_item]

    def languages(self) -> list[str]:
        spelt = (text.strip().lower() for text in self.first(_scalars(self.table, self.roles.language)))
        return [_LANGUAGES.get(language, language) for language in spelt]

    def split_names(self) -> list[str]:
        return self.first(_scalars(self.table, self.roles.split))

    def splits(self, default: str) -> list[str]:
        spelt = self.split_names()
        splits = {text: split_named_by(text) if text.strip() else default for text in set(spelt)}
        # A column with no known split at all, such as fold numbers, is about something else.
        strays = [text for text in splits if text.strip() and not splits[text]]
        if strays and any(map(split_named_by, splits)):
            item = next(item for item, text in enumerate(spelt) if text.strip() and not splits[text])
            raise SixvotesError(f"{self.place(item)}: the split {spelt[item][:40]!r} is not train, dev or test.")
        return [splits[text] or default for text in spelt]


def _scalars(table: Table, column: str | None) -> list[str]:
    if column is None:
        return [""] * len(table)
    for row, cell in enumerate(table.columns[column]):
        if isinstance(cell, list | dict | bytes):
            raise SixvotesError(f"{table.place(row)}: {column!r} holds a {type(cell).__name__}, not text.")
    return [cell_text(cell) for cell in table.columns[column]]


def _joined(table: Table, column: str | None, separator: str) -> list[str]:
    """A post may be a list of words, and its context a list of turns."""
    if column is None:
        return [""] * len(table)
    cells = [
        separator.join(filter(str.strip, cell)) if isinstance(cell, list) and set(map(type, cell)) <= {str} else cell
        for cell in table.columns[column]
    ]
    return _scalars(replace(table, columns={column: cells}), column)


def read_ids(table: Table, column: str) -> list[str]:
    ids = [text.strip() for text in _scalars(table, column)]
    for row, (text, cell) in enumerate(zip(ids, table.columns[column], strict=True)):
        if not text or not text.isprintable():
            raise SixvotesError(f"{table.place(row)}: the id in {column!r} is empty or unprintable.")
        if _ROUNDED.fullmatch(text) or (isinstance(cell, float) and abs(cell) > 2**53):
            raise SixvotesError(
                f"{table.place(row)}: the id {cell} has lost its last digits, as long numbers do in a spreadsheet. "
                "Export the ids again as text."
            )
    if ids[-1].lower() in ("total", "sum"):
        raise SixvotesError(f"{table.place(-1)} is a row of totals, not a post. Remove it.")
    # A table library turns a column of whole numbers into 12.0 when one cell is empty.
    return [text[:-2] for text in ids] if all(re.fullmatch(r"\d+\.0", text) for text in ids) else ids


def repeated(ids: list[str]) -> list[str]:
    return [] if len(set(ids)) == len(ids) else [key for key, count in Counter(ids).items() if count > 1]


def _has_row_per_annotator(table: Table, roles: Roles, ids: list[str]) -> bool:
    if roles.annotator is None:
        return roles.row_mode == "rows"
    names = table.columns[roles.annotator]
    if any(isinstance(name, list) for name in names):
        return False
    return bool(repeated(ids)) or not any(isinstance(name, str) and _BETWEEN_NAMES.search(name) for name in names)


def gather_items(table: Table, roles: Roles) -> Items:
    """Rows of one split are one post if they share an id and a text.

    Without ids the text is enough, but only where it is known that a post may have several rows.
    """
    ids = read_ids(table, roles.id) if roles.id else []
    by_annotator = _has_row_per_annotator(table, roles, ids)
    if not (by_annotator or roles.row_mode or repeated(ids)):
        return Items(table, roles, None)
    texts = _joined(table, roles.text, " ")
    # The same words after other turns are another post.
    contexts = (_joined(table, title, "\n") for title in roles.context.values())
    posts = list(map("\0".join, zip(texts, *contexts, strict=True)))
    ids_number_votes = by_annotator and roles.text and not repeated(ids) and 2 * len(set(posts)) <= len(posts)
    keys = posts if ids_number_votes or not ids else ids
    items: dict[tuple[str, str, str], list[int]] = {}
    latest: dict[str, tuple[str, str]] = {}  # by key, a split and a text. A post's later rows may leave those out.
    for row, (split, key) in enumerate(zip(Items(table, roles, None).splits(""), keys, strict=True)):
        earlier_split, earlier_text = latest.get(key, ("", ""))
        latest[key] = split or earlier_split, " ".join(texts[row].split()) or earlier_text
        items.setdefault((key, *latest[key]), []).append(row)
    return Items(table, roles, list(items.values()) if len(items) < len(table) else None, by_annotator)


def refuse_row_of_totals(table: Table) -> None:
    last_row = [cells[-1] for cells in table.columns.values()]
    if any(cell in ("Total", "TOTAL", "Sum") for cell in last_row[:2]) and any(map(is_number, last_row[1:])):
        raise SixvotesError(f"{table.place(-1)} is a row of totals, not a post. Remove it.")


def refuse_colliding_ids(items: Items) -> None:
    """Posts that share an id could not be told apart in a file of labels or predictions."""
    if not repeated(ids := items.ids()):
        return
    first_item: dict[tuple[str, str], int] = {}
    for item, key in enumerate(zip(items.splits(""), ids, strict=True)):
        if first_item.setdefault(key, item) != item:
            cause = f"{items.place(item)} has another text than {items.place(first_item[key])}"
            raise AmbiguousError(f"{cause}, so the file has repeated ids", [{"id_column": "none"}])
