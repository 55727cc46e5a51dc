"""Content that contradicts a reading. Each function here stops with a question, and none chooses anything."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from ..options import AmbiguousError, Flags, ReadOptions
from ..reading.table import Table, cell_text, name_key, split_named_by
from ..tasks import NO_WORDS, YES_WORDS, harmless_by_name, label_key, ratings_of
from .cell_syntax import is_number, label_text
from .columns import (
    ANSWER_NAMES,
    LABEL_NAMES,
    PREDICTED_NAMES,
    VAGUE_COLUMNS,
    VERDICT_COLUMNS,
    leaf,
    stem,
)
from .contents import holds_several, never_agree
from .items import Items, gather_items, split_of_ticks
from .offers import annotator_readings, few_values, label_readings, possible_label_columns
from .plan import TICKS, Layout, Roles
from .vote_columns import total_column

NO_VOTE_WORDS = {"nl", "?", "skip", "skipped", "unsure"}
_TRAIN_OR_TEST = re.compile(r"(^|_|public|private)(train|test|entrena|prueba|hold.?out|held.?out)")
# The usual scales of 1 to 5 and 1 to 7, each with the number beside it that surveys use for "no answer".
_BESIDE_A_USUAL_SCALE = {"0 1 2 3 4 5": "0", "1 2 3 4 5 6": "6", "0 1 2 3 4 5 6 7": "0", "1 2 3 4 5 6 7 8": "8"}
MOST_COMPARED_LABELS = 50
FEWEST_REPEATED_TEXTS = 5


def object_to_unread_split(table: Table, roles: Roles, layouts: Iterable[Layout], options: ReadOptions) -> None:
    """Stop where test rows could be trained on: at an unread column of splits, or a `split` with unknown names."""
    used = set(roles.titles).union(*(layout.columns for layout in layouts))
    for title in table.columns if not options.split_column else ():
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
    """A `subset` may be a topic or a source, and numbers may be folds."""
    values = few_values(table, title)
    return name_key(title) != "subset" and not any(map(split_named_by, values)) and not all(map(is_number, values))


def _names_splits(table: Table, title: str, roles: Roles) -> bool:
    if roles.split and any(map(split_named_by, few_values(table, roles.split))):
        return False
    values = few_values(table, title)
    if values and values <= set(TICKS):
        return bool(split_of_ticks(title))
    words = [value for value in values if len(value) < 20]
    splits = set(map(split_named_by, words)) - {""}
    if len(values) == 1:
        return bool(splits - {table.split})
    return len(splits) > 1 or (len(values) <= 5 and any(map(_TRAIN_OR_TEST.search, words)))


def object_to_rivals(table: Table, roles: Roles, usual: Sequence[Layout]) -> None:
    """Stop where the first of the `usual` layouts is not the only one that could hold the labels."""
    chosen = usual[0]
    rivals = [layout.columns[0] for layout in usual[1:] if layout.cells(table) != chosen.cells(table)]
    others = possible_label_columns(table, [*roles.titles, *chosen.columns])
    if chosen.is_per_annotator and never_agree(table, chosen, fewest_panels=1 if others else 3):
        rivals += chosen.columns
    elif not holds_several(table, chosen) and not table.answer_columns:
        rivals += _rivals_of_one_label(table, chosen.columns[0], others)
    if rivals:
        cause = f"{table.name} has several columns that could be the labels. --label_column names the right ones"
        raise AmbiguousError(cause, label_readings(table, {*chosen.columns, *rivals, *others}), table)


def _rivals_of_one_label(table: Table, title: str, others: list[str]) -> list[str]:
    """List the other columns with the same labels. Beside a weaker title than `label`, any may hold the labels."""
    values = few_values(table, title)
    if leaf(title) not in (*LABEL_NAMES, *ANSWER_NAMES) and total_column(table) and all(map(str.isdecimal, values)):
        return [title]  # which may count votes
    is_sexism = stem(title).removeprefix("is_") in ("sexist", "sexism") and values <= {*NO_WORDS, *YES_WORDS}
    if name_key(title) in VAGUE_COLUMNS or not (is_sexism or leaf(title) in (*LABEL_NAMES, *ANSWER_NAMES)):
        return others
    derived = (*PREDICTED_NAMES, *VERDICT_COLUMNS)
    return [other for other in others if name_key(other) not in derived and _contradicts(table, title, other)]


def _contradicts(table: Table, title: str, other: str) -> bool:
    """Tell whether another column has the same labels, other people's labels, or calls a 1 harmless."""
    values = few_values(table, title)
    words = few_values(table, other)
    if len(words) != len(values) or words == values:
        return words == values
    pairs = set(zip(map(label_text, table.columns[title]), map(label_text, table.columns[other]), strict=True))
    if re.search("label|human|gold", name_key(other)) and len(set(filter(all, pairs))) > len(values):
        return True
    return {word.casefold() for label, word in pairs if label == "1"} == {harmless_by_name(sorted(words))}


