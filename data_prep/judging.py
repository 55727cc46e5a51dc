"""The one rule for which labelled posts judge a model. Training and every command that scores or fits follow it.

1. Of several splits, dev judges. Without one it is test, unless something is fitted, and otherwise all the rest.
2. A post that the model has learnt does not judge it. Under --keep_together, neither do the others of its group.
3. A stock phrase, such as "ok", judges it all the same among new posts, since the traffic will hold it as often.

A post *judges* a model if it counts in the model's scores. It is *learnt* if the model was trained on it. A *stock
phrase* is a short text that many people write, as `posts.stock_phrases` finds them. `default_split` is the first step,
and `select_posts` the other two. Each returns notes, which belong beside the scores wherever those are written.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..errors import SixvotesError
from ..metrics.scheme import Bools, Ints
from .corpus import Corpus
from .tasks import Task

# A post's familiarity: how well a model knows it. FITTED posts chose its epoch, its calibration, a threshold or a
# weight. A STOCK_PHRASE is one that it has learnt. The levels are compared and maximised, so their order matters.
UNSEEN, FITTED, STOCK_PHRASE, LEARNT = range(4)
FEWEST_POSTS = 20  # to score a model on, where some were left out because it has learnt them
MOST_LEARNT_AMONG_NEW = 0.1  # new posts hold a few copies of training posts, such as viral ones

# The splits to try, in order, where --split names none.
FOR_SCORING = ("dev", "test")
FOR_FITTING = ("dev",)
FOR_TRAINING = ()  # no split is preferred, which gives the posts that `train` would learn


def default_split(corpus: Corpus, preferred: Sequence[str]) -> tuple[Corpus, list[str]]:
    """Return the first `preferred` split that has labels, or else the posts that `train` would learn, with notes.

    A corpus of just one split, or without any, is returned whole. One with only dev and test posts gives dev as the
    last resort, even without labels.
    """
    if len(set(corpus.splits)) < 2:
        return corpus, []
    labelled = [split for split in preferred if (corpus.in_split(split) & corpus.labelled).any()]
    is_chosen = corpus.in_split(labelled[0]) if labelled else corpus.in_split("train", "")
    if not is_chosen.any():
        is_chosen = corpus.in_split("dev")
    is_passed_over = corpus.labelled & ~is_chosen
    notes = []
    if "test" in preferred and (count := np.sum(is_passed_over & corpus.in_split("test"))):
        notes.append(f"The {count:,} test posts are not scored. Once your choice is final, pass --split test.")
    if count := np.sum(is_passed_over & corpus.in_split("")):
        notes.append(f"The {labelled[0]} split is used, and not {count:,} posts without a split. Give those alone.")
    return corpus.take(is_chosen), notes


def labelled_under(corpus: Corpus, tasks: Iterable[Task]) -> Corpus:
    """Return the labelled posts, with their votes counted as a model's `tasks` define."""
    corpus = corpus.take(corpus.labelled).with_parents()
    for task in tasks:
        corpus = corpus.with_task(task)
    return corpus


def posts_text(corpus: Corpus) -> str:
    """Name the posts, as in `400 posts of the dev split`."""
    splits = " and ".join(sorted(set(corpus.splits) - {""}))
    return f"{len(corpus):,} posts of the {splits} split" if splits else f"{len(corpus):,} posts"


def notes_on_shared_groups(training: Corpus, judging: Corpus) -> list[str]:
    """Return a note if both corpora have a value of --keep_together, as the data's own splits may. Else return []."""
    shared = set(chain(*training.together)) & set(chain(*judging.together))
    if not shared:
        return []
    return [
        f"The data's own splits stay as they are, although {len(shared):,} values of --keep_together occur both in "
        "training and in validation or test, which flatters the scores. `train --validation 0.1` draws a validation "
        "split that shares none."
    ]


def are_new_posts(familiarity: Ints) -> bool:
    """Tell whether posts with this `familiarity` [posts] are new to a model, and not its own training data.

    In its training data, a stock phrase is the very row that the model learnt. Among new posts, it is a coincidence.
    """
    others = familiarity[familiarity != STOCK_PHRASE]
    return len(others) > 0 and bool(np.mean(others == LEARNT) <= MOST_LEARNT_AMONG_NEW)


def counts_as_learnt(familiarity: Ints) -> Bools:
    """Mark the learnt posts. Stock phrases are among them only in the model's training data."""
    return familiarity >= (LEARNT if are_new_posts(familiarity) else STOCK_PHRASE)


