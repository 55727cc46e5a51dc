"""An adapter for each tool that exports annotations. It knows the tool by its signature, and leaves other tables alone.

An adapter says which columns hold the answers, and which answers the tool has withdrawn.
"""

import json
import re
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .layouts.cells import Ballots, CellError, label_text, unpack
from .layouts.columns import ROLES, named, split_named_by
from .reading.table import BARE_LINES, Table, cell_text, is_blank, name_key, table_from_records

_ARGILLA_STATUSES = {"submitted", "draft", "discarded"}


def _words(table: Table, name: str) -> list[str]:
    """A column's cells in lower case; none if the table lacks it."""
    titles = named(table, [name])
    return [cell_text(cell).strip().lower() for cell in table.columns[titles[0]]] if titles else []


def _rows_marked(table: Table, name: str, *marks: str) -> set[int]:
    return {row for row, word in enumerate(_words(table, name)) if word in marks}


def _from(tool: str, table: Table, **changes: Any) -> Table:
    return replace(table, read_as=table.read_as | {"tool": tool}, **changes)


def _is_annotation(entry: Any) -> bool:
    results = entry.get("result") if isinstance(entry, dict) else None
    return isinstance(results, list) and all(isinstance(result, dict) and "from_name" in result for result in results)


def _choices(annotation: dict[str, Any], prefix: str) -> dict[str, Any]:
    """One annotation's answers, by their column's title. Marked spans of a text are no votes on it."""
    answers = {}
    for result in annotation["result"]:
        value = result.get("value")
        if isinstance(value, dict) and "start" not in value:
            for kind, answer in value.items():
                answer = answer[0] if isinstance(answer, list) and len(answer) == 1 else answer
                title = f"{prefix}.result.{result['from_name']}.{kind}"
                answers[title] = sys.intern(answer) if isinstance(answer, str) else answer
    return answers


def label_studio(table: Table) -> Table:
    """Its full JSON export. Each annotation is a vote, even where people shared a login."""
    title = "annotations" if "annotations" in table.columns else "completions"
    tasks: list[Any] = [[] if cell is None else cell for cell in table.columns.get(title, ())]
    is_export = "data" in table.columns and all(isinstance(task, list) for task in tasks)
    if not (tasks and is_export and all(_is_annotation(entry) for task in tasks for entry in task)):
        return table
    answers: dict[str, list[Any]] = {}
    logins, discarded = [], 0
    for row, annotations in enumerate(tasks):
        cast = [entry for entry in annotations if not (entry.get("was_cancelled") or entry.get("skipped"))]
        discarded += len(annotations) - len(cast)
        people = (entry.get("completed_by") for entry in cast)
        logins.append(Ballots([person.get("id") if isinstance(person, dict) else person for person in people]))
        choices = [_choices(entry, title) for entry in cast]
        for question in dict.fromkeys(question for chosen in choices for question in chosen):
            column = answers.get(question) or answers.setdefault(question, [None] * len(tasks))
            column[row] = Ballots([chosen.get(question) for chosen in choices])
    columns = {name: cells for name, cells in table.columns.items() if name != title}
    if all(isinstance(data, dict) for data in table.columns["data"]):
        data = table_from_records(table.name, columns.pop("data"), table.numbers, table.unit)
        columns |= {f"data.{name}": cells for name, cells in data.columns.items()}
    columns |= {f"{title}.completed_by": logins, **answers}
    return _from("Label Studio", table, columns=columns, answer_columns=list(answers), withdrawn_in_cells=discarded)


def _short_answer(cell: Any) -> Any:
    """One choice is a string, and several are {"choices": [...]}, which a CSV file holds as text."""
    if isinstance(cell, str) and cell.startswith('{"choices"'):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell["choices"] if isinstance(cell, dict) and list(cell) == ["choices"] else cell


def label_studio_short(table: Table) -> Table:
    """Its JSON-MIN and CSV exports, with a row for each annotation."""
    if not {"annotation_id", "annotator"} <= set(table.columns):
        return table
    columns = {title: list(map(_short_answer, cells)) for title, cells in table.columns.items()}
    unanswered = {row for row, cell in enumerate(columns["annotation_id"]) if is_blank(cell)}
    cancelled = _rows_marked(table, "was_cancelled", "true")
    return _from("Label Studio", table, columns=columns, withdrawn_rows=unanswered | cancelled)


def doccano(table: Table) -> Table:
    """Its CSV export joins an annotator's labels with #."""
    if not {"id", "label", "Comments"} <= set(table.columns):
        return table
    labels = [cell.split("#") if isinstance(cell, str) and "#" in cell else cell for cell in table.columns["label"]]
    return _from("doccano", table, columns=table.columns | {"label": labels}, answer_columns=["label"])


def _responses(cell: Any) -> list[Any]:
    with suppress(CellError):
        cell = unpack(cell)
    return cell if isinstance(cell, list) else []


