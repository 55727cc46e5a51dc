"""An adapter for each tool that exports annotations.

An adapter takes a `Table`. If the table lacks the tool's signature, it returns the table as it is. Otherwise it
sets the fields that the tool's format declares, through `_exported_by`:

- `answer_columns`: the columns that hold the annotators' answers. A plain list in one is one annotator's set of labels,
  and `Ballots` have an entry for each annotator. The title names the task, and says whether a 1 or a YES means harm:
  it does under `label` or `sexist`, and is unknown under a title such as `pick`.
- `columns`: new columns, for example to give the posts a usual title. A column `annotator` names each row's voter.
  A column `annotators` of `Ballots` names the voters of the answers' `Ballots`, in the same order.
- `withdrawn_rows`: the rows that are no votes, such as records that nobody opened, previews and spam.
- `withdrawn_in_cells`: how many such answers the adapter took out of `Ballots`, so that the ledger counts them.
- `class_names`: by a column's title, its labels in the tool's order.
- `is_gold`: whether the table holds final labels, and nobody's votes.

A new adapter goes into one of the two lists at the end. Every table passes through all adapters in that order, so a
signature must not fit another tool's export, or what an earlier adapter makes of it.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress
from typing import Any

from ..errors import SixvotesError
from .layouts.cell_syntax import CellError, label_text, unpack
from .layouts.columns import ROLES, named
from .reading.label_studio import CANCELLED
from .reading.records import table_from_records
from .reading.table import BARE_LINES, INDEX_COLUMN, KEY_COLUMN, Ballots, Table, cell_text, name_key, split_named_by

_ARGILLA_STATUSES = {"submitted", "draft", "discarded"}


def _words(table: Table, name: str) -> list[str]:
    """Return a column's cells in lower case, or [] if the table lacks it. `name` is the `name_key` of its title."""
    titles = named(table, [name])
    cells = table.columns[titles[0]] if titles else []
    return [cell_text(cell).strip().lower() for cell in cells]


def _rows_marked(table: Table, name: str, *marks: str) -> set[int]:
    """Return the rows whose cell in the column `name` is one of these `marks`, in any letter case."""
    return {row for row, word in enumerate(_words(table, name)) if word in marks}


def _exported_by(tool: str, table: Table, **changes: Any) -> Table:
    """Return the table with these fields changed. `layouts/` and `file_roles.py` test for some tools by their name."""
    return replace(table, read_as=table.read_as | {"tool": tool}, **changes)


def label_studio(table: Table) -> Table:
    """Adapt Label Studio's full JSON export, whose annotations `reading/label_studio.py` has turned into `Ballots`."""
    if CANCELLED not in table.columns:
        return table
    columns = dict(table.columns)
    if any(columns.pop("annotations", ())):  # flattening removes the field, except where it is empty or malformed
        raise SixvotesError(f"{table.name} has annotations that Label Studio did not write. Export it again.")
    data = table_from_records(table.name, zip(table.numbers, columns.pop("data"), strict=True), table.unit)
    columns |= {f"data.{name}": cells for name, cells in data.columns.items()}
    discarded = sum(filter(None, columns.pop(CANCELLED)))
    answers = [title for title in columns if title.startswith("annotations.result.")]
    return _exported_by("Label Studio", table, columns=columns, answer_columns=answers, withdrawn_in_cells=discarded)


def _short_answer(cell: Any) -> Any:
    """Return the list in a cell {"choices": [...]}, which a CSV file holds as text. Any other cell stays as it is."""
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell["choices"] if isinstance(cell, dict) and list(cell) == ["choices"] else cell


def label_studio_short(table: Table) -> Table:
    """Adapt Label Studio's JSON-MIN and CSV exports, which have a row for each annotation."""
    if not {"annotation_id", "annotator"} <= set(table.columns):
        return table
    columns = {title: list(map(_short_answer, cells)) for title, cells in table.columns.items()}
    withdrawn = _rows_marked(table, "annotation_id", "") | _rows_marked(table, "was_cancelled", "true")
    return _exported_by("Label Studio", table, columns=columns, withdrawn_rows=withdrawn)


