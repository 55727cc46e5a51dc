"""The syntax of one cell: a missing value, a number, a list or a mapping. Nothing in a cell is evaluated.

A cell is whatever the file's format gave: text, a number, None, or from JSON and Parquet a list or a dict. Planning
(`contents.py`) and reading (`../tally.py`) both parse it with `parse_labels`, so that they split it alike.
"""

import re
import unicodedata
from collections.abc import Container
from typing import Any

from ..reading.table import cell_text, is_blank
from ..tasks import label_key

MAX_CELL_NESTING = 8
MISSING_WORDS = ("", "na", "n/a", "nan", "null", "<na>", "#n/a")
LIST_MARKS = ("|", ";", "\n")  # these stand between labels without a flag. A cell is split at `|` first.

_OPENING = re.compile(r"\s*(?!\(\d+\)$)(?:array|list|c)?[\[({]")  # a spreadsheet may write -1 as (1)
# The group that matches names the kind of token. Commas, spaces and numpy's `dtype=` are in no group, and are skipped.
# `single` and `double` are quoted texts, `bare` is an unquoted one, and `stray` is a quote that is never closed.
_TOKEN = re.compile(
    r"""(?P<open>(?:\b(?:array|list|c))?[\[({])|(?P<close>[\])}])|(?P<colon>:)|dtype=[^)]*|[\s,;]+"""
    r"""|'(?P<single>(?:[^'\\]|\\.)*)'|"(?P<double>(?:[^"\\]|\\.)*)"|(?P<bare>[^\[\](){},;:'"]+)|(?P<stray>.)""",
    re.DOTALL,
)
_COLON = object()  # stands for a colon among parsed entries, where the text ":" could be a label
_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?[eE][+-]0\d")  # as in 1.0 and 1.0e+00
_NUMBER = re.compile(r"\s*-?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d{1,2})?\s*")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class CellError(ValueError):
    """What is wrong with one cell. The caller adds where the cell is."""


def is_missing(cell: Any) -> bool:
    """Tell whether a cell is blank, or says so in words such as `NA`."""
    return is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS)


def in_a_list(cell: Any) -> list[Any]:
    """Return a list as it is, and any other cell, even None, as a list of one entry."""
    return cell if isinstance(cell, list) else [cell]


def label_text(cell: Any) -> str:
    """Return a cell as the text of a label, with one spelling for each number.

    pandas writes 1 as 1.0, numpy as 1.0e+00, and a spreadsheet perhaps as 100%. All become "1". A blank becomes "".
    """
    text = unicodedata.normalize("NFKC", cell_text(cell)).strip()
    if text.endswith("%") and is_number(text[:-1]):
        return cell_text(round(number(text[:-1]) / 100, 9))
    return cell_text(float(text)) if _FLOAT.fullmatch(text) else text


def is_number(cell: Any) -> bool:
    """Tell whether a cell is a number, or spells one with a decimal point or a decimal comma."""
    if isinstance(cell, str):
        return bool(_NUMBER.fullmatch(cell[:400]))
    return type(cell) in (int, float) and abs(cell) < 1e300


def number(cell: Any) -> float:
    """Return the number in a cell, which may have a decimal comma, or raise a `CellError`."""
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        raise CellError(f"{str(cell)[:40]!r} is not a number") from None


def is_fraction(cell: Any) -> bool:
    """Tell whether a cell is a number strictly between 0 and 1, as only a share or a fine rating is."""
    return is_number(cell) and 0 < number(cell) < 1


def unpack(cell: Any) -> Any:
    """Parse a list or a mapping as Python, numpy, R or JSON print it. Any other cell is returned as it is.

    The result is made of lists, dicts, texts and None. Numbers stay text. A broken list raises a `CellError`.
    """
    if not isinstance(cell, str) or not _OPENING.match(cell):
        return cell
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell.translate(_STRAIGHT_QUOTES))  # np.int64(1) becomes 1
    incomplete = f"{cell[:60]!r} is not a complete list; it may have been cut off"
    stack: list[list[Any]] = [[]]  # the entries outside all brackets, and then those of each open bracket
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "open":
            stack.append([])
        elif kind == "close" and len(stack) > 1:
            entries = stack.pop()
            stack[-1].append(_list_or_mapping(entries, is_array=token[0] == ")" and "array(" in text))
        elif kind in ("close", "stray"):
            raise CellError(incomplete)
        elif kind:
            stack[-1].append(_entry(kind, token[kind]))
        if len(stack) > MAX_CELL_NESTING:
            raise CellError("the lists are nested too deeply")
    if len(stack) != 1 or len(stack[0]) != 1:
        raise CellError(incomplete)
    return stack[0][0]


def _entry(kind: str, text: str) -> Any:
    """Return the value of a token that is no bracket. `kind` is the name of its group in `_TOKEN`."""
    if kind == "colon":
        return _COLON
    if kind == "bare":
        return None if text.strip() == "None" else text.strip()
    return re.sub(r"\\(['\"\\])", r"\1", text)


def _list_or_mapping(entries: list[Any], is_array: bool) -> Any:
    """Return the entries between two brackets as a list, or as a dict if they run key, colon, value.

    `is_array` says that the brackets may be those of numpy's `array([...])`, which add no level to the list inside.
    """
    if _COLON not in entries:
        return entries[0] if is_array and list(map(type, entries)) == [list] else entries
    values = entries[2::3]
    if entries[1::3] != [_COLON] * len(values) or len(entries) % 3 or _COLON in values:
        raise CellError("a key has no value")
    return dict(zip(map(str, entries[::3]), values, strict=True))


def looks_like_list(cell: Any) -> bool:
    """Tell whether a cell opens with a bracket or has one of `LIST_MARKS`. A real list or dict is printed with one."""
    text = str(cell).strip()
    return bool(_OPENING.match(text)) or any(mark in text for mark in LIST_MARKS)


def parse_labels(cell: Any, separator: str = "", known: Container[str] = (), depth: int = 0) -> Any:
    """Return what a cell of labels says: None if it is missing, a label, or a list or a dict of such values.

    `A;B|C` becomes [["A", "B"], "C"]. Labels and keys are always text, and `Ballots` stay `Ballots`.

    Args:
        cell: The cell, or a part of one.
        separator: A further mark between labels, besides `LIST_MARKS`, or "" for no further one. Under the word `none`,
            no mark at all splits a cell.
        known: The `label_key` of labels that stay as they are, even if they contain a mark or read like `NA`.
        depth: How deep in the cell this part lies.
    """
    if depth > MAX_CELL_NESTING:
        raise CellError("the lists are nested too deeply")
    if isinstance(cell, str) and label_key(cell) in known:
        return cell
    if is_missing(cell):
        return None
    cell = unpack(cell)
    if isinstance(cell, str) and separator != "none":
        cell = _split(cell.strip(), separator)
    if isinstance(cell, dict):
        return {label_text(key): parse_labels(part, separator, known, depth + 1) for key, part in cell.items()}
    if isinstance(cell, list):
        return type(cell)(parse_labels(part, separator, known, depth + 1) for part in cell)
    return label_text(cell)


def _split(text: str, separator: str) -> str | list[str]:
    """Split a text at the first kind of mark that it has. A text without any is returned as it is."""
    for mark in (*LIST_MARKS, separator):
        if mark and mark in text:
            return text.split(mark)
    return text
