"""What a run learns from: its tasks, its training and validation items, and any finished models."""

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
from ..data_prep.reading.table import name_key
from ..data_prep.reviews import ANSWER, holds_picked_posts, holds_review
from ..data_prep.sources import local_files
from ..data_prep.splits import Splits, complete_validation, group_numbers, read_splits, with_whole_groups
from ..data_prep.tasks import Task, choose_tasks
from ..errors import SixvotesError
from ..inference.saved_model import SavedModel
from ..metrics.scheme import MAX_PANEL_SIZE, Bools
from ..storage.checkpoints import find_folder, is_detector, is_hub_id, kind_of, read_object, sixvotes_settings
from ..storage.migrations import trained_on_repeats
from ..storage.seen_posts import SeenPosts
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
    keeps_repeats: bool = False  # in a run that an earlier release began, which trained on repeats of such posts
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
        fold, others = self.training.take(is_in_fold), self.training.take(~is_in_fold)
        return replace(self, training=others, scored_later=self.scored_later | PostSet.of(fold.posts))._apart_from(fold)

    def _apart_from(self, scored: Corpus) -> "RunData":
        """Drop the repeats of scored posts, and the unlabelled posts of their groups.

        A split keeps exact copies together, but not those in another letter case.
        """
        training, unlabelled = self.training, self.unlabelled
        if unlabelled and any(scored.together):
            unlabelled = unlabelled.take(~_shares_a_group(unlabelled, scored.together))
        is_repeat = PostSet.of(scored.posts).holds(training.posts)
        if is_repeat.any() and not self.keeps_repeats:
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
        names += [parent for name in names if (parent := corpus.tasks[name].parent)]
    tasks = []
    for name in dict.fromkeys(names):
        task = corpus.tasks[name]
        if not corpus.gold[name].has_soft.any():
            raise SixvotesError(f"No training item has a label for {name}. Leave it out with --tasks.")
        voters = corpus.gold[task.parent or name].voters.astype(int)
        # Fewer voters than the panel cannot pin down how the whole panel would vote.
        size = min(task.panel_size or np.bincount(voters[voters > 0]).argmax(), voters.max(), MAX_PANEL_SIZE)
        # Several columns that were all read are annotators, whose names a model must not carry.
        titles_by_file = _label_titles(corpus, name)
        names_annotators = any(len(titles) > 1 and set(titles) & set(task.column) for titles in titles_by_file)
        column = () if names_annotators else task.column[:1]
        tasks.append(task.model_copy(update={"panel_size": int(size), "column": column}))
    return tasks


def _label_titles(corpus: Corpus, task: str) -> list[list[str]]:
    """Return, for each file, the titles of the columns from which the task's labels were read."""
    return [file["columns"].get(task, "").split(", ") for file in corpus.files]


def input_files(settings: Settings) -> list[Path]:
    """List the files of the data and of a local encoder. A teacher's files are known only once it is found."""
    run, reading = settings.run, settings.reading
    files = local_files([*run.data, *run.validation, *run.unlabelled, *reading.context_file, reading.tasks_file])
    encoder = Path(settings.model.model_name_or_path)
    return files if settings.model.kind.is_baseline else [*files, *encoder.glob("*.json")]


