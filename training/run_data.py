"""What a run learns from: its tasks, and its training and validation items."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.catalog.data_sets import SAMPLE_NOTICE, uses_sample
from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus, read_posts
from ..data_prep.options import ModelInputOptions, ReadOptions
from ..data_prep.post_set import PostSet
from ..data_prep.posts import Post
from ..data_prep.reading.table import name_key
from ..data_prep.splits import complete_validation, read_splits, share_or_none
from ..data_prep.tasks import Task, choose_tasks
from ..errors import SixvotesError
from ..metrics.scheme import MAX_PANEL_SIZE
from .objective.learners import VOTE_HEADS
from .settings.arguments import Settings
from .teacher import Teacher

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunData:
    tasks: Sequence[Task]
    training: Corpus
    validation: Corpus
    share: float  # to hold out of `training` for what `validation` lacks; k folds do that once per fold
    context: list[str]
    text_column: str | None = None
    teacher: Teacher | None = None
    unlabelled: Sequence[Post] = ()

    def unlabelled_posts(self) -> list[Post]:
        """Without any that repeat a validation post, which would flatter the student."""
        held_out = set(self.validation.texts)
        posts = [post for post in self.unlabelled if post.text.strip() and post.text not in held_out]
        if left_out := len(self.unlabelled) - len(posts):
            logger.info("Leaving out %d unlabelled posts that are empty or among the validation posts.", left_out)
        return posts

    def held_out(self, seed: int) -> "RunData":
        training, validation = complete_validation(
            self.training, self.validation, self.share, seed, PostSet(), PostSet()
        )
        return replace(self, training=training, validation=validation, share=0)


def tasks_to_learn(corpus: Corpus, wanted: Sequence[str], heads: str) -> list[Task]:
    """The wanted tasks, then the parents that their heads depend on, each with its panel size settled."""
    names = choose_tasks(list(corpus.gold), wanted)
    if heads in VOTE_HEADS:
        names += [parent for name in names if (parent := corpus.tasks[name].parent)]
    tasks = []
    for name in dict.fromkeys(names):
        task = corpus.tasks[name]
        if not corpus.gold[name].has_soft.any():
            raise SixvotesError(f"No training item has a label for {name}. Leave it out with --tasks.")
        voters = corpus.gold[task.parent or name].voters.astype(int)
        # Fewer voters than the panel cannot pin down how the whole panel would vote.
        size = min(task.panel_size or np.bincount(voters[voters > 0]).argmax(), voters.max(), MAX_PANEL_SIZE)
        tasks.append(task.model_copy(update={"panel_size": int(size), "column": task.column[:1]}))
    return tasks


def load_data(settings: Settings) -> RunData:
    run = settings.run
    if share_or_none(run.validation) == "none" and (run.tune_thresholds != "none" or run.target_precision):
        raise SixvotesError("Thresholds are tuned on validation items, so --validation cannot be none.")
    read = partial(read_corpus, options=settings.reading, annotator_groups=run.annotator_groups)
    splits = read_splits(run.data, run.validation, read, settings.reading)
    training, validation, share = splits.training, splits.validation, splits.share
    if uses_sample(training):
        logger.warning("Training on %s. Pass --data for a real model.", SAMPLE_NOTICE)
    for name in settings.reading.context:
        if not any(context[name].strip() for context in training.contexts):
            raise SixvotesError(
                f"{training.name}: the context {name!r} is empty in every training item. Check --context_column."
            )
    labels = {
        title
        for file in training.files
        for task in training.gold
        for title in file["columns"].get(task, "").split(", ")
    }
    if leaked := [name for name in settings.reading.context if name_key(name) in map(name_key, labels)]:
        raise SixvotesError(f"--context_column {leaked[0]} holds the labels, so the model would read its answers.")
    training.require_groups(run.annotator_groups)
    tasks = tasks_to_learn(training, run.tasks, settings.model.heads)
    if run.annotator_groups and not any(task.name in training.groups for task in tasks):
        raise SixvotesError("--annotator_groups learns the groups' YES votes, so --tasks must have the YES / NO task.")
    reading = settings.reading
    data = RunData(tasks, training, validation, share, reading.context, reading.text_column)
    if not run.teacher:
        return data
    if not settings.model.kind.is_network:
        raise SixvotesError(f"--architecture {settings.model.architecture} cannot learn from a --teacher.")
    teacher = Teacher.find(run.teacher, tasks, reading.context)
    if any(settings.folder.resolve() in (own, own.parent) for own in map(Path.resolve, teacher.folders)):
        raise SixvotesError(f"--output_dir {settings.folder} holds the teacher. Choose another folder.")
    return replace(data, teacher=teacher, unlabelled=_unlabelled(run.unlabelled, reading))


def _unlabelled(sources: Sequence[Any], reading: ReadOptions) -> list[Post]:
    """A test split stays unseen here too."""
    if not sources:
        return []
    options = ModelInputOptions(
        context_column=reading.context_column,
        context_file=reading.context_file,
        trained_text_column=reading.text_column,
    )
    corpus = read_posts(sources, options)
    if (is_test := corpus.in_part("test")).any():
        logger.info("Leaving the test split of %d unlabelled posts alone.", is_test.sum())
    return corpus.take(~is_test).posts
