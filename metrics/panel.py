"""The distribution of a panel's votes: how many say YES, and what those voters then choose.

A **panel** is the annotators of one post, and the **labels** here are a task's classes without NO. Wherever an axis has
one entry more than there are voters, entry k is for k votes. All results are exact, and nothing is simulated.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy  # which loads its slow parts on first use

from .scheme import Floats


def hypergeometric(population: int, drawn: int) -> Floats:
    """Return [population + 1, drawn + 1]: at [k, j], the chance of drawing j YES from a population with k YES."""
    ways = math.comb(population, drawn)
    chances = np.zeros((population + 1, drawn + 1))
    for k, j in np.ndindex(chances.shape):
        chances[k, j] = math.comb(k, j) * math.comb(population - k, drawn - j) / ways
    return chances


def thin(votes: Floats, panel_size: int) -> Floats:
    """From [posts, voters + 1] chances of YES votes, return those of a smaller panel that is drawn from the voters."""
    return np.asarray((votes[:, :, None] * hypergeometric(votes.shape[1] - 1, panel_size)).sum(axis=1))


def widen(votes: Floats, panel_size: int) -> Floats:
    """From [posts, voters + 1] chances of YES votes, return those of a larger panel.

    That is the beta-binomial with the same YES share, and the same agreement between two voters. Where two voters agree
    no more than by chance, or there is only one, voters are independent.
    """
    voters = votes.shape[1] - 1
    counts = np.arange(voters + 1)
    yes = np.clip((votes * counts).sum(axis=1, keepdims=True) / voters, 0, 1)
    yes_pairs = (votes * scipy.special.comb(counts, 2)).sum(axis=1, keepdims=True)
    both_yes = yes_pairs / max(scipy.special.comb(voters, 2), 1)
    correlation = np.clip((both_yes - yes**2) / np.maximum(yes * (1 - yes), 1e-300), 0, 1 - 1e-12)

    def rising(share: Floats | float) -> Floats:
        """Return [posts, panel_size + 1]: the weight of k votes in a row for the side that has this share.

        Each vote makes the next likelier, as in Polya's urn. With a share of 1, this gives the normalising constant.
        """
        steps = share * (1 - correlation) + np.arange(panel_size) * correlation
        return np.column_stack([np.ones(len(votes)), steps.cumprod(axis=1)])

    orders = scipy.special.comb(panel_size, np.arange(panel_size + 1))
    return np.asarray(orders * rising(yes) * rising(1 - yes)[:, ::-1] / rising(1.0)[:, -1:])


def binomial(chance: Floats, trials: int, width: int) -> Floats:
    """Return [*chance.shape, width]: the chance of 0, 1, ... successes. It is 0 for more successes than trials."""
    successes = np.arange(width)
    failures = np.maximum(trials - successes, 0)
    chance = chance[..., None]
    return np.asarray(scipy.special.comb(trials, successes) * chance**successes * (1 - chance) ** failures)


def _multiply(left: Floats, right: Floats) -> Floats:
    """Multiply polynomials along the last axis, and cut the product at the degree of `left`."""
    width = left.shape[-1]
    product = np.zeros((*np.broadcast_shapes(left.shape[:-1], right.shape[:-1]), width))
    for degree in range(min(width, right.shape[-1])):
        product[..., degree:] += left[..., : width - degree] * right[..., degree, None]
    return product


@dataclass(frozen=True)
class Panel:
    """Each post's panel votes in two steps: how many say YES, and which labels those voters pick, independently."""

    votes: Floats  # [posts, size + 1] The chance of each number of YES votes.
    choices: Floats  # [posts, labels] The chance that a YES voter picks each label.
    multi_label: bool

    @property
    def size(self) -> int:
        return int(self.votes.shape[1]) - 1

    def _label_votes_given(self, yes_voters: int) -> Floats:
        """As `label_votes`, if exactly so many voters say YES."""
        return binomial(self.choices, yes_voters, self.size + 1)

    def _series(self) -> Floats:
        """Return [posts, labels, size + 1]: for each label with the chance p, the power series with terms p ** n / n!.

        Term n stands for n votes for that label. In the product of all labels' series, k! times coefficient k is the
        chance of any split of k YES voters. Leaving out some terms first gives the chance of the splits without them.
        """
        powers = np.arange(self.size + 1)
        return np.asarray(self.choices[..., None] ** powers / scipy.special.factorial(powers))

    def label_votes(self) -> Floats:
        """Return [posts, labels, size + 1]: the chance of each number of votes for a label."""
        return np.asarray(sum(self.votes[:, k, None, None] * self._label_votes_given(k) for k in range(self.size + 1)))

    def most_votes(self) -> Floats:
        """Return [posts, size + 1]: the chance of each number of votes for the most popular label."""
        counts = np.arange(self.size + 1)
        # `at_most` is [posts, cap]: the chance that no label has more votes than the cap.
        if self.multi_label:
            at_most = np.zeros(self.votes.shape)
            for yes_voters in range(self.size + 1):
                by_label = self._label_votes_given(yes_voters).cumsum(axis=2)
                at_most += self.votes[:, yes_voters, None] * by_label.prod(axis=1)
        else:
            capped = self._series()[:, :, None, :] * (counts <= counts[:, None])  # [posts, labels, cap, power]
            product = reduce(_multiply, capped.swapaxes(0, 1))
            weights = self.votes * scipy.special.factorial(counts)
            at_most = (product * weights[:, None, :]).sum(axis=2)
        return np.diff(at_most, axis=1, prepend=0)

    def gold_chances(self, needed: int) -> tuple[Floats, Floats]:
        """Return the chance that each label is gold, [posts, labels], and that any is, [posts].

        A label is gold if a strict majority says YES, and at least `needed` voters pick that label. In a single-label
        task it must also lead.
        """
        counts = np.arange(self.size + 1)
        majority = self.votes * (2 * counts > self.size)
        if not self.multi_label:
            by_label = self._plurality(majority, needed)
            return by_label, by_label.sum(axis=1)
        by_yes_voters = [self._label_votes_given(k)[:, :, needed:].sum(axis=2) for k in range(self.size + 1)]
        reached = np.stack(by_yes_voters, axis=1)  # [posts, size + 1, labels]
        any_reached = 1 - (1 - reached).prod(axis=2)
        return (majority[:, :, None] * reached).sum(axis=1), (majority * any_reached).sum(axis=1)

    def _plurality(self, votes: Floats, needed: int) -> Floats:
        """Return [posts, labels]: the chance that a label leads with at least `needed` votes. Ties are shared evenly.

        `votes` is `self.votes`, with zeros for the numbers of YES votes that are not to count.
        """
        series = self._series()
        labels = self.choices.shape[1]
        weighted = votes * scipy.special.factorial(np.arange(self.size + 1))
        chances = np.zeros_like(self.choices)
        for lead in range(needed, self.size + 1):  # the votes of the leading label
            # A share of 1 / (ties + 1) is the integral of u ** ties over [0, 1], which quadrature gets exactly.
            most_leaders = min(labels, self.size // lead)
            nodes, weights = np.polynomial.legendre.leggauss((most_leaders + 1) // 2)
            for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
                # A rival has fewer votes than the leader, or ties with it, which counts with the factor u.
                behind = series[..., : lead + 1] * np.append(np.ones(lead), node)
                rivals = np.zeros((*self.choices.shape, self.size - lead + 1))  # the product of each label's rivals
                rivals[..., 0] = 1
                for rival in range(labels):
                    others = np.arange(labels) != rival
                    rivals[:, others] = _multiply(rivals[:, others], behind[:, rival, None])
                chances += weight * series[..., lead] * (rivals * weighted[:, None, lead:]).sum(axis=2)
        return chances
