"""Several files as one corpus. The same post in two files is one item, with the votes of both."""

import logging
import os
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ..errors import SixvotesError
from ..metrics.scheme import Bools, Ints
from .corpus import Corpus
from .ledger import transfer
from .tasks import InferredTask, Task
from .votes import Votes

logger = logging.getLogger(__name__)

NO_POST = -1


def _has_text(part: Corpus) -> bool:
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


def _match_posts(parts: Sequence[Corpus], every: Corpus) -> Ints:
    """Files of posts come first. A file of labels is matched by id alone, and within its split if ids repeat."""
    matches = _matches_of_posts([part for part in parts if _has_text(part)])
    has_posts = bool(matches)
    rows_by_id: dict[str, list[int]] = {}
    for row in sorted(set(matches)):
        rows_by_id.setdefault(every.ids[row], []).append(row)
    for part in (part for part in parts if not _has_text(part)):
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


def names_summary(name: str) -> bool:
    """Whether a file's or a sheet's name says that it holds the verdicts, and not one annotator's votes."""
    words = set(re.findall(r"[a-z]+", name.lower())) - {"label", "labels", "csv", "tsv", "txt", "json", "jsonl", "xlsx"}
    return words == {"final"} or not words.isdisjoint(["gold", "majority", "consensus", "aggregated", "adjudicated"])


def _is_summary(part: Corpus, name: str, task: str, most_voters: float) -> bool:
    """Whether it sums up votes, as gold files do. Its labels are then nobody's votes, where those are known."""
    file = part.files[0]
    if file.get("tool") == "EXIST gold" or task in file.get("shares", ()) or names_summary(name):
        return True
    return not _has_text(part) and not any(part.annotators) and part.gold[task].voters.max() <= 1 < most_voters


def _short_names(parts: Sequence[Corpus]) -> list[str]:
    """Without the folder or the workbook that they share."""
    shared = re.sub(r"[^/\\ ]*$", "", os.path.commonprefix([part.name for part in parts]))  # noqa: RUF071
    return [part.name.removeprefix(shared) for part in parts]


class _Merger:
    """`every` has the items of all files after each other, and `matches` leads from each to its post."""

    def __init__(self, parts: Sequence[Corpus]) -> None:
        self.parts = sorted(parts, key=_has_text, reverse=True)
        self.names = _short_names(self.parts)
        self.every = Corpus.join(self.parts)
        self.matches = _match_posts(self.parts, self.every)
        self.file_of = np.repeat(np.arange(len(parts)), [len(part) for part in self.parts])
        self.votes = self.every.votes
        self.is_counted = np.ones(len(self.votes.item), dtype=bool)
        self.panels: dict[int, dict[str, None]] = {}  # of the posts on which several files vote

    def leave_out(self, rows: Bools, reason: str) -> None:
        """Take these rows of `votes` out of the count, and note that in their files' ledgers."""
        rows = rows & self.is_counted
        self.is_counted &= ~rows
        moved: Counter[tuple[int, str]] = Counter()
        votes = self.votes.where(rows)
        for item, task, voters in zip(votes.item, votes.task, votes.voters, strict=True):
            moved[self.file_of[item], task] += voters
        for (number, task), count in moved.items():
            transfer(self.parts[number].files[0]["ledger"]["answers"][task], count, "votes", reason)

    def rows_of(self, task: str, numbers: Sequence[int]) -> Bools:
        return np.asarray((self.votes.task == task) & np.isin(self.file_of[self.votes.item], numbers) & self.is_counted)

    def pool_votes(self, task: str, numbers: list[int]) -> None:
        """A file with one unnamed vote for each post is an annotator. Nobody's vote counts twice."""
        voted = np.isin(self.file_of, numbers) & (self.every.gold[task].voters > 0) & (self.matches != NO_POST)
        shared = np.flatnonzero(np.bincount(self.matches[voted], minlength=1) > 1)
        if not len(shared):
            return
        logger.info("%s: %d posts have votes in several files, which are counted together.", task, len(shared))
        annotators, copies = self.votes.annotator.copy(), set()
        for number in numbers:
            part, rows = self.parts[number], self.rows_of(task, [number])
            if part.gold[task].voters.max() <= 1:
                annotators[rows & ~annotators.astype(bool)] = self.names[number]
            elif (fingerprint := part.fingerprint()) in copies:
                self.leave_out(rows, "repeated")
            else:
                copies.add(fingerprint)
        self.votes = replace(self.votes, annotator=annotators)
        self._leave_out_second_votes(self.rows_of(task, numbers) & annotators.astype(bool))

    def _leave_out_second_votes(self, named: Bools) -> None:
        answers: dict[tuple[int, str], dict[int, list[int]]] = {}  # rows of `votes`, by post and annotator, and by item
        for row in np.flatnonzero(named).tolist():
            item = self.votes.item[row]
            answers.setdefault((self.matches[item], self.votes.annotator[row]), {}).setdefault(item, []).append(row)
        is_second = np.zeros(len(named), dtype=bool)
        for (post, annotator), by_item in answers.items():
            self.panels.setdefault(post, {})[annotator] = None
            (first_item, first), *others = by_item.items()
            for item, rows in others:
                if set(self.votes.label[rows]) != set(self.votes.label[first]):
                    files = " and ".join(self.parts[self.file_of[one]].name for one in (first_item, item))
                    raise SixvotesError(f"{annotator!r} labels the id {self.every.ids[post]} differently in {files}.")
                is_second[rows] = True
        self.leave_out(is_second, "repeated")

    def counted(self, rows: Bools) -> Votes:
        votes = self.votes.where(rows & self.is_counted)
        return replace(votes, item=self.matches[votes.item])

    def add_summary(self, task: str, number: int, earlier: list[int]) -> Votes:
        """It gives the votes of posts that have none. Beside votes, a hard gold has the last word on the hard label."""
        definition, count = self.every.tasks[task], len(self.every)
        old, new = (self.counted(self.rows_of(task, files)).gold(definition, count) for files in (earlier, [number]))
        both = (old.voters > 0) & (new.voters > 0)
        is_hard_beside_votes = new.voters.max() <= 1 < old.voters.max()
        differs = both & ~np.isclose(old.soft, new.soft, atol=0.01).all(axis=1)
        if (clash := differs & (not is_hard_beside_votes)).any():
            raise SixvotesError(
                f"{self.parts[number].name} gives the id {self.every.ids[clash.argmax()]} other labels for {task} than "
                "another file does. Give only one of them."
            )
        self.leave_out(self.rows_of(task, [number]) & both[self.matches[self.votes.item]], "summaries")
        listed = np.isin(np.arange(count), self.matches[self.file_of == number]) & (old.voters > 0)
        return Votes.of().with_verdicts(definition, new.hard, listed & is_hard_beside_votes)


