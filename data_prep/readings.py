"""What a user must be told of how their labels were read."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from .catalog.data_sets import split_of_download
from .corpus import Corpus
from .layouts.columns import ambiguous
from .options import ReadOptions


def refuse_unread_labels(corpus: Corpus) -> None:
    """A file with labels must not pass for one without."""
    for file in corpus.files if not corpus.gold else ():
        if "flags" in file:
            cause = f"{file['file']} seems to have labels in {', '.join(file['unused'])}, but not under a usual name"
            raise ambiguous(cause, [*file["flags"], "--label_column none"])


def notices(corpus: Corpus, options: ReadOptions) -> Iterator[str]:
    """Which label is YES, and which label-like columns were left unused, except in a built-in set's files."""
    for name, task in corpus.tasks.items():
        if name not in corpus.gold or not task.ends:
            continue
        if task.harmless is None:
            flags = " or ".join(f"--positive_label {shlex.quote(end)}" for end in task.ends)
            counted = f", so the rarer, {task.classes[1]!r}, is counted as YES" if task.scheme.binary else ""
            yield f"{name}: it is not known which label means harm{counted}. {flags} says which."
        elif task.scheme.binary:
            is_named = task.opposite_of(options.positive_label or "")
            positive = options.positive_label if is_named else task.opposite_of(task.harmless)
            yield f"{name}: the positive label, which stands for YES, is {positive!r}."
        else:
            yield f"{name}: the harmless label is {task.harmless!r}, and every other counts as harm."
    own_files = (file for file in corpus.files if not split_of_download(Path(file["file"])))
    for unused in dict.fromkeys(", ".join(file["unused"]) for file in own_files if "unused" in file):
        yield f"These columns look like labels, and are not used: {unused}. --label_column chooses others."
