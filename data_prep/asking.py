"""The question to a user whose files can be read in several ways: each way that works, with what it would count."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..errors import SixvotesError
from .corpus import Corpus
from .layouts.alternatives import readings_of
from .layouts.columns import AmbiguousError, Flags, as_typed
from .options import ReadOptions
from .pairing import paired_by_line
from .reading.table import Table
from .reviews import is_review

MAX_READINGS = 40
MAX_QUESTIONS = 3  # that one reading may settle: the text, the ids and the labels


def unread_labels_error(corpus: Corpus, tables: Sequence[Table], options: ReadOptions) -> AmbiguousError | None:
    """For a corpus without labels, of a table with columns that look like some."""
    if corpus.gold:
        return None
    by_name = {
        table.name: table for table in paired_by_line([table for table in tables if not is_review(table)], options)
    }
    files = [file for file in corpus.files if "unused" in file and file["file"] in by_name]
    readings: list[Flags] = []
    for file in files:
        readings += [flags for flags in readings_of(by_name[file["file"]], file["unused"]) if flags not in readings]
    if not readings:
        return None
    titles = list(dict.fromkeys(title for file in files for title in file["unused"]))
    names = ", ".join(file["file"] for file in files[:3])
    cause = f"{names} seems to have labels in {', '.join(titles[:20])}, but not under a usual name"
    return AmbiguousError(cause, [*readings[-MAX_READINGS:], {"label_column": ["none"]}])


def question(
    error: AmbiguousError, read: Callable[[ReadOptions], Corpus], tables: Sequence[Table], options: ReadOptions
) -> str:
    def working(asked: AmbiguousError, flags_so_far: Flags, questions_left: int) -> Iterator[tuple[Flags, Corpus]]:
        for reading in asked.readings:
            flags: dict[str, Any] = {**flags_so_far, **reading}
            try:
                corpus = read(replace(options, **flags))
                if further := unread_labels_error(corpus, tables, replace(options, **flags)):
                    raise further
                yield flags, corpus
            except AmbiguousError as further:
                if questions_left:
                    yield from working(further, flags, questions_left - 1)
            except SixvotesError:
                continue

    lines, silenced = [], logging.root.manager.disable
    logging.disable(logging.WARNING)  # what is said of a reading that nobody chose would only confuse
    try:
        for flags, corpus in working(error, {}, MAX_QUESTIONS - 1):
            lines += [f"  {_what_it_counts(corpus)}", f"    {as_typed(flags)}"]
            if len(lines) > 2 * MAX_READINGS:
                break
    finally:
        logging.disable(silenced)
    return "\n".join([f"{error.cause}. Add the flags of the right reading:", *lines]) if lines else f"{error.cause}."


def _what_it_counts(corpus: Corpus) -> str:
    parts = []
    for name, gold in corpus.gold.items():
        task = corpus.tasks[name]
        counts = [
            f"{label[:30]} {count:,.0f}" for label, count in zip(task.classes, gold.counts.sum(axis=0), strict=True)
        ]
        kind = "sets of labels" if task.multi_label else "votes"
        parts.append(f"{gold.voters.sum():,.0f} {kind} ({', '.join(counts[:5])}{', ...' if counts[5:] else ''})")
    tasks = f"{len(parts)} tasks: " if parts[1:] else ""
    return f"{len(corpus):,} posts, with {tasks}{'; '.join(parts[:3]) or 'no labels'}{'; ...' if parts[3:] else ''}"
