"""Reading and splitting: a run's tasks, its training and validation items, and any teacher or earlier model.

`load_data` reads the files once. `RunData.held_out` and `RunData.without_fold` then split the posts for each model.

A post that will score the model must not be learnt in any way: not as a repeat among the training posts, not as an
unlabelled post, and not through an **earlier model**. That is a teacher, or a finished sixvotes model that the run
continues. The new model inherits their record of seen posts. The one exception is a stock phrase, such as "ok", which
may recur between a data set's own splits.
"""

import hashlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedConfig

from ..data_prep.corpus import Corpus
from ..data_prep.data_sets import SAMPLE_NOTICE, uses_sample
from ..data_prep.file_roles import without_roles_of
from ..data_prep.judging import LEARNT, Exposure, Selection, notes_on_stock_phrases, select_posts
from ..data_prep.loading import read_corpus, read_posts
from ..data_prep.options import ModelInputOptions
from ..data_prep.posts import Post, PostSet, stock_phrases, whole_texts
from ..data_prep.sources import local_files
from ..data_prep.splits import complete_validation, group_numbers, read_splits, with_whole_groups
from ..data_prep.tasks import Task, choose_tasks
from ..errors import SixvotesError
from ..inference.saved_model import SavedModel
from ..metrics.scheme import MAX_PANEL_SIZE, Bools
from ..storage.checkpoints import find_folder, is_detector, is_hub_id, kind_of
from ..storage.seen_posts import SeenPosts
from .data_checks import check_data, label_titles
from .targets import VOTE_HEADS
from .training_arguments import Settings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunData:
    """What a run learns from, and what it is scored on.

    Attributes:
        tasks: The tasks to learn, as `tasks_to_learn` gives them.
        training: The labelled posts to learn from.
        validation: The posts that choose the epoch, the calibration and the thresholds. It may be empty.
        hold_out_share: The share of `training` that `held_out` moves to `validation`, for the tasks that have no
            validation posts. It is 0 once that is done, and under `--validation none`.
        context: The names of the context columns that the model reads beside the text.
        text_column: The value of --text_column, which the model remembers. It is None if no flag named one.
        teacher: The model of --teacher.
        continued: The model of --model_name_or_path, if that is a finished sixvotes model and no plain encoder.
        unlabelled: The posts of --unlabelled. Training takes them from `unlabelled_posts`, which leaves some out.
        scored_later: The posts of a test split, and of the fold that this model is to forecast.
        notes: Sentences for the report, on how the validation posts were chosen.
    """

    tasks: Sequence[Task]
    training: Corpus
    validation: Corpus
    hold_out_share: float
    context: list[str]
    text_column: str | None = None
    teacher: SavedModel | None = None
    continued: SavedModel | None = None
    unlabelled: Corpus | None = None
    scored_later: PostSet = PostSet()
    notes: tuple[str, ...] = ()

    @property
    def earlier_models(self) -> list[SavedModel]:
        return [model for model in (self.continued, self.teacher) if model]

    @property
    def inherited(self) -> SeenPosts:
        """Return the posts that the earlier models have seen."""
        seen = SeenPosts()
        for model in self.earlier_models:
            seen |= model.seen
        return seen

    @property
    def seen(self) -> SeenPosts:
        """Return the posts that a model has seen once it is trained on this data."""
        posts = self.training.posts
        return self.inherited | SeenPosts(
            learnt=PostSet.of([*posts, *self.unlabelled_posts()]),
            fitted=PostSet.of(self.validation.posts),
            stock_phrases=PostSet.of(compress(posts, stock_phrases(posts))),
        )

    @property
    def validation_note(self) -> str:
        """Return what the reader of the validation scores must know about their posts."""
        phrases = int(self.seen.stock_phrases.holds(self.validation.posts).sum())
        return " ".join([*self.notes, *notes_on_stock_phrases(phrases, "the model")])

    def not_inherited(self, corpus: Corpus) -> Selection:
        """Select the items that can judge the model, in view of what a teacher or an earlier model has learnt."""
        inherited = self.inherited
        # Posts that only validated an earlier model may serve again, since the new one is chosen and calibrated anew.
        familiarity = replace(inherited, fitted=PostSet()).familiarity(corpus.posts)
        in_learnt_group = with_whole_groups(group_numbers(corpus), familiarity == LEARNT)
        who = "the teacher or the earlier model"
        return select_posts([Exposure(who, familiarity, in_learnt_group, inherited.is_complete)])

    def unlabelled_posts(self) -> list[Post]:
        """Return the unlabelled posts, less any that are empty or repeat a post on which the student is scored."""
        posts = self.unlabelled.posts if self.unlabelled else []
        is_scored = (self.scored_later | PostSet.of(self.validation.posts)).holds(posts)
        return [post for post, scored in zip(posts, is_scored, strict=True) if post.text.strip() and not scored]

    def sources_digest(self) -> str | None:
        """Digest any earlier models and the unlabelled posts, so that a resumed run notices if they have changed."""
        if not self.earlier_models:
            return None
        parts = [model.digest() for model in self.earlier_models] + whole_texts(self.unlabelled_posts(), self.context)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def held_out(self, seed: int) -> "RunData":
        """Return the data after holding out `hold_out_share` for the tasks that have no validation posts."""
        inherited = self.inherited
        training, validation = complete_validation(
            self.training, self.validation, self.hold_out_share, seed, inherited.learnt, inherited.fitted
        )
        newly_held = validation.take(np.arange(len(self.validation), len(validation)))  # they were appended
        return replace(self, training=training, validation=validation, hold_out_share=0)._apart_from(newly_held)

    def without_fold(self, is_in_fold: Bools) -> "RunData":
        """Set a fold aside. `is_in_fold` marks its training items, as [post]."""
        fold = self.training.take(is_in_fold)
        scored_later = self.scored_later | PostSet.of(fold.posts)
        return replace(self, training=self.training.take(~is_in_fold), scored_later=scored_later)._apart_from(fold)

    def _apart_from(self, scored: Corpus) -> "RunData":
        """Drop the repeats of scored posts, and the unlabelled posts of their groups.

        A split keeps exact copies together, but not those in another letter case.
        """
        training = self.training
        unlabelled = self.unlabelled
        if unlabelled and any(scored.together):
            unlabelled = unlabelled.take(~_shares_a_group(unlabelled, scored.together))
        is_repeat = PostSet.of(scored.posts).holds(training.posts)
        if is_repeat.any():
            if is_repeat.all():
                raise SixvotesError(
                    f"{training.name} has too few different posts to hold some out. Pass --validation none."
                )
            logger.info("Not training on %d items that repeat a held-out post.", is_repeat.sum())
            training = training.take(~is_repeat)
        return replace(self, training=training, unlabelled=unlabelled)


