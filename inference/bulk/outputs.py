"""Rows of predictions as JSON Lines, CSV or Parquet."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from ...data_prep.reading.table import in_pieces
from ...files import spreadsheet_text, to_json
from .job import Row

MARKS = ("empty", "truncated")
ROW_GROUP = 4096


def flat(row: Row) -> dict[str, Any]:
    """`TASK_label`, `TASK_score_LABEL`, `TASK_votes_K`, `TASK_disagreement` and `TASK_group_NAME`."""
    cells = {"id": row["id"], **{mark: row.get(mark) is True for mark in MARKS}}
    for task, answer in row.items():
        if isinstance(answer, dict):
            cells[f"{task}_label"] = answer["label"]
            cells |= {f"{task}_score_{label}": score for label, score in answer["scores"].items()}
            cells |= {f"{task}_votes_{count}": chance for count, chance in enumerate(answer.get("votes", ()))}
            if "disagreement" in answer:
                cells[f"{task}_disagreement"] = answer["disagreement"]
            cells |= {f"{task}_group_{group}": chance for group, chance in answer.get("groups", {}).items()}
    return cells


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    for row in rows:
        print(to_json(row, indent=None), file=file)


def write_csv(rows: Iterable[Row], file: TextIO, separator: str = ",") -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, cells in enumerate(map(flat, rows)):
        if not number:
            writer.writerow(cells)
        joined = (to_json(cell, indent=None) if isinstance(cell, list) else cell for cell in cells.values())
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in joined)


def write_parquet(rows: Iterable[Row], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    groups = in_pieces(map(flat, rows), ROW_GROUP)
    first = pyarrow.Table.from_pylist(next(groups))
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(pyarrow.Table.from_pylist(group, first.schema))
