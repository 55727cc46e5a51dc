"""The task of columns that no definition names: a known task that has all their labels, or else a new one.

Throughout, `columns` are those that answer one task, in any number of files. The first gives a new task its name.
`has_sets` says that an annotator may choose several labels.

A task's direction is which of its labels means harm. It must come from a declaration: the labels' own words, the
column's title, or --positive_label. A bare 1 or yes never becomes a known task's YES without one.
"""

import unicodedata
from collections.abc import Sequence

from ...errors import SixvotesError
from ..options import AmbiguousError, ReadOptions
from ..reading.table import name_key
from ..tasks import (
    HARMLESS,
    MAX_LABELS,
    InferredTask,
    Task,
    built_in,
    harmless_by_name,
    harmless_first,
    label_key,
    ratings_of,
)
from .cell_syntax import is_number
from .label_columns import NO_LABEL_WORDS, LabelColumn, holds_sets
from .objections import NO_VOTE_WORDS, object_to_joined_labels, object_to_stray_labels
from .vote_columns import one_means_harm, topic_of

_KNOWN_BY_LABELS = ("exist", "exist-memes", "edos", "germs")  # the built-in definitions that labels alone may choose
_ZERO = ("0", "false")
_ONE = ("1", "true")
_ZERO_OR_ONE = {*_ZERO, *_ONE}
_BARE_ANSWERS = {*_ZERO_OR_ONE, "no", "yes", "n", "y", "nein", "ja", "si", "sí"}  # these do not say what was asked


def give_task(
    columns: Sequence[LabelColumn], options: ReadOptions, defined: Sequence[Task], like: Sequence[Task]
) -> None:
    """Give a task to the columns, in any files, that answer one question.

    Args:
        columns: The columns, which are changed in place. Each gets a `task`, and a `definition` if the task has one.
        options: The flags.
        defined: The tasks of a task file, one of which it must then be.
        like: A model's tasks, which are preferred to the built-in ones.
    """
    if defined:
        _give_known_task(columns, [defined])
        for column in columns:  # where no task fits, reading the votes reports the first stray label
            column.task = column.task or max(defined, key=column.overlaps)
            column.definition = defined
        return
    abstain = () if options.labels else _take_out_abstentions(columns)
    if not options.labels and not columns[0].is_named and _is_direction_known(columns, options, like):
        # That a 1 is harmless was declared for the model's own column, and does not hold for this one.
        usable = [task for task in like if not task.reads_yes_as_harmless]
        _give_known_task(columns, [usable, *map(built_in, _KNOWN_BY_LABELS)], abstain)
    _complete_task(columns, options, abstain)


def _complete_task(columns: Sequence[LabelColumn], options: ReadOptions, abstain: tuple[str, ...]) -> None:
    """Give the columns a new task, unless they have a known one that serves.

    A single-label task does not serve for sets of labels. A known NO / YES task is told what --positive_label says.
    """
    known = columns[0].task
    for column in columns:
        if not column.task and not column.layout.labels:
            object_to_joined_labels(column.table, column.place, column.labels, options)
    has_sets = any(holds_sets(column, options) for column in columns)
    positive = label_key(options.positive_label or "")
    if not known or (has_sets and not known.multi_label):
        task = _new_task(columns, options, has_sets, abstain)
        for column in columns:
            column.task = task
    elif known.classes == ("NO", "YES") and positive in (*_ZERO_OR_ONE, "yes"):
        for column in columns:
            column.task = _with_declared_direction(known, column, positive)


def _spelt_labels(columns: Sequence[LabelColumn]) -> dict[str, str]:
    """Map the `label_key` of each label to its first spelling."""
    spelt: dict[str, str] = {}
    for column in columns:
        for label in column.labels:
            spelt.setdefault(label_key(label), label)
    return spelt


