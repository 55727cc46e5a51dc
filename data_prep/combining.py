"""Several files as one corpus. The same post in two files is one item, with the votes of both.

A part is the corpus of one file. The parts are first put one after another, as the corpus `every`, in which a post may
still be several items. Each item is then matched to its post, which is the number of the first such item in `every`.
Last, the votes move to the posts, and the other items are dropped.

A gold file is one that is declared to hold final labels. It is hard if it has one label for each post, and soft if it
has counts or shares. Whatever is left out here must be moved to its reason in the file's ledger (see `ledger.py`).
"""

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

NO_POST = -1  # the match of a label whose id is in no file of posts


def has_text(part: Corpus) -> bool:
    """Tell whether one file's corpus has posts, and not only labels."""
    return "text" in part.files[0]["columns"]


def _match_posts(parts: Sequence[Corpus], options: ReadOptions) -> list[int]:
    """Return the post of each item in the parts that have texts.

    Items are one post if they share their split, their text, and their id. Unless all parts have ids, the context takes
    the id's place. Items of one file never match each other: a file's second copy of a text matches another file's
    second copy. Without ids, an empty text matches nothing.
    """
    by_id = all(part.has_ids for part in parts)
    first: dict[Hashable, int] = {}  # the first item that was known by each key
    earlier_texts: set[str] = set()
    copies: Counter[Hashable] = Counter()  # how often each file has had each post so far
    matches: list[int] = []
    for part in parts:
        start = len(matches)
        # Shards are one file, unless a post has a row for each annotator, since its rows may lie in several shards.
        has_annotators = options.annotator_column or "annotator" in part.files[0]["columns"]
        file = part.name if has_annotators else re.sub(r"\d+-of-\d+", "", part.name)
        texts = [" ".join(text.split()) for text in part.texts]
        for key, text, split, context in zip(part.ids, texts, part.splits, part.contexts, strict=True):
            post = (split, text, key if by_id else " ".join(" ".join(context.values()).split()))
            copies[file, post] += 1
            item = len(matches)
            matches.append(first.setdefault((post, copies[file, post]), item) if by_id or text else item)
        matched = sum(match < start for match in matches[start:])
        renumbered = len(earlier_texts.intersection(texts)) - matched  # known texts that matched no earlier item
        if by_id and not options.id_column and renumbered > len(part) / 2 and set(part.splits) == set(parts[0].splits):
            cause = f"{part.name} has the posts of another file under other ids, which may only number its rows"
            raise AmbiguousError(cause, [{"id_column": "none"}, {"id_column": part.files[0]["columns"]["id"]}])
        earlier_texts.update(texts)
    return matches


def _match_labels(parts: Sequence[Corpus], every: Corpus, matches: list[int]) -> None:
    """Append to `matches` the post of each item in the `parts`, which are those without texts.

    They are matched by id alone, and within their split if several posts have the id. An unknown id gets `NO_POST`,
    unless no file has posts at all: the first item with an id then stands for its post.
    """
    has_posts = bool(matches)
    posts_by_id: dict[str, list[int]] = {}
    for post in sorted(set(matches)):
        posts_by_id.setdefault(every.ids[post], []).append(post)
    for part in parts:
        for key, split in zip(part.ids, part.splits, strict=True):
            posts = posts_by_id.setdefault(key, [NO_POST if has_posts else len(matches)])
            if len(posts) > 1:
                posts = [post for post in posts if every.splits[post] == split]
            if len(posts) != 1:
                raise SixvotesError(f"{part.name} is joined to the posts by id, but two posts have the id {key}.")
            matches.append(posts[0])
        unknown_ids = [key for key in part.ids if posts_by_id[key] == [NO_POST]]
        if len(unknown_ids) == len(part):
            raise SixvotesError(f"{part.name}: none of its ids, such as {unknown_ids[0]}, is in the file of posts.")
        if "0" in unknown_ids and not every.has_ids:  # each label would go to the post before its own
            raise SixvotesError(f"{part.name} has the id 0, but posts without ids are numbered from 1. Give them ids.")
        if unknown_ids:
            logger.warning("%s: left out %d ids with no post, such as %s.", part.name, len(unknown_ids), unknown_ids[0])


