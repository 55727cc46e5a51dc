"""Columns that look like labels but were not read, and the flags that would read them."""

import shlex
from collections.abc import Collection

from ..reading.table import Table, name_key
from .cells import is_missing, is_share, label_text
from .columns import LABEL_NAMES, TOTAL_NAMES, VOTER_NAMES, leaf
from .inferred_tasks import labels_of
from .vote_columns import Layout

SAMPLED_ROWS = 500
MAX_VALUES, MAX_LABEL_CHARACTERS = 50, 80
# Few values, but about the post, its author or its annotators.
_NO_LABELS = {
    *("source", "platform", "site", "domain", "subreddit", "board", "bot", "case", "split", "fold", "batch", "round"),
    *("id", "ids", "key", "index", "unnamed", "date", "time", "year", "month", "created", "updated", "at", "seconds"),
    *("user", "users", "author", "annotators", "gender", "age", "country", "location", "lang", "language"),
    *("status", "project", "title", "assignments", "likes", "retweets", "replies", "length", "url", "path"),
    *("meme", "video", "cancelled", "hash", "predictions", "drafts", "assignmentstatus", "worktimeinseconds"),
}


def looks_like_labels(table: Table, title: str) -> bool:
    is_named = leaf(title) in LABEL_NAMES
    if not is_named and (leaf(title) in (*VOTER_NAMES, *TOTAL_NAMES) or _NO_LABELS & set(name_key(title).split("_"))):
        return False
    cells = [cell for cell in table.columns[title][:: len(table) // SAMPLED_ROWS + 1] if not is_missing(cell)]
    if any(isinstance(part, dict) for cell in cells if isinstance(cell, dict) for part in cell.values()):
        return False  # such as EXIST's sensor readings; any labels inside have columns of their own
    labels, _ = labels_of(Table("", {title: cells}, range(len(cells))), Layout((title,)))
    if len(labels) < 2 - is_named or max(map(len, labels)) > MAX_LABEL_CHARACTERS:
        return False
    are_shares = all(map(is_share, labels))
    return is_named or are_shares or len(labels) <= min(MAX_VALUES, max(2, 0.6 * labels.total()))


def unused_columns(table: Table, used: Collection[str]) -> list[str]:
    return [title for title in table.columns if title not in used and looks_like_labels(table, title)]


def flags_for(table: Table, titles: list[str]) -> list[str]:
    """Each way to read these columns, ready to paste."""
    ways = [["--label_column", title] for title in titles]
    if len(titles) > 1:
        ways.append(["--label_column", *(f"{name_key(title)}={title}" for title in titles)])
    counts = [
        title for title in titles if all(is_missing(own) or label_text(own).isdecimal() for own in table.columns[title])
    ]
    if len(counts) > 1:
        ways.append(["--count_column", *(f"{title}={title}" for title in counts)])
    return [shlex.join(way) for way in ways]
