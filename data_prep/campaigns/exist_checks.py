"""Find every fault of a submission to EXIST. `exist.py` defines the words edition, medium, run and submission.

The organisers' checker rejects some faults. Others it accepts, and the run then scores badly. Each fault is added to
`Faults` with its kind: `rejected="always"`; `rejected="with values"`, if it is rejected only for a medium whose labels
and ids the organisers check; or by default never. A run's faults do not stop the check, so all are listed at once.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...errors import SixvotesError
from ...metrics.checks import LARGEST_SUM, Faults, hard_matrix, soft_matrix
from ...metrics.scheme import Scheme
from ..layouts.cell_syntax import is_number
from ..layouts.items import repeated
from ..reading.records import parse_json
from . import constant_answer, is_zip, reading_zip
from .exist import EDITIONS, MEDIA, RUN_NUMBERS, TEAM, USUAL_MEDIUM, USUAL_YEAR, RunName

MAX_RUN_BYTES = 32 * 2**20  # a real run is under 1 MiB
MAX_FILES = 200

Rows = list[tuple[str, Any]]  # each row's id and value


class _FolderName(NamedTuple):
    """What the name `exist<year>_<team>` of a submission's folder says."""

    year: int
    team: str


@dataclass
class Verdict:
    """The result of a check, as lines for the user."""

    runs: int = 0  # the number of files that were checked
    rejected: list[str] = field(default_factory=list)
    costly: list[str] = field(default_factory=list)  # accepted, but likely to score badly
    notes: list[str] = field(default_factory=list)  # on ids that could not be checked

    def sections(self) -> dict[str, list[str]]:
        """Return the faults under their titles. One rejected run is enough for the whole to be rejected."""
        if self.rejected:
            return {"Rejected": self.rejected, "Mend these too, or they will score badly": self.costly}
        return {"Accepted, but likely to score badly": self.costly}

    def add(self, file: str, faults: Faults, medium: str) -> None:
        """Sort a file's faults into the rejected and the costly ones."""
        of_values = self.rejected if MEDIA[medium].checks_values else self.costly
        self.rejected += [f"{file}: {line}" for line in faults.lines("always")]
        self.costly += [f"{file}: {line}" for line in faults.lines("never")]
        of_values += [f"{file}: {line}" for line in faults.lines("with values")]


