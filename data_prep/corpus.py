"""The `Corpus`: posts with their votes, in memory. A post is also called an *item*, and is known by its row.

No method changes a corpus in place, and the corpora that they return share lists and arrays with it. `gold` and
`groups` must always agree with `votes`, so votes are changed only through `with_votes`.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import SixvotesError
from ..metrics.gold import DIFFICULTIES, Gold
from ..metrics.scheme import Bools, Ints
from .posts import Post
from .reading.table import SPLITS, name_key
from .tasks import Task, label_key
from .votes import GroupVotes, Votes

if TYPE_CHECKING:
    import datasets
    import pandas

# The fields that have an entry for each item. `fingerprint` is stored, so the first tuple must stay as it is, and a new
# field is hashed only where it is used, as `together` is.
_ALWAYS_HASHED = ("ids", "texts", "languages", "splits", "contexts", "annotators", "split_names")
_PER_ITEM = (*_ALWAYS_HASHED, "together")


def _breadth(task: Task) -> tuple[int, int]:
    """Rank two definitions of a task. The one with more labels, then the larger panel, serves both."""
    return len(task.classes), task.panel_size or 0


@dataclass(frozen=True, repr=False)
class Corpus:
    """Posts with their votes, as `read_corpus` returns them. Every list but `files` has an entry for each post.

    Attributes:
        ids: The posts' ids, or their numbers from 1 where the file has none.
        texts: The posts.
        languages: Codes such as `en`, or empty.
        splits: `train`, `dev`, `test`, or empty.
        tasks: The definition of each task, by name. That includes a parent that has no `gold` of its own.
        gold: Each task's counts, shares and hard labels, with a row for each post. It is derived from `votes`.
        groups: Each task's votes by group of annotators, if groups were asked for. It is derived from `votes` too.
        files: How each file was read, as `inspect --json` prints it. An entry has the `file`'s name, its number of
            `rows`, the titles of its `columns` by role or task, the keys of `Table.read_as`, and those in `ledger.py`.
            It may have its `plan` as flags, and EXIST's `medium`. It describes the whole file, even after `take`.
        votes: The long table of all votes.
        contexts: Each post's further texts, such as earlier turns, by the names that --context_column gave.
        annotators: The names of those who judged each post, if the file gives them.
        split_names: The splits as a split column spells them, such as DEV_EN, or empty.
        together: Each post's values in the --keep_together column, if there is one.
        question: Set if no labels were read, although some columns look like labels. It returns the message with which
            a command that needs labels stops.
    """

    ids: list[str]
    texts: list[str]
    languages: list[str]
    splits: list[str]
    tasks: dict[str, Task] = field(default_factory=dict)
    gold: dict[str, Gold] = field(default_factory=dict)
    groups: dict[str, GroupVotes] = field(default_factory=dict)
    files: list[dict[str, Any]] = field(default_factory=list)
    votes: Votes = field(default_factory=Votes.of)
    contexts: list[Mapping[str, str]] = field(default_factory=list)
    annotators: list[tuple[str, ...]] = field(default_factory=list)
    split_names: list[str] = field(default_factory=list)
    together: list[tuple[str, ...]] = field(default_factory=list)
    question: Callable[[], str] | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        """Give the optional lists that were left out an empty entry for each post."""
        for name, nothing in (("contexts", {}), ("annotators", ()), ("split_names", ""), ("together", ())):
            object.__setattr__(self, name, getattr(self, name) or [nothing] * len(self))

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        """Sum the corpus up without showing a post, since posts may be offensive or private."""
        splits = ", ".join(f"{split or 'no split'} {count:,}" for split, count in Counter(self.splits).items())
        lines = [f"Corpus of {len(self):,} posts" + (f" ({splits})" if any(self.splits) else "")]
        for name, gold in self.gold.items():
            labels = self.tasks[name].classes
            shown = ", ".join(labels[:8]) + (", ..." if len(labels) > 8 else "")
            annotators = set(self.votes.annotator[self.votes.task == name]) - {None}
            by_whom = f"{len(annotators):,} annotators" if annotators else "unnamed annotators"
            lines.append(f"  {name} ({shown}): {gold.voters.sum():,.0f} votes by {by_whom}")
        return "\n".join(lines if self.gold else [*lines, "  no labels"])

    @property
    def posts(self) -> list[Post]:
        """Return what a model is asked about each item: its text, its context and its annotators."""
        ids = self.ids if self.has_ids else [""] * len(self)
        return list(map(Post, self.texts, self.contexts, self.annotators, ids))

    @property
    def name(self) -> str:
        return ", ".join(file["file"] for file in self.files)

    @property
    def has_ids(self) -> bool:
        """Tell whether every file has a column of ids. Otherwise `ids` only number the items of each file."""
        return all("id" in file["columns"] for file in self.files)

    @property
    def labelled(self) -> Bools:
        """Mark the items that have a vote in any task."""
        return np.asarray(sum((gold.voters for gold in self.gold.values()), np.zeros(len(self))) > 0)

    def labelled_tasks(self, tasks: Iterable[str]) -> list[str]:
        """Return those of these tasks in which some post has a vote."""
        return [name for name in tasks if name in self.gold and self.gold[name].voters.any()]

    def fingerprint(self) -> str:
        """Return one digest of the posts, the votes and the tasks. It ignores the files' names and formats.

        A run stores it, to notice other data when it is resumed, and it seeds the samples of `review`. The same data
        must give the same digest in later releases, which also fixes the order of the votes and of
        the fields of `Votes`.
        """
        ignored = {"column", "aliases", "harmless"}
        tasks = [task.model_dump(exclude=ignored, exclude_defaults=True) for task in self.tasks.values()]
        digest = hashlib.sha256(json.dumps([tasks, *(getattr(self, name) for name in _ALWAYS_HASHED)]).encode())
        if any(self.together):
            digest.update(json.dumps(self.together).encode())
        for column in vars(self.votes).values():
            digest.update(json.dumps(column.tolist()).encode())
        return digest.hexdigest()

    def in_split(self, *splits: str) -> Bools:
        """Mark the items of these splits. An empty name stands for the items without one."""
        return np.array([split in splits for split in self.splits], dtype=bool)

    def take(self, rows: Ints | Bools) -> "Corpus":
        """Return the items that `rows` numbers or marks, in that order, with their votes. An item may repeat."""
        rows = np.arange(len(self))[rows]
        columns: dict[str, Any] = {}
        for name in _PER_ITEM:
            entries = getattr(self, name)
            columns[name] = [entries[row] for row in rows.tolist()]
        gold = {name: gold.take(rows) for name, gold in self.gold.items()}
        return replace(self, **columns, gold=gold).with_votes(self.votes.on_items(rows), changed=())

    def with_votes(self, votes: Votes, changed: Iterable[str]) -> "Corpus":
        """Replace the votes. `changed` must name every task whose gold they alter, since only those are counted anew.

        The groups are always derived anew. A group that the corpus had stays, even if it no longer has a vote.
        """
        gold = self.gold | {name: votes.gold(self.tasks[name], len(self)) for name in changed}
        has_groups = votes.groups.astype(bool)  # false for a vote whose annotator is in no group
        grouped = {*self.groups, *votes.task[has_groups]}
        groups = {
            name: GroupVotes(votes, task, len(self), self.groups.get(name, ()))
            for name, task in sorted(self.tasks.items())
            if name in grouped
        }
        return replace(self, votes=votes, gold={name: gold[name] for name in self.tasks if name in gold}, groups=groups)

    def with_task(self, task: Task) -> "Corpus":
        """Return the same votes under another definition of the task, which must have every label that is used."""
        redefined = replace(self, tasks={**self.tasks, task.name: task})
        old = self.tasks.get(task.name, task)
        if task.name not in self.gold or old.scheme == task.scheme:
            return redefined
        used = set(self.votes.label[self.votes.task == task.name]) - {None}
        if used - set(task.classes) or (old.multi_label, old.hierarchical) != (task.multi_label, task.hierarchical):
            raise SixvotesError(
                f"{self.name}: the task {task.name} has the labels {', '.join(old.classes[:12])} here, but "
                f"{', '.join(task.classes[:12])} elsewhere. Correct the labels, or define them with --tasks_file."
            )
        old_gold = self.gold[task.name]
        votes = self.votes
        if old.min_votes != task.min_votes:  # items keep the hard labels that their own rule gave them
            votes = votes.with_verdicts(old, old_gold.hard, old_gold.voters > 0)
        return redefined.with_votes(votes, [task.name])

    def without_unused_labels(self, keep: Collection[str]) -> "Corpus":
        """Drop each task's `optional_labels` that no vote uses, except those to `keep`."""
        corpus = self
        for name, gold in self.gold.items():
            task = self.tasks[name]
            kept = set(map(label_key, [*keep, *compress(task.classes, gold.counts.sum(axis=0))]))
            unused = {label for label in task.optional_labels if label_key(label) not in kept}
            if unused:
                corpus = corpus.with_task(task.without(unused))
        return corpus

    def in_named_split(self, name: str) -> Bools:
        """Mark the items that --split asks for.

        `name` is train, dev or test in any usual spelling, a value of the split column, or several with commas between.
        """
        names = name.lower().split(",")
        usual = [split for split, spellings in SPLITS.items() if set(names) & set(spellings)]
        spelt = [spelling for spelling in set(self.split_names) if name_key(spelling) in map(name_key, names)]
        pairs = zip(self.splits, self.split_names, strict=True)
        return np.array([split in usual or spelling in spelt for split, spelling in pairs], bool)

    def only_split(self, split: str | None) -> "Corpus":
        """Return the posts of one `split`, such as `dev`, or of several, as in `train,dev`. None keeps all posts."""
        if not split:
            return self
        for name in split.split(","):
            if not self.in_named_split(name).any():
                known = ", ".join(sorted({*self.splits, *self.split_names} - {""})[:12]) or "none"
                raise SixvotesError(
                    f"{self.name} has no {name} split; it has {known}. Leave out --split, or name another."
                )
        return self.take(self.in_named_split(split))

    def require_groups(self, attributes: Collection[str]) -> None:
        """Refuse unless the votes are grouped by each of these annotators' attributes, such as gender."""
        found = {group.partition("=")[0] for group in chain(*self.groups.values())}
        if missing := set(attributes) - found:
            raise SixvotesError(f"{self.name} does not give each voter's {missing.pop()}. Check --annotator_groups.")

    def with_parents(self) -> "Corpus":
        """Derive a parent task's votes for the items that have only a child's votes. Any label counts as a YES."""
        corpus = self
        for name, child in self.gold.items():
            if parent := self.tasks[name].parent:
                sides = np.column_stack([child.counts[:, 0], child.yes])  # [items, 2] The NO and the YES votes.
                if parent in corpus.gold:
                    sides[corpus.gold[parent].voters > 0] = 0
                derived = Votes.counted(parent, self.tasks[parent].classes, sides)
                corpus = corpus.with_votes(corpus.votes.plus(derived), [parent])
        return corpus

    @staticmethod
    def join(parts: Sequence["Corpus"]) -> "Corpus":
        """Put the parts one after another, without merging equal posts.

        An item has no votes in the tasks that its part lacks. Of several definitions of a task, the broadest is used.
        """
        if len(parts) == 1:
            return parts[0]
        tasks: dict[str, Task] = {}
        files: dict[str, dict[str, Any]] = {}
        for part in parts:
            files |= {file["file"]: file for file in part.files}
            for name, task in part.tasks.items():
                tasks[name] = max(tasks.get(name, task), task, key=_breadth)
        votes = []
        start = 0
        for part in parts:
            for task in tasks.values():
                part = part.with_task(task)
            votes.append(replace(part.votes, item=part.votes.item + start))
            start += len(part)
        columns: dict[str, Any] = {}
        for name in _PER_ITEM:
            columns[name] = list(chain.from_iterable(getattr(part, name) for part in parts))
        labelled = set().union(*(part.gold for part in parts))
        return Corpus(**columns, tasks=tasks, files=list(files.values())).with_votes(Votes.plus(*votes), labelled)

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return a row for each label that was chosen: `id`, `text`, `split`, `task`, `annotator`, `label`, `weight`.

        `weight` is 1, except for a share that is no whole number of votes. An abstention, and a post without any
        vote, have a row without a label, whose weight is 0.
        """
        import pandas

        votes = self.votes.where(~self.votes.is_verdict)
        votes = votes.plus(Votes.of(np.setdiff1d(np.arange(len(self)), votes.item), count=0))  # posts without any
        # A count of 3 becomes three rows with the weight 1, and each post's rows come together.
        is_whole = (votes.count >= 1) & np.isclose(votes.count, votes.count.round())
        copies = np.where(is_whole, votes.count.round(), 1).astype(int)
        order = np.argsort(votes.item, kind="stable")
        votes = replace(votes, count=np.where(is_whole, 1, votes.count)).where(np.repeat(order, copies[order]))
        posts = pandas.DataFrame({"id": self.ids, "text": self.texts, "split": self.splits}).take(votes.item)
        labels = np.where(pandas.isna(votes.label) & (votes.count > 0), "UNKNOWN", votes.label)
        rows = posts.assign(task=votes.task, annotator=votes.annotator, label=labels, weight=votes.count)
        return rows.reset_index(drop=True)

    def to_dataset(self) -> "datasets.Dataset":
        """Return the columns `id`, `text`, `lang`, `split`, any context, and each task's votes, gold and difficulty."""
        import datasets

        columns: dict[str, list[Any]] = {"id": self.ids, "text": self.texts, "lang": self.languages}
        columns["split"] = self.splits
        for name in dict.fromkeys(chain.from_iterable(self.contexts)):
            columns.setdefault(name, [context.get(name, "") for context in self.contexts])
        for name, gold in self.gold.items():
            task = self.tasks[name]
            for part, values in (("votes", gold.counts), ("soft", gold.soft)):
                cells = columns[f"{name}_{part}"] = []
                for row in values.tolist():
                    cells.append(dict(zip(task.classes, row, strict=True)) if any(row) else None)
            columns[f"{name}_hard"] = [task.scheme.named(row) for row in gold.hard.tolist()]
            # The level -1, of an item without votes, picks the None.
            columns[f"{name}_difficulty"] = [(*DIFFICULTIES, None)[level] for level in gold.difficulty]
        return datasets.Dataset.from_dict(columns)
