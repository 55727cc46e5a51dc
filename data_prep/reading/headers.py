"""Which row of a file is its header, if any is."""

import re
from collections.abc import Sequence
from typing import Any

from ...errors import SixvotesError
from .table import MAX_COLUMNS, KnownName, NumberedRow, cell_text, is_blank, name_key

HEADER_SEARCH_ROWS = 50
_VALUE = re.compile(r"-?[\d.]+|yes|no|true|false", re.I)


def _filled(row: Sequence[Any]) -> list[str]:
    return [cell_text(cell).strip() for cell in row[:MAX_COLUMNS] if not is_blank(cell)]


def _known(names: list[str], is_known: KnownName) -> int:
    return len({name_key(name) for name in names if len(name) < 200 and is_known(name)})


def find_header(rows: Sequence[Sequence[Any]], is_known: KnownName) -> tuple[int, int, int]:
    """The likeliest header's known names, its width and its index. Titles above it have fewer of both."""
    best = (0, 0, 0)
    for index, names in enumerate(map(_filled, rows[:HEADER_SEARCH_ROWS])):
        known = _known(names, is_known)
        if known > best[0] or (len(names) > 1 >= best[1] and known == best[0]) or not best[1]:
            best = (known, len(names), index)
    return best


def header_of(top: Sequence[NumberedRow], is_known: KnownName, name: str, is_flagged: bool) -> NumberedRow:
    """For a file without a header, names for its columns, under the row number 0."""
    if len(top) > 2 and any(cell_text(cell).startswith('{"ImportId"') for cell in top[2][1]):  # Qualtrics
        return top[0]
    known, width, index = find_header([row for _, row in top], is_known)
    rows = [names for _, row in top if len(names := _filled(row)) >= width]
    above = sum(len(_filled(row)) >= width for _, row in top[:index])
    if known == width == 1 and above and _filled(top[index - 1][1]) and not is_flagged:
        raise SixvotesError(
            f"{name}: row {top[index][0]} could be a header under a title, or a post. Pass --text_column "
            f"{rows[above][0]} if it is the header, or --separator none if there is a post per line."
        )
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    if known > 1 or width < 2 or not (above or _is_data(columns, known)):
        return top[index]
    numbered = [f"column_{place + 1}" for place in range(width)]
    roles = [_role(cells, place) for place, cells in enumerate(columns)]
    return 0, roles if len(set(roles) - {""}) == width and not any(map(is_known, numbered)) else numbered


def _is_data(columns: list[tuple[str, ...]], known: int) -> bool:
    """Whether the first row is like those below it."""
    first = [cells[0] for cells in columns]
    if first == list(map(str, range(len(first)))):  # pandas' names for unnamed columns
        return False
    recurring = [cells[0] for cells in columns if cells[0] in cells[1:]]
    if any(map(_VALUE.fullmatch, recurring)) and (not known or len(first) == 2 or first[0].isdigit()):
        return True
    has_numbers = any(all(map(_VALUE.fullmatch, cells)) for cells in columns if cells[1:])
    return not known and (has_numbers or (bool(recurring) and bool(re.search(r"\d| .* ", "\n".join(first)))))


def _role(cells: tuple[str, ...], place: int) -> str:
    if 2 * len(set(cells)) > len(cells) and 2 * sum(" " in cell for cell in cells) >= len(cells):
        return "text"
    if len(set(cells)) == len(cells) and not place:
        return "id"
    return "label" if len(set(cells)) < len(cells) else ""
