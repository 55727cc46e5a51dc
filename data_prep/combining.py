"""Several files as one corpus. The same post in two files is one item, with the votes of both."""

import logging
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import SixvotesError
from ..metrics.gold import Gold
from ..metrics.scheme import Bools
from .corpus import Corpus
from .file_roles import file_readings
from .ledger import transfer
from .options import AmbiguousError, ReadOptions
from .reading.table import Table
from .votes import Votes

logger = logging.getLogger(__name__)

NO_POST = -1


def has_text(part: Corpus) -> bool:
    """Tell whether one file's corpus has posts, and not only labels."""
    return "text" in part.files[0]["columns"]


def _match_posts(parts: Sequence[Corpus], options: ReadOptions) -> list[int]:
    """For each item of the files, return the first item with the same split, text, context and, if all have one, id.

    Without ids, a text that a file has twice matches twice, and an empty text matches nothing.
    """
    by_id = all(part.has_ids for part in parts)
    first: dict[Hashable, int] = {}
    earlier_texts: set[str] = set()
    times: Counter[Hashable] = Counter()
    matches: list[int] = []
    for part in parts:
        start = len(matches)
        file = re.sub(r"\d+-of-\d+", "", part.name)  # shards are one file
        texts = [" ".join(text.split()) for text in part.texts]
        for key, text, split, context in zip(part.ids, texts, part.splits, part.contexts, strict=True):
            post = (split, text, key if by_id else " ".join(" ".join(context.values()).split()))
            times[file, post] += 1
            known_as = (post, times[file, post]) if by_id or text else len(matches)
            matches.append(first.setdefault(known_as, len(matches)))
        matched = sum(match < start for match in matches[start:])
        renumbered = len(earlier_texts.intersection(texts)) - matched
        if by_id and not options.id_column and renumbered > len(part) / 2 and set(part.splits) == set(parts[0].splits):
            cause = f"{part.name} has the posts of another file under other ids, which may only number its rows"
            raise AmbiguousError(cause, [{"id_column": "none"}, {"id_column": part.files[0]["columns"]["id"]}])
        earlier_texts.update(texts)
    return matches


def _match_labels(parts: Sequence[Corpus], every: Corpus, matches: list[int]) -> None:
    """Extend `matches` by the files without texts. They are matched by id alone, and within a split if ids repeat."""
    has_posts = bool(matches)
    rows_by_id: dict[str, list[int]] = {}
    for row in sorted(set(matches)):
        rows_by_id.setdefault(every.ids[row], []).append(row)
    for part in parts:
        for key, split in zip(part.ids, part.splits, strict=True):
            rows = rows_by_id.setdefault(key, [NO_POST if has_posts else len(matches)])
            if len(rows) > 1:
                rows = [row for row in rows if every.splits[row] == split]
            if len(rows) != 1:
                raise SixvotesError(f"{part.name} is joined to the posts by id, but two posts have the id {key}.")
            matches.append(rows[0])
        strangers = [key for key in part.ids if rows_by_id[key] == [NO_POST]]
        if len(strangers) == len(part):
            raise SixvotesError(f"{part.name}: none of its ids, such as {strangers[0]}, is in the file of posts.")
        if strangers:
            logger.warning("%s: left out %d ids with no post, such as %s.", part.name, len(strangers), strangers[0])


