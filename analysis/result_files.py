"""A table of results as CSV and as Markdown. Names and notes are escaped, so that none acts as a formula or markup."""

import csv
import io
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from ..files import markdown_text, spreadsheet_text


def _csv_cell(cell: str | float | None) -> str | float | None:
    return spreadsheet_text(cell) if isinstance(cell, str) else cell


def csv_table(rows: Iterable[Sequence[str | float | None]]) -> str:
    """Return the text of a CSV file. The first row is the header, and None is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(map(_csv_cell, row))
    return text.getvalue()


def markdown_table(rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> str:
    """Return a table whose first row is the header, and under it a paragraph for each note."""
    escaped = [list(map(markdown_text, row)) for row in rows]
    table = tabulate(escaped, "firstrow", "github", disable_numparse=True)
    return "\n\n".join([table, *map(markdown_text, notes)]) + "\n"


def mean_and_std_text(mean: float | None, std: float | None) -> str:
    """Write `0.567 ± 0.012`, only the mean if there is no deviation, or "" without either. `latex.py` parses this."""
    return " ± ".join(f"{figure:.3f}" for figure in (mean, std) if figure is not None)
