"""`predict`'s rows as the columns of a CSV or Parquet file, and back."""

import json
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..files import from_spreadsheet_text
from .reading.table import Table

if TYPE_CHECKING:
    import pandas

MARKS = ("empty", "truncated")
HASH = "text_hash"
SEEN = "seen_in_training"  # on the rows that the model has learnt or was validated on
FOLD = "out_of_fold"  # in a run's out-of-fold predictions, the number of the row's fold
ORIGIN = "about_run"  # on the first row, the model's tasks


def flat(row: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a prediction into `TASK_label`, `TASK_score_LABEL`, `TASK_votes_K` and so on."""
    cells = {"id": row["id"], **{mark: row.get(mark) is True for mark in MARKS}} if "id" in row else {}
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
    if "id" in row:  # only some rows have these, and every row of a table needs the same columns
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
    return pandas.DataFrame(rows).assign(**{"truncated": is_cut} if any(is_cut) else {})


def _restored(cell: Any, labels: Container[str]) -> Any:
    """Undo what writing to a CSV file did to a cell. One of the `labels` is no list, whatever it looks like."""
    if not isinstance(cell, str):
        return cell
    with suppress(ValueError):
        if cell.startswith('["') and cell not in labels:
            return json.loads(cell)
    return from_spreadsheet_text(cell)


def _answers(table: Table, task: str, is_text: bool) -> list[dict[str, Any]]:
    """Gather a task's columns into an answer for each row. Without scores, the columns are not a task's."""
    prefix = f"{task}_score_"
    scores = {name.removeprefix(prefix): cells for name, cells in table.columns.items() if name.startswith(prefix)}
    disagreements = table.columns.get(f"{task}_disagreement", [None] * len(table))
    answers = []
    for label, disagreement, *shares in zip(
        table.columns[f"{task}_label"], disagreements, *scores.values(), strict=True
    ):
        by_label = dict(zip(scores, shares, strict=True))
        label = _restored(label, scores) if is_text else label
        answers.append({"label": label, "disagreement": disagreement, "scores": by_label})
    return answers if scores else []


def nested(table: Table) -> Table:
    """Give a table that `predict` wrote one column of answers per task. Any other table stays as it is."""
    if not {"id", *MARKS} <= set(table.columns):
        return table
    is_text = table.read_as["format"] == "delimited"
    columns = {"id": table.columns["id"]}
    if is_text:
        columns["id"] = [_restored(cell, [cell]) for cell in columns["id"]]
    for title in table.columns:
        if title.endswith("_label") and (answers := _answers(table, title.removesuffix("_label"), is_text)):
            columns[title.removesuffix("_label")] = answers
    source = {name: table.columns[name] for name in (HASH, SEEN, ORIGIN) if name in table.columns}
    return replace(table, columns=columns | source) if len(columns) > 1 else table
