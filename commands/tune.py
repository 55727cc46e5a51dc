"""Recalibrate a model on new labelled posts, and set its thresholds for F1, a precision, a recall or a budget."""

import argparse
from pathlib import Path

from ..analysis.terminal import tuning_text
from ..data_prep.tasks import choose_tasks
from ..errors import SixvotesError
from ..files import sole_writer, to_json
from ..inference.checkpoints import WEIGHTS, find_members
from ..inference.loading import find_for_backend, read_rules
from ..training.settings.flags import CALIBRATIONS
from .fitting import check_output, labelled_posts
from .flags import Parser


def _share(text: str) -> float:
    if not 0 < (share := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, not {text}")
    return share


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("tune", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware()
    parser.add_outside()
    parser.add_data("--data", "Labelled posts, drawn at random from those to come. Of several splits, dev is used.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets a tuned copy of the model.")
    parser.add_argument("--calibration", choices=CALIBRATIONS, default="temperature", help="`none` keeps the old one.")
    parser.add_argument("--task", help="The one that a precision, a recall or a budget is for. Default: the first.")
    aim = parser.add_mutually_exclusive_group()
    aim.add_argument("--tune_thresholds", choices=("none", "f1"), help="For macro-F1, in every task.")
    aim.add_argument("--target_precision", type=_share, help="The share of the flags that must be right.")
    aim.add_argument("--target_recall", type=_share, help="The share of the YES posts that must be flagged.")
    parser.add_argument("--confidence", type=_share, help="That the target is met on as many new posts. Default: 0.9.")
    parser.add_argument("--review_budget", type=_share, help="The share of the posts that people can look at.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args(flags)
    if arguments.confidence and not (arguments.target_precision or arguments.target_recall):
        parser.error("--confidence goes with --target_precision or --target_recall")
    if arguments.review_budget and arguments.target_recall:
        parser.error("a --review_budget cannot also promise a --target_recall")
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    find_members(arguments.model, arguments.revision, (*WEIGHTS, "*.onnx*"))  # from the Hub, whatever the back end
    folders = find_for_backend(arguments.model, arguments.backend, arguments.revision, arguments.outside)
    check_output(arguments, folders)
    rules, corpus = read_rules(folders), labelled_posts(arguments, folders, "dev")
    [name] = choose_tasks(list(rules), [arguments.task or next(iter(rules))])
    if name not in corpus.gold or not corpus.gold[name].has_hard.any():
        raise SixvotesError(f"{corpus.name} has no labels for {name}. Choose another --task.")

    from ..training.retuning import retune
    from ..training.tuning.targets import Target

    aims = arguments.target_precision, arguments.target_recall, arguments.confidence or 0.9, arguments.review_budget
    target = Target(rules[name].task, *aims, f1=arguments.tune_thresholds == "f1")
    corpus = corpus.with_votes(corpus.votes, set(rules) - set(corpus.gold))
    with sole_writer(arguments.output_dir):
        how = arguments.calibration, arguments.backend, arguments.device
        report = retune(folders, arguments.output_dir, corpus, target, *how)
    print(to_json(report) if arguments.json else tuning_text(report, name))
