"""One table as a corpus: its posts, its votes, and the ledger of its rows and answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import SixvotesError
from .campaigns.campaign import medium_of
from .corpus import Corpus
from .layouts.alternatives import unused_columns
from .layouts.ballots import VoteReader
from .layouts.cells import Ballots, CellError, is_missing, label_text
from .layouts.column_votes import read_votes
from .layouts.columns import ROLES, AmbiguousError, Flags
from .layouts.inferred_tasks import TasksAndLayouts
from .layouts.items import Items, gather_items
from .layouts.usual_layouts import holds_votes
from .layouts.vote_columns import Layout, with_ticks
from .layouts.voters import annotators_by_layout, listed, with_voters
from .options import ReadOptions
from .reading.table import cell_text
from .tasks import Task
from .votes import Votes

RARELY = 0.05  # of the posts that have several rows
FEWEST_REPEATED_TEXTS = 5  # to take a file without ids for one with a row per vote


def posts_in(items: Items) -> Corpus:
    table, roles = items.table, items.roles
    columns = {role: title for role in ROLES if (title := getattr(roles, role))}
    if roles.context:
        columns["context"] = ", ".join(roles.context.values())
    if table.together:
        columns["keep_together"] = table.together[0]
    rows = {"posts": len(items), "further_rows": len(table) - len(items), "blank": table.read_as.get("blank_rows", 0)}
    file = {"file": table.name, **table.read_as, "rows": len(table), "columns": columns}
    file["ledger"] = {"rows": rows, "answers": {}}
    if medium := medium_of(table):
        file["medium"] = medium
    posts = items.ids(), items.texts(), items.languages(), items.splits(table.split)
    return Corpus(
        *posts,
        files=[file],
        contexts=items.contexts(),
        annotators=listed(items, "annotator"),
        split_names=items.split_names(),
        together=items.together(),
    )


def with_label_sets(items: Items) -> Items:
    """Under `--annotator_column none`, a post's rows list its labels. Its first row gets them all."""
    if items.rows is None or items.roles.row_mode != "none":
        return items
    columns = dict(items.table.columns)
    roles = [*(getattr(items.roles, role) for role in ROLES), *items.roles.context.values()]
    for title in (title for title in columns if title not in roles):
        columns[title] = cells = list(columns[title])
        for rows in (rows for rows in items.rows if rows[1:]):
            labels = list({label_text(cells[row]): cells[row] for row in rows if not is_missing(cells[row])}.values())
            for row in rows:
                cells[row] = labels if labels[1:] else next(iter(labels), None)
    return replace(items, table=replace(items.table, columns=columns))


def _counted_rows(items: Items, titles: Sequence[str]) -> tuple[list[list[int]], int]:
    """Each item's rows without those that are withdrawn or say nothing new, and how many only repeat an answer."""
    table, annotator = items.table, items.roles.annotator
    counted, repeats, contradicted = [], 0, []
    for item, all_rows in enumerate(items.rows or ([row] for row in range(len(table)))):
        rows = [row for row in all_rows if row not in table.withdrawn_rows]
        if not items.by_annotator:
            voters = [""] * len(rows)
        else:
            voters = [cell_text(annotator and table.columns[annotator][row]).strip() or f"\0{row}" for row in rows]
        if len(set(voters)) == len(rows):
            counted.append(rows)
            continue
        answers: dict[str, dict[tuple[str, ...], int]] = {}  # by voter, the first row of each different answer
        for voter, row in zip(voters, rows, strict=True):
            cells = [table.columns[title][row] for title in titles]
            if not all(map(is_missing, cells)):
                answer = tuple(label_text(cell).casefold() for cell in cells)
                repeats += answers.setdefault(voter, {}).setdefault(answer, row) != row
        counted.append(sorted(row for given in answers.values() for row in given.values()))
        contradicted += [(item, voter) for voter, given in answers.items() if len(given) > 1]
    _refuse_contradictions(items, contradicted)
    return counted, repeats


def _refuse_contradictions(items: Items, contradicted: list[tuple[int, str]]) -> None:
    """Where a post's rows nearly always have the same label, the few that differ are counted as a split vote."""
    if not contradicted:
        return
    item, voter = contradicted[0]
    if items.by_annotator:
        raise AmbiguousError(
            f"{items.place(item)}: {voter!r} votes on this post twice, differently", _ways_to_read_rows(items)
        )
    if len(contradicted) > RARELY * sum(len(rows) > 1 for rows in items.rows or ()):
        cause = "has several rows with different labels, which could be annotators' votes or all the post's labels"
        raise AmbiguousError(f"{items.place(item)} {cause}", _ways_to_read_rows(items))


def _possible_annotator_columns(items: Items) -> list[str]:
    """Return the columns whose values recur, but never within one post's rows."""
    titles = []
    posts = [rows for rows in items.rows or () if len(rows) > 1]
    for title, cells in items.table.columns.items():
        names = list(map(cell_text, cells))
        differs_within_posts = all(len({names[row] for row in rows}) == len(rows) for rows in posts)
        if differs_within_posts and len(set(names)) < len(names) and title != items.roles.annotator:
            titles.append(title)
    return titles


def _ways_to_read_rows(items: Items) -> list[Flags]:
    return [{"annotator_column": name} for name in [*_possible_annotator_columns(items), "rows", "none"]]


