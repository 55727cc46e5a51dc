"""What `--data` may name: a file, a folder, standard input, a known data set or one on the Hub; or data in memory."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import SixvotesError, did_you_mean
from . import tool_exports
from .corpus import SPLITS
from .data_sets import DATA_SETS, SAMPLE, fetch, fetch_hub_dataset, in_usual_layout, split_of_download
from .layouts.columns import find, find_roles, list_columns, split_named_by, with_together_column
from .layouts.items import read_ids
from .layouts.nesting import unnested
from .options import ReadOptions
from .reading.formats import STANDARD_INPUT, SUFFIXES, content_of, read_table, read_whole, suffix_of
from .reading.records import holds_splits, read_object
from .reading.table import KEY_COLUMN, KnownName, Table, name_key
from .reviews import is_review, options_for_file

logger = logging.getLogger(__name__)

Sources: TypeAlias = Any  # a path or a name, data in memory, or a list of those
_NOT_CORPORA = ("evaluation", "golds", "baselines", "__macosx")


def each_source(sources: Sources) -> list[Any]:
    """A list of dicts is one source."""
    if not isinstance(sources, list | tuple | Iterator):
        return [sources]
    if not (several := list(sources)):
        raise SixvotesError("The list of data is empty.")
    return [several] if isinstance(several[0], Mapping) and not holds_splits(several[0]) else several


def is_named(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


@dataclass(frozen=True)
class Source:
    """A file, or a table that is in memory."""

    place: Path | Table
    split: str  # as its name gives it
    error_unless_related: SixvotesError | None = None  # as in `Table`

    def with_split(self, table: Table) -> Table:
        sheet = table.read_as["sheet"] if table.error_unless_related else ""
        error = table.error_unless_related or self.error_unless_related
        return replace(table, split=split_named_by(sheet) or self.split, error_unless_related=error)


def locate(sources: Sources, is_known: KnownName, gold: bool = True) -> Iterator[Source]:
    """Without `gold`, a known data set's files that hold no posts are left out."""
    names: Counter[str] = Counter()
    for source in each_source(sources):
        if is_named(source) and (files := _files(str(source), gold)):
            yield from files
            continue
        name = str(source) if is_named(source) else f"the {type(source).__name__}"
        names[name] += 1
        data = fetch_hub_dataset(name) if is_named(source) else source
        for split, table in read_object(data, is_known, f"{name} {names[name]}" if names[name] > 1 else name).items():
            yield Source(table, split_named_by(split))


def local_files(sources: Iterable[Any]) -> list[Path]:
    """The files on disk that these sources stand for, without fetching or reading any."""
    files: list[Path] = []
    for path in (Path(source).expanduser() for source in sources if is_named(source)):
        with suppress(SixvotesError):  # a folder that holds no data
            files += (_published_files(path, True) or _corpus_files(path, is_quiet=True)) if path.is_dir() else [path]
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
    """None at all for a name that can only be a Hub data set's."""
    require_source(name)
    path = Path(name).expanduser()
    if name == "sample" and not path.exists():
        path = SAMPLE
    if path.is_dir():
        published = _published_files(path, gold)
        return [Source(*file) for file in published.items()] or _with_doubts(path, _corpus_files(path))
    if name == STANDARD_INPUT or path.exists():
        return [Source(path, _split_of(path))]
    downloads = DATA_SETS[name].files(gold) if name in DATA_SETS else []
    return [Source(fetch(download), download.split) for download in downloads]


def _published_files(folder: Path, gold: bool) -> dict[Path, str]:
    """A known data set's, packed or not, if the folder has them all, or some and no other data."""
    files = {file.name.removesuffix(".gz"): file for file in sorted(folder.iterdir()) if file.is_file()}
    data = {name for name in files if suffix_of(name) in SUFFIXES and not name.startswith(".")}
    for known in DATA_SETS.values():
        wanted = {download.unpacked_name: download.split for download in known.files(gold)}
        is_part = len(data) > 1 and data <= {download.unpacked_name for download in known.downloads}
        if len(wanted) > 1 and (is_part or wanted.keys() <= data):
            return {files[name]: split for name, split in wanted.items() if name in files}
    return {}


def _split_of(path: Path) -> str:
    return split_of_download(path) or split_named_by(path.name)


