"""The task of a column whose name says nothing: a known task with these labels, or a new one."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import SixvotesError
from ..reading.table import Table, cell_text, name_key, stacked
from ..tasks import (
    MAX_LABELS,
    NO_WORDS,
    YES_WORDS,
    InferredTask,
    Task,
    built_in,
    harmless_by_name,
    harmless_first,
    label_key,
    names_harmlessness,
    ratings_of,
)
from .cells import Ballots, CellError, VoteReader, is_missing, label_text, number, unpack
from .columns import ANSWER_NAMES, stem
from .vote_columns import Layout, total_column

# A definition, with the layout of each of its tasks that the table has.
TasksAndLayouts = tuple[Sequence[Task], dict[str, Layout]]
_KNOWN_BY_LABELS = ("exist", "exist-memes", "edos", "convabuse", "germs")
_TIMES_AS_COMMON, _STRAY_SHARE = 10, 0.01
_NO_VOTE_CODES = ("nl", "?", "skip", "skipped", "unsure")
_INTEGER = re.compile(r"-?\d+")


@dataclass(frozen=True)
class TaskHints:
    """What helps to tell a table's tasks."""

    defined: Sequence[Task] = ()  # by a task file. They are the only candidates.
    seen: Sequence[Task] = ()  # of a model or of other files. They are preferred.
    tables: Sequence[Table] = ()  # all that are read together


def _labels_in(cell: Any, separator: str, depth: int = 0) -> Iterator[tuple[str, int]]:
    """Each label in a cell, with how deep it lies."""
    try:
        cell = unpack(cell)
    except CellError:
        return  # reading the votes reports it, with its place
    if isinstance(cell, dict):
        if all(re.fullmatch(r"[\d.eE+-]*", cell_text(value)) for value in cell.values()):
            yield from ((label_text(label), 0) for label in cell)
            return
        cell = list(cell.values())
    if (
        isinstance(cell, str)
        and not is_missing(cell)
        and (mark := next((sign for sign in f"|;{separator}" if sign in cell), None))
    ):
        cell = cell.split(mark)
    if isinstance(cell, list):
        for part in cell if depth < 3 else ():
            yield from _labels_in(part, separator, depth + 1)
    elif not is_missing(cell):
        yield label_text(cell), depth


def _joins(mark: str, labels: Collection[str]) -> bool:
    """Whether this mark stands between labels, although it could be part of one."""
    joined = [[label_text(part) for part in label.split(mark)] for label in labels if mark in label]
    parts = {part for pieces in joined for part in pieces}
    if not joined or "" in parts:
        return False
    if all(map(_INTEGER.fullmatch, parts)):  # two numbers may be a decimal or a fraction
        return any(len(pieces) > 2 or pieces[1] < "0" for pieces in joined) or (
            parts == {"0", "1"} and ["1", "1"] in joined
        )
    repeats = any(len(set(pieces)) < len(pieces) for pieces in joined)
    return mark != " " and (parts <= set(labels) or (mark != "_" and (repeats or len(parts) < len(joined))))


def labels_of(table: Table, layout: Layout, separator: str = "") -> tuple[Counter[str], bool]:
    """How often each label occurs, and whether an annotator may choose several."""
    if layout.labels:
        several = layout.ticked and any(cell is not None and len(cell) != 1 for cell in layout.cells(table))
        return Counter(layout.labels), several
    labels: Counter[str] = Counter()
    nested = listed = repeats = False
    cells = layout.cells(table)
    patterns = list(map(repr, cells))  # few of them occur, so each is read once
    examples = dict(zip(patterns, cells, strict=True))
    for pattern, times in Counter(patterns).items():
        cell = examples[pattern]
        found = list(_labels_in(cell, separator))
        for label, _ in found:
            labels[label] += times
        nested |= any(depth > 1 for _, depth in found)
        listed |= not isinstance(cell, Ballots | dict) and sum(depth > 0 for _, depth in found) > 1
        repeats |= len(set(found)) < len(found)
    if not separator and (mark := next((sign for sign in ",/_+# " if _joins(sign, labels)), None)):
        return labels_of(table, layout, mark)
    # Annotators sometimes agree, so lists that never repeat a label are label sets and not votes.
    return labels, nested or (listed and not repeats)


def _codes_for_no_vote(labels: Counter[str]) -> tuple[str, ...]:
    """Among whole numbers, a mark such as NL, for "not labelled", is no rating. Nor is a rare 0.5 among 0 and 1."""
    codes = {label for label in labels if label.casefold() in _NO_VOTE_CODES}
    fractions = {label for label in labels if label.startswith("0.")}
    are_rare = sum(labels[label] for label in fractions) <= _STRAY_SHARE * labels.total()
    if are_rare and set(labels) - codes - fractions == {"0", "1"}:
        codes |= fractions
    ratings = set(labels) - codes
    return tuple(sorted(codes)) if len(ratings) > 1 and all(map(_INTEGER.fullmatch, ratings)) else ()


