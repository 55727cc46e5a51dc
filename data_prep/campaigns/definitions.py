"""How each edition of EXIST names its runs, and which tasks they answer."""

import re
from dataclasses import dataclass

from ...errors import SixvotesError
from ...metrics.scheme import Scheme
from ..tasks import built_in

EDITIONS = (2023, 2024, 2025)
MEDIA = ("tweets", "memes", "videos")
RUN_NUMBERS = (1, 2, 3)
TWEET_TEST_IDS = tuple(map(str, (*range(500001, 501099), *range(600001, 600979))))
TEAM = r"[^\W_](?:[^\W_]|[.-])*"  # the official validator splits names at "_"
NAME_PATTERNS = {
    2025: "task<1-3>_<1-3>_<hard|soft>_<team>_<run>.json",
    2024: "task<1-6>_<hard|soft>_<team>_<run>.json",
    2023: "task<1-3>_<team>_<run>.json",
}


def task_scheme(number: int, media: str) -> Scheme:
    task = built_in("exist" if media == "tweets" else f"exist-{media}")[number - 1]
    return task.model_copy(update={"labels": tuple(x for x in task.labels if x not in task.optional_labels)}).scheme


def folder_name(edition: int, team: str) -> str:
    if not re.fullmatch(TEAM, team):
        raise SixvotesError(f"The team name {team!r} may hold only letters, digits, hyphens and dots; no `_`.")
    return f"exist{edition}_{team}"


@dataclass(frozen=True)
class RunName:
    edition: int
    media: str
    task: int
    kind: str | None  # hard or soft; a 2023 run holds both
    team: str
    run: int

    def __post_init__(self) -> None:
        if MEDIA.index(self.media) > EDITIONS.index(self.edition):
            raise SixvotesError(f"EXIST {self.edition} has no {self.media}.")

    def __str__(self) -> str:
        medium = MEDIA.index(self.media)
        task = f"task{medium + 1}_{self.task}" if self.edition == 2025 else f"task{3 * medium + self.task}"
        return "_".join(part for part in (task, self.kind, self.team, str(self.run)) if part) + ".json"

    @classmethod
    def parse(cls, name: str) -> "RunName | None":
        """Any team name and run number pass here, so that a check can name the fault."""
        end = r"_(.+)_(\d{1,9})(?:\.json)?"
        if found := re.fullmatch(rf"task([1-3])_([1-3])_(hard|soft){end}", name):
            return cls(2025, MEDIA[int(found[1]) - 1], int(found[2]), found[3], found[4], int(found[5]))
        if found := re.fullmatch(rf"task([1-6])_(hard|soft){end}", name):
            medium, task = divmod(int(found[1]) - 1, 3)
            return cls(2024, MEDIA[medium], task + 1, found[2], found[3], int(found[4]))
        if (found := re.fullmatch(rf"task([1-3]){end}", name)) and not re.search("(^|_)(hard|soft)(_|$)", found[2]):
            return cls(2023, "tweets", int(found[1]), None, found[2], int(found[3]))
        return None
