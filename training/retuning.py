"""A copy of a finished model or ensemble, with a calibration and thresholds for other posts."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data_prep.corpus import Corpus
from ..inference.answering import harm_scores
from ..inference.backends.torch_backend import load
from ..inference.checkpoints import read_kind, update_config, write_listing
from ..inference.saved_model import SavedModel, SeenPosts
from ..metrics.sample import Sample
from ..publishing.card import write_card
from ..publishing.exporting import remake_graphs
from ..publishing.run_folder import RunFolder
from .copies import copy_members, record_fitting
from .tuning.calibration import calibrate
from .tuning.decisions import Aims, decide_and_report

logger = logging.getLogger(__name__)


def _recalibrate(member: Path, corpus: Corpus, kind: str, device: str | None) -> None:
    """Calibrate a member on the posts that it has not learnt. ONNX graphs hold the calibration, so are made again."""
    predictor = load(member, device=device)
    unseen = corpus.take(~SeenPosts.read(member).learnt.holds(corpus.posts, predictor.context_columns))
    if not len(unseen):
        logger.warning("warning: the model has learnt all these posts, so it keeps its calibration.")
        return
    logits, segments = predictor.segment_logits(unseen.posts)
    calibrate(predictor, logits, segments, unseen, kind)
    if read_kind(member).has_one_head:  # its calibration is in its weights
        predictor.save(member)
    else:
        update_config(member, {"calibration": predictor.config.calibration})
    remake_graphs(member, corpus.posts)


def _drew(model: SavedModel, corpus: Corpus, sample: Sample, device: str | None) -> bool:
    forecasts = model.predictor(device).forecast(corpus.posts)
    return any(sample.follows(harm_scores(forecasts[task.name], task)) for task in model.tasks)


def retune(
    model: SavedModel,
    folder: RunFolder,
    corpus: Corpus,
    sample: Sample | None,
    aims: Aims,
    required: list[str],
    calibration: str,
    device: str | None,
    extra: dict[str, Any],
) -> dict[str, Any]:
    """Save a tuned copy of the model, and return the report. The goals of the `required` tasks must be met."""
    for name, goal in aims.goals.items():
        if goal.review_budget or model.rules[name].task.scheme.binary:
            model.rules[name].task.require_harm("The target that this model was tuned for")
    fitted = ["calibration"] if calibration != "none" else []
    for_calibration = corpus
    if sample and fitted:
        # Sampling by a model's own scores leaves the labels at each score as they are. Sampling by others' does not.
        sample = replace(sample, is_own=_drew(model, corpus, sample, device))
        for_calibration = corpus if sample.is_own else corpus.take(sample.even_part())
    with folder.saving() as scratch:
        members = copy_members(model, scratch)
        for member in members:
            tuned_on = f"{corpus.fingerprint()} {calibration} {aims.stored()}"
            update_config(member, {"decoding": "probability", "tuned_on": tuned_on})  # only it has thresholds
            if fitted:
                _recalibrate(member, for_calibration, calibration, device)
        copy = replace(model, folders=(scratch,), members=tuple(members))
        forecasts = copy.predictor(device, out_of_fold=True).forecast(corpus.posts)
        decisions, report = decide_and_report(
            scratch, forecasts, copy.rules, corpus, aims, required=required, fitted=fitted, extra=extra, sample=sample
        )
        record_fitting(members, corpus)
        if model.is_single:
            update_config(scratch, decisions)
        else:
            write_listing(scratch, members, model.parts, {**model.decisions, **decisions})
    write_card(folder.path, made_from=[model])
    return report
