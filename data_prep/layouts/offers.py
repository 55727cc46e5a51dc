"""The readings that a question offers, the likeliest first. Only this file guesses, and the user decides."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, islice

from ..options import Flags
from ..reading.table import KEY_COLUMN, Table, cell_text, name_key
from ..tasks import HARM_TITLES
from .cell_syntax import is_fraction, is_missing, is_number, label_text, number
from .columns import LABEL_NAMES, PREDICTED_NAMES, ROLES, TOTAL_NAMES, VAGUE_COLUMNS, VOTER_NAMES, leaf, named
from .contents import contents_of, distinct, never_agree
from .plan import TICKS, Layout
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
    r"|(.*_)?(ids?|key|index|date|time|at|seconds|url|path|status|cancelled|hash|users?|length|train|test)"
)
_PERSON_TITLE = re.compile(r"annotator|rater|coder|worker|judge|labell?er|reviewer|user|name", re.I)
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
    return bool(_DESCRIPTIVE_TITLE.fullmatch(key)) or key in (*TOTAL_NAMES, "count") or leaf(title) in VOTER_NAMES


def _could_hold_labels(table: Table, title: str) -> bool:
    """Judge by the column's first different cells alone, so that it does not matter how common any is."""
    cells = [cell for _, cell in islice(distinct(table.columns[title]), SAMPLED_ROWS)]
    contents = contents_of(Table("", {"": cells}, range(len(cells))), Layout(("",)))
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
    words = set(re.findall(r"[a-z]+", name_key(title)))
    if name_key(title) in PREDICTED_NAMES:
        return -1
    if name_key(title) in VAGUE_COLUMNS:
        return 0
    return len(words & {"label", "labels", "gold", "final", "human", "votes"}) + len(words & HARM_TITLES)


def _group_readings(table: Table, titles: list[str]) -> list[Flags]:
    """Read several columns as annotators, or as the labels' counts or ticks, whichever is likelier first."""
    as_annotators: Flags = {"label_column": titles}
    rows = []
    for row in Layout(tuple(titles)).cells(table)[:SAMPLED_ROWS]:
        filled = [cell for cell in row if not is_missing(cell)]
        if not all(map(is_number, filled)):
            return [as_annotators]
        rows.append(list(map(number, filled)))
    counts = [f"{title}={title}" for title in titles]
    sums = list(map(sum, rows))
    for total in named(table, [*TOTAL_NAMES, "count"]):
        if list(map(cell_text, sums)) == list(map(label_text, table.columns[total][:SAMPLED_ROWS])):
            return [{"count_column": [*counts, f"total={total}"]}]
    are_ticks = all(few_values(table, title) <= set(TICKS) for title in titles)
    are_votes = any(len(row) < len(titles) or set(row) == {1} for row in rows)  # some skip a post, or all agree
    are_labels = len(set(sums)) == 1 or (are_ticks and not are_votes) or any(map(HARM_TITLES.__contains__, titles))
    return [{"count_column": counts}, as_annotators][:: 1 if are_labels else -1]


def _are_alike(values: set[str], others: set[str]) -> bool:
    return values <= others or others <= values or (all(map(is_number, values | others)) and bool(values & others))


def _without_numbers(title: str) -> str:
    return re.sub(r"\d+", "", title)


def _groups(table: Table, titles: list[str], with_label: bool = False) -> list[list[str]]:
    """List the columns that may belong together: those that are numbered alike, or else those with common values."""
    numbered: dict[str, list[str]] = {}
    for title in titles:
        numbered.setdefault(_without_numbers(title), []).append(title)
    values = {title: few_values(table, title) for title in titles}
    usual = {*LABEL_NAMES, *PREDICTED_NAMES} - {"label" if with_label else None}
    unusual = [title for title in titles if values[title] and name_key(title) not in usual]
    groups = list(numbered.values())
    for title in unusual[:10]:
        alike = [other for other in unusual if _are_alike(values[other], values[title])]
        groups.append([other for other in alike if any(map(is_missing, table.columns[other]))])
        groups.append(alike)
    different = dict.fromkeys(map(tuple, groups))
    return [list(group) for group in different if len(group) > 1 and values[group[0]] & values[group[1]]]


def _names_posts_or_people(table: Table, title: str, posts: Sequence[str]) -> bool:
    """Posts share labels, and a post's annotators sometimes agree. Ids are never shared, and names never agree."""
    if leaf(title) in LABEL_NAMES or _promise(title) > 0:
        return False
    cells = list(map(repr, table.columns[title]))
    pairs = set(zip(posts, cells, strict=True))
    is_id = len(pairs) == len(set(cells)) == len(few_values(table, title)) > 3
    return is_id or len(pairs) == len(table) >= 2 * len(set(posts))


def label_readings(table: Table, titles: Collection[str]) -> list[Flags]:
    """Offer readings of these columns. Those that seem to hold ids or annotators are offered only if all do."""
    titles = [title for title in table.columns if title in titles]
    texts = named(table, ROLES["text"]) or [str(flags["text_column"]) for flags in text_readings(table)]
    posts = list(map(repr, table.columns[texts[0]] if texts else range(len(table))))
    names = {title for title in titles if _names_posts_or_people(table, title, posts)}
    groups = [Layout(tuple(group)) for group in _groups(table, titles)]
    for layout in chain(annotator_layouts(table), groups):
        if all(map(_PERSON_TITLE.search, layout.columns)) and never_agree(table, layout):
            names.update(layout.columns)
    return _readings_of(table, [title for title in titles if title not in names] or titles)


def _readings_of(table: Table, titles: list[str]) -> list[Flags]:
    """Offer columns alone, as annotators or labels of one task, and as several tasks. Not every reading need work."""
    groups = _groups(table, titles) or _groups(table, titles, with_label=True)  # `label` may be the first annotator's
    singles: list[Flags] = [{"label_column": [title]} for title in sorted(titles, key=_promise, reverse=True)]
    total = total_column(table)
    if total and titles:
        singles.insert(0, {"count_column": [f"YES={max(titles, key=_promise)}", f"total={total}"]})
    together: list[Flags] = []
    for group in groups[:2]:
        together += _group_readings(table, group)
    numbered = {topic_of(group): group for group in groups if len(set(map(_without_numbers, group))) == 1}
    if len(numbered) > 1:
        return [together[0], _as_tasks(numbered), *together[1:], *singles]
    if numbered or "total=" in str(together[:1]):  # one annotator or one count alone is unlikely
        return [together[0], *singles[:2], *together[1:], *singles[2:]]
    own_tasks = _as_tasks({name_key(title): [title] for title in titles})
    each = [own_tasks] if 1 < len(titles) <= 8 else []
    return [*singles[:1], *together[:1], *singles[1:2], *together[1:2], *singles[2:4], *each, *singles[4:]]


def _as_tasks(titles_by_task: dict[str, list[str]]) -> Flags:
    entries = []
    for task, titles in titles_by_task.items():
        entries += [f"{task}={title}" for title in titles]
    return {"label_column": entries}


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
