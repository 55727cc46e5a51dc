"""Weigh several models, and other systems' probabilities, by how well they predict votes that they never saw."""

import argparse
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..analysis.terminal import table
from ..data_prep.reviews import holds_picked_posts
from ..errors import SixvotesError
from ..files import to_json
from ..inference.out_of_fold import require_folds
from ..inference.saved_model import SavedModel
from ..storage.run_folder import RunFolder
from .fitting import posts_to_fit_on, posts_trained_on
from .flags import Parser, input_files, named_model, print_how_to_predict
from .judging import Judged

SHOWN_METRICS = ("f1_macro", "cross_entropy")


def _blend_text(report: Mapping[str, Any], part_names: list[str]) -> str:
    """Tabulate the weight and the scores of each part, which is one model or one --outside file, and then the blend's.

    The `report` is that of `write_blend`. It has the blend's scores under `tasks`, and under `parts` each part's
    `tasks` and `weights`, in the order of `part_names`. A part need not answer every task.
    """
    named = [*zip(part_names, report["parts"], strict=True), ("The blend", report)]
    rows = []
    for task in report["tasks"]:
        for name, part in named:
            if task in part["tasks"]:
                weight = part.get("weights", {}).get(task)  # the blend itself has none
                figures = [weight, *map(part["tasks"][task].get, SHOWN_METRICS)]
                rows.append([task, name, *map(_rounded, figures)])
    return f"{table(rows, ['task', 'part', 'weight', *SHOWN_METRICS])}\n{report['note']}"


def _rounded(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:.3f}"


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("blend", __doc__)
    parser.add_model()
    parser.add_hardware(backends=False)
    parser.add_outside()
    parser.add_data(
        "--data", "Labelled posts. Any that a model was trained on are left out. Of several splits, dev is used."
    )
    parser.add_argument("--out_of_fold", action="store_true", help="Use the training items of models with --folds.")
    parser.add_argument("--tune_thresholds", choices=("none", "f1"), default="none", help="As in `train`.")
    parser.add_argument("--target_precision", type=float, help="As in `train`, with 90%% confidence.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets a copy of each model.")
    parser.add_json()
    arguments = parser.parse_args(flags)
    if len(arguments.model) + len(arguments.outside) < 2:
        parser.error("a blend needs two things: several of --model, or one and --outside")
    precision = arguments.target_precision
    if precision is not None and (arguments.tune_thresholds == "f1" or not 0 < precision <= 1):
        parser.error("--target_precision lies between 0 and 1, and does not go with --tune_thresholds f1")
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    models = [named_model(arguments, name) for name in arguments.model]
    for model in models:
        if model.is_blend:
            raise SixvotesError(f"{model.name} is a blend already. Name the models that it was made of.")
        if arguments.out_of_fold:
            require_folds(model)
    # All the models as one, which knows every task, and every post that any of them has learnt.
    together = replace(SavedModel.together(models), positive_label=arguments.positive_label)
    with RunFolder.claimed(arguments.output_dir, input_files(arguments, together)) as folder:
        folder.require_room_for_a_copy(arguments.overwrite)
        judged = _posts_to_weigh_on(arguments, together)
        corpus = judged.corpus

        # Late, so that a fault in the flags or the data does not wait for torch.
        from ..training.thresholds import ThresholdCriteria
        from ..training.workflows.blending import model_part, outside_part, write_blend

        labelled = [task for task in together.tasks if task.name in corpus.gold]
        criteria = ThresholdCriteria.from_flags(labelled, arguments.tune_thresholds, arguments.target_precision)
        # The files are read first, so that a faulty one does not wait for the models. `write_blend` wants them last.
        outside_parts = [outside_part(path, together.rules, corpus) for path in arguments.outside]
        parts = []
        for model in models:
            parts.append(model_part(model.for_posts(corpus.posts), corpus, arguments.device, arguments.out_of_fold))
        parts += outside_parts
        report = write_blend(folder, together, parts, corpus, criteria, judged.caveats)
    if arguments.json:
        print(to_json(report))
        return
    print(_blend_text(report, [part.name for part in parts]))
    print_how_to_predict(arguments)


def _posts_to_weigh_on(arguments: argparse.Namespace, model: SavedModel) -> Judged:
    """Read the posts on which the parts are weighed. A blend counts every post alike, so it takes no weighted sample.

    Training data may hold posts that `review` picked. They can weigh the parts, but cannot promise a precision.
    """
    judged = posts_trained_on(arguments, model) if arguments.out_of_fold else posts_to_fit_on(arguments, model)
    if judged.sample or (arguments.target_precision and holds_picked_posts(judged.corpus)):
        raise SixvotesError("A blend cannot be fitted on lists from `review`. Give labelled random posts.")
    return judged