class _Merger:
    """Decides which of the files' votes count. `every` has the items of all files after each other."""

    def __init__(self, parts: Sequence[Corpus], tables: Sequence[Table], options: ReadOptions) -> None:
        """The files of posts must come first."""
        self.parts = parts
        self.tables = tables
        self.options = options
        self.every = Corpus.join(parts)
        with_text = list(filter(has_text, parts))
        matches = _match_posts(with_text, options)
        _match_labels(parts[len(with_text) :], self.every, matches)
        self.matches = np.array(matches)  # of each item, its post
        self.file_of = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self.panels: dict[int, dict[str, None]] = {}  # of the posts on which several files vote
        # These have an entry for each vote.
        self.items = self.every.votes.item
        self.files = self.file_of[self.items]
        self.votes = replace(self.every.votes, item=self.matches[self.items])
        self.is_counted = np.ones(len(self.items), dtype=bool)

    def rows_of(self, task: str, files: Sequence[int]) -> Bools:
        """Mark the votes that these files cast on any post."""
        return np.asarray((self.votes.task == task) & np.isin(self.files, files) & (self.votes.item != NO_POST))

    def gold_of(self, task: str, rows: Bools) -> Gold:
        return self.votes.where(rows).gold(self.every.tasks[task], len(self.every))

    def leave_out(self, rows: Bools | list[int], reason: str) -> None:
        """Take these votes out of the count, and note that in their files' ledgers."""
        self.is_counted[rows] = False
        for file, task, voters in zip(self.files[rows], self.votes.task[rows], self.votes.voters[rows], strict=True):
            transfer(self.parts[file].files[0]["ledger"]["answers"][task], voters, "votes", reason)

    def pool_votes(self, task: str, files: list[int]) -> None:
        """Count the files' votes together. Where they meet on a post, it must be declared whose votes they are."""
        rows = self.rows_of(task, files)
        is_cast = rows & (self.every.gold[task].voters[self.items] > 0)
        shared = np.flatnonzero(np.bincount(self.matches[np.unique(self.items[is_cast])]) > 1)
        if not len(shared):
            return
        is_named = self.votes.annotator.astype(bool)
        is_shared = is_cast & np.isin(self.votes.item, shared)
        is_declared = self.options.annotator_file or self.options.annotator_column in ("files", "rows")
        if not is_declared and not is_named[is_shared].all():
            tables = [self.tables[number] for number in np.unique(self.files[is_shared])]
            cause = (
                f"{', '.join(table.name for table in tables[:5])} label {len(shared):,} of the same posts, and do not "
                "say whose labels those are. Leave out any file that only repeats another"
            )
            raise AmbiguousError(cause, file_readings(tables))
        logger.info("%s: %d posts have votes in several files, which are counted together.", task, len(shared))
        self._leave_out_second_votes(rows & is_named)

    def _leave_out_second_votes(self, named: Bools) -> None:
        answers: dict[tuple[int, str], dict[int, list[int]]] = {}  # rows of `votes`, by post and annotator, and by item
        for row in np.flatnonzero(named).tolist():
            by_item = answers.setdefault((self.votes.item[row], self.votes.annotator[row]), {})
            by_item.setdefault(self.items[row], []).append(row)
        for (post, annotator), by_item in answers.items():
            self.panels.setdefault(post, {})[annotator] = None
            first, *others = by_item.values()
            for rows in others:
                if set(self.votes.label[rows]) != set(self.votes.label[first]):
                    files = " and ".join(self.parts[self.files[own[0]]].name for own in (first, rows))
                    raise SixvotesError(f"{annotator!r} labels the id {self.every.ids[post]} differently in {files}.")
                self.leave_out(rows, "repeated")

    def add_gold(self, task: str, number: int, earlier: list[int]) -> Votes:
        """Let a gold file give the votes of posts that have none, and return its verdicts on the other posts.

        Hard gold has the last word on the hard label. Soft gold must agree with the votes, and any gold with its kind.
        """
        rows = self.rows_of(task, [number])
        new = self.gold_of(task, rows)
        so_far = rival = self.gold_of(task, self.rows_of(task, earlier) & self.is_counted)
        if is_hard := _is_hard(self.parts[number], task):
            rivals = [other for other in earlier if self.tables[other].is_gold and _is_hard(self.parts[other], task)]
            rival = self.gold_of(task, self.rows_of(task, rivals))
        clash = (rival.voters * new.voters > 0) & ~np.isclose(rival.soft, new.soft, atol=0.01).all(axis=1)
        if clash.any():
            raise SixvotesError(
                f"{self.parts[number].name} gives the id {self.every.ids[clash.argmax()]} other labels for {task} than "
                "another file does. Give only one of them."
            )
        has_both = so_far.voters * new.voters > 0
        self.leave_out(rows & (so_far.voters[self.votes.item] > 0), "summaries")
        return Votes.of().with_verdicts(self.every.tasks[task], new.hard, has_both & is_hard)

    def merged_votes(self) -> Votes:
        """Return the votes that count, and the gold files' verdicts, each under its post."""
        self.leave_out(self.votes.item == NO_POST, "without_post")
        verdicts = []
        for task in self.every.gold:
            files = [number for number, part in enumerate(self.parts) if task in part.gold]
            earlier = [number for number in files if not self.tables[number].is_gold]
            self.pool_votes(task, earlier)
            golds = {number: _is_hard(self.parts[number], task) for number in files if number not in earlier}
            for number in sorted(golds, key=golds.__getitem__):
                verdicts.append(self.add_gold(task, number, earlier))
                earlier.append(number)
        return self.votes.where(self.is_counted).plus(*verdicts)


def _is_hard(part: Corpus, task: str) -> bool:
    gold = part.gold[task]
    return bool(gold.voters.max() <= 1 and not (gold.counts % 1).any())


def _with_merged_details(every: Corpus, matches: Sequence[int], panels: Mapping[int, Iterable[str]]) -> Corpus:
    """Give each post the annotators, the values of --keep_together and the split of the items that match it."""
    annotators = list(every.annotators)
    together = list(every.together)
    splits = list(every.splits)
    for row, post in enumerate(matches):
        if post == NO_POST:
            continue
        annotators[post] = tuple(panels.get(post) or annotators[post] or annotators[row])
        together[post] = tuple(sorted({*together[post], *together[row]}))
        # A post without a split takes that of its labels, so that test labels are never trained on.
        splits[post] = splits[post] or splits[row]
        if not every.splits[post] and splits[row] not in ("", splits[post]):
            raise SixvotesError(
                f"The id {every.ids[post]} has labels in the {splits[post]} and the {splits[row]} split."
            )
    return replace(every, annotators=annotators, together=together, splits=splits)


def _warn_of_edited_texts(merged: Corpus) -> None:
    posts = Counter(zip(merged.splits, merged.ids, strict=True))
    shared = [key for (_, key), count in posts.items() if count > 1]
    if merged.has_ids and shared:
        logger.warning("warning: %d ids, such as %s, have different texts, and stay apart.", len(shared), shared[0])


def combined(parts: Sequence[Corpus], tables: Sequence[Table], options: ReadOptions) -> Corpus:
    """Merge the corpora that were read from `tables`, one from each, and bring their ledgers up to date."""
    if len(parts) == 1:
        return parts[0]
    order = sorted(range(len(parts)), key=lambda number: not has_text(parts[number]))
    files = _Merger([parts[number] for number in order], list(map(tables.__getitem__, order)), options)
    every = files.every
    matches = files.matches
    is_post = matches == np.arange(len(every))
    for number, part in enumerate(files.parts):
        joined = matches[(files.file_of == number) & ~is_post]
        transfer(part.files[0]["ledger"]["rows"], np.sum(joined == NO_POST), "posts", "without_post")
        transfer(part.files[0]["ledger"]["rows"], np.sum(joined != NO_POST), "posts", "further_rows")
    if is_post.all():
        return every
    votes = files.merged_votes()
    merged = _with_merged_details(every, matches.tolist(), files.panels).with_votes(votes, every.gold).take(is_post)
    _warn_of_edited_texts(merged)
    return merged