def doccano(table: Table) -> Table:
    """Adapt doccano's export, which has a file for each member of a project.

    Each file lists every post, with an empty list where the member never opened it. A CSV file joins labels with #.
    """
    signature = named(table, ["label", "id", "comments"])
    # doccano writes `Comments` with a capital. In lower case, it is likelier the user's own column.
    if len(signature) != 3 or signature[2] == "comments":
        return table
    title = signature[0]
    labels = []
    for cell in table.columns[title]:
        if isinstance(cell, str) and "#" in cell:
            cell = cell.split("#")
        labels.append(None if cell in ([], "[]") else cell)
    return _exported_by("doccano", table, columns=table.columns | {title: labels}, answer_columns=[title])


def argilla_1(table: Table) -> Table:
    """Adapt Argilla 1, or Rubrix, which has one annotation for each record. Only a validated one is a vote."""
    if "annotation_agent" not in table.columns or "annotation" not in table.columns:
        return table
    withdrawn = _rows_marked(table, "status", "discarded", "default", "edited")
    ids = {"id": table.columns[INDEX_COLUMN]} if INDEX_COLUMN in table.columns else {}
    return _exported_by(
        "Argilla", table, columns=ids | table.columns, withdrawn_rows=withdrawn, answer_columns=["annotation"]
    )


def _responses(cell: Any) -> list[Any]:
    """Return the list that a cell holds or spells, or [] if it has none."""
    with suppress(CellError):
        cell = unpack(cell)
    return cell if isinstance(cell, list) else []


def argilla(table: Table) -> Table:
    """Adapt later versions of Argilla, in which only a submitted response is a vote.

    Either a question has parallel lists in columns such as `Q.responses`, `Q.responses.users` and `Q.responses.status`,
    or each response has a row, with a column `status`.
    """
    for title in [title for title in table.columns if title.endswith(".status")]:
        statuses = list(map(_responses, table.columns[title]))
        found = set(map(cell_text, chain(*statuses)))
        if found and found <= _ARGILLA_STATUSES:
            table = _submitted_responses(table, title.removesuffix(".status"), statuses)
    by_row = set(_words(table, "status"))
    has_responses = named(table, ROLES["annotator"]) or {"user_id", "value"} <= set(table.columns)
    if has_responses and "submitted" in by_row and by_row <= _ARGILLA_STATUSES:
        return _exported_by("Argilla", table, withdrawn_rows=_rows_marked(table, "status", "draft", "discarded"))
    return table


def _submitted_responses(table: Table, question: str, statuses: list[list[Any]]) -> Table:
    """Turn the column `question`, and those nested in it, into `Ballots` of the submitted responses.

    `statuses` has each row's list of statuses, in the order of its responses.
    """
    is_submitted = [list(map("submitted".__eq__, map(cell_text, row))) for row in statuses]
    columns = dict(table.columns)
    for title in table.columns:
        if f"{title}.".startswith(f"{question}."):
            submitted = map(compress, map(_responses, columns.pop(title)), is_submitted)
            # `user` is among the titles that name a nested answer's voters, and `users` is not.
            columns[title.replace(".responses.users", ".responses.user")] = list(map(Ballots, submitted))
    answers = table.answer_columns + ([question] if question.endswith(".responses") and question in columns else [])
    # The table has one such count for all its questions, so the largest stands.
    discarded = max(sum(row.count(False) for row in is_submitted), table.withdrawn_in_cells)
    return _exported_by("Argilla", table, columns=columns, answer_columns=answers, withdrawn_in_cells=discarded)


def prodigy(table: Table) -> Table:
    """Adapt Prodigy's export, whose column `answer` says accept, reject or ignore.

    - With a column `accept`, the annotators chose labels, and only an accepted choice is a vote.
    - Otherwise they judged a suggested `label`. If none was rejected, the table's own labels are the votes.
    - If some were rejected, `answer` holds the votes, in a column `answer.LABEL` for each label if there are several.
    """
    verdicts = set(_words(table, "answer"))
    if not verdicts or not verdicts <= {"accept", "reject", "ignore"} or "answer" not in table.columns:
        return table
    if "accept" in table.columns:
        withdrawn = _rows_marked(table, "answer", "reject", "ignore")
        return _exported_by("Prodigy", table, withdrawn_rows=withdrawn, answer_columns=["accept"])
    table = _exported_by("Prodigy", table, withdrawn_rows=_rows_marked(table, "answer", "ignore"))
    if "reject" not in verdicts:
        return table
    suggested = _words(table, "label")
    columns = dict(table.columns)
    if len(set(suggested)) > 1:  # each label was a question of its own
        columns = {title: cells for title, cells in columns.items() if name_key(title) not in ("answer", "label")}
        for row, label in enumerate(suggested):
            columns.setdefault(f"answer.{label}", [None] * len(table))[row] = table.columns["answer"][row]
    answers = [title for title in columns if f"{title}.".startswith("answer.")]
    order = dict.fromkeys(answers, ["reject", "accept"])  # noqa: RUF024
    return replace(table, columns=columns, answer_columns=answers, class_names=order)


