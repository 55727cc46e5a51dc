"""Write predictions as EXIST runs, and pack the folder."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import SixvotesError
from ...files import replacing, to_json, write_text
from ..tasks import Task
from .definitions import RunName, task_scheme


def plan_runs(tasks: Mapping[str, Task], edition: int, media: str, team: str, run: int) -> dict[RunName, str]:
    """Each file to write, with the model's task that fills it. Tasks are matched by their labels."""
    plan = {}
    for number in (1, 2, 3):
        wanted = set(task_scheme(number, media).classes)
        fitting = [name for name, task in tasks.items() if set(task.classes) == wanted]
        own = f"task{number}"
        if own in tasks and own not in fitting:
            raise SixvotesError(
                f"The model's {own} has the labels {', '.join(tasks[own].classes)}, which are not those of EXIST's "
                f"{media}. Check --media, or leave the task out with --tasks."
            )
        for kind in ((None,) if edition == 2023 else ("hard", "soft")) if fitting else ():
            plan[RunName(edition, media, number, kind, team, run)] = own if own in fitting else fitting[0]
    if not plan:
        raise SixvotesError(f"None of the model's tasks, {', '.join(tasks)}, has the labels of an EXIST task.")
    return plan


def _body(name: RunName, ids: Sequence[str], answers: Sequence[dict[str, Any]]) -> Any:
    pairs = zip(ids, answers, strict=True)
    if name.kind is None:
        return {key: {"hard_label": answer["label"], "soft_label": answer["scores"]} for key, answer in pairs}
    part = "label" if name.kind == "hard" else "scores"
    return [{"test_case": f"EXIST{name.edition}", "id": key, "value": answer[part]} for key, answer in pairs]


def _archive_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.zip")


def refuse_to_lose_runs(folder: Path) -> None:
    """The zip is packed anew from the folder."""
    if zipfile.is_zipfile(archive := _archive_of(folder)):
        with zipfile.ZipFile(archive) as packed:
            if lost := [name for name in packed.namelist() if not (folder.parent / name).exists()]:
                raise SixvotesError(
                    f"{archive} holds {lost[0]}, which is not in {folder}. Unpack it, or pass --overwrite."
                )


def write_submission(
    folder: Path, plan: Mapping[RunName, str], ids: Sequence[str], predictions: Sequence[dict[str, Any]]
) -> list[Path]:
    """The zip also takes the runs that were in the folder before."""
    for name, task in plan.items():
        write_text(folder / str(name), to_json(_body(name, ids, [row[task] for row in predictions]), indent=1) + "\n")
    archive = _archive_of(folder)
    with replacing(archive) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as packed:
        for file in sorted(folder.iterdir()):
            if RunName.parse(file.name):
                packed.write(file, f"{folder.name}/{file.name}")
    return [*(folder / str(name) for name in plan), archive]
