"""Write, read and score the runs of GerMS-Detect, as `configs/campaigns/germs.yaml` defines it.

Annotators gave each post one of the `RATINGS`, of which all but the first mean sexism. A *run* answers a subtask in a
zipped TSV file with a row for each post. Its columns hold either *answers* to questions about the post's panel, such as
whether the majority found it sexist, or the *shares* of the panel's votes.
"""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import BaseModel

from ...configs import CAMPAIGNS, read_yaml
from ...errors import SixvotesError
from ...metrics.outcomes import QUESTIONS, gold_if_answered, js_distance, macro_f1, sides
from ...metrics.scheme import Floats, Ints
from ..layouts.cell_syntax import CellError, label_text, number
from ..layouts.columns import named, require_column
from ..layouts.items import read_ids, repeated
from ..options import ReadOptions
from ..reading.formats import read_table
from ..reading.table import MAX_FILE_BYTES, Table, name_key
from ..tasks import Task, built_in, label_key
from . import constant_answer, is_zip, reading_zip, write_zip

_DEFINITION = read_yaml(CAMPAIGNS / "germs.yaml")
TITLE = _DEFINITION["title"]
RATINGS = built_in(_DEFINITION["definition"])[0].classes
# For each kind of shares, from the votes [posts, ratings] to those that are compared: NO and YES, or all as they are.
SHARES: dict[str, Callable[[Floats], Floats]] = {"sides": sides, "labels": np.asarray}

# A run's content. Under each key of `Subtask.answers` it has [posts] indices into the question's `_choices`, and under
# each key of `Subtask.shares` a matrix [posts, shares].
Filled = dict[str, Any]


class Subtask(BaseModel):
    """The columns of one subtask's runs."""

    answers: dict[str, str] = {}  # by a column's title, the key of `QUESTIONS` that it answers
    shares: dict[str, str] = {}  # by the NAME of the columns NAME_0, NAME_1 and so on, their key of `SHARES`

    @property
    def first_titles(self) -> list[str]:
        """List the title of each answer's column, and of the first column of each kind of shares."""
        return [*self.answers, *(f"{prefix}_0" for prefix in self.shares)]

    def scores(self, filled: Filled, rows: Sequence[int], counts: Floats) -> dict[str, float]:
        """Return each answer's macro-F1, each distribution's Jensen-Shannon distance, and their mean as `score`.

        `counts` are the gold's votes [posts, ratings], and `rows` has each of those posts' row in the run.
        """
        scores = {}
        for name, question in self.answers.items():
            scores[name] = macro_f1(filled[name][rows], gold_if_answered(QUESTIONS[question](counts)).astype(float))
        for name, kind in self.shares.items():
            pair = filled[name][rows], SHARES[kind](counts)
            scores[name] = float(js_distance(*(side / side.sum(axis=1, keepdims=True) for side in pair)).mean())
        return scores | {"score": float(np.mean(list(scores.values())))}

    def constant_columns(self, filled: Filled) -> list[str]:
        """List the columns in which every post has the same answer."""
        return [name for name in self.answers | self.shares if constant_answer(filled[name].tolist())]

    def write(self, path: Path, ids: Sequence[str], filled: Filled) -> None:
        """Write a run as the zip to submit."""
        columns: dict[str, Any] = {"id": ids}
        for name, question in self.answers.items():
            columns[name] = np.array(_choices(question))[filled[name]]
        for name, kind in self.shares.items():
            shares = filled[name].round(6)  # a scorer that uses scipy gets NaN for shares a billionth off the gold's
            columns |= dict(zip(_share_columns(name, kind), shares.T.tolist(), strict=True))
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
        write_zip(path, {f"{path.stem}.tsv": text.getvalue().encode()})

    def read(self, table: Table) -> Filled:
        """Read and check this subtask's columns of a run."""
        answers = {name: _read_answers(table, name, question) for name, question in self.answers.items()}
        return answers | {name: _read_shares(table, name, kind) for name, kind in self.shares.items()}


SUBTASKS = {name: Subtask(**entry) for name, entry in _DEFINITION["subtasks"].items()}


def _choices(question: str) -> Sequence[str]:
    """Return the cells that may answer a question: a rating, or 0 and 1 for no and yes."""
    return RATINGS if question == "commonest" else ("0", "1")


def _share_columns(name: str, kind: str) -> list[str]:
    width = 2 if kind == "sides" else len(RATINGS)
    return [f"{name}_{place}" for place in range(width)]


def _read_answers(table: Table, name: str, question: str) -> Ints:
    """Return the column `name` as [posts] indices into the question's choices, or refuse any other cell."""
    known = {label_key(choice): place for place, choice in enumerate(_choices(question))}
    cells = table.columns[require_column(table, name, TITLE)]
    answers = np.array([known.get(label_key(label_text(cell)), -1) for cell in cells])
    if answers.min() < 0:
        raise SixvotesError(
            f"{table.place(int(answers.argmin()))}: {name} must be one of {', '.join(_choices(question))}."
        )
    return answers


