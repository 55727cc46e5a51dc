"""Read the labelled posts that a command scores or fits a model on, by the rule in `data_prep/judging.py`.

A model has **learnt** the posts that it was trained on. A post **judges** a model if it may count towards that model's
scores, which a learnt post may not. A model that was trained with --folds can still be judged on its training data: it
answers each post **out of fold**, with only those members that have not learnt the post. A **group** is the posts
that share a value of the --keep_together column, such as an author. A **note** is a sentence on how the posts were
chosen, which must be shown wherever the scores are.

`posts_to_judge` takes all the steps: `read_split`, `labelled_for`, and `without_learnt_posts`. `fitting.py` takes the
same steps, with checks of its own between them.
"""

import argparse
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..data_prep.corpus import Corpus
from ..data_prep.judging import (
    FOR_SCORING,
    Selection,
    default_split,
    labelled_under,
    notes_on_shared_groups,
    select_posts,
)
from ..data_prep.loading import read_corpus
from ..data_prep.options import ReadOptions
from ..data_prep.run_origin import exposure_of_run
from ..data_prep.runs import Run
from ..errors import SixvotesError
from ..inference.saved_model import SavedModel
from ..metrics.sample import Sample
from ..metrics.scheme import Bools
from .flags import read_options

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judged:
    """The posts that judge some models, and those models.

    Attributes:
        corpora: One for each model. All have the same posts, but each has its model's tasks and context columns.
        models: The models after `SavedModel.for_posts`. Forecast with these, and with `predictor(out_of_fold=True)`,
            or else a member may answer a post that it has learnt.
        is_kept: For each labelled post before the learnt ones were left out, whether it is in `corpora`.
        notes: They have been logged already.
        sample: The kept posts' weights, if `review --sample` drew them. None means that all posts count alike.
    """

    corpora: list[Corpus]
    models: list[SavedModel]
    is_kept: Bools
    notes: list[str]
    sample: Sample | None = None

    @property
    def corpus(self) -> Corpus:
        """Return the posts as the first model reads them."""
        return self.corpora[0]

    @property
    def left_out(self) -> int:
        return int(np.sum(~self.is_kept))

    @property
    def caveats(self) -> dict[str, Any]:
        """Return the entries by which a fitted model's `validation_metrics.json` says how its posts were chosen."""
        return {"left_out": self.left_out, "note": " ".join(self.notes)}


def posts_to_judge(arguments: argparse.Namespace, models: Sequence[SavedModel]) -> Judged:
    """Read the labelled posts on which all the models can be scored."""
    corpora, notes = labelled_posts(arguments, models, FOR_SCORING)
    return without_learnt_posts(models, corpora, notes)


def labelled_posts(
    arguments: argparse.Namespace, models: Sequence[SavedModel], preferred_splits: Sequence[str]
) -> tuple[list[Corpus], list[str]]:
    """Read the labelled posts of one split of --data. Return a corpus for each model, and notes on the split.

    All models are read with the same groups and the same split, so one model's notes stand for those of all.
    """
    trained_group_column = next((model.kept_together for model in models if model.kept_together), None)
    corpora = []
    for model in models:
        corpus, notes = read_split(arguments, model, preferred_splits, trained_group_column)
        corpora.append(labelled_for(corpus, model))
    if len(set(map(len, corpora))) > 1:
        raise SixvotesError(f"{corpora[0].name} labels other posts for one model than for another. Score each alone.")
    return corpora, notes


def read_split(
    arguments: argparse.Namespace, model: SavedModel, preferred_splits: Sequence[str], trained_group_column: str | None
) -> tuple[Corpus, list[str]]:
    """Read one split of --data as the model reads it, with any posts that have no label. Return it, and notes.

    Without --split, it is the first of the `preferred_splits` that has labels, or else the training posts.
    `trained_group_column` is as for `read_with_groups`.
    """
    annotator_groups = getattr(arguments, "annotator_groups", ())
    read = partial(read_corpus, arguments.data, like=model.tasks, annotator_groups=annotator_groups)
    whole, notes = read_with_groups(read, model.reading(read_options(arguments)), trained_group_column)
    whole.require_groups(annotator_groups)
    if arguments.split:
        corpus = whole.only_split(arguments.split)
    else:
        corpus, split_notes = default_split(whole, preferred_splits)
        notes += split_notes
    return corpus, notes + notes_on_training_split(whole, corpus)