def _shares_a_group(corpus: Corpus, groups: Iterable[tuple[str, ...]]) -> Bools:
    """Mark the items that have any of these values in the --keep_together column."""
    values = set(chain(*groups))
    return np.array([not values.isdisjoint(together) for together in corpus.together], dtype=bool)


def tasks_to_learn(corpus: Corpus, wanted: Sequence[str], heads: str) -> list[Task]:
    """Return the tasks as the model will store them.

    The `wanted` ones come first, which are all if none is named. If `heads`, the value of --heads, models the votes,
    then their parents follow. Each task gets its panel size, and keeps at most one title of a label column.
    """
    names = choose_tasks(list(corpus.gold), wanted)
    if heads in VOTE_HEADS:
        parents = [corpus.tasks[name].parent for name in names]
        names += filter(None, parents)
    tasks = []
    for name in dict.fromkeys(names):
        task = corpus.tasks[name]
        if not corpus.gold[name].has_soft.any():
            raise SixvotesError(f"No training item has a label for {name}. Leave it out with --tasks.")
        voters = corpus.gold[task.parent or name].voters.astype(int)
        # Without a declared size, the panel is the most common number of voters.
        size = task.panel_size or np.bincount(voters[voters > 0]).argmax()
        # Fewer voters than the panel cannot pin down how the whole panel would vote.
        size = min(size, voters.max(), MAX_PANEL_SIZE)
        # If a file had several of the task's columns, their titles are annotators' names, which a model must not carry.
        titles_by_file = label_titles(corpus, name)
        names_annotators = any(len(titles) > 1 and set(titles) & set(task.column) for titles in titles_by_file)
        column = () if names_annotators else task.column[:1]
        tasks.append(task.model_copy(update={"panel_size": int(size), "column": column}))
    return tasks


