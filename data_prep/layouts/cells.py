"""Lists and mappings that were written into a cell as text. Nothing here is evaluated."""

import re
import unicodedata
from typing import Any

from ..reading.table import cell_text, is_blank

MAX_CELL_NESTING = 8
MISSING_WORDS = ("", "na", "n/a", "nan", "null", "<na>", "#n/a")

_TOKEN = re.compile(
    r"""(?P<open>(?:\b(?:array|list|c))?[\[({])|(?P<close>[\])}])|(?P<colon>:)|dtype=[^)]*|[\s,;]+"""
    r"""|'(?P<single>(?:[^'\\]|\\.)*)'|"(?P<double>(?:[^"\\]|\\.)*)"|(?P<bare>[^\[\](){},;:'"]+)|(?P<stray>.)""",
    re.DOTALL,
)
_FLOAT = re.compile(r"-?\d{1,15}\.0+|-?\d(\.\d+)?[eE][+-]0\d")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class Ballots(list[Any]):
    """Cells known to be one per annotator. An empty one holds no vote."""

    __slots__ = ()


class CellError(ValueError):
    """What is wrong with one cell. The caller adds where it is."""


def unpack(cell: Any) -> Any:
    """A list or mapping written as Python, numpy, R or JSON print it; any other cell as it is."""
    if not isinstance(cell, str) or not re.match(r"\s*(?:array|list|c)?[\[({]", cell):
        return cell
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", cell.translate(_STRAIGHT_QUOTES))
    stack: list[list[Any]] = [[]]
    is_mapping = [False]
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        if kind == "open":
            if len(stack) > MAX_CELL_NESTING:
                raise CellError(f"lists are nested more than {MAX_CELL_NESTING} deep")
            stack.append([])
            is_mapping.append(False)
        elif kind == "close" and len(stack) > 1:
            parts = stack.pop()
            closes_array = token[0] == ")" and "array(" in text
            stack[-1].append(_as_mapping(parts, cell) if is_mapping.pop() else _as_list(parts, closes_array))
        elif kind == "colon":
            is_mapping[-1] = True
        elif kind in ("single", "double", "bare"):
            stack[-1].append(_scalar(token[kind], is_quoted=kind != "bare"))
        elif kind is not None:
            stack.append([])
            break
    if len(stack) != 1 or len(stack[0]) != 1:
        raise CellError(f"{cell[:60]!r} is not a complete list; it may have been cut off")
    return stack[0][0]


def _as_mapping(parts: list[Any], cell: str) -> dict[str, Any]:
    if len(parts) % 2:
        raise CellError(f"{cell[:60]!r} has a key without a value")
    return dict(zip(map(str, parts[::2]), parts[1::2], strict=True))


def _as_list(parts: list[Any], closes_array: bool) -> Any:
    """numpy prints a list inside the brackets of `array(...)`."""
    return parts[0] if closes_array and len(parts) == 1 and isinstance(parts[0], list) else parts


def _scalar(text: str, is_quoted: bool) -> str | None:
    if is_quoted:
        return re.sub(r"\\(['\"\\])", r"\1", text)
    return None if text.strip() == "None" else text.strip()


def is_missing(cell: Any) -> bool:
    return is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS)


def label_text(cell: Any) -> str:
    """pandas writes the rating 1 as 1.0, and numpy as 1.0e+00."""
    text = unicodedata.normalize("NFKC", cell_text(cell)).strip()
    is_whole = text[-1:].isdigit() and _FLOAT.fullmatch(text) and float(text).is_integer()
    return str(int(float(text))) if is_whole else text


def number(cell: Any) -> float:
    """A count or a share, with a decimal point or a decimal comma."""
    try:
        if isinstance(cell, bool | list | dict):
            raise ValueError
        return float(cell if isinstance(cell, int | float) else cell_text(cell).replace(",", "."))
    except (ValueError, OverflowError):
        raise CellError(f"{str(cell)[:40]!r} is not a number") from None


def is_number(cell: Any) -> bool:
    return (type(cell) in (int, float) and abs(cell) < 1e300) or (
        isinstance(cell, str) and bool(re.fullmatch(r"\s*-?\d+(\.\d*)?([eE][+-]?\d+)?\s*", cell))
    )


def is_share(label: str) -> bool:
    try:
        return 0 <= number(label) <= 1
    except CellError:
        return False
