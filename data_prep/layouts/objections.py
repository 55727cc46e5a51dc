"""Content that contradicts a reading, which is one way to read a table.

Each `object_to_` function either returns nothing or raises an `AmbiguousError`, which `../question.py` words as a
question. None may change a plan. Every objection must be one that a flag can settle, and must not be raised again once
that flag is given.

A column's values are those of `few_values`: in lower case, and none at all if there are many.
"""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

from ..options import AmbiguousError, Flags, ReadOptions
from ..reading.table import Table, name_key, split_named_by
from ..tasks import NO_WORDS, YES_WORDS, harmless_by_name, label_key, ratings_of
from .cell_syntax import is_number, label_text
from .columns import (
    ANSWER_NAMES,
    LABEL_NAMES,
    PREDICTED_NAMES,
    VAGUE_COLUMNS,
    VERDICT_COLUMNS,
    leaf,
    named,
    stem,
)
from .contents import holds_several, never_agree
from .items import Items, gather_items, split_of_ticks
from .label_columns import YES_OR_NO
from .offers import annotator_readings, few_values, label_readings, possible_label_columns
from .plan import TICKS, Layout, Roles
from .vote_columns import total_column

NO_VOTE_WORDS = {"nl", "?", "skip", "skipped", "unsure"}  # answers that usually are abstentions
_TRAIN_OR_TEST = re.compile(r"(^|_|public|private)(train|test|entrena|prueba|hold.?out|held.?out)")
# The usual scales of 1 to 5 and 1 to 7, each with the number beside it that surveys use for "no answer".
_BESIDE_A_USUAL_SCALE = {"0 1 2 3 4 5": "0", "1 2 3 4 5 6": "6", "0 1 2 3 4 5 6 7": "0", "1 2 3 4 5 6 7 8": "8"}
MOST_COMPARED_LABELS = 50  # in the search for typing errors, which compares every pair
FEWEST_REPEATED_TEXTS = 5  # fewer recurring texts are taken for chance


def object_to_unread_split(table: Table, roles: Roles, layouts: Iterable[Layout], options: ReadOptions) -> None:
    """Stop where test rows could be trained on: at an unread column of splits, or a `split` with unknown names."""
    if options.split_column:
        return
    used = set(roles.titles).union(*(layout.columns for layout in layouts))
    for title in table.columns:
        if title == roles.split:
            is_doubtful = _has_unknown_splits(table, title)
        else:
            is_doubtful = title not in used and _names_splits(table, title, roles)
        if is_doubtful:
            cause = (
                f"{table.name}: {title!r} may say which rows are for training, but is not read so. --split_column "
                "names a column, whose values must be train, dev or test. Rename any others"
            )
            is_readable = split_of_ticks(title) or any(map(split_named_by, few_values(table, title)))
            readings = [{"split_column": title}] if is_readable else []
            raise AmbiguousError(cause, [*readings, {"split_column": "none"}], table)


def _has_unknown_splits(table: Table, title: str) -> bool:
    """Tell whether the column of splits names no known split at all.

    That is no cause for doubt under `subset`, which may be a topic or a source, or for numbers, which may be folds.
    """
    values = few_values(table, title)
    return name_key(title) != "subset" and not any(map(split_named_by, values)) and not all(map(is_number, values))


def _names_splits(table: Table, title: str, roles: Roles) -> bool:
    """Tell whether an unused column seems to give the splits, where no column `roles.split` does."""
    if roles.split and any(map(split_named_by, few_values(table, roles.split))):
        return False
    values = few_values(table, title)
    if values and values <= set(TICKS):
        return bool(split_of_ticks(title))
    words = [value for value in values if len(value) < 20]
    splits = set(map(split_named_by, words)) - {""}
    if len(values) == 1:  # one value matters only if the file's name does not give the same split
        return bool(splits - {table.split})
    return len(splits) > 1 or (len(values) <= 5 and any(map(_TRAIN_OR_TEST.search, words)))


def object_to_row_numbers(table: Table, roles: Roles, layouts: Iterable[Layout]) -> None:
    """Stop where a column such as `No.` would be read as the NO votes, but has another value in every row.

    Beside a column `yes`, it is in no doubt.
    """
    for layout, title in product(layouts, named(table, ["no"])):
        is_numbering = len(set(map(label_text, table.columns[title]))) == len(table) > 3
        if is_numbering and layout.labels and title in layout.columns and not named(table, ["yes"]):
            others = possible_label_columns(table, [*roles.titles, title])
            cause = f"{table.name}: {title!r} could count the NO votes, or number the rows. Name the labels' columns"
            as_counts = {"count_column": list(map("{}={}".format, layout.labels, layout.columns))}
            raise AmbiguousError(cause, [*label_readings(table, others or layout.columns)[:4], as_counts], table)