def _as_yes_column(table: Table, layout: Layout, labels: Counter[str]) -> Layout | None:
    """A column of numbers that is the YES share, or the YES votes beside a number of annotators."""
    try:
        values = [number(label) for label in labels]
    except CellError:
        return None
    if len(layout.columns) > 1 or layout.labels or not values:
        return None
    total = total_column(table, layout.columns[0])
    shares = all(0 <= value <= 1 for value in values) and any(value % 1 for value in values)
    scalars = all(re.fullmatch(r"\s*[\d.]*\s*", cell_text(cell)) for cell in table.columns[layout.columns[0]])
    counts = total is not None and scalars and name_key(layout.columns[0]) == "votes"
    return Layout(layout.columns, ("YES",), total) if shares or counts else None


def _strays(task: Task, labels: Counter[str]) -> Counter[str]:
    reader, strays = VoteReader(task), Counter[str]()
    for label, count in labels.most_common(MAX_LABELS):
        try:
            reader.ballots(label)
        except CellError:
            strays[label] = count
    return strays


def task_for_layout(table: Table, layout: Layout, known: TaskHints, name: str | None = None) -> TasksAndLayouts:
    """`name` is for a task that has to be inferred. By default, it comes from the columns' titles."""
    (labels, several), defined, name = labels_of(table, layout), known.defined, name or _name_of(layout)
    are_defined = any(not _strays(task, labels) for task in defined)
    if (yes_column := _as_yes_column(table, layout, labels)) and not (
        are_defined and any("." in label for label in labels)
    ):
        layout, labels = yes_column, Counter(["YES"])
        if not defined and names_harmlessness(name):  # the share of those who found it so
            layout = replace(layout, labels=(label_key(name).removeprefix("is "),))
            task = infer_task(table, layout, name, known)
            return [task], {task.name: layout}
    codes = () if defined else _codes_for_no_vote(labels)
    labels = Counter({label: count for label, count in labels.items() if label not in codes})
    seen = [task for task in known.seen if not task.reads_yes_as_harmless or layout.columns[0] in task.column]
    definitions = [defined] if defined else [seen, *map(built_in, _KNOWN_BY_LABELS)]

    def misfit(pair: tuple[Sequence[Task], Task]) -> tuple[int, bool, int]:
        tasks, task = pair
        absent = set(map(label_key, set(task.classes) - set(task.optional_labels))) - set(map(label_key, labels))
        return _strays(task, labels).total(), tasks is not seen, 0 if task.scheme.binary else len(absent)

    tasks, task = min(((tasks, task) for tasks in definitions for task in tasks), key=misfit)
    strays = _strays(task, labels)
    # Typing errors make no new task. Reading the votes reports them, with their place.
    typos = 3 * strays.total() <= labels.total() and all(
        not _INTEGER.fullmatch(label) and (count == 1 or difflib.get_close_matches(label_key(label), task.spellings()))
        for label, count in strays.items()
    )
    is_reversed = task.classes == ("NO", "YES") and task.name != name and not layout.labels and names_harmlessness(name)
    if not defined and (is_reversed or not typos or (layout.ticked and several and not task.multi_label)):
        task = infer_task(table, layout, name, known)
        tasks = [task]
    elif codes := tuple(code for code in codes if code not in (*task.abstain, *task.classes)):
        abstaining = task.model_copy(update={"abstain": (*task.abstain, *codes)})
        tasks = [abstaining if other is task else other for other in tasks]
    return tasks, {task.name: layout}


def _name_of(layout: Layout) -> str:
    """Of a nested column such as annotations.result.tone.choices, the question's."""
    *path, last = layout.columns[0].split(".")
    if len({title.rpartition(".")[0] for title in layout.columns}) > 1:  # annotators, perhaps by e-mail address
        return "label"
    if len(layout.columns) > 1 or (path and name_key(last) in ANSWER_NAMES):
        return stem(path[-1]) if len(path) > 1 else "label"
    if path and last == "responses":
        return stem(path[-1])
    return stem(layout.columns[0])


