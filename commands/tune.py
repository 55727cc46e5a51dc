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
from ..storage.checkpoints import DOWNLOADS_FOR_A_COPY, find_folder
from ..training.arguments import CALIBRATIONS
from .fitting import posts_to_fit_on
from .flags import Parser, input_files, named_model, print_next_use, share


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("tune", __doc__)
    parser.add_checkpoint(several=True)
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
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args(flags)
    if arguments.confidence and not (arguments.target_precision or arguments.target_recall):
        parser.error("--confidence goes with --target_precision or --target_recall")
    if arguments.review_budget and arguments.target_recall:
        parser.error("a --review_budget cannot also promise a --target_recall")
    return arguments


def _require_tunable(arguments: argparse.Namespace, task: Task) -> None:
    has_target = arguments.target_precision or arguments.target_recall
    if arguments.review_budget:
        task.require_harm("--review_budget")
    elif has_target and task.scheme.binary:
        task.require_harm("A target for precision or recall")
    elif has_target and (task.parent or not task.multi_label):
        raise SixvotesError(
            f"No threshold decides a label of {task.name} alone. Choose a YES / NO --task, or add --review_budget."
        )


def _bands_table(bands: Mapping[str, Mapping[str, Any]]) -> str:
    """Tabulate each action that a post can get. The last column says how many harmful posts slip through."""
    harm = {}
    for action, band in bands.items():
        harm[action] = band["share_of_posts"] * (band["share_flagged_by_people"] or 0)
    all_harm = sum(harm.values()) or 1
    rows = []
    for action, band in bands.items():
        if band["from_score"] <= 1:
            rows.append([action, *band.values(), harm[action] / all_harm])
    return table(rows, ["action", "from a score of", "share of the posts", "of those, harmful", "of all harmful posts"])


def _report_text(report: Mapping[str, Any], task: Task, is_weighted: bool) -> str:
    """Word the report on one task. `is_weighted` says that the posts are a sample from `review`."""
    per_class = report["tasks"][task.name]["per_class"]
    traffic = report["traffic"].get(task.name)
    thresholds = dict(zip(per_class, report["thresholds"][task.name], strict=True))
    # The scores of each label leave out the ties, so they give way where the estimates say the same.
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
    arguments = _parse(flags)
    for name in arguments.model:  # from the Hub, whatever the back end
        find_folder(name, arguments.revision, DOWNLOADS_FOR_A_COPY)
    model = named_model(arguments)
    task = model.task_named(arguments.task)
    _require_tunable(arguments, task)

    from ..storage.run_folder import RunFolder

    with RunFolder.claimed(arguments.output_dir, input_files(arguments, model)) as folder:
        folder.require_room_for_a_copy(arguments.overwrite)
        judged = posts_to_fit_on(arguments, model, task)

        from ..training.thresholds import CONFIDENCE, Goal, ThresholdCriteria
        from ..training.workflows.retuning import retune

        confidence = arguments.confidence or CONFIDENCE
        goal = Goal(arguments.target_precision, arguments.target_recall, confidence, arguments.review_budget)
        goals = {} if goal == Goal() else {task.name: goal}
        criteria = ThresholdCriteria(arguments.tune_thresholds == "f1", goals)
        earlier = ThresholdCriteria.from_stored(model.aims)  # they are met again, unless the flags replace them
        earlier = replace(earlier, f1=earlier.f1 and arguments.tune_thresholds != "none")
        report = retune(
            judged.models[0],
            folder,
            judged.corpus,
            judged.sample,
            criteria=criteria.merged_with(earlier),
            required=list(goals),
            calibration=arguments.calibration,
            device=arguments.device,
            extra=judged.caveats,
        )
    if arguments.json:
        print(to_json(report))
        return
    print(_report_text(report, task, judged.sample is not None))
    print_next_use(arguments)
