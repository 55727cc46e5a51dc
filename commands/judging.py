"""Read the labelled posts that a command scores or fits a model on, by the rule in `data_prep/judging.py`."""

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
    """The posts that judge some models, and those models."""

    corpora: list[Corpus]  # the same posts for each model, under its own tasks and with its own context
    models: list[SavedModel]  # as they answer these posts. Forecast with their `predictor(out_of_fold=True)`.
    is_kept: Bools  # for each of the labelled posts that were read
    notes: list[str]  # for the reader of the scores. They are logged too.
    sample: Sample | None = None  # for posts that `review --sample` drew

    @property
    def corpus(self) -> Corpus:
        return self.corpora[0]

    @property
    def left_out(self) -> int:
        return int(np.sum(~self.is_kept))

    @property
    def caveats(self) -> dict[str, Any]:
        """Return the entries for a validation report."""
        return {"left_out": self.left_out, "note": " ".join(self.notes)}


def posts_to_judge(arguments: argparse.Namespace, models: Sequence[SavedModel]) -> Judged:
    """Read the labelled posts on which all the models can be scored."""
    corpora, notes = labelled_posts(arguments, models, FOR_SCORING)
    return without_learnt_posts(models, corpora, notes)


def labelled_posts(
    arguments: argparse.Namespace, models: Sequence[SavedModel], preferred_splits: Sequence[str]
) -> tuple[list[Corpus], list[str]]:
    """Read one split of --data for each model, as that model reads it. Return the corpora, and notes on the split."""
    trained_groups = next((model.kept_together for model in models if model.kept_together), None)
    corpora = []
    for model in models:
        corpus, notes = read_split(arguments, model, preferred_splits, trained_groups)
        corpora.append(labelled_for(corpus, model))
    if len(set(map(len, corpora))) > 1:
        raise SixvotesError(f"{corpora[0].name} labels other posts for one model than for another. Score each alone.")
    return corpora, notes


def read_split(
    arguments: argparse.Namespace, model: SavedModel, preferred_splits: Sequence[str], trained_groups: str | None
) -> tuple[Corpus, list[str]]:
    """Read one split of --data, with any posts that have no label. Return it, and notes.

    Without --split, it is the first of the `preferred_splits` that has labels. `trained_groups` is the --keep_together
    column of the training.
    """
    annotator_groups = getattr(arguments, "annotator_groups", ())
    read = partial(read_corpus, arguments.data, like=model.tasks, annotator_groups=annotator_groups)
    whole, notes = read_with_groups(read, model.reading(read_options(arguments)), trained_groups)
    whole.require_groups(annotator_groups)
    if arguments.split:
        corpus = whole.only_split(arguments.split)
    else:
        corpus, split_notes = default_split(whole, preferred_splits)
        notes += split_notes
    return corpus, notes + notes_on_training_split(whole, corpus)


def read_with_groups(
    read: Callable[[ReadOptions], Corpus], options: ReadOptions, trained_groups: str | None
) -> tuple[Corpus, list[str]]:
    """Read the data with the groups of --keep_together, or else with the column by which a model was trained."""
    if options.keep_together == "none":
        return read(replace(options, keep_together=None)), []
    if options.keep_together:
        corpus = read(options)
        if not any(corpus.together):
            raise SixvotesError(f"{corpus.name} has no values in {options.keep_together!r}. Check --keep_together.")
        return corpus, []
    if not trained_groups:
        return read(options), []
    with suppress(SixvotesError):  # new data need not have the column, and any other fault is raised again below
        corpus = read(replace(options, keep_together=trained_groups))
        if any(corpus.together):
            return corpus, [f"The posts of each {trained_groups} are one group, as they were in training."]
    note = f"The data has no {trained_groups}, which training kept together, so each post stands alone."
    return read(options), [note]


def notes_on_training_split(whole: Corpus, judging: Corpus) -> list[str]:
    """Say if a dev or test split shares groups with the rest of the data, as `train` does."""
    if judging.in_split("train", "").any():
        return []
    return notes_on_shared_groups(whole.take(whole.in_split("train", "")), judging)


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

    `outside` are files of probabilities that join a blend. Their models may have learnt posts too.
    """
    models = _as_they_answer(models, corpora)
    exposures = [model.exposure(corpus, out_of_fold=True) for model, corpus in zip(models, corpora, strict=True)]
    if len(models) == 1:  # its notes may be published with a tuned copy, and its name is a path on this machine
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


def _as_they_answer(models: Sequence[SavedModel], corpora: Sequence[Corpus]) -> list[SavedModel]:
    return [model.for_posts(corpus.posts) for model, corpus in zip(models, corpora, strict=True)]


def _refuse_training_set(model: SavedModel, corpus: Corpus) -> None:
    """A model without a record of its posts still has a digest of its whole training set."""
    if model.seen.is_complete:
        return
    fingerprint = corpus.fingerprint()
    if any(fingerprint in config.get("fingerprints", [])[:1] for config in model.configs):
        raise SixvotesError(f"{model.name} was trained on these very items. Give --data that it never saw.")


def without_learnt_posts(
    models: Sequence[SavedModel], corpora: Sequence[Corpus], notes: Sequence[str], outside: Sequence[Path] = ()
) -> Judged:
    """Keep the posts that `select_for` selects, or refuse if too few remain. Its notes are added to `notes`."""
    selection = select_for(models, corpora, outside)
    selection.require_enough(corpora[0])
    notes = [*notes, *selection.notes]
    for note in dict.fromkeys(notes):
        logger.warning(note)
    kept = [corpus.take(selection.is_judged) for corpus in corpora]
    return Judged(kept, _as_they_answer(models, corpora), selection.is_judged, notes)
