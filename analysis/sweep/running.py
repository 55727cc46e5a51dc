"""Train each cell in a process of its own, so that even a crash costs only that cell."""

import logging
import multiprocessing
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import SixvotesError, first_line
from ...files import write_json
from ...inference.checkpoints import METRICS_FILE, read_object
from ...metrics.scores import LOWER_IS_BETTER
from ...training.launch import launch
from ...training.output_folder import is_finished, remove_checkpoints
from ...training.recipes import parse_settings
from ...training.validation import headline
from .plan import Cell
from .tables import write_tables

logger = logging.getLogger(__name__)

CELL_FILE = "cell.json"


def _train(flags: list[str]) -> str | None:
    """Runs in the cell's process. Returns why it failed, if it did."""

    def end_with_the_sweep() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_the_sweep, daemon=True).start()
    own = logging.getLogger("sixvotes")
    own.handlers, own.propagate = [logging.StreamHandler(sys.stderr)], False
    own.setLevel(logging.INFO)
    try:
        settings = parse_settings(flags)
        if settings.run.validation == ["none"]:
            return "A sweep compares validation scores, so --validation cannot be none."
        launch(settings)
    except SixvotesError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {first_line(error)}"
    return None


def _train_apart(flags: list[str]) -> str | None:
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    if sys.platform != "win32":
        context.set_forkserver_preload([__name__])  # torch and transformers are then imported once, not per cell
    with ProcessPoolExecutor(1, context) as pool:
        try:
            return pool.submit(_train, flags).result()
        except BrokenProcessPool:
            return "The process died, perhaps for lack of memory."


def _run_cell(cell: Cell, folder: Path) -> None:
    record = {"values": cell.values, "seed": cell.seed, "flags": cell.flags}
    write_json(folder / CELL_FILE, record)
    flags = [*cell.flags, "--output_dir", str(folder), "--resume_from_checkpoint"]
    if failure := None if is_finished(folder) else _train_apart(flags):
        logger.warning("%s failed: %s", cell.name, failure)
        write_json(folder / CELL_FILE, record | {"error": failure})
    else:
        remove_checkpoints(folder)
        write_json(folder / CELL_FILE, record | {"tasks": headline(read_object(folder / METRICS_FILE))["tasks"]})


def _prune(records: dict[Path, dict[str, Any]], keep: str, metric: str) -> None:
    """`best` keeps one model for each set of tasks, since other tasks' scores do not compare."""

    def merit(folder: Path) -> float:
        values = [own[metric] for own in records[folder]["tasks"].values() if own.get(metric) is not None]
        return float(np.mean(values)) * (-1 if metric in LOWER_IS_BETTER else 1) if values else -np.inf

    done = [folder for folder, record in records.items() if "tasks" in record and any(folder.rglob("*.safetensors"))]
    best = {tuple(records[folder]["tasks"]): folder for folder in sorted(done, key=merit)}
    for folder in done:
        if keep == "none" or (keep == "best" and folder not in best.values()):
            for weights in folder.rglob("*.safetensors"):
                weights.unlink()


def run_sweep(cells: Sequence[Cell], output: Path, keep: str, metric: str, overwrite: bool) -> str:
    """Train what is missing or failed last time. Returns the table as Markdown."""
    folders = [output / cell.name for cell in cells]
    for cell, folder in zip(cells, folders, strict=True):
        stored = read_object(folder / CELL_FILE)
        if not stored:
            continue
        has_work = "tasks" in stored or is_finished(folder) or any(folder.glob("checkpoint-*"))
        if overwrite:
            shutil.rmtree(folder)
        elif has_work and stored.get("flags") != cell.flags:
            raise SixvotesError(
                f"{folder} was trained with other settings. Choose another --output_dir, or pass --overwrite."
            )
    records = {folder: read_object(folder / CELL_FILE) for folder in folders}
    for number, (cell, folder) in enumerate(zip(cells, folders, strict=True), 1):
        if "tasks" not in records[folder]:
            logger.info("\nRun %d of %d: %s", number, len(cells), cell.name)
            _run_cell(cell, folder)
            records[folder] = read_object(folder / CELL_FILE)
            _prune(records, keep, metric)
            write_tables(list(records.values()), output)
    _prune(records, keep, metric)
    if failed := [record["error"] for record in records.values() if "error" in record]:
        if len(failed) == len(cells):
            raise SixvotesError(f"Every run failed. The first: {failed[0]}")
        logger.warning("%d of %d runs failed. Repeat the command to try them again.", len(failed), len(cells))
    return write_tables(list(records.values()), output)
