"""The `Task`, which is one question about a post, how task files are read, and which label means harm.

A task's `labels` are as they were defined. Its `classes` are the columns of its gold and of a model's output, and have
an implied NO first in a child or multi-label task. Of two classes, the second is counted as YES, so a definition is
reordered to put its harmless label first.

A task's *ends* are the two labels between which harm is a matter of direction: its only two, or the lowest and the
highest rating. Which end is harmless is told by the words that are listed here, by a task file, or by --positive_label.

Checkpoints and predictions store tasks, and `Corpus.fingerprint` hashes the fields that differ from their defaults. So
a field keeps its name, place and default, and a new one needs a default.
"""

import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ..configs import TASKS, read_yaml
from ..errors import SixvotesError
from ..metrics.scheme import MAX_PANEL_SIZE, Scheme

NO_WORDS = ("no", "not sexist", "non sexist", "nonsexist", "none", "false", "0")
YES_WORDS = ("yes", "sexist", "true", "1")

# Words for a harmless post or for what a moderator does with it, and the same for a harmful one.
_GOOD = (
    "safe civil appropriate acceptable ok okay fine clean harmless benign normal neutral respectful polite ham "
    "approve approved allow allowed keep"
)
_BAD = (
    "sexist sexism sexista sexistisch misogyny misogynous misogynistic misogynist hate hateful hatespeech toxic "
    "toxicity offensive abuse abusive rude harmful harassment hostile insult insulting racist racism spam "
    "reject rejected remove removed block blocked flagged"
)
_NOT = ("not ", "non ", "no ", "nicht ", "not", "non", "no")
_OPPOSITES = "unsafe uncivil inappropriate unacceptable disrespectful impolite disallowed"
# Both sets hold labels in the form of `label_key`, with negations such as "not toxic" and "not safe".
HARMLESS = {*NO_WORDS, "n", "nein", "kein", "keine", "ninguno", "inoffensive", *_GOOD.split()}
HARMLESS |= set(map("".join, product(_NOT, [*_BAD.split(), "hate speech"])))
HARMFUL = {*YES_WORDS, "y", "ja", "si", "sí", "hate speech", *_BAD.split(), *_OPPOSITES.split()}
HARMFUL |= set(map("".join, product(_NOT, _GOOD.split())))
# Under these titles of a column, a 1 or a yes means harm.
HARM_TITLES = {*_BAD.split(), "hate_speech", "task1"}

MAX_LABELS = 1000
# The names of the files in configs/tasks, with EXIST's first. Of definitions that fit equally well, the earlier wins.
BUILT_IN = sorted(path.stem for path in TASKS.glob("*.yaml"))
BUILT_IN.sort(key=lambda name: not name.startswith("exist"))


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Return the form in which labels are compared: `Non-Sexist`, `non_sexist` and `non sexist` are one label."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", unicodedata.normalize("NFKC", label).strip().casefold())


def ratings_of(labels: Sequence[str]) -> list[float] | None:
    """Return the number that each label starts with, as 3-Strong does. Return None unless all do, and are over two."""
    matches = [re.match(r"-?\d+(\.\d+)?", label) for label in labels]
    ratings = [float(match[0]) for match in matches if match]
    return ratings if len(ratings) == len(labels) > 2 else None


def ends_of(labels: Sequence[str]) -> tuple[str, ...]:
    """Return both of two labels, or the lowest and the highest rating. Other labels, such as topics, give ()."""
    if ratings := ratings_of(labels):
        return labels[ratings.index(min(ratings))], labels[ratings.index(max(ratings))]
    return tuple(labels) if len(labels) == 2 else ()


