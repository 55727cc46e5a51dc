"""The work of `tune`: a copy of a finished model or ensemble, with a calibration and thresholds for other posts.

The model's checkpoints, its **members**, are copied first, and only the copies change. They are recalibrated, and then
the thresholds are fitted to their new scores. Nothing is fitted on a member's answer to a post that it has learnt,
unless that is a stock phrase such as "ok", which `inference/familiarity.py` defines.

A **refitted** model, from `train --folds --refit`, has learnt all its training posts. Its **folds**, the models of its
cross-validation, answer those posts in its place. They are not saved with the tuned copy.
"""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.judging import LEARNT
from ...inference.answering import Rules, harm_scores
from ...inference.backends.torch_backend import HeadPredictor, load
from ...inference.saved_model import SavedModel
from ...metrics.decoding import default_thresholds
from ...metrics.sample import Sample
from ...metrics.scheme import Bools, Floats
from ...modeling.heads import heads_by_name
from ...publishing.card import public_recipe, write_card
from ...publishing.exporting import remake_graphs
from ...storage.checkpoints import read_config, read_kind, update_config, write_listing
from ...storage.formats import BACKENDS
from ...storage.run_folder import RunFolder
from ...storage.seen_posts import SeenPosts
from ..calibration import calibrate, calibrated_logits, corrected, fit_correction
from ..reporting import fit_thresholds_and_report
from ..thresholds import ThresholdCriteria
from .copies import copy_members, record_fitting

logger = logging.getLogger(__name__)


def _recalibrate(
    member: Path, folds: SavedModel | None, corpus: Corpus, weights: Floats, kind: str, device: str | None
) -> None:
    """Recalibrate a copied member in place. ONNX graphs hold the calibration, so they are made again.

    Args:
        member: The copy's folder.
        folds: Copies of its folds, which change too, or None if it was not refitted. Without folds, the posts that it
            has learnt are left out.
        corpus: The labelled posts.
        weights: How many posts of the traffic each post stands for, as [post].
        kind: The value of --calibration, but not `none`.
        device: Where to run the model. None lets torch choose.
    """
    predictor = load(member, device=device)
    is_learnt = SeenPosts.read(member).familiarity(corpus.posts, predictor.context_columns) == LEARNT
    unseen = corpus.take(~is_learnt)
    if folds:
        _recalibrate_with_folds(predictor, is_learnt, folds, corpus, weights, kind, device)
    elif len(unseen):
        logits, segments = predictor.segment_logits(unseen.posts)
        calibrate(predictor, logits, segments, unseen, kind, weights[~is_learnt])
    else:
        logger.warning("warning: a member has learnt all these posts, so it keeps its calibration.")
        return
    if read_kind(member).has_one_head:  # its calibration is in its weights
        predictor.save(member)
    else:
        update_config(member, {"calibration": predictor.config.calibration})
    remake_graphs(member, corpus.posts)


def _recalibrate_with_folds(
    predictor: HeadPredictor,
    is_learnt: Bools,
    folds: SavedModel,
    corpus: Corpus,
    weights: Floats,
    kind: str,
    device: str | None,
) -> None:
    """Give a refitted model and its folds one and the same correction, so that their scores stay on one scale.

    The thresholds are fitted on the folds' scores for the learnt posts, and then cut the refitted model's scores.
    A **correction** is a calibration that is applied on top of a model's present one. The folds' configs are updated on
    disk, and the `predictor`'s only in memory. `is_learnt` marks the posts that the refitted model has learnt, as
    [post]. The other arguments are as in `_recalibrate`.
    """
    posts = corpus.posts
    logits = calibrated_logits(predictor, posts)
    # For each post, the fold that knows it least: the levels of familiarity rise from UNSEEN to LEARNT. That fold's
    # logits replace the model's for a learnt post.
    by_fold = [record.familiarity(posts, predictor.context_columns) for record in folds.seen_by_member]
    stand_ins = np.argmin(by_fold, axis=0)
    for fold in np.unique(stand_ins[is_learnt]):
        rows = np.flatnonzero(is_learnt & (stand_ins == fold))
        stand_in = load(folds.members[fold], device=device)
        for name, values in calibrated_logits(stand_in, corpus.take(rows).posts).items():
            if name in logits and values.shape[1] == logits[name].shape[1]:  # a fold may lack a group of annotators
                logits[name][rows] = values
    correction = fit_correction(predictor, logits, corpus, kind, weights)
    config = predictor.config
    config.calibration = corrected(config.calibration, correction, heads_by_name(config.heads))
    for folder in folds.members:
        settings = read_config(folder)  # `folds.configs` would keep the old calibration in its cache
        calibration = corrected(settings.get("calibration", {}), correction, heads_by_name(settings["heads"]))
        update_config(folder, {"calibration": calibration})