def object_to_rivals(table: Table, roles: Roles, usual: Sequence[Layout]) -> None:
    """Stop where the first of the `usual` layouts is not the only one that could hold the labels.

    A rival is another usual layout with other cells, or, beside a column of single labels, an unused column.
    Annotators' columns that never agree are in doubt themselves, since they may hold names.
    """
    chosen = usual[0]
    rivals = [layout.columns[0] for layout in usual[1:] if layout.cells(table) != chosen.cells(table)]
    others = possible_label_columns(table, [*roles.titles, *chosen.columns])
    if chosen.is_per_annotator and never_agree(table, chosen, fewest_rows=1 if others else 3):
        rivals += chosen.columns
    elif not holds_several(table, chosen) and not table.answer_columns:
        rivals += _rivals_of_one_label(table, chosen.columns[0], others)
    if rivals:
        cause = f"{table.name} has several columns that could be the labels. --label_column names the right ones"
        raise AmbiguousError(cause, label_readings(table, {*chosen.columns, *rivals, *others}), table)


def _rivals_of_one_label(table: Table, title: str, others: list[str]) -> list[str]:
    """List the columns that put the column `title` in doubt. `others` are the unused ones that could hold labels.

    Under a weak title, such as `class` or `toxic`, all others do. Under a strong one, such as `label`, or `sexist`
    over yes and no, only those do that contradict it.
    """
    values = few_values(table, title)
    has_usual_title = leaf(title) in (*LABEL_NAMES, *ANSWER_NAMES)
    if not has_usual_title and total_column(table) and all(map(str.isdecimal, values)):
        return [title]  # beside a number of annotators, the column itself may count votes
    is_sexism = stem(title).removeprefix("is_") in ("sexist", "sexism") and values <= YES_OR_NO
    if name_key(title) in VAGUE_COLUMNS or not (is_sexism or has_usual_title):
        return others
    derived = (*PREDICTED_NAMES, *VERDICT_COLUMNS)
    return [other for other in others if name_key(other) not in derived and _contradicts(table, title, other)]


def _contradicts(table: Table, title: str, other: str) -> bool:
    """Tell whether the column `other` has the same labels as `title`, other people's labels, or calls a 1 harmless."""
    values = few_values(table, title)
    other_values = few_values(table, other)
    if other_values == values:
        return True
    if len(other_values) != len(values):
        return False
    # With equally many values, `other` may only spell out the same labels, as `label_text` does beside `label`.
    # Each label then has one partner, and more pairs than labels mean that the columns disagree.
    pairs = set(zip(map(label_text, table.columns[title]), map(label_text, table.columns[other]), strict=True))
    if re.search("label|human|gold", name_key(other)) and len(set(filter(all, pairs))) > len(values):
        return True
    words_for_one = {word.casefold() for label, word in pairs if label == "1"}
    return words_for_one == {harmless_by_name(sorted(other_values))}


def object_to_joined_labels(table: Table, place: str, labels: Collection[str], options: ReadOptions) -> None:
    """Stop at a label that may be several with a mark between them, as `3, 5` and `joke_scorn` may.

    A comma is always in doubt. Any other mark is if the parts are labels too, and `/`, `#` and `+` also if a part
    recurs among the labels. `place` names the column in the message.
    """
    if options.label_separator or options.labels:
        return
    for mark in ",/#+_ ":
        parts = {label: list(map(str.strip, label.split(mark))) for label in labels}
        every = list(chain(*parts.values()))
        shares_parts = mark in "/#+" and len(set(every)) < len(every)
        for label in labels:
            if mark in label and (mark == "," or shares_parts or set(parts[label]) <= set(labels)):
                cause = f"{place} has {label[:60]!r}, which could be one label or several. --label_separator says which"
                raise AmbiguousError(cause, [{"label_separator": mark}, {"label_separator": "none"}], table)


def object_to_stray_labels(labels_by_table: Sequence[tuple[Table, Mapping[str, int]]], has_sets: bool) -> None:
    """Stop at a label that would become a class of a new task by mistake, or at files whose labels have none in common.

    Args:
        labels_by_table: Each table that answers the task, with the first row of each of its labels.
        has_sets: Whether the task is multi-label. Its labels need not be of one kind, so only typing errors count.
    """
    found: dict[str, tuple[str, str]] = {}  # by `label_key`, the label's first spelling and its place
    for table, labels in labels_by_table:
        keys = set(map(label_key, labels))
        is_apart = min(len(keys), len(found)) > 1 and keys.isdisjoint(found)
        for label, row in labels.items():
            found.setdefault(label_key(label), (label, table.place(row)))
        as_classes: Flags = {"labels": sorted(label for label, _ in found.values())}
        if is_apart:
            cause = f"{table.name} shares no label with {labels_by_table[0][0].name}. Spell them alike"
            raise AmbiguousError(f"{cause}, or take all for classes with --labels", [as_classes])
    compared = list(found)[:MOST_COMPARED_LABELS]
    codes = [] if has_sets else _off_the_scale(found)
    # By label and place, why each stray label is in doubt.
    causes = {found[key]: "could be a rating, or a code for a missing answer" for key in codes}
    for number, key in enumerate(compared):
        cause = _why_a_typo(key, compared[:number]) or ("" if has_sets else _why_out_of_place(key, compared))
        if cause:
            causes[found[key]] = cause
    if causes:
        (label, place), cause = next(iter(causes.items()))
        raise AmbiguousError(
            f"{place}: the label {label!r} {cause}. Correct it, leave the cell empty, or say what it is: no vote "
            "with --abstain, or a class with --labels",
            [{"abstain": [stray for stray, _ in causes]}, as_classes],
        )


