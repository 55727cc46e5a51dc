"""Whatever a cell or a file holds, reading gives a corpus or an error for the user, and never a traceback."""

import json
import os
import random
from contextlib import suppress

import pytest

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.analysis.inspection import describe
from sixvotes.data_prep.layouts.cell_syntax import CellError, number, unpack
from support import write_csv

ROUNDS = int(os.environ.get("SIXVOTES_FUZZ_ROUNDS", 400))
PIECES = [*"[](){}:,;/|_'\"\\ \n-.01", "YES", "NO", "UNKNOWN", "None", "nan", "1e999", "array(", "np.int64(", "c(", "é"]
TITLES = (
    "id text label labels annotator annotations annotators votes label_1 label_2 count total split lang soft_label "
    "hard_label user data result value choices rude fine labels_task1_1 labels_task1_3 was_cancelled"
)
CELLS = [
    0,
    1,
    1,
    2,
    3,
    -1,
    0.5,
    1e300,
    True,
    None,
    "",
    "YES",
    "NO",
    "a",
    "b",
    "1/0",
    "0,1",
    "a_b",
    "-",
    "UNKNOWN",
    "dev",
]
FLAGS = [
    *[{}] * 4,
    {"label_column": ["rude"]},
    {"label_column": ["label_1", "label_2"]},
    {"count_column": ["YES=rude", "total=3"]},
    {"count_column": ["rude=rude", "fine=fine"]},
    {"positive_label": "a"},
    {"label_cells": "set_or_none", "label_separator": "/"},
    {"label_cells": "counts"},
    {"labels": ["a", "b"], "abstain": ["YES"]},
    {"annotator_column": "none"},
    {"annotator_column": "distinct"},
    {"context_column": ["data"]},
]


def noise(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 12)))


def maker(rng, depth=0):
    """Makes a column's cells: mostly of one shape, so that reading gets past its first checks."""
    kind, pool = rng.random(), rng.sample(CELLS, rng.randint(1, 3))
    if depth > 2 or kind < 0.55:
        return lambda: rng.choice(pool) if rng.random() < 0.95 else noise(rng)
    if kind < 0.8:
        inner = maker(rng, depth + 1)
        return lambda: [inner() for _ in range(rng.randint(0, 3))]
    parts = {title: maker(rng, depth + 1) for title in rng.sample(TITLES.split(), rng.randint(1, 3))}
    return lambda: {title: own() for title, own in parts.items()} if rng.random() < 0.95 else rng.choice(CELLS)


def test_cells():
    rng, unpacked = random.Random(0), 0
    for _ in range(20 * ROUNDS):
        cell = rng.choice("[{(") + noise(rng) + rng.choice("]})")
        with suppress(CellError):
            unpacked += isinstance(unpack(cell), list | dict)
        with suppress(CellError):
            number(cell[1:-1])
    assert unpacked > ROUNDS


@pytest.mark.parametrize("piece", ["'", '"a\\', "np.a(", "np.a", "dtype=", " ", "a ", "[", "c"])
def test_a_long_cell_is_read_in_one_pass(piece):
    """Quadratic time would take hours here."""
    with suppress(CellError):
        assert isinstance(unpack("[" + piece * 300_000 + "]"), list)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_tables(suffix, tmp_path):
    path, read = tmp_path / f"a.{suffix}", 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        columns = {title: maker(rng) for title in rng.sample(TITLES.split(), rng.randint(1, 4))}
        records = [
            {"text": f"post {rng.randint(0, 9)}"} | {title: own() for title, own in columns.items()}
            for _ in range(rng.randint(1, 8))
        ]
        write_csv(path, records) if suffix == "csv" else path.write_text(json.dumps(records))
        if rng.random() < 0.2:
            content, place = path.read_bytes(), rng.randrange(path.stat().st_size)
            path.write_bytes(content[:place] + noise(rng).encode() + content[place + rng.randint(0, 9) :])
        try:
            options = ReadOptions(**rng.choice(FLAGS))
            read += bool(json.dumps(describe(read_corpus(path, options), options)))
        except SixvotesError:
            continue
        except Exception as error:
            raise AssertionError(f"seed {seed}: {path.read_text(errors='replace')}") from error
    assert read > ROUNDS / 20