def harmless_by_name(labels: Sequence[str]) -> str | None:
    """Return the end whose name shows that it is the harmless one, or None if the names do not settle that.

    Of two labels, one must be in `HARMLESS` and the other in `HARMFUL`. A rating must have a word of `HARMLESS` after
    its number, as 0-None has.
    """
    ends = ends_of(labels)
    if len(labels) == 2:
        found = [one for one, other in (ends, ends[::-1]) if label_key(one) in HARMLESS and label_key(other) in HARMFUL]
    else:
        found = [end for end in ends if re.sub(r"^-?[\d.]+\W*", "", label_key(end)).rstrip(")") in HARMLESS]
    return found[0] if len(found) == 1 else None


def harmless_first(labels: Sequence[str], harmless: str | None) -> tuple[str, ...]:
    """Put the `harmless` label first, if it is known. If it is last, all are reversed, so a scale stays in order."""
    if harmless is None:
        return tuple(labels)
    if labels[-1] == harmless:
        return tuple(labels[::-1])
    return (harmless, *(label for label in labels if label != harmless))


class Task(BaseModel):
    """One entry of a task file; docs/data.md describes the fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(pattern=r"^\w[\w.-]*$")
    labels: tuple[str, ...] = Field(min_length=1, max_length=MAX_LABELS)
    multi_label: bool = False
    parent: str | None = None
    column: tuple[str, ...] = ()  # several are alternatives, or one for each annotator if the table has them all
    aliases: dict[str, str] = {}  # by another spelling, the label that it stands for
    optional_labels: tuple[str, ...] = ()  # labels that are dropped if no vote uses them
    abstain: tuple[str, ...] = ()  # answers that are no votes, such as `unsure`
    min_votes: int | None = Field(default=None, ge=1)  # for a hard label. None is the rule in `Scheme.votes_needed`.
    panel_size: int | None = Field(default=None, ge=1, le=MAX_PANEL_SIZE)  # annotators per post, or None if not set
    abstention: bool = False  # UNKNOWN in the first task is no vote, there or in its children
    refines: str | None = None  # a task with the same parent, whose labels this one divides further
    belongs_to: dict[str, str] = {}  # each label's label in the task that this one refines
    no_label: str = "NO"  # the name of the implied NO. In a child, it is the parent's first label.
    harmless: str | None = None  # the label which says that there is nothing to find, if that is known

    @model_validator(mode="before")
    @classmethod
    def _flatten_nested_labels(cls, entry: Any) -> Any:
        """Turn `labels: {coarse: [fine, ...]}`, as a task that `refines` another has them, into `belongs_to`."""
        if isinstance(entry, dict) and isinstance(nested := entry.get("labels"), dict):
            pairs: list[tuple[str, str]] = []
            for coarse, fine in nested.items():
                if not isinstance(fine, list) or not all(isinstance(label, str) for label in fine):
                    raise ValueError("nested labels must be lists of labels")
                pairs += [(label, coarse) for label in fine]
            return {**entry, "labels": [label for label, _ in pairs], "belongs_to": dict(pairs)}
        return entry

    @field_validator("column", "abstain", mode="before")
    @classmethod
    def _one_or_many(cls, column: Any) -> Any:
        return [column] if isinstance(column, str) else column

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name in ("id", "text"):
            raise ValueError(f"{self.name!r} is a key of every prediction, so it cannot name a task")
        if len({label_key(label) for label in self.classes}) < max(len(self.classes), 2):
            raise ValueError("a task needs two different labels, and none twice")
        if strays := {*self.aliases.values(), *self.optional_labels} - set(self.classes):
            raise ValueError(f"{sorted(strays)} are not among the labels")
        if both := set(map(label_key, self.abstain)) & set(map(label_key, self.classes)):
            raise ValueError(f"{both.pop()!r} cannot be a label and stand under `abstain` too")
        if self.harmless not in (None, *(self.classes[:1] if self.hierarchical else self.classes)):
            raise ValueError(
                f"`harmless` must be one of the labels, or {self.no_label!r} in a child task, not {self.harmless!r}"
            )
        return self

    @property
    def hierarchical(self) -> bool:
        """Tell whether the task has a NO before its own labels, as a child and a multi-label task have."""
        return self.parent is not None or self.multi_label

    @property
    def can_flag(self) -> bool:
        """Tell whether it is known which label means that there is nothing to find."""
        return self.hierarchical or self.harmless is not None

    @property
    def harmless_column(self) -> int:
        """Return the place of the harmless label in `classes`, or 0 if it is not known."""
        return self.classes.index(self.harmless) if self.harmless else 0

    @property
    def ends(self) -> tuple[str, ...]:
        """Return the two labels of which one may mean harm: a task's only two, or the ends of a rating scale."""
        return () if self.hierarchical else ends_of(self.classes)

    @property
    def reads_yes_as_harmless(self) -> bool:
        """Tell whether a word such as `yes` or `1` stands for the harmless label, as under a title such as `approved`.

        Such a task must not be carried over to another column, where those words may mean harm.
        """
        columns = {self.spellings().get(word) for word in YES_WORDS}
        return self.scheme.binary and self.can_flag and self.harmless_column in columns

    def opposite_of(self, label: str) -> str | None:
        """Return the other of the two `ends` if this label is one of them in any spelling, and otherwise None."""
        column = self.spellings().get(label_key(label))
        if column is None or self.classes[column] not in self.ends:
            return None
        return next(end for end in self.ends if end != self.classes[column])

    def with_harmless_first(self, harmless: str | None) -> Self:
        return self.model_copy(update={"labels": harmless_first(self.labels, harmless), "harmless": harmless})

    def require_harm(self, purpose: str, other_way: str = "") -> None:
        """Raise an error that asks which label means harm, unless that is known.

        Args:
            purpose: What needs to know, as the subject of the message's first sentence.
            other_way: A sentence, with a space before it, that offers a remedy besides --positive_label.
        """
        if self.can_flag:
            return
        if not self.ends:
            raise SixvotesError(
                f"{purpose} needs a task that can answer NO, and no label of {self.name} is known to mean that. "
                "Choose another task, or name that label as `harmless` in a --tasks_file when you train."
            )
        flags = " or ".join(f"--positive_label {shlex.quote(end)}" for end in self.ends)
        raise SixvotesError(
            f"{purpose} must know which label means harm in the task {self.name!r}, and their names do not tell. "
            f"Pass {flags}, whichever is the harmful one.{other_way}"
        )

    @property
    def classes(self) -> tuple[str, ...]:
        """Return the labels in the order of a gold's or a model's columns. Any implied NO comes first."""
        if not self.hierarchical:
            return self.labels
        return (self.no_label, *(label for label in self.labels if label != self.no_label))

    @property
    def scheme(self) -> Scheme:
        """Return what the metrics need to know of the task. Without a `panel_size`, they assume EXIST's six."""
        return Scheme(self.classes, self.multi_label, self.hierarchical, self.panel_size or 6, self.min_votes)

    def without(self, unused: Collection[str]) -> Self:
        """Return the task less these labels. Its other labels are then no longer optional."""
        aliases = {alias: label for alias, label in self.aliases.items() if label not in unused}
        labels = tuple(label for label in self.labels if label not in unused)
        return self.model_copy(update={"labels": labels, "optional_labels": (), "aliases": aliases})

    def spellings(self) -> dict[str, int]:
        """Map the `label_key` of each accepted spelling to the column of the class that it stands for."""
        known: dict[str, int] = {}
        if self.hierarchical:
            known |= dict.fromkeys(("-", "no", "none", "not sexist", "non sexist"), 0)
        elif set(self.classes) == {"NO", "YES"}:
            known |= dict.fromkeys(NO_WORDS, self.classes.index("NO"))
            known |= dict.fromkeys(YES_WORDS, self.classes.index("YES"))
        known |= {label_key(alias): self.classes.index(label) for alias, label in self.aliases.items()}
        return known | {label_key(label): index for index, label in enumerate(self.classes)}


