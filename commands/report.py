"""Write one self-contained HTML page on a model and a labelled data set, with its plots as files."""

import argparse
import logging
from pathlib import Path
from typing import Any

from ..analysis.annotators import describe_annotators
from ..analysis.audit.rates import audit, audited_task
from ..analysis.report.page import FIGURES, PAGE, write_report
from ..analysis.scoring import RESAMPLES
from ..data_prep.catalog.data_sets import SAMPLE_NOTICE
from ..data_prep.catalog.hatecheck import read_suites
from ..data_prep.loading import read_corpus
from ..errors import SixvotesError, require
from ..files import refuse_to_overwrite
from ..inference.checkpoints import LOG_FILE, read_config, read_json_file
from ..inference.loading import find_for_backend, load_folders, read_rules, with_context_of
from ..inference.predictor import Predictor
from .flags import Parser, count, read_options

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    parser = Parser("report", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware(backends=False)
    parser.add_decode(None)
    parser.add_data("--data", "Of several splits, dev is used.")
    parser.add_groups()
    parser.add_argument("--output_dir", type=Path, default=Path("report"))
    parser.add_argument(
        "--hatecheck", nargs="+", action="extend", default=[], help="Its files or folder, or `none`. Default: download."
    )
    parser.add_argument("--errors", type=count, default=8, help="How many errors to show per task.")
    parser.add_argument("--bootstrap", type=count, default=RESAMPLES, help="Resamples for the intervals.")
    arguments = parser.parse_args(flags)
    for name in (PAGE, FIGURES):
        refuse_to_overwrite(arguments.output_dir / name, arguments.overwrite)
    require("matplotlib", "analysis")

    from ..analysis.report.findings import items_to_report, task_findings

    folders = find_for_backend(arguments.model, "torch", arguments.revision)
    tasks = [rule.task for rule in read_rules(folders).values()]
    options = with_context_of(folders, read_options(arguments))
    corpus = read_corpus(arguments.data, options, like=tasks, annotator_groups=arguments.annotator_groups)
    corpus.require_groups(arguments.annotator_groups)
    corpus = items_to_report(corpus, tasks, arguments.split)
    predictor = load_folders(folders, "torch", arguments.device)
    decode = arguments.decode or predictor.decode
    splits = set(corpus.splits) - {""}
    notes = [f"This model was trained on {SAMPLE_NOTICE}."] * any(
        read_config(f).get("trained_on_sample") for f in folders
    )
    notes += ["If the model was trained, chosen or calibrated on this split, its scores here are optimistic."] * (
        splits != {"test"}
    )
    report = {
        "model": ", ".join(Path(name).resolve().name for name in arguments.model),
        "data": ", ".join([*(Path(name).resolve().name for name in arguments.data), *(f"{s} split" for s in splits)]),
        "items": len(corpus),
        "decode": decode,
        "notes": notes,
        "annotators": describe_annotators(corpus),
        **_audit(predictor, arguments),
        "tasks": task_findings(predictor, corpus, decode, arguments.errors, arguments.bootstrap),
    }
    log = read_json_file(folders[0] / LOG_FILE) if len(folders) == 1 else None
    print(write_report(report, log if isinstance(log, list) else [], arguments.output_dir))


def _audit(predictor: Predictor, arguments: argparse.Namespace) -> dict[str, Any]:
    """A report is still worth having offline, so only an audit that was asked for by path must succeed."""
    if arguments.hatecheck == ["none"]:
        return {"audit": None, "audit_skipped": "It was switched off."}
    try:
        task, suites = audited_task(predictor, None), read_suites(arguments.hatecheck, "--hatecheck")
    except SixvotesError as error:
        if arguments.hatecheck:
            raise
        logger.warning("warning: the report has no audit. %s", error)
        return {"audit": None, "audit_skipped": str(error)}
    return {"audit": audit(predictor, task, suites, arguments.decode)}
