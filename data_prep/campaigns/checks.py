"""Find every fault of a submission. Some make the organisers reject it; others they accept, and then score badly."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ...errors import SixvotesError
from ...metrics.checks import LARGEST_SUM, Faults, hard_matrix, soft_matrix
from ...metrics.scheme import Scheme
from ..layouts.cells import is_number
from ..layouts.items import repeated
from ..reading.json_files import parse_json
from .campaign import TEAM, Campaign, RunName

MAX_RUN_BYTES = 32 * 2**20  # a real run is under 1 MiB
MAX_FILES = 200


@dataclass
class Verdict:
    runs: int = 0
    faults: list[str] = field(default_factory=list)
    costly: list[str] = field(default_factory=list)  # accepted, but likely to score badly
    notes: list[str] = field(default_factory=list)

    def add(self, file: str, faults: Faults, checks_values: bool) -> None:
        self.faults += [f"{file}: {line}" for line in faults.lines("always")]
        self.costly += [f"{file}: {line}" for line in faults.lines("never")]
        (self.faults if checks_values else self.costly).extend(
            f"{file}: {line}" for line in faults.lines("with values")
        )


def _files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Each file's place below the path's parent, or in the zip, and its first bytes up to the limit."""
    if not path.exists():
        raise SixvotesError(f"{path}: no such file or folder.")
    if path.suffix.lower() == ".zip" and path.is_file():
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    if not member.is_dir():
                        with archive.open(member) as packed:
                            yield PurePosixPath(member.filename), packed.read(MAX_RUN_BYTES + 1)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise SixvotesError(f"{path} is not a readable zip file ({error}). Pack it again.") from None
        return
    path = path.resolve()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as opened:
                yield PurePosixPath(file.relative_to(path.parent).as_posix()), opened.read(MAX_RUN_BYTES + 1)


def check_submission(campaign: Campaign, path: Path, test_ids: Mapping[str, Sequence[str]]) -> Verdict:
    """`path` is a submission's folder, its zip, or one run. `test_ids` are by medium."""
    prefix, usual = campaign.title.lower(), next(iter(campaign.media))
    if inner := sorted(child for child in path.glob(f"{prefix}20*_*") if child.is_dir()):
        if len(inner) > 1:
            raise SixvotesError(f"{path} holds {len(inner)} submissions. Name one, such as {inner[0]}.")
        path = inner[0]  # the --output_dir of `submit`
    verdict = Verdict()
    packaged = path.is_dir() or path.suffix.lower() == ".zip"
    folders, answered = set(), dict[str, dict[str, set[str]]]()
    for count, (place, content) in enumerate(_files(path)):
        if count == MAX_FILES:
            raise SixvotesError(f"{path} holds more than {MAX_FILES} files, so it is no submission.")
        if any(part.startswith(".") or part == "__MACOSX" for part in place.parts):
            verdict.costly.append(f"{place}: a hidden system file; remove it")
            continue
        verdict.runs += 1
        folders.add(str(place.parent))
        faults = Faults()
        name = _check_name(campaign, place, packaged, faults)
        schemes = list(campaign.media[media := name.medium if name else usual].schemes().values())
        if (ids := _check_body(content, name, [schemes[name.task]] if name else schemes, faults)) is not None:
            official = campaign.media[media].test_ids
            if expected := test_ids.get(media) or (None if set(ids).isdisjoint(official) else official):
                _check_ids(ids, expected, faults)
            else:
                answered.setdefault(media, {})[place.name] = set(ids)
        verdict.add(place.name, faults, campaign.media[media].checks_values)

    if not verdict.runs:
        verdict.faults.append(f"{path} holds no run")
    if packaged and (len(folders) > 1 or not all(map(campaign.parse_folder, folders))):
        found = ", ".join(sorted(folders)).replace(".", "no folder", "." in folders)
        verdict.faults.append(f"the runs must lie directly in one folder named {prefix}<year>_<team>, not in: {found}")
    for media, runs in answered.items():
        verdict.notes.append(
            f"The ids of the {media} runs are not those of the official {media} test set. "
            "Pass the test file as --input to check them."
        )
        every = set().union(*runs.values())
        (verdict.faults if campaign.media[media].checks_values else verdict.costly).extend(
            [
                f"{name}: missing ids that other runs have: {len(every - ids):,}, such as {min(every - ids)}"
                for name, ids in runs.items()
                if every - ids
            ]
        )
    return verdict


def _check_name(campaign: Campaign, place: PurePosixPath, packaged: bool, faults: Faults) -> RunName | None:
    folder = campaign.parse_folder(place.parent.name) if packaged else None
    name = campaign.parse_run(place.name, folder[0] if folder else None)
    if name is None or (folder and name.year != folder[0]):
        patterns = [own.name_pattern for year, own in campaign.editions.items() if not folder or year == folder[0]]
        faults.add(f"the name must be {' or '.join(patterns)}", rejected="always")
    if name is None:
        return None
    if "_" in name.team:
        faults.add(f"the name must not have `_` in the team name {name.team!r}", rejected="always")
    elif not re.fullmatch(TEAM, name.team):
        faults.add(f"the team name {name.team!r} should hold only letters, digits, hyphens and dots")
    if folder and name.team != folder[1]:
        faults.add(f"the team is {name.team!r} here, but {folder[1]!r} in the folder's name")
    if name.run not in campaign.run_numbers:
        faults.add(f"the run number should be from 1 to {max(campaign.run_numbers)}, not {name.run}")
    return name


