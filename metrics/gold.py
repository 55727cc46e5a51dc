"""From votes to soft golds, hard golds and difficulty levels, by EXIST's rule."""

from dataclasses import dataclass

import numpy as np

from .scheme import Bools, Floats, Ints, Scheme, take_rows

DIFFICULTIES = ("easy", "medium", "hard")
SHARES_PANEL = 60  # halves, thirds and fifths of it are whole, even where they were rounded to two decimals


@dataclass(frozen=True)
class Gold:
    """One task's labels, a row per item and a column per class. Unlabelled rows are all zero."""

    counts: Floats
    unknown: Floats  # YES voters who chose no class
    voters: Floats  # those included
    soft: Floats
    hard: Bools
    difficulty: Ints  # an index into DIFFICULTIES; -1 without votes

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

        Every labelled item has one, unlike a hard label: a tie is half harmful, and Mild, Clear and Strong wholly so.
        """
        harmful_votes = self.voters - self.counts[:, harmless_column]
        return np.asarray(np.clip(harmful_votes / np.maximum(self.voters, 1e-9), 0, 1))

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

    `first_vote` rises with how late each class got its first vote, up to `voters`. It settles a tie under YES.
    """
    soft = counts / np.maximum(voters - unknown, 1)[:, None]
    # Shares without a number of annotators weigh as one vote. Their majority is that of a large panel.
    are_shares = (voters == 1) & (counts % 1).any(axis=1)
    panel = np.where(are_shares, SHARES_PANEL, voters)
    # Counts from rounded shares are only nearly whole.
    whole = np.round(counts * np.where(are_shares, SHARES_PANEL, 1)[:, None])
    sides = np.stack([whole[:, 0], panel - whole[:, 0]], axis=1) if scheme.hierarchical else whole
    most = sides.max(axis=1)
    leaders = sides == most[:, None]
    tied = leaders.sum(axis=1) > 1
    difficulty = np.select([voters == 0, most == panel, tied], [-1, 0, 2], default=1)

    needed = scheme.votes_needed(panel + abstained)[:, None]
    hard = leaders & ~tied[:, None]
    if scheme.hierarchical:
        children = whole[:, 1:] >= needed
        if not scheme.multi_label:
            lateness = np.zeros_like(whole) if first_vote is None else first_vote / (voters[:, None] + 1)
            winner = (whole - lateness)[:, 1:].argmax(axis=1)
            children &= np.arange(children.shape[1]) == winner[:, None]
        hard = np.column_stack([hard[:, 0], children & hard[:, 1:]])
    else:
        # Shares that are no whole votes may round to a tie, and still have a majority.
        hard = (hard & (whole >= needed)) | ((soft > 0.506) & (scheme.min_votes is None))
    return Gold(counts, unknown, voters, soft, hard, difficulty)
