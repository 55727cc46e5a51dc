"""Which of a table's rows are one post, and each post's id, text, language and split.

A row is a place in the table. An item is one post, which may have several rows, such as one for each annotator. Items
are numbered in the order of their first rows, and take their id, text and split from that row.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

from ...errors import SixvotesError
from ..options import AmbiguousError
from ..posts import encodable
from ..reading.table import Table, cell_text, is_blank, name_key, split_named_by
from .cell_syntax import is_missing, is_number, label_text
from .offers import annotator_readings
from .plan import Roles

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")  # as a spreadsheet saves a long number: 1.23E+17
_UNIT = re.compile(r"""[-%]|[(\[][^'"\[\]()]*[)\]]""")  # such as -, %, (1-5) or [years]
_FULL_WIDTH = {0xFF10 + digit: str(digit) for digit in range(10)}  # as an East Asian keyboard types digits
_LANGUAGES = {"english": "en", "spanish": "es", "español": "es", "inglés": "en"}


@dataclass
class Items:
    """A table whose rows are gathered into items, which are its different posts. Methods give an entry per item."""

    table: Table
    roles: Roles
    row_ids: list[str] = field(default_factory=list)  # the id of each row; empty if the table has no ids
    rows: list[list[int]] | None = None  # each item's rows; None if each row is an item, which saves building them

    def __len__(self) -> int:
        return len(self.rows or self.table)

    def rows_of(self, item: int) -> list[int]:
        return self.rows[item] if self.rows else [item]

    def first(self, cells: list[Any]) -> list[Any]:
        """Given a cell for each row, return the cell of each item's first row."""
        if self.rows is None:
            return cells
        return [cells[rows[0]] for rows in self.rows]

    def place(self, item: int) -> str:
        """Say where the user finds an item, as in `posts.csv, line 7 (id 12)`."""
        row = self.rows_of(item)[0]
        return self.table.place(row) + (f" (id {self.row_ids[row][:40]})" if self.row_ids else "")

    def ids(self) -> list[str]:
        """Return the ids. The items of a table without ids are numbered from 1."""
        return self.first(self.row_ids) if self.row_ids else list(map(str, range(1, len(self) + 1)))

    def texts(self) -> list[str]:
        return list(map(encodable, self.first(_texts(self.table, self.roles.text, " "))))

    def contexts(self) -> list[Mapping[str, str]]:
        """Return each item's context, by the names that it was asked for. Without any context, the list is empty."""
        columns = [self.first(_texts(self.table, title, "\n")) for title in self.roles.context.values()]
        return [dict(zip(self.roles.context, map(encodable, row), strict=True)) for row in zip(*columns, strict=True)]

    def together(self) -> list[tuple[str, ...]]:
        """Return each item's values in the column of --keep_together. Without that column, the list is empty."""
        if self.table.together is None:
            return []
        _, cells = self.table.together
        groups = []
        for item in range(len(self)):
            values = {label_text(cells[row]) for row in self.rows_of(item) if not is_missing(cells[row])}
            groups.append(tuple(sorted(values)))
        return groups

    def languages(self) -> list[str]:
        spelt = (text.strip().lower() for text in self.first(_texts(self.table, self.roles.language)))
        return [_LANGUAGES.get(language, language) for language in spelt]

    def split_names(self) -> list[str]:
        """Return the splits as their column spells them, such as DEV_EN, or "" for each item if there is no column."""
        return self.first(_texts(self.table, self.roles.split))

    def splits(self, default: str) -> list[str]:
        """Return `train`, `dev` or `test`, or the `default` where the column of splits says nothing."""
        spelt = self.split_names()
        by_tick = split_of_ticks(self.roles.split or "")
        splits = {text: by_tick.get(label_text(text).lower()) or split_named_by(text) for text in set(spelt)}
        # A column with no known split at all, such as fold numbers, is about something else.
        unknown = sorted(text for text in splits if not splits[text] and text.strip())
        if unknown and any(splits.values()):
            cause = (
                f"{self.place(spelt.index(unknown[0]))}: the column {self.roles.split!r} has splits that are not "
                f"train, dev or test: {', '.join(repr(text[:40]) for text in unknown[:5])}. Rename them, or name "
                "another column with --split_column. Under `none`, training may use the rows of every split"
            )
            raise AmbiguousError(cause, [{"split_column": "none"}], self.table)
        return [splits[text] or default for text in spelt]


def split_of_ticks(title: str) -> dict[str, str]:
    """Map the spellings of 1 and 0 to their splits, under a title such as `is_test` or `in_train_set`.

    Any other title gives an empty mapping. That includes `is_valid`, which may mean something else.
    """
    if not re.fullmatch(r"(is_|in_|for_)?(train|test|hold_?out|held_?out)(ing)?(_set)?", name_key(title)):
        return {}
    one, zero = ("train", "test") if "train" in name_key(title) else ("test", "train")
    return {"1": one, "true": one, "0": zero, "false": zero}


def _texts(table: Table, column: str | None, joiner: str | None = None) -> list[str]:
    """Return the text of each row in a column, or "" for each row if the column is None.

    With a `joiner`, a cell may list texts, as a post lists its words and a context its turns.
    """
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
    """Return each row's id as text. One that is empty, or that a spreadsheet has rounded, brings a question."""
    ids = [text.strip().translate(_FULL_WIDTH) for text in _texts(table, column)]
    for row, (text, cell) in enumerate(zip(ids, table.columns[column], strict=True)):
        if not text or not text.isprintable():
            cause = f"{table.place(row)}: the id in {column!r} is empty or unprintable. Fill it in, or number the posts"
            raise AmbiguousError(cause, [{"id_column": "none"}])
        if _ROUNDED.fullmatch(text) or (isinstance(cell, float) and abs(cell) > 2**53):
            cause = f"{table.place(row)}: the id {cell} has lost its last digits, as long numbers do in a spreadsheet"
            raise AmbiguousError(f"{cause}. Export the ids again as text, or number the posts", [{"id_column": "none"}])
    if ids[-1].lower() in ("total", "sum"):
        raise SixvotesError(f"{table.place(-1)} is a row of totals, not a post. Remove it.")
    # A table library turns a column of whole numbers into 12.0 when one cell is empty.
    if all(re.fullmatch(r"\d+\.0", text) for text in ids):
        return [text[:-2] for text in ids]
    return ids


def repeated(ids: list[str]) -> list[str]:
    """List the ids that occur more than once."""
    return [key for key, count in Counter(ids).items() if count > 1]


def refuse_rows_that_are_no_posts(table: Table, roles: Roles) -> None:
    """Stop at a row of totals at the end, or at a row of units below the header."""
    last_row = [cells[-1] for cells in table.columns.values()]
    # The word stands in one of the first two columns, and a number after it.
    if any(cell in ("Total", "TOTAL", "Sum") for cell in last_row[:2]) and any(map(is_number, last_row[1:])):
        raise SixvotesError(f"{table.place(-1)} is a row of totals, not a post. Remove it.")
    is_below_header = table.numbers[0] - 1 == table.read_as.get("header_row")
    if len(table) < 3 or not is_below_header or not roles.text:
        return
    text = cell_text(table.columns[roles.text][0])
    if not re.fullmatch(rf"|{_UNIT.pattern}|(free.)?text|string", text, re.I):
        return  # the first row has a real post
    fewest_units = 2 if _UNIT.fullmatch(text) else 1  # a post such as `[deleted]` is not enough by itself
    if sum(map(_starts_with_unit, table.columns.values())) >= fewest_units:
        raise SixvotesError(f"{table.place(0)} seems to give the columns' units, and is no post. Remove it.")


def _starts_with_unit(cells: list[Any]) -> bool:
    """Tell whether a column's first cell looks like a unit and its second does not, or is a word above a number."""
    first, second = map(cell_text, cells[:2])
    if _UNIT.fullmatch(first):
        return not _UNIT.fullmatch(second)
    return is_number(second) and not is_number(first) and not is_missing(first)


def with_continued_rows_joined(table: Table, roles: Roles, answers: Collection[str] = ()) -> Table:
    """Join each row that only continues the post above it to that post, as spreadsheets have a row for each turn.

    Such a row has no text, id, label or other cell of a post's own. Its context is appended to that above it, and the
    row is dropped and counted in `read_as["continued_rows"]`. `answers` are the titles of the columns of labels.
    """
    own = {*roles.own_titles, *answers}
    continued = set()
    for row, text in enumerate(table.columns[roles.text] if roles.text else ()):
        if row > 0 and is_blank(text):
            filled = {title for title, cells in table.columns.items() if not is_blank(cells[row])}
            if filled and filled.isdisjoint(own):
                continued.add(row)
    if not continued:
        return table
    context = {title: _texts(table, title, "\n") for title in roles.context.values()}
    for turns in context.values():
        for row in sorted(continued, reverse=True):
            turns[row - 1] = f"{turns[row - 1]}\n{turns[row]}".strip("\n")
    joined = replace(table, columns=table.columns | context, read_as=table.read_as | {"continued_rows": len(continued)})
    return joined.take([row for row in range(len(table)) if row not in continued])


def gather_items(table: Table, roles: Roles) -> Items:
    """Gather a table's rows into posts. Rows of one split are one post if they share an id and a text.

    Without ids, the text and the context are enough, but only where `roles.rows_are` declares that a post may have
    several rows. Rows that share an id and differ in their text stay apart: `refuse_shared_ids` refuses those.
    """
    ids = read_ids(table, roles.id) if roles.id else []
    each_row = Items(table, roles, ids)
    if not roles.rows_are and not repeated(ids):
        return each_row
    texts = _texts(table, roles.text, " ")
    # The same words after other turns are another post.
    contexts = (_texts(table, title, "\n") for title in roles.context.values())
    keys = ids or map("\0".join, zip(texts, *contexts, strict=True))
    items: dict[tuple[str, str, str], list[int]] = {}  # the rows, by key, split and text
    # A post's later rows may leave its split blank, and beside an id its text. So each key's latest are carried on.
    latest: dict[str, tuple[str, str]] = {}
    for row, (split, key) in enumerate(zip(each_row.splits(""), keys, strict=True)):
        earlier_split, earlier_text = latest.get(key, ("", ""))
        latest[key] = split or earlier_split, " ".join(texts[row].split()) or earlier_text
        items.setdefault((key, *latest[key]), []).append(row)
    return Items(table, roles, ids, list(items.values()))


def refuse_shared_ids(items: Items) -> None:
    """Ask about different posts of one split with the same id, which a file of labels could not tell apart."""
    if not items.rows:
        return
    first_item: dict[tuple[str, str], int] = {}
    for item, key in enumerate(zip(items.splits(""), items.ids(), strict=True)):
        if first_item.setdefault(key, item) != item:
            cause = f"{items.place(item)} has another text than {items.place(first_item[key])}"
            raise AmbiguousError(f"{cause}, so the file has repeated ids", [{"id_column": "none"}])


def counted_rows(items: Items, titles: Sequence[str]) -> tuple[list[list[int]], int]:
    """Choose the rows whose answers count. `titles` are the columns of labels.

    A row does not count if the tool has withdrawn it. Of one voter's several rows on a post, only the first with an
    answer counts, and different answers bring a question.

    Returns:
        Each item's rows that count, which may be none, and the number of answers that were left out as repeats.
    """
    table = items.table
    voters = _voters(items, titles)
    counted = []
    repeats = 0
    for item in range(len(items)):
        rows = [row for row in items.rows_of(item) if row not in table.withdrawn_rows]
        by_voter: dict[object, list[int]] = {}
        for row in rows:
            by_voter.setdefault(voters[row], []).append(row)
        if len(by_voter) < len(rows):
            answered = [_rows_of_one_answer(items, item, own, titles) for own in by_voter.values()]
            rows = sorted(own[0] for own in answered if own)
            repeats += sum(map(len, answered)) - len(rows)
        counted.append(rows)
    return counted, repeats


def _voters(items: Items, titles: Sequence[str]) -> Sequence[object]:
    """Return a key for each row, which is the same for the rows of one voter."""
    table = items.table
    roles = items.roles
    if roles.rows_are == "answers":  # each different answer stands for a voter
        return [_answer_in(table, row, titles) for row in range(len(table))]
    if not roles.rows_are:  # all rows of a post must agree, as if they were one voter's
        return [""] * len(table)
    # A row without an annotator's name is a voter of its own.
    return [name or row for row, name in enumerate(_texts(table, roles.annotator))]


def _answer_in(table: Table, row: int, titles: Sequence[str]) -> str:
    """Return a text by which a row's answer in these columns can be compared, or "" if it has no answer."""
    cells = [table.columns[title][row] for title in titles]
    return "" if all(map(is_missing, cells)) else str(list(map(label_text, cells))).casefold()


def _rows_of_one_answer(items: Items, item: int, rows: list[int], titles: Sequence[str]) -> list[int]:
    """Return those of one voter's rows that have an answer, which must be the same in all."""
    table = items.table
    roles = items.roles
    answers = [_answer_in(table, row, titles) for row in rows]
    if len(set(answers) - {""}) < 2:
        return list(compress(rows, answers))
    cause = " has several rows with different labels, which could be annotators' votes or all the post's labels"
    if roles.rows_are and roles.annotator:
        cause = f": {table.columns[roles.annotator][rows[0]]!r} votes on this post twice, differently"
    readings = annotator_readings(table, items.rows or [], [*roles.titles, *titles])
    raise AmbiguousError(f"{items.place(item)}{cause}. --annotator_column says who votes", readings, table)
