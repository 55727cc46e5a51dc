"""The layouts that titles declare: by a usual title, by a task's name, by numbered annotators or by labels' names.

The functions that find layouts return a list, the preferred one first, which is empty if the table has none. Their
patterns are matched against a title's `stem`, so they are in lower case, with `_` between words.

A column's topic is what its title says was asked, such as `rude`. It names a new task, and tells whether 1 means harm.
"""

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

# The words for an annotator that stand before a number, as in rater_1.
VOTER = r"(?:annotator|annotation|annot|ann|rater|coder|worker|judge|labell?er|anotador|vote)"
# The words that may stand around a label in the title of its column, as in number_of_yes_votes.
_COUNT_WORD = re.compile(
    r"(?<![^_])(votes?|counts?|n|num|number|of|label|share|soft|p|prob|probability|scores?|value)(_|$)"
)
_FREE_TEXT = re.compile(r"comment|feedback|notes?$|explanation|reason|\.text$", re.I)


def _topic_of_one(title: str) -> str:
    """Return the topic of one title. A nested title that ends in a word such as `choices` has it in the part before.

    In `annotations.label`, that part only names the list, so the topic is `label`. Argilla's `rude.responses` has no
    such outer part.
    """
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
    # Words of one or two letters are marks such as `a` and `en`, except for `no` and `ok`, which change the meaning.
    telling = [word for word in shared if not re.fullmatch(rf"{VOTER}|labels?|(?!no|ok)..?", word)]
    return "_".join(telling) or "label"


def _names_harm(topic: str) -> bool:
    """Tell whether a topic is a word for harm, perhaps with a prefix, as in `is_toxic` or MTurk's `Answer.toxic`."""
    return re.sub(r"^(answer_|data_)?(is_|has_)?", "", topic) in HARM_TITLES


def one_means_harm(topic: str) -> bool:
    """Tell whether a 1 or a yes means harm under this title. The list is of safe cases: all others are unknown."""
    # `files` is the column that `--label_column files` makes.
    return topic in map(stem, (*LABEL_NAMES, "files")) or _names_harm(topic)


def total_column(table: Table, of: str = "") -> str | None:
    """Return the title of the column with the number of annotators, or None if there is none.

    The column titled `of` may have a total of its own, which wins, as toxicity has in toxicity_annotator_count.
    """
    own = [f"{name_key(of)}_{name}" for name in TOTAL_NAMES]
    return next(iter(named(table, [*own, *TOTAL_NAMES])), None)


def _per_annotator(table: Table, pattern: str, fewest: int = 2) -> list[Layout]:
    """Make one layout of the columns whose stems match the pattern, if there are at least `fewest`."""
    titles = [title for title in table.columns if re.fullmatch(pattern, stem(title))]
    # The order of annotators settles ties, so it must not depend on the order of columns.
    titles.sort(key=_in_natural_order)
    return [Layout(tuple(titles))] if len(titles) >= fewest else []


def _in_natural_order(title: str) -> list[str]:
    """Return a sort key under which rater_2 comes before rater_10."""
    return [part.zfill(9) for part in re.split(r"(\d+)", name_key(title))]


def annotator_layouts(table: Table) -> list[Layout]:
    """Find columns such as rater_1 and rater_2, rude_coder_a and rude_coder_b, or en_a1 and en_a2.

    Each prefix, such as `rude_`, gives a layout of its own.
    """
    layouts = []
    pattern = rf"(?P<topic>.+_)?{VOTER}_?(\d+|_[a-z])|(?P<language>[a-z]{{2}}_)a\d+"
    matches = [re.fullmatch(pattern, stem(title)) for title in table.columns]
    for prefix in dict.fromkeys(match["topic"] or match["language"] or "" for match in matches if match):
        layouts += _per_annotator(table, rf"{re.escape(prefix)}({VOTER}|a)_?(\d+|_[a-z])")
    return layouts


