"""Out-of-fold forecasts: each training post of a run with `--folds` is forecast by the members that never saw it.

If every member has its record of seen posts (`model.seen.is_complete`), the members are run on the posts. Otherwise
the forecasts are read from the file that the run wrote when it was trained.
"""

from dataclasses import replace

from ..data_prep.corpus import Corpus
from ..data_prep.runs import Run, matched
from ..errors import SixvotesError
from ..storage.checkpoints import METRICS_FILE, OUT_OF_FOLD_FILE, read_object
from .answering import Forecasts
from .ensemble import OutsidePredictor
from .saved_model import SavedModel


def require_folds(model: SavedModel) -> None:
    """Refuse a model that cannot give `out_of_fold_forecasts`."""
    if model.seen.is_complete:
        training_sets = {record.learnt for record in model.seen_by_member}
        # A refitted member keeps its folds beside it. Otherwise folds show as members that have learnt different posts.
        has_folds = any(model.folds) or len(training_sets) > 1
    else:
        has_folds = len(model.folders) == 1 and (model.folders[0] / OUT_OF_FOLD_FILE).is_file()
    if not has_folds:
        raise SixvotesError(
            f"{model.name} has no out-of-fold forecasts. Train it with --folds, and name the whole run."
        )


def out_of_fold_forecasts(model: SavedModel, corpus: Corpus, device: str | None) -> Forecasts:
    """Return each task's forecast for the training posts in `corpus`. Call `require_folds` first."""
    if model.seen.is_complete:
        return model.predictor(device, out_of_fold=True).forecast(corpus.posts)
    return _stored_forecasts(model, corpus)


def _stored_forecasts(model: SavedModel, corpus: Corpus) -> Forecasts:
    """Read the forecasts that the run wrote. Without a record of seen posts, nothing else tells who learnt which."""
    path = model.folders[0] / OUT_OF_FOLD_FILE
    if read_object(path.with_name(METRICS_FILE)).get("decode") != "probability":
        raise SixvotesError(f"{path} holds no probabilities. Train {model.name} with --decode probability.")
    run = matched(Run(path), corpus, len(corpus))
    forecasts = OutsidePredictor(run, model.rules, tasks=model.rules).of_ids(corpus.ids)
    # The file has only shares. `likeliest_labels` makes a child task agree with its parent only if the forecast has
    # `votes`, so they are derived from the shares. Only vote heads and annotator models store a `resolution`.
    tasks_with_votes = {head["task"] for head in model.heads if "resolution" in head}
    for task in model.tasks:
        if tasks_with_votes & {task.name, task.parent}:
            forecast = forecasts[task.name]
            forecasts[task.name] = replace(forecast, votes=forecast.panel_votes(task.scheme.panel_size))
    return forecasts
