"""Which posts a person should look at, as a spreadsheet or as Label Studio's tasks.

A list has **ranked** posts, which are the most doubtful or the most likely mislabelled. It may also have a random
**sample**, from which `traffic.py` later estimates how the model does on all posts.

`data_prep/reviews.py` reads the answered files back, so the title of any new column must be added there too.
"""

import csv
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.reviews import (
    ANSWER,
    EXACT_ID,
    ID,
    ID_PREFIX,
    LANGUAGE,
    PLACE,
    SAMPLE,
    TASK,
    TEXT,
    context_title,
    has_room_for_language,
)
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..files import replacing, spreadsheet_text, write_json, write_text
from ..inference.answering import Forecasts, Rules, TaskRule, actions, harm_scores, likeliest_labels
from ..metrics.forecast import Forecast
from ..metrics.gold import Gold
from ..metrics.scheme import Ints
from .traffic import draw_sample

Rows = Sequence[dict[str, Any]]  # Each maps the columns' titles to its cells. All have the same titles, in one order.

MAX_CELL_CHARACTERS = 32_767  # Excel's


def most_doubtful(forecast: Forecast, rule: TaskRule) -> Ints:
    """Return the posts' rows, with the post that is nearest to another answer first.

    If the model has a band for review, all posts in that band come before the others. Only this task's shares and
    thresholds count, although a child task's answer may also follow its parent's.
    """
    # How far each label's score is above its threshold, as the log of the ratio by which `threshold_labels` decides.
    # The shape is [posts, labels].
    leads = np.log(np.maximum(forecast.shares, 1e-12) / np.maximum(rule.thresholds, 1e-12))
    if rule.task.multi_label:
        margin = np.abs(leads[:, 1:]).min(axis=1)  # each label after NO is decided by itself
    else:
        runner_up, best = np.sort(leads)[:, -2:].T
        margin = best - runner_up
    is_settled = np.array(actions(forecast, rule)) != "review" if rule.bands else np.zeros(len(margin))
    return np.lexsort([margin, is_settled])  # the last key counts first


def most_suspect(forecast: Forecast, gold: Gold) -> Ints:
    """Return the rows of the posts with votes, the furthest from the forecast first.

    A unanimous surprise so ranks above a close vote.
    """
    order = np.argsort(-np.abs(forecast.shares - gold.soft).max(axis=1), kind="stable")
    return order[gold.has_soft[order]]


def _listed_rows(corpus: Corpus, ranked: Ints, limit: int, sampled: Collection[int]) -> list[int]:
    """Return the corpus's rows in the order of the list: `limit` of the `ranked`, with the `sampled` spread among them.

    `sampled` is in random order. A sampled post keeps that place even if it ranks high, so that any top part of the
    list holds a random sample. A repeated post is ranked once, unless the corpus has labels: then each copy has its own
    label to check.
    """

    def key(row: int) -> tuple[str, ...]:
        """Rows with the same key count as one post."""
        return corpus.texts[row], *corpus.contexts[row].values(), corpus.ids[row] if corpus.gold else ""

    shown = set(map(key, sampled))
    chosen: list[int] = []
    for row in ranked.tolist():
        if len(chosen) < limit and key(row) not in shown:
            shown.add(key(row))
            chosen.append(row)
    places: dict[int, float] = {}  # from 0 at the top of the list to 1 at its end
    for part in (chosen, sampled):
        places |= {row: number / len(part) for number, row in enumerate(part)}
    return sorted(places, key=places.__getitem__)


def review_rows(corpus: Corpus, forecasts: Forecasts, rules: Rules, name: str, limit: int, sample_size: int) -> Rows:
    """Make a list for review: of the most suspect labels if the corpus has any, and else of the most doubtful posts.

    Args:
        corpus: The posts to choose from.
        forecasts: Every task's forecast of those posts, since a task's label may depend on its parent's.
        rules: How the model answers each task.
        name: The task that the list is for.
        limit: The number of ranked posts.
        sample_size: The number of random posts to mix in, or 0 for none. A sample needs a task that `can_flag`.
    """
    forecast = forecasts[name]
    task = rules[name].task
    gold = corpus.gold.get(name)
    labels = likeliest_labels(name, forecasts, rules)
    classes = np.array(task.classes)
    ranked = most_suspect(forecast, gold) if gold else most_doubtful(forecast, rules[name])
    # Where no label is known to be harmless, there is only the score of the model's own label.
    scores = harm_scores(forecast, task) if task.can_flag else (forecast.shares * labels).max(axis=1)
    sampled = {}  # by row, the cells of the columns SAMPLE and PLACE
    if sample_size:
        sampled = draw_sample(corpus, scores, ~labels[:, task.harmless_column], sample_size)
    listed = _listed_rows(corpus, ranked, limit, sampled)
    needs_exact_ids = corpus.has_ids and any(_may_be_reformatted(corpus.ids[row]) for row in listed)
    has_languages = any(corpus.languages) and has_room_for_language(corpus.contexts[0])
    rows = []
    for row in listed:
        cells: dict[str, Any] = {ID: corpus.ids[row]} if corpus.has_ids else {}
        cells[TEXT] = corpus.texts[row]
        for column, text in corpus.contexts[row].items():
            cells[context_title(column)] = text
        cells[ANSWER] = ""
        if has_languages:
            cells[LANGUAGE] = corpus.languages[row]
        if gold:
            cells["given_label"] = "|".join(classes[gold.hard[row]])
        cells["model_label"] = "|".join(classes[labels[row]])
        cells["model_score"] = round(float(scores[row]), 3)
        cells[TASK] = name
        if sampled:
            cells[SAMPLE], cells[PLACE] = sampled.get(row, ("", ""))
        if needs_exact_ids:
            cells[EXACT_ID] = ID_PREFIX + corpus.ids[row]
        rows.append(cells)
    return rows


