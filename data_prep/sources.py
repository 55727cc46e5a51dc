"""Turn what `--data` names into tables of plain columns.

That may be a file, a folder, standard input, a known data set, one on the Hub, or data in memory. `locate` finds the
single files and tables, `reading/` reads them, and a `Preparer` makes each ready for the planner. `read_sources` does
all three, and `post_stream.py` does the same piece by piece.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import SixvotesError, did_you_mean
from . import tool_exports
from .data_sets import DATA_SETS, SAMPLE, fetch, fetch_hub_dataset, from_convabuse, split_of_download
from .layouts.columns import find, find_roles, list_columns, with_together_column
from .layouts.items import read_ids
from .layouts.nesting import unnested
from .options import ReadOptions
from .reading.formats import (
    STANDARD_INPUT,
    SUFFIXES,
    content_of,
    read_pieces,
    read_table,
    suffix_of,
)
from .reading.records import holds_splits, read_object
from .reading.table import KEY_COLUMN, SPLITS, KnownName, Table, cell_text, checked, split_named_by
from .reviews import is_review, is_review_file, options_for_file

logger = logging.getLogger(__name__)

Sources: TypeAlias = Any  # a path or a name, data in memory, or a list of those


def each_source(sources: Sources) -> list[Any]:
    """Return the sources as a list. A list of dicts is one source."""
    if not isinstance(sources, list | tuple | Iterator):
        return [sources]
    if not (several := list(sources)):
        raise SixvotesError("The list of data is empty.")
    return [several] if isinstance(several[0], Mapping) and not holds_splits(several[0]) else several


def is_named(source: object) -> bool:
    """Tell a path or a name from data in memory."""
    return isinstance(source, str | os.PathLike)


@dataclass(frozen=True)
class Source:
    """A file, or a table that is in memory."""

    place: Path | Table
    split: str  # `train`, `dev` or `test` if its name says so, and otherwise empty
    sibling_error: SixvotesError | None = None  # as in `Table`

    def with_split(self, table: Table) -> Table:
        """Give one of the source's tables the split that the name of its sheet, or else of the source, says."""
        # A table that was just read has a `sibling_error` only as one of several sheets. A lone sheet names no split.
        sheet = table.read_as["sheet"] if table.sibling_error else ""
        error = table.sibling_error or self.sibling_error
        return replace(table, split=split_named_by(sheet) or self.split, sibling_error=error)


def locate(sources: Sources, is_known: KnownName, gold: bool = True) -> Iterator[Source]:
    """Yield the files and the tables in memory that the sources stand for, and download any that need it.

    Without `gold`, a known data set's files that hold no posts are left out.
    """
    for number, source in enumerate(each_source(sources), 1):
        if is_named(source) and (files := _files(str(source), gold)):
            yield from files
            continue
        if is_named(source):
            name = str(source)
            source = fetch_hub_dataset(name)
        else:
            name = f"the {type(source).__name__} {number}".removesuffix(" 1")  # "the DataFrame", "the DataFrame 2"
        for split, table in read_object(source, is_known, name).items():
            yield Source(table, split_named_by(split))


def local_files(sources: Iterable[Any]) -> list[Path]:
    """List the files on disk that these sources stand for. Nothing is downloaded, and no error is raised."""
    files: list[Path] = []
    for path in (Path(source).expanduser() for source in sources if is_named(source)):
        with suppress(SixvotesError):  # a folder that holds no data
            found = [Source(path, "")]
            if path.is_dir():
                found = _published_files(path, gold=True) or _folder_sources(path, is_quiet=True)
            files += [source.place for source in found if isinstance(source.place, Path)]
    return [file for file in files if file.is_file()]


def require_source(name: str) -> None:
    """Refuse a name that is no file or folder, no known data set, and cannot be one on the Hub."""
    path = Path(name).expanduser()
    is_known = name in (STANDARD_INPUT, "sample") or (name in DATA_SETS and DATA_SETS[name].downloads)
    may_be_on_hub = re.fullmatch(r"\w[\w.-]*/[\w.:-]+", name) and suffix_of(name) not in SUFFIXES
    if not (path.exists() or is_known or (may_be_on_hub and not path.parent.exists())):
        neighbours = [str(other) for other in islice(path.parent.glob("*"), 1000)]
        hint = did_you_mean(str(path), [*neighbours, *(key for key in DATA_SETS if DATA_SETS[key].downloads)])
        raise SixvotesError(f"{name}: no such file or folder.{hint or ' Check the path.'}")


