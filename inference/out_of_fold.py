"""What a run with folds forecasts for its own training items, each by the members that never saw it."""

from dataclasses import replace

from ..data_prep.corpus import Corpus
from ..data_prep.runs import Run, matched
from ..errors import SixvotesError
from ..storage.checkpoints import METRICS_FILE, OUT_OF_FOLD_FILE, read_object
from .answering import Forecasts
from .ensemble import OutsidePredictor
from .saved_model import SavedModel


def require_folds(model: SavedModel) -> None:
    has_file = len(model.folders) == 1 and (model.folders[0] / OUT_OF_FOLD_FILE).is_file()
    has_folds = any(model.folds) or len({record.learnt for record in model.seen_by_member}) > 1
    if not (has_folds if model.seen.is_complete else has_file):
        raise SixvotesError(
            f"{model.name} has no out-of-fold forecasts. Train it with --folds, and name the whole run."
        )


def out_of_fold_forecasts(model: SavedModel, corpus: Corpus, device: str | None) -> Forecasts:
    """Forecast the training items. For a run without a record of its posts, read the forecasts that it wrote."""
    if model.seen.is_complete:
        return model.predictor(device, out_of_fold=True).forecast(corpus.posts)
    path, rules = model.folders[0] / OUT_OF_FOLD_FILE, model.rules
    if read_object(path.with_name(METRICS_FILE)).get("decode") != "probability":
        raise SixvotesError(f"{path} holds no probabilities. Train {model.name} with --decode probability.")
    forecasts = OutsidePredictor(matched(Run(path), corpus, len(corpus)), rules, list(rules)).of_ids(corpus.ids)
    # The file has only shares. What matters of a vote head here is that a parent is decided before its children.
    voting = {head["task"] for config in model.configs for head in config["heads"] if "resolution" in head}
    for task, forecast in forecasts.items():
        if voting & {task, rules[task].task.parent}:
            forecasts[task] = replace(forecast, votes=forecast.panel_votes(rules[task].task.scheme.panel_size))
    return forecasts
