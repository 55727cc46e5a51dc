"""EXIST's editions and media, as `configs/campaigns/exist.yaml` defines them, and how a submission is written."""

import logging
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ...configs import CAMPAIGNS, read_yaml
from ...errors import SixvotesError
from ...files import to_json, write_text
from ...metrics.scheme import Scheme
from ..corpus import Corpus
from ..layouts.columns import named
from ..reading.table import Table, cell_text
from ..tasks import Task, built_in
from . import write_zip

logger = logging.getLogger(__name__)

TEAM = r"[^\W_](?:[^\W_]|[.-])*"  # the organisers' checker splits names at "_"


class Medium(BaseModel):
    definition: str  # the built-in task file
    columns: list[str] = []  # only its files have one of these
    checks_values: bool = True  # whether the organisers' checker looks at labels and ids
    test_ranges: list[tuple[int, int]] = []  # of the test set's ids, if they are public

    @property
    def test_ids(self) -> set[str]:
        ranges = [range(first, last + 1) for first, last in self.test_ranges]
        return set(map(str, chain(*ranges)))

    def schemes(self) -> dict[str, Scheme]:
        return {task.name: task.without(task.optional_labels).scheme for task in built_in(self.definition)}


class Edition(BaseModel):
    task_names: dict[str, tuple[str, ...]]  # by medium, how each task starts a run's name
    name_pattern: str  # as people read it
    keyed: bool = False  # one file holds the hard and the soft answers, keyed by id
    test_case: str | None = None  # if not EXIST and the year


_DEFINITION = read_yaml(CAMPAIGNS / "exist.yaml")
EDITIONS = {int(year): Edition(**entry) for year, entry in _DEFINITION["editions"].items()}  # the latest first
MEDIA = {str(name): Medium(**entry) for name, entry in _DEFINITION["media"].items()}
USUAL_YEAR = int(_DEFINITION["usual_year"])
USUAL_MEDIUM = next(iter(MEDIA))
RUN_NUMBERS = tuple(map(int, _DEFINITION["run_numbers"]))


@dataclass(frozen=True)
class RunName:
    year: int
    medium: str
    task: int  # its place among the medium's tasks
    kind: str | None  # hard or soft, or None for both
    team: str
    run: int

    @staticmethod
    def parse(name: str, likeliest_year: int = USUAL_YEAR) -> "RunName | None":
        """Parse a run's file name. Any team, run number and extension pass, so that a check can name the fault."""
        for year in sorted(EDITIONS, key=lambda year: year != likeliest_year):
            kind = r"(?!(?:.*_)?(?:hard|soft)_)()" if EDITIONS[year].keyed else "(hard|soft)_"
            for medium, tasks in EDITIONS[year].task_names.items():
                if found := re.fullmatch(rf"({'|'.join(tasks)})_{kind}(.+)_(\d{{1,9}})(?:\.\w+)?", name):
                    return RunName(year, medium, tasks.index(found[1]), found[2] or None, found[3], int(found[4]))
        return None

    @property
    def test_case(self) -> str:
        return EDITIONS[self.year].test_case or f"EXIST{self.year}"

    def __str__(self) -> str:
        task = EDITIONS[self.year].task_names[self.medium][self.task]
        return "_".join(part for part in (task, self.kind, self.team, str(self.run)) if part) + ".json"


def medium_of(table: Table) -> str | None:
    """Recognise a table's medium by a column that only one medium has, or by a split such as TEST-MEME_ES."""
    splits = " ".join(cell_text(table.columns[title][0]) for title in named(table, ["split"])).lower()
    for name, medium in MEDIA.items():
        if named(table, medium.columns) or f"-{name.removesuffix('s')}_" in splits:
            return name
    return None


def shown_medium(posts: Corpus) -> str | None:
    """Return the medium that the file's columns or ids show, if any."""
    shown = [file["medium"] for file in posts.files if "medium" in file]
    shown += [name for name, medium in MEDIA.items() if set(posts.ids) <= medium.test_ids]
    return next(iter(shown), None)


