"""What each of several files or sheets is: one annotator's, one label's, the gold, or the labels of another's lines."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..errors import SixvotesError
from .layouts.columns import ROLES, named, text_columns
from .layouts.vote_columns import VOTER
from .options import AmbiguousError, Flags, ReadOptions
from .reading.table import BARE_LINES, KEY_COLUMN, SPLITS, Table, name_key, split_named_by

_COPY_OR_BATCH = re.compile(r"[\W_]*(\(\d+\)|copy|(batch|part|round|week|v)[\W_]*\d+)$", re.I)
_SPLIT_WORD = re.compile(rf"[\W_]*(?<![a-z])({'|'.join(chain(*SPLITS.values()))})(?![a-z])[\W_]*", re.I)
_GOLD_WORD = re.compile(r"gold|final|major|consens|aggreg|adjud|resolv|decisi|agreed|merged|truth", re.I)


def _short_names(tables: Sequence[Table]) -> list[str]:
    """Return the names without their suffixes, and without the folder or the workbook that they share."""
    shared = re.sub(r"[^/\\ ]*$", "", os.path.commonprefix([table.name for table in tables]))  # noqa: RUF071
    return [re.sub(r"(\.\w{1,7})?(\.gz)?$", "", table.name.removeprefix(shared), count=1) for table in tables]


def _people(tables: Sequence[Table]) -> list[str]:
    """Return the names without marks of a second download or of a batch, as in `ana (1)` and `ana_batch2`."""
    return [_COPY_OR_BATCH.sub("", name).casefold() or name for name in _short_names(tables)]


def _annotators(tables: Sequence[Table], options: ReadOptions) -> list[str]:
    """Name each table's annotator, where flags, a name such as `annotator_1` or doccano's export declare one."""
    people = _people(tables)
    names = []
    for table, name, person in zip(tables, _short_names(tables), people, strict=True):
        is_members = table.read_as.get("tool") == "doccano" or re.fullmatch(rf"{VOTER}_?\d+", name_key(name))
        is_declared = is_members and len(tables) > 1 and people.count(person) == 1 and not split_named_by(name)
        names.append(name if is_declared or options.annotator_file or options.annotator_column == "files" else "")
    for entry in options.annotator_file:
        who, _, file = entry.partition("=")
        names[_place_of(file, tables)] = who
    return names


def _is_called(name: str, file: str | Path) -> bool:
    return name == Path(file).name or Path(name).expanduser().resolve() == Path(file).resolve()


def _place_of(name: str, tables: Sequence[Table]) -> int:
    """Find the table that a flag names by its path, its file's name, or its sheet's."""
    places = [at for at, table in enumerate(tables) if name in (table.name, table.read_as.get("sheet"))]
    places = places or [at for at, table in enumerate(tables) if _is_called(name, table.name)]
    if len(places) != 1:
        raise SixvotesError(
            f"{name!r} is not among the files and sheets that are read, or could be several of them. Give it with "
            "them, and then name it by its full path in --gold_file FILE or --annotator_file NAME=FILE."
        )
    return places[0]


def without_roles_of(files: Collection[Path], options: ReadOptions) -> ReadOptions:
    """Drop the roles of these files, for reading a run's other files: its data without its validation set, say."""

    def is_kept(entry: str) -> bool:
        return not any(_is_called(entry.rpartition("=")[2], file) for file in files)

    gold_file = list(filter(is_kept, options.gold_file))
    return replace(options, gold_file=gold_file, annotator_file=list(filter(is_kept, options.annotator_file)))


