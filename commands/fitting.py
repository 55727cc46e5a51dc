"""Read the labelled posts on which `tune` and `blend` fit a calibration, thresholds or weights.

The **traffic** is all the posts that the model will meet in use. What is fitted holds there only if the labelled posts
are a random sample of it, so this module refuses data that is visibly no such sample. --data is one of two things:

- A **plain sample**: ordinary labelled data, in which every post counts alike.
- **Lists** that `review --sample` wrote and people have answered. They hold more of the high scores than the traffic
  does, so each sampled post has a weight. The doubtful posts beside the sample were not drawn at random.

A post's **harm** is the share of its votes that find it harmful. `judging.py` says what a learnt post is, and
`analysis/attrition.py` has the limits on how many posts a sample may lose.
"""

import argparse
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

COMPARED_POSTS = 500  # `_require_random_gaps` scores at most this many posts with labels, and as many without


def _refuse_test_split(corpus: Corpus) -> None:
    if "test" in corpus.splits:
        raise SixvotesError("Nothing is fitted on a test split. Give --data that has a dev split, or no splits.")


def posts_trained_on(arguments: argparse.Namespace, model: SavedModel) -> Judged:
    """Read the training posts of a run with --folds, which answers each with the members that have not learnt it."""
    corpora, notes = labelled_posts(arguments, [model], FOR_TRAINING)
    _refuse_test_split(corpora[0])
    return without_learnt_posts([model], corpora, notes, arguments.outside)


def posts_to_fit_on(arguments: argparse.Namespace, model: SavedModel, task: Task | None = None) -> Judged:
    """Read the labelled posts that the model has not learnt, or refuse them if they do not stand for the traffic.

    The checks look at the labels of `task`, which by default is the model's first task that has any. The result has a
    `sample` of weights if the posts come from lists, and None there for a plain sample.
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
    if is_picked.all():
        return _weighted_sample(corpus, listed, model, task, notes, arguments.outside)
    # A listed post that has a split was in the other data anyway, and the list only corrects its label. One without a
    # split may have been added by the list.
    if (is_picked & corpus.in_split("")).any():
        raise SixvotesError(
            f"`review` picked {is_picked.sum():,} of the posts in {corpus.name}, which would skew the fit. Give "
            "either the other data alone, or only lists from `review --sample`."
        )
    _require_random_gaps(every_post, model, task, arguments.device)
    return _plain_sample(corpus, model, task, notes, arguments.outside)


def _weighted_sample(
    corpus: Corpus,
    listed: Sequence[ListedPost],
    model: SavedModel,
    task: Task,
    notes: list[str],
    outside: Sequence[Path],
) -> Judged:
    """Keep the sampled posts of the lists, with the weights by which they stand for the traffic.

    Learnt posts are left out, and pass their weight on to the other posts with the same label.
    """
    if not any(post.mark for post in listed):  # only the rows that --sample drew have a mark
        raise SixvotesError(NO_SAMPLE)
    task.require_harm("A sample from `review`")
    sample, sample_notes = answered_sample(listed, corpus, task)
    notes = notes + sample_notes
    is_sampled = sample.weights > 0
    if not is_sampled.all():
        notes.append(f"Only the random sample is used, and not the {np.sum(~is_sampled):,} doubtful posts beside it.")
    corpus = corpus.take(is_sampled)
    sample = sample.take(is_sampled)
    judged = without_learnt_posts([model], [corpus], notes, outside)
    harm = corpus.gold[task.name].harm(task.harmless_column)
    return replace(judged, sample=without_learnt(sample, ~judged.is_kept, harm, corpus.name, model.name))


def _plain_sample(corpus: Corpus, model: SavedModel, task: Task, notes: list[str], outside: Sequence[Path]) -> Judged:
    """Leave the learnt posts out of a plain sample, or refuse it if that would change how common harm is.

    Any number of posts may go if being learnt has nothing to do with their harm. Otherwise the limit is half of that
    for a weighted sample, because there are no weights here to make up for the loss.
    """
    gold = corpus.gold[task.name]
    is_labelled = gold.voters > 0  # a post may have labels only in other tasks
    harm = gold.harm(task.harmless_column)[is_labelled]
    if task.can_flag:
        attrition.require_harmless_answers(harm, corpus.name)
    judged = without_learnt_posts([model], [corpus], notes, outside)
    is_learnt = ~judged.is_kept[is_labelled]
    if independence_p_value(is_learnt, harm) < attrition.CONVINCING:
        attrition.require_few_learnt(
            is_learnt, harm, Sample.even(len(harm)), attrition.FEW / 2, corpus.name, model.name
        )
    return judged


def _require_random_gaps(every_post: Corpus, model: SavedModel, task: Task, device: str | None) -> None:
    """Refuse data in which the model scores the posts without a label for `task` differently from those with one.

    That happens when people mark the harmful posts and leave the others blank. The check loads the model for itself,
    since the fitting runs on a copy and never sees an unlabelled post. It is therefore skipped if few labels are
    missing. It is also skipped for a blend with --outside files, which need not answer the unlabelled posts.
    """
    is_labelled = every_post.with_parents().gold[task.name].voters > 0
    if is_labelled.mean() > 1 - attrition.FEW / 4 or model.outside:
        return
    random = np.random.default_rng(0)
    drawn = [random.permutation(np.flatnonzero(side))[:COMPARED_POSTS] for side in (is_labelled, ~is_labelled)]
    rows = np.concatenate(drawn)
    forecasts = model.predictor(device, out_of_fold=True).forecast(every_post.take(rows).posts)
    if independence_p_value(is_labelled[rows], harm_scores(forecasts[task.name], task)) < attrition.CONVINCING:
        raise SixvotesError(
            f"{every_post.name}: {np.sum(~is_labelled):,} posts have no label for {task.name}, and the model's scores "
            "show that they are not a random part, so the rest does not stand for the traffic. Label them all. "
            f"{attrition.FILL_IN}"
        )
