"""Reading and splitting: a run's tasks, its training and validation items, and any teacher or earlier model."""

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
    tasks: Sequence[Task]
    training: Corpus
    validation: Corpus
    hold_out_share: float  # to hold out of `training` for what `validation` lacks; k folds do that once per fold
    context: list[str]
    text_column: str | None = None
    teacher: SavedModel | None = None
    continued: SavedModel | None = None
    unlabelled: Corpus | None = None
    scored_later: PostSet = PostSet()  # a test split, or a fold
    notes: tuple[str, ...] = ()  # on how the validation items were chosen

    @property
    def earlier_models(self) -> list[SavedModel]:
        return [model for model in (self.continued, self.teacher) if model]

    @property
    def inherited(self) -> SeenPosts:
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
        # What else they have seen is of no concern: the new model is chosen and calibrated anew.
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
        """Digest what the run learns from besides the votes, so that a resumed run notices a change."""
        if not self.earlier_models:
            return None
        parts = [model.digest() for model in self.earlier_models] + whole_texts(self.unlabelled_posts(), self.context)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def held_out(self, seed: int) -> "RunData":
        """Hold out `hold_out_share` of the training items for whatever the validation items lack."""
        inherited = self.inherited
        training, validation = complete_validation(
            self.training, self.validation, self.hold_out_share, seed, inherited.learnt, inherited.fitted
        )
        newly_held = validation.take(np.arange(len(self.validation), len(validation)))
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
    """Return the wanted tasks, then the parents that their heads depend on, each with its panel size settled."""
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
        # Fewer voters than the panel cannot pin down how the whole panel would vote.
        size = min(task.panel_size or np.bincount(voters[voters > 0]).argmax(), voters.max(), MAX_PANEL_SIZE)
        # Several columns that were all read are annotators, whose names a model must not carry.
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
    # Labels that do not say which task they belong to go to an earlier model's, as in `tune`. The panel is the data's.
    like = []
    for earlier in filter(None, (continued, teacher)):
        like += [task.model_copy(update={"panel_size": None}) for task in earlier.tasks]

    def read(sources: Sequence[Any], like: Sequence[Task] = like) -> Corpus:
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


def inherited_credit(models: Sequence[SavedModel]) -> dict[str, Any]:
    """Return the config fields that credit the earlier models' data, from which the new model has learnt too."""
    data_sets = chain.from_iterable(model.data_sets for model in models)
    on_sample = any(model.has_any("trained_on_sample") for model in models)
    return {"trained_earlier_on": list(dict.fromkeys(data_sets)), "trained_on_sample": on_sample}


def _without_learnt_validation(data: RunData) -> RunData:
    """Drop the validation posts that the teacher or the earlier model has learnt: they would flatter the new model."""
    selection = data.not_inherited(data.validation)
    for note in selection.notes:
        logger.warning("warning: Validation: %s", note)
    validation = data.validation.take(selection.is_judged & selection.are_enough)
    return replace(data, validation=validation, notes=(*data.notes, *selection.notes))


def _read_unlabelled(settings: Settings) -> tuple[Corpus | None, PostSet]:
    """Return the unlabelled posts to learn from, and their test split, which stays unseen as any test split does."""
    if not settings.run.unlabelled:
        return None, PostSet()
    reading = settings.reading
    options = ModelInputOptions(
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