def label_layouts(table: Table, task: Task, prefix: str = "") -> list[Layout]:
    """Find the layout with a column for each label, such as yes_votes and no_votes. There is one at most.

    With a `prefix`, each title must have that word too, as task2_DIRECT has task2. Every label needs a column, except
    the first class and the optional labels. The layout says `counts` until `label_columns.py` has seen the cells.
    """
    labels = {name_key(spelt): task.classes[column] for spelt, column in task.spellings().items()}
    if task.hierarchical:
        labels.setdefault("unknown", "UNKNOWN")
    found: dict[str, str] = {}  # each label's column
    for title in table.columns:
        padded = f"_{stem(title)}_"  # so that the prefix matches only whole words
        word = _COUNT_WORD.sub("", padded.replace(f"_{prefix}_", "_")).strip("_")
        # Without a prefix, a number is no label, since label_1 may be an annotator's column.
        if word and word in labels and (f"_{prefix}_" in padded if prefix else not word.isdigit()):
            found.setdefault(labels[word], title)
    if not set(task.classes[1:]) - set(task.optional_labels) <= set(found):
        return []
    if task.hierarchical and not prefix and "yes" in map(stem, table.columns):
        found.pop(task.no_label, None)  # beside a YES column, the NO column is the parent's
    return [Layout(tuple(found.values()), tuple(found), "counts", total_column(table))] if found else []


def count_layouts(table: Table, task: Task, prefix: str = "") -> list[Layout]:
    """Return the layout of `label_layouts` if the NO votes are known too: from a column, a total, or the parent."""
    for layout in label_layouts(table, task, prefix):
        # `sexist` is a spelling of YES, but even beside a number of annotators it may hold a label and not a count.
        is_one_label = name_key(layout.columns[0]) in HARM_TITLES
        if task.hierarchical or task.classes[0] in layout.labels or (layout.total and not is_one_label):
            return [layout]
    return []


def named_layouts(table: Table, task: Task) -> list[Layout]:
    """Find the layouts that carry a task's name, or the names under `column` in its definition.

    Their order is: a column with several votes in a cell, a column for each annotator, counts, and a column of single
    labels. If the task names several columns and the table has them all, they are its annotators.
    """
    names = list(dict.fromkeys(map(name_key, task.column or [task.name])))
    # A stem that is a common title says nothing of the task: EDOS's label_sexist must not claim every `sexist`.
    stems = [name for name in map(stem, names) if name not in (*LABEL_NAMES, "sexist") or name in names]
    exact = named(table, names)
    if len(exact) == len(names) > 1:
        return [Layout(tuple(exact))]
    loose = [title for title in table.columns if stem(title) in stems]
    single = [Layout((title,)) for title in exact + loose]
    layouts = [layout for layout in single if holds_several(table, layout)]
    for name in stems:
        voter = rf"({VOTER}|label|a|r)_?(\d+|_[a-z])"  # as in rude_rater1 and r1_rude
        layouts += _per_annotator(table, rf"{name}_{voter}|{voter}_{name}")
        if name not in LABEL_NAMES:  # up to three numbers after a task are EXIST's subtasks, as in task1_2
            layouts += _per_annotator(table, rf"{name}_\d+", fewest=4 if name.startswith("task") else 2)
        layouts += count_layouts(table, task, name)
    return list(dict.fromkeys(layouts + single))


def _filled_columns(table: Table, titles: Sequence[str]) -> list[Layout]:
    """Make a layout of each of these columns that has any value."""
    return [Layout((title,)) for title in titles if not all(map(is_missing, table.columns[title]))]


def usual_layouts(table: Table) -> list[Layout]:
    """Return the layouts under usual titles, of only the first kind in `kinds` that the table has.

    The earlier kinds say more, or are declared more clearly. If several layouts are returned, and their cells differ,
    `object_to_rivals` asks which is meant.
    """
    # A tool's export declares its answers, but its form may have asked for comments too.
    tools_answers = [title for title in table.answer_columns if not _FREE_TEXT.search(title)]
    one_label = _filled_columns(table, named(table, ANSWER_COLUMNS + VERDICT_COLUMNS) + nested_answers(table))
    shares = _filled_columns(table, named(table, ["soft_label"]))
    votes_in_columns = [layout for layout in annotator_layouts(table) if _filled_columns(table, layout.columns)]
    votes_in_cells = [layout for layout in one_label if layout not in shares and holds_several(table, layout)]
    # With a row for each annotator, a column such as `majority` only repeats the post's verdict.
    own_answers = named(table, ANSWER_COLUMNS) if named(table, ROLES["annotator"]) else []
    named_for_harm = [title for title in table.columns if _names_harm(stem(title))]
    kinds = (
        _filled_columns(table, tools_answers),
        votes_in_columns + votes_in_cells,
        shares,
        _filled_columns(table, own_answers),
        one_label,
        _filled_columns(table, named_for_harm),
        _filled_columns(table, named(table, VAGUE_COLUMNS)),
    )
    return next(filter(None, kinds), [])
