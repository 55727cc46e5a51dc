"""The readings that a question offers, the likeliest first. Only this file guesses, and the user decides."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, islice

from ..options import Flags
from ..reading.table import KEY_COLUMN, Table, cell_text, name_key
from ..tasks import HARM_TITLES
from .cell_syntax import is_fraction, is_missing, is_number, label_text
from .columns import LABEL_NAMES, PREDICTED_NAMES, ROLES, TOTAL_NAMES, VOTER_NAMES, leaf, named
from .contents import contents_of, distinct, never_agree
from .plan import Layout
from .vote_columns import annotator_layouts, topic_of, total_column

SAMPLED_ROWS = 500
MOST_VALUES = 50
LONGEST_LABEL = 80
# Such columns have few values, but describe the post, its author or its annotators.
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
    """Return a column's different values in lower case, or none if there are many."""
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
    """Judge by the column's first different cells alone, so that it does not matter how common any is."""
    contents = contents_of([cell for _, cell in islice(distinct(table.columns[title]), SAMPLED_ROWS)])
    labels = contents.keys or contents.labels
    if not labels or max(map(len, labels)) > LONGEST_LABEL or all(label.count(" ") > 2 for label in labels):
        return False
    if leaf(title) in LABEL_NAMES or any(map(is_fraction, labels)):
        return True
    return len(labels) <= MOST_VALUES and (len(labels) > 1 or contents.has_blanks)


def possible_label_columns(table: Table, used: Collection[object]) -> list[str]:
    """List the unused columns that have few values. With a row for each annotator, some only describe those."""
    unused = [title for title in table.columns if title not in (*used, KEY_COLUMN) and not _only_describes(title)]
    titles = [title for title in unused if _could_hold_labels(table, title)]
    for annotator in named(table, ROLES["annotator"])[:1]:
        names = list(map(repr, table.columns[annotator]))
        people = len(set(names))
        if people <= len(table) / 4:
            pairs = {title: set(zip(names, map(repr, table.columns[title]), strict=True)) for title in titles}
            titles = [title for title in titles if len(pairs[title]) > people]
    return titles


def _promise(title: str) -> int:
    """Rank a title by how much it sounds like labels that people gave."""
    if name_key(title) in PREDICTED_NAMES:
        return -1
    return len(_PROMISING_WORDS.intersection(re.findall(r"[a-z]+", name_key(title))))


def _without_names(table: Table, titles: list[str]) -> list[str]:
    """Leave out the columns that name posts or people. Posts share labels, and annotators sometimes agree."""
    texts = named(table, ROLES["text"]) or [str(flags["text_column"]) for flags in text_readings(table)]
    posts = list(map(repr, table.columns[texts[0]] if texts else table.numbers))
    names: set[str] = set()
    for title in titles:
        pairs = len(set(zip(posts, map(repr, table.columns[title]), strict=True)))
        is_id = pairs == len(few_values(table, title)) > 3
        if _promise(title) < 1 and (is_id or pairs == len(table) >= 2 * len(set(posts))):
            names.add(title)
    for layout in annotator_layouts(table):
        if never_agree(table, layout):
            names.update(layout.columns)
    return [title for title in titles if title not in names] or titles


def _are_alike(values: set[str], others: set[str]) -> bool:
    is_part = values <= others or others <= values
    return bool(values & others) and (is_part or all(map(is_number, values | others)))


def _groups(table: Table, titles: list[str]) -> list[list[str]]:
    """Group the columns that have the same kind of values. Those with blanks, as annotators leave, are a group too."""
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
    numbered: dict[str, list[str]] = {}
    for title in dict.fromkeys(chain(*groups)):
        numbered.setdefault(re.sub(r"\d+", "", title), []).append(title)
    return [group for group in numbered.values() if len(group) > 1]


def _group_readings(table: Table, titles: list[str]) -> list[Flags]:
    """Read several columns as annotators, or as the labels' counts or ticks, whichever is likelier first."""
    counts = [f"{title}={title}" for title in titles]
    with_total: list[Flags] = [{"count_column": [*counts, f"total={total}"]} for total in named(table, _TOTALS)]
    readings: list[Flags] = [{"label_column": titles}, {"count_column": counts}]
    rows = [set(map(label_text, row)) for row in Layout(tuple(titles)).cells(table)[:SAMPLED_ROWS]]
    if all("0" in row and "" not in row for row in rows) or not HARM_TITLES.isdisjoint(titles):
        readings.reverse()  # annotators would sometimes skip a post, or all find it harmful
    return with_total + readings


def _as_tasks(groups: list[list[str]]) -> Flags:
    entries = []
    for titles in groups:
        entries += [f"{topic_of(titles)}={title}" for title in titles]
    return {"label_column": entries}


def label_readings(table: Table, columns: Collection[str]) -> list[Flags]:
    """Offer these columns alone, as annotators or labels of one task, and as several tasks. Not every reading works."""
    titles = _without_names(table, [title for title in table.columns if title in columns])
    likeliest = sorted(titles, key=_promise, reverse=True)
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
    each = [_as_tasks(one_by_one)] if 1 < len(titles) <= 8 else []
    return [*singles[:1], *together[:1], *singles[1:2], *together[1:2], *singles[2:4], *each, *singles[4:]]


def text_readings(table: Table) -> list[Flags]:
    """Offer the columns whose cells differ and are sentences, or are long in a script that has no spaces."""
    sentences = {}
    for title, cells in table.columns.items():
        texts = {cell_text(cell) for cell in cells[:SAMPLED_ROWS] if not isinstance(cell, dict)}
        sentences[title] = sum(text.count(" ") > 1 or (len(text) > 8 and not text.isascii()) for text in texts)
    titles = sorted(sentences, key=lambda title: (bool(_CONTEXT_TITLE.search(title)), -sentences[title]))
    return [{"text_column": title} for title in titles if sentences[title] > min(len(table), SAMPLED_ROWS) / 20]


def annotator_readings(table: Table, posts: Sequence[list[int]], used: Collection[str]) -> list[Flags]:
    """Offer the columns whose values recur, but never within the rows of one of the `posts`, and then no column."""
    readings: list[Flags] = []
    for title, cells in table.columns.items():
        names = list(map(cell_text, cells))
        is_distinct = all(len(set(map(names.__getitem__, rows))) == len(rows) for rows in posts)
        if is_distinct and len(set(names)) < len(names) and title not in used:
            readings.append({"annotator_column": title})
    return readings + [{"annotator_column": mode} for mode in ("rows", "none", "distinct")]
