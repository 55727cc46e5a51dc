"""The question that the reader asks where the declarations do not settle how to read the data.

A question is an error message. The `AmbiguousError` behind it suggests readings, each of which is some flags to add.
Every reading is tried on the data, and those that work become offers: the flags, and what they would count.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ..errors import SixvotesError
from .corpus import Corpus
from .options import AmbiguousError, Flags, ReadOptions, as_typed
from .reading.table import KEY_COLUMN, Table, cell_text

MOST_OFFERS = 5
MOST_TRIED = 8  # of one question's readings, since each reads all the data again
MOST_QUESTIONS = 4  # that one offer may settle
MOST_FOLLOW_UPS = 3  # the offers that one reading may give, if it brings a further question
SHOWN_COLUMNS = 30
SHOWN_VALUES = 3

# Reads the data under some options, or raises. Beside a corpus without labels, it returns the question about the
# columns that could hold some, and otherwise None.
Reader = Callable[[ReadOptions], tuple[Corpus, AmbiguousError | None]]


def question(error: AmbiguousError, read: Reader, options: ReadOptions) -> str:
    """Word the question: its cause, the table's columns, and the readings that work, with what each would count.

    Args:
        error: What stopped the reading, with the flags to try.
        read: Reads the same data again, under other options.
        options: The flags that the user gave.
    """
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)  # what is said of a reading that nobody chose would only confuse
    try:
        offers = list(islice(_offers(error, read, options, MOST_QUESTIONS), MOST_OFFERS))
    finally:
        logging.disable(previous_level)
    lines = [f"{error.cause}."]
    if error.table:
        lines += ["Its columns are:", *_column_lines(error.table)]
    if offers:
        lines.append("Add the flags of the right reading:")
    for flags, counted in offers:
        lines += [f"  {counted}", f"    {as_typed(flags)}"]
    return "\n".join(lines)


def _offers(
    error: AmbiguousError, read: Reader, options: ReadOptions, questions_left: int
) -> Iterator[tuple[Flags, str]]:
    """Yield the flags of each reading that works, with a line that says what it counts.

    A reading that brings a further question is yielded with each of that question's first answers added to it.
    """
    if not questions_left:
        return
    for reading in error.readings[:MOST_TRIED]:
        flags: dict[str, Any] = dict(reading)
        if "abstain" in flags:  # on a command line it replaces the user's own --abstain, so it must repeat that
            flags["abstain"] = [*options.abstain, *flags["abstain"]]
        further: AmbiguousError | None
        try:
            tried = replace(options, **flags)
            corpus, further = read(tried)
        except AmbiguousError as raised:
            further = raised
        except SixvotesError:
            continue
        if not further:
            yield flags, _what_it_counts(corpus)
            continue
        answers = _offers(further, read, tried, questions_left - 1)
        for more_flags, counted in islice(answers, MOST_FOLLOW_UPS):
            if more_flags != {"label_column": ["none"]}:  # giving up on the labels is no way to make a reading work
                yield {**flags, **more_flags}, counted


def _column_lines(table: Table) -> list[str]:
    """Return a line for each column, with its first few different values."""
    titles = [title for title in table.columns if title != KEY_COLUMN]
    lines = []
    for title in titles[:SHOWN_COLUMNS]:
        values = dict.fromkeys(cell_text(cell)[:24] for cell in table.columns[title][:200])
        shown = islice(filter(None, values), SHOWN_VALUES)
        lines.append(f"  {title[:40]!r}: {', '.join(map(repr, shown))}")
    return lines if len(titles) <= SHOWN_COLUMNS else [*lines, f"  and {len(titles) - SHOWN_COLUMNS} more"]


def _what_it_counts(corpus: Corpus) -> str:
    """Sum up a corpus in a line, such as `8 posts, with 16 votes (NO 10, YES 6) by 2 annotators`."""
    tasks = []
    for name, gold in corpus.gold.items():
        task = corpus.tasks[name]
        counts = list(map("{:.30} {:,.0f}".format, task.classes, gold.counts.sum(axis=0)))
        kind = "sets of labels" if task.multi_label else "votes"
        tasks.append(f"{gold.voters.sum():,.0f} {kind} ({_listed(counts, 5)})")
    held_out = int(corpus.in_split("dev", "test").sum())
    splits = f" ({held_out:,} for dev or test)" if held_out else ""
    named = set(corpus.votes.annotator) - {None}
    annotators = f" by {len(named):,} annotators" if len(named) > 1 else ""
    return f"{len(corpus):,} posts{splits}, with {_listed(tasks, 3) or 'no labels'}{annotators}"


def _listed(parts: list[str], count: int) -> str:
    """Join the first `count` parts with commas, and mark it if there are more."""
    return ", ".join(parts if len(parts) <= count else [*parts[:count], "..."])
