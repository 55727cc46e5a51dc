"""What a file in `configs/campaigns` defines, and the names of its run files."""

import re
from dataclasses import dataclass
from functools import cache

from pydantic import BaseModel

from ...configs import CAMPAIGNS, read_yaml
from ...errors import SixvotesError
from ...metrics.scheme import Scheme
from ..layouts.columns import named
from ..reading.table import Table, cell_text
from ..tasks import built_in

TEAM = r"[^\W_](?:[^\W_]|[.-])*"  # EXIST's validator splits names at "_"


@cache
def campaign_kinds() -> dict[str, str]:
    """Map each campaign to what it asks for: `runs` of its tasks, as described here, or `questions` about a panel."""
    return {path.stem: read_yaml(path).get("kind", "runs") for path in sorted(CAMPAIGNS.glob("*.yaml"))}


class Medium(BaseModel):
    definition: str  # the built-in task file
    columns: list[str] = []  # only its files have one of these
    checks_values: bool = True  # whether the organisers' checker looks at labels and ids
    test_ranges: list[tuple[int, int]] = []  # of the test set's ids, if they are public

    @property
    def test_ids(self) -> list[str]:
        return [str(key) for first, last in self.test_ranges for key in range(first, last + 1)]

    def schemes(self) -> dict[str, Scheme]:
        return {task.name: task.without(task.optional_labels).scheme for task in built_in(self.definition)}


class Edition(BaseModel):
    task_names: dict[str, tuple[str, ...]]  # by medium, how each task starts a run's name
    name_pattern: str  # as people read it
    keyed: bool = False  # one file holds the hard and the soft answers, keyed by id
    test_case: str | None = None  # if not the campaign's title and the year


class Campaign(BaseModel):
    title: str
    usual_year: int
    editions: dict[int, Edition]  # by year, the latest first
    media: dict[str, Medium]  # the usual one first
    run_numbers: tuple[int, ...]

    @staticmethod
    @cache
    def named(name: str) -> "Campaign":
        return Campaign(**read_yaml(CAMPAIGNS / f"{name}.yaml"))

    def folder_name(self, year: int, team: str) -> str:
        if not re.fullmatch(TEAM, team):
            raise SixvotesError(f"The team name {team!r} may hold only letters, digits, hyphens and dots; no `_`.")
        return f"{self.title.lower()}{year}_{team}"

    def parse_folder(self, name: str) -> tuple[int, str] | None:
        found = re.fullmatch(rf"{self.title.lower()}(\d{{4}})_(.+)", name)
        return (int(found[1]), found[2]) if found and int(found[1]) in self.editions else None

    def parse_run(self, name: str, likeliest: int | None = None) -> "RunName | None":
        """Parse a run's file name. Any team, run number and extension pass, so that a check can name the fault."""
        for year in sorted(self.editions, key=lambda year: year != (likeliest or self.usual_year)):
            edition = self.editions[year]
            kind = r"(?!(?:.*_)?(?:hard|soft)_)()" if edition.keyed else "(hard|soft)_"
            for medium, tasks in edition.task_names.items():
                if found := re.fullmatch(rf"({'|'.join(tasks)})_{kind}(.+)_(\d{{1,9}})(?:\.\w+)?", name):
                    return RunName(self, year, medium, tasks.index(found[1]), found[2] or None, found[3], int(found[4]))
        return None


@dataclass(frozen=True, eq=False)
class RunName:
    campaign: Campaign
    year: int
    medium: str
    task: int  # its place among the medium's tasks
    kind: str | None  # hard or soft, or None for both
    team: str
    run: int

    @property
    def test_case(self) -> str:
        return self.campaign.editions[self.year].test_case or f"{self.campaign.title}{self.year}"

    def __str__(self) -> str:
        task = self.campaign.editions[self.year].task_names[self.medium][self.task]
        return "_".join(part for part in (task, self.kind, self.team, str(self.run)) if part) + ".json"


def medium_of(table: Table) -> str | None:
    """Recognise a table's medium by a column that only one medium has, or by a split such as TEST-MEME_ES."""
    splits = " ".join(cell_text(table.columns[title][0]) for title in named(table, ["split"])).lower()
    for campaign in (Campaign.named(name) for name, kind in campaign_kinds().items() if kind == "runs"):
        for name, medium in campaign.media.items():
            if named(table, medium.columns) or f"-{name.removesuffix('s')}_" in splits:
                return name
    return None
