"""Weigh several models, and other systems' probabilities, by how well they predict votes that they never saw."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..analysis.terminal import table
from ..errors import SixvotesError
from ..files import sole_writer, to_json
from ..inference.loading import find_for_backend, read_rules
from .fitting import check_output, labelled_posts
from .flags import Parser

SHOWN = ("f1_macro", "cross_entropy")


def _figures(part: Mapping[str, Any], task: str) -> list[float | None]:
    return [part.get("weights", {}).get(task), *map(part["tasks"][task].get, SHOWN)]


def run(flags: list[str]) -> None:
    parser = Parser("blend", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware(backends=False)
    parser.add_outside()
    parser.add_data("--data", "Labelled posts that no model was trained on. Of several splits, dev is used.")
    parser.add_argument("--out_of_fold", action="store_true", help="Use the training items of models with --folds.")
    parser.add_argument("--tune_thresholds", choices=("none", "f1"), default="none", help="As in `train`.")
    parser.add_argument("--target_precision", type=float, help="As in `train`.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets a copy of each model.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args(flags)
    folder, precision, for_f1 = arguments.output_dir, arguments.target_precision, arguments.tune_thresholds == "f1"
    if len(arguments.model) + len(arguments.outside) < 2:
        parser.error("a blend needs two things: several of --model, or one and --outside")
    if precision is not None and (for_f1 or not 0 < precision <= 1):
        parser.error("--target_precision lies between 0 and 1, and does not go with --tune_thresholds f1")

    from ..training.blending import model_part, out_of_fold_part, outside_part, write_blend

    models = [find_for_backend(name, "torch", arguments.revision) for name in arguments.model]
    for name, own in zip(arguments.model, models, strict=True):
        if "weights" in own.fitted:
            raise SixvotesError(f"{name} is a blend already. Name the models that it was made of.")
    folders = [member for own in models for member in own]
    check_output(arguments, folders)
    rules = read_rules(folders)
    corpus = labelled_posts(arguments, folders, "train" if arguments.out_of_fold else "dev")
    files = [outside_part(path, rules, corpus) for path in arguments.outside]
    parts = [
        out_of_fold_part(name, own, corpus)
        if arguments.out_of_fold
        else model_part(name, own, corpus, arguments.device)
        for name, own in zip(arguments.model, models, strict=True)
    ] + files
    with sole_writer(folder):
        report = write_blend(folder, parts, corpus, for_f1 or precision is not None, precision)

    named = [*zip((part.name for part in parts), report["parts"], strict=True), ("The blend", report)]
    rows = [
        [task, name, *(f"{figure:.3f}" if figure is not None else "-" for figure in _figures(own, task))]
        for task in report["tasks"]
        for name, own in named
        if task in own["tasks"]
    ]
    print(to_json(report) if arguments.json else f"{table(rows, ['task', 'part', 'weight', *SHOWN])}\n{report['note']}")