def input_files(settings: Settings) -> list[Path]:
    """List the files of the data and of a local encoder. A teacher's files are known only once it is found."""
    run = settings.run
    reading = settings.reading
    files = local_files([*run.data, *run.validation, *run.unlabelled, *reading.context_file, reading.tasks_file])
    encoder = Path(settings.model.model_name_or_path)
    return files if settings.model.kind.is_baseline else [*files, *encoder.glob("*.json")]


def load_data(settings: Settings) -> RunData:
    """Read and check the data. A dev split is set aside here; `RunData.held_out` holds out what is still lacking."""
    run = settings.run
    model = settings.model
    reading = settings.reading
    teacher = SavedModel.find(run.teacher) if run.teacher else None
    continued = None if model.kind.is_baseline else _continued_model(model.model_name_or_path, model.revision)
    # Labels that name no task are read as an earlier model's tasks, as in `tune`. The data sets the panel size.
    earlier_tasks = []
    for earlier in filter(None, (continued, teacher)):
        earlier_tasks += [task.model_copy(update={"panel_size": None}) for task in earlier.tasks]

    def read(sources: Sequence[Any], like: Sequence[Task] = earlier_tasks) -> Corpus:
        """Read either --data or --validation. A flag that names a file of the other one does not apply to it."""
        other_files = local_files(run.validation if sources is run.data else run.data)
        options = without_roles_of(other_files, reading)
        return read_corpus(sources, options, annotator_groups=run.annotator_groups, like=like)

    splits = read_splits(run.data, run.validation, read, reading)
    training = splits.training
    if uses_sample(training):
        logger.warning("Training on %s. Pass --data for a real model.", SAMPLE_NOTICE)
    training.require_groups(run.annotator_groups)
    tasks = tasks_to_learn(training, run.tasks, model.heads)
    check_data(settings, splits, tasks, teacher)
    unlabelled, unlabelled_test = _read_unlabelled(settings)
    data = RunData(
        tasks=tasks,
        training=training,
        validation=splits.validation,
        hold_out_share=splits.hold_out_share,
        context=reading.context,
        text_column=reading.text_column,
        teacher=teacher,
        continued=continued,
        unlabelled=unlabelled,
        scored_later=splits.test | unlabelled_test,
        notes=tuple(splits.notes),
    )
    return _without_learnt_validation(data)


def _continued_model(name: str, revision: str | None) -> SavedModel | None:
    """Find the finished model to continue. A plain encoder gives None, as does a fault that loading will report."""
    if is_detector(name):
        return SavedModel.find(name, revision=revision)
    if not Path(name).is_dir() and not is_hub_id(name):
        return None
    try:
        stored, _ = PreTrainedConfig.get_config_dict(name, revision=revision)
    except (OSError, ValueError):
        return None
    kind = kind_of(stored)
    return SavedModel.at(find_folder(name, revision), name) if kind and not kind.is_baseline else None


def _without_learnt_validation(data: RunData) -> RunData:
    """Drop the validation posts that the teacher or the earlier model has learnt: they would flatter the new model."""
    selection = data.not_inherited(data.validation)
    for note in selection.notes:
        logger.warning("warning: Validation: %s", note)
    # If too few are left, all go, and `RunData.held_out` then looks for others.
    validation = data.validation.take(selection.is_judged & selection.are_enough)
    return replace(data, validation=validation, notes=(*data.notes, *selection.notes))


def _read_unlabelled(settings: Settings) -> tuple[Corpus | None, PostSet]:
    """Return the unlabelled posts to learn from, and their test split, which stays unseen as any test split does."""
    if not settings.run.unlabelled:
        return None, PostSet()
    reading = settings.reading
    # The other flags describe the layout of the labelled files, which these files need not share.
    options = ModelInputOptions(
        encoding=reading.encoding,
        context_column=reading.context_column,
        context_file=reading.context_file,
        keep_together=reading.keep_together,
        trained_text_columns=[reading.text_column],
    )
    corpus = read_posts(settings.run.unlabelled, options)
    is_test = corpus.in_named_split("test")
    if is_test.any():
        logger.info("Leaving the test split of %d unlabelled posts alone.", is_test.sum())
    return corpus.take(~is_test), PostSet.of(corpus.take(is_test).posts)
