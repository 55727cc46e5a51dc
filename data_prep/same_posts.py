"""Which items of several files are the same post."""

import logging
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from ..errors import SixvotesError
from ..metrics.scheme import Ints
from .corpus import Corpus

logger = logging.getLogger(__name__)

NO_POST = -1


def has_text(part: Corpus) -> bool:
    return "text" in part.files[0]["columns"]


def _keys_by_text(part: Corpus) -> list[Hashable]:
    """A text that a file has twice matches twice. Empty texts match nothing."""
    keys: list[Hashable] = []
    times: Counter[tuple[str, ...]] = Counter()
    for post, split in zip(part.posts, part.splits, strict=True):
        key = (split, *(" ".join(text.split()) for text in (post.text, *post.context.values())))
        times[key] += 1
        keys.append((key, times[key]) if key[1] else object())
    return keys


def _counts_up(ids: list[str]) -> bool:
    return (ids[0], ids[-1]) in [("0", str(len(ids) - 1)), ("1", str(len(ids)))]


def _matches_of_posts(parts: Sequence[Corpus]) -> list[int]:
    """For each item of the files, the first item that is the same post. An id counts only with the same text."""
    first_by_text: dict[Hashable, int] = {}
    first_by_id: dict[Hashable, int] = {}
    matches: list[int] = []
    for part in parts:
        text_keys, rows = _keys_by_text(part), range(len(matches), len(matches) + len(part))
        id_keys = list(zip(part.splits, part.ids, (" ".join(text.split()) for text in part.texts), strict=True))
        by_text = [first_by_text.get(key, row) for key, row in zip(text_keys, rows, strict=True)]
        by_id = [first_by_id.get(key, row) for key, row in zip(id_keys, rows, strict=True)]
        same_texts, same_ids = (sum(match < rows.start for match in found) for found in (by_text, by_id))
        # A file may only number its rows. Then its ids count up, or most of its texts are known under other ids.
        only_numbers_rows = same_texts > same_ids and (_counts_up(part.ids) or same_texts > len(part) / 2)
        has_real_ids = part.has_ids and parts[0].has_ids and not only_numbers_rows
        for text_key, id_key, match in zip(text_keys, id_keys, by_id if has_real_ids else by_text, strict=True):
            first_by_text.setdefault(text_key, match)
            first_by_id.setdefault(id_key, match)
            matches.append(match)
    return matches


def match_posts(parts: Sequence[Corpus], every: Corpus) -> Ints:
    """Files of posts come first. A file of labels is matched by id alone, and within its split if ids repeat."""
    matches = _matches_of_posts([part for part in parts if has_text(part)])
    has_posts = bool(matches)
    rows_by_id: dict[str, list[int]] = {}
    for row in sorted(set(matches)):
        rows_by_id.setdefault(every.ids[row], []).append(row)
    for part in (part for part in parts if not has_text(part)):
        for key, split in zip(part.ids, part.splits, strict=True):
            rows = rows_by_id.get(key, [NO_POST]) if has_posts else rows_by_id.setdefault(key, [len(matches)])
            if rows[1:] and len(rows := [row for row in rows if every.splits[row] == split]) != 1:
                raise SixvotesError(f"{part.name} is joined to the posts by id, but two posts have the id {key}.")
            matches.append(rows[0])
        strangers = [key for key, match in zip(part.ids, matches[-len(part) :], strict=True) if match == NO_POST]
        if len(strangers) == len(part):
            raise SixvotesError(f"{part.name}: none of its ids, such as {strangers[0]}, is in {parts[0].name}.")
        if strangers:
            logger.warning("%s: left out %d ids with no post, such as %s.", part.name, len(strangers), strangers[0])
    return np.array(matches)
