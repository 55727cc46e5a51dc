"""What follows from a run's folds: their scores, and a single model refitted on all the data.

A **member** is the folder of a finished model that `ensembles.py` trained with one fold set aside. With --seeds, a fold
has several. An item's forecast is **out of fold** if it comes only from the members that set the item aside.
"""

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
from ...metrics.resampling import mean_and_std
from ...metrics.scheme import Ints, join_rows
from ...modeling.heads import heads_by_name
from ...storage.checkpoints import METRICS_FILE, read_config, read_object
from ...storage.migrations import fitted_calibration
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
    folds: Ints  # [items]: each item's fold, counted from 0
    forecasts: Forecasts
    rules: Rules  # their thresholds are [items, classes]: for each item, those of the members that forecast it
    notes: list[str]  # on the items that were left out

    @staticmethod
    def of(
        data: RunData, folds: Ints, members: Mapping[int, Sequence[Path]], rules: Rules, device: str
    ) -> "OutOfFold | None":
        """Forecast each fold with the members that set it aside.

        An item that a teacher or a continued model has learnt is known to every member, so it is left out.

        Args:
            data: The run's data, with all folds among its training items.
            folds: Each training item's fold, as [items].
            members: The members' folders, by the fold that they set aside. It has every fold, in order from 0.
            rules: The rules of all members, merged fold by fold in the order of `members`.
            device: Where to run the members.

        Returns:
            The forecasts, in the items' order, or None if every item is left out.
        """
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
        # The joined parts have the items fold by fold. The inverse of that order restores the corpus's.
        original_order = np.argsort(np.argsort(folds, kind="stable"))
        fold_rules = list(map(merged_rules, members.values()))
        forecasts = {}
        item_rules = {}
        for task, rule in rules.items():
            forecasts[task] = join_rows([part[task] for part in parts]).take(original_order)
            thresholds = np.array([by_task[task].thresholds for by_task in fold_rules])  # [folds, classes]
            item_rules[task] = replace(rule, thresholds=thresholds[folds])
            if (levels := forecasts[task].levels) is not None:
                # Under the annotator model, a hidden level means something only with its own member's table. The merged
                # rule has the tables of all members in order, so an item gets the chance 0 for other folds' levels.
                is_own_fold = np.eye(len(members))[folds]  # [items, folds]
                stacked = is_own_fold[:, :, None] * levels[:, None, :]  # [items, folds, levels]
                forecasts[task] = replace(forecasts[task], levels=stacked.reshape(len(levels), -1))
        return OutOfFold(corpus, folds, forecasts, item_rules, selection.notes)

    def _scores(self, rows: Ints, decode: str) -> dict[str, Any]:
        """Score the items in these rows, and return the metrics by task."""
        forecasts = {task: forecast.take(rows) for task, forecast in self.forecasts.items()}
        rules = {task: replace(rule, thresholds=rule.thresholds[rows]) for task, rule in self.rules.items()}
        return validate(forecasts, rules, self.corpus.take(rows), decode)

    def report(self, decode: str) -> dict[str, Any]:
        """Return the entries that cross-validation adds to a run's report.

        `out_of_fold` has all scores of the pooled items, by task. `cross_validation` has only the main scores: those
        of each of the `folds`, their `mean` and sample standard deviation `std`, and the `pooled` ones.
        """
        pooled = validate(self.forecasts, self.rules, self.corpus, decode)
        folds: list[dict[str, Any]] = []
        for fold in np.unique(self.folds).tolist():
            rows = np.flatnonzero(self.folds == fold)
            folds.append({"fold": fold + 1, "items": len(rows), **headline({"tasks": self._scores(rows, decode)})})
        main_scores = headline({"tasks": pooled})["tasks"]
        mean: dict[str, Any] = {}  # by task, and then by metric
        std: dict[str, Any] = {}
        for task, scores in main_scores.items():
            mean[task] = {}
            std[task] = {}
            for metric in scores:
                values = [fold["tasks"][task].get(metric) for fold in folds]
                mean[task][metric], std[task][metric] = mean_and_std(values)
        summary: dict[str, Any] = {"folds": folds, "mean": mean, "std": std, "pooled": main_scores}
        if self.notes:
            summary["note"] = " ".join(self.notes)
        return {"out_of_fold": pooled, "cross_validation": summary}


def refit(settings: Settings, data: RunData, members: Sequence[Path]) -> Trained:
    """Train one model on all the data but the test split and any files that --validation names.

    No post is left to choose its length of training or to calibrate it. So it takes both from the `members`, which
    fitted them on posts that they had not learnt. The caller sets its thresholds, and saves it.
    """
    if settings.run.validation:  # it names files; under a share or `none`, `data.validation` is empty
        data = replace(data, scored_later=data.scored_later | PostSet.of(data.validation.posts))
    else:  # `data.validation` is the dev split of --data
        not_in_test = data.validation.take(~data.scored_later.holds(data.validation.posts))
        data = replace(data, training=Corpus.join([data.training, not_in_test]))
    data = replace(data, validation=data.training.take(np.arange(0)), hold_out_share=0)
    shares = []  # of each member's planned steps, up to the model that it kept
    calibrations = []
    for member in members:
        report = read_object(member / METRICS_FILE)  # empty if the member had no validation posts
        shares.append(report.get("share_of_steps", 1))
        calibrations.append(fitted_calibration(report, read_config(member)))
    share = float(np.median(shares))
    logger.info("Refitting one model on all %d items.", len(data.training))
    if share < 1:
        logger.info("The folds were best after %.0f%% of their steps, so it is trained only so long.", 100 * share)
    with tracked_apart(settings, "refit") as shortened:
        arguments = shortened.trainer
        # Rounded, so that an error in the last digit of a product does not add a step.
        arguments.num_train_epochs = round(arguments.num_train_epochs * share, 6)
        arguments.fewest_steps *= share  # or else a small run would be lengthened again
        if arguments.max_steps > 0:
            arguments.max_steps = ceil(round(arguments.max_steps * share, 6))
        if settings.model.kind.is_network:
            trained = train_network(create_trainer(shortened, data), data)
        else:
            trained = fit_baseline(settings, data)
    config = trained.predictor.config
    config.calibration = _mean_calibration(calibrations, config.heads)
    return trained


def _mean_calibration(calibrations: Sequence[Mapping[str, Any]], heads: list[dict[str, Any]]) -> dict[str, Any]:
    """Return, for each of a config's `heads` that any member calibrated, the geometric mean scale and the mean bias."""
    mean = {}
    for name, head in heads_by_name(heads).items():
        fits = [calibration[name] for calibration in calibrations if name in calibration]
        fits = [fit for fit in fits if len(fit["bias"]) == head.size]  # a fold may lack a group of annotators
        if fits:
            scale = float(np.exp(np.mean([np.log(fit["scale"]) for fit in fits])))
            mean[name] = {"scale": scale, "bias": np.mean([fit["bias"] for fit in fits], axis=0).tolist()}
    return mean