def _recalibrated(
    copy: SavedModel, corpus: Corpus, weights: Floats, kind: str, device: str | None, for_folds: Path
) -> SavedModel:
    """Recalibrate a copy's members in place, and return it as it is then.

    Any folds still lie in the original model's folder, which must not change. So they are copied to the temporary
    folder `for_folds`. The other arguments are as in `_recalibrate`.
    """
    new_folds = []
    for member, folds in zip(copy.members, copy.folds, strict=True):
        if folds:
            folds = replace(folds, members=tuple(copy_members(folds, for_folds / member.name)))
        _recalibrate(member, folds, corpus, weights, kind, device)
        new_folds.append(folds)
    return replace(copy, folds=tuple(new_folds))


def _with_untuned_thresholds(model: SavedModel, corpus: Corpus) -> Rules:
    """Return the rules with the usual thresholds for the recalibrated tasks, since tuned ones fit the old scores."""
    rules = dict(model.rules)
    for name in rules.keys() & corpus.gold.keys():
        answering = [index for index, config in enumerate(model.configs) if name in config["thresholds"]]
        by_member = []
        for index in answering:
            predicts_shares = public_recipe(model.members[index]).get("heads") != "hard"
            by_member.append(default_thresholds(rules[name].task.scheme, predicts_shares))
        weights = np.take(model.decisions["weights"][name], answering) if model.is_blend else None
        rules[name] = replace(rules[name], thresholds=np.average(by_member, axis=0, weights=weights))
    return rules


def _has_drawn(model: SavedModel, corpus: Corpus, sample: Sample, device: str | None) -> bool:
    """Tell whether `review` drew the sample with this model, which shows in its scores following the strata."""
    forecasts = model.predictor(device, out_of_fold=True).forecast(corpus.posts)
    return any(sample.follows(harm_scores(forecasts[task.name], task)) for task in model.tasks)


def retune(
    model: SavedModel,
    folder: RunFolder,
    corpus: Corpus,
    sample: Sample | None,
    criteria: ThresholdCriteria,
    required: list[str],
    calibration: str,
    device: str | None,
    extra: dict[str, Any],
) -> dict[str, Any]:
    """Save a tuned copy of the model, and return its validation report.

    Args:
        model: The model to copy.
        folder: The claimed --output_dir.
        corpus: The labelled posts to fit on.
        sample: How `review --sample` drew those posts, or None if all had the same chance.
        criteria: What to fit the thresholds and the review bands for.
        required: The tasks whose goal must be met. A missed goal of any other task only brings a warning.
        calibration: The value of --calibration. With `none`, the model keeps its calibration.
        device: Where to run the model. None lets the back end choose.
        extra: Further entries of the report.
    """
    for name, goal in criteria.goals.items():
        task = model.rules[name].task
        if goal.review_budget or task.scheme.binary:
            task.require_harm("The target that this model was tuned for")
    recalibrates = calibration != "none"
    if sample and recalibrates:  # asked now, since a new calibration may reorder some posts
        sample = replace(sample, is_own=_has_drawn(model, corpus, sample, device))
    sample = sample or Sample.even(len(corpus))
    with folder.saving() as scratch, TemporaryDirectory(ignore_cleanup_errors=True) as for_folds:
        members = copy_members(model, scratch)
        tuned_on = f"{corpus.fingerprint()} {calibration} {criteria.stored()}"
        for member in members:
            # No other decoding uses thresholds.
            update_config(member, {"decoding": "probability", "tuned_on": tuned_on})
        # An ensemble keeps what was fitted for it, such as a blend's weights. Its back end is recorded anew below.
        listing = {key: value for key, value in model.decisions.items() if key != "tuned_backend"}
        copy = replace(model, folders=(scratch,), members=tuple(members), decisions=listing)
        if recalibrates:
            copy = _recalibrated(copy, corpus, sample.weights, calibration, device, Path(for_folds))
        forecasts = copy.predictor(device, out_of_fold=True).forecast(corpus.posts)
        rules = _with_untuned_thresholds(copy, corpus) if recalibrates else copy.rules
        decisions, report = fit_thresholds_and_report(
            scratch,
            forecasts,
            rules,
            corpus,
            criteria,
            required=required,
            fitted=["calibration"] if recalibrates else [],
            extra=extra,
            sample=sample,
            backend=BACKENDS[model.backend].scores_of,
        )
        record_fitting(members, corpus)
        if model.is_single:
            update_config(scratch, decisions)
        else:
            write_listing(scratch, members, model.parts, listing | decisions)
    write_card(folder.path, made_from=[model])
    return report
