"""The distribution of a panel's votes: how many say YES, and what those voters then choose."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # which loads its slow parts on first use

from .scheme import Floats


def hypergeometric(population: int, drawn: int) -> Floats:
    """Return [k, j]: the chance of j YES among `drawn` voters, taken from a population with k YES."""
    ways = math.comb(population, drawn)
    return np.array(
        [
            [math.comb(k, j) * math.comb(population - k, drawn - j) / ways for j in range(drawn + 1)]
            for k in range(population + 1)
        ]
    )


def thin(votes: Floats, panel_size: int) -> Floats:
    """Return the distribution of YES votes in a smaller panel that is drawn from the given panel."""
    return np.asarray((votes[:, :, None] * hypergeometric(votes.shape[1] - 1, panel_size)).sum(axis=1))


def widen(votes: Floats, panel_size: int) -> Floats:
    """Return a larger panel's votes: the beta-binomial with the same YES share and agreement between two voters.

    Where two voters agree no more than by chance, or there is only one, voters are independent.
    """
    size, counts = votes.shape[1] - 1, np.arange(votes.shape[1])
    yes = np.clip((votes * counts).sum(axis=1, keepdims=True) / size, 0, 1)
    both = (votes * scipy.special.comb(counts, 2)).sum(axis=1, keepdims=True) / max(scipy.special.comb(size, 2), 1)
    correlation = np.clip((both - yes**2) / np.maximum(yes * (1 - yes), 1e-300), 0, 1 - 1e-12)

    def rising(share: Floats | float) -> Floats:
        """Return [i, k]: the weight of k votes in a row for one side, each making the next likelier (Polya's urn)."""
        steps = share * (1 - correlation) + np.arange(panel_size) * correlation
        return np.column_stack([np.ones(len(votes)), steps.cumprod(axis=1)])

    orders = scipy.special.comb(panel_size, np.arange(panel_size + 1))
    return np.asarray(orders * rising(yes) * rising(1 - yes)[:, ::-1] / rising(1.0)[:, -1:])


def binomial(chance: Floats, trials: int, width: int) -> Floats:
    """Return the binomial distribution along a new last axis of this width."""
    j, chance = np.arange(width), chance[..., None]
    return np.asarray(scipy.special.comb(trials, j) * chance**j * (1 - chance) ** np.maximum(trials - j, 0))


def _multiply(left: Floats, right: Floats) -> Floats:
    """Multiply polynomials along the last axis, and cut the product at the degree of `left`."""
    width = left.shape[-1]
    product = np.zeros((*np.broadcast_shapes(left.shape[:-1], right.shape[:-1]), width))
    for degree in range(min(width, right.shape[-1])):
        product[..., degree:] += left[..., : width - degree] * right[..., degree, None]
    return product


@dataclass(frozen=True)
class Panel:
    """`votes[i, k]` is the chance that k voters say YES. Each of them then picks independently by `choices[i]`."""

    votes: Floats
    choices: Floats
    multi_label: bool

    @property
    def size(self) -> int:
        return int(self.votes.shape[1]) - 1

    def _label_votes_given(self, k: int) -> Floats:
        """Return [i, c, j]: the chance of j votes for label c when k voters say YES."""
        return binomial(self.choices, k, self.size + 1)

    def _series(self) -> Floats:
        # A multinomial probability is k! times a coefficient in the product of these series.
        j = np.arange(self.size + 1)
        return np.asarray(self.choices[..., None] ** j / scipy.special.factorial(j))

    def label_votes(self) -> Floats:
        """Return [i, c, j]: the chance that label c gets j votes."""
        return np.asarray(sum(self.votes[:, k, None, None] * self._label_votes_given(k) for k in range(self.size + 1)))

    def most_votes(self) -> Floats:
        """Return [i, m]: the chance that the most popular label gets m votes."""
        counts = np.arange(self.size + 1)
        if self.multi_label:
            at_most = sum(
                self.votes[:, k, None] * self._label_votes_given(k).cumsum(axis=2).prod(axis=1) for k in counts.tolist()
            )
        else:
            capped = self._series()[:, :, None, :] * (counts <= counts[:, None])
            product = capped[:, 0]
            for label in range(1, capped.shape[1]):
                product = _multiply(product, capped[:, label])
            at_most = (product * (self.votes * scipy.special.factorial(counts))[:, None, :]).sum(axis=2)
        return np.diff(at_most, axis=1, prepend=0)

    def gold_chances(self, needed: int) -> tuple[Floats, Floats]:
        """Return the chance that each label is gold, and that any is, under a strict YES majority."""
        counts = np.arange(self.size + 1)
        majority = self.votes * (2 * counts > self.size)
        if not self.multi_label:
            by_label = self._plurality(majority, needed)
            return by_label, by_label.sum(axis=1)
        reached = np.stack([self._label_votes_given(k)[:, :, needed:].sum(axis=2) for k in counts.tolist()], axis=1)
        any_reached = 1 - (1 - reached).prod(axis=2)
        return (majority[:, :, None] * reached).sum(axis=1), (majority * any_reached).sum(axis=1)

    def _plurality(self, votes: Floats, needed: int) -> Floats:
        """Return the chance that each label leads with at least `needed` votes, with ties shared evenly."""
        series, labels = self._series(), self.choices.shape[1]
        weighted = votes * scipy.special.factorial(np.arange(self.size + 1))
        chances = np.zeros_like(self.choices)
        for lead in range(needed, self.size + 1):
            # A share of 1 / (ties + 1) is the integral of u ** ties over [0, 1], which quadrature gets exactly.
            nodes, weights = np.polynomial.legendre.leggauss((min(labels, self.size // lead) + 1) // 2)
            for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
                behind = series[..., : lead + 1] * np.append(np.ones(lead), node)
                rivals = np.zeros((*self.choices.shape, self.size - lead + 1))
                rivals[..., 0] = 1
                for rival in range(labels):
                    others = np.arange(labels) != rival
                    rivals[:, others] = _multiply(rivals[:, others], behind[:, rival, None])
                chances += weight * series[..., lead] * (rivals * weighted[:, None, lead:]).sum(axis=2)
        return chances