def _files(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield each file's place below the path's parent, or in the zip, and its first bytes up to the limit."""
    if not path.exists():
        raise SixvotesError(f"{path}: no such file or folder.")
    if is_zip(path):
        with reading_zip(path) as archive:
            for member in archive.infolist():
                if not member.is_dir():
                    with archive.open(member) as packed:
                        yield PurePosixPath(member.filename), packed.read(MAX_RUN_BYTES + 1)
        return
    path = path.resolve()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as opened:
                yield PurePosixPath(file.relative_to(path.parent).as_posix()), opened.read(MAX_RUN_BYTES + 1)


def _submission_in(path: Path) -> Path:
    """Return the one submission that a folder holds, as the --output_dir of `submit` does, or else the path itself."""
    inner = sorted(child for child in path.glob("exist20*_*") if child.is_dir())
    if len(inner) > 1:
        raise SixvotesError(f"{path} holds {len(inner)} submissions. Name one, such as {inner[0]}.")
    return inner[0] if inner else path


def _parse_folder(name: str) -> _FolderName | None:
    """Return None if the name has another form, as a subfolder's path has, or a year without an edition."""
    found = re.fullmatch(r"exist(\d{4})_([^/]+)", name)
    return _FolderName(int(found[1]), found[2]) if found and int(found[1]) in EDITIONS else None


def check_submission(path: Path, test_ids: Mapping[str, set[str]]) -> Verdict:
    """Check a submission's folder, its zip, or one run.

    `test_ids` has the ids of the user's test file, by medium. For a medium that it lacks, the official ids are used.
    """
    path = _submission_in(path)
    is_packaged = path.is_dir() or is_zip(path)
    verdict = Verdict()
    folders = set()
    unchecked: dict[str, dict[str, set[str]]] = defaultdict(dict)  # by medium and run, ids of an unknown test set
    for count, (place, content) in enumerate(_files(path)):
        if count == MAX_FILES:
            raise SixvotesError(f"{path} holds more than {MAX_FILES} files, so it is no submission.")
        if any(part.startswith(".") or part == "__MACOSX" for part in place.parts):
            verdict.costly.append(f"{place}: a hidden system file; remove it")
            continue
        folders.add(str(place.parent))
        faults = Faults()
        name = _check_name(place.name, _parse_folder(place.parent.name) if is_packaged else None, faults)
        medium = name.medium if name else USUAL_MEDIUM
        ids = _check_body(content, name, faults)
        if ids is not None:
            expected = test_ids.get(medium, MEDIA[medium].test_ids)
            if medium not in test_ids and expected.isdisjoint(ids):
                unchecked[medium][place.name] = set(ids)
            else:
                _check_ids(ids, expected, faults)
        verdict.add(place.name, faults, medium)
        verdict.runs += 1

    if not verdict.runs:
        verdict.rejected.append(f"{path} holds no run")
    if is_packaged:
        _check_folders(folders, verdict)
    for medium, runs in unchecked.items():
        _compare_ids(runs, medium, verdict)
    return verdict


def _check_folders(folders: set[str], verdict: Verdict) -> None:
    """Check the `folders` in which runs were found. `.` is the top level of a zip."""
    if len(folders) > 1 or not all(map(_parse_folder, folders)):
        names = {".": "no folder"}
        found = ", ".join(names.get(folder, folder) for folder in sorted(folders))
        verdict.rejected.append(f"the runs must lie directly in one folder named exist<year>_<team>, not in: {found}")


def _compare_ids(runs: Mapping[str, set[str]], medium: str, verdict: Verdict) -> None:
    """Check the runs' ids against each other, for want of the test set."""
    verdict.notes.append(
        f"The ids of the {medium} runs are not those of the official {medium} test set. "
        "Pass the test file as --input to check them."
    )
    all_ids = set().union(*runs.values())
    for name, ids in runs.items():
        faults = Faults()
        for key in sorted(all_ids - ids):
            faults.add("missing ids that other runs have", key, rejected="with values")
        verdict.add(name, faults, medium)


def _check_name(file: str, folder: _FolderName | None, faults: Faults) -> RunName | None:
    """Check a run's name, and return its parts, or None if it has no edition's form.

    `folder` is None for a run that is checked alone, and for one in a folder with a wrong name.
    """
    name = RunName.parse(file, folder.year if folder else USUAL_YEAR)
    if name is None or (folder and name.year != folder.year):
        years = [folder.year] if folder else EDITIONS
        patterns = [EDITIONS[year].name_pattern for year in years]
        faults.add(f"the name must be {' or '.join(patterns)}", rejected="always")
    if name is None:
        return None
    if "_" in name.team:
        faults.add(f"the name must not have `_` in the team name {name.team!r}", rejected="always")
    elif not re.fullmatch(TEAM, name.team):
        faults.add(f"the team name {name.team!r} should hold only letters, digits, hyphens and dots")
    if folder and name.team != folder.team:
        faults.add(f"the team is {name.team!r} here, but {folder.team!r} in the folder's name")
    if name.run not in RUN_NUMBERS:
        faults.add(f"the run number should be from 1 to {max(RUN_NUMBERS)}, not {name.run}")
    return name


def _parse_body(content: bytes, faults: Faults) -> Any:
    """Return the list or the object in a run's JSON. Raise a `SixvotesError` or a `UnicodeError` if there is none."""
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


def _check_body(content: bytes, name: RunName | None, faults: Faults) -> list[str] | None:
    """Check a run's content, and return its ids, or None if it cannot be read. `name` is None if it was not parsed."""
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
        _check_values(rows, kind, _scheme_of(rows, name), faults)
    for key in repeated(ids):
        faults.add("repeated ids", key)
    return ids


def _scheme_of(rows: Rows, name: RunName | None) -> Scheme:
    """Return the task that a run's name gives. Without a name, guess it by the labels that the first rows use."""
    if name:
        return list(MEDIA[name.medium].schemes().values())[name.task]
    sample = repr([value for _, value in rows[:1000]])

    def labels_used(scheme: Scheme) -> int:
        return sum(label in sample for label in scheme.classes)

    return max(MEDIA[USUAL_MEDIUM].schemes().values(), key=labels_used)


def _check_values(rows: Rows, kind: str, scheme: Scheme, faults: Faults) -> None:
    """Check the answers of one `kind`, `hard` or `soft`. The matrices are built only for the faults that they find."""
    keys = [key for key, _ in rows]
    values = [value for _, value in rows]
    if kind == "soft":
        soft_matrix(values, keys, scheme, faults)
        _check_sums(rows, scheme, faults)
    else:
        hard_matrix(values, keys, scheme, faults)
        _check_label_lists(rows, scheme, faults)
    if constant := constant_answer(values):
        faults.add(f"every hard answer is {constant}" if kind == "hard" else "every soft answer is the same")


def _check_sums(rows: Rows, scheme: Scheme, faults: Faults) -> None:
    """Add the sums above 1 as rejected. `soft_matrix` reports any wrong sum too, but only as costly."""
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
    """Check the form of a run that is keyed by id. Return its ids, and its rows under `hard` and `soft`."""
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
    """Check the form of a run that is a list. Return its ids with any repeats, and its rows under `hard` and `soft`."""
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


def _check_ids(ids: list[str], expected: set[str], faults: Faults) -> None:
    for key in sorted(expected - set(ids)):
        faults.add(f"missing ids, of the test set's {len(expected):,}", key, rejected="with values")
    for key in sorted(set(ids) - expected):
        faults.add("ids that are not in the test set", key, rejected="with values")
    if len(ids) > len(expected):
        faults.add(f"more rows than the test set's {len(expected):,}", rejected="with values")