def _may_be_reformatted(post_id: str) -> bool:
    """Tell whether a spreadsheet may change the id on saving, as it does with a long number, 007, 1e5 or 3-14."""
    is_short_number = re.fullmatch(r"0|[1-9]\d{0,10}", post_id)
    starts_with_digit = post_id[:1].isdigit()
    return starts_with_digit and not is_short_number


def _write_csv(path: Path, rows: Rows, task: Task, context: Sequence[str]) -> None:
    # With a byte-order mark, Excel reads it as UTF-8.
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, rows[0]))
        for row in rows:
            writer.writerow(spreadsheet_text(str(cell)) for cell in row.values())


def _escaped(text: str) -> str:
    """Spell what XML cannot hold as _xHHHH_, as a workbook does, and also the `_` of any text that looks like that."""
    unsafe = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
    return re.sub(unsafe, lambda match: f"_x{ord(match[0]):04X}_", text)


def _write_workbook(path: Path, rows: Rows, task: Task, context: Sequence[str]) -> None:
    """Write an Excel sheet, in which the post and its context have wide columns."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet = Workbook().active
    titles = list(rows[0])
    for number, values in enumerate([titles, *(row.values() for row in rows)], 1):
        for place, (title, value) in enumerate(zip(titles, values, strict=True), 1):
            cell = sheet.cell(number, place)
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            sheet.column_dimensions[cell.column_letter].width = 70 if title in (TEXT, *context) else 16
            if not isinstance(value, str):
                cell.value = value
            elif len(_escaped(value)) > MAX_CELL_CHARACTERS:
                raise SixvotesError(f"A workbook cannot hold the {title} of row {number}. Write .csv or .json.")
            elif value:
                cell.value = _escaped(value)
                cell.data_type = "s"  # a post is no formula
    # The answer gets a drop-down list, if the labels fit into Excel's syntax for one.
    choices = ",".join(task.classes)
    column = sheet.cell(1, titles.index(ANSWER) + 1).column_letter
    if not task.multi_label and len(choices) < 255 and not re.search('[,"]', "".join(task.classes)):
        sheet.add_data_validation(DataValidation("list", f'"{choices}"', sqref=f"{column}2:{column}{len(rows) + 1}"))
    sheet.freeze_panes = "A2"
    with replacing(path) as scratch:
        sheet.parent.save(scratch)


def _write_label_studio(path: Path, rows: Rows, task: Task, context: Sequence[str]) -> None:
    """Write the rows as Label Studio's tasks, and the labelling interface in an XML file beside them."""
    view = ElementTree.Element("View")
    # A variable's name has only ASCII letters, digits and `_`. A context with another name is shown from a copy.
    variables = {name: name for name in (*context, TEXT)}
    for number, name in enumerate(context, 1):
        if not re.fullmatch(r"\w+", name, re.ASCII):
            variables[name] = f"shown_context_{number}"
    for name, variable in variables.items():
        ElementTree.SubElement(view, "Header", value=name)
        ElementTree.SubElement(view, "Text", name=variable, value=f"${variable}")
    choice = "multiple" if task.multi_label else "single"
    choices = ElementTree.SubElement(view, "Choices", name=ANSWER, toName=TEXT, choice=choice)
    choices.extend([ElementTree.Element("Choice", value=label) for label in task.classes])
    ElementTree.indent(view)
    write_text(path.with_suffix(".xml"), ElementTree.tostring(view, encoding="unicode") + "\n")
    tasks = []
    for row in rows:
        cells = {name: cell for name, cell in row.items() if name != ANSWER}
        tasks.append({"data": cells | {variable: row[name] for name, variable in variables.items()}})
    write_json(path, tasks)


# By the file's suffix. Each takes the path, at least one row, the task, and the titles of the context's columns.
WRITERS: dict[str, Callable[[Path, Rows, Task, Sequence[str]], None]] = {
    ".xlsx": _write_workbook,
    ".csv": _write_csv,
    ".json": _write_label_studio,
}