def _check_body(content: bytes, name: RunName | None, schemes: list[Scheme], faults: Faults) -> list[str] | None:
    """Returns the ids, if the body can be read at all. Of several `schemes`, the likeliest is used."""
    try:
        if len(content) > MAX_RUN_BYTES:
            raise SixvotesError(f"the file is larger than the limit of {MAX_RUN_BYTES >> 20} MiB for a run")
        text = content.decode(encoding := json.detect_encoding(content))
        if encoding != "utf-8":
            faults.add(
                f"the encoding is {encoding}; the official scorer needs UTF-8 without a byte-order mark",
                rejected="always",
            )
        if not text.lstrip().startswith(("[", "{")):
            raise SixvotesError("the file is empty, or is not JSON; a CSV is not accepted")
        body = parse_json(text, "the file")
    except (SixvotesError, UnicodeError) as error:
        faults.add(str(error), rejected="always")
        return None
    keyed = isinstance(body, dict)
    if name and keyed != (name.kind is None):
        wanted = "a list of {test_case, id, value}" if name.kind else "an object keyed by id"
        faults.add(f"the run must be {wanted} in {name.year}, but this has another edition's body", rejected="always")
    if not body:
        faults.add("the run has no rows", rejected="always")
    ids, kinds = _keyed_rows(body, faults) if keyed else _listed_rows(body, name, faults)
    for kind, rows in kinds.items():
        keys, values = [key for key, _ in rows], [value for _, value in rows]
        scheme = max(schemes, key=lambda own: sum(label in repr(values[:1000]) for label in own.classes))
        (soft_matrix if kind == "soft" else hard_matrix)(values, keys, scheme, faults)
        for key, value in rows if kind == "soft" and not scheme.multi_label else ():
            if (
                isinstance(value, dict)
                and sum(own for own in value.values() if is_number(own) and not isinstance(own, str)) > LARGEST_SUM
            ):
                faults.add("shares that sum to more than 1", f"id {key}", rejected="with values")
        for key, value in rows if kind == "hard" else ():
            if isinstance(value, list if not scheme.multi_label else str):
                faults.add(f"values that should be {'a list of labels' if scheme.multi_label else 'one label'}", key)
            elif isinstance(value, list) and len(value) > 1 and "NO" in value:
                faults.add("values with NO beside another label", key)
    for key in repeated(ids):
        faults.add("repeated ids", key)
    return ids


Rows = dict[str, list[tuple[str, Any]]]


def _keyed_rows(body: dict[str, Any], faults: Faults) -> tuple[list[str], Rows]:
    kinds: Rows = {}
    for key, row in body.items():
        if not isinstance(row, dict) or not row or set(row) - {"hard_label", "soft_label"}:
            faults.add("rows that are not {hard_label, soft_label}", key, rejected="always")
        for kind in ("hard", "soft"):
            if isinstance(row, dict) and f"{kind}_label" in row:
                kinds.setdefault(kind, []).append((key, row[f"{kind}_label"]))
    for kind, rows in kinds.items():
        for key in sorted(set(body) - {key for key, _ in rows}):
            faults.add(f"rows without the {kind}_label that others have", key, rejected="always")
    return list(body), kinds


def _listed_rows(body: list[Any], name: RunName | None, faults: Faults) -> tuple[list[str], Rows]:
    ids: list[str] = []
    kinds: Rows = {}
    for position, row in enumerate(body, 1):
        if not isinstance(row, dict) or set(row) != {"test_case", "id", "value"}:
            faults.add("rows whose keys are not exactly test_case, id and value", f"row {position}", rejected="always")
        if not isinstance(row, dict) or "id" not in row:
            continue
        ids.append(str(row["id"]))
        if not isinstance(row["id"], str):
            faults.add("ids that are not strings", row["id"], rejected="always")
        if name and name.kind and row.get("test_case") != name.test_case:
            faults.add(f"rows whose test_case is not {name.test_case}", f"id {row['id']}")
        kind = "soft" if isinstance(row.get("value"), dict) else "hard"
        if name and name.kind and kind != name.kind:
            faults.add(f"{kind} values in a {name.kind} run", f"id {row['id']}")
        kinds.setdefault(kind, []).append((ids[-1], row.get("value")))
    return ids, kinds


def _check_ids(ids: Sequence[str], expected: Sequence[str], faults: Faults) -> None:
    for key in sorted(set(expected) - set(ids)):
        faults.add(f"missing ids, of the test set's {len(expected):,}", key, rejected="with values")
    for key in sorted(set(ids) - set(expected)):
        faults.add("ids that are not in the test set", key, rejected="with values")
    if len(ids) > len(expected):
        faults.add(f"more rows than the test set's {len(expected):,}", rejected="with values")
