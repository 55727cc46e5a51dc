"""A copy of a finished model or ensemble, with a calibration and thresholds for other posts."""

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
from ...metrics.scheme import Floats
from ...modeling.heads import heads_by_name
from ...publishing.card import public_recipe, write_card
from ...publishing.exporting import remake_graphs
from ...storage.checkpoints import read_kind, update_config, write_listing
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
    """Calibrate a member on the posts that it has not learnt, or that its `folds` can answer in its place.

    ONNX graphs hold the calibration, so they are made again.
    """
    predictor = load(member, device=device)
    is_unseen = SeenPosts.read(member).familiarity(corpus.posts, predictor.context_columns) < LEARNT
    unseen = corpus.take(is_unseen)
    if folds:
        _recalibrate_with_folds(predictor, member, folds, corpus, weights, kind, device)
    elif len(unseen):
        logits, segments = predictor.segment_logits(unseen.posts)
        calibrate(predictor, logits, segments, unseen, kind, weights[is_unseen])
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
    member: Path,
    folds: SavedModel,
    corpus: Corpus,
    weights: Floats,
    kind: str,
    device: str | None,
) -> None:
    """Give a refitted model and its folds one and the same correction, so that their scores stay on one scale.

    The thresholds are fitted on the folds' scores for the learnt posts, and then cut the refitted model's scores.
    """
    posts = corpus.posts
    columns = predictor.context_columns
    logits = calibrated_logits(predictor, posts)
    is_learnt = SeenPosts.read(member).familiarity(posts, columns) == LEARNT
    stand_ins = np.argmin([record.familiarity(posts, columns) for record in folds.seen_by_member], axis=0)
    for fold in np.unique(stand_ins[is_learnt]):
        rows = np.flatnonzero(is_learnt & (stand_ins == fold))
        stand_in = load(folds.members[fold], device=device)
        for name, values in calibrated_logits(stand_in, corpus.take(rows).posts).items():
            if name in logits and values.shape[1] == logits[name].shape[1]:  # a fold may lack a group of annotators
                logits[name][rows] = values
    correction = fit_correction(predictor, logits, corpus, kind, weights)
    config = predictor.config
    config.calibration = corrected(config.calibration, correction, heads_by_name(config.heads))
    for folder, settings in zip(folds.members, folds.configs, strict=True):
        calibration = corrected(settings.get("calibration", {}), correction, heads_by_name(settings["heads"]))
        update_config(folder, {"calibration": calibration})


def _recalibrated(
    copy: SavedModel, corpus: Corpus, weights: Floats, kind: str, device: str | None, for_folds: Path
) -> SavedModel:
    """Recalibrate a copy's members in place, and return it as it is then. Any folds are first copied to `for_folds`."""
    new_folds = []
    for number, (member, folds) in enumerate(zip(copy.members, copy.folds, strict=True)):
        if folds:
            folds = replace(folds, members=tuple(copy_members(folds, for_folds / str(number))))
        _recalibrate(member, folds, corpus, weights, kind, device)
        new_folds.append(folds and replace(folds))  # a new object, which has not read the old configs
    return replace(copy, folds=tuple(new_folds))


def _with_untuned_thresholds(model: SavedModel, corpus: Corpus) -> Rules:
    """Return the rules with the usual thresholds for the recalibrated tasks, since tuned ones fit the old scores."""
    rules = dict(model.rules)
    for name in rules.keys() & corpus.gold.keys():
        places = [place for place, config in enumerate(model.configs) if name in config["thresholds"]]
        by_member = []
        for place in places:
            predicts_shares = public_recipe(model.members[place]).get("heads") != "hard"
            by_member.append(default_thresholds(rules[name].task.scheme, predicts_shares))
        weights = np.take(model.decisions["weights"][name], places) if model.is_blend else None
        rules[name] = replace(rules[name], thresholds=np.average(by_member, axis=0, weights=weights))
    return rules


def _drew(model: SavedModel, corpus: Corpus, sample: Sample, device: str | None) -> bool:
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
    """Save a tuned copy of the model, and return the report. The goals of the `required` tasks must be met."""
    for name, goal in criteria.goals.items():
        if goal.review_budget or model.rules[name].task.scheme.binary:
            model.rules[name].task.require_harm("The target that this model was tuned for")
    fitted = ["calibration"] if calibration != "none" else []
    if sample and fitted:  # asked now, since a new calibration may reorder some posts
        sample = replace(sample, is_own=_drew(model, corpus, sample, device))
    sample = sample or Sample.even(len(corpus))
    with folder.saving() as scratch, TemporaryDirectory(ignore_cleanup_errors=True) as for_folds:
        members = copy_members(model, scratch)
        for member in members:
            tuned_on = f"{corpus.fingerprint()} {calibration} {criteria.stored()}"
            update_config(member, {"decoding": "probability", "tuned_on": tuned_on})  # only it has thresholds
        listing = {key: value for key, value in model.decisions.items() if key != "tuned_backend"}
        copy = replace(model, folders=(scratch,), members=tuple(members), decisions=listing)
        if fitted:
            copy = _recalibrated(copy, corpus, sample.weights, calibration, device, Path(for_folds))
        forecasts = copy.predictor(device, out_of_fold=True).forecast(corpus.posts)
        rules = _with_untuned_thresholds(copy, corpus) if fitted else copy.rules
        decisions, report = fit_thresholds_and_report(
            scratch,
            forecasts,
            rules,
            corpus,
            criteria,
            required=required,
            fitted=fitted,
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
