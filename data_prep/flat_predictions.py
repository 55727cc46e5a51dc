"""Turn `predict`'s rows into the columns of a CSV or Parquet file, and back.

A row is a dict. Under each task's name it has an answer, which is a dict with a `label`, `scores` and perhaps more.
Beside those, it may have the keys that are named below. The titles of the columns are stored in users' files, so they
must not change.
"""

import json
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..files import from_spreadsheet_text
from .reading.table import Table, cell_text

if TYPE_CHECKING:
    import pandas

MARKS = ("empty", "truncated")  # True on a post that has no text, or that was too long to be read whole
HASH = "text_hash"  # identifies the post where the ids are only row numbers
SEEN = "seen_in_training"  # on the rows that the model has learnt or was validated on
FOLD = "out_of_fold"  # in a run's out-of-fold predictions, the number of the row's fold
ORIGIN = "about_run"  # on the first row, the model's `run_origin.Origin`


def flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a prediction into `TASK_label`, `TASK_score_LABEL`, `TASK_votes_K` and so on.

    A row with an `id` is one for a file, and always gets the columns `MARKS`, `SEEN` and `ORIGIN`, since every row of
    a table needs the same. A row from `Predictor.predict` has no `id`, and gets only its answers.
    """
    cells = {}
    if "id" in row:
        cells = {"id": row["id"], **{mark: row.get(mark) is True for mark in MARKS}}
    for task, answer in row.items():
        if isinstance(answer, str) and task not in (SEEN, ORIGIN):  # a column of the input, or the hash
            cells[task] = answer
        elif isinstance(answer, dict):
            cells[f"{task}_label"] = answer["label"]
            if "action" in answer:
                cells[f"{task}_action"] = answer["action"]
            cells |= {f"{task}_score_{label}": score for label, score in answer["scores"].items()}
            cells |= {f"{task}_votes_{count}": chance for count, chance in enumerate(answer.get("votes", ()))}
            if "disagreement" in answer:
                cells[f"{task}_disagreement"] = answer["disagreement"]
            cells |= {f"{task}_panel_{question}": chance for question, chance in answer.get("panel", {}).items()}
            cells |= {f"{task}_group_{group}": chance for group, chance in answer.get("groups", {}).items()}
    if "id" in row:
        cells |= {name: row.get(name, "") for name in (SEEN, ORIGIN)}
    return cells


def to_dataframe(predictions: Iterable[Mapping[str, Any]]) -> "pandas.DataFrame":
    """Return a row per prediction, in their order, with the columns that `predict` writes to a table.

    Args:
        predictions: What `Predictor.predict` returns, with a dict for each post.
    """
    import pandas

    rows = []
    is_cut = []
    for row in predictions:
        rows.append(flat(row))
        is_cut.append(any(isinstance(answer, dict) and "truncated" in answer for answer in row.values()))
    frame = pandas.DataFrame(rows)
    return frame.assign(truncated=is_cut) if any(is_cut) else frame


def _restored_label(cell: Any, labels: Container[str]) -> Any:
    """Undo what writing to a CSV file did to a label, or to a list of labels, which became JSON text.

    A cell that is itself one of the task's `labels` is no list, whatever it looks like.
    """
    if not isinstance(cell, str):
        return cell
    with suppress(ValueError):
        if cell.startswith('["') and cell not in labels:
            return json.loads(cell)
    return from_spreadsheet_text(cell)


def _answers(table: Table, task: str, is_text: bool) -> list[dict[str, Any]]:
    """Gather a task's columns into an answer for each row. `is_text` says that they were read from a CSV file.

    Return [] if there are no scores, since `TASK_label` is then a column that was kept from the input.
    """
    prefix = f"{task}_score_"
    scores = {name.removeprefix(prefix): cells for name, cells in table.columns.items() if name.startswith(prefix)}
    disagreements = table.columns.get(f"{task}_disagreement", [None] * len(table))
    answers = []
    for label, disagreement, *shares in zip(
        table.columns[f"{task}_label"], disagreements, *scores.values(), strict=True
    ):
        by_label = dict(zip(scores, shares, strict=True))
        label = _restored_label(label, scores) if is_text else label
        answers.append({"label": label, "disagreement": disagreement, "scores": by_label})
    return answers if scores else []


def nested(table: Table) -> Table:
    """Undo `flat`: give a table that `predict` wrote one column of answers per task. Any other table stays as it is.

    Only what scoring needs is kept: the ids, each answer's label, scores and disagreement, `HASH`, `SEEN` and `ORIGIN`.
    `FOLD` is not, since out-of-fold predictions are only written as JSON Lines.
    """
    if not {"id", *MARKS} <= set(table.columns):
        return table
    is_text = table.read_as["format"] == "delimited"
    ids = table.columns["id"]
    if is_text:
        ids = [from_spreadsheet_text(cell_text(cell)) for cell in ids]
    by_task = {}
    for title in table.columns:
        task = title.removesuffix("_label")
        if task != title and (answers := _answers(table, task, is_text)):
            by_task[task] = answers
    about_posts = {name: table.columns[name] for name in (HASH, SEEN, ORIGIN) if name in table.columns}
    return replace(table, columns={"id": ids, **by_task, **about_posts}) if by_task else table