def _share(cell: Any) -> float:
    """Return a cell's number, or NaN, which fails the check in `_read_shares`."""
    try:
        return number(cell)
    except CellError:
        return np.nan


def _read_shares(table: Table, name: str, kind: str) -> Floats:
    columns = [table.columns[require_column(table, title, TITLE)] for title in _share_columns(name, kind)]
    shares = np.array([list(map(_share, cells)) for cells in columns]).T
    fits = (shares >= 0).all(axis=1) & (np.abs(shares.sum(axis=1) - 1) < 0.021)  # they may be rounded to 2 decimals
    if not fits.all():
        raise SixvotesError(f"{table.place(fits.argmin())}: the shares of {name} must be numbers that sum to 1.")
    return shares


def rating_task(tasks: Mapping[str, Task], owner: str) -> str:
    """Name the one of `tasks` that has the campaign's ratings. A message calls their data or model `owner`."""
    for name, task in tasks.items():
        if list(map(label_key, task.classes)) == list(map(label_key, RATINGS)):
            return name
    raise SixvotesError(f"{owner} has no task with the labels of {TITLE}: {', '.join(RATINGS)}.")


def run_files(path: Path) -> list[Path]:
    """Return the zips that `submit` wrote to a folder, or else the named file itself."""
    zips = [path / f"{name}.zip" for name in SUBTASKS]
    return [file for file in zips if file.is_file()] or [path]


def recognises(path: Path) -> bool:
    """Tell whether the path is a zip of a TSV file, a folder of those, or a TSV file with the campaign's columns."""
    path = run_files(path)[0]
    if is_zip(path) and zipfile.is_zipfile(path):
        with reading_zip(path) as archive:
            return any(name.lower().endswith(".tsv") for name in archive.namelist())
    if path.suffix.lower() != ".tsv" or not path.is_file():
        return False
    with path.open("rb") as file:
        header = re.findall(rb"\w+", file.readline(10_000).lower())
    titles = chain.from_iterable(subtask.first_titles for subtask in SUBTASKS.values())
    return any(title.encode() in header for title in titles)


def _table_in(path: Path) -> Table:
    """Read a file, or the one TSV file in a zip, as a table under the name of `path`."""
    if not is_zip(path):
        # The header is the row with the title `id`.
        return read_table(path, ReadOptions(), lambda name: name_key(name) == "id")
    with reading_zip(path) as archive, TemporaryDirectory() as scratch:
        tables = [name for name in archive.namelist() if name.lower().endswith(".tsv") and "__MACOSX" not in name]
        if len(tables) != 1:
            raise SixvotesError(f"{path} must hold one .tsv file, and holds {len(tables)}.")
        file = Path(scratch) / f"{path.stem}.tsv"
        with archive.open(tables[0]) as packed:
            file.write_bytes(packed.read(MAX_FILE_BYTES + 1))  # a byte too many, for which reading refuses it
        table = _table_in(file)
    table.name = str(path)
    return table


def read_run(path: Path, to_submit: bool = False) -> tuple[list[str], dict[str, Filled]]:
    """Read a run, zipped or not. Return its ids, and by name the content of each subtask whose columns it has.

    A run `to_submit` must be separated by tabs. For scoring, any format will do.
    """
    table = _table_in(path)
    if to_submit and table.read_as.get("separator") != "\t":
        raise SixvotesError(f"{path} is not separated by tabs, as {TITLE} requires. Save it as TSV.")
    ids = read_ids(table, require_column(table, "id", TITLE))
    if twice := repeated(ids):
        raise SixvotesError(f"{path} has {len(twice)} repeated ids, such as {twice[0]}.")
    found = {name: subtask.read(table) for name, subtask in SUBTASKS.items() if named(table, subtask.first_titles)}
    if not found:
        raise SixvotesError(f"{path} has the columns of no subtask of {TITLE}. `sixvotes submit` writes such files.")
    return ids, found


def rows_for(ids: Sequence[str], expected: Sequence[str], run: Path) -> list[int]:
    """Find each expected id's row in a run. The run must answer these ids and no others."""
    rows = {key: row for row, key in enumerate(ids)}
    if missing := set(expected) - set(ids):
        raise SixvotesError(f"{run} lacks {len(missing):,} of the posts' ids, such as {min(missing)}.")
    if extra := set(ids) - set(expected):
        raise SixvotesError(f"{run} has {len(extra):,} ids that are not the posts', such as {min(extra)}.")
    return [rows[key] for key in expected]
