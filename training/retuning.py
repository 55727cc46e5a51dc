"""A copy of a finished model or ensemble, with a calibration and thresholds for other posts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data_prep.corpus import Corpus
from ..files import write_json
from ..inference.backends.torch_backend import load
from ..inference.checkpoints import (
    ENSEMBLE_FILE,
    ONNX_FILES,
    Members,
    ensemble_listing,
    members_of,
    read_kind,
    read_object,
)
from ..inference.ensemble import with_operating_point
from ..inference.loading import load_folders
from ..modeling.heads import heads_by_name
from ..publishing.onnx_graph import export_onnx
from .output_folder import copy_members, publishing, write_card
from .tuning.calibration import fit_calibration
from .tuning.targets import Target, band_figures, meet
from .tuning.validation import write_validation

CHECKED_POSTS = 64


def _store(folder: Path, settings: Mapping[str, Any]) -> None:
    config = read_object(folder / "config.json")
    config.get("sixvotes", config).update(settings)
    write_json(folder / "config.json", config)


def _recalibrate(folder: Path, corpus: Corpus, with_bias: bool, device: str | None) -> None:
    """A graph holds its calibration, so it is made again."""
    predictor = load(folder, device=device)
    config = predictor.config
    heads, logits = heads_by_name(config.heads), predictor.head_logits(corpus.posts)
    learnt = [name for name, head in heads.items() if head.output == "scores" and corpus.gold[head.task].voters.any()]
    fitted = fit_calibration(logits, heads, corpus, with_bias)
    config.calibration |= {name: own for name, own in fitted.items() if name in learnt}
    if read_kind(folder).has_one_head:  # its calibration is in its weights
        predictor.save(folder)
    else:
        _store(folder, {"calibration": config.calibration})
    graphs = [backend for backend, file in ONNX_FILES.items() if (folder / file).exists()]
    for path in folder.glob("onnx/*"):
        path.unlink()
    for backend in graphs:
        export_onnx(folder, backend == "onnx-int8", corpus.posts[:CHECKED_POSTS])


def retune(
    source: Members, folder: Path, corpus: Corpus, target: Target, calibration: str, backend: str, device: str | None
) -> dict[str, Any]:
    """`corpus` has a gold for every task, which may be empty. Returns the validation report."""
    is_single = len(source) == 1 and not source.fitted
    with publishing(folder) as scratch:
        members = copy_members(source, scratch, is_single)
        for member in members:
            # No other decoding has thresholds.
            _store(
                member, {"decoding": "probability", "tuned_on": f"{corpus.fingerprint()} {calibration} {target.aims}"}
            )
            if calibration != "none":
                _recalibrate(member, corpus, calibration == "vector", device)
        if not is_single:
            write_json(scratch / ENSEMBLE_FILE, ensemble_listing(members, source.fitted))
        copied = members_of(scratch)
        copied.outside = source.outside
        predictor = load_folders(copied, backend, device)
        labelled = [name for name in predictor.rules if corpus.gold[name].voters.any()]
        forecasts = predictor.forecast(corpus.posts)
        fitted = meet(target, forecasts, predictor.rules, corpus)
        if is_single:
            _store(scratch, fitted)
        else:
            write_json(scratch / ENSEMBLE_FILE, ensemble_listing(members, {**source.fitted, **fitted}))
        rules = with_operating_point(predictor.rules, fitted)
        extra = {
            "note": "The model was tuned on these same items, so the figures are optimistic.",
            "fitted_on_validation": ["calibration"] * (calibration != "none") + ["thresholds"],
            "thresholds": fitted["thresholds"],
            "bands": band_figures(forecasts, rules, corpus),
        }
        scored = {name: forecasts[name] for name in labelled}
        report = write_validation(scratch, scored, rules, corpus, "probability", extra)
    write_card(folder)
    return report