def _files(name: str, gold: bool) -> list[Source]:
    """List the files that a name stands for, or [] if it can only be a data set on the Hub. `gold` is as in `locate`.

    A path that exists wins over the bundled `sample` and over a known data set of that name.
    """
    require_source(name)
    path = Path(name).expanduser()
    if name == "sample" and not path.exists():
        path = SAMPLE
    if path.is_dir():
        return _published_files(path, gold) or _folder_sources(path)
    if name == STANDARD_INPUT or path.exists():
        return [Source(path, _split_of(path))]
    downloads = DATA_SETS[name].files(gold) if name in DATA_SETS else []
    return [Source(fetch(download), download.split) for download in downloads]


def _published_files(folder: Path, gold: bool) -> list[Source]:
    """List a known data set's files, packed or not, if the folder has them all, or several and no other data.

    For any other folder, return []. A data set of just one file is not looked for.
    """
    visible = sorted(folder.glob("[!.]*"))
    files = {file.name.removesuffix(".gz"): file for file in visible if suffix_of(file) in SUFFIXES}
    for known in DATA_SETS.values():
        wanted = {download.unpacked_name: download.split for download in known.files(gold)}
        is_part = len(files) > 1 and files.keys() <= {download.unpacked_name for download in known.downloads}
        if len(wanted) > 1 and (is_part or wanted.keys() <= files.keys()):
            return [Source(files[name], split) for name, split in wanted.items() if name in files]
    return []


def _split_of(path: Path, subfolders: str = "") -> str:
    """Return a file's split by its name, or else by the `subfolders` in which it was found, or else ""."""
    return split_of_download(path) or split_named_by(path.name) or split_named_by(subfolders)


def _data_files(folder: Path) -> list[Path]:
    """List a folder's data files, relative to it. Of EXIST's, only the tweets are listed, if it has those."""
    # Hidden files, Excel's lock files, and what comes with a download, such as EXIST's gold files and baselines.
    ignored = re.compile(r"(^|/)(\.|~\$|(golds|baselines|__macosx|readme|license)(/|\.\w+$))", re.I)
    files = [file.relative_to(folder) for file in sorted(folder.rglob("*")) if file.is_file()]
    files = [file for file in files if suffix_of(file) in SUFFIXES and not ignored.search(file.as_posix())]
    if not any(file.name.startswith("EXIST") for file in files):
        return files
    posts = [file for file in files if "evaluation" not in file.parts]  # that folder holds runs
    return [file for file in posts if not re.search("meme|video", str(file).lower())] or posts


def _folder_sources(folder: Path, is_quiet: bool = False) -> list[Source]:
    """List a folder's sources: the training files first, and any lists from `review` last.

    Beside a training file, files without a split are left out.
    """
    files = _data_files(folder)
    if not files:
        raise SixvotesError(f"{folder} holds no data file ({', '.join(SUFFIXES)}).")
    reviews = [file for file in files if is_review_file(folder / file)]
    splits = {file: _split_of(file, str(file.parent)) for file in files if file not in reviews}
    taken = list(SPLITS) if "train" in splits.values() else [*SPLITS, ""]
    skipped = [file for file in splits if splits[file] not in taken]
    if skipped and not is_quiet:
        logger.info("%s: leaving out %d files that have no split, such as %s.", folder, len(skipped), skipped[0])
    sources = []
    for split in taken:
        sources += _of_one_split(folder, [file for file in splits if splits[file] == split], split)
    return sources + [Source(folder / file, "") for file in reviews]


