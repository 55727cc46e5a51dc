"""Refuse data that cannot serve the settings, before any encoder is loaded."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from ..data_prep.corpus import Corpus
from ..data_prep.reading.table import name_key
from ..data_prep.reviews import ANSWER, holds_picked_posts
from ..data_prep.splits import Splits
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.saved_model import SavedModel
from .training_arguments import Settings

logger = logging.getLogger(__name__)


def check_data(settings: Settings, splits: Splits, tasks: Sequence[Task], teacher: SavedModel | None) -> None:
    """Raise a `SixvotesError` that says what to change, if the data and the settings do not fit together."""
    run = settings.run
    _check_context(splits.training, settings.reading.context)
    if run.annotator_groups and not any(task.name in splits.training.groups for task in tasks):
        raise SixvotesError("--annotator_groups learns the groups' YES votes, so --tasks must have the YES / NO task.")
    for task in tasks:
        if run.target_precision and task.scheme.binary:
            task.require_harm("--target_precision")
    _check_review_files(settings, splits, tasks)
    if teacher:
        _check_teacher(teacher, tasks, settings.reading.context)


def label_titles(corpus: Corpus, task: str) -> list[list[str]]:
    """Return, for each file, the titles of the columns from which the task's labels were read.

    `columns` joins them with commas. An annotator's name may have a comma itself, so those come from their own list.
    """
    titles = []
    for file in corpus.files:
        annotators = file.get("annotator_columns", {}).get(task)
        titles.append(annotators or file["columns"].get(task, "").split(", "))
    return titles


def _check_context(training: Corpus, context: Sequence[str]) -> None:
    """Refuse a context column that is empty throughout, or that holds the labels."""
    titles: set[str] = set()
    for task in training.gold:
        titles.update(*label_titles(training, task))
    for name in context:
        if not any(texts[name].strip() for texts in training.contexts):
            raise SixvotesError(
                f"{training.name}: the context {name!r} is empty in every training item. Check --context_column."
            )
        if name_key(name) in map(name_key, titles):
            raise SixvotesError(f"--context_column {name} holds the labels, so the model would read its answers.")


def _check_review_files(settings: Settings, splits: Splits, tasks: Sequence[Task]) -> None:
    """Refuse a run that relies too far on files that `sixvotes review` wrote and people answered.

    Their posts were picked by a model's scores, so they do not stand for the traffic. Reviewers may also have answered
    only the harmful ones.
    """
    training = splits.training
    has_only_reviews = all(ANSWER in file["columns"].values() for file in training.files)
    if has_only_reviews and tasks[0].can_flag:
        gold = training.gold[tasks[0].name]
        harm = gold.harm(tasks[0].harmless_column)[gold.voters > 0]
        if harm.min() == 1:
            raise SixvotesError(
                f"{training.name}: every answer is harmful, so the model would flag every post. An empty cell is no "
                "answer: write the harmless label too, or add other labelled data."
            )
    # A run with --refit fits its thresholds out of fold, on the training posts.
    threshold_posts = splits.validation if len(splits.validation) and not settings.run.refit else training
    if settings.run.target_precision and holds_picked_posts(threshold_posts):
        raise SixvotesError(
            "`review` picked some of the posts that would set the threshold, so --target_precision would not hold on "
            "the traffic. Leave it out, and `tune` the new model on a new sample; or give random posts as --validation."
        )


def _check_teacher(teacher: SavedModel, tasks: Sequence[Task], context: Sequence[str]) -> None:
    """Check that the teacher can teach the tasks, without loading its weights."""
    known = {task.name: task for task in teacher.tasks}
    shared = [task for task in tasks if task.name in known]
    if not shared:
        raise SixvotesError(
            f"The teacher knows {', '.join(known)}, but the data has {', '.join(task.name for task in tasks)}. "
            "Give the data the teacher's names, with --label_column TASK=COLUMN or --tasks_file."
        )
    for task in shared:
        # The two may differ in their panel size, and in nothing else.
        if replace(task.scheme, panel_size=1) != replace(known[task.name].scheme, panel_size=1):
            raise SixvotesError(
                f"{task.name} has the labels {', '.join(task.classes)} in the data, but the teacher defines it "
                f"otherwise, with {', '.join(known[task.name].classes)}. Use the teacher's --tasks_file."
            )
    untaught = [task.name for task in tasks if task not in shared]
    if untaught:
        logger.warning("warning: the teacher lacks %s, so only the votes teach that.", ", ".join(untaught))
    unread = [name for name in teacher.listed("context_columns") if name not in context]
    if unread:
        logger.warning("warning: the teacher was trained with --context_column %s.", " ".join(unread))
