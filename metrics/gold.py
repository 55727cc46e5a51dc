"""From votes to soft golds, hard golds and difficulty levels, by EXIST's rule.

An item's **soft gold** is each class's share of its votes, and its **hard gold** is the classes that win the vote. An
item is **easy** if its panel is unanimous, **hard** if the lead is tied, and otherwise **medium**. In a hierarchical
task, only the vote between NO and YES counts for that.

`_hard_gold_chances` in `decoding.py` predicts the hard gold, so it must follow any change to the rule.
"""

from dataclasses import dataclass

import numpy as np

from .scheme import Bools, Floats, Ints, Scheme, one_hot_max, take_rows

DIFFICULTIES = ("easy", "medium", "hard")
# Shares without a number of annotators are counted as the votes of this many. Halves, thirds and fifths of it round to
# the right whole number, even if they were written with two decimals.
SHARES_PANEL = 60
# In a flat task a share above this wins, even if rounding it to whole votes gives a tie.
CLEAR_MAJORITY = 0.506


@dataclass(frozen=True)
class Gold:
    """One task's labels. The rows of unlabelled items are all zero."""

    counts: Floats  # [items, classes] The votes for each class.
    unknown: Floats  # [items] The YES voters who chose no class.
    voters: Floats  # [items] All voters, the unknown ones included.
    soft: Floats  # [items, classes] Each class's share of the votes.
    hard: Bools  # [items, classes] The classes that won. An item has none if it is tied, or if none has enough votes.
    difficulty: Ints  # [items] An index into DIFFICULTIES, or -1 without votes.

    @property
    def has_hard(self) -> Bools:
        return np.asarray(self.hard.any(axis=1))

    @property
    def has_soft(self) -> Bools:
        return np.asarray(self.soft.any(axis=1))

    @property
    def yes(self) -> Floats:
        """Count the voters who did not choose the first class, NO."""
        return self.voters - self.counts[:, 0]

    def harm(self, harmless_column: int) -> Floats:
        """Return each item's share of the votes that find it harmful. It is 0 for an item without votes.

        Every labelled item has one, although it may lack a hard label. A tie between NO and YES is half harmful. Votes
        that are split between harmful labels, such as Mild, Clear and Strong, are wholly harmful.
        """
        harmful_votes = self.voters - self.counts[:, harmless_column]
        return np.clip(harmful_votes / np.maximum(self.voters, 1e-9), 0, 1)

    def take(self, rows: Ints | Bools) -> "Gold":
        return take_rows(self, rows)


def gold_from_votes(
    scheme: Scheme,
    counts: Floats,
    unknown: Floats,
    voters: Floats,
    first_vote: Floats | None = None,
    abstained: Floats | float = 0,
) -> Gold:
    """Derive the soft gold, the hard gold and the difficulty from counts of votes.

    Args:
        scheme: The task's classes, and its rule for a hard label.
        counts: [items, classes] The votes for each class.
        unknown: [items] The YES voters who chose no class.
        voters: [items] All voters, the unknown ones included.
        first_vote: [items, classes] How late each class got its first vote, as any number from 0 to `voters`. Of tied
            classes under YES, the earliest wins. With None, the first in the order of the classes wins.
        abstained: [items] Annotators who gave no vote. They still raise the number of votes that a label needs. Give
            them only with `scheme.min_votes`: without it, a clear majority of the voters wins a flat task regardless.
    """
    soft = counts / np.maximum(voters - unknown, 1)[:, None]
    # Shares without a number of annotators weigh as one vote. Their majority is that of a large panel.
    are_shares = (voters == 1) & (counts % 1).any(axis=1)
    panel = np.where(are_shares, SHARES_PANEL, voters)
    # Counts from rounded shares are only nearly whole.
    votes = np.round(counts * np.where(are_shares, SHARES_PANEL, 1)[:, None])

    # A hierarchical task is first settled between two sides, NO and YES. In any other, each class is a side.
    sides = np.stack([votes[:, 0], panel - votes[:, 0]], axis=1) if scheme.hierarchical else votes
    most_votes = sides.max(axis=1)
    leaders = sides == most_votes[:, None]
    is_tied = leaders.sum(axis=1) > 1
    wins = leaders & ~is_tied[:, None]
    # No votes, easy and hard, or else medium.
    difficulty = np.select([voters == 0, most_votes == panel, is_tied], [-1, 0, 2], default=1)

    has_enough_votes = votes >= scheme.votes_needed(panel + abstained)[:, None]
    if scheme.hierarchical:
        children = has_enough_votes[:, 1:] & wins[:, 1:]
        if not scheme.multi_label:
            # It is less than one vote, so it only settles ties.
            lateness = 0 if first_vote is None else first_vote / (voters[:, None] + 1)
            children &= one_hot_max((votes - lateness)[:, 1:])
        hard = np.column_stack([wins[:, 0], children])
    else:
        hard = wins & has_enough_votes
        if scheme.min_votes is None:
            hard |= soft > CLEAR_MAJORITY
    return Gold(counts, unknown, voters, soft, hard, difficulty)
