"""Run a sweep's cells. A **cell** is one training run: one value of each axis of the grid, with one seed.

Each cell is a `train` that resumes, in a process of its own, so that even a crash costs only that cell. A cell counts
as done if its folder holds a finished run, even one whose weights --keep_weights has deleted. So repeating the command
trains only what is missing or has failed.
"""

import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SixvotesError, first_line
from ..files import write_json
from ..inference.saved_model import SavedModel
from ..machine import show_log
from ..metrics.scores import LOWER_IS_BETTER
from ..storage.checkpoints import METRICS_FILE, read_object
from ..storage.run_folder import RunFolder
from ..training.recipes import parse_values
from ..training.training_arguments import Settings
from ..training.validation import headline
from .plan import REFUSED_SETTINGS, Cell
from .tables import Record, write_sweep_tables

logger = logging.getLogger(__name__)

CELL_FILE = "cell.json"  # a cell's record, for the user. The sweep does not read it again.


def run_sweep(cells: Sequence[Cell], output: Path, keep: str, metric: str, overwrite: bool) -> dict[Path, Record]:
    """Train what is missing or failed last time, and keep the tables up to date.

    Args:
        cells: The runs, in the order of their training.
        output: It gets a folder for each cell, and the tables.
        keep: Whose weights stay: `all`, `best` or `none`.
        metric: What `best` means.
        overwrite: Whether finished cells are trained again.

    Returns:
        Each cell's record, by its folder.
    """
    folders = {output / cell.name: cell for cell in cells}
    records: dict[Path, Record] = {folder: {} for folder in folders}  # empty until the cell has run
    if not overwrite:
        records |= _finished_records(folders)
    start_flag = "overwrite_output_dir" if overwrite else "resume_from_checkpoint"
    for number, (folder, cell) in enumerate(folders.items(), 1):
        if records[folder]:
            continue
        logger.info("\nRun %d of %d: %s", number, len(cells), cell.name)
        failure = _in_new_process(partial(_train, cell, folder, start_flag))
        records[folder] = _record(cell, folder, failure)
        write_json(folder / CELL_FILE, records[folder])
        if failure:
            logger.warning("%s failed: %s", cell.name, failure)
        else:
            _prune_weights(records, keep, metric)
            write_sweep_tables(list(filter(None, records.values())), output, metric)
    failures = [record["error"] for record in records.values() if "error" in record]
    if len(failures) == len(cells):
        raise SixvotesError(f"No run of the sweep works. The first: {failures[0]}")
    if failures:
        logger.warning("%d of %d runs failed. Mend the cause, and repeat the command.", len(failures), len(cells))
    _prune_weights(records, keep, metric)  # --keep_weights also holds for a call that trained nothing
    return records


def _finished_records(cells: dict[Path, Cell]) -> dict[Path, Record]:
    """Return the records of the cells that an earlier call finished, or refuse if it had other settings or data."""
    finished = {folder: cell for folder, cell in cells.items() if RunFolder(folder).is_finished}
    if finished and (difference := _in_new_process(partial(_check_finished, finished))):
        raise SixvotesError(f"{difference} Or choose another --output_dir, or pass --overwrite.")
    return {folder: _record(cell, folder, failure=None) for folder, cell in finished.items()}


def _record(cell: Cell, folder: Path, failure: str | None) -> Record:
    """Return the record of a cell that has run. `failure` says why it failed, and is None if it did not."""
    record = {"values": cell.values, "seed": cell.seed}
    if failure:
        return record | {"error": failure}
    report = headline(read_object(folder / METRICS_FILE))
    return record | {key: report[key] for key in ("tasks", "posts", "note") if key in report}


def _settings_of(cell: Cell, folder: Path, start_flag: str) -> Settings:
    """Build a cell's settings for `train`. `start_flag` is `resume_from_checkpoint` or `overwrite_output_dir`."""
    from ..training.settings import build_settings

    given = cell.settings | {"output_dir": str(folder), start_flag: "true"}
    not_from_recipe = dict.fromkeys(REFUSED_SETTINGS)  # a None takes the recipe's value away
    return build_settings(parse_values(not_from_recipe | given), given)