def _refuse_typing_errors(tables: Sequence[Table], layout: Layout, counts: Counter[str], multi_label: bool) -> None:
    """A stray label would become a class of its own, and cost a YES / NO task its NO."""
    by_key = Counter[str]()
    for label, count in counts.items():
        by_key[label_key(label)] += count
    commonest = [label for label, _ in by_key.most_common(2)]
    are_few = sum(count for _, count in by_key.most_common()[2:]) <= _STRAY_SHARE * by_key.total()
    for label, count in by_key.most_common():
        alike = [label.rstrip(". ")] if label.endswith(".") and label.rstrip(". ") in by_key else []
        is_rare = label not in commonest and not multi_label  # among sets of labels, many are rare
        if is_rare:
            common = [other for other, times in by_key.items() if times >= _TIMES_AS_COMMON * count]
            alike += [one for one in difflib.get_close_matches(label, common, cutoff=0.75) if _is_slip(label, one)]
            alike += [one for one in commonest if one.replace(" ", "") == label.replace(" ", "").rstrip(".")]
        if alike:
            cause = f"looks like a typing error for {alike[0]!r}"
        elif is_rare and are_few and harmless_by_name(commonest) and label != "2":  # the next rating after 0 and 1
            cause = f"stands among {commonest[0]!r} and {commonest[1]!r}"
        else:
            continue
        raise SixvotesError(
            f"{_place_of(label, tables, layout)}: the rare label {label!r} {cause}. Correct it or leave the cell "
            "empty. Or list it in a --tasks_file, under `labels`, or under `abstain` if it is no vote."
        )


def _place_of(label: str, tables: Sequence[Table], layout: Layout) -> str:
    for table in tables:
        for row, cell in enumerate(layout.cells(table)):
            if any(label_key(found) == label for found, _ in _labels_in(cell, ",")):
                return table.place(row)
    return tables[0].name


def _is_slip(label: str, other: str) -> bool:
    """Labels that differ in a number, or by a word such as `non`, are different labels."""
    return abs(len(label) - len(other)) <= 1 and re.findall(r"\d+|\b\w$", label) == re.findall(r"\d+|\b\w$", other)


def _tables_of_task(table: Table, layout: Layout, known: TaskHints) -> list[Table]:
    """One annotator's file, or one split's, may lack a label. A column with wholly other labels is another task's."""
    tables = [table]
    others = [other for other in known.tables if other is not table and set(layout.columns) <= set(other.columns)]
    labels = set(map(label_key, labels_of(table, layout)[0])) if others else set()
    for other in others if not layout.labels else ():
        theirs = set(map(label_key, labels_of(other, layout)[0]))
        if labels & theirs or min(len(labels), len(theirs)) == 1:
            tables.append(other)
    return tables


def infer_task(table: Table, layout: Layout, name: str, known: TaskHints) -> Task:
    tables = _tables_of_task(table, layout, known)
    counts, multi_label = labels_of(stacked(tables) if tables[1:] else table, layout)
    codes = _codes_for_no_vote(counts)
    counts = Counter({label: count for label, count in counts.items() if label not in codes})
    if len(layout.labels) == 1:  # one label's votes, and their total
        counts[f"not {layout.labels[0]}"] = 1
    spelt = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if len(spelt) == 1:
        raise SixvotesError(
            f"{table.name}: {layout.columns[0]!r} holds only one value, so its task cannot be inferred. "
            "Define the labels with --tasks_file, or name another column with --label_column."
        )
    if not 2 <= len(spelt) <= min(MAX_LABELS, max(50, sum(map(len, tables)) // 2)):
        raise SixvotesError(
            f"{table.name}: {layout.columns[0]!r} holds {len(spelt)} different values, so it does not look like "
            "labels. Name the column with --label_column, or define the labels with --tasks_file."
        )
    declared = [label_key(label) for label in table.class_names.get(layout.columns[0], ())]
    if not declared and not layout.labels:
        _refuse_typing_errors(tables, layout, counts, multi_label)
    ordered = [key for _, key in sorted(zip(ratings_of(list(spelt)) or [0] * len(spelt), spelt, strict=True))]
    keys = [key for key in dict.fromkeys([*declared, *ordered]) if key in spelt]
    if multi_label:
        keys = [key for key in keys if key not in ("-", "no", "none", "unknown")] or keys[:1]
    elif len(keys) == 2:
        keys.sort(key=lambda key: -counts[spelt[key]])
    name = name_key(name) if name_key(name) not in ("", "id", "text", "value") else "label"
    labels = [spelt[key] for key in keys]
    says_yes_or_no = {*keys} <= {*NO_WORDS, *YES_WORDS, "y", "n"}
    is_unknown = multi_label or (says_yes_or_no and names_harmlessness(name))
    harmless = None if is_unknown else harmless_by_name(labels)
    return InferredTask(
        name=name,
        labels=harmless_first(labels, harmless),
        harmless=harmless,
        multi_label=multi_label,
        abstain=codes,
        column=() if layout.ticked else layout.columns[:1],
    )
