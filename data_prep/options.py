"""The flags that say how to read data, which every command shares, and the error that asks for them.

Each field of `ReadOptions` is a command-line flag, a key of a recipe and a keyword of `read_corpus`, so its name is
public. None or an empty list means that the flag was not given. That differs from the word `none`, by which the user
says that there is no such column, or no such mark.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from ..errors import SixvotesError

if TYPE_CHECKING:
    from .reading.table import Table

LABEL_CELLS = ("votes", "set", "set_or_none", "counts")


def flag(default: Any, description: str, **extra: Any) -> Any:
    """Return a dataclass field that is also a command-line flag. `extra` is more metadata for the flag's parser."""
    metadata = {"help": description, **extra}
    if isinstance(default, list):
        return field(default_factory=lambda: list(default), metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass
class ReadOptions:
    """Needed only where a file's columns have unusual names, or the file is ambiguous."""

    tasks_file: str | None = flag(None, "A YAML file of task definitions, or a built-in definition's name.")
    text_column: str | None = flag(None, "The column with the posts.")
    id_column: str | None = flag(None, "The column with the ids, or `none` to number the posts.")
    language_column: str | None = flag(None, "The column with the language.")
    split_column: str | None = flag(None, "The column that says train, dev or test, or `none`.")
    annotator_column: str | None = flag(
        None,
        "With a row per annotator, the column that names them; `rows` if none does; `files` for a file per annotator; "
        "`none` if a post's rows list its labels; `distinct` if each different label in them is one vote.",
    )
    label_column: list[str] = flag(
        [],
        "COLUMN or TASK=COLUMN with labels or votes; several for one per annotator; `files` for a file per label; "
        "or `none`.",
    )
    count_column: list[str] = flag([], "LABEL=COLUMN for each column of vote counts, and total=COLUMN or total=N.")
    separator: str | None = flag(None, "The separator of a CSV file; `tab`, or `none` for one post per line.")
    encoding: str | None = flag(None, "The text encoding, if not UTF-8, UTF-16 or Windows-1252.")
    sheet: str | None = flag(None, "The sheet of a workbook.")
    context_column: list[str] = flag([], "Further text columns to read with each post, the most telling first.")
    context_file: list[str] = flag([], "Files that hold the context columns, joined to the posts by id.")
    positive_label: str | None = flag(None, "The label that means harm: one of two, or an end of the ratings.")
    keep_together: str | None = flag(
        None, "A column, such as the author or thread, whose posts stay together in folds, drawn splits and scores."
    )
    label_cells: str | None = flag(
        None,
        "What a cell of labels holds: annotators' `votes`; one `set` of labels; `set_or_none` if a blank means that "
        "no label applies; or the labels' `counts` or shares.",
    )
    label_separator: str | None = flag(None, "A mark between the labels in a cell, besides | and ; or `none`.")
    labels: list[str] = flag([], "All labels of the one task, in their order, in place of a --tasks_file.")
    abstain: list[str] = flag([], "Answers that are no votes, such as `unsure`.")
    gold_file: list[str] = flag([], "Those of the files or sheets that hold final labels, and no annotator's votes.")
    annotator_file: list[str] = flag([], "NAME=FILE for files or sheets that hold the votes of the annotator NAME.")

    def __post_init__(self) -> None:
        # From Python, a number or a path may stand for its text, one value for a list of one, and None for no list.
        for setting in fields(ReadOptions):
            given = getattr(self, setting.name)
            if setting.default is MISSING:  # a list, since those have a factory
                entries = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
                setattr(self, setting.name, [str(entry) for entry in entries if entry is not None])
            elif given is not None:
                setattr(self, setting.name, str(given))
        if self.label_cells not in (None, *LABEL_CELLS):
            raise SixvotesError(f"--label_cells takes one of {', '.join(LABEL_CELLS)}, not {self.label_cells!r}.")
        if self.labels and self.tasks_file:
            raise SixvotesError("--labels and --tasks_file both define the task. Give one of them.")
        if len(set(self.context_column)) < len(self.context_column):
            raise SixvotesError("--context_column names a column twice.")

    @property
    def context(self) -> list[str]:
        """Return the names of the context columns. `--context_column none` overrules a recipe's or a model's."""
        return [] if self.context_column == ["none"] else list(self.context_column)

    @property
    def trained_text_columns(self) -> Sequence[str | None]:
        """Say that no model names the column of posts. `ModelInputOptions` replaces this with a field, but no flag."""
        return (None,)


@dataclass
class ModelInputOptions(ReadOptions):
    """The options for a model's input, whose posts are looked for first in the column that the model was trained on."""

    # One name for a model, or one for each member of an ensemble. None stands for the usual titles.
    trained_text_columns: Sequence[str | None] = (None,)


Flags = Mapping[str, str | list[str]]  # values for some fields of `ReadOptions`, by their names


def as_typed(flags: Flags) -> str:
    """Spell flags as a user would type them in a shell."""
    words = []
    for name, given in flags.items():
        words += [f"--{name}", *([given] if isinstance(given, str) else given)]
    return shlex.join(words)


class AmbiguousError(SixvotesError):
    """The input can be read in several ways, which are called readings.

    `read_corpus` catches this error, and has `question.py` try each reading and say what it would count. Any other
    caller shows the error's own message, which lists the readings untried.
    """

    def __init__(self, cause: str, readings: Sequence[Flags], table: "Table | None" = None) -> None:
        """Word the message.

        Args:
            cause: What is in doubt, without a full stop at its end.
            readings: For each reading, the flags that declare it. The likeliest comes first.
            table: The table whose columns are to be shown, if that helps.
        """
        titles = f" Its columns are {', '.join(map(repr, list(table.columns)[:20]))}." if table else ""
        offers = [" Add one of these:", *map(as_typed, readings[:5])] if readings else []
        super().__init__(f"{cause}.{titles}" + "\n  ".join(offers))
        self.cause = cause
        self.readings = readings
        self.table = table
