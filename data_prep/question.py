"""The question that the reader asks where the declarations do not settle a reading."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from ..errors import SixvotesError
from .corpus import Corpus
from .options import AmbiguousError, HasColumns, ReadOptions, as_typed
from .reading.table import KEY_COLUMN, cell_text

MOST_OFFERS = 5
MOST_TRIED = 8  # of one question's readings, since each reads all the data again
MOST_QUESTIONS = 4  # that one offer may settle
SHOWN_COLUMNS = 30
SHOWN_VALUES = 3

Reader = Callable[[ReadOptions], tuple[Corpus, AmbiguousError | None]]  # the error is about labels left unread


def question(error: AmbiguousError, read: Reader, options: ReadOptions) -> str:
    """Word the question: its cause, the table's columns, and the readings that work, with what each would count.

    Args:
        error: What stopped the reading, with the flags to try.
        read: Reads the same data again, under other options.
        options: The flags that the user gave.
    """
    silenced = logging.root.manager.disable
    logging.disable(logging.WARNING)  # what is said of a reading that nobody chose would only confuse
    try:
        offers = list(islice(_working(error, read, options, MOST_QUESTIONS), MOST_OFFERS))
    finally:
        logging.disable(silenced)
    lines = [f"{error.cause}."]
    if error.table:
        lines += ["Its columns are:", *_column_lines(error.table)]
    if offers:
        lines.append("Add the flags of the right reading:")
    for flags, counted in offers:
        lines += [f"  {counted}", f"    {as_typed(flags)}"]
    return "\n".join(lines)


def _working(
    error: AmbiguousError, read: Reader, options: ReadOptions, questions_left: int
) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each reading that works. One that brings a further question yields that question's first answers."""
    for reading in error.readings[:MOST_TRIED] if questions_left else ():
        flags: dict[str, Any] = dict(reading)
        if "abstain" in flags:  # the flag takes the place of an earlier one
            flags["abstain"] = [*options.abstain, *flags["abstain"]]
        with suppress(SixvotesError):
            try:
                corpus, further = read(replace(options, **flags))
            except AmbiguousError as raised:
                further = raised
            if not further:
                yield flags, _what_it_counts(corpus)
                continue
            answers = _working(further, read, replace(options, **flags), questions_left - 1)
            for more_flags, counted in islice(answers, 3):
                if more_flags != {"label_column": ["none"]}:
                    yield flags | more_flags, counted


def _column_lines(table: HasColumns) -> list[str]:
    titles = [title for title in table.columns if title != KEY_COLUMN]
    lines = []
    for title in titles[:SHOWN_COLUMNS]:
        values = dict.fromkeys(cell_text(cell)[:24] for cell in table.columns[title][:200])
        shown = islice(filter(None, values), SHOWN_VALUES)
        lines.append(f"  {title[:40]!r}: {', '.join(map(repr, shown))}")
    return lines if len(titles) <= SHOWN_COLUMNS else [*lines, f"  and {len(titles) - SHOWN_COLUMNS} more"]


def _what_it_counts(corpus: Corpus) -> str:
    tasks = []
    for name, gold in corpus.gold.items():
        task = corpus.tasks[name]
        counts = list(map("{:.30} {:,.0f}".format, task.classes, gold.counts.sum(axis=0)))
        kind = "sets of labels" if task.multi_label else "votes"
        tasks.append(f"{gold.voters.sum():,.0f} {kind} ({_first(counts, 5)})")
    held_out = int(corpus.in_split("dev", "test").sum())
    splits = f" ({held_out:,} for dev or test)" if held_out else ""
    named = set(corpus.votes.annotator) - {None}
    annotators = f" by {len(named):,} annotators" if len(named) > 1 else ""
    return f"{len(corpus):,} posts{splits}, with {_first(tasks, 3) or 'no labels'}{annotators}"


def _first(parts: list[str], count: int) -> str:
    return ", ".join(parts if len(parts) <= count else [*parts[:count], "..."])
