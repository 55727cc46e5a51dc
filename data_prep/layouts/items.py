"""Which of a table's rows are one post, and each post's id, text, language and split."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import SixvotesError
from ..corpus import Corpus
from ..options import AmbiguousError, Flags, ReadOptions
from ..posts import encodable
from ..reading.table import Table, cell_text
from .cells import is_missing, is_number, label_text
from .columns import ROLES, Roles, find_roles, require_column, split_named_by

RARELY = 0.05  # of the posts that have several rows
FEWEST_REPEATED_TEXTS = 5  # to take a file without ids for one with a row per vote
_BETWEEN_NAMES = re.compile(r"[|;]|,(?=\S)")  # in a cell that lists annotators, unlike in "Ruiz, Ana"
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_LANGUAGES = {"english": "en", "spanish": "es", "español": "es", "inglés": "en"}


@dataclass
class Items:
    table: Table
    roles: Roles
    row_ids: list[str] = field(default_factory=list)  # empty if the table has no ids
    rows: list[list[int]] | None = None  # each item's rows; None if each row is an item
    by_annotator: bool = False  # items have several rows, each of another annotator
    counted_rows: list[list[int]] | None = None  # those rows whose answers count, if some do not

    def __len__(self) -> int:
        return len(self.rows or self.table)

    def rows_of(self, item: int) -> list[int]:
        return self.rows[item] if self.rows else [item]

    def first(self, cells: list[Any]) -> list[Any]:
        return cells if self.rows is None else [cells[rows[0]] for rows in self.rows]

    def place(self, item: int) -> str:
        row = self.rows_of(item)[0]
        known_as = f" (id {cell_text(self.table.columns[self.roles.id][row])[:40]})" if self.roles.id else ""
        return self.table.place(row) + known_as

    def ids(self) -> list[str]:
        """Items of a table without ids are numbered from 1."""
        return self.first(self.row_ids) if self.row_ids else [str(number + 1) for number in range(len(self))]

    def texts(self) -> list[str]:
        return list(map(encodable, self.first(_texts(self.table, self.roles.text, " "))))

    def contexts(self) -> list[Mapping[str, str]]:
        columns = {name: self.first(_texts(self.table, title, "\n")) for name, title in self.roles.context.items()}
        return [dict(zip(columns, map(encodable, row), strict=True)) for row in zip(*columns.values(), strict=True)]

    def together(self) -> list[tuple[str, ...]]:
        if self.table.together is None:
            return []
        values = ["" if is_missing(cell) else label_text(cell) for cell in self.table.together[1]]
        return [tuple(sorted({values[row] for row in self.rows_of(item)} - {""})) for item in range(len(self))]

    def languages(self) -> list[str]:
        spelt = (text.strip().lower() for text in self.first(_texts(self.table, self.roles.language)))
        return [_LANGUAGES.get(language, language) for language in spelt]

    def split_names(self) -> list[str]:
        return self.first(_texts(self.table, self.roles.split))

    def splits(self, default: str) -> list[str]:
        spelt = self.split_names()
        splits = {text: split_named_by(text) for text in set(spelt)}
        # A column with no known split at all, such as fold numbers, is about something else.
        if any(splits.values()) and (strays := {text for text in splits if text.strip() and not splits[text]}):
            item = next(item for item, text in enumerate(spelt) if text in strays)
            raise SixvotesError(f"{self.place(item)}: the split {spelt[item][:40]!r} is not train, dev or test.")
        return [splits[text] or default for text in spelt]


def _texts(table: Table, column: str | None, joiner: str | None = None) -> list[str]:
    """Return a column as text. With a `joiner`, a cell may list texts, as a post its words and a context its turns."""
    if column is None:
        return [""] * len(table)
    texts = []
    for row, cell in enumerate(table.columns[column]):
        if joiner and isinstance(cell, list) and set(map(type, cell)) <= {str}:
            cell = joiner.join(filter(str.strip, cell))
        if isinstance(cell, list | dict | bytes):
            raise SixvotesError(f"{table.place(row)}: {column!r} holds a {type(cell).__name__}, not text.")
        texts.append(cell_text(cell))
    return texts


def read_ids(table: Table, column: str) -> list[str]:
    ids = [text.strip() for text in _texts(table, column)]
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
    each_row, by_annotator = Items(table, roles, ids), _has_row_per_annotator(table, roles, ids)
    if not (by_annotator or roles.row_mode or repeated(ids)):
        return each_row
    texts = _texts(table, roles.text, " ")
    # The same words after other turns are another post.
    contexts = (_texts(table, title, "\n") for title in roles.context.values())
    posts = list(map("\0".join, zip(texts, *contexts, strict=True)))
    ids_number_votes = by_annotator and roles.text and not repeated(ids) and 2 * len(set(posts)) <= len(posts)
    keys = posts if ids_number_votes or not ids else ids
    items: dict[tuple[str, str, str], list[int]] = {}
    latest: dict[str, tuple[str, str]] = {}  # by key, a split and a text. A post's later rows may leave those out.
    for row, (split, key) in enumerate(zip(each_row.splits(""), keys, strict=True)):
        earlier_split, earlier_text = latest.get(key, ("", ""))
        latest[key] = split or earlier_split, " ".join(texts[row].split()) or earlier_text
        items.setdefault((key, *latest[key]), []).append(row)
    return Items(table, roles, ids, list(items.values()), by_annotator) if len(items) < len(table) else each_row


def items_to_label(table: Table, options: ReadOptions, has_text: bool) -> Items:
    """Gather a table's items, and refuse what would spoil their labels."""
    last_row = [cells[-1] for cells in table.columns.values()]
    if any(cell in ("Total", "TOTAL", "Sum") for cell in last_row[:2]) and any(map(is_number, last_row[1:])):
        raise SixvotesError(f"{table.place(-1)} is a row of totals, not a post. Remove it.")
    if options.keep_together and has_text and not table.together:
        require_column(table, options.keep_together, "--keep_together")
    items = gather_items(table, find_roles(table, options, has_text))
    ids = items.ids()
    # Posts that share an id could not be told apart in a file of labels or predictions.
    first_item: dict[tuple[str, str], int] = {}
    for item, key in enumerate(zip(items.splits(""), ids, strict=True) if repeated(ids) else ()):
        if first_item.setdefault(key, item) != item:
            cause = f"{items.place(item)} has another text than {items.place(first_item[key])}"
            raise AmbiguousError(f"{cause}, so the file has repeated ids", [{"id_column": "none"}])
    return _with_label_sets(items) if items.rows and items.roles.row_mode == "none" else items