class InferredTask(Task):
    """A task without a definition, whose labels are only the ones that one table happened to hold."""


def load_tasks(source: str | Path) -> list[Task]:
    """Read a task file, or a built-in definition by its name."""
    path = TASKS / f"{source}.yaml" if source in BUILT_IN else Path(source)
    content = read_yaml(path)
    entries = content.pop("tasks", None)
    content.pop("data_set", None)  # a built-in file's entry in the catalog
    if not isinstance(entries, list) or not entries or not all(isinstance(entry, dict) for entry in entries):
        raise SixvotesError(f"{path} needs `tasks:`, a list of entries with a `name` and `labels`.")
    tasks: dict[str, Task] = {}
    for position, entry in enumerate(entries, 1):
        fields = content | entry  # keys beside `tasks` hold for every task
        if parent := tasks.get(str(fields.get("parent"))):
            fields["no_label"] = parent.labels[0]  # before the checks, since `aliases` and `harmless` may name it
        try:
            task = _link_to_earlier(_with_harmless_label(Task.model_validate(fields)), tasks)
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip() for fault in error.errors())
            raise SixvotesError(f"{path}, task {position}: {faults}.") from None
        except ValueError as error:
            raise SixvotesError(f"{path}, task {position}: {error}.") from None
        tasks[task.name] = task
    return list(tasks.values())


