"""EXIST's editions and media, as `configs/campaigns/exist.yaml` defines them, and how a submission is written.

An *edition* is one year of the shared task, and a *medium* is tweets, memes or videos, each with tasks of its own.
A *run* is one JSON file of answers to one task: hard ones, which are labels, or soft ones, which are shares.
A *submission* is a folder `exist<year>_<team>` of runs, with its zip beside it. `exist_checks.py` checks one.
"""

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
    columns: list[str] = []  # titles that only this medium's files have
    checks_values: bool = True  # whether the organisers' checker looks at labels and ids
    test_ranges: list[tuple[int, int]] = []  # the first and the last id of each range of its test set, if public

    @property
    def test_ids(self) -> set[str]:
        ranges = [range(first, last + 1) for first, last in self.test_ranges]
        return set(map(str, chain(*ranges)))

    def schemes(self) -> dict[str, Scheme]:
        """Return its tasks by name, in the organisers' order, and without the optional labels."""
        return {task.name: task.without(task.optional_labels).scheme for task in built_in(self.definition)}


class Edition(BaseModel):
    task_names: dict[str, tuple[str, ...]]  # by medium, how each task starts a run's name
    name_pattern: str  # the form of a run's name, for messages
    keyed: bool = False  # one file holds the hard and the soft answers, keyed by id
    test_case: str | None = None  # what each row of a run gives as its `test_case`, if not `EXIST<year>`


_DEFINITION = read_yaml(CAMPAIGNS / "exist.yaml")
EDITIONS = {int(year): Edition(**entry) for year, entry in _DEFINITION["editions"].items()}  # the latest first
MEDIA = {str(name): Medium(**entry) for name, entry in _DEFINITION["media"].items()}
USUAL_YEAR = int(_DEFINITION["usual_year"])
USUAL_MEDIUM = next(iter(MEDIA))
RUN_NUMBERS = tuple(map(int, _DEFINITION["run_numbers"]))


@dataclass(frozen=True)
class RunName:
    """The parts of a run's file name, such as task1_2_hard_myteam_1.json. `str` gives that name."""

    year: int
    medium: str
    task: int  # its index among the medium's tasks
    kind: str | None  # `hard` or `soft`, or None in a `keyed` edition, whose runs hold both
    team: str
    run: int  # a team may submit several, under the `RUN_NUMBERS`

    @staticmethod
    def parse(name: str, likeliest_year: int = USUAL_YEAR) -> "RunName | None":
        """Parse a run's file name, or return None if it has no edition's form.

        Editions share some forms, so `likeliest_year` is tried first, and then the latest. Any team and run number
        pass, so that a check can name the fault. The extension is ignored, and may be missing.
        """
        for year in sorted(EDITIONS, key=lambda year: year != likeliest_year):
            # A keyed edition's names have no kind, so its group is empty. Its team must not swallow another's kind.
            kind = r"(?!(?:.*_)?(?:hard|soft)_)()" if EDITIONS[year].keyed else "(hard|soft)_"
            for medium, tasks in EDITIONS[year].task_names.items():
                if found := re.fullmatch(rf"({'|'.join(tasks)})_{kind}(.+)_(\d{{1,9}})(?:\.\w+)?", name):
                    task, found_kind, team, run = found.groups()
                    return RunName(year, medium, tasks.index(task), found_kind or None, team, int(run))
        return None

    @property
    def test_case(self) -> str:
        return EDITIONS[self.year].test_case or f"EXIST{self.year}"

    def __str__(self) -> str:
        task = EDITIONS[self.year].task_names[self.medium][self.task]
        return "_".join(part for part in (task, self.kind, self.team, str(self.run)) if part) + ".json"


def medium_of(table: Table) -> str | None:
    """Recognise a table's medium by a column that only one medium has, or by a split such as TEST-MEME_ES.

    Return None if it shows none. `labelling.py` notes the result in `Corpus.files`, where `shown_medium` finds it.
    """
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
    """Return the posts' medium. `given` is what --media says, and decides only if the file shows none.

    Posts that overlap the official test set must be exactly that set. Quite other posts only get a warning.
    """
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
    """Map each file to write to the name of the model's task that fills it.

    A task of the model fits one of EXIST's if it has the same labels. Of several, one with the same name too wins.
    """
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
        for name in packed.namelist():
            if not (folder.parent / name).exists():
                raise SixvotesError(
                    f"{archive} holds {name}, which is not in {folder}. Unpack it, or pass --overwrite."
                )


def _body(name: RunName, answers: Mapping[str, dict[str, Any]]) -> Any:
    """Return the JSON content of a run, from one task's answer for each id."""
    if name.kind is None:
        return {key: {"hard_label": answer["label"], "soft_label": answer["scores"]} for key, answer in answers.items()}
    part = "label" if name.kind == "hard" else "scores"
    return [{"test_case": name.test_case, "id": key, "value": answer[part]} for key, answer in answers.items()]


def write_submission(folder: Path, plan: Mapping[RunName, str], predictions: Mapping[str, dict[str, Any]]) -> None:
    """Write the runs of a `plan`, and pack them into the zip together with the runs that were in the folder before.

    `predictions` has, for each post's id, what `Predictor.predict` returned for it.
    """
    for name, task in plan.items():
        body = _body(name, {key: row[task] for key, row in predictions.items()})
        write_text(folder / str(name), to_json(body, indent=1) + "\n")
    runs = [file for file in sorted(folder.iterdir()) if RunName.parse(file.name)]
    write_zip(archive_of(folder), {f"{folder.name}/{file.name}": file.read_bytes() for file in runs})
