"""A list for review as a spreadsheet, or as Label Studio's tasks. `data_prep/reviews.py` reads them back."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...data_prep.reviews import ANSWER, TEXT
from ...data_prep.tasks import Task
from ...errors import SixvotesError
from ...files import replacing, spreadsheet_text, write_json, write_text

Rows = Sequence[dict[str, Any]]

MAX_CELL_CHARACTERS = 32_767  # Excel's


def _write_csv(path: Path, rows: Rows, task: Task, context: Sequence[str]) -> None:
    # With a byte-order mark, Excel reads it as UTF-8.
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        lines = [list(rows[0]), *(row.values() for row in rows)]
        csv.writer(file).writerows([spreadsheet_text(str(cell)) for cell in line] for line in lines)


def _escaped(text: str) -> str:
    """Spell what XML cannot hold as _xHHHH_, as a workbook does, and also the `_` of any text that looks like that."""
    unsafe = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
    return re.sub(unsafe, lambda match: f"_x{ord(match[0]):04X}_", text)


def _write_workbook(path: Path, rows: Rows, task: Task, context: Sequence[str]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet = Workbook().active
    for number, line in enumerate([list(rows[0]), *(row.values() for row in rows)], 1):
        for place, (title, value) in enumerate(zip(rows[0], line, strict=True), 1):
            cell = sheet.cell(number, place)
            value = _escaped(value) if isinstance(value, str) else value
            if isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS:
                raise SixvotesError(f"A workbook cannot hold the {title} of row {number}. Write .csv or .json.")
            cell.value, cell.alignment = value if value != "" else None, Alignment(wrap_text=True, vertical="top")
            cell.data_type = "s" if cell.data_type in ("f", "e") else cell.data_type  # a post is no formula
            sheet.column_dimensions[cell.column_letter].width = 70 if title in (TEXT, *context) else 16
    listed, column = ",".join(task.classes), sheet.cell(1, list(rows[0]).index(ANSWER) + 1).column_letter
    if not task.multi_label and len(listed) < 255 and not set(',"') & set("".join(task.classes)):
        sheet.add_data_validation(DataValidation("list", f'"{listed}"', sqref=f"{column}2:{column}{len(rows) + 1}"))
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


WRITERS: dict[str, Callable[[Path, Rows, Task, Sequence[str]], None]] = {
    ".xlsx": _write_workbook,
    ".csv": _write_csv,
    ".json": _write_label_studio,
}
