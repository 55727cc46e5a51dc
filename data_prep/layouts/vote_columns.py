"""The layouts that titles declare: by a usual title, by a task's name, by numbered annotators or by labels' names."""

import re
from collections.abc import Sequence

from ..reading.table import Table, name_key
from ..tasks import HARM_TITLES, Task
from .cell_syntax import is_missing
from .columns import (
    ANSWER_COLUMNS,
    ANSWER_NAMES,
    LABEL_NAMES,
    ROLES,
    TOTAL_NAMES,
    VAGUE_COLUMNS,
    VERDICT_COLUMNS,
    named,
    nested_answers,
    stem,
)
from .contents import holds_several
from .plan import Layout

VOTER = r"(?:annotator|annotation|annot|ann|rater|coder|worker|judge|labell?er|anotador|vote)"
_COUNT_WORD = re.compile(
    r"(?<![^_])(votes?|counts?|n|num|number|of|label|share|soft|p|prob|probability|scores?|value)(_|$)"
)
_FREE_TEXT = re.compile(r"comment|feedback|notes?$|explanation|reason|\.text$", re.I)


def _topic_of_one(title: str) -> str:
    *path, last = title.split(".")
    if path and name_key(last) in (*ANSWER_NAMES, "responses"):
        title = path[-1] if len(path) > 1 or last == "responses" else "label"
    return stem(title) or "label"


def topic_of(titles: Sequence[str]) -> str:
    """Return what the titles of a task's columns say of its question, or `label` if they say nothing.

    That is `rude` for `rude_label`, for `annotations.result.rude.choices`, and for `rude_rater1` with `rude_rater2`.
    """
    topics = [_topic_of_one(title.partition("@")[0]) for title in titles]  # annotators may be e-mail addresses
    if len(topics) == 1:
        return topics[0]
    shared = re.findall(r"[^\W\d_]+", topics[0])
    for topic in topics:
        shared = [word for word in shared if word in topic]
    telling = [word for word in shared if not re.fullmatch(rf"{VOTER}|labels?|(?!no|ok)..?", word)]
    return "_".join(telling) or "label"


def _names_harm(topic: str) -> bool:
    return re.sub(r"^(answer_|data_)?(is_|has_)?", "", topic) in HARM_TITLES


def one_means_harm(topic: str) -> bool:
    """Tell whether a 1 or a yes means harm under this title. The list is of safe cases: all others are unknown."""
    return topic in map(stem, (*LABEL_NAMES, "files")) or _names_harm(topic)


def total_column(table: Table, of: str = "") -> str | None:
    """Find the number of annotators. A column may have its own, such as toxicity_annotator_count."""
    own = [f"{name_key(of)}_{name}" for name in TOTAL_NAMES]
    return next(iter(named(table, [*own, *TOTAL_NAMES])), None)


def _per_annotator(table: Table, pattern: str, fewest: int = 2) -> list[Layout]:
    titles = [title for title in table.columns if re.fullmatch(pattern, stem(title))]
    # The order of annotators settles ties, so it must not depend on the order of columns.
    titles.sort(key=_in_natural_order)
    return [Layout(tuple(titles))] if len(titles) >= fewest else []


def _in_natural_order(title: str) -> list[str]:
    return [part.zfill(9) for part in re.split(r"(\d+)", name_key(title))]


def annotator_layouts(table: Table) -> list[Layout]:
    """Find columns such as rater_1 and rater_2, or en_a1 and en_a2. Each prefix gives a layout."""
    layouts = []
    prefixes = [re.fullmatch(rf"(.+_)?{VOTER}_?(\d+|_[a-z])|([a-z]{{2}}_)a\d+", stem(title)) for title in table.columns]
    for prefix in dict.fromkeys(match[1] or match[3] or "" for match in prefixes if match):
        layouts += _per_annotator(table, rf"{re.escape(prefix)}({VOTER}|a)_?(\d+|_[a-z])")
    return layouts


