"""Which of a table's rows are one post, and each post's id, text, language and split."""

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

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_UNIT = re.compile(r"""[-%]|[(\[][^'"\[\]()]*[)\]]""")
_FULL_WIDTH = {0xFF10 + digit: str(digit) for digit in range(10)}  # as an East Asian keyboard types digits
_LANGUAGES = {"english": "en", "spanish": "es", "español": "es", "inglés": "en"}


@dataclass
class Items:
    """A table whose rows are gathered into items, which are its different posts. Methods give an entry per item."""

    table: Table
    roles: Roles
    row_ids: list[str] = field(default_factory=list)  # empty if the table has no ids
    rows: list[list[int]] | None = None  # each item's rows; None if each row is an item

    def __len__(self) -> int:
        return len(self.rows or self.table)

    def rows_of(self, item: int) -> list[int]:
        return self.rows[item] if self.rows else [item]

    def first(self, cells: list[Any]) -> list[Any]:
        """Of a cell for each row, keep the first of each item."""
        if self.rows is None:
            return cells
        return [cells[rows[0]] for rows in self.rows]

    def place(self, item: int) -> str:
        row = self.rows_of(item)[0]
        return self.table.place(row) + (f" (id {self.row_ids[row][:40]})" if self.row_ids else "")

    def ids(self) -> list[str]:
        """Items of a table without ids are numbered from 1."""
        return self.first(self.row_ids) if self.row_ids else list(map(str, range(1, len(self) + 1)))

    def texts(self) -> list[str]:
        return list(map(encodable, self.first(_texts(self.table, self.roles.text, " "))))

    def contexts(self) -> list[Mapping[str, str]]:
        columns = [self.first(_texts(self.table, title, "\n")) for title in self.roles.context.values()]
        return [dict(zip(self.roles.context, map(encodable, row), strict=True)) for row in zip(*columns, strict=True)]

    def together(self) -> list[tuple[str, ...]]:
        """Return each item's values in the column of --keep_together."""
        if self.table.together is None:
            return []
        cells = self.table.together[1]
        groups = []
        for item in range(len(self)):
            values = {label_text(cells[row]) for row in self.rows_of(item) if not is_missing(cells[row])}
            groups.append(tuple(sorted(values)))
        return groups

    def languages(self) -> list[str]:
        spelt = (text.strip().lower() for text in self.first(_texts(self.table, self.roles.language)))
        return [_LANGUAGES.get(language, language) for language in spelt]

    def split_names(self) -> list[str]:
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
    """Map 1 and 0 to their splits under a title such as `is_test`. Under `is_valid` they may mean something else."""
    if not (match := re.fullmatch(r"(is_|in_|for_)?((train)|test|hold_?out|held_?out)(ing)?(_set)?", name_key(title))):
        return {}
    one, zero = ("train", "test") if match[3] else ("test", "train")
    return {"1": one, "true": one, "0": zero, "false": zero}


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
    if any(cell in ("Total", "TOTAL", "Sum") for cell in last_row[:2]) and any(map(is_number, last_row[1:])):
        raise SixvotesError(f"{table.place(-1)} is a row of totals, not a post. Remove it.")
    is_below_header = table.numbers[0] - 1 == table.read_as.get("header_row")
    if len(table) < 3 or not is_below_header or not roles.text:
        return
    text = cell_text(table.columns[roles.text][0])
    units = sum(_is_unit(*map(cell_text, cells[:2])) for cells in table.columns.values())
    if units > bool(_UNIT.fullmatch(text)) and re.fullmatch(rf"|{_UNIT.pattern}|(free.)?text|string", text, re.I):
        raise SixvotesError(f"{table.place(0)} seems to give the columns' units, and is no post. Remove it.")


def _is_unit(cell: str, below: str) -> bool:
    if _UNIT.fullmatch(cell):
        return not _UNIT.fullmatch(below)
    return is_number(below) and not is_number(cell) and not is_missing(cell)


def with_continued_rows_joined(table: Table, roles: Roles, answers: Collection[str] = ()) -> Table:
    """Join a row that has nothing but further context to the post above it. `answers` are the columns of labels."""
    own = {*roles.own_titles, *answers}
    continued = set()
    for row, text in enumerate(table.columns.get(roles.text or "", ())):
        if row and is_blank(text):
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
    """Rows of one split are one post if they share an id and a text.

    Without ids the text is enough, but only where it is declared that a post may have several rows.
    """
    ids = read_ids(table, roles.id) if roles.id else []
    each_row = Items(table, roles, ids)
    if not roles.rows_are and not repeated(ids):
        return each_row
    texts = _texts(table, roles.text, " ")
    # The same words after other turns are another post.
    contexts = (_texts(table, title, "\n") for title in roles.context.values())
    keys = ids or map("\0".join, zip(texts, *contexts, strict=True))
    items: dict[tuple[str, str, str], list[int]] = {}
    latest: dict[str, tuple[str, str]] = {}  # by key, a split and a text. A post's later rows may leave those out.
    for row, (split, key) in enumerate(zip(each_row.splits(""), keys, strict=True)):
        earlier_split, earlier_text = latest.get(key, ("", ""))
        latest[key] = split or earlier_split, " ".join(texts[row].split()) or earlier_text
        items.setdefault((key, *latest[key]), []).append(row)
    return Items(table, roles, ids, list(items.values()))


def refuse_shared_ids(items: Items) -> None:
    """Posts that share an id could not be told apart in a file of labels or predictions."""
    if not items.rows:
        return
    first_item: dict[tuple[str, str], int] = {}
    for item, key in enumerate(zip(items.splits(""), items.ids(), strict=True)):
        if first_item.setdefault(key, item) != item:
            cause = f"{items.place(item)} has another text than {items.place(first_item[key])}"
            raise AmbiguousError(f"{cause}, so the file has repeated ids", [{"id_column": "none"}])


def counted_rows(items: Items, titles: Sequence[str]) -> tuple[list[list[int]], int]:
    """Return each item's rows that are neither withdrawn nor repeat an answer in these columns, and count repeats."""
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
    """Say whose each row is. Rows of one post with the same voter must repeat each other."""
    table = items.table
    roles = items.roles
    if roles.rows_are == "answers":
        return [_answer_in(table, row, titles) for row in range(len(table))]
    if not roles.rows_are:
        return [""] * len(table)
    return [name or row for row, name in enumerate(_texts(table, roles.annotator))]


def _answer_in(table: Table, row: int, titles: Sequence[str]) -> str:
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
