"""`sixvotes train`: the short help, the start of a run, and the scores that are printed at its end.

Unlike the other commands, it declares no flags here. They are the fields of the dataclasses in `training/arguments.py`
and of transformers' `TrainingArguments`, and `training/recipes.py` parses them. `SHORT_HELP` is written by hand, so
that `--help` need not import torch. Keep it in step with those fields.
"""

import gc
import logging
import os
import sys

from ..files import to_json
from ..machine import require_launcher, show_log, use_all_cores, without_garbage_collection
from ..training.score_tables import beside_teacher_text, scores_text
from .flags import print_next_step

logger = logging.getLogger(__name__)

SHORT_HELP = """\
usage: sixvotes train [--data DATA ...] [--output_dir DIR] [--config RECIPE] [flags]

Fine-tune a model on your annotators' votes. A recipe supplies the defaults, and flags override it.

examples:
  sixvotes train --data posts.csv --model_name_or_path detector --output_dir runs/mine
  accelerate launch train.py --data EXIST2025/ --seeds 1 2 3 --output_dir runs/exist

the data (`sixvotes inspect` shows how it is read):
  --data DATA ...           Files, a folder, `edos`, `convabuse`, `germs`, or a Hub data set.
  --validation DATA ...     Files, a share to hold out, or `none`. Default: the dev split, or a tenth.
  --text_column NAME        The column with the posts, if its name is unusual.
  --label_column NAME ...   The column with the labels, or one for each annotator.
  --context_column NAME ... Further texts to read with each post, such as the one that it answers.
  --positive_label LABEL    The label that means harm, if the names do not tell.
  --tasks NAME ...          The tasks to learn. Default: all that the data has.

the model:
  --model_name_or_path NAME A Hub id, a folder, or `detector`. Default: multilingual MiniLM.
  --config RECIPE           A YAML file of flags, or a built-in recipe. Default: panel.
                              panel-base, panel-large   larger encoders
                              stock                     loads without remote code
                              tfidf-svm                 a baseline that takes seconds
                              modernbert-scl, attention-cls-task1   the two papers
  --lora_rank N             Train small adapters in place of the encoder, to save memory.

training:
  --num_train_epochs N      Passes over the training posts. Default: auto, which is 4, or more for few posts.
  --learning_rate RATE      For the encoder.
  --per_device_train_batch_size N
  --seed N
  --seeds N ...             Train an ensemble with a member for each seed.
  --folds N                 Cross-validate: each fold's scores, their mean, and the pooled score.
  --keep_together COLUMN    Never split the posts of one author or thread between folds or validation.
  --refit                   After the folds, train a single model on all the data.

the result:
  --output_dir DIR          Where the model goes. Default: runs/RECIPE.
  --resume_from_checkpoint  Continue an interrupted run.
  --overwrite_output_dir    Replace an earlier run.
  --push_to_hub --hub_model_id OWNER/NAME   Upload the finished model, privately.

--help_all lists every flag, with those of transformers' TrainingArguments.
"""


def run(flags: list[str]) -> None:
    if {"-h", "--help"} & set(flags):
        print(SHORT_HELP, end="")
        raise SystemExit(0)
    if "--help_all" in flags:
        from ..training.settings import help_on_every_flag

        print(help_on_every_flag(), end="")
        raise SystemExit(0)
    train(flags)


def train(flags: list[str], shows_teacher: bool = False) -> None:
    """Train, and end with the main scores: as tables for a person, and as JSON for a pipe.

    Under `accelerate launch`, every process runs this. `distill` passes `shows_teacher`, which adds a table of the
    student's scores beside its teacher's. That table is text even in a pipe, where it follows the JSON.
    """
    # Imported late, because torch takes seconds.
    with without_garbage_collection():
        from ..training.launch import launch
        from ..training.recipes import check_files, parse_values, read_flags
        from ..training.settings import build_settings
        from ..training.validation import HEADLINE, headline

        gc.freeze()  # the libraries' objects stay, so the collector need never walk them

    require_launcher()
    use_all_cores()
    show_log(int(os.environ.get("RANK", 0)))
    given = read_flags(flags)  # only what the user typed
    values = parse_values(given)  # the recipe's values, overridden by those flags, each in its own type
    check_files(values)
    settings = build_settings(values, given)
    report = launch(settings)
    if not settings.trainer.should_save:  # only the process that saves the model prints its scores
        return
    for task, scores in report.get("tasks", {}).items():
        for metric, why in scores.get("undefined", {}).items():
            if metric in HEADLINE:
                logger.info("%s: %s is undefined: %s.", task, metric, why)
    if sys.stdout.isatty():
        print(scores_text(report))
    else:
        folds = {"cross_validation": report["cross_validation"]} if "cross_validation" in report else {}
        print(to_json(headline(report) | folds))
    if shows_teacher and "distilled" in report:
        print(beside_teacher_text(report["distilled"]))
    print_next_step(settings.folder, "predict", "--model", settings.folder, "--text", "A post to try")
