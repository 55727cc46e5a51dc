"""Scoring from Python."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from .. import metrics
from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus
from ..data_prep.predictions.runs import Run
from ..data_prep.reading.table import table_from_records
from ..errors import SixvotesError
from .scoring import score_runs, tasks_to_score


def score_predictions(
    predictions: Iterable[Mapping[str, Any]], gold: Any, bootstrap: int = 0
) -> dict[str, dict[str, Any]]:
    """Return what `score --json` gives, by task, for `Predictor.predict`'s answers to `gold`, in that order.

    `gold` is a Corpus, or anything that `read_corpus` takes.
    """
    predictions = list(predictions)
    gold = gold if isinstance(gold, Corpus) else read_corpus(gold)
    if not all(isinstance(row, Mapping) for row in predictions):
        raise SixvotesError("Give the predictions as `predict` returns them, with a dict for each post.")
    if len(predictions) != len(gold) or not gold.gold:
        raise SixvotesError(f"Expected a labelled corpus and {len(gold)} predictions for it, not {len(predictions)}.")
    numbered = replace(gold, ids=[str(number) for number in range(len(gold))])  # ids may repeat across splits
    rows = [{**row, "id": key} for key, row in zip(numbered.ids, predictions, strict=True)]
    runs = [Run(table_from_records("The predictions", rows, range(1, len(rows) + 1), "item"))]
    tasks = tasks_to_score(runs, numbered, None)
    return {task: score_runs(runs, numbered, task, resamples=bootstrap) for task in tasks}


def metric_path(name: Literal["icm_hard", "icm_soft"]) -> str:
    """Return the path to give `evaluate.load` for this metric."""
    if name not in ("icm_hard", "icm_soft"):
        raise SixvotesError(f"There is no evaluate module {name!r}. Choose icm_hard or icm_soft.")
    return str(Path(metrics.__file__).with_name(f"{name}.py"))
