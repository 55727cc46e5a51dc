"""Write one self-contained HTML page on a model and a labelled data set, with its plots as files."""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any

from ..analysis.annotators import describe_annotators
from ..analysis.auditing import audit, audited_task, read_suites, unseen_cases
from ..data_prep.data_sets import SAMPLE_NOTICE
from ..errors import import_extra
from ..files import for_terminal
from ..inference.predictor import Predictor
from ..inference.saved_model import SavedModel
from ..metrics.resampling import RESAMPLES
from ..storage.checkpoints import LOG_FILE, read_json_file
from .flags import SEVERAL, Parser, count, named_model, writing
from .judging import posts_to_judge

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("report", __doc__)
    parser.add_model()
    parser.add_hardware(backends=False)
    parser.add_decode()
    parser.add_data("--data", "Of several splits, dev is used.")
    parser.add_annotator_groups()
    parser.add_argument("--output_dir", type=Path, default=Path("report"))
    parser.add_argument("--hatecheck", **SEVERAL, default=[], help="HateCheck's files or folder, to add an audit.")
    parser.add_argument("--errors", type=count, default=8, help="How many errors to show per task.")
    parser.add_argument("--bootstrap", type=count, default=RESAMPLES, help="Resamples for the intervals.")
    return parser.parse_args(flags)


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    import_extra("matplotlib", "analysis")

    model = named_model(arguments)
    page = arguments.output_dir / "report.html"
    json_file = arguments.output_dir / "report.json"

    # Late, so that a mistyped flag does not wait for torch and matplotlib.
    from ..analysis.report import report_text, write_report

    with writing(arguments, [page, json_file], model):
        report = _report(arguments, model)
        # An ensemble has no single training log, and a copy of a model has none at all. The page then lacks its curves.
        log = read_json_file(model.members[0] / LOG_FILE) if model.is_single else None
        write_report(report, log if isinstance(log, list) else [], page, json_file)
    if not sys.stdout.isatty():
        print(page)
        return
    print(f"\n{report_text(report)}\n")
    print(for_terminal(f"Wrote {page}, with its figures as JSON and its plots as PDF and PNG beside it."))
    print(for_terminal(f"Next, open it in a browser: {page.resolve().as_uri()}"))


def _report(arguments: argparse.Namespace, model: SavedModel) -> dict[str, Any]:
    """Return the content of report.json, from which the page is made."""
    from ..analysis.report import task_findings

    judged = posts_to_judge(arguments, [model])
    corpus = judged.corpus
    [model] = judged.models  # the same model, but set up to be scored on these posts
    predictor = model.predictor(arguments.device, out_of_fold=True)
    decode = arguments.decode or predictor.decode
    rules = model.rules_out_of_fold(corpus.posts)
    splits = [f"{split} split" for split in sorted(set(corpus.splits) - {""})]
    notes = [f"This model was trained on {SAMPLE_NOTICE}."] if model.has_any("trained_on_sample") else []
    model_name = ", ".join(_without_folders(arguments.model))
    data_name = ", ".join(_without_folders(arguments.data) + splits)
    return {
        "model": model_name,
        "data": data_name,
        "items": len(corpus),
        "decode": decode,
        "left_out": judged.left_out,
        "notes": notes + judged.notes,
        "annotators": describe_annotators(corpus),
        **_audit(model, predictor, arguments),
        "tasks": task_findings(predictor, rules, corpus, decode, arguments.errors, arguments.bootstrap),
    }


def _without_folders(paths: list[str]) -> list[str]:
    """Return the last part of each path. The page may be passed on, so it must not show the user's folders."""
    return [Path(path).resolve().name for path in paths]


def _audit(model: SavedModel, predictor: Predictor, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the report's entry `audit`. Without HateCheck's files it is None, and `audit_skipped` says why."""
    if arguments.hatecheck in ([], ["none"]):
        return {"audit": None, "audit_skipped": "Give HateCheck's files as --hatecheck, or run `sixvotes audit`."}
    task = audited_task(model, None)
    suites, notes = unseen_cases(model, read_suites(arguments.hatecheck, "--hatecheck"))
    logger.info("Running the audit.")
    return {"audit": audit(predictor, task, suites, arguments.decode) | {"notes": notes}}