def read_with_groups(
    read: Callable[[ReadOptions], Corpus], options: ReadOptions, trained_group_column: str | None
) -> tuple[Corpus, list[str]]:
    """Read the data with its posts in groups. Return it, and notes on those groups.

    Args:
        read: Reads the data with the options that it is given. It may be called twice.
        options: The user's flags. Their `keep_together` names the column of the groups, or is `none` for no groups.
        trained_group_column: The --keep_together column of the model's training, if it had one. It is used where the
            user gave no --keep_together, and the data has that column.
    """
    if options.keep_together == "none":
        return read(replace(options, keep_together=None)), []
    if options.keep_together:
        corpus = read(options)
        if not any(corpus.together):
            raise SixvotesError(f"{corpus.name} has no values in {options.keep_together!r}. Check --keep_together.")
        return corpus, []
    if not trained_group_column:
        return read(options), []
    with suppress(SixvotesError):  # new data need not have the column, and any other fault is raised again below
        corpus = read(replace(options, keep_together=trained_group_column))
        if any(corpus.together):
            return corpus, [f"The posts of each {trained_group_column} are one group, as they were in training."]
    note = f"The data has no {trained_group_column}, which training kept together, so each post stands alone."
    return read(options), [note]


def notes_on_training_split(whole: Corpus, chosen: Corpus) -> list[str]:
    """Return a note if the `chosen` posts are dev or test posts that share groups with `whole`'s training posts."""
    if chosen.in_split("train", "").any():  # posts without a split count as training posts
        return []
    return notes_on_shared_groups(whole.take(whole.in_split("train", "")), chosen)


def labelled_for(corpus: Corpus, model: SavedModel) -> Corpus:
    """Return the labelled posts under the model's tasks, or refuse a corpus that labels none of those."""
    corpus = labelled_under(corpus, model.tasks)
    if not corpus.labelled_tasks(model.rules):
        names = ", ".join(model.rules)
        raise SixvotesError(
            f"{corpus.name} has no labels for {names}. Check --split, or name them with --label_column TASK=COLUMN."
        )
    return corpus


def select_for(models: Sequence[SavedModel], corpora: Sequence[Corpus], outside: Sequence[Path] = ()) -> Selection:
    """Select the posts that can judge all the models, each of which answers out of fold where it can.

    Args:
        models: A post is left out if any of them has learnt it, and cannot answer it out of fold.
        corpora: The same posts for each model, as that model reads them.
        outside: Files of probabilities that join a blend. Their rows may mark posts that their own models have learnt.
    """
    models = _models_for_posts(models, corpora)
    exposures = [model.exposure(corpus, out_of_fold=True) for model, corpus in zip(models, corpora, strict=True)]
    if len(models) == 1:  # a model's name is a local path, and these notes may be published with a tuned copy
        exposures = [replace(exposures[0], who="the model")]
    of_files = [replace(exposure_of_run(Run(path), corpora[0]), who=f"the model of {path.name}") for path in outside]
    selection = select_posts(exposures + of_files)
    notes = list(selection.notes)
    for model, corpus, exposure in zip(models, corpora, exposures, strict=True):
        _refuse_training_set(model, corpus)
        count = np.sum(model.is_out_of_fold(corpus.posts) & selection.is_judged)
        if count:
            who = exposure.who
            notes.append(f"{count:,} posts are answered out of fold, by the members of {who} that never saw them.")
    return replace(selection, notes=notes)


def _models_for_posts(models: Sequence[SavedModel], corpora: Sequence[Corpus]) -> list[SavedModel]:
    return [model.for_posts(corpus.posts) for model, corpus in zip(models, corpora, strict=True)]


def _refuse_training_set(model: SavedModel, corpus: Corpus) -> None:
    """Refuse the model's exact training set, where the model has no record by which to leave out single posts.

    An exported copy or an older checkpoint lacks that record, but may have a fingerprint of its whole training set.
    """
    if model.seen.is_complete:
        return
    fingerprint = corpus.fingerprint()
    for config in model.configs:
        stored = config.get("fingerprints")  # of the training set, and then of the validation set
        if stored and stored[0] == fingerprint:
            raise SixvotesError(f"{model.name} was trained on these very items. Give --data that it never saw.")


def without_learnt_posts(
    models: Sequence[SavedModel], corpora: Sequence[Corpus], notes: Sequence[str], outside: Sequence[Path] = ()
) -> Judged:
    """Keep the posts that `select_for` selects, or refuse if too few remain. Log `notes` and the selection's own."""
    selection = select_for(models, corpora, outside)
    selection.require_enough(corpora[0])
    notes = [*notes, *selection.notes]
    for note in dict.fromkeys(notes):
        logger.warning(note)
    kept = [corpus.take(selection.is_judged) for corpus in corpora]
    return Judged(kept, _models_for_posts(models, corpora), selection.is_judged, notes)
