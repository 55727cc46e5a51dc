"""A campaign that asks questions about each post's panel, as GerMS-Detect does: its files and its official scores."""

import csv
import io
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import BaseModel

from ...configs import CAMPAIGNS, read_yaml
from ...errors import SixvotesError
from ...files import replacing
from ...metrics.outcomes import QUESTIONS, gold_if_answered, js_distance, macro_f1, sides
from ...metrics.scheme import Floats
from ..harm import label_key
from ..layouts.cells import CellError, label_text, number
from ..layouts.columns import require_column
from ..layouts.items import read_ids, repeated
from ..options import ReadOptions
from ..reading.formats import read_table
from ..reading.table import MAX_FILE_BYTES, Table, name_key
from ..tasks import Task, built_in

Filled = dict[str, Any]  # by a subtask's column, each post's answer as a number, or its shares
SHARES: dict[str, Callable[[Floats], Floats]] = {"sides": sides, "labels": np.asarray}  # from the counts of votes


class Subtask(BaseModel):
    answers: dict[str, str] = {}  # by column, one of QUESTIONS
    shares: dict[str, str] = {}  # by the start of their columns, one of SHARES

    def scores(self, filled: Filled, counts: Floats) -> dict[str, float]:
        """Score a run against the gold's `counts` of votes. The campaign ranks by `score`, the mean of the others."""
        scores = {
            name: macro_f1(filled[name], gold_if_answered(QUESTIONS[question](counts)).astype(float))
            for name, question in self.answers.items()
        }
        for name, kind in self.shares.items():
            run, gold = (matrix / matrix.sum(axis=1, keepdims=True) for matrix in (filled[name], SHARES[kind](counts)))
            scores[name] = float(js_distance(run, gold).mean())
        return scores | {"score": float(np.mean(list(scores.values())))}


