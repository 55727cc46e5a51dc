"""What follows from a run's folds: their scores, and a single model refitted on all the data."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.posts import PostSet
from ...inference.answering import Forecasts, Rules
from ...inference.backends.torch_backend import load
from ...inference.ensemble import average, merge_rules
from ...inference.saved_model import SavedModel
from ...metrics.forecast import AnnotatorTables
from ...metrics.scheme import Ints, join_rows
from ...modeling.heads import heads_by_name
from ...storage.checkpoints import METRICS_FILE, read_config, read_object
from ..run import Trained, fit_baseline, train_network
from ..run_data import RunData
from ..tracking import tracked_apart
from ..trainer_setup import create_trainer
from ..training_arguments import Settings
from ..validation import headline, validate

logger = logging.getLogger(__name__)


def merged_rules(members: Sequence[Path]) -> Rules:
    return merge_rules([SavedModel.at(member).rules for member in members])


def mean_forecasts(members: Sequence[Path], corpus: Corpus, rules: Rules, device: str) -> Forecasts:
    """Average the members' forecasts, with one member in memory at a time."""
    return average([load(member, device=device).forecast(corpus.posts) for member in members], rules)


@dataclass(frozen=True)
class OutOfFold:
    """Training items, each forecast by the members that never saw it."""

    corpus: Corpus
    folds: Ints  # of each item
    forecasts: Forecasts
    rules: Rules  # with a row of thresholds for each item: those of the members that forecast it
    notes: list[str]  # on the items that were left out

    @staticmethod
    def of(
        data: RunData, folds: Ints, members: Mapping[int, Sequence[Path]], rules: Rules, device: str
    ) -> "OutOfFold | None":
        """Forecast each fold by its `members`. What a teacher or an earlier model has learnt is out of no fold."""
        selection = data.not_inherited(data.training)
        if selection.left_out:
            logger.info(
                "Not scoring %d items that the teacher or the earlier model was trained on.", selection.left_out
            )
        if not selection.is_judged.any():
            return None
        corpus = data.training.take(selection.is_judged)
        folds = folds[selection.is_judged]
        parts = [mean_forecasts(members[fold], corpus.take(folds == fold), rules, device) for fold in np.unique(folds)]
        original_order = np.argsort(np.argsort(folds, kind="stable"))
        fold_rules = [merged_rules(members[fold]) for fold in sorted(members)]
        forecasts = {}
        item_rules = {}
        for task, rule in rules.items():
            forecasts[task] = join_rows([part[task] for part in parts]).take(original_order)
            thresholds = np.array([by_task[task].thresholds for by_task in fold_rules])
            item_rules[task] = replace(rule, thresholds=thresholds[folds])
            if (levels := forecasts[task].levels) is not None:
                # Each fold has its own annotators' tables. They are stacked, and a post has only its fold's levels.
                tables = list(filter(None, [by_task[task].tables for by_task in fold_rules]))
                item_rules[task] = replace(item_rules[task], tables=AnnotatorTables.join(tables))
                stacked = np.eye(len(tables))[folds][:, :, None] * levels[:, None, :]
                forecasts[task] = replace(forecasts[task], levels=stacked.reshape(len(levels), -1))
        return OutOfFold(corpus, folds, forecasts, item_rules, selection.notes)

    def _scores(self, rows: Ints, decode: str) -> dict[str, Any]:
        forecasts = {task: forecast.take(rows) for task, forecast in self.forecasts.items()}
        rules = {task: replace(rule, thresholds=rule.thresholds[rows]) for task, rule in self.rules.items()}
        return validate(forecasts, rules, self.corpus.take(rows), decode)

    def report(self, decode: str) -> dict[str, Any]:
        """Return the pooled scores, and each fold's main scores with their mean and sample standard deviation."""
        pooled = validate(self.forecasts, self.rules, self.corpus, decode)
        folds: list[dict[str, Any]] = []
        for fold in np.unique(self.folds).tolist():
            rows = np.flatnonzero(self.folds == fold)
            folds.append({"fold": fold + 1, "items": len(rows), **headline({"tasks": self._scores(rows, decode)})})
        main_scores = headline({"tasks": pooled})["tasks"]
        mean: dict[str, Any] = {task: {} for task in main_scores}
        std: dict[str, Any] = {task: {} for task in main_scores}
        for task, scores in main_scores.items():
            for metric in scores:
                values = [fold["tasks"][task].get(metric) for fold in folds]
                defined = [value for value in values if value is not None]
                mean[task][metric] = float(np.mean(defined)) if defined else None
                std[task][metric] = float(np.std(defined, ddof=1)) if len(defined) > 1 else None
        summary: dict[str, Any] = {"folds": folds, "mean": mean, "std": std, "pooled": main_scores}
        if self.notes:
            summary["note"] = " ".join(self.notes)
        return {"out_of_fold": pooled, "cross_validation": summary}


def refit(settings: Settings, data: RunData, members: Sequence[Path]) -> Trained:
    """Train one model on all the data but the test split and any files that --validation names.

    No post is left to choose its epoch or to calibrate it. So it takes both from the members, which fitted them on
    posts that they had not learnt.
    """
    if settings.run.validation:
        data = replace(data, scored_later=data.scored_later | PostSet.of(data.validation.posts))
    else:
        not_in_test = data.validation.take(~data.scored_later.holds(data.validation.posts))
        data = replace(data, training=Corpus.join([data.training, not_in_test]))
    data = replace(data, validation=data.training.take(np.arange(0)), hold_out_share=0)
    # An earlier release's report has no calibration, but its config does.
    reports = [read_config(member) | read_object(member / METRICS_FILE) for member in members]
    share = float(np.median([report.get("share_of_steps", 1) for report in reports]))
    logger.info("Refitting one model on all %d items.", len(data.training))
    if share < 1:
        logger.info("The folds were best after %.0f%% of their steps, so it is trained only so long.", 100 * share)
    with tracked_apart(settings, "refit") as shortened:
        arguments = shortened.trainer
        arguments.num_train_epochs = round(arguments.num_train_epochs * share, 6)
        arguments.fewest_steps *= share
        if arguments.max_steps > 0:
            arguments.max_steps = ceil(round(arguments.max_steps * share, 6))
        if settings.model.kind.is_network:
            trained = train_network(create_trainer(shortened, data), data)
        else:
            trained = fit_baseline(settings, data)
    config = trained.predictor.config
    config.calibration = _mean_calibration([report.get("calibration", {}) for report in reports], config.heads)
    return trained


def _mean_calibration(calibrations: Sequence[Mapping[str, Any]], heads: Any) -> dict[str, Any]:
    mean = {}
    for name, head in heads_by_name(heads).items():
        fits = [calibration[name] for calibration in calibrations if name in calibration]
        fits = [fit for fit in fits if len(fit["bias"]) == head.size]  # a fold may lack a group of annotators
        if fits:
            scale = float(np.exp(np.mean([np.log(fit["scale"]) for fit in fits])))
            mean[name] = {"scale": scale, "bias": np.mean([fit["bias"] for fit in fits], axis=0).tolist()}
    return mean
