"""Write predictions as a campaign's runs, and pack the folder."""

import logging
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import SixvotesError
from ...files import replacing, to_json, write_text
from ..corpus import Corpus
from ..layouts.items import repeated
from ..tasks import Task
from .campaign import Campaign, RunName

logger = logging.getLogger(__name__)


def shown_medium(campaign: Campaign, posts: Corpus) -> str | None:
    """Return the medium that the file's columns or ids show, if any."""
    shown = [file["medium"] for file in posts.files if "medium" in file]
    shown += [name for name, medium in campaign.media.items() if set(posts.ids) <= set(medium.test_ids)]
    return next(iter(shown), None)


def choose_medium(campaign: Campaign, posts: Corpus, given: str | None) -> str:
    """Return the posts' medium. The `given` one, from --media, decides only if the file shows none."""
    if (shown := shown_medium(campaign, posts)) and given and given != shown:
        raise SixvotesError(f"{posts.name} holds {shown}, not {given}. Check --input, or leave out --media.")
    return given or shown or next(iter(campaign.media))


def choose_year(campaign: Campaign, posts: Corpus) -> int:
    """Return the usual edition's year, unless the test file's name shows a later edition."""
    later = [year for year in campaign.editions if year > campaign.usual_year]
    return next((year for year in later if f"{campaign.title}{year}" in Path(posts.name).name), campaign.usual_year)


def check_test_posts(campaign: Campaign, medium: str, posts: Corpus) -> None:
    if "id" not in posts.files[-1]["columns"] or repeated(posts.ids):
        raise SixvotesError(f"{posts.name} must give each post its own id. Name the column with --id_column.")
    official = set(campaign.media[medium].test_ids)
    shared = official.intersection(posts.ids)
    if shared and set(posts.ids) != official:
        raise SixvotesError(
            f"{posts.name} has {len(shared):,} of the {len(official):,} test {medium}, among {len(posts):,} posts. "
            f"Give the whole test file of the {medium} as --input."
        )
    if official and not shared:
        message = "warning: these are not the %s ids of the official %s test set. Check --input and --media."
        logger.warning(message, f"{len(official):,}", medium)


def plan_runs(
    campaign: Campaign, tasks: Mapping[str, Task], year: int, medium: str, team: str, run: int
) -> dict[RunName, str]:
    """Map each file to write to the model's task that fills it. Tasks are matched by their labels."""
    plan, edition, defined = {}, campaign.editions[year], campaign.media[medium]
    if medium not in edition.task_names:
        raise SixvotesError(f"{campaign.title} {year} has no {medium}.")
    kinds: Sequence[str | None] = [None] if edition.keyed else ["hard", "soft"]
    for place, (task_name, scheme) in enumerate(defined.schemes().items()):
        fitting = [name for name, task in tasks.items() if set(task.classes) == set(scheme.classes)]
        if task_name in tasks and task_name not in fitting:
            raise SixvotesError(
                f"The model's {task_name} has the labels {', '.join(tasks[task_name].classes)}, which are not "
                f"those of {campaign.title}'s {medium}. Check --media, or leave the task out with --tasks."
            )
        if fitting:
            chosen = task_name if task_name in fitting else fitting[0]
            for kind in kinds:
                plan[RunName(campaign, year, medium, place, kind, team, run)] = chosen
    if not plan:
        raise SixvotesError(
            f"None of the model's tasks, {', '.join(tasks)}, has the labels of one of {campaign.title}."
        )
    return plan


def _body(name: RunName, ids: Sequence[str], answers: Sequence[dict[str, Any]]) -> Any:
    pairs = zip(ids, answers, strict=True)
    if name.kind is None:
        return {key: {"hard_label": answer["label"], "soft_label": answer["scores"]} for key, answer in pairs}
    part = "label" if name.kind == "hard" else "scores"
    return [{"test_case": name.test_case, "id": key, "value": answer[part]} for key, answer in pairs]


def archive_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.zip")


def refuse_to_lose_runs(folder: Path) -> None:
    """Refuse if the zip holds a run that the folder lacks, because the zip is packed anew from the folder."""
    if zipfile.is_zipfile(archive := archive_of(folder)):
        with zipfile.ZipFile(archive) as packed:
            if lost := [name for name in packed.namelist() if not (folder.parent / name).exists()]:
                raise SixvotesError(
                    f"{archive} holds {lost[0]}, which is not in {folder}. Unpack it, or pass --overwrite."
                )


def write_submission(
    folder: Path, plan: Mapping[RunName, str], ids: Sequence[str], predictions: Sequence[dict[str, Any]]
) -> list[Path]:
    """Write the runs and pack the zip, which also takes the runs that were in the folder before."""
    for name, task in plan.items():
        write_text(folder / str(name), to_json(_body(name, ids, [row[task] for row in predictions]), indent=1) + "\n")
    archive = archive_of(folder)
    with replacing(archive) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as packed:
        for file in sorted(folder.iterdir()):
            if name.campaign.parse_run(file.name):
                packed.write(file, f"{folder.name}/{file.name}")
    return [*(folder / str(name) for name in plan), archive]
