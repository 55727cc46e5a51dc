"""Write rows of predictions as JSON Lines, CSV, TSV or Parquet. A file appears only when it is whole."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TextIO

from ..data_prep.flat_predictions import FOLD, HASH, MARKS, ORIGIN, SEEN, flat
from ..data_prep.reading.table import in_pieces
from ..errors import SixvotesError
from ..files import replacing, spreadsheet_text, to_json

Row = dict[str, Any]  # one post's `id`, its kept columns, its marks, and an answer for each task

FILE_FORMATS = ("jsonl", "csv", "tsv", "parquet")
PARQUET_ROW_GROUP = 4096
_SEPARATORS = {"csv": ",", "tsv": "\t"}
# What `flat` appends to a task's name, as in `sexist_label` and `sexist_score_YES`. In JSON, the name stands alone.
_COLUMN_SUFFIXES = "(_(label|action|disagreement|(score|votes|panel|group)_.*))?"


def columns_to_keep(names: list[str], tasks: list[str], id_column: str | None) -> list[str]:
    """Return the input's columns that the output will repeat. Refuse any that is named like one of the output's.

    `id` needs no repeating, unless --id_column fills the output's `id` from elsewhere.
    """
    task_columns = [re.escape(task) + _COLUMN_SUFFIXES for task in tasks]
    output_columns = "|".join([*MARKS, "unread", HASH, SEEN, FOLD, ORIGIN, *task_columns])
    for name in names:
        is_other_id = name == "id" and id_column not in (None, "id")
        if is_other_id or re.fullmatch(output_columns, name):
            raise SixvotesError(f"The output has its own {name!r}. Rename that column of the input to keep it.")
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
    """Write the rows as they come, in one of the `FILE_FORMATS`. Without `output`, they go to standard output.

    Parquet needs an `output`, and at least one row. In a table, every row must flatten to the first row's columns.
    """
    if output and file_format == "parquet":
        _write_parquet(rows, output)
        return
    with opened(output) as file:
        if file_format == "jsonl":
            write_jsonl(rows, file)
        elif file_format in _SEPARATORS:
            _write_csv(rows, file, _SEPARATORS[file_format])
        else:
            raise ValueError(f"{file_format!r} is not a format that can be written as text.")


def write_jsonl(rows: Iterable[Row], file: TextIO) -> None:
    for row in rows:
        print(to_json(row, indent=None), file=file)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list):  # the labels of a multi-label task
        return to_json(value, indent=None)
    return spreadsheet_text(value) if isinstance(value, str) else value


def _write_csv(rows: Iterable[Row], file: TextIO, separator: str) -> None:
    # Some versions of Python quote a cell's carriage return only if the writer's own lines end with one. So the writer
    # keeps its usual ending, and each line loses it on the way to the file.
    lines = SimpleNamespace(write=lambda line: print(line.removesuffix("\r\n"), file=file))
    writer = csv.writer(lines, delimiter=separator)
    for number, cells in enumerate(map(flat, rows)):
        if number == 0:
            writer.writerow(map(spreadsheet_text, cells))
        writer.writerow(map(_csv_cell, cells.values()))


def _write_parquet(rows: Iterable[Row], path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    groups = in_pieces(map(flat, rows), PARQUET_ROW_GROUP)
    first = pyarrow.Table.from_pylist(next(groups))
    with replacing(path) as scratch, pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(pyarrow.Table.from_pylist(group, first.schema))
