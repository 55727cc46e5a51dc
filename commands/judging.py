"""The labelled posts that a command scores or fits a model on: a split of the data, less what the model has learnt."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..analysis.traffic import NO_SAMPLE, answered_sample, read_lists
from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus
from ..data_prep.reviews import holds_review, post_keys
from ..data_prep.splits import FEWEST_POSTS
from ..errors import SixvotesError
from ..inference.saved_model import FITTED, LEARNT, SavedModel
from ..metrics.sample import Sample
from .flags import read_options

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judged:
    corpora: list[Corpus]  # the same posts for each model, under its own tasks and with its own context
    left_out: int
    notes: list[str]  # for the reader of the scores. They are logged too.
    sample: Sample | None = None  # for posts that `review --sample` drew

    @property
    def corpus(self) -> Corpus:
        return self.corpora[0]


def posts_to_judge(arguments: argparse.Namespace, models: Sequence[SavedModel], usual_splits: Sequence[str]) -> Judged:
    """Read the labelled posts that none of the models has learnt.

    Of data with several splits, the first of `usual_splits` that the data has is used, unless --split names another.
    Forecast the posts with `predictor(out_of_fold=True)`, since one member of a run with folds may have learnt a post.
    """
    corpora = [_labelled_split(arguments, model, usual_splits) for model in models]
    if len(set(map(len, corpora))) > 1:
        raise SixvotesError(f"{corpora[0].name} labels other posts for one model than for another. Score each alone.")
    notes = []
    if holds_review(corpora[0]) and "" in corpora[0].splits:
        notes.append("`review` picked some of these posts, so the scores do not describe the traffic.")
    return _without_learnt_posts(models, corpora, notes)


def _without_learnt_posts(
    models: Sequence[SavedModel], corpora: Sequence[Corpus], notes: list[str], sample: Sample | None = None
) -> Judged:
    pairs = list(zip(models, corpora, strict=True))
    familiarity = np.max([model.familiarity(corpus.posts) for model, corpus in pairs], axis=0)
    is_unseen, total = familiarity < LEARNT, len(familiarity)
    who = models[0].name if len(models) == 1 else "a model"
    if is_unseen.sum() < min(total, FEWEST_POSTS):
        raise SixvotesError(
            f"{corpora[0].name}: {who} was trained on these very items, {np.sum(~is_unseen):,} of the {total:,}, so "
            f"fewer than {FEWEST_POSTS} remain. Give --data that it never saw, or train it with --folds."
        )
    if left_out := int(np.sum(~is_unseen)):
        notes.append(f"Left out {left_out:,} of the {total:,} posts, because {who} was trained on them.")
    if fitted := int(np.sum(familiarity == FITTED)):
        notes.append(f"{fitted:,} of the posts served to choose or calibrate {who}, which flatters it a little.")
    for model, corpus in pairs:
        if folded := int(np.sum(model.is_out_of_fold(corpus.posts) & is_unseen)):
            notes.append(
                f"{folded:,} posts are answered out of fold, by the members of {model.name} that never saw them."
            )
        if not model.seen.is_complete:
            notes.append(_note_on_missing_record(model, corpus))
    for note in notes:
        logger.warning(note)
    return Judged([corpus.take(is_unseen) for corpus in corpora], left_out, notes, sample and sample.take(is_unseen))


def posts_to_fit_on(arguments: argparse.Namespace, model: SavedModel, usual_split: str) -> Judged:
    """Read the labelled posts that the model has not learnt. Of lists from `review`, only the sample will do."""
    corpus = _labelled_split(arguments, model, [usual_split])
    if "test" in corpus.splits:
        raise SixvotesError("Nothing is fitted on a test split. Give --data that has a dev split, or no splits.")
    if usual_split == "train" or not holds_review(corpus):
        return _without_learnt_posts([model], [corpus], [])
    listed = read_lists(arguments.data, model.reading(read_options(arguments)), corpus)
    answered = {post.key for post in listed if post.is_answered}
    is_listed = np.array([key in answered for key in post_keys(corpus, corpus.has_ids)])
    if not is_listed.all():
        if (is_listed & corpus.in_split("")).any():  # within a split, a list only corrects labels
            raise SixvotesError(
                f"`review` picked {is_listed.sum():,} of the posts in {corpus.name}, which would skew the fit. Give "
                "either the other data alone, or only lists from `review --sample`."
            )
        return _without_learnt_posts([model], [corpus], [])
    if not any(post.mark for post in listed):
        raise SixvotesError(NO_SAMPLE)
    sample, notes = answered_sample(listed, corpus, model.tasks[0])
    is_sampled = sample.weights > 0
    if not is_sampled.all():
        notes.append(f"Only the random sample is used, and not the {np.sum(~is_sampled):,} doubtful posts beside it.")
    return _without_learnt_posts([model], [corpus.take(is_sampled)], notes, sample.take(is_sampled))


def _note_on_missing_record(model: SavedModel, corpus: Corpus) -> str:
    """Warn of a model that has only a digest of its whole training set, and refuse a corpus with that digest."""
    if any(config.get("fingerprints", [""])[:1] == [corpus.fingerprint()] for config in model.configs):
        raise SixvotesError(f"{model.name} was trained on these very items. Give --data that it never saw.")
    return (
        f"{model.name} has no full record of its training posts, since it is or comes from an exported copy or an "
        "older checkpoint. If it was trained on any of these, the figures are too high."
    )


def _one_split(corpus: Corpus, asked_for: str | None, usual: str) -> Corpus:
    if asked_for:
        return corpus.only_split(asked_for)
    if usual == "train" and "" in corpus.splits:  # `train` learns the posts that have no split
        return corpus.take(corpus.in_split("train", ""))
    if unsplit := int(np.sum(corpus.in_split("") & corpus.labelled)):
        logger.warning(
            "Using the %s split, and not %d posts without a split. Give those alone to use them.", usual, unsplit
        )
    return corpus.only_split(usual)


def _labelled_split(arguments: argparse.Namespace, model: SavedModel, usual_splits: Sequence[str]) -> Corpus:
    options, groups = model.reading(read_options(arguments)), getattr(arguments, "annotator_groups", ())
    corpus = read_corpus(arguments.data, options, like=model.tasks, annotator_groups=groups)
    corpus.require_groups(groups)
    if arguments.split or len(set(corpus.splits)) > 1:
        present = [split for split in usual_splits if (corpus.in_split(split) & corpus.labelled).any()]
        corpus = _one_split(corpus, arguments.split, (present or usual_splits)[0])
    corpus = corpus.take(corpus.labelled).with_parents()
    if not any(task.name in corpus.gold and corpus.gold[task.name].voters.any() for task in model.tasks):
        names = ", ".join(task.name for task in model.tasks)
        raise SixvotesError(
            f"{corpus.name} has no labels for {names}. Check --split, or name them with --label_column TASK=COLUMN."
        )
    for task in model.tasks:
        corpus = corpus.with_task(task)
    return corpus