def argilla(table: Table) -> Table:
    """Only a submitted response is a vote. Each question's responses are parallel lists, or each has a row."""
    for title in [title for title in table.columns if title.endswith(".status")]:
        statuses = list(map(_responses, table.columns[title]))
        found = {cell_text(status) for row in statuses for status in row}
        if found and found <= _ARGILLA_STATUSES:
            table = _submitted_responses(table, title.removesuffix(".status"), statuses)
    if "annotation_agent" in table.columns:  # its first version, with one annotation for each record
        return _from("Argilla", table, withdrawn_rows=_rows_marked(table, "status", "discarded"))
    by_row = set(_words(table, "status"))
    has_responses = named(table, ROLES["annotator"]) or {"user_id", "value"} <= set(table.columns)
    if has_responses and "submitted" in by_row and by_row <= _ARGILLA_STATUSES:
        return _from("Argilla", table, withdrawn_rows=_rows_marked(table, "status", "draft", "discarded"))
    return table


def _submitted_responses(table: Table, question: str, statuses: list[list[Any]]) -> Table:
    columns = dict(table.columns)
    for title in [title for title in columns if f"{title}.".startswith(f"{question}.")]:
        rows = zip(map(_responses, columns.pop(title)), statuses, strict=True)
        submitted = [
            Ballots(entry for entry, status in zip(*row, strict=False) if status == "submitted") for row in rows
        ]
        columns[title.replace(".responses.users", ".responses.user")] = submitted
    answers = table.answer_columns + ([question] if question.endswith(".responses") and question in columns else [])
    discarded = max(sum(status != "submitted" for row in statuses for status in row), table.withdrawn_in_cells)
    return _from("Argilla", table, columns=columns, answer_columns=answers, withdrawn_in_cells=discarded)


def prodigy(table: Table) -> Table:
    """An annotator accepts, rejects or ignores what they were shown: their own choice, or a suggested label."""
    verdicts = set(_words(table, "answer"))
    if not verdicts or not verdicts <= {"accept", "reject", "ignore"} or "answer" not in table.columns:
        return table
    if "accept" in table.columns:
        withdrawn = _rows_marked(table, "answer", "reject", "ignore")
        return _from("Prodigy", table, withdrawn_rows=withdrawn, answer_columns=["accept"])
    table, suggested = (
        _from("Prodigy", table, withdrawn_rows=_rows_marked(table, "answer", "ignore")),
        _words(table, "label"),
    )
    if "reject" not in verdicts:
        return table
    if len(set(suggested)) <= 1:
        return replace(table, answer_columns=["answer"])
    columns = {
        title: cells for title, cells in table.columns.items() if title != "answer" and name_key(title) != "label"
    }
    for row, label in enumerate(suggested):  # each label was a question of its own
        columns.setdefault(f"answer.{label}", [None] * len(table))[row] = table.columns["answer"][row]
    return replace(table, columns=columns, answer_columns=[f"answer.{label}" for label in dict.fromkeys(suggested)])


def mechanical_turk(table: Table) -> Table:
    if not (status := named(table, ["assignment_status", "assignmentstatus"])):
        return table
    rejected = _rows_marked(table, name_key(status[0]), "rejected")
    answers = [title for title in table.columns if title.startswith("Answer.")]
    return _from("Mechanical Turk", table, withdrawn_rows=rejected, answer_columns=answers)


def crowdflower(table: Table) -> Table:
    if "_tainted" not in table.columns:
        return table
    return _from("CrowdFlower", table, withdrawn_rows=_rows_marked(table, "tainted", "true"))


def qualtrics(table: Table) -> Table:
    """Under its header stand the questions' wording and, in a CSV file, a row of import ids."""
    top = [cell_text(cell) for cell in next(iter(table.columns.values()), [])[:2]]
    if top[1:] and top[1].startswith('{"ImportId"'):
        return _from("Qualtrics", table.take(range(2, len(table))))
    if _words(table, "response_id")[:1] == ["response id"]:
        return _from("Qualtrics", table.take(range(1, len(table))))
    return table


def hub_data_set(table: Table) -> Table:
    """A data set of the Hub hides its test labels behind -1."""
    splits = [split_named_by(word) for word in _words(table, "split")] or [table.split] * len(table)
    test_rows = [row for row, split in enumerate(splits) if split == "test"]
    columns = dict(table.columns)
    for title, cells in table.columns.items():
        is_hidden = test_rows and all(label_text(cells[row]) == "-1" for row in test_rows)
        if is_hidden and list(map(label_text, cells)).count("-1") == len(test_rows):
            columns[title] = [None if split == "test" else cell for cell, split in zip(cells, splits, strict=True)]
    return replace(table, columns=columns)


def fasttext(table: Table) -> Table:
    """Each line starts with its labels, as in `__label__rude You pudding`."""
    lines = table.columns["text"] if table.read_as["format"] == BARE_LINES else []
    if not lines or not all(line.startswith("__label__") for line in lines if line):
        return table
    labels = [re.findall(r"__label__(\S+)", line) for line in lines]
    texts = [re.sub(r"__label__\S+\s*", "", line) for line in lines]
    return _from("fastText", table, columns={"text": texts, "label": labels})


def exist_gold(table: Table) -> Table:
    """The organisers' gold files sum up the votes."""
    return _from("EXIST gold", table) if set(table.columns) == {"test_case", "id", "value"} else table


# `label_studio` also runs on each piece of a file as it is read, which saves memory.
BEFORE_UNNESTING = (label_studio, qualtrics, label_studio_short, doccano, fasttext, exist_gold)
AFTER_UNNESTING = (argilla, prodigy, mechanical_turk, crowdflower, hub_data_set)