def _train(cell: Cell, folder: Path, start_flag: str) -> None:
    """Train one cell. This runs in the cell's own process, so the sweep's process need not import the Trainer."""
    from ..training.launch import launch

    show_log()
    settings = _settings_of(cell, folder, start_flag)
    if settings.run.validation == ["none"] and not settings.run.folds:
        raise SixvotesError("A sweep compares validation scores, so --validation cannot be none.")
    launch(settings)
    RunFolder(settings.folder).remove_checkpoints()


def _check_finished(cells: dict[Path, Cell]) -> None:
    """Refuse a finished cell that `train` would not resume, because its settings or its data were others.

    This too runs in a process of its own, so it may switch off logging for good.
    """
    from ..training.resuming import check_same_settings
    from ..training.run_data import load_data
    from ..training.workflows.ensembles import check_trained_on

    logging.disable()  # what there is to say of the data was said when it was trained on
    checked = set()
    for folder, cell in cells.items():
        settings = _settings_of(cell, folder, "resume_from_checkpoint")
        check_same_settings(folder, settings.resolved, is_finished=True)
        # Most cells name the same data and stored the same digests of it, so it is read once for them all.
        stored = SavedModel.at(folder).configs[0]
        digests = [stored.get(key) for key in ("fingerprints", "statistics", "sources_digest")]
        data_key = repr([settings.run, settings.reading, digests])
        if data_key not in checked:
            check_trained_on(settings, load_data(settings))
            checked.add(data_key)


def _in_new_process(job: Callable[[], None]) -> str | None:
    """Do the job, which must be picklable, in a new process. Return why it failed, or None if it did not."""
    # Windows cannot fork, and on macOS a fork crashes once importing torch has touched Metal.
    can_fork = sys.platform == "linux"
    context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    if can_fork:
        context.set_forkserver_preload([__name__, "sixvotes.training.launch"])  # torch loads once, not for each cell
    with ProcessPoolExecutor(1, context) as pool:
        try:
            return pool.submit(_failure_of, job).result()
        except BrokenProcessPool:
            return "The process died, perhaps for lack of memory."


def _failure_of(job: Callable[[], None]) -> str | None:
    """Do the job in the new process, which must not outlive a sweep that is killed."""

    def end_with_the_sweep() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_the_sweep, daemon=True).start()
    try:
        job()
    except SixvotesError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {first_line(error)}"
    return None


def _merit(record: Record, metric: str) -> float:
    """Return the metric's mean over a cell's tasks, with the sign that makes higher better.

    A cell in which no task has the metric gets minus infinity, and so ranks last.
    """
    values = [scores[metric] for scores in record["tasks"].values() if scores.get(metric) is not None]
    if not values:
        return -np.inf
    return float(np.mean(values)) * (-1 if metric in LOWER_IS_BETTER else 1)


def best_cells(records: dict[Path, Record], metric: str) -> list[Path]:
    """Return the folder of the best cell for each set of tasks, since scores on different tasks do not compare."""
    merits = {folder: _merit(record, metric) for folder, record in records.items() if "tasks" in record}
    worst_first = sorted(merits, key=merits.__getitem__)
    best = {tuple(records[folder]["tasks"]): folder for folder in worst_first}  # a better cell replaces a worse
    return list(best.values())


def weights_in(folder: Path) -> list[Path]:
    return list(folder.rglob("*.safetensors"))


def _prune_weights(records: dict[Path, Record], keep: str, metric: str) -> None:
    """Delete the finished cells' weights that --keep_weights does not keep. `keep` is `all`, `best` or `none`."""
    if keep == "all":
        return
    to_prune = {folder: record for folder, record in records.items() if "tasks" in record and weights_in(folder)}
    if keep == "best":
        # A cell without the metric cannot be ranked, so it keeps its weights.
        to_prune = {folder: record for folder, record in to_prune.items() if _merit(record, metric) > -np.inf}
        for folder in best_cells(to_prune, metric):
            del to_prune[folder]
    for folder in to_prune:
        for weights in weights_in(folder):
            weights.unlink()