def _off_the_scale(labels: Collection[str]) -> list[str]:
    """List the numbers that a gap parts from the scale, such as -99, -1 or 9 beside the ratings 1 to 5.

    Nothing in the cells tells the ratings 0 to 5 from those of 1 to 5 with a code, so that must be declared too.
    """
    if code := _BESIDE_A_USUAL_SCALE.get(" ".join(sorted(labels))):
        return [code]
    numbered = [label for label in labels if label.lstrip("-")[:1].isdigit()]
    ratings = ratings_of(numbered)
    if not ratings:
        return []
    # The scale starts as the two lowest ratings from 0 up. It grows upwards, and then down into the negative ones.
    outwards = sorted(ratings, key=lambda rating: (rating < 0, abs(rating)))
    scale = outwards[:2]
    step = abs(scale[1] - scale[0])
    is_symmetric = min(ratings) == -max(ratings) and len(ratings) > 3
    for rating in outwards[2:]:
        # A small file may skip some ratings, but no gap may lie before a number that surveys use as a code: a negative
        # one, unless the scale is like -2 to 2, or a final 8 or 9.
        is_usual_code = (rating < 0 and not is_symmetric) or 8 <= rating <= max(ratings) <= 9
        widest_gap = step if is_usual_code else max(max(scale) - min(scale), 3 * step)
        if min(scale) - widest_gap <= rating <= max(scale) + widest_gap:
            scale.append(rating)
    return [label for label, rating in zip(numbered, ratings, strict=True) if rating not in scale]


def _why_a_typo(label: str, earlier: Sequence[str]) -> str:
    """Say which `earlier` label this one nearly is, as part of a message, or return "" if there is none.

    Labels that differ in a number, in a last word of one letter, or by a word such as `non` are no typing errors.
    """
    for other in difflib.get_close_matches(label, earlier, cutoff=0.8):
        numberings = [re.findall(r"\d+|\b\w$", one) for one in (label, other)]
        if abs(len(label) - len(other)) <= 1 and numberings[0] == numberings[1]:
            return f"is nearly the same as {other!r}"
    return ""


def _why_out_of_place(label: str, labels: Collection[str]) -> str:
    """Say why a label is not of a kind with the other `labels`, as part of a message, or return "" if it is."""
    others = set(labels) - {label}
    if label in NO_VOTE_WORDS and len(others) > 1:
        return "may be no vote"
    if sum(map(is_number, others)) > 1 and not label.lstrip("-")[:1].isdigit():
        return "stands among numbers"
    # `none` and `sexist` are often classes among others, such as `racist`.
    says_yes_and_no = others & (set(NO_WORDS) - {"none"}) and others & (set(YES_WORDS) - {"sexist"})
    is_scale = ratings_of(list(labels)) and not {"2", "-1"}.isdisjoint(labels)  # which goes on beyond 0 and 1
    if says_yes_and_no and not is_scale and label not in YES_OR_NO:
        return "stands beside a yes and a no"
    return ""


def object_to_recurring_posts(items: Items, used: Collection[str], options: ReadOptions) -> None:
    """Stop where each row became an item, but most texts stand in several rows, which may be the votes on one post.

    Two kinds of table are in doubt. One has annotators and ids, which may only number its rows. The other has neither,
    but has a column that could name the annotators. `used` are the titles that the plan reads.
    """
    roles = items.roles
    is_in_doubt = bool(roles.id) == (roles.rows_are == "votes") and roles.rows_are != "labels"
    if not is_in_doubt or options.id_column or not roles.text or len(items) < len(items.table):
        return
    by_text = gather_items(items.table, replace(roles, id=None, rows_are="votes"))
    recurring = sum(len(rows) > 1 for rows in by_text.rows or ())
    if recurring < FEWEST_REPEATED_TEXTS or recurring <= len(by_text) / 2:
        return
    readings: list[Flags]
    if roles.id:
        readings = [{"id_column": "none"}, {"id_column": roles.id}]
    else:
        readings = [*annotator_readings(items.table, by_text.rows or [], used), {"id_column": "none"}]
        if readings[0] == {"annotator_column": "rows"}:  # no column was found to offer before it
            return
    cause = f"{items.table.name} has most of its texts in several rows, which could be the votes on one post"
    raise AmbiguousError(cause, readings, items.table)