def with_file_roles(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """Note in each table what it is declared to be. A file for one label gets a column `files` with that label."""
    gold = [_place_of(name, tables) for name in options.gold_file]
    marked = []
    for place, (table, annotator) in enumerate(zip(tables, _annotators(tables, options), strict=True)):
        marked.append(replace(table, is_gold=True) if place in gold else replace(table, annotator=annotator))
    if options.label_column == ["files"]:
        for table, name in zip(marked, _short_names(tables), strict=True):
            table.columns = {"files": [_SPLIT_WORD.sub("", name)] * len(table)} | table.columns
    return marked


def file_readings(tables: Sequence[Table]) -> list[Flags]:
    """Offer the roles that files could have which vote on the same posts. Names such as `final` suggest the gold."""
    people = _people(tables)
    files = [table.name.rpartition(", sheet ")[2] for table in tables]
    as_annotators: list[Flags] = [{"annotator_column": "files"}]
    if len(set(people)) < len(people):
        as_annotators.insert(0, {"annotator_file": list(map("{}={}".format, people, files))})
    others = as_annotators[0] if len(tables) > 2 else {}
    likely: list[Flags] = []
    unlikely: list[Flags] = []
    for name, file in zip(reversed(people), reversed(files), strict=True):
        (likely if _GOLD_WORD.search(name) else unlikely).append({"gold_file": [file], **others})
    return [*likely[:2], *as_annotators, *likely[2:], *unlikely]


def refuse_undeclared_siblings(tables: Sequence[Table], options: ReadOptions) -> None:
    """Several files of a folder, or sheets of a workbook, with posts of one split are read only if each has a role."""
    siblings: dict[tuple[SixvotesError, str], list[Table]] = {}
    for table in tables:
        if table.sibling_error and text_columns(table, options) and not (table.annotator or table.is_gold):
            siblings.setdefault((table.sibling_error, table.split), []).append(table)
    for (error, _), group in siblings.items():
        if len(group) > 1 and options.label_column != ["files"] and options.annotator_column != "rows":
            readings = file_readings(group)
            raise AmbiguousError(str(error).rstrip("."), [*readings[:2], {"label_column": ["files"]}, *readings[2:]])


def _holds_only_labels(table: Table, options: ReadOptions) -> bool:
    """Tell whether a table has labels, but no posts and no ids by which the labels could be joined."""
    if table.read_as["format"] == BARE_LINES:
        return table.is_gold or bool(re.search(r"(^|_)labels?(_|$)", name_key(Path(table.name).stem)))
    ids = named(table, [*ROLES["id"], name_key(options.id_column or "id")])
    return not ids and KEY_COLUMN not in table.columns and not text_columns(table, options)


def paired_by_line(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """Put each file of labels without ids beside the file of posts that has its split and its length."""
    label_files = [table for table in tables if _holds_only_labels(table, options)]
    posts = [table for table in tables if not _holds_only_labels(table, options)]
    if options.label_column == ["none"] or not any(text_columns(table, options) for table in posts):
        return list(tables)
    partners: list[list[Table]] = [[] for _ in posts]
    for labels in label_files:
        fitting = [at for at, table in enumerate(posts) if table.split == labels.split and len(table) == len(labels)]
        if len(fitting) != 1:
            lengths = ", ".join(f"{table.name} has {len(table):,}" for table in posts[:5])
            raise SixvotesError(
                f"{labels.name} seems to hold {len(labels):,} labels without ids, so they are matched by line. That "
                f"needs just one file of posts with the same split and length, but {lengths}. If it holds posts, name "
                "their column with --text_column, or pass --label_column none."
            )
        partners[fitting[0]].append(labels)
    return list(map(_side_by_side, posts, partners))


def _side_by_side(posts: Table, label_files: list[Table]) -> Table:
    """Where files have the same one column, each becomes a column under its own name, or its annotator's."""
    if not label_files:
        return posts
    columns = dict(posts.columns)
    headers = [list(labels.columns) for labels in label_files]
    for labels, name in zip(label_files, _short_names(label_files), strict=True):
        for title, cells in labels.columns.items():
            if headers.count([title]) > 1:
                title = name
            elif labels.read_as["format"] == BARE_LINES:
                title = "label"
            if columns.setdefault(title, cells) != cells:
                raise SixvotesError(f"Both {labels.name} and another file have the column {title!r}. Rename it in one.")
    return replace(posts, columns=columns, read_as=posts.read_as | {"labels_from": [one.name for one in label_files]})
