"""Rows of predictions as JSON Lines, CSV or Parquet."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from ...data_prep.predictions.flat import flat
from ...data_prep.reading.table import in_pieces
from ...files import spreadsheet_text, to_json
from .job import Row

ROW_GROUP = 4096


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    for row in rows:
        print(to_json(row, indent=None), file=file)


def write_csv(rows: Iterable[Row], file: TextIO, separator: str = ",") -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, cells in enumerate(map(flat, rows)):
        if number == 0:
            writer.writerow(map(spreadsheet_text, cells))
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