class _Merger:
    """Matches the files' items to their posts, and decides which of their votes count.

    A file is given by its index in `parts` and `tables`, in which the files of posts must come first. `rows` are always
    rows of `votes`.

    Attributes:
        every: The items of all files, one after another.
        matches: For each item, its post or `NO_POST`.
        file_of_item: For each item, its file.
        votes: All files' votes, whose `item` is now the post.
        item_of_vote: For each vote, the item that it came from.
        file_of_vote: For each vote, the file that it came from.
        is_counted: For each vote, whether it still counts.
        panels: By post, the names of its annotators in the order of voting, as the keys of a dict. It is filled only
            from tasks in which several files vote on one post.
    """

    def __init__(self, parts: Sequence[Corpus], tables: Sequence[Table], options: ReadOptions) -> None:
        self.parts = parts
        self.tables = tables
        self.options = options
        self.every = Corpus.join(parts)
        with_text = list(filter(has_text, parts))
        matches = _match_posts(with_text, options)
        _match_labels(parts[len(with_text) :], self.every, matches)
        self.matches = np.array(matches)
        self.file_of_item = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self.panels: dict[int, dict[str, None]] = {}
        self.item_of_vote = self.every.votes.item
        self.file_of_vote = self.file_of_item[self.item_of_vote]
        self.votes = replace(self.every.votes, item=self.matches[self.item_of_vote])
        self.is_counted = np.ones(len(self.item_of_vote), dtype=bool)

    def rows_of(self, task: str, files: Sequence[int]) -> Bools:
        """Mark the votes that these files cast in a task, except those without a post."""
        return np.asarray((self.votes.task == task) & np.isin(self.file_of_vote, files) & (self.votes.item != NO_POST))

    def gold_of(self, task: str, rows: Bools) -> Gold:
        """Count the marked votes. The gold has a row for each item of `every`, of which only the posts' are filled."""
        return self.votes.where(rows).gold(self.every.tasks[task], len(self.every))

    def leave_out(self, rows: Bools | list[int], reason: str) -> None:
        """Take these votes out of the count, and move them to the `reason` in their files' ledgers."""
        self.is_counted[rows] = False
        files = self.file_of_vote[rows]
        for file, task, voters in zip(files, self.votes.task[rows], self.votes.voters[rows], strict=True):
            transfer(self.parts[file].files[0]["ledger"]["answers"][task], voters, "votes", reason)

    def pool_votes(self, task: str, files: list[int]) -> None:
        """Count the files' votes together. Where they meet on a post, it must be declared whose votes they are."""
        rows = self.rows_of(task, files)
        is_cast = rows & (self.every.gold[task].voters[self.item_of_vote] > 0)
        labelled_items = np.unique(self.item_of_vote[is_cast])
        shared = np.flatnonzero(np.bincount(self.matches[labelled_items]) > 1)  # the posts that have several of those
        if not len(shared):
            return
        is_named = self.votes.annotator.astype(bool)
        is_shared = is_cast & np.isin(self.votes.item, shared)
        is_declared = self.options.annotator_file or self.options.annotator_column in ("files", "rows")
        if not is_declared and not is_named[is_shared].all():
            tables = [self.tables[number] for number in np.unique(self.file_of_vote[is_shared])]
            cause = (
                f"{', '.join(table.name for table in tables[:5])} label {len(shared):,} of the same posts, and do not "
                "say whose labels those are. Leave out any file that only repeats another"
            )
            raise AmbiguousError(cause, file_readings(tables))
        logger.info("%s: %d posts have votes in several files, which are counted together.", task, len(shared))
        self._leave_out_second_votes(rows & is_named)

    def _leave_out_second_votes(self, named: Bools) -> None:
        """Count an annotator's answer on a post once, however many files have it, and refuse answers that differ.

        `named` marks the votes of one task that have an annotator. This also fills `panels`.
        """
        answers: dict[tuple[int, str], dict[int, list[int]]] = {}  # the rows, by post and annotator, and then by item
        for row in np.flatnonzero(named).tolist():
            by_item = answers.setdefault((self.votes.item[row], self.votes.annotator[row]), {})
            by_item.setdefault(self.item_of_vote[row], []).append(row)
        for (post, annotator), by_item in answers.items():
            self.panels.setdefault(post, {})[annotator] = None
            first, *others = by_item.values()
            for rows in others:
                if set(self.votes.label[rows]) != set(self.votes.label[first]):
                    files = " and ".join(self.parts[self.file_of_vote[own[0]]].name for own in (first, rows))
                    raise SixvotesError(f"{annotator!r} labels the id {self.every.ids[post]} differently in {files}.")
                self.leave_out(rows, "repeated")

    def add_gold(self, task: str, number: int, earlier: list[int]) -> Votes:
        """Let the gold file `number` give the votes of the posts that have none in the `earlier` files.

        On the other posts its labels are no votes. Soft gold must agree there with the votes so far. Hard gold need
        only agree with earlier hard gold, and has the last word on the hard label.

        Returns:
            The verdicts of a hard gold file, which fix those posts' hard labels. Soft gold has none.
        """
        rows = self.rows_of(task, [number])
        new = self.gold_of(task, rows)
        so_far = self.gold_of(task, self.rows_of(task, earlier) & self.is_counted)
        rival = so_far  # what the file must agree with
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
            # Soft gold comes first, so that its shares become a post's votes, and hard gold then only fixes the label.
            is_hard = {number: _is_hard(self.parts[number], task) for number in files if number not in earlier}
            for number in sorted(is_hard, key=is_hard.__getitem__):
                verdicts.append(self.add_gold(task, number, earlier))
                earlier.append(number)
        return self.votes.where(self.is_counted).plus(*verdicts)