def load_data(settings: Settings) -> RunData:
    run, model, reading = settings.run, settings.model, settings.reading
    teacher = SavedModel.find(run.teacher) if run.teacher else None
    continued = None if model.kind.is_baseline else _continued_model(model.model_name_or_path, model.revision)
    # Labels that do not say which task they belong to go to an earlier model's, as in `tune`. The panel is the data's.
    earlier_tasks = [task for earlier in (continued, teacher) if earlier for task in earlier.tasks]
    like = [task.model_copy(update={"panel_size": None}) for task in earlier_tasks]

    def read(sources: Sequence[Any], like: Sequence[Task] = like) -> Corpus:
        other_files = local_files(run.validation if sources is run.data else run.data)
        options = without_roles_of(other_files, reading)
        return read_corpus(sources, options, annotator_groups=run.annotator_groups, like=like)

    keeps_repeats = _resumes_older_run(settings)
    splits = read_splits(run.data, run.validation, read, reading, keeps_repeats)
    training = splits.training
    if uses_sample(training):
        logger.warning("Training on %s. Pass --data for a real model.", SAMPLE_NOTICE)
    _check_context(training, reading.context)
    training.require_groups(run.annotator_groups)
    tasks = tasks_to_learn(training, run.tasks, model.heads)
    if run.annotator_groups and not any(task.name in training.groups for task in tasks):
        raise SixvotesError("--annotator_groups learns the groups' YES votes, so --tasks must have the YES / NO task.")
    _check_harmful_labels(settings, tasks)
    _check_lists(settings, splits, tasks)
    if teacher:
        _check_teacher(teacher, tasks, reading.context)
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
        keeps_repeats=keeps_repeats,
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
        if replace(task.scheme, panel_size=1) != replace(known[task.name].scheme, panel_size=1):
            raise SixvotesError(
                f"{task.name} has the labels {', '.join(task.classes)} in the data, but the teacher defines it "
                f"otherwise, with {', '.join(known[task.name].classes)}. Use the teacher's --tasks_file."
            )
    if untaught := [task.name for task in tasks if task not in shared]:
        logger.warning("warning: the teacher lacks %s, so only the votes teach that.", ", ".join(untaught))
    if unread := [name for name in teacher.listed("context_columns") if name not in context]:
        logger.warning("warning: the teacher was trained with --context_column %s.", " ".join(unread))


def inherited_credit(models: Sequence[SavedModel]) -> dict[str, Any]:
    """Return the config fields that credit the earlier models' data, from which the new model has learnt too."""
    return {
        "trained_earlier_on": list(dict.fromkeys(name for model in models for name in model.data_sets)),
        "trained_on_sample": any(model.has_any("trained_on_sample") for model in models),
    }


def _resumes_older_run(settings: Settings) -> bool:
    if not settings.trainer.resume_from_checkpoint or settings.run.overwrite_output_dir:
        return False
    places = (".", "checkpoint-*", "member-*", "member-*/checkpoint-*")
    configs = [path for place in places for path in settings.folder.glob(f"{place}/config.json")]
    if not any(trained_on_repeats(sixvotes_settings(read_object(path))) for path in configs):
        return False
    logger.warning(
        "warning: an earlier release began this run. It keeps its splits, but goes on with today's clean-up rules, and "
        "if it had disguised copies it ends a little sooner."
    )
    return True


def _check_context(training: Corpus, context: Sequence[str]) -> None:
    for name in context:
        if not any(texts[name].strip() for texts in training.contexts):
            raise SixvotesError(
                f"{training.name}: the context {name!r} is empty in every training item. Check --context_column."
            )
    label_titles: set[str] = set()
    for task in training.gold:
        label_titles.update(*_label_titles(training, task))
    if leaked := [name for name in context if name_key(name) in map(name_key, label_titles)]:
        raise SixvotesError(f"--context_column {leaked[0]} holds the labels, so the model would read its answers.")


def _check_harmful_labels(settings: Settings, tasks: Sequence[Task]) -> None:
    """Check, before any training, that each task says which label is harmful if a setting depends on that."""
    for task in tasks:
        if not task.ends:  # a task of topics has no harmful label, and does without
            continue
        if settings.model.kind.is_network and settings.model.long_posts == "windows":
            task.require_harm("--long_posts windows", " If neither is, pass --long_posts cut.")
        if settings.run.target_precision and task.scheme.binary:
            task.require_harm("--target_precision")


def _check_lists(settings: Settings, splits: Splits, tasks: Sequence[Task]) -> None:
    """Check what lists from `review` cannot do by themselves."""
    training = splits.training
    is_all_lists = holds_review(training) and all(ANSWER in file["columns"].values() for file in training.files)
    if is_all_lists and tasks[0].can_flag:
        gold = training.gold[tasks[0].name]
        if gold.harm(tasks[0].harmless_column)[gold.voters > 0].min() == 1:
            raise SixvotesError(
                f"{training.name}: every answer is harmful, so the model would flag every post. An empty cell is no "
                "answer: write the harmless label too, or add other labelled data."
            )
    # A run with --refit fits its thresholds out of fold, on the training posts.
    validates = splits.validation if len(splits.validation) and not settings.run.refit else training
    if settings.run.target_precision and holds_picked_posts(validates):
        raise SixvotesError(
            "`review` picked some of the posts that would set the threshold, so --target_precision would not hold on "
            "the traffic. Leave it out, and `tune` the new model on a new sample; or give random posts as --validation."
        )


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