def mechanical_turk(table: Table) -> Table:
    """Adapt a batch of Mechanical Turk. It has a row for each assignment, which the requester may have rejected."""
    if not (status := named(table, ["assignment_status", "assignmentstatus"])):
        return table
    rejected = _rows_marked(table, name_key(status[0]), "rejected")
    answers = [title for title in table.columns if title.startswith("Answer.")]
    return _exported_by("Mechanical Turk", table, withdrawn_rows=rejected, answer_columns=answers)


def crowdflower(table: Table) -> Table:
    """Adapt CrowdFlower's full report. A judgment is tainted, and no vote, if its worker failed the test questions."""
    if "_tainted" not in table.columns:
        return table
    return _exported_by("CrowdFlower", table, withdrawn_rows=_rows_marked(table, "tainted", "true"))


def qualtrics(table: Table) -> Table:
    """Adapt a Qualtrics survey. Under its header stand the questions' wording and, in a CSV file, a row of import ids.

    `Status` marks previews, tests and spam, in words or by the codes 1, 2, 8, 9, 12 and 17.
    """
    first_column = next(iter(table.columns.values()), [])
    if len(table) > 1 and cell_text(first_column[1]).startswith('{"ImportId"'):
        table = table.take(range(2, len(table)))
    elif _words(table, "response_id")[:1] == ["response id"]:  # only the row of wordings is there
        table = table.take(range(1, len(table)))
    elif not {"ResponseId", "Status", "DistributionChannel"} <= set(table.columns):
        return table
    no_vote = re.compile(r".*(preview|test|spam).*|1|2|8|9|12|17")
    withdrawn = {row for row, status in enumerate(_words(table, "status")) if no_vote.fullmatch(status)}
    return _exported_by(
        "Qualtrics", table, withdrawn_rows=withdrawn | _rows_marked(table, "distribution_channel", "preview")
    )


def hub_data_set(table: Table) -> Table:
    """Blank the test labels that a data set of the Hub hides: a column's -1 in every test row, and in no other."""
    splits = list(map(split_named_by, _words(table, "split"))) or [table.split] * len(table)
    test_rows = {row for row, split in enumerate(splits) if split == "test"}
    if not test_rows:
        return table
    columns = dict(table.columns)
    for title, cells in table.columns.items():
        if all((label_text(cell) == "-1") == (row in test_rows) for row, cell in enumerate(cells)):
            columns[title] = list(cells)
            for row in test_rows:
                columns[title][row] = None
    return replace(table, columns=columns)


def fasttext(table: Table) -> Table:
    """Adapt fastText's format, in which each line starts with its labels, as in `__label__rude You pudding`."""
    lines = table.columns["text"] if table.read_as["format"] == BARE_LINES else []
    if not any(lines) or not all(line.startswith("__label__") for line in lines if line):
        return table
    labels = [re.findall(r"__label__(\S+)", line) or None for line in lines]
    texts = [re.sub(r"__label__\S+\s*", "", line) for line in lines]
    return _exported_by("fastText", table, columns={"text": texts, "label": labels})


def exist_gold(table: Table) -> Table:
    """Mark EXIST's gold files, which sum up the votes. Those of 2023 are keyed by id."""
    signatures = ({"test_case", "id", "value"}, {KEY_COLUMN, "hard_label"}, {KEY_COLUMN, "soft_label"})
    return _exported_by("EXIST gold", table, is_gold=True) if set(table.columns) in signatures else table


# The first see nested cells as the file has them, and the others see a column for each field, such as `data.text`.
BEFORE_UNNESTING = (label_studio, qualtrics, label_studio_short, doccano, argilla_1, fasttext, exist_gold)
AFTER_UNNESTING = (argilla, prodigy, mechanical_turk, crowdflower, hub_data_set)
