"""Posts with their labels, in memory."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import SixvotesError
from ..metrics.gold import DIFFICULTIES, Gold, gold_from_votes
from ..metrics.scheme import Bools, Floats, Ints
from .tasks import Task, label_key

if TYPE_CHECKING:
    import datasets

_PER_ITEM = ("ids", "texts", "languages", "splits")


def _breadth(task: Task) -> tuple[int, int]:
    """Of two definitions of a task, the one with more labels, then the larger panel, serves both."""
    return len(task.classes), task.panel_size or 0


@dataclass(frozen=True)
class Corpus:
    """`tasks` may also define a parent that has no `gold` of its own."""

    ids: list[str]
    texts: list[str]
    languages: list[str]
    splits: list[str]  # train, dev, test, or empty
    tasks: dict[str, Task] = field(default_factory=dict)
    gold: dict[str, Gold] = field(default_factory=dict)
    groups: dict[str, dict[str, Floats]] = field(default_factory=dict)  # task, group: (items, [YES votes, votes])
    files: list[dict[str, Any]] = field(default_factory=list)  # how each was read

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def name(self) -> str:
        return ", ".join(file["file"] for file in self.files)

    @property
    def labelled(self) -> Bools:
        return np.asarray(sum((gold.voters for gold in self.gold.values()), np.zeros(len(self))) > 0)

    def in_split(self, *splits: str) -> Bools:
        return np.array([split in splits for split in self.splits], dtype=bool)

    def take(self, rows: Ints | Bools) -> "Corpus":
        rows = np.arange(len(self))[rows]
        columns: dict[str, Any] = {name: [getattr(self, name)[row] for row in rows.tolist()] for name in _PER_ITEM}
        groups = {task: {name: votes[rows] for name, votes in own.items()} for task, own in self.groups.items()}
        return replace(self, **columns, gold={name: gold.take(rows) for name, gold in self.gold.items()}, groups=groups)

    def with_task(self, task: Task) -> "Corpus":
        """The same votes under another definition of the task, which must have every label that is used."""
        gold = dict(self.gold)
        if task.name in gold:
            own, old = gold[task.name], self.tasks[task.name]
            used = {label for label, votes in zip(old.classes, own.counts.sum(axis=0), strict=True) if votes}
            if used - set(task.classes) or (old.multi_label, old.hierarchical) != (task.multi_label, task.hierarchical):
                raise SixvotesError(
                    f"{self.name}: the task {task.name} has the labels {', '.join(old.classes[:12])} here, but "
                    f"{', '.join(task.classes[:12])} elsewhere. Correct the labels, or define them with --tasks_file."
                )
            move = np.array([[label == other for other in task.classes] for label in old.classes])
            gold[task.name] = replace(own, counts=own.counts @ move, soft=own.soft @ move, hard=own.hard @ move)
        return replace(self, tasks={**self.tasks, task.name: task}, gold=gold)

    def without_unused_labels(self, keep: Collection[str]) -> "Corpus":
        """Drop the optional labels that no vote uses."""
        corpus, kept = self, set(map(label_key, keep))
        for name, gold in self.gold.items():
            task = self.tasks[name]
            unused = {label for label in task.optional_labels if not gold.counts[:, task.classes.index(label)].any()}
            if unused := {label for label in unused if label_key(label) not in kept}:
                labels = tuple(label for label in task.labels if label not in unused)
                aliases = {alias: label for alias, label in task.aliases.items() if label not in unused}
                corpus = corpus.with_task(
                    task.model_copy(update={"labels": labels, "optional_labels": (), "aliases": aliases})
                )
        return corpus

    def only_split(self, split: str) -> "Corpus":
        if split not in self.splits:
            raise SixvotesError(f"{self.name} has no {split} split. Leave out --split, or name another.")
        return self.take(self.in_split(split))

    def with_parents(self) -> "Corpus":
        """Where an item has a child's votes but not the parent's, any label counts as a YES."""
        gold = dict(self.gold)
        for name, child in self.gold.items():
            if parent := self.tasks[name].parent:
                scheme = self.tasks[parent].scheme
                sides = np.column_stack([child.counts[:, 0], child.yes])
                derived = gold_from_votes(scheme, sides, np.zeros(len(self)), child.voters)
                gold[parent] = gold[parent].filled_from(derived) if parent in gold else derived
        return replace(self, gold={name: gold[name] for name in self.tasks if name in gold})

    @staticmethod
    def join(parts: Sequence["Corpus"]) -> "Corpus":
        """One after another. An item has no votes in the tasks that its own part lacks."""
        tasks = {
            name: max((part.tasks[name] for part in parts if name in part.tasks), key=_breadth)
            for name in dict.fromkeys(name for part in parts for name in part.tasks)
        }
        gold = {
            name: Gold.join(
                [
                    p.with_task(task).gold[name] if name in p.gold else Gold.unlabelled(task.scheme, len(p))
                    for p in parts
                ]
            )
            for name, task in tasks.items()
            if any(name in part.gold for part in parts)
        }
        groups: dict[str, dict[str, Floats]] = {}
        for name, group in sorted({(name, group) for p in parts for name, own in p.groups.items() for group in own}):
            votes = [part.groups.get(name, {}).get(group, np.zeros((len(part), 2))) for part in parts]
            groups.setdefault(name, {})[group] = np.concatenate(votes)
        columns: dict[str, Any] = {key: [x for part in parts for x in getattr(part, key)] for key in _PER_ITEM}
        files = list({file["file"]: file for part in parts for file in part.files}.values())
        return Corpus(**columns, tasks=tasks, gold=gold, groups=groups, files=files)

    def to_dataset(self) -> "datasets.Dataset":
        """Columns `id`, `text`, `lang`, `split`, and per task its vote counts, soft and hard gold and difficulty."""
        import datasets

        columns: dict[str, list[Any]] = {"id": self.ids, "text": self.texts, "lang": self.languages}
        columns["split"] = self.splits
        for name, gold in self.gold.items():
            task = self.tasks[name]
            for part, values in (("votes", gold.counts), ("soft", gold.soft)):
                columns[f"{name}_{part}"] = [
                    dict(zip(task.classes, row, strict=True)) if any(row) else None for row in values.tolist()
                ]
            columns[f"{name}_hard"] = [task.scheme.named(row) for row in gold.hard.tolist()]
            columns[f"{name}_difficulty"] = [(*DIFFICULTIES, None)[level] for level in gold.difficulty]
        return datasets.Dataset.from_dict(columns)
