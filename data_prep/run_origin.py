"""What a file of predictions, a `Run`, says of the model that made it, so that `score` can judge it as `report` would.

It says so in three columns, which `flat_predictions.py` names: `ORIGIN` describes the model, `SEEN` marks the posts
that it knew, and `FOLD` has the fold of an out-of-fold prediction. Later releases must still read all three.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ValidationError

from ..errors import SixvotesError
from .corpus import Corpus
from .flat_predictions import FOLD, ORIGIN, SEEN
from .judging import FITTED, LEARNT, STOCK_PHRASE, UNSEEN, Exposure
from .reading.table import cell_text, is_blank
from .runs import Run
from .splits import group_numbers, with_whole_groups
from .tasks import Task

SEEN_MARKS = {FITTED: "validated", STOCK_PHRASE: "stock phrase", LEARNT: "learnt"}  # the values of the column SEEN


class Origin(BaseModel):
    """What scoring must know of a run's model. The first row holds this as JSON text, which any format can carry."""

    tasks: list[Task]
    has_record: bool = True  # False if not all its training posts are known, so learnt rows may lack their mark
    keep_together: str | None = None  # the --keep_together column with which it was trained
    is_validation: bool = False  # the run is a model's own, on the part of the data that validated it

    def as_cell(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @staticmethod
    def joined(origins: Sequence["Origin"]) -> "Origin":
        """Merge the origins of several runs, to read the gold that they share. Where they differ, the first decides.

        `has_record` is not merged, since it concerns each model alone.
        """
        tasks: dict[str, Task] = {}
        keep_together = None
        for origin in origins:
            keep_together = keep_together or origin.keep_together
            for task in origin.tasks:
                tasks.setdefault(task.name, task)
        is_validation = any(origin.is_validation for origin in origins)
        return Origin(tasks=list(tasks.values()), keep_together=keep_together, is_validation=is_validation)

    @staticmethod
    def of(run: Run) -> "Origin | None":
        """Read a run's origin from whichever row has it. Another system's run, or an earlier release's, gives None."""
        cells = [cell for cell in run.table.columns.get(ORIGIN, ()) if not is_blank(cell)]
        if not cells:
            return None
        try:
            return Origin.model_validate_json(cell_text(cells[0]))
        except ValidationError:
            raise SixvotesError(f"{run.name}: {ORIGIN} is damaged. Predict again, or remove that column.") from None


def _cells_for(run: Run, column: str, ids: Sequence[str]) -> list[str]:
    """Return the run's cell for each of these ids, or an empty text."""
    by_id = dict(zip(run.ids, run.table.columns.get(column, ()), strict=False))
    return [cell_text(by_id.get(key)).strip() for key in ids]


def exposure_of_run(run: Run, corpus: Corpus, origin: Origin | None = None) -> Exposure:
    """Read from the rows' marks what the run's model had seen of the corpus's posts. The two must share their ids.

    A post without a mark counts as unseen. `origin` is the run's, if it has one.
    """
    levels = {mark: level for level, mark in SEEN_MARKS.items()}
    familiarity = np.array([levels.get(mark, UNSEEN) for mark in _cells_for(run, SEEN, corpus.ids)], dtype=int)
    groups = group_numbers(corpus)
    in_learnt_group = with_whole_groups(groups, familiarity == LEARNT)
    # A fold's model has learnt the other folds, so a group that spans several folds is known to each of their models.
    folds = np.array(_cells_for(run, FOLD, corpus.ids))
    for fold in set(folds) - {""}:
        in_learnt_group |= (folds == fold) & with_whole_groups(groups, (folds != fold) & (folds != ""))
    has_record = origin is None or origin.has_record  # of another system, nothing is known either way
    return Exposure(f"the model of {run.name}", familiarity, in_learnt_group, has_record)
