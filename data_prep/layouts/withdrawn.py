"""Answers that annotation tools export although they are no votes."""

import logging
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ..reading.table import Table, cell_text, name_key
from .columns import named

logger = logging.getLogger(__name__)

_MARKS = {
    "was_cancelled": "true",  # Label Studio
    "skipped": "true",
    "status": "discarded",  # Argilla
    "tainted": "true",  # CrowdFlower
    "assignmentstatus": "rejected",  # Mechanical Turk
    "assignment_status": "rejected",
}


def is_withdrawn(record: dict[str, Any]) -> bool:
    return any(
        cell_text(record[key]).strip().lower() == _MARKS[name_key(key)] for key in record if name_key(key) in _MARKS
    )


def verdict_column(table: Table) -> str | None:
    """Prodigy's, in which an annotator accepts, rejects or ignores the label that they were shown."""
    titles = named(table, ["answer"])
    return next(
        (own for own in titles if set(map(cell_text, table.columns[own])) <= {"accept", "reject", "ignore"}), None
    )


def withdrawn_rows(table: Table, label_columns: Collection[str]) -> set[int]:
    marks = {title: _MARKS[name_key(title)] for title in named(table, list(_MARKS)) if title not in label_columns}
    if verdicts := verdict_column(table):
        marks[verdicts] = "ignore"
    rows: set[int] = set()
    for title, mark in marks.items():
        if found := {row for row, cell in enumerate(table.columns[title]) if cell_text(cell).strip().lower() == mark}:
            logger.info("%s: %d rows whose %s is %s are not counted as votes.", table.name, len(found), title, mark)
            rows |= found
    return rows


def without_rows(table: Table, rows: Collection[int]) -> Table:
    if not 0 < len(rows) < len(table):
        return table
    kept = [row for row in range(len(table)) if row not in rows]
    columns = {title: [cells[row] for row in kept] for title, cells in table.columns.items()}
    return replace(table, columns=columns, numbers=[table.numbers[row] for row in kept])