def _of_one_split(folder: Path, files: list[Path], split: str) -> list[Source]:
    """Return the sources for a folder's files of one `split`, which is empty for those that have none.

    A split may come in numbered shards, or in a file for each language. Any other files that share a split may not be
    meant together, so they get a `sibling_error`.
    """
    # The names without a shard's number, as in 00001-of-00004, and without a language's code.
    stems = {re.sub(r"\d+-of-\d+|(?<=[_.-])[a-z]{2}(?=[_.-])", "", str(file)) for file in files}
    error = None
    if len(stems if split else files) > 1:
        # The files share one error object, by which `file_roles.py` knows that they are siblings.
        error = SixvotesError(
            f"{folder} holds several {split or 'data'} files: {', '.join(map(str, files[:5]))}. "
            "Name the files that you want, or a folder with one set."
        )
    return [Source(folder / file, split, error) for file in files]


class Preparer:
    """Makes tables ready for the planner. It reads the files of --context_file once, for all tables or pieces."""

    def __init__(self, options: ReadOptions, is_known: KnownName) -> None:
        self.options = options
        self.is_known = is_known
        self._context: dict[str, dict[str, Any]] = {}  # by column, the cell of each id
        self._warned: set[tuple[str, str]] = set()  # a table's name and a column, so that pieces warn only once
        for path in options.context_file:
            self._add_context(read_table(path, ReadOptions(), self.is_known))

    def prepared(self, table: Table) -> Table:
        """Return the table as the planner takes it: checked, through its tool's adapter, and without nesting.

        The columns of --context_file are then added, and the column of --keep_together is set aside.
        """
        for adapter in tool_exports.BEFORE_UNNESTING:
            table = adapter(table)
        table = unnested(checked(from_convabuse(table)), self.options, self.is_known)
        for adapter in tool_exports.AFTER_UNNESTING:
            table = adapter(table)
        if is_review(table):  # it carries its context
            return table
        return with_together_column(self._with_context(table), self.options)

    def _ids(self, table: Table) -> list[str]:
        if not (column := find_roles(table, ReadOptions(id_column=self.options.id_column), has_text=False).id):
            raise SixvotesError(f"--context_file is joined by id, but {table.name} has none. {list_columns(table)}")
        return read_ids(table, column)

    def _add_context(self, table: Table) -> None:
        """Remember the cells of a --context_file, for those columns of --context_column that it has."""
        names = self.options.context
        titles = {name: find(table, name)[0] for name in names if find(table, name)}
        if set(table.columns) == {KEY_COLUMN, "value"} and len(names) == 1:  # {"id": "description"}
            titles = {names[0]: "value"}
        if not titles:
            raise SixvotesError(f"{table.name}: name its context with --context_column. {list_columns(table)}")
        for name, title in titles.items():
            cells = self._context.setdefault(name, {})
            for key, cell in zip(self._ids(table), table.columns[title], strict=True):
                if cell_text(cells.setdefault(key, cell)) != cell_text(cell):  # a NaN would differ from itself
                    raise SixvotesError(f"{table.name} gives the id {key} a second {name}. Keep one.")

    def _with_context(self, table: Table) -> Table:
        """Add the remembered columns to a table by its ids. A post that the context files lack gets None."""
        for name, cells in self._context.items():
            if find(table, name):
                raise SixvotesError(f"Both {table.name} and --context_file have {name!r}. Rename it in one of them.")
            ids = self._ids(table)
            lacking = [key for key in ids if key not in cells]
            if lacking and (table.name, name) not in self._warned:
                self._warned.add((table.name, name))
                message = "warning: %s has %d of %d posts with no %s, such as id %s."
                logger.warning(message, table.name, len(lacking), len(ids), name, lacking[0])
            table = replace(table, columns=table.columns | {name: [cells.get(key) for key in ids]})
        return table


def read_sources(sources: Sources, options: ReadOptions, is_known: KnownName, gold: bool = True) -> list[Table]:
    """Read every file and sheet of the sources as a table of plain columns. `gold` is as in `locate`."""
    preparer = Preparer(options, is_known)
    tables = []
    for source in locate(sources, is_known, gold):
        if isinstance(source.place, Table):
            found = [source.place]
        else:
            with content_of(source.place) as content:
                found = list(read_pieces(content, options_for_file(source.place, options), is_known))
        tables += [preparer.prepared(source.with_split(table)) for table in found]
    return tables
