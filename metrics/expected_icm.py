"""The answers with the highest expected ICM, found exactly (docs/decoding.md derives this)."""

import numpy as np

from .icm import HardStatistics, SoftStatistics
from .panel import Panel
from .scheme import Bools, Floats, Ints, Scheme


def best_labels(chances: Floats, yes: Floats, scheme: Scheme, statistics: HardStatistics) -> Bools:
    """Choose labels. `chances[i, c]` is the chance that class c is hard gold, and `yes` that any but the first is."""
    # Items without a hard gold are not scored, so the chances need not sum to one.
    scored = (chances[:, 0] + yes)[:, None]
    shared = statistics.bits[-1] * scheme.family
    gain = (statistics.bits[:-1] - shared) * (3 * chances - scored)
    family_gain = shared * (3 * yes[:, None] - scored)
    columns = np.arange(gain.shape[1])
    if not scheme.multi_label:
        return np.asarray(columns == (gain + family_gain).argmax(axis=1)[:, None])
    chosen = (gain[:, 1:] > 0) | (columns[:-1] == gain[:, 1:].argmax(axis=1)[:, None])
    no = gain[:, 0] >= (gain[:, 1:] * chosen).sum(axis=1) + family_gain[:, 1]
    return np.column_stack([no, chosen & ~no[:, None]])


def best_shares(panel: Panel, scheme: Scheme, statistics: SoftStatistics) -> Floats:
    """Return the best multiples of 1 / panel size. In a single-label task they sum to one."""
    bits = statistics.exact_bits(np.arange(panel.size + 1) / panel.size)
    shared = bits[-1] * scheme.hierarchical
    # The score is one term per class plus one in the family's largest share.
    no_gain = _expected_gain(bits[0], panel.votes[:, ::-1])
    label_gain = _expected_gain(bits[1:-1] - shared, panel.label_votes())
    largest_gain = _expected_gain(shared, panel.most_votes())
    if scheme.multi_label:
        labels = _best_split(label_gain, largest_gain, np.zeros((len(no_gain), 1)))
        no = no_gain.argmax(axis=1)
    else:
        labels = _best_split(label_gain, largest_gain, no_gain[:, ::-1])
        no = panel.size - labels.sum(axis=1)
    return np.asarray(np.column_stack([no, labels]) / panel.size)


def _expected_gain(bits: Floats, gold: Floats) -> Floats:
    """Return 2 I(answer) - 3 E[I(max(answer, gold))] for each answer, along the last axis."""
    part = gold * bits
    above = np.cumsum(part[..., ::-1], axis=-1)[..., ::-1] - part
    return np.asarray(2 * bits - 3 * (bits * np.cumsum(gold, axis=-1) + above))


def _best_split(label_gain: Floats, largest_gain: Floats, total_gain: Floats) -> Ints:
    """Find the votes per label that maximise the three gains, by dynamic programming over (total, largest).

    A `total_gain` with one column means that the total is free.
    """
    items, labels, width = label_gain.shape
    totals = total_gain.shape[1]
    cost = int(totals > 1)
    value = np.full((items, totals, width), -np.inf)
    value[:, 0, 0] = 0
    trail = []
    for label in range(labels):
        best = np.full_like(value, -np.inf)
        given, came_from = np.zeros((2, *value.shape), dtype=np.int64)
        for votes in range(width):
            before = value[:, : totals - votes * cost]
            options = before[..., votes:] + label_gain[:, label, votes, None, None]
            origins = np.broadcast_to(np.arange(votes, width), options.shape).copy()
            # Every state whose largest was at most `votes` now has that as its largest.
            options[..., 0] = before[..., : votes + 1].max(axis=2) + label_gain[:, label, votes, None]
            origins[..., 0] = before[..., : votes + 1].argmax(axis=2)
            after = np.s_[:, votes * cost :, votes:]
            better = options > best[after]
            np.copyto(best[after], options, where=better)
            np.copyto(given[after], votes, where=better)
            np.copyto(came_from[after], origins, where=better)
        value = best
        trail.append((given, came_from))

    value += total_gain[:, :, None] + largest_gain[:, None, :]
    total, largest = np.divmod(value.reshape(items, totals * width).argmax(axis=1), width)
    rows, split = np.arange(items), []
    for given, came_from in reversed(trail):
        split.append(given[rows, total, largest])
        total, largest = total - split[-1] * cost, came_from[rows, total, largest]
    return np.stack(split[::-1], axis=1)
