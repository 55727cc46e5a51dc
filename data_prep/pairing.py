"""Files that belong together without saying so: labels beside posts line by line, and the files of one folder."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from ..errors import SixvotesError
from .layouts.alternatives import unused_columns
from .layouts.columns import ROLES, named, text_columns
from .options import ReadOptions
from .reading.delimited import BARE_LINES
from .reading.json_files import KEY_COLUMN
from .reading.table import Table, cell_text, is_blank, name_key

LONGEST_LABEL = 40  # characters


def names_summary(name: str) -> bool:
    """Whether a file's or a sheet's name says that it holds the verdicts, and not one annotator's votes."""
    words = set(re.findall(r"[a-z]+", name.lower())) - {"label", "labels", "csv", "tsv", "txt", "json", "jsonl", "xlsx"}
    return words == {"final"} or not words.isdisjoint(["gold", "majority", "consensus", "aggregated", "adjudicated"])


def _holds_only_labels(table: Table, options: ReadOptions) -> bool:
    """And no ids by which they could be joined."""
    if table.read_as["format"] != BARE_LINES:
        id_names = [*ROLES["id"], name_key(options.id_column or "id")]
        return not named(table, id_names) and KEY_COLUMN not in table.columns and not text_columns(table, options)
    lines = set(table.columns["text"]) - {""}
    return max(map(len, lines)) <= LONGEST_LABEL and len(lines) <= max(2, len(table) // 2) < len(table)


def paired_by_line(tables: Sequence[Table], options: ReadOptions) -> list[Table]:
    """Each file of labels joins the file of posts that has its split and its length."""
    label_files = [table for table in tables if _holds_only_labels(table, options)]
    posts = [table for table in tables if not any(table is labels for labels in label_files)]
    if options.label_column == ["none"] or not any(text_columns(table, options) for table in posts):
        return list(tables)
    partners: dict[int, list[Table]] = {}
    for labels in label_files:
        fitting = [
            number for number, table in enumerate(posts) if (table.split, len(table)) == (labels.split, len(labels))
        ]
        if len(fitting) != 1:
            lengths = ", ".join(f"{table.name} has {len(table):,}" for table in posts[:5])
            raise SixvotesError(
                f"{labels.name} seems to hold {len(labels):,} labels without ids, so they are matched by line. That "
                f"needs just one file of posts with the same split and length, but {lengths}. If it holds posts, name "
                "their column with --text_column, or pass --label_column none."
            )
        partners.setdefault(fitting[0], []).append(labels)
    return [
        _side_by_side(table, partners[number]) if number in partners else table for number, table in enumerate(posts)
    ]


def _side_by_side(posts: Table, label_files: list[Table]) -> Table:
    columns = dict(posts.columns)
    headers = [list(labels.columns) for labels in label_files]
    for number, labels in enumerate(label_files, 1):
        for title, cells in labels.columns.items():
            if headers.count([title]) > 1:  # a file for each annotator
                title = "gold" if names_summary(Path(labels.name).name) else f"annotator_{number}"
            elif labels.read_as["format"] == BARE_LINES:
                title = "label"
            if columns.setdefault(title, cells) != cells:
                raise SixvotesError(f"Both {labels.name} and another file have the column {title!r}. Rename it in one.")
    return replace(posts, columns=columns, read_as=posts.read_as | {"labels_from": [one.name for one in label_files]})


def refuse_unrelated(tables: Sequence[Table], options: ReadOptions) -> None:
    """Several files of a folder, or sheets of a workbook, are read only if they are one set of posts.

    They then have the same columns and share posts, as annotators' files do. Or one has posts, and the rest labels.
    """
    groups: dict[tuple[SixvotesError, str], list[Table]] = {}
    for table in tables:
        if table.error_unless_related:
            groups.setdefault((table.error_unless_related, table.split), []).append(table)
    for (doubt, _), group in groups.items():
        with_text = [table for table in group if text_columns(table, options)]
        labels_only = [table for table in group if not text_columns(table, options)]
        if not all(_are_alike(kind, options) for kind in (with_text, labels_only)):
            raise type(doubt)(f"{doubt} They are not read together, since their columns differ.")
        if with_text and labels_only and unused_columns(with_text[0], ()):
            raise type(doubt)(f"{doubt} They are not read together, since each seems to have labels.")
        texts = [set(map(cell_text, table.columns[text_columns(table, options)[0]])) - {""} for table in with_text]
        sharing = {
            one for pair in combinations(range(len(texts)), 2) if texts[pair[0]] & texts[pair[1]] for one in pair
        }
        if texts[1:] and len(sharing) < len(texts):
            raise type(doubt)(f"{doubt} They are not read together, since they do not share posts.")


def _are_alike(tables: list[Table], options: ReadOptions) -> bool:
    """Whether they have the same columns, apart from empty ones and those that --label_column names."""
    headers = set()
    for table in tables:
        filled = [title for title, cells in table.columns.items() if not all(map(is_blank, cells))]
        headers.add(frozenset(title.lower() for title in filled if title not in options.label_column))
    return len(headers) <= 1