def label_layouts(table: Table, task: Task, prefix: str = "") -> list[Layout]:
    """Find a column for each label, such as yes_votes and no_votes, or task2_DIRECT with the prefix task2."""
    labels = {name_key(spelt): task.classes[column] for spelt, column in task.spellings().items()}
    if task.hierarchical:
        labels.setdefault("unknown", "UNKNOWN")
    found: dict[str, str] = {}
    for title in table.columns:
        rest = f"_{stem(title)}_"
        word = _COUNT_WORD.sub("", rest.replace(f"_{prefix}_", "_")).strip("_")
        if word and word in labels and (f"_{prefix}_" in rest if prefix else not word.isdigit()):
            found.setdefault(labels[word], title)
    if not set(task.classes[1:]) - set(task.optional_labels) <= set(found):
        return []
    if task.hierarchical and not prefix and "yes" in map(stem, table.columns):
        found.pop(task.no_label, None)  # beside a YES column, the NO column is the parent's
    return [Layout(tuple(found.values()), tuple(found), "counts", total_column(table))] if found else []


def count_layouts(table: Table, task: Task, prefix: str = "") -> list[Layout]:
    """As `label_layouts`, where the NO votes are known too: from a column, a total, or the parent task."""
    for layout in label_layouts(table, task, prefix):
        is_one_label = name_key(layout.columns[0]) in HARM_TITLES  # as `sexist` may be, beside a number of annotators
        if task.hierarchical or task.classes[0] in layout.labels or (layout.total and not is_one_label):
            return [layout]
    return []


def named_layouts(table: Table, task: Task) -> list[Layout]:
    """Find the columns that carry a task's name. Single votes come before counts, and those before one label."""
    names = list(dict.fromkeys(map(name_key, task.column or [task.name])))
    stems = [name for name in dict.fromkeys(map(stem, names)) if name not in (*LABEL_NAMES, "sexist") or name in names]
    exact = named(table, names)
    if len(exact) == len(names) > 1:
        return [Layout(tuple(exact))]
    loose = [title for title in table.columns if stem(title) in stems]
    single = [Layout((title,)) for title in dict.fromkeys(exact + loose)]
    layouts = [layout for layout in single if holds_several(table, layout)]
    for name in stems:
        voter = rf"({VOTER}|label|a|r)_?(\d+|_[a-z])"
        layouts += _per_annotator(table, rf"{name}_{voter}|{voter}_{name}")
        if name not in LABEL_NAMES:  # up to three numbers after a task are EXIST's subtasks, as in task1_2
            layouts += _per_annotator(table, rf"{name}_\d+", fewest=4 if name.startswith("task") else 2)
        layouts += count_layouts(table, task, name)
    return list(dict.fromkeys(layouts + single))


def _filled(table: Table, titles: Sequence[str]) -> list[Layout]:
    return [Layout((title,)) for title in titles if not all(map(is_missing, table.columns[title]))]


def usual_layouts(table: Table) -> list[Layout]:
    """Return the layouts of the first kind that the table has, since the later kinds can be derived from it.

    Two layouts of one kind bring a question.
    """
    choices = [title for title in table.answer_columns if not _FREE_TEXT.search(title)]  # a form may ask for comments
    one_label = _filled(table, named(table, ANSWER_COLUMNS + VERDICT_COLUMNS) + nested_answers(table))
    shares = _filled(table, named(table, ["soft_label"]))
    votes_in_columns = [layout for layout in annotator_layouts(table) if _filled(table, layout.columns)]
    votes_in_cells = [layout for layout in one_label if layout not in shares and holds_several(table, layout)]
    # With a row for each annotator, a column such as `majority` only repeats the post's verdict.
    own_answers = named(table, ANSWER_COLUMNS) if named(table, ROLES["annotator"]) else []
    named_for_harm = [title for title in table.columns if _names_harm(stem(title))]
    kinds = (
        _filled(table, choices),
        votes_in_columns + votes_in_cells,
        shares,
        _filled(table, own_answers),
        one_label,
        _filled(table, named_for_harm),
        _filled(table, named(table, VAGUE_COLUMNS)),
    )
    return next(filter(None, kinds), [])
