"""The labelled posts on which `tune` and `blend` fit a model. They must stand for the traffic that it will meet."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..analysis import attrition
from ..analysis.traffic import NO_SAMPLE, answered_sample, is_listed, read_lists, without_learnt
from ..data_prep.corpus import Corpus
from ..data_prep.judging import FOR_FITTING, FOR_TRAINING
from ..data_prep.reviews import ListedPost
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.answering import harm_scores
from ..inference.saved_model import SavedModel
from ..metrics.sample import Sample, independence_p_value
from .flags import read_options
from .judging import Judged, labelled_for, labelled_posts, read_split, without_learnt_posts

logger = logging.getLogger(__name__)

COMPARED_POSTS = 500  # with labels, and as many without


def _refuse_test_split(corpus: Corpus) -> None:
    if "test" in corpus.splits:
        raise SixvotesError("Nothing is fitted on a test split. Give --data that has a dev split, or no splits.")


def posts_trained_on(arguments: argparse.Namespace, model: SavedModel) -> Judged:
    """Read the training posts of a run with folds, which it answers out of fold."""
    corpora, notes = labelled_posts(arguments, [model], FOR_TRAINING)
    _refuse_test_split(corpora[0])
    return without_learnt_posts([model], corpora, notes, arguments.outside)


def posts_to_fit_on(arguments: argparse.Namespace, model: SavedModel, task: Task | None = None) -> Judged:
    """Read the labelled posts that the model has not learnt. Of lists from `review`, only the sample will do.

    `task` is the one whose labels must stand for the traffic. By default it is the first that has any.
    """
    every_post, notes = read_split(arguments, model, FOR_FITTING, model.kept_together)
    corpus = labelled_for(every_post, model)
    _refuse_test_split(corpus)
    labelled = corpus.labelled_tasks(model.rules)
    task = task or model.task_named(labelled[0])
    if task.name not in labelled:
        raise SixvotesError(f"{corpus.name} has no labels for {task.name}. Choose another --task.")

    listed = read_lists(arguments.data, model.reading(read_options(arguments)), corpus)
    is_picked = is_listed(corpus, listed)
    if not is_picked.all():
        if (is_picked & corpus.in_split("")).any():  # within a split, a list only corrects labels
            raise SixvotesError(
                f"`review` picked {is_picked.sum():,} of the posts in {corpus.name}, which would skew the fit. Give "
                "either the other data alone, or only lists from `review --sample`."
            )
        _require_random_gaps(every_post, model, task, arguments.device)
        return _even_sample(corpus, model, task, notes, arguments.outside)
    return _weighted_sample(corpus, listed, model, task, arguments.outside)


def _weighted_sample(
    corpus: Corpus, listed: Sequence[ListedPost], model: SavedModel, task: Task, outside: Sequence[Path]
) -> Judged:
    """Keep the random sample of the lists from `review`, with the weights by which it stands for the traffic."""
    if not any(post.mark for post in listed):
        raise SixvotesError(NO_SAMPLE)
    task.require_harm("A sample from `review`")
    sample, notes = answered_sample(listed, corpus, task)
    is_sampled = sample.weights > 0
    if not is_sampled.all():
        notes.append(f"Only the random sample is used, and not the {np.sum(~is_sampled):,} doubtful posts beside it.")
    corpus = corpus.take(is_sampled)
    sample = sample.take(is_sampled)
    judged = without_learnt_posts([model], [corpus], notes, outside)
    harm = corpus.gold[task.name].harm(task.harmless_column)
    return replace(judged, sample=without_learnt(sample, ~judged.is_kept, harm, corpus.name, model.name))


def _even_sample(corpus: Corpus, model: SavedModel, task: Task, notes: list[str], outside: Sequence[Path]) -> Judged:
    """Leave out the learnt posts, unless they hold much of the harm and are no random part of the posts."""
    gold = corpus.gold[task.name]
    is_labelled = gold.voters > 0
    harm = gold.harm(task.harmless_column)
    if task.can_flag:
        attrition.require_harmless_answers(harm[is_labelled], corpus.name)
    judged = without_learnt_posts([model], [corpus], notes, outside)
    is_learnt = ~judged.is_kept[is_labelled]
    harm = harm[is_labelled]
    if independence_p_value(is_learnt, harm) < attrition.CONVINCING:
        # Nothing makes up for the posts here, so fewer may go than from a weighted sample.
        attrition.require_few_learnt(
            is_learnt, harm, Sample.even(len(harm)), attrition.FEW / 2, corpus.name, model.name
        )
    return judged


def _require_random_gaps(every_post: Corpus, model: SavedModel, task: Task, device: str | None) -> None:
    """Refuse data in which the posts without a label are of another kind, as the model sees them, than the rest.

    This loads the untuned model, and only if many labels are missing, so that a refusal comes before any fitting.
    """
    is_labelled = every_post.labelled
    if is_labelled.mean() > 1 - attrition.FEW / 4 or model.outside:  # a file of probabilities need not answer them
        return
    random = np.random.default_rng(0)
    parts = [random.permutation(np.flatnonzero(rows))[:COMPARED_POSTS] for rows in (is_labelled, ~is_labelled)]
    rows = np.concatenate(parts)
    forecasts = model.predictor(device, out_of_fold=True).forecast(every_post.take(rows).posts)
    if independence_p_value(is_labelled[rows], harm_scores(forecasts[task.name], task)) < attrition.CONVINCING:
        raise SixvotesError(
            f"{every_post.name}: {np.sum(~is_labelled):,} posts have no label, and the model's scores show that they "
            f"are not a random part, so the rest does not stand for the traffic. Label them all. {attrition.FILL_IN}"
        )