def _take_out_abstentions(columns: Sequence[LabelColumn]) -> tuple[str, ...]:
    """Remove words such as `skip` from the columns' `labels` if all others are numbers, and return those words."""
    spelt = _spelt_labels(columns)
    ratings = set(spelt) - NO_VOTE_WORDS
    if len(ratings) < 2 or not all(map(is_number, ratings)):
        return ()
    for column in columns:
        column.labels = {label: row for label, row in column.labels.items() if label_key(label) in ratings}
    return tuple(sorted(spelt[word] for word in set(spelt) - ratings))


def _is_direction_known(columns: Sequence[LabelColumn], options: ReadOptions, like: Sequence[Task]) -> bool:
    """Tell whether a known task may take the labels. A bare 1 or yes means harm only where that is declared.

    Where it is not declared, and a model's NO / YES task is among `like`, the labels are meant for that task: so ask.
    """
    labels = set(_spelt_labels(columns))
    positive = label_key(options.positive_label or "")
    if not labels or not labels <= _BARE_ANSWERS:
        return True
    # Aliases can turn 0 and 1 round for a known task, but not NO and YES, which are its own labels.
    if positive == "no":
        return False
    if positive in _ZERO:
        return labels <= _ZERO_OR_ONE
    if one_means_harm(columns[0].topic) or positive in (*_ONE, "yes"):
        return True
    if any(task.classes == ("NO", "YES") and task.can_flag for task in like):
        cause = (
            f"{columns[0].place} does not say whether a 1 or a yes means harm. --positive_label names the harmful one"
        )
        raise AmbiguousError(cause, [{"positive_label": "1"}, {"positive_label": "0"}], columns[0].table)
    return False


def _give_known_task(
    columns: Sequence[LabelColumn], definitions: Sequence[Sequence[Task]], abstain: tuple[str, ...] = ()
) -> None:
    """Give the columns the best task that has all their labels. If no task has, they stay without one.

    The tasks of the first of the `definitions` win over all others. Then the task with the fewest labels that nobody
    used wins, where a binary task counts as having none, and then the earliest. It also gets the answers in `abstain`.
    """
    labels = set(_spelt_labels(columns))
    best_rank = None  # the lowest so far
    for place, definition in enumerate(definitions):
        for task in definition:
            unused = set(map(label_key, set(task.classes) - set(task.optional_labels))) - labels
            rank = (place > 0, 0 if task.scheme.binary else len(unused))
            if (best_rank is None or rank < best_rank) and all(column.fits(task) for column in columns):
                best_rank = rank
                for column in columns:
                    column.task = task.model_copy(update={"abstain": (*task.abstain, *abstain)})
                    column.definition = definition


def _with_declared_direction(task: Task, column: LabelColumn, positive: str) -> Task:
    """Record in a NO / YES task what --positive_label says of this column, so that a model remembers it.

    The task gets the column's title. If 0 is the harmful label, it also gets aliases that read 0 as YES and 1 as NO.
    """
    update: dict[str, object] = {"column": column.layout.columns[:1]}
    if positive in _ZERO:
        update["aliases"] = dict.fromkeys(_ZERO, task.labels[1]) | dict.fromkeys(_ONE, task.labels[0])
    return task.model_copy(update=update)


def _new_task(columns: Sequence[LabelColumn], options: ReadOptions, has_sets: bool, abstain: tuple[str, ...]) -> Task:
    """Make a task of the labels that --labels lists, or else of those in the columns."""
    first = columns[0]
    labels = options.labels or _found_labels(columns, has_sets)
    keys = set(map(label_key, labels))
    has_enough = bool(keys - {"no"}) if has_sets else len(keys) > 1  # a multi-label task has its NO besides
    if len(keys) < len(labels) or not has_enough:
        raise SixvotesError(f"{first.place} needs two different labels, and has {labels}. List them with --labels.")
    is_direction_unknown = has_sets or (keys <= _BARE_ANSWERS and not _one_means_harm_in(first))
    harmless = None if is_direction_unknown else harmless_by_name(labels)
    return InferredTask(
        name=_task_name(first.topic),
        labels=harmless_first(labels, harmless),
        harmless=harmless,
        multi_label=has_sets,
        abstain=abstain,
        column=() if first.layout.holds == "ticks" else first.layout.columns[:1],
    )