def _refuse_different_spellings(parts: Sequence[Corpus]) -> None:
    """One annotator's Y and N beside another's yes and no would otherwise become two tasks."""
    first: dict[str, tuple[Corpus, Task]] = {}
    for part in (part for part in parts if part.files[0].get("tool") != "EXIST gold"):
        for name in part.gold:
            other, task = first.setdefault(part.files[0]["columns"][name], (part, part.tasks[name]))
            if task.name != name and InferredTask in (type(task), type(part.tasks[name])):
                raise SixvotesError(
                    f"{other.name} has the labels {', '.join(task.classes[:5])}, but {part.name} has "
                    f"{', '.join(part.tasks[name].classes[:5])} for the same posts. Spell them alike, or list the "
                    "spellings under `aliases` in a --tasks_file."
                )


def _warn_of_edited_texts(every: Corpus, is_post: Bools) -> None:
    posts = Counter((every.splits[row], every.ids[row]) for row in np.flatnonzero(is_post))
    if every.has_ids and (shared := [key for (_, key), count in posts.items() if count > 1]):
        logger.warning("warning: %d ids, such as %s, have different texts, and stay apart.", len(shared), shared[0])


def _splits_of_posts(every: Corpus, matches: Ints) -> list[str]:
    """A post without a split takes that of its labels, so that test labels are never trained on."""
    splits = list(every.splits)
    for row, post in enumerate(matches.tolist()):
        if post == NO_POST or not every.splits[row] or every.splits[post]:
            continue
        if splits[post] not in ("", every.splits[row]):
            raise SixvotesError(
                f"The id {every.ids[post]} has labels in the {splits[post]} and the {splits[row]} split."
            )
        splits[post] = every.splits[row]
    return splits


def combined(parts: Sequence[Corpus]) -> Corpus:
    """Each part is one file's, and its ledger is brought up to date."""
    if len(parts) == 1:
        return parts[0]
    files = _Merger(parts)
    every, matches = files.every, files.matches
    is_post = matches == np.arange(len(every))
    for number, part in enumerate(files.parts):
        rows, joined = part.files[0]["ledger"]["rows"], matches[(files.file_of == number) & ~is_post]
        transfer(rows, np.sum(joined == NO_POST), "posts", "without_post")
        transfer(rows, np.sum(joined != NO_POST), "posts", "further_rows")
    if is_post.all():
        return every
    _refuse_different_spellings(files.parts)
    _warn_of_edited_texts(every, is_post)
    files.leave_out(matches[files.votes.item] == NO_POST, "without_post")
    verdicts = []
    for task in every.gold:
        voters = {n: part.gold[task].voters.max() for n, part in enumerate(files.parts) if task in part.gold}
        most = max(voters.values())
        summaries = [number for number in voters if _is_summary(files.parts[number], files.names[number], task, most)]
        earlier = [number for number in voters if number not in summaries]
        files.pool_votes(task, earlier)
        for number in sorted(summaries, key=voters.__getitem__, reverse=True):
            verdicts.append(files.add_summary(task, number, earlier))
            earlier.append(number)
    panels, together = list(every.annotators), list(every.together)
    for row in np.flatnonzero(~is_post & (matches != NO_POST)):
        panels[matches[row]] = panels[matches[row]] or panels[row]
        together[matches[row]] = tuple(sorted({*together[matches[row]], *together[row]}))
    panels = [tuple(files.panels.get(row, panel)) for row, panel in enumerate(panels)]
    votes = files.counted(files.is_counted).plus(*verdicts)
    merged = replace(every, annotators=panels, together=together, splits=_splits_of_posts(every, matches))
    return merged.with_votes(votes, every.gold).take(is_post)
