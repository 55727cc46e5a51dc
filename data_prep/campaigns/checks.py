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

Rows = list[tuple[str, Any]]  # each row's id and value


@dataclass(frozen=True)
class Fault:
    message: str
    is_rejected: bool  # or else the organisers accept it, and the run is likely to score badly


@dataclass
class Verdict:
    runs: int = 0
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_run(self, file: str, faults: Faults, checks_values: bool) -> None:
        self.runs += 1
        self.faults += [Fault(f"{file}: {line}", is_rejected=True) for line in faults.lines("always")]
        self.faults += [Fault(f"{file}: {line}", is_rejected=False) for line in faults.lines("never")]
        self.faults += [Fault(f"{file}: {line}", is_rejected=checks_values) for line in faults.lines("with values")]


def _files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield each file's place below the path's parent, or in the zip, and its first bytes up to the limit."""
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


def _submission_in(path: Path, prefix: str) -> Path:
    """Return the one submission that a folder holds, as the --output_dir of `submit` does, or else the path itself."""
    inner = sorted(child for child in path.glob(f"{prefix}20*_*") if child.is_dir())
    if len(inner) > 1:
        raise SixvotesError(f"{path} holds {len(inner)} submissions. Name one, such as {inner[0]}.")
    return inner[0] if inner else path


def check_submission(campaign: Campaign, path: Path, test_ids: Mapping[str, Sequence[str]]) -> Verdict:
    """Check a submission's folder, its zip, or one run. `test_ids` are by medium."""
    prefix, usual_medium = campaign.title.lower(), next(iter(campaign.media))
    path = _submission_in(path, prefix)
    verdict = Verdict()
    packaged = path.is_dir() or path.suffix.lower() == ".zip"
    folders = set()
    unchecked_ids: dict[str, dict[str, set[str]]] = {}  # by medium and run, where the test set is unknown
    for count, (place, content) in enumerate(_files(path)):
        if count == MAX_FILES:
            raise SixvotesError(f"{path} holds more than {MAX_FILES} files, so it is no submission.")
        if any(part.startswith(".") or part == "__MACOSX" for part in place.parts):
            verdict.faults.append(Fault(f"{place}: a hidden system file; remove it", is_rejected=False))
            continue
        folders.add(str(place.parent))
        faults = Faults()
        name = _check_name(campaign, place, packaged, faults)
        medium = name.medium if name else usual_medium
        schemes = list(campaign.media[medium].schemes().values())
        ids = _check_body(content, name, [schemes[name.task]] if name else schemes, faults)
        if ids is not None:
            official = campaign.media[medium].test_ids
            if expected := test_ids.get(medium) or (None if set(ids).isdisjoint(official) else official):
                _check_ids(ids, expected, faults)
            else:
                unchecked_ids.setdefault(medium, {})[place.name] = set(ids)
        verdict.add_run(place.name, faults, campaign.media[medium].checks_values)

    if not verdict.runs:
        verdict.faults.append(Fault(f"{path} holds no run", is_rejected=True))
    if packaged and (len(folders) > 1 or not all(map(campaign.parse_folder, folders))):
        found = ", ".join(sorted(folders)).replace(".", "no folder", 1 if "." in folders else 0)
        message = f"the runs must lie directly in one folder named {prefix}<year>_<team>, not in: {found}"
        verdict.faults.append(Fault(message, is_rejected=True))
    for medium, runs in unchecked_ids.items():
        verdict.notes.append(
            f"The ids of the {medium} runs are not those of the official {medium} test set. "
            "Pass the test file as --input to check them."
        )
        verdict.faults += _compare_ids(runs, campaign.media[medium].checks_values)
    return verdict


def _compare_ids(runs: Mapping[str, set[str]], checks_values: bool) -> Iterator[Fault]:
    """Yield a fault for each run that lacks ids which the other runs have."""
    all_ids = set().union(*runs.values())
    for name, ids in runs.items():
        if missing := all_ids - ids:
            message = f"{name}: missing ids that other runs have: {len(missing):,}, such as {min(missing)}"
            yield Fault(message, is_rejected=checks_values)


def _check_name(campaign: Campaign, place: PurePosixPath, packaged: bool, faults: Faults) -> RunName | None:
    folder = campaign.parse_folder(place.parent.name) if packaged else None
    name = campaign.parse_run(place.name, folder[0] if folder else None)
    if name is None or (folder and name.year != folder[0]):
        years = [folder[0]] if folder else list(campaign.editions)
        patterns = [campaign.editions[year].name_pattern for year in years]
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


def _parse_body(content: bytes, faults: Faults) -> Any:
    if len(content) > MAX_RUN_BYTES:
        raise SixvotesError(f"the file is larger than the limit of {MAX_RUN_BYTES >> 20} MiB for a run")
    encoding = json.detect_encoding(content)
    text = content.decode(encoding)
    if encoding != "utf-8":
        message = f"the encoding is {encoding}; the official scorer needs UTF-8 without a byte-order mark"
        faults.add(message, rejected="always")
    if not text.lstrip().startswith(("[", "{")):
        raise SixvotesError("the file is empty, or is not JSON; a CSV is not accepted")
    return parse_json(text, "the file")


def _check_body(content: bytes, name: RunName | None, schemes: list[Scheme], faults: Faults) -> list[str] | None:
    """Check a run's content and return its ids, or None if it cannot be read. The likeliest of `schemes` is used."""
    try:
        body = _parse_body(content, faults)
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
        start = repr(values[:1000])
        labels_seen = [sum(label in start for label in scheme.classes) for scheme in schemes]
        scheme = schemes[labels_seen.index(max(labels_seen))]
        if kind == "soft":
            soft_matrix(values, keys, scheme, faults)
            _check_sums(rows, scheme, faults)
        else:
            hard_matrix(values, keys, scheme, faults)
            _check_label_lists(rows, scheme, faults)
    for key in repeated(ids):
        faults.add("repeated ids", key)
    return ids


def _check_sums(rows: Rows, scheme: Scheme, faults: Faults) -> None:
    if scheme.multi_label:
        return
    for key, value in rows:
        if isinstance(value, dict):
            total = sum(share for share in value.values() if is_number(share) and not isinstance(share, str))
            if total > LARGEST_SUM:
                faults.add("shares that sum to more than 1", f"id {key}", rejected="with values")


def _check_label_lists(rows: Rows, scheme: Scheme, faults: Faults) -> None:
    for key, value in rows:
        if isinstance(value, str if scheme.multi_label else list):
            faults.add(f"values that should be {'a list of labels' if scheme.multi_label else 'one label'}", key)
        elif isinstance(value, list) and len(value) > 1 and "NO" in value:
            faults.add("values with NO beside another label", key)


def _keyed_rows(body: dict[str, Any], faults: Faults) -> tuple[list[str], dict[str, Rows]]:
    kinds: dict[str, Rows] = {}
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


def _listed_rows(body: list[Any], name: RunName | None, faults: Faults) -> tuple[list[str], dict[str, Rows]]:
    ids: list[str] = []
    kinds: dict[str, Rows] = {}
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