def refuse_possible_votes(items: Items, corpus: Corpus, options: ReadOptions) -> None:
    """Without ids, each row is a post. But if most texts recur, a column with an unusual name may name annotators."""
    roles = items.roles
    if roles.id or roles.annotator or not (roles.text and corpus.gold) or options.id_column or options.annotator_column:
        return
    by_text = gather_items(items.table, replace(roles, row_mode="rows"))
    recurring = sum(len(rows) > 1 for rows in by_text.rows or ())
    if recurring < FEWEST_REPEATED_TEXTS or 2 * recurring <= len(by_text):
        return
    if set(_possible_annotator_columns(by_text)) - set(corpus.files[0]["columns"].values()):
        cause = f"{items.table.name} has no ids, and most of its texts stand in several rows, as with a row per vote"
        raise AmbiguousError(cause, [*_ways_to_read_rows(by_text), {"id_column": "none"}])


def _cells_by_item(items: Items, layout: Layout, task: Task) -> list[Any]:
    layout = with_ticks(items.table, layout) if items.rows and items.by_annotator else layout
    cells = layout.cells(items.table)
    if items.counted_rows is None:
        return cells
    if layout.labels and not layout.ticked:
        for item, rows in enumerate(items.counted_rows):
            if any(cells[row] != cells[rows[0]] for row in rows):
                raise SixvotesError(
                    f"{items.place(item)}: its rows hold different counts. Give them once for each post."
                )
        return [cells[rows[0]] if rows else Ballots() for rows in items.counted_rows]
    has_panels = items.rows and items.by_annotator
    if has_panels and not layout.labels and not task.multi_label and holds_votes(items.table, layout):
        # The annotator column then names someone else, such as the post's writer.
        with suppress(CellError):  # reading the votes reports it, with its place
            lists = [part if isinstance(part, list) else [part] for part in map(VoteReader(task).parts, cells)]
            return [Ballots(vote for row in rows for vote in lists[row]) for rows in items.counted_rows]
    return [
        Ballots(cells[row] for row in rows) if has_panels or len(rows) != 1 else cells[rows[0]]
        for rows in items.counted_rows
    ]


def _answers_ledger(items: Items, votes: Votes, repeats: int) -> dict[str, int]:
    """A row that is an annotator's is one answer. Any other post that has no answer counts as one that is missing."""
    table, abstained = items.table, votes.count == 0
    given = np.bincount(votes.item, votes.voters + abstained, len(items))
    if items.rows and items.by_annotator:
        unlabelled = max(len(table) - len(table.withdrawn_rows) - repeats - round(given.sum()), 0)
    else:
        is_withdrawn = [
            set(rows) <= table.withdrawn_rows for rows in items.rows or ([row] for row in range(len(table)))
        ]
        unlabelled = int(np.sum((given == 0) & ~np.array(is_withdrawn)))
    return {
        "votes": round(votes.voters.sum()),
        "unlabelled": unlabelled,
        "abstained": int(abstained.sum()),
        "discarded": len(table.withdrawn_rows) + table.withdrawn_in_cells,
        "repeated": repeats,
    }


def labelled_corpus(
    items: Items, found: TasksAndLayouts, annotator_groups: Sequence[str], panels: Mapping[str, tuple[str, ...]]
) -> Corpus:
    """`panels` are, by id, the annotators that another file names. A gold file lists its votes in their order."""
    (tasks, layouts), repeats = found, 0
    if layouts and (items.rows or items.table.withdrawn_rows):
        counted, repeats = _counted_rows(items, [title for layout in layouts.values() for title in layout.columns])
        items = replace(items, counted_rows=counted)
    corpus = replace(posts_in(items), tasks={task.name: task for task in tasks})
    if panels and not any(corpus.annotators):
        corpus = replace(corpus, annotators=[panels.get(key, ()) for key in corpus.ids])
    file = corpus.files[0]
    used: set[str | int | None] = {*file["columns"].values(), *items.roles.context.values()}
    for task in (task for task in tasks if task.name in layouts):
        layout = layouts[task.name]
        cells = _cells_by_item(items, layout, task)
        votes, seats, are_shares = read_votes(task, cells, corpus.gold.get(task.parent or ""), items.place)
        if not votes.voters.any():
            continue
        annotators = corpus.annotators if any(corpus.annotators) else annotators_by_layout(layout, cells)
        votes = with_voters(votes, seats, annotators, items, annotator_groups if task.scheme.binary else ())
        corpus = corpus.with_votes(corpus.votes.plus(votes), [task.name])
        used |= {*layout.columns, layout.total}
        file["columns"][task.name] = ", ".join(layout.columns)
        file["ledger"]["answers"][task.name] = _answers_ledger(items, votes, repeats)
        if are_shares:
            file.setdefault("shares", []).append(task.name)
        if layout.columns[1:] and not layout.labels:
            file.setdefault("annotator_columns", {})[task.name] = list(layout.columns)
    if tasks and (unused := unused_columns(items.table, used)):
        file["unused"] = unused
    needed = {name for task in tasks if task.name in corpus.gold for name in (task.name, task.parent)}
    return replace(corpus, tasks={task.name: task for task in tasks if task.name in needed})
