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

from ..errors import SixvotesError, first_line
from ..files import write_json
from ..inference.checkpoints import METRICS_FILE, read_object
from ..machine import keep_freed_memory, show_log
from ..metrics.scores import LOWER_IS_BETTER
from ..publishing.run_folder import RunFolder
from ..training.launch import launch
from ..training.settings.recipes import parse_settings
from ..training.tuning.validation import headline
from .identity import Identities
from .plan import Cell
from .tables import write_tables

logger = logging.getLogger(__name__)

CELL_FILE = "cell.json"


def _train(flags: list[str]) -> str | None:
    """Train a cell in the current process, and return why it failed, if it did."""

    def end_with_the_sweep() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_the_sweep, daemon=True).start()
    show_log()
    keep_freed_memory()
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


def _train_in_new_process(flags: list[str]) -> str | None:
    context: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    if sys.platform != "win32":
        context.set_forkserver_preload([__name__])  # torch and transformers are then imported once, not per cell
    with ProcessPoolExecutor(1, context) as pool:
        try:
            return pool.submit(_train, flags).result()
        except BrokenProcessPool:
            return "The process died, perhaps for lack of memory."


def _run_cell(record: dict[str, Any], flags: list[str], folder: Path, replace: bool) -> dict[str, Any]:
    """Train a cell and return its record. A cell that is replaced is deleted only when its successor is ready."""
    work = folder.with_name(f"{folder.name}.new") if replace else folder
    if replace:
        shutil.rmtree(work, ignore_errors=True)
    write_json(work / CELL_FILE, record)
    flags = [*flags, "--output_dir", str(work), "--resume_from_checkpoint"]
    failure = None if RunFolder(work).is_finished else _train_in_new_process(flags)
    if failure:
        logger.warning("%s failed: %s", folder.name, failure)
        record = record | {"error": failure}
    else:
        RunFolder(work).remove_checkpoints()
        record = record | {"tasks": headline(read_object(work / METRICS_FILE))["tasks"]}
    write_json(work / CELL_FILE, record)
    if replace and not failure:
        shutil.rmtree(folder)
        work.rename(folder)
    return record


def _has_work(folder: Path) -> bool:
    return (folder / CELL_FILE).is_file() and (RunFolder(folder).is_finished or any(folder.glob("*-[0-9]*/")))


def _planned_records(cells: Sequence[Cell], output: Path, overwrite: bool) -> dict[Path, dict[str, Any]]:
    """Return each cell's stored record if that still holds, or else a fresh one with any error known in advance."""
    records, identities = {}, Identities()
    for cell in cells:
        folder = output / cell.name
        record: dict[str, Any] = {"values": cell.values, "seed": cell.seed}
        stored = read_object(folder / CELL_FILE) if _has_work(folder) and not overwrite else {}
        try:
            record["settings"] = identities.of(cell.flags, stored.get("settings", {}))
        except SixvotesError as error:
            record["error"] = str(error)
        if "settings" in record and stored:
            if key := identities.difference(stored.get("settings", {}), record["settings"]):
                raise SixvotesError(
                    f"{folder} was trained with other settings: `{key}` differs. "
                    "Choose another --output_dir, or pass --overwrite."
                )
            record = stored if "tasks" in stored else record
        records[folder] = record
    return records


def _refuse_if_all_failed(records: dict[Path, dict[str, Any]]) -> None:
    if all("error" in record for record in records.values()):
        raise SixvotesError(f"No run of the sweep works. The first: {next(iter(records.values()))['error']}")


def _prune_weights(records: dict[Path, dict[str, Any]], keep: str, metric: str) -> None:
    """Delete the weights that `keep` rejects. `best` keeps a model per set of tasks, as only those scores compare."""

    def merit(folder: Path) -> float:
        values = [scores[metric] for scores in records[folder]["tasks"].values() if scores.get(metric) is not None]
        if not values:
            return -np.inf
        mean = float(np.mean(values))
        return -mean if metric in LOWER_IS_BETTER else mean

    done = [folder for folder, record in records.items() if "tasks" in record and any(folder.rglob("*.safetensors"))]
    best = {tuple(records[folder]["tasks"]): folder for folder in sorted(done, key=merit)}
    for folder in done:
        if keep == "none" or (keep == "best" and folder not in best.values()):
            for weights in folder.rglob("*.safetensors"):
                weights.unlink()


def run_sweep(cells: Sequence[Cell], output: Path, keep: str, metric: str, overwrite: bool) -> str:
    """Train what is missing or failed last time. Returns the table as Markdown."""
    records = _planned_records(cells, output, overwrite)
    _refuse_if_all_failed(records)
    for folder, record in records.items():
        if "error" in record:
            logger.warning("%s cannot run: %s", folder.name, record["error"])
            if not _has_work(folder):
                write_json(folder / CELL_FILE, record)
    for number, (cell, folder) in enumerate(zip(cells, records, strict=True), 1):
        if not {"tasks", "error"} & set(records[folder]):
            logger.info("\nRun %d of %d: %s", number, len(cells), cell.name)
            records[folder] = _run_cell(records[folder], cell.flags, folder, overwrite and _has_work(folder))
            if "tasks" in records[folder]:
                _prune_weights(records, keep, metric)
                write_tables(list(records.values()), output)
    _refuse_if_all_failed(records)
    _prune_weights(records, keep, metric)
    if failed := sum("error" in record for record in records.values()):
        logger.warning("%d of %d runs failed. Mend the cause, and repeat the command.", failed, len(cells))
    return write_tables(list(records.values()), output)
