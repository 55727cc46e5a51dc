"""What each of several files or sheets is: one annotator's, one label's, the gold, or the labels of another's lines.

That is its role. `loading.py` calls `with_file_roles` first, since `paired_by_line` and `refuse_undeclared_siblings`
read the `annotator` and `is_gold` that it sets. A question reads the same tables again under other flags, so the tables
that come in must never be changed.
"""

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
    """Return the tables' names without their suffixes, and without the folder or the workbook that they share."""
    shared = re.sub(r"[^/\\ ]*$", "", os.path.commonprefix([table.name for table in tables]))  # noqa: RUF071
    return [re.sub(r"(\.\w{1,7})?(\.gz)?$", "", table.name.removeprefix(shared), count=1) for table in tables]


def _people(tables: Sequence[Table]) -> list[str]:
    """Return whose each table may be: its short name in lower case, with `ana (1)` and `ana_batch2` both as `ana`."""
    return [_COPY_OR_BATCH.sub("", name).casefold() or name for name in _short_names(tables)]


def _annotators(tables: Sequence[Table], options: ReadOptions) -> list[str]:
    """Return the name of each table's annotator, or "" where none is declared.

    Under `--annotator_column files` or --annotator_file, each table is named after itself, unless NAME=FILE names it.
    Without a flag, that holds only among several tables, for doccano's exports and names such as `annotator_1`, and not
    for a table that may be a copy, a batch or a split.
    """
    people = _people(tables)
    names = []
    for table, name, person in zip(tables, _short_names(tables), people, strict=True):
        is_one_persons = table.read_as.get("tool") == "doccano" or re.fullmatch(rf"{VOTER}_?\d+", name_key(name))
        is_declared = is_one_persons and len(tables) > 1 and people.count(person) == 1 and not split_named_by(name)
        names.append(name if is_declared or options.annotator_file or options.annotator_column == "files" else "")
    for entry in options.annotator_file:
        who, _, file = entry.partition("=")
        names[_place_of(file, tables)] = who
    return names


def _is_called(name: str, file: str | Path) -> bool:
    """Tell whether a name from a flag means this file: it is the file's own name, or a path to it."""
    return name == Path(file).name or Path(name).expanduser().resolve() == Path(file).resolve()


def _place_of(name: str, tables: Sequence[Table]) -> int:
    """Return the index of the one table that a flag names by its path, its file's name, or its sheet's."""
    places = [at for at, table in enumerate(tables) if name in (table.name, table.read_as.get("sheet"))]
    places = places or [at for at, table in enumerate(tables) if _is_called(name, table.name)]
    if len(places) != 1:
        raise SixvotesError(
            f"{name!r} is not among the files and sheets that are read, or could be several of them. Give it with "
            "them, and then name it by its full path in --gold_file FILE or --annotator_file NAME=FILE."
        )
    return places[0]


def without_roles_of(files: Collection[Path], options: ReadOptions) -> ReadOptions:
    """Return the options without the entries of --gold_file and --annotator_file that name these files.

    A run reads its training and validation files apart, and `with_file_roles` refuses an entry whose file is not read.
    """

    def is_kept(name: str) -> bool:
        return not any(_is_called(name, file) for file in files)

    annotator_file = [entry for entry in options.annotator_file if is_kept(entry.partition("=")[2])]
    return replace(options, gold_file=list(filter(is_kept, options.gold_file)), annotator_file=annotator_file)


def with_file_roles(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """Return copies of the tables, with `is_gold` or `annotator` as the flags and the files' names declare.

    Under `--label_column files`, each table also gets a column `files` with its label, which is its short name without
    any word for a split. The planner then reads that column as it would any that the flag names.
    """
    gold = [_place_of(name, tables) for name in options.gold_file]
    marked = []
    for place, (table, annotator) in enumerate(zip(tables, _annotators(tables, options), strict=True)):
        marked.append(replace(table, is_gold=True) if place in gold else replace(table, annotator=annotator))
    if options.label_column == ["files"]:
        for table, name in zip(marked, _short_names(tables), strict=True):
            table.columns = {"files": [_SPLIT_WORD.sub("", name)] * len(table)} | table.columns
    return marked


def file_readings(tables: Sequence[Table]) -> list[Flags]:
    """Offer the flags that give roles to files which vote on the same posts, the likeliest first.

    All may be annotators, or one may be the gold, which is likelier under a name such as `final`.
    """
    people = _people(tables)
    files = [table.name.rpartition(", sheet ")[2] for table in tables]  # as a flag names each
    as_annotators: list[Flags] = [{"annotator_column": "files"}]
    if len(set(people)) < len(people):  # someone has several files
        as_annotators.insert(0, {"annotator_file": list(map("{}={}".format, people, files))})
    others = as_annotators[0] if len(tables) > 2 else {}  # several files beside the gold need their roles too
    likely: list[Flags] = []
    unlikely: list[Flags] = []
    for name, file in zip(reversed(people), reversed(files), strict=True):  # the gold tends to come last
        readings = likely if _GOLD_WORD.search(name) else unlikely
        readings.append({"gold_file": [file], **others})
    return [*likely[:2], *as_annotators, *likely[2:], *unlikely]


def refuse_undeclared_siblings(tables: Sequence[Table], options: ReadOptions) -> None:
    """Ask about siblings without a role: files of one folder, or sheets of one workbook, with posts of one split.

    They may be versions of the same data. The tables of one folder or workbook share one `sibling_error`, which words
    the cause. A single table without a role is read.
    """
    siblings: dict[tuple[SixvotesError, str], list[Table]] = {}  # by their error and their split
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
    """Merge each table of labels without ids into the one table of posts that has its split and its length.

    The result has the other tables, in their order. Nothing is merged if no table has posts, or no labels are wanted.
    """
    label_files = [table for table in tables if _holds_only_labels(table, options)]
    posts = [table for table in tables if not _holds_only_labels(table, options)]
    if options.label_column == ["none"] or not any(text_columns(table, options) for table in posts):
        return list(tables)
    partners: list[list[Table]] = [[] for _ in posts]  # the files of labels for each table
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
    """Return the posts with the columns of their files of labels added.

    Where several files have the same one column, each column is titled after its file, as in `annotator_1`. Otherwise a
    file of bare lines gives the column `label`.
    """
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