def object_to_joined_labels(table: Table, place: str, labels: Collection[str], options: ReadOptions) -> None:
    """Stop at a label that may be several with a mark between them, as `3, 5` and `joke_scorn` may."""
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
    """Stop at a label that would become a class by mistake. Each table's labels come with their first rows."""
    found: dict[str, tuple[str, str]] = {}  # by key, the label and its place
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
    causes = {found[key]: "could be a rating, or a code for a missing answer" for key in codes}
    for number, key in enumerate(compared):
        cause = _slip(key, compared[:number]) or ("" if has_sets else _misfit(key, compared))
        if cause:
            causes[found[key]] = cause
    for (label, place), cause in causes.items():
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
    outwards = sorted(ratings, key=lambda rating: (rating < 0, abs(rating)))
    scale = outwards[:2]
    step = abs(scale[1] - scale[0])
    is_symmetric = min(ratings) == -max(ratings) and len(ratings) > 3
    for rating in outwards[2:]:
        # A small file may skip some ratings, but no gap may lie before a number that surveys use as a code.
        is_usual_code = (rating < 0 and not is_symmetric) or 8 <= rating <= max(ratings) <= 9
        widest_gap = step if is_usual_code else max(max(scale) - min(scale), 3 * step)
        if min(scale) - widest_gap <= rating <= max(scale) + widest_gap:
            scale.append(rating)
    return [label for label, rating in zip(numbered, ratings, strict=True) if rating not in scale]


def _slip(label: str, earlier: Sequence[str]) -> str:
    """Labels that differ in a number, a single-letter word or a word such as `non` are no typing errors."""
    for other in difflib.get_close_matches(label, earlier, cutoff=0.8):
        marks = [re.findall(r"\d+|\b\w$", one) for one in (label, other)]
        if abs(len(label) - len(other)) <= 1 and marks[0] == marks[1]:
            return f"is nearly the same as {other!r}"
    return ""


def _misfit(label: str, labels: Collection[str]) -> str:
    others = set(labels) - {label}
    if label in NO_VOTE_WORDS and len(others) > 1:
        return "may be no vote"
    if sum(map(is_number, others)) > 1 and not label.lstrip("-")[:1].isdigit():
        return "stands among numbers"
    says_yes_and_no = others & set(NO_WORDS) - {"none"} and others & set(YES_WORDS) - {"sexist"}
    is_scale = ratings_of(list(labels)) and not {"2", "-1"}.isdisjoint(labels)
    if says_yes_and_no and not is_scale and label not in (*NO_WORDS, *YES_WORDS):
        return "stands beside a yes and a no"
    return ""


def object_to_recurring_posts(items: Items, used: Collection[str], options: ReadOptions) -> None:
    """Stop where most texts stand in several items, as with a row for each vote under ids that only number the rows."""
    roles = items.roles
    is_settled = options.id_column or bool(roles.id) != (roles.rows_are == "votes") or roles.rows_are == "labels"
    if is_settled or not roles.text or len(items) < len(items.table):
        return
    by_text = gather_items(items.table, replace(roles, id=None, rows_are="votes"))
    recurring = sum(len(rows) > 1 for rows in by_text.rows or ())
    if recurring < FEWEST_REPEATED_TEXTS or 2 * recurring <= len(by_text):
        return
    readings: list[Flags] = [{"id_column": "none"}, {"id_column": cell_text(roles.id)}]
    if not roles.id:
        readings = [*annotator_readings(items.table, by_text.rows or [], used), {"id_column": "none"}]
    if roles.id or readings[0] != {"annotator_column": "rows"}:
        cause = f"{items.table.name} has most of its texts in several rows, which could be the votes on one post"
        raise AmbiguousError(cause, readings, items.table)
