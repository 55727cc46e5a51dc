"""Rows of predictions as JSON Lines, CSV or Parquet."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..data_prep.predictions.flat import HASH, MARKS, flat
from ..data_prep.reading.table import in_pieces
from ..errors import SixvotesError
from ..files import replacing, spreadsheet_text, to_json

Row = dict[str, Any]
FILE_FORMATS = ("jsonl", "csv", "tsv", "parquet")
ROW_GROUP = 4096


def columns_to_keep(names: list[str], tasks: list[str]) -> list[str]:
    """Return the input's columns that the output will repeat. Refuse any that is named like one of the output's."""
    suffix = "(_(label|action|disagreement|(score|votes|panel|group)_.*))?"
    output_columns = "|".join([*MARKS, HASH, *(re.escape(task) + suffix for task in tasks)])
    if taken := [name for name in names if re.fullmatch(output_columns, name)]:
        raise SixvotesError(f"The output has its own {taken[0]!r}. Rename that column of the input to keep it.")
    return [name for name in dict.fromkeys(names) if name != "id"]


@contextmanager
def opened(output: Path | None) -> Iterator[TextIO]:
    """Yield a file that will replace `output`, or else standard output."""
    if output is None:
        yield sys.stdout
        return
    with replacing(output) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        yield file


def write_rows(rows: Iterable[Row], output: Path | None, file_format: str) -> None:
    if output and file_format == "parquet":
        _write_parquet(rows, output)
        return
    with opened(output) as file:
        if file_format == "jsonl":
            write_jsonl(rows, file)
        else:
            _write_csv(rows, file, "\t" if file_format == "tsv" else ",")


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    for row in rows:
        print(to_json(row, indent=None), file=file)


def _write_csv(rows: Iterable[Row], file: TextIO, separator: str) -> None:
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for number, cells in enumerate(map(flat, rows)):
        if number == 0:
            writer.writerow(map(spreadsheet_text, cells))
        joined = (to_json(cell, indent=None) if isinstance(cell, list) else cell for cell in cells.values())
        writer.writerow(spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in joined)


def _write_parquet(rows: Iterable[Row], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    groups = in_pieces(map(flat, rows), ROW_GROUP)
    first = pyarrow.Table.from_pylist(next(groups))
    with replacing(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(pyarrow.Table.from_pylist(group, first.schema))
