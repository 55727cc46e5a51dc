"""Whether a random sample still stands for the traffic after some of its posts have dropped out.

The **traffic** is all the posts that a site receives. `review --sample` sorts them into **strata** by a model's score
(`metrics/sample.py`), and makes a random **draw** from each. People then answer the drawn posts in a **list**, such as
a spreadsheet. A post's **harm** is the share of its answers that find it harmful.

A post drops out if nobody answers it, or if the model has **learnt** it, that is, was trained on it. That does no
damage if the reason has nothing to do with the label, as when a list is only half done. Otherwise the estimates in
`traffic.py` can correct for a few such posts, and the checks here refuse a sample with many. The argument `name` is
always the data's name, for the message.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import SixvotesError
from ..metrics.sample import STRATA, Sample, independence_p_value
from ..metrics.scheme import Bools, Floats, Ints

FEW = 0.2  # the largest share of a sample that may drop out and still be corrected for
# `commands/fitting.py` and `commands/review.py` have stricter limits, as fractions of FEW. All the limits here are
# judgements, which `benchmarks/moderation_loop.py` tries on sheets with each kind of gap.
# Limits for the p-value of "posts dropped out at random". A correction only widens the intervals, so it takes less
# evidence than a refusal.
SUSPICIOUS = 0.1  # below it, correct
CONVINCING = 0.005  # below it, refuse
FILL_IN = "Write the harmless label too, and a best guess where you cannot decide."


@dataclass(frozen=True)
class DrawnRow:
    """A sampled post, and where it stood in the list that `review` wrote.

    The user may have sorted the list or deleted rows, so only a range is known: the row stood between `top` and
    `bottom`, where 0 is the list's start and 1 is its end.
    """

    stratum: int  # an index into STRATA
    top: float
    bottom: float
    is_answered: bool


def _reached(rows: Sequence[DrawnRow]) -> list[DrawnRow]:
    """Return the rows that a reviewer must have seen: the answered ones, and those that surely stood between two.

    `start` is the latest place at which the first answered row can have ended, and `end` the earliest at which the last
    one can have begun.
    """
    answered = [row for row in rows if row.is_answered]
    start = min(row.bottom for row in answered)
    end = max(row.top for row in answered)
    return [row for row in rows if row.is_answered or (start <= row.top and row.bottom <= end)]


def skipped_shares(rows: Sequence[DrawnRow], name: str) -> Floats:
    """Return [strata]: the share of each stratum's rows that may have been skipped because of their label.

    A list is in random order, so the rows before the first answer and after the last do not matter. Nor do empty rows
    between those if they fall evenly on the strata. If they follow the strata, they follow the model's scores, and so
    probably the labels. The outcome then depends on how many rows are empty:

    - Up to `FEW`, on `SUSPICIOUS` evidence: their shares are returned, by which the intervals widen.
    - More than `FEW`, on `CONVINCING` evidence: the sample is refused.
    - On weaker evidence, the rows count as skipped at random, and all shares are 0. Widening for more than `FEW` would
      make the intervals useless, and on `SUSPICIOUS` evidence that would strike one honest list in ten.

    `rows` are all the rows of one draw, of which at least one must be answered.
    """
    shares = np.zeros(len(STRATA))
    reached = _reached(rows)
    is_skipped = np.array([not row.is_answered for row in reached])
    strata = np.array([row.stratum for row in reached])
    # People skip the clearly harmless posts, which gives a trend, or the doubtful ones, which lie in the middle.
    patterns = (strata, strata == STRATA.index("near"))
    p_values = [independence_p_value(is_skipped, pattern.astype(float)) for pattern in patterns]
    p_value = min(p_values) * len(patterns)  # Bonferroni's correction
    if is_skipped.mean() > FEW and p_value < CONVINCING:
        raise SixvotesError(
            f"{name}: {is_skipped.sum():,} sampled rows among the answered ones are empty or missing, and they are "
            f"not a random part, so the rest does not stand for the traffic. Answer those rows. {FILL_IN}"
        )
    if is_skipped.mean() <= FEW and p_value < SUSPICIOUS:
        for stratum in np.unique(strata):
            shares[stratum] = is_skipped[strata == stratum].mean()
    return shares


def require_harmless_answers(harm: Floats, name: str) -> None:
    """Refuse posts of which nobody found any harmless: every threshold would seem to be right on them.

    `harm` is each post's share of harmful votes, with shape [posts].
    """
    if (harm == 1).all():
        raise SixvotesError(
            f"{name}: all {len(harm):,} labelled posts are harmful, so they are no sample of the traffic. An empty "
            f"cell is no answer. {FILL_IN}"
        )


def require_blind_second_opinions(sample: Sample, voters: Floats, harm: Floats, name: str) -> None:
    """Refuse second answers that were given only to posts of one label, since they can move the harm only one way.

    `voters` counts each post's answers, and `harm` is the share that find it harmful. Both have shape [posts].
    """
    blocks: Ints = sample.draws * len(STRATA) + sample.strata  # a post is compared only within its draw and stratum
    if independence_p_value(voters > 1, harm, blocks) < CONVINCING:
        raise SixvotesError(
            f"{name}: whether a sampled post has a second answer depends on its label, which skews the estimates. "
            f"Have each reviewer work from the top, or give the first reviewer's answers alone. {FILL_IN}"
        )


def require_few_learnt(is_learnt: Bools, harm: Floats, sample: Sample, limit: float, name: str, who: str) -> None:
    """Refuse a sample of which a model has learnt too much.

    Args:
        is_learnt: Whether the model was trained on each post, with shape [posts].
        harm: Each post's share of harmful votes, or else its score, with shape [posts].
        sample: The posts' weights and strata.
        limit: The largest share of the harm, and of the flagged stratum, that may lie in learnt posts.
        name: The data's name, for the message.
        who: The model's name, for the message.
    """
    shares = []
    for part in (harm, sample.strata == STRATA.index("flagged")):
        weights = sample.weights * part
        shares.append(weights[is_learnt].sum() / max(weights.sum(), 1e-12))
    if max(shares) > limit:
        raise SixvotesError(
            f"{name}: {who} was trained on these very items, or on {max(shares):.0%} of the harmful or flagged ones. "
            "It knows those by heart, and without them the rest does not stand for the traffic. Use only posts that "
            "came in after its training data was drawn, or train it with --folds."
        )