def _corpus_files(folder: Path, is_quiet: bool = False) -> dict[Path, str]:
    """Training files first. Beside EXIST's tweets, its memes and videos are left out."""
    files = [
        file.relative_to(folder)
        for file in sorted(folder.rglob("*"))
        if suffix_of(file) in SUFFIXES and file.is_file() and name_key(file.stem) not in ("readme", "license")
    ]
    files = [f for f in files if not any(p.startswith((".", "~$")) or p.lower() in _NOT_CORPORA for p in f.parts)]
    splits = {file: _split_of(file) or split_named_by(file.parent.name) for file in files}
    named = [file for file in files if splits[file]] or files
    chosen = [file for file in named if not re.search("meme|video", str(file).lower())] or named
    if not chosen:
        raise SixvotesError(f"{folder} holds no data file ({', '.join(SUFFIXES)}).")
    if not is_quiet and (skipped := [str(file) for file in files if file not in chosen]):
        logger.info(
            "%s: using %d files, and not the %d others, such as %s.", folder, len(chosen), len(skipped), skipped[0]
        )
    order = [*SPLITS, ""]
    return {folder / file: splits[file] for file in sorted(chosen, key=lambda file: order.index(splits[file]))}


def _with_doubts(folder: Path, files: dict[Path, str]) -> list[Source]:
    """A split may come in numbered shards, or in a file per language. Other files must prove to be one set."""
    sources = []
    for split in dict.fromkeys(files.values()):
        paths = [path for path in files if files[path] == split]
        names = [str(path.relative_to(folder)) for path in paths]
        doubt = SixvotesError(
            f"{folder} holds several {split or 'data'} files: {', '.join(names[:5])}. "
            "Name the files that you want, or a folder with one set."
        )
        stems = {re.sub(r"\d+-of-\d+|(?<=[_.-])[a-z]{2}(?=[_.-])", "", name) for name in names}
        is_one_set = len(paths) == 1 or (split and len(stems) == 1)
        sources += [Source(path, split, None if is_one_set else doubt) for path in paths]
    return sources


class Preparer:
    """Gives a table plain columns, and adds the context that --context_file gives for their ids."""

    def __init__(self, options: ReadOptions, is_known: KnownName) -> None:
        self.options, self.is_known = options, is_known
        self._context: dict[str, dict[str, Any]] = {}  # by column, the cell of each id
        self._warned: set[tuple[str, str]] = set()
        for path in options.context_file:
            self._add_context(read_table(path, ReadOptions(), self.is_known))

    def prepared(self, table: Table) -> Table:
        for adapter in tool_exports.BEFORE_UNNESTING:
            table = adapter(table)
        table = unnested(in_usual_layout(table), self.options, self.is_known)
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
        names = self.options.context
        titles = {name: found[0] for name in names if (found := find(table, name))}
        if set(table.columns) == {KEY_COLUMN, "value"} and len(names) == 1:  # {"id": "description"}
            titles = {names[0]: "value"}
        if not titles:
            raise SixvotesError(f"{table.name}: name its context with --context_column. {list_columns(table)}")
        for name, title in titles.items():
            cells = self._context.setdefault(name, {})
            for key, cell in zip(self._ids(table), table.columns[title], strict=True):
                if cells.setdefault(key, cell) != cell:
                    raise SixvotesError(f"{table.name} gives the id {key} a second {name}. Keep one.")

    def _with_context(self, table: Table) -> Table:
        for name, cells in self._context.items():
            if find(table, name):
                raise SixvotesError(f"Both {table.name} and --context_file have {name!r}. Rename it in one of them.")
            ids = self._ids(table)
            if (lacking := [key for key in ids if key not in cells]) and (table.name, name) not in self._warned:
                self._warned.add((table.name, name))
                message = "warning: %s has %d of %d posts with no %s, such as id %s."
                logger.warning(message, table.name, len(lacking), len(ids), name, lacking[0])
            table = replace(table, columns=table.columns | {name: [cells.get(key) for key in ids]})
        return table


def read_sources(sources: Sources, options: ReadOptions, is_known: KnownName, gold: bool = True) -> list[Table]:
    preparer, tables = Preparer(options, is_known), []
    for source in locate(sources, is_known, gold):
        if isinstance(source.place, Table):
            found = [source.place]
        else:
            with content_of(source.place) as content:
                flags = options_for_file(source.place, options)
                found = read_whole(content, flags, is_known, tool_exports.label_studio)
        tables += [preparer.prepared(source.with_split(table)) for table in found]
    return tables