def _one_means_harm_in(column: LabelColumn) -> bool:
    """Tell whether the column's topic, or under TASK=COLUMN its title, says that a 1 means harm.

    The title does not count if the task's name suggests the opposite, as in `approved=label`.
    """
    name_sounds_harmless = not {*HARMLESS, "not", "non"}.isdisjoint(name_key(column.topic).split("_"))
    title_says_harm = column.is_named and one_means_harm(topic_of(column.layout.columns))
    return one_means_harm(column.topic) or (title_says_harm and not name_sounds_harmless)


def _task_name(topic: str) -> str:
    """Make a valid name for a task from a topic. One that is reserved, or says nothing, becomes `label`."""
    signs = name_key(unicodedata.normalize("NFKC", topic))
    name = "".join(sign for sign in signs if sign.isalpha() or sign.isdecimal() or sign == "_")
    return "label" if name in ("", "id", "text", "value", "files") else name


def _found_labels(columns: Sequence[LabelColumn], has_sets: bool) -> list[str]:
    """List the labels of a new task from its columns."""
    first = columns[0]
    spelt = _spelt_labels(columns)
    if has_sets and set(spelt) == {"0", "1"} and first.contents.has_lists:  # ticks, such as [1, 0, 1]
        return [f"label_{place + 1}" for place in range(first.contents.longest_list)]
    is_count = len(first.layout.labels) == 1  # one label's count or share. Its opposite has the other votes.
    if set(spelt) <= {*_ZERO_OR_ONE, "no", "yes"} and not has_sets and (is_count or not first.is_named):
        return ["NO", "YES"]
    if is_count:
        return [f"not {first.layout.labels[0]}", first.layout.labels[0]]
    if has_sets:
        spelt = {key: label for key, label in spelt.items() if key not in (*NO_LABEL_WORDS, "unknown")}
    return _in_order(spelt, columns, has_sets)


def _in_order(spelt: dict[str, str], columns: Sequence[LabelColumn], has_sets: bool) -> list[str]:
    """Return the labels in the order that a data set declares, or else by their ratings, or else by the alphabet.

    `spelt` is as `_spelt_labels` returns it. Too many labels are refused, and stray ones bring a question, unless the
    data set or the columns' titles declare them.
    """
    first = columns[0]
    rows = sum(len(column.table) for column in columns)
    if len(spelt) > min(MAX_LABELS, max(50, rows // 2)):
        raise SixvotesError(
            f"{first.place} holds {len(spelt)} different values, so it does not look like labels. Name the column "
            "with --label_column, or define the labels with --tasks_file."
        )
    declared = list(map(label_key, first.table.class_names.get(first.layout.columns[0], ())))
    if not declared and not first.layout.labels:
        object_to_stray_labels([(column.table, column.labels) for column in columns], has_sets)
    ratings = ratings_of(list(spelt)) or [0] * len(spelt)
    by_rating = [key for _, key in sorted(zip(ratings, spelt, strict=True))]
    return [spelt[key] for key in dict.fromkeys(declared + by_rating) if key in spelt]


def with_positive_label(task: Task, label: str | None, is_defined: bool) -> Task:
    """Return the task with the direction that --positive_label gives it.

    Args:
        task: The task. It is returned as it is unless `label` is one of its `ends` and changes its harmless label.
        label: The value of --positive_label, if that was given.
        is_defined: Whether the task comes from --tasks_file.
    """
    harmless = task.opposite_of(label) if label else None
    if harmless in (None, task.harmless):
        return task
    if isinstance(task, InferredTask) or (is_defined and task.harmless is None):
        return task.with_harmless_first(harmless)
    if task.harmless is None:  # a model's, whose labels must keep their order
        return task.model_copy(update={"harmless": harmless})
    raise SixvotesError(f"--positive_label {label} is this data's NO. To turn that round, define it in --tasks_file.")
