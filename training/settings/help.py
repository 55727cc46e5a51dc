"""`train --help`: sixvotes' own flags by group, and the few of transformers' that most runs use."""

import argparse
from dataclasses import MISSING, fields

from ...configs import RECIPES
from ...data_prep.options import ReadOptions
from .flags import LoopArguments, ModelArguments, RunArguments

_GROUPS = {
    "the run": RunArguments,
    "reading the data": ReadOptions,
    "the model": ModelArguments,
    "learning": LoopArguments,
}
_USUAL = {
    "output_dir": "Where the model goes. Default: runs/RECIPE.",
    "resume_from_checkpoint": "Continue an interrupted run, from this checkpoint or else the latest.",
    "seed": "For the initial weights, the order of the items and what is held out.",
    "learning_rate": "For the encoder.",
    "num_train_epochs": "Passes over the training items.",
    "max_steps": "Train for this many steps instead.",
    "per_device_train_batch_size": "Items per step and device.",
    "gradient_accumulation_steps": "Add up this many batches before each update.",
    "metric_for_best_model": "Which validation figure chooses the model that is kept.",
    "bf16": "Compute in bfloat16.",
    "push_to_hub": "Upload the finished model.",
    "hub_model_id": "The repository, OWNER/NAME.",
}


def short_help() -> str:
    parser = argparse.ArgumentParser(
        "sixvotes train",
        "%(prog)s [--config RECIPE] [--data DATA ...] [--output_dir DIR] [flags]",
        "Fine-tune a model, or an ensemble. A recipe supplies the defaults, and flags beat the recipe.",
    )
    parser.add_argument("--help_all", action="store_true", help="Also list transformers' flags, and every choice.")
    recipes = ", ".join(sorted(path.stem for path in RECIPES.glob("*.yaml")))
    parser.add_argument("--config", metavar="RECIPE", help=f"A YAML file of these flags, or one of: {recipes}.")
    for title, settings in _GROUPS.items():
        group = parser.add_argument_group(title, settings.__doc__)
        for field in fields(settings):
            nargs = "+" if field.default is MISSING else "?" if field.type is bool else None
            metavar = None if "choices" in field.metadata else "false" if field.type is bool else "X"
            group.add_argument(f"--{field.name}", nargs=nargs, metavar=metavar, **field.metadata)
    group = parser.add_argument_group("from transformers", "The most used of its TrainingArguments.")
    for name, description in _USUAL.items():
        is_switch = name in ("bf16", "push_to_hub", "resume_from_checkpoint")
        group.add_argument(f"--{name}", metavar="X", nargs="?" if is_switch else None, help=description)
    return parser.format_help()