class QuestionsCampaign(BaseModel):
    title: str
    definition: str  # the built-in task file, with one task
    subtasks: dict[str, Subtask]

    @staticmethod
    @cache
    def named(name: str) -> "QuestionsCampaign":
        return QuestionsCampaign(**read_yaml(CAMPAIGNS / f"{name}.yaml"))

    @property
    def task(self) -> Task:
        return built_in(self.definition)[0]

    def task_among(self, tasks: Mapping[str, Task], owner: str) -> str:
        for name, task in tasks.items():
            if list(map(label_key, task.classes)) == list(map(label_key, self.task.classes)):
                return name
        raise SixvotesError(f"{owner} has no task with the labels of {self.title}: {', '.join(self.task.classes)}.")

    def _choices(self, question: str) -> Sequence[str]:
        return self.task.classes if question == "commonest" else ("0", "1")

    def _share_columns(self, name: str, kind: str) -> list[str]:
        return [f"{name}_{place}" for place in range(SHARES[kind](np.ones((1, len(self.task.classes)))).shape[1])]

    def write(self, path: Path, subtask: Subtask, ids: Sequence[str], filled: Filled) -> None:
        columns: dict[str, Any] = {"id": ids}
        for name, question in subtask.answers.items():
            columns[name] = np.array(self._choices(question))[filled[name]]
        for name, kind in subtask.shares.items():
            shares = filled[name].round(6)  # a scorer that uses scipy gets NaN for shares a billionth off the gold's
            columns |= dict(zip(self._share_columns(name, kind), shares.T.tolist(), strict=True))
        text = io.StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
        with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as packed:
            packed.writestr(f"{path.stem}.tsv", text.getvalue())

    def recognises(self, path: Path) -> bool:
        """Tell whether the path is a zip of a TSV file, or a TSV file with the campaign's columns."""
        if path.suffix.lower() == ".zip" and path.is_file() and zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return any(name.lower().endswith(".tsv") for name in archive.namelist())
        if path.suffix.lower() != ".tsv" or not path.is_file():
            return False
        with path.open("rb") as file:
            header = file.readline(10_000).lower()
        columns = [name for subtask in self.subtasks.values() for name in (*subtask.answers, *subtask.shares)]
        return any(name.encode() in header for name in columns)

    def read(self, path: Path, to_submit: bool = False) -> tuple[list[str], dict[str, Filled]]:
        """Read a table, zipped or not. Return its ids, and the answers of each subtask whose columns it has."""
        table = _table_in(path)
        if to_submit and table.read_as.get("separator") != "\t":
            raise SixvotesError(f"{path} is not separated by tabs, as {self.title} requires. Save it as TSV.")
        ids, titles = read_ids(table, require_column(table, "id", self.title)), set(map(name_key, table.columns))
        if twice := repeated(ids):
            raise SixvotesError(f"{path} has {len(twice)} repeated ids, such as {twice[0]}.")
        found = {
            name: self._filled(table, subtask)
            for name, subtask in self.subtasks.items()
            if titles & {*subtask.answers, *(f"{prefix}_0" for prefix in subtask.shares)}
        }
        if not found:
            raise SixvotesError(
                f"{path} has the columns of no subtask of {self.title}. `sixvotes submit` writes such files."
            )
        return ids, found

    def _filled(self, table: Table, subtask: Subtask) -> Filled:
        filled: Filled = {}
        for name, question in subtask.answers.items():
            known = {label_key(choice): place for place, choice in enumerate(self._choices(question))}
            cells = table.columns[require_column(table, name, self.title)]
            filled[name] = np.array([known.get(label_key(label_text(cell)), -1) for cell in cells])
            if filled[name].min() < 0:
                choices = ", ".join(self._choices(question))
                raise SixvotesError(f"{table.place(filled[name].argmin())}: {name} must be one of {choices}.")
        for name, kind in subtask.shares.items():
            columns = [
                table.columns[require_column(table, title, self.title)] for title in self._share_columns(name, kind)
            ]
            shares = filled[name] = np.array([list(map(_share, cells)) for cells in columns]).T
            fits = (shares >= 0).all(axis=1) & (np.abs(shares.sum(axis=1) - 1) < 0.021)
            if not fits.all():
                raise SixvotesError(
                    f"{table.place(fits.argmin())}: the shares of {name} must be numbers that sum to 1."
                )
        return filled


def _share(cell: Any) -> float:
    try:
        return number(cell)
    except CellError:
        return np.nan


def _table_in(path: Path) -> Table:
    def read(file: Path) -> Table:
        return read_table(file, ReadOptions(), lambda name: name_key(name) == "id")

    if path.suffix.lower() != ".zip" or not path.is_file():
        return read(path)
    try:
        with zipfile.ZipFile(path) as archive, TemporaryDirectory() as scratch:
            tables = [name for name in archive.namelist() if name.lower().endswith(".tsv") and "__MACOSX" not in name]
            if len(tables) != 1:
                raise SixvotesError(f"{path} must hold one .tsv file, and holds {len(tables)}.")
            file = Path(scratch) / f"{path.stem}.tsv"
            with archive.open(tables[0]) as packed:
                file.write_bytes(packed.read(MAX_FILE_BYTES + 1))
            table = read(file)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SixvotesError(f"{path} is not a readable zip file ({error}). Pack it again.") from None
    table.name = str(path)
    return table


def rows_for(ids: Sequence[str], expected: Sequence[str], run: str) -> list[int]:
    """Find each expected id's row in a run. The run must answer these ids and no others."""
    rows = {key: row for row, key in enumerate(ids)}
    if missing := set(expected) - set(ids):
        raise SixvotesError(f"{run} lacks {len(missing):,} of the posts' ids, such as {min(missing)}.")
    if extra := set(ids) - set(expected):
        raise SixvotesError(f"{run} has {len(extra):,} ids that are not the posts', such as {min(extra)}.")
    return [rows[key] for key in expected]