def _with_harmless_label(task: Task) -> Task:
    """Settle the harmless label. It is the first of two, unless the file or the labels' names say otherwise."""
    if task.hierarchical:
        return task
    if "harmless" in task.model_fields_set:
        return task.with_harmless_first(task.harmless)
    return task.with_harmless_first(harmless_by_name(task.labels) or (task.labels[0] if task.scheme.binary else None))


def _check_refinement(task: Task, coarse: Task | None) -> None:
    if not coarse or not task.parent or coarse.parent != task.parent or task.multi_label or coarse.multi_label:
        raise ValueError("`refines` must name an earlier single-label task with the same parent")
    if set(task.belongs_to.values()) != set(coarse.classes[1:]):
        raise ValueError(f"`labels` must be listed under each label of {coarse.name}")


def _link_to_earlier(task: Task, earlier: dict[str, Task]) -> Task:
    """Check a task against the `earlier` ones of its file, and give a child its parent's panel and abstentions."""
    if task.name in earlier:
        raise ValueError(f"the name {task.name!r} is used twice")
    if task.refines or task.belongs_to:
        _check_refinement(task, earlier.get(task.refines or ""))
    if task.parent is None:
        return task
    parent = earlier.get(task.parent)
    if parent is None or not parent.scheme.binary:
        raise ValueError(f"the parent {task.parent!r} must be an earlier task with two labels")
    if task.panel_size not in (None, parent.panel_size):
        raise ValueError("one panel answers a task and its parent, so set `panel_size` on the parent")
    return task.model_copy(update={"panel_size": parent.panel_size, "abstain": task.abstain or parent.abstain})


@cache
def built_in(name: str) -> tuple[Task, ...]:
    """Return the tasks of a definition in `configs/tasks/`."""
    return tuple(load_tasks(name))


def choose_tasks(available: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Return the names of the `wanted` tasks, or all that are `available` if none is wanted.

    An entry of `wanted` may list several with commas. `2`, `task2` and EXIST's `task1_2` all mean `task2`, or simply
    the second task where none has a name of that form.
    """
    chosen = []
    for name in filter(None, ",".join(wanted).split(",")):
        position = re.fullmatch(r"(?:task)?(?:[1-3][_.])?([1-9])", name)
        if name not in available and position:
            if any(re.fullmatch(r"task\d", other) for other in available):
                name = f"task{position[1]}"
            elif int(position[1]) <= len(available):
                name = available[int(position[1]) - 1]
        if name not in available:
            raise SixvotesError(
                f"There is no task {name!r}. This data or model has: {', '.join(available)}. Choose one of those."
            )
        chosen.append(name)
    return list(dict.fromkeys(chosen or available))