def _with_label_sets(items: Items) -> Items:
    """Under `--annotator_column none`, a post's rows list its labels. Its first row gets them all."""
    columns = dict(items.table.columns)
    roles = [*(getattr(items.roles, role) for role in ROLES), *items.roles.context.values()]
    for title in (title for title in columns if title not in roles):
        columns[title] = cells = list(columns[title])
        for rows in (rows for rows in items.rows or () if rows[1:]):
            labels = list({label_text(cells[row]): cells[row] for row in rows if not is_missing(cells[row])}.values())
            for row in rows:
                cells[row] = labels if labels[1:] else next(iter(labels), None)
    return replace(items, table=replace(items.table, columns=columns))


def with_counted_rows(items: Items, titles: Sequence[str]) -> tuple[Items, int]:
    """Leave out the rows that are withdrawn or say nothing new in these columns. Also return how many repeat."""
    table, annotator = items.table, items.roles.annotator
    counted, repeats, contradicted = [], 0, []
    for item in range(len(items)):
        rows = [row for row in items.rows_of(item) if row not in table.withdrawn_rows]
        if not items.by_annotator:
            voters = [""] * len(rows)
        else:
            voters = [cell_text(annotator and table.columns[annotator][row]).strip() or f"\0{row}" for row in rows]
        if len(set(voters)) == len(rows):
            counted.append(rows)
            continue
        answers: dict[str, dict[tuple[str, ...], int]] = {}  # by voter, the first row of each different answer
        for voter, row in zip(voters, rows, strict=True):
            cells = [table.columns[title][row] for title in titles]
            if not all(map(is_missing, cells)):
                answer = tuple(label_text(cell).casefold() for cell in cells)
                repeats += answers.setdefault(voter, {}).setdefault(answer, row) != row
        counted.append(sorted(row for given in answers.values() for row in given.values()))
        contradicted += [(item, voter) for voter, given in answers.items() if len(given) > 1]
    # Where a post's rows nearly always have the same label, the few that differ are counted as a split vote.
    tolerated = 0 if items.by_annotator else RARELY * sum(len(rows) > 1 for rows in items.rows or ())
    if len(contradicted) > tolerated:
        item, voter = contradicted[0]
        cause = " has several rows with different labels, which could be annotators' votes or all the post's labels"
        if items.by_annotator:
            cause = f": {voter!r} votes on this post twice, differently"
        readings: list[Flags] = [{"annotator_column": name} for name in [*_possible_annotators(items), "rows", "none"]]
        raise AmbiguousError(items.place(item) + cause, readings)
    return replace(items, counted_rows=counted), repeats


def _possible_annotators(items: Items) -> list[str]:
    """Return the columns whose values recur, but never within one post's rows."""
    titles = []
    posts = [rows for rows in items.rows or () if len(rows) > 1]
    for title, cells in items.table.columns.items():
        names = list(map(cell_text, cells))
        differs_within_posts = all(len({names[row] for row in rows}) == len(rows) for rows in posts)
        if differs_within_posts and len(set(names)) < len(names) and title != items.roles.annotator:
            titles.append(title)
    return titles


def refuse_possible_votes(items: Items, corpus: Corpus, options: ReadOptions) -> None:
    """Without ids, each row is a post. But if most texts recur, a column with an unusual name may name annotators."""
    roles = items.roles
    if roles.id or roles.annotator or not (roles.text and corpus.gold) or options.id_column or options.annotator_column:
        return
    by_text = gather_items(items.table, replace(roles, row_mode="rows"))
    recurring = sum(len(rows) > 1 for rows in by_text.rows or ())
    if recurring < FEWEST_REPEATED_TEXTS or 2 * recurring <= len(by_text):
        return
    titles = _possible_annotators(by_text)
    if set(titles) - set(corpus.files[0]["columns"].values()):
        cause = f"{items.table.name} has no ids, and most of its texts stand in several rows, as with a row per vote"
        readings: list[Flags] = [{"annotator_column": name} for name in [*titles, "rows", "none"]]
        raise AmbiguousError(cause, [*readings, {"id_column": "none"}])