def notes_on_stock_phrases(count: int, who: str) -> list[str]:
    if not count:
        return []
    return [
        f'{count:,} posts are stock phrases, such as "ok", that {who} has learnt. They count, as new ones will recur.'
    ]


def note_on_missing_record(who: str) -> str:
    return (
        f"There is no full record of the training posts of {who}, since it is or comes from an exported copy or an "
        "older checkpoint. If it was trained on any of these posts, the figures are too high."
    )


@dataclass(frozen=True)
class Exposure:
    """What one model, as it answers some posts, has seen of them. The arrays have an entry for each post."""

    who: str  # what notes call the model
    familiarity: Ints  # UNSEEN, FITTED, STOCK_PHRASE or LEARNT
    in_learnt_group: Bools  # whether it has learnt any post of this post's --keep_together group
    has_record: bool = True  # False if not all its training posts are known, so that it may have learnt more


@dataclass(frozen=True)
class Selection:
    """The posts that judge some models, and why the others do not."""

    is_judged: Bools  # [posts]
    notes: list[str]
    trained_on_posts: str  # the names of the models that have learnt any of the posts, as in "a or b", or empty
    trained_on_groups: str  # and of those that have learnt others of their groups

    @property
    def left_out(self) -> int:
        return int(np.sum(~self.is_judged))

    @property
    def are_enough(self) -> bool:
        """Tell whether at least `FEWEST_POSTS` remain, or all of a smaller set."""
        return bool(self.is_judged.sum() >= min(len(self.is_judged), FEWEST_POSTS))

    def require_enough(
        self, corpus: Corpus, remedy: str = "Give --data that it never saw, or train it with --folds."
    ) -> None:
        """Refuse unless enough of the corpus's posts remain. `remedy` ends the message if the posts were learnt."""
        if self.are_enough:
            return
        counts = f"{self.left_out:,} of the {len(corpus):,}, so fewer than {FEWEST_POSTS} remain"
        if self.trained_on_groups:
            raise SixvotesError(
                f"{corpus.name}: {self.trained_on_groups} was trained on these items or on others of their groups, "
                f"{counts}. Train it with the same --keep_together, or let them count with --keep_together none."
            )
        raise SixvotesError(
            f"{corpus.name}: {self.trained_on_posts} was trained on these very items, {counts}. {remedy}"
        )


def select_posts(exposures: Sequence[Exposure]) -> Selection:
    """Select the posts that can judge every one of the models, so that all are scored on the same."""
    learnt = [counts_as_learnt(exposure.familiarity) for exposure in exposures]
    is_learnt = np.any(learnt, axis=0)
    grouped = [exposure.in_learnt_group & ~is_learnt for exposure in exposures]
    is_grouped = np.any(grouped, axis=0)
    is_judged = ~is_learnt & ~is_grouped

    trained_on_posts = _names(exposures, learnt)
    trained_on_groups = _names(exposures, grouped)
    notes = []
    if trained_on_posts:
        share = f"{is_learnt.sum():,} of the {len(is_judged):,} posts"
        notes.append(f"Left out {share}, because {trained_on_posts} was trained on them.")
    if trained_on_groups:
        share = f"{is_grouped.sum():,} of the {len(is_judged):,} posts"
        notes.append(f"Left out {share}, because {trained_on_groups} was trained on others of their groups.")
    for exposure in exposures:
        notes += _notes_on_judged(exposure, is_judged)
    return Selection(is_judged, notes, trained_on_posts, trained_on_groups)


def _names(exposures: Sequence[Exposure], marked: Sequence[Bools]) -> str:
    """Name the models for which any post is marked."""
    names = [exposure.who for exposure, rows in zip(exposures, marked, strict=True) if rows.any()]
    return " or ".join(dict.fromkeys(names))


def _notes_on_judged(exposure: Exposure, is_judged: Bools) -> list[str]:
    familiarity = exposure.familiarity[is_judged]
    notes = notes_on_stock_phrases(int(np.sum(familiarity == STOCK_PHRASE)), exposure.who)
    if fitted := np.sum(familiarity == FITTED):
        notes.append(
            f"{fitted:,} of the posts served to choose or calibrate {exposure.who}, which flatters it a little."
        )
    if not exposure.has_record:
        notes.append(note_on_missing_record(exposure.who))
    return notes
