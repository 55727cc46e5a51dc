"""Whether a run answers these very posts. Row numbers cannot tell, since every file has them."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...errors import SixvotesError
from ..corpus import Corpus
from ..posts import text_hash
from ..reading.table import cell_text
from .flat import HASH
from .runs import Run

logger = logging.getLogger(__name__)


def answered_splits(gold: Corpus, ids: Iterable[str]) -> Corpus:
    """Keep the splits of the gold that hold any of a run's ids. If no split does, keep them all."""
    answered = set(ids)
    splits = {split for key, split in zip(gold.ids, gold.splits, strict=True) if key in answered}
    return gold.take(gold.in_split(*splits)) if splits else gold


def refuse_own_gold(run: Run, gold: Corpus, task: str) -> None:
    answers = {title for layout in run.layouts(gold.tasks[task]) for title in layout.columns}
    for file in gold.files:
        run_path, gold_path = Path(run.name), Path(file["file"])
        is_same = run_path.is_file() and gold_path.is_file() and run_path.samefile(gold_path)
        is_same &= file.get("sheet") == run.table.read_as.get("sheet")
        if is_same and (both := answers & set(file["columns"].get(task, "").split(", "))):
            raise SixvotesError(
                f"{run.name}: {both.pop()!r} would be scored against itself. Name the run's column with "
                "--prediction_column and the gold's with --label_column, or give another file."
            )


def matched(run: Run, gold: Corpus, items: int) -> Run:
    """Return the run under the gold's ids. `items` is the size of the gold's file, of which `gold` may be a split."""
    if HASH not in run.table.columns or not any(gold.texts):
        if not gold.has_ids and len(run.ids) > items:
            raise SixvotesError(
                f"{gold.name} has no ids, and {run.name} has {len(run.ids):,} rows for its {items:,} posts, so they "
                "cannot be matched by row number. Give both an id column, or run `sixvotes predict` on the gold."
            )
        if not gold.has_ids:
            logger.warning("warning: %s has no ids, so %s is matched to it by row number alone.", gold.name, run.name)
        return run
    hashes, wanted = list(map(cell_text, run.table.columns[HASH])), list(map(text_hash, gold.texts))
    by_id = dict(zip(run.ids, hashes, strict=True))
    agree = [by_id[key] == digest for key, digest in zip(gold.ids, wanted, strict=True) if key in by_id]
    # Real ids still hold where a few texts were edited.
    is_edited = gold.has_ids and not set(hashes) >= set(wanted) and 2 * sum(agree) > len(agree)
    if len(by_id) == len(hashes) and agree and (all(agree) or is_edited):
        return run
    first_row = {digest: row for row, digest in reversed(list(enumerate(hashes)))}
    rows = {key: first_row[digest] for key, digest in zip(gold.ids, wanted, strict=True) if digest in first_row}
    if 2 * len(rows) <= min(len(gold), len(first_row)):
        raise SixvotesError(
            f"{run.name} answers other posts: only {len(rows):,} of the {len(gold):,} in {gold.name} are among them. "
            f"Predict on the gold's posts. If their texts only differ in spelling, remove {HASH} from the run."
        )
    logger.info("%s numbers its rows otherwise than the gold, so they are matched by their texts.", run.name)
    table = run.table
    columns = {title: [cells[row] for row in rows.values()] for title, cells in table.columns.items()}
    numbers = [table.numbers[row] for row in rows.values()]
    return Run(replace(table, columns=columns | {"id": list(rows)}, numbers=numbers), run.column)