def medium_to_submit(posts: Corpus, given: str | None) -> str:
    """Return the posts' medium, and refuse a part of its test set. `given` decides only if the file shows none."""
    if (shown := shown_medium(posts)) and given and given != shown:
        raise SixvotesError(f"{posts.name} holds {shown}, not {given}. Name the folder of the {given} as --input.")
    medium = given or shown or USUAL_MEDIUM
    official = MEDIA[medium].test_ids
    shared = official.intersection(posts.ids)
    if shared and set(posts.ids) != official:
        raise SixvotesError(
            f"{posts.name} has {len(shared):,} of the {len(official):,} test {medium}, among {len(posts):,} posts. "
            f"Give the whole test file of the {medium} as --input."
        )
    if official and not shared:
        message = "warning: these are not the %s ids of the official %s test set. Check --input and --media."
        logger.warning(message, f"{len(official):,}", medium)
    return medium


def year_of(posts: Corpus) -> int:
    """Return the usual edition's year, unless the test file's name shows a later edition."""
    return max([USUAL_YEAR, *(year for year in EDITIONS if f"EXIST{year}" in Path(posts.name).name)])


def plan_runs(tasks: Mapping[str, Task], year: int, medium: str, team: str, run: int) -> dict[RunName, str]:
    """Map each file to write to the model's task that fills it. Tasks are matched by their labels."""
    if not re.fullmatch(TEAM, team):
        raise SixvotesError(f"The team name {team!r} may hold only letters, digits, hyphens and dots; no `_`.")
    if medium not in EDITIONS[year].task_names:
        raise SixvotesError(f"EXIST {year} has no {medium}.")
    plan = {}
    for place, (task_name, scheme) in enumerate(MEDIA[medium].schemes().items()):
        fitting = [name for name, task in tasks.items() if set(task.classes) == set(scheme.classes)]
        if task_name in tasks and task_name not in fitting:
            raise SixvotesError(
                f"The model's {task_name} has the labels {', '.join(tasks[task_name].classes)}, which are not "
                f"those of EXIST's {medium}. Check --media, or leave the task out with --tasks."
            )
        if fitting:
            for kind in (None,) if EDITIONS[year].keyed else ("hard", "soft"):
                plan[RunName(year, medium, place, kind, team, run)] = task_name if task_name in fitting else fitting[0]
    if not plan:
        raise SixvotesError(f"None of the model's tasks, {', '.join(tasks)}, has the labels of one of EXIST.")
    return plan


def archive_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.zip")


def refuse_to_lose_runs(folder: Path) -> None:
    """Refuse if the zip holds a run that the folder lacks, because the zip is packed anew from the folder."""
    if not zipfile.is_zipfile(archive := archive_of(folder)):
        return
    with zipfile.ZipFile(archive) as packed:
        if lost := [name for name in packed.namelist() if not (folder.parent / name).exists()]:
            raise SixvotesError(f"{archive} holds {lost[0]}, which is not in {folder}. Unpack it, or pass --overwrite.")


def _body(name: RunName, answers: Mapping[str, dict[str, Any]]) -> Any:
    if name.kind is None:
        return {key: {"hard_label": answer["label"], "soft_label": answer["scores"]} for key, answer in answers.items()}
    part = "label" if name.kind == "hard" else "scores"
    return [{"test_case": name.test_case, "id": key, "value": answer[part]} for key, answer in answers.items()]


def write_submission(folder: Path, plan: Mapping[RunName, str], predictions: Mapping[str, dict[str, Any]]) -> None:
    """Write the runs from the predictions by id, and pack the zip, with the runs that were in the folder before."""
    for name, task in plan.items():
        body = _body(name, {key: row[task] for key, row in predictions.items()})
        write_text(folder / str(name), to_json(body, indent=1) + "\n")
    runs = [file for file in sorted(folder.iterdir()) if RunName.parse(file.name)]
    write_zip(archive_of(folder), {f"{folder.name}/{file.name}": file.read_bytes() for file in runs})
