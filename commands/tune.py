"""Recalibrate a model on new labelled posts, and set its thresholds for F1, a precision, a recall or a budget."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..analysis.terminal import table
from ..analysis.traffic import language_text, traffic_text
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..files import to_json
from ..inference.saved_model import SavedModel
from ..storage.checkpoints import DOWNLOADS_FOR_A_COPY, find_folder
from ..storage.formats import SAFETENSORS
from ..storage.run_folder import RunFolder
from ..training.arguments import CALIBRATIONS
from .fitting import posts_to_fit_on
from .flags import Parser, input_files, named_model, print_how_to_predict, share


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("tune", __doc__)
    parser.add_model()
    parser.add_hardware()
    parser.add_outside()
    parser.add_data("--data", "Labelled random posts, or lists from `review --sample`. Of several splits, dev is used.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets a tuned copy of the model.")
    parser.add_argument(
        "--calibration",
        choices=CALIBRATIONS,
        default="vector",
        help="Default: vector, which also follows how common each label is in your posts. `none` keeps the old one.",
    )
    parser.add_argument("--task", help="The one that a precision, a recall or a budget is for. Default: the first.")
    aim = parser.add_mutually_exclusive_group()
    aim.add_argument("--tune_thresholds", choices=("none", "f1"), help="For macro-F1, in every task.")
    aim.add_argument("--target_precision", type=share, help="The share of the flags that must be right.")
    aim.add_argument("--target_recall", type=share, help="The share of the YES posts that must be flagged.")
    parser.add_argument("--confidence", type=share, help="That the target is met on as many new posts. Default: 0.9.")
    parser.add_argument(
        "--review_budget",
        type=share,
        help="The share of the posts that people can look at. Only with --target_precision is any removed.",
    )
    parser.add_json()
    arguments = parser.parse_args(flags)
    if arguments.confidence and not (arguments.target_precision or arguments.target_recall):
        parser.error("--confidence goes with --target_precision or --target_recall")
    if arguments.review_budget and arguments.target_recall:
        parser.error("a --review_budget cannot also promise a --target_recall")
    return arguments


def _require_tunable(arguments: argparse.Namespace, task: Task) -> None:
    """Refuse a budget or a target that no threshold of this task can serve.

    A budget, and a target in a YES / NO task, need to know which label is harmless. In any other task a target needs
    a threshold for each label, which only a multi-label task without a parent has.
    """
    has_target = arguments.target_precision or arguments.target_recall
    if arguments.review_budget:
        task.require_harm("--review_budget")
    elif has_target and task.scheme.binary:
        task.require_harm("A target for precision or recall")
    elif has_target and (task.parent or not task.multi_label):
        raise SixvotesError(
            f"No threshold decides a label of {task.name} alone. Choose a YES / NO --task, or add --review_budget."
        )


def _require_weights(model: SavedModel) -> None:
    """Refuse a model without torch weights. `retune` loads a copy, so its own error would name a temporary folder."""
    for member in model.members:
        if not any(member.glob(SAFETENSORS)):
            raise SixvotesError(
                f"{member} has no .safetensors file, and `tune` needs those weights to recalibrate. Tune the whole "
                "model, or set only the thresholds of an ONNX graph, with its --backend and --calibration none."
            )


def _bands_table(bands: Mapping[str, Mapping[str, Any]]) -> str:
    """Tabulate each action that a post can get, and which share of all harmful posts gets it.

    A band is the range of scores that leads to one action: allow, review or remove. `bands` has for each action its
    `from_score`, which is above 1 if no post can reach it, its `share_of_posts`, and the `share_flagged_by_people`
    among those posts, which is None if there are none.
    """
    harm = {}  # by action, the share of all posts that get it and are harmful
    for action, band in bands.items():
        harm[action] = band["share_of_posts"] * (band["share_flagged_by_people"] or 0)
    all_harm = sum(harm.values()) or 1
    rows = []
    for action, band in bands.items():
        if band["from_score"] <= 1:
            figures = [band["from_score"], band["share_of_posts"], band["share_flagged_by_people"]]
            rows.append([action, *figures, harm[action] / all_harm])
    return table(rows, ["action", "from a score of", "share of the posts", "of those, harmful", "of all harmful posts"])


def _report_text(report: Mapping[str, Any], task: Task, is_weighted: bool) -> str:
    """Return the tables on one task, from the report of `training.reporting.fit_thresholds_and_report`.

    The report's `traffic` has estimates of precision and recall on all of a site's posts, for the tasks whose harmless
    label is known. `is_weighted` says that the posts are a sample from `review`.
    """
    per_class = report["tasks"][task.name]["per_class"]
    traffic = report["traffic"].get(task.name)
    thresholds = dict(zip(per_class, report["thresholds"][task.name], strict=True))
    # The scores of each label leave out the posts with tied votes, which the estimates for the traffic count. Two
    # different figures for one thing would confuse, so where the estimates suffice, only the thresholds are added.
    if traffic and (is_weighted or task.scheme.binary):
        parts = [table(thresholds.items(), [task.name, "threshold"])]
    else:
        rows = [[label, thresholds[label], *scores.values()] for label, scores in per_class.items()]
        parts = [table(rows, [task.name, "threshold", "precision", "recall", "f1", "support"])]
    if traffic:
        parts.append(traffic_text(traffic))
    if bands := report["bands"].get(task.name):
        parts.append(_bands_table(bands))
        if bands["remove"]["from_score"] > 1:
            parts.append("No post is removed, since that needs a --target_precision which these posts support.")
    if traffic and "per_language" in traffic:
        parts.append(language_text(traffic))
    return "\n\n".join([*parts, report.get("note", "")]).rstrip()


def run(flags: list[str]) -> None:
    """Write a tuned copy of the model. `fitting.py` chooses the posts, and `retune` fits and saves the copy."""
    arguments = _parse(flags)
    # From the Hub, `named_model` would fetch only one back end's files, but the copy needs those of all.
    for name in arguments.model:
        find_folder(name, arguments.revision, DOWNLOADS_FOR_A_COPY)
    model = named_model(arguments)
    task = model.task_named(arguments.task)
    _require_tunable(arguments, task)
    if arguments.calibration != "none" or model.backend == "torch":  # a calibration is always fitted with torch
        _require_weights(model)

    with RunFolder.claimed(arguments.output_dir, input_files(arguments, model)) as folder:
        folder.require_room_for_a_copy(arguments.overwrite)
        judged = posts_to_fit_on(arguments, model, task)

        # Late, so that a fault in the flags or the data does not wait for torch.
        from ..training.thresholds import CONFIDENCE, Goal, ThresholdCriteria
        from ..training.workflows.retuning import retune

        confidence = arguments.confidence or CONFIDENCE
        goal = Goal(arguments.target_precision, arguments.target_recall, confidence, arguments.review_budget)
        goals = {} if goal == Goal() else {task.name: goal}  # `Goal()` has neither a target nor a budget
        criteria = ThresholdCriteria(arguments.tune_thresholds == "f1", goals)
        # What the model was tuned for before is met again, unless the flags replace it. So an unset --tune_thresholds
        # repeats an earlier `f1`, and `none` drops it.
        earlier = ThresholdCriteria.from_stored(model.aims)
        earlier = replace(earlier, f1=earlier.f1 and arguments.tune_thresholds != "none")
        report = retune(
            judged.models[0],
            folder,
            judged.corpus,
            judged.sample,
            criteria=criteria.merged_with(earlier),
            required=list(goals),  # a new goal that is missed is an error, and an earlier one only a warning
            calibration=arguments.calibration,
            device=arguments.device,
            extra=judged.caveats,
        )
    if arguments.json:
        print(to_json(report))
        return
    print(_report_text(report, task, judged.sample is not None))
    print_how_to_predict(arguments)
