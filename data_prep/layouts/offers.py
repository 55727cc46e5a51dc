"""The readings that a question offers, the likeliest first.

A reading is one way to read a table, given as the flags that declare it. `../question.py` tries only the first few, and
drops those that fail, so the order matters, but a reading need not work.

The code here guesses, and so must never choose a plan. Its results may only raise a question, fill one, or tell the
user of an unused column.
"""

import re
from collections.abc import Collection, Sequence
from itertools import chain, islice

from ..options import Flags
from ..reading.table import KEY_COLUMN, Table, cell_text, name_key
from ..tasks import HARM_TITLES
from .cell_syntax import is_fraction, is_missing, is_number, label_text
from .columns import LABEL_NAMES, PREDICTED_NAMES, ROLES, TOTAL_NAMES, VOTER_NAMES, leaf, named
from .contents import contents_of, distinct, never_agree
from .plan import ROWS_ARE, Layout
from .vote_columns import annotator_layouts, topic_of, total_column

SAMPLED_ROWS = 500
MOST_VALUES = 50  # a column with more different values is not taken for labels
LONGEST_LABEL = 80  # in characters
# Such columns have few values, but describe the post, its author or its annotators.
# The title is made of only the words in the first group, as `annotator_age` is, though not of `group` or `level` alone;
# or it starts with a word such as `id` or `user`; or has the word `annotators`; or ends in one such as `id` or `at`.
_DESCRIPTIVE_TITLE = re.compile(
    r"((data|meta|metadata|input|max|annotator|worker|rater|source|platform|site|domain|subreddit|board|bot|case|split"
    r"|fold|batch|round|set|date|time|year|month|created|updated|gender|age|country|location|ethnicity|education|lang"
    r"|language|status|project|title|assignments|likes|retweets|replies|meme|video|utc|timestamp|tainted|group|study"
    r"|levels?)(_|$))+(?<!^group)(?<!^level)|(id|user|author|predictions|drafts|unnamed|path|url|sensorial)(_.*)?|(.*_)?annotators(_.*)?"
    r"|(.*_)?(ids?|key|index|date|time|at|seconds|url|path|status|cancelled|hash|users?|length|train|test|h[oe]ld_?out)"
)
_PROMISING_WORDS = {"label", "labels", "gold", "final", "human", "votes", *HARM_TITLES}
_TOTALS = (*TOTAL_NAMES, "count")
_CONTEXT_TITLE = re.compile(r"context|parent|prev|templ|explan", re.I)


def few_values(table: Table, title: str) -> set[str]:
    """Return a column's different values in lower case, without the missing ones.

    The set is empty if there are over about `MOST_VALUES`, or if a cell is a list or a mapping.
    """
    cells: set[object] = set()
    for cell in table.columns[title]:
        if isinstance(cell, list | dict) or len(cells) > MOST_VALUES:
            return set()
        cells.add(cell)
    return {label_text(cell).casefold() for cell in cells if not is_missing(cell)}


def _only_describes(title: str) -> bool:
    key = name_key(title)
    return bool(_DESCRIPTIVE_TITLE.fullmatch(key)) or key in _TOTALS or leaf(title) in VOTER_NAMES


def _could_hold_labels(table: Table, title: str) -> bool:
    """Tell whether a column's values are short, and are few, or shares, or under a usual title for labels.

    Only the first different cells are looked at, so that it does not matter how common any is.
    """
    contents = contents_of([cell for _, cell in islice(distinct(table.columns[title]), SAMPLED_ROWS)])
    labels = contents.keys or contents.labels
    if not labels or max(map(len, labels)) > LONGEST_LABEL or all(label.count(" ") > 2 for label in labels):
        return False
    if leaf(title) in LABEL_NAMES or any(map(is_fraction, labels)):
        return True
    # A single value may be a tick, if other cells are blank.
    return len(labels) <= MOST_VALUES and (len(labels) > 1 or contents.has_blanks)


def _count_pairs(table: Table, title: str, keys: list[str]) -> int:
    """Count the different pairs of a row's key, such as its post or its annotator, and its cell in a column."""
    return len(set(zip(keys, map(repr, table.columns[title]), strict=True)))


def possible_label_columns(table: Table, used: Collection[str]) -> list[str]:
    """List the columns that look like labels, apart from the `used` ones."""
    unused = [title for title in table.columns if title not in (*used, KEY_COLUMN) and not _only_describes(title)]
    titles = [title for title in unused if _could_hold_labels(table, title)]
    if annotator_titles := named(table, ROLES["annotator"]):
        names = list(map(repr, table.columns[annotator_titles[0]]))
        people = len(set(names))
        # A column with one value for each annotator describes them. That shows only if they have a few rows each.
        if people <= len(table) / 4:
            titles = [title for title in titles if _count_pairs(table, title, names) > people]
    return titles


def _label_likeness(title: str) -> int:
    """Count the words of a title that suggest labels which people gave. A title for predictions gets -1."""
    if name_key(title) in PREDICTED_NAMES:
        return -1
    return len(_PROMISING_WORDS.intersection(re.findall(r"[a-z]+", name_key(title))))


def _without_names(table: Table, titles: list[str]) -> list[str]:
    """Leave out the columns that seem to name posts or people, unless that would leave none.

    Posts share labels, whereas an id belongs to one post. A post's annotators sometimes agree, whereas their names
    never do.
    """
    texts = named(table, ROLES["text"]) or [str(flags["text_column"]) for flags in text_readings(table)]
    posts = list(map(repr, table.columns[texts[0]] if texts else table.numbers))
    names: set[str] = set()
    for title in titles:
        pairs = _count_pairs(table, title, posts)
        is_id = pairs > 3 and pairs == len(few_values(table, title))
        is_annotator = pairs == len(table) and len(table) >= 2 * len(set(posts))
        if _label_likeness(title) < 1 and (is_id or is_annotator):
            names.add(title)
    for layout in annotator_layouts(table):
        if never_agree(table, layout):
            names.update(layout.columns)
    return [title for title in titles if title not in names] or titles


