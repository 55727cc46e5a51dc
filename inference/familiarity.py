"""How well a model knows some posts, and which of its members may answer them out of fold.

A member is one checkpoint, and a run is the members that one training made. A member's **familiarity** with a post is
one of four numbers from `data_prep/judging.py`. The code compares them, so their rising order matters:

    UNSEEN        It has never met the post.
    FITTED        The post helped to choose its epoch, its calibration, a threshold or a weight.
    STOCK_PHRASE  It was trained on the post, but that is a short text which many people write, such as "ok".
    LEARNT        It was trained on the post.

A model is scored **out of fold** by two rules:

- Within one run, a post is answered only by the members that know it least. Under `--folds`, those held it out.
- A member from `--refit` has learnt every training post, so it leaves those posts to the folds of its run.

Where `model.answers_new_posts`, the posts are not the training data, so a stock phrase among them is not the row that
was learnt. It is then not left to others, and is answered as it would be in use.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..data_prep.judging import LEARNT, STOCK_PHRASE
from ..data_prep.posts import Posts
from ..data_prep.splits import with_whole_groups
from ..metrics.scheme import Bools, Floats, Ints

if TYPE_CHECKING:
    from .saved_model import SavedModel


@dataclass(frozen=True)
class Familiarity:
    """Looks the posts up in the records of seen posts that the model's members keep. No weights are loaded."""

    model: "SavedModel"
    posts: Posts

    @cached_property
    def by_member(self) -> Ints:
        """Return [members, posts]: each member's own familiarity with each post."""
        records = zip(self.model.seen_by_member, self.model.configs, strict=True)
        return np.array([seen.familiarity(self.posts, config.get("context_columns", ())) for seen, config in records])

    @cached_property
    def of_folds(self) -> dict[int, "Familiarity"]:
        """Return the familiarity of each refitted member's folds, by that member's index."""
        return {index: Familiarity(folds, self.posts) for index, folds in enumerate(self.model.folds) if folds}

    def is_left_to_folds(self, index: int) -> Bools:
        """Mark [posts] those that the refitted member with this index leaves to its folds."""
        return np.asarray(self.by_member[index] >= (LEARNT if self.model.answers_new_posts else STOCK_PHRASE))

    @cached_property
    def by_run(self) -> list[Ints]:
        """Return the familiarities [members, posts] by which members are chosen, in an array for each run.

        Where a refitted member leaves a post to its folds, the folds' familiarity stands in place of its own.
        """
        levels = self.by_member.copy()
        for index, folds in self.of_folds.items():
            levels[index] = np.where(self.is_left_to_folds(index), folds.out_of_fold(), levels[index])
        runs = np.split(levels, np.cumsum(self.model.parts)[:-1])
        if self.model.answers_new_posts:  # all members then count as knowing a stock phrase alike, so all answer it
            for run in runs:
                run[:, run.max(axis=0) == STOCK_PHRASE] = STOCK_PHRASE
        return runs

    def out_of_fold(self) -> Ints:
        """Return [posts]: the highest familiarity among the members that answer each post out of fold."""
        return np.asarray(np.max([run.min(axis=0) for run in self.by_run], axis=0))

    def is_out_of_fold(self) -> Bools:
        """Mark [posts] those that some member leaves to other members, or to its folds."""
        masks = [np.ptp(run, axis=0) > 0 for run in self.by_run]  # where the run's members differ in familiarity
        masks += [self.is_left_to_folds(index) for index in self.of_folds]
        return np.asarray(np.any(masks, axis=0))

    def member_weights(self) -> Floats:
        """Return [members, posts]: zero where a member does not answer out of fold.

        On every post, the weights of a run's members add up to their number, so each run keeps its say in an ensemble.
        """
        weights = []
        for run in self.by_run:
            knows_least = run == run.min(axis=0)
            weights.append(knows_least / knows_least.mean(axis=0))
        return np.vstack(weights)

    def in_learnt_group(self, groups: Ints) -> Bools:
        """Mark [posts] each for which a member that answers it out of fold has learnt some post of its group.

        `groups` [posts] numbers the groups of `--keep_together`, such as authors.
        """
        has_learnt_group = np.array([with_whole_groups(groups, levels == LEARNT) for levels in self.by_member])
        for index, folds in self.of_folds.items():
            is_left = self.is_left_to_folds(index)
            has_learnt_group[index, is_left] = folds.in_learnt_group(groups)[is_left]
        answers = self.member_weights() > 0
        return np.asarray((has_learnt_group & answers).any(axis=0))
