"""Read Parquet files and Excel workbooks. Both are compressed, so the limit on size holds for what they unpack to.

pyarrow and openpyxl are imported only when a file needs them, since that is slow.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from ...errors import SixvotesError
from ..options import ReadOptions
from .delimited import HEADER_SEARCH_ROWS, find_header, header_of
from .records import record_tables, with_class_names
from .table import MAX_FILE_BYTES, KnownName, Table, is_blank, split_named_by, table_from_rows, without_trailing_blanks

# Excel writes a character that XML cannot hold as _x000D_, and the underscore of a literal escape as _x005F_. Only
# these are unescaped, since anything else of that form is the post's own text.
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005F|FFF[EF])_")


class SheetError(SixvotesError):
    """The workbook lacks the sheet that was asked for, or needs one to be named."""


def _refuse_if_large(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise SixvotesError(f"{name} unpacks to more than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")


def _parquet_records(file: Any, name: str, is_whole: bool) -> Iterator[dict[str, Any]]:
    """Yield the rows of a `ParquetFile`. The limit holds for all of them if it `is_whole`, or else for each batch."""
    unpacked = 0
    for batch in file.iter_batches(batch_size=256, use_threads=False):
        unpacked += batch.nbytes
        _refuse_if_large(name, unpacked if is_whole else batch.nbytes)
        yield from batch.to_pylist(maps_as_pydicts="strict")


def read_parquet(opened: io.BufferedIOBase, name: str, size: int | None) -> Iterator[Table]:
    """Read a Parquet file in pieces of `size` rows, or as one piece."""
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(opened, buffer_size=2**20, pre_buffer=False)
        for table in record_tables(name, enumerate(_parquet_records(file, name, not size), 1), size, "row", "Parquet"):
            yield with_class_names(table, file.schema_arrow)
    except (pyarrow.ArrowException, OSError) as error:
        raise SixvotesError(f"{name} is a truncated or damaged Parquet file: {error}") from None


def _shown(result: Any, source: Any) -> Any:
    """Return a cell as the spreadsheet shows it. `result` and `source` are openpyxl's cell as computed and as typed."""
    from openpyxl.utils.escape import unescape

    # A post that starts with "=" is often saved as a formula, which has no result, or an error (the type "e"). But real
    # formulas say that they found nothing by an empty text, which is None with the type "str", or by the error #N/A.
    has_no_result = result.value is None and result.data_type != "str"
    has_failed = result.data_type == "e" and result.value != "#N/A"
    value = source.value if has_no_result or has_failed else result.value
    if isinstance(value, int) and re.fullmatch("00+", result.number_format):  # 7 is shown as 007
        return str(value).zfill(len(result.number_format))
    if isinstance(value, str):
        return _ESCAPE.sub(lambda escape: unescape(escape[0]), value).replace("\r\n", "\n")
    return value


def _sheets(content: bytes, name: str) -> dict[str, list[list[Any]]]:
    """Return the rows of each sheet. openpyxl gives either results or formulas, so it opens the workbook twice."""
    import openpyxl

    file = io.BytesIO(content)
    archive = zipfile.ZipFile(file)
    _refuse_if_large(name, sum(member.file_size for member in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        raise SixvotesError(f"{name} is a zip archive, not an xlsx workbook. Unpack it, and name a file from it.")
    books = [openpyxl.load_workbook(file, read_only=True, data_only=only).worksheets for only in (True, False)]
    sheets = {}
    for results, sources in zip(*books, strict=True):
        results.reset_dimensions()  # some writers state them wrongly
        sources.reset_dimensions()
        sheets[results.title] = [list(map(_shown, *pair)) for pair in zip(results, sources, strict=True)]
    return sheets


def _intact_sheets(content: bytes, name: str) -> dict[str, list[list[Any]]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            return _sheets(content, name)
    except (SixvotesError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise SixvotesError(f"{name} is a truncated or damaged workbook ({error}). Save it again.") from None


def read_workbook(content: bytes, name: str, is_known: KnownName, options: ReadOptions) -> Iterator[Table]:
    """Yield the sheet that --sheet names, or else those whose titles or names say that they hold posts.

    If that gives several tables, each has a `sibling_error` that asks for --sheet, and the sheet in its name.
    """
    sheets = _intact_sheets(content, name)
    headers = {title: find_header(rows, is_known) for title, rows in sheets.items()}
    # By each sheet that is not empty, the number of known titles in its header.
    known = {title: header.known for title, header in headers.items() if header.width}
    if not known:
        raise SixvotesError(f"{name} is empty.")
    which_sheet = SheetError(f"{name} has the sheets {', '.join(known)}. Choose one of them with --sheet.")
    if options.sheet not in (None, *known):
        raise which_sheet
    enough = min(max(known.values()), 2)  # two known titles, such as a text and a label, make a table of posts
    likely = [title for title in known if known[title] >= enough or (known[title] and split_named_by(title))]
    chosen = [options.sheet] if options.sheet else likely
    is_one = len(chosen) == 1
    for title in chosen:
        table = _sheet_table(sheets[title], name if is_one else f"{name}, sheet {title}", is_known, options)
        table.read_as |= {"format": "xlsx", "sheet": title}
        table.sibling_error = None if is_one else which_sheet
        yield table


def _sheet_table(cells: list[list[Any]], name: str, is_known: KnownName, options: ReadOptions) -> Table:
    """Make a table of a sheet's rows. Unlike in a CSV file, cells beyond the header are no sign of damage."""
    rows: list[list[Any]] = []
    for row in cells:
        rows.append([] if all(map(is_blank, row)) else row)
    numbered = list(enumerate(rows, 1))
    start, names = header_of(numbered[:HEADER_SEARCH_ROWS], is_known, name, bool(options.text_column))
    untitled = [None] * (max(map(len, rows)) - len(names))
    return table_from_rows(name, without_trailing_blanks(numbered[start:]), (start, [*names, *untitled]), "row")
