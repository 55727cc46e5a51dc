"""What a user must be told of how their labels were read."""

from collections.abc import Iterator
from pathlib import Path

from .catalog.data_sets import split_of_download
from .corpus import Corpus
from .layouts.columns import ambiguous
from .layouts.positive import negative_of
from .options import ReadOptions
from .tasks import InferredTask


def refuse_unread_labels(corpus: Corpus) -> None:
    """A file with labels must not pass for one without."""
    for file in corpus.files if not corpus.gold else ():
        if "flags" in file:
            cause = f"{file['file']} seems to have labels in {', '.join(file['unused'])}, but not under a usual name"
            raise ambiguous(cause, [*file["flags"], "--label_column none"])


def notices(corpus: Corpus, options: ReadOptions) -> Iterator[str]:
    """Which label is YES, and which label-like columns were left unused, except in a built-in set's files."""
    for name, task in corpus.tasks.items():
        if name in corpus.gold and task.scheme.binary:
            no, yes = task.classes
            is_guess = isinstance(task, InferredTask) and not options.positive_label and not negative_of(no, yes)
            line = f"{name}: the positive label, which stands for YES, is {options.positive_label or yes!r}"
            yield f"{line}, only because it is the rarer. --positive_label sets it." if is_guess else f"{line}."
    own_files = (file for file in corpus.files if not split_of_download(Path(file["file"])))
    for unused in dict.fromkeys(", ".join(file["unused"]) for file in own_files if "unused" in file):
        yield f"These columns look like labels, and are not used: {unused}. --label_column chooses others."