def _are_alike(values: set[str], others: set[str]) -> bool:
    """Tell whether two columns share a value, and are all numbers or one has only values of the other."""
    is_part = values <= others or others <= values
    return bool(values & others) and (is_part or all(map(is_number, values | others)))


def _groups(table: Table, titles: list[str]) -> list[list[str]]:
    """Return the groups of two or more columns with alike values, which could be annotators or labels of one task.

    Groups may overlap. The columns of a group that have blanks, as annotators leave them, come first as a group too.
    """
    unusual = [title for title in titles if name_key(title) not in (*LABEL_NAMES, *PREDICTED_NAMES)]
    if len(unusual) == 1 and "label" in titles:  # which may be the first annotator's
        unusual.insert(0, "label")
    values = {title: few_values(table, title) for title in unusual[:MOST_VALUES]}
    groups = []
    for own in values.values():
        alike = [title for title in values if _are_alike(values[title], own)]
        with_blanks = [title for title in alike if any(map(is_missing, table.columns[title]))]
        groups += [group for group in (with_blanks, alike) if len(group) > 1 and group not in groups]
    return groups


def _numbered_alike(groups: list[list[str]]) -> list[list[str]]:
    """Regroup the grouped columns by titles that differ only in their numbers, such as q1_rude and q2_rude."""
    numbered: dict[str, list[str]] = {}
    for title in dict.fromkeys(chain(*groups)):
        numbered.setdefault(re.sub(r"\d+", "", title), []).append(title)
    return [group for group in numbered.values() if len(group) > 1]


def _group_readings(table: Table, titles: list[str]) -> list[Flags]:
    """Offer several columns as annotators, and as the labels' counts or ticks. The likelier comes first."""
    counts = [f"{title}={title}" for title in titles]
    with_total: list[Flags] = [{"count_column": [*counts, f"total={total}"]} for total in named(table, _TOTALS)]
    readings: list[Flags] = [{"label_column": titles}, {"count_column": counts}]
    rows = [set(map(label_text, row)) for row in Layout(tuple(titles)).cells(table)[:SAMPLED_ROWS]]
    # Counts are likelier if every row is full and has a 0: annotators sometimes skip a post, or all find it harmful.
    if all("0" in row and "" not in row for row in rows) or not HARM_TITLES.isdisjoint(titles):
        readings.reverse()
    return with_total + readings


def _as_tasks(groups: list[list[str]]) -> Flags:
    """Return the reading in which each group of columns answers a task of its own."""
    entries = []
    for titles in groups:
        entries += [f"{topic_of(titles)}={title}" for title in titles]
    return {"label_column": entries}


def label_readings(table: Table, columns: Collection[str]) -> list[Flags]:
    """Offer these columns alone, together as the annotators or labels of one task, and as several tasks.

    The kinds take turns, so that each is among the few readings that a question shows.
    """
    titles = _without_names(table, [title for title in table.columns if title in columns])
    likeliest = sorted(titles, key=_label_likeness, reverse=True)
    singles: list[Flags] = [{"label_column": [title]} for title in likeliest]
    if total := total_column(table):
        singles.insert(0, {"count_column": [f"YES={likeliest[0]}", f"total={total}"]})
    groups = _groups(table, titles)
    numbered = _numbered_alike(groups)
    together: list[Flags] = []
    for group in (numbered or groups)[:2]:
        together += _group_readings(table, group)
    if len(numbered) > 1:
        together.insert(1, _as_tasks(numbered))
    if numbered or named(table, _TOTALS):  # one annotator or one count alone is unlikely
        return [*together[:1], *singles[:1], *together[1:], *singles[1:]]
    one_by_one = [[title] for title in titles]
    as_tasks = [_as_tasks(one_by_one)] if 1 < len(titles) <= 8 else []
    return [*singles[:1], *together[:1], *singles[1:2], *together[1:2], *singles[2:4], *as_tasks, *singles[4:]]


def text_readings(table: Table) -> list[Flags]:
    """Offer the columns that could hold the posts: first those with the most different sentences, and context last.

    A sentence has three words, or is long in a script that has no spaces. Over a twentieth of the rows must have one.
    """
    sentences = {}
    for title, cells in table.columns.items():
        texts = {cell_text(cell) for cell in cells[:SAMPLED_ROWS] if not isinstance(cell, dict)}
        sentences[title] = sum(text.count(" ") > 1 or (len(text) > 8 and not text.isascii()) for text in texts)
    titles = sorted(sentences, key=lambda title: (bool(_CONTEXT_TITLE.search(title)), -sentences[title]))
    return [{"text_column": title} for title in titles if sentences[title] > min(len(table), SAMPLED_ROWS) / 20]


def annotator_readings(table: Table, posts: Sequence[list[int]], used: Collection[str]) -> list[Flags]:
    """Offer the columns that could name the annotators, and then the words that --annotator_column takes instead.

    The values of such a column recur in the table, but never within one post. `posts` has each post's rows, and `used`
    the titles that are read as something else.
    """
    readings: list[Flags] = []
    for title, cells in table.columns.items():
        names = list(map(cell_text, cells))
        is_distinct = all(len(set(map(names.__getitem__, rows))) == len(rows) for rows in posts)
        if is_distinct and len(set(names)) < len(names) and title not in used:
            readings.append({"annotator_column": title})
    return readings + [{"annotator_column": mode} for mode in ROWS_ARE]