def _is_hard(part: Corpus, task: str) -> bool:
    """Tell whether a file has at most one whole answer for each post, and so no counts or shares."""
    gold = part.gold[task]
    return bool(gold.voters.max() <= 1 and not (gold.counts % 1).any())


def _with_merged_details(every: Corpus, matches: Sequence[int], panels: Mapping[int, Iterable[str]]) -> Corpus:
    """Give each post the annotators, the values of --keep_together and the split of the items that match it.

    `matches` and `panels` are those of `_Merger`. The result still has all the items of `every`.
    """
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
    """Warn of ids that several posts of one split share, because two files give them different texts."""
    posts = Counter(zip(merged.splits, merged.ids, strict=True))
    shared = [key for (_, key), count in posts.items() if count > 1]
    if merged.has_ids and shared:
        logger.warning("warning: %d ids, such as %s, have different texts, and stay apart.", len(shared), shared[0])


def combined(parts: Sequence[Corpus], tables: Sequence[Table], options: ReadOptions) -> Corpus:
    """Merge the corpora that were read from `tables`, one from each, and bring their ledgers up to date."""
    if len(parts) == 1:
        return parts[0]
    order = sorted(range(len(parts)), key=lambda number: not has_text(parts[number]))
    merger = _Merger([parts[number] for number in order], list(map(tables.__getitem__, order)), options)
    every = merger.every
    matches = merger.matches
    is_post = matches == np.arange(len(every))
    for number, part in enumerate(merger.parts):
        joined = matches[(merger.file_of_item == number) & ~is_post]  # for the file's items that are no new posts
        transfer(part.files[0]["ledger"]["rows"], np.sum(joined == NO_POST), "posts", "without_post")
        transfer(part.files[0]["ledger"]["rows"], np.sum(joined != NO_POST), "posts", "further_rows")
    if is_post.all():
        return every
    votes = merger.merged_votes()
    merged = _with_merged_details(every, matches.tolist(), merger.panels).with_votes(votes, every.gold).take(is_post)
    _warn_of_edited_texts(merged)
    return merged
