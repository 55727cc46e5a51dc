"""Parquet files and Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...errors import SixvotesError
from ..options import ReadOptions
from .delimited import HEADER_SEARCH_ROWS, find_header, header_of
from .records import with_class_names
from .table import MAX_FILE_BYTES, KnownName, Table, is_blank, table_from_rows, without_trailing_blanks


class SheetError(SixvotesError):
    """The workbook lacks the sheet that was asked for, or needs one to be named."""


def _refuse_if_large(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise SixvotesError(f"{name} unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")


def read_parquet(opened: Any, name: str, size: int | None) -> Iterator[Table]:
    import pyarrow
    import pyarrow.parquet

    done = 0
    try:
        with pyarrow.parquet.ParquetFile(opened, buffer_size=2**20, pre_buffer=False) as file:
            batches = file.iter_batches(batch_size=size or 256, use_threads=False)
            for piece in zip(batches) if size and file.metadata.num_rows else [batches]:  # a batch each, or all in one
                columns: dict[str, list[Any]] = {}
                start = done + 1
                unpacked = 0
                for batch in piece:
                    _refuse_if_large(name, unpacked := unpacked + batch.nbytes)
                    done += len(batch)
                    for title, cells in batch.to_pydict(maps_as_pydicts="strict").items():
                        columns.setdefault(title, []).extend(cells)
                table = Table(name, columns, range(start, done + 1), read_as={"format": "Parquet"})
                yield with_class_names(table, file.schema_arrow)
    except (pyarrow.ArrowException, OSError) as error:
        raise SixvotesError(f"{name} is a truncated or damaged Parquet file: {error}") from None


def _shown(cell: Any, source: Any) -> Any:
    """A cell as the spreadsheet shows it."""
    from openpyxl.utils.escape import unescape

    # A post that starts with "=" is often saved as a formula, which has no result.
    value = source.value if source.data_type == "f" and (cell.value is None or cell.data_type == "e") else cell.value
    if isinstance(value, int) and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return unescape(value).replace("\r\n", "\n") if isinstance(value, str) else value


def _shared_strings(archive: zipfile.ZipFile) -> list[str]:
    """With their escapes whole. openpyxl drops the one that protects a literal _x0041_, which then reads as A."""
    from openpyxl.cell.text import Text
    from openpyxl.xml.functions import fromstring

    content = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in archive.namelist() else b""
    if b"x005F_" not in content:
        return []
    return [Text.from_tree(node).content for node in fromstring(content) if node.tag.endswith("}si")]


def _sheets(content: bytes, name: str) -> dict[str, list[list[Any]]]:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _refuse_if_large(name, sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise SixvotesError(f"{name} is a zip archive, not an xlsx workbook. Unpack it, and name a file from it.")
        strings = _shared_strings(archive)
    books = [openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (True, False)]
    sheets = {}
    for results, sources in zip(books[0].worksheets, books[1].worksheets, strict=True):
        results._shared_strings = strings or results._shared_strings
        results.reset_dimensions()  # some writers state them wrongly
        sources.reset_dimensions()
        rows = zip(results.iter_rows(), sources.iter_rows(), strict=True)
        sheets[results.title] = [list(map(_shown, *pair)) for pair in rows]
    return sheets


def read_workbook(content: bytes, name: str, is_known: KnownName, options: ReadOptions) -> list[Table]:
    """The sheet that --sheet names, or else all those whose headers have the most usual names."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            sheets = _sheets(content, name)
    except (SixvotesError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise SixvotesError(f"{name} is a truncated or damaged workbook ({error}). Save it again.") from None
    known_names = {}
    for title, rows in sheets.items():
        known, width, _ = find_header(rows, is_known)
        if width:
            known_names[title] = known
    filled = list(known_names)
    if not filled:
        raise SixvotesError(f"{name} is empty.")
    likely = [title for title in filled if known_names[title] == max(known_names.values())]
    which = SheetError(f"{name} has the sheets {', '.join(filled)}. Choose one of them with --sheet.")
    if options.sheet not in (None, *filled):
        raise which

    if options.sheet or len(likely) == 1:
        title = options.sheet or likely[0]
        return [_sheet_table(sheets[title], title, name, is_known, options)]
    tables = [_sheet_table(sheets[title], title, f"{name}, sheet {title}", is_known, options) for title in likely]
    return [replace(table, sibling_error=which) for table in tables]


def _sheet_table(cells: list[list[Any]], title: str, name: str, is_known: KnownName, options: ReadOptions) -> Table:
    rows = []
    for number, row in enumerate(cells, 1):
        rows.append((number, [] if all(map(is_blank, row)) else row))
    start, names = header_of(rows[:HEADER_SEARCH_ROWS], is_known, name, bool(options.text_column))
    width = max(len(row) for _, row in rows)
    header = start, [*names, *[None] * (width - len(names))]
    table = table_from_rows(name, without_trailing_blanks(rows[start:]), header, "row")
    return replace(table, read_as=table.read_as | {"format": "xlsx", "sheet": title})
