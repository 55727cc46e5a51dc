"""From a model's forecast of one task to labels and shares.

ICM-Soft punishes falling short of a gold share twice as much as overshooting it, so the expected shares are not the
best answer. The search for that answer is exact. It takes each YES voter to choose independently, and a model without
a vote head to have independent voters. It uses the training set's class statistics and the exact normal tail: the
official formula underflows for rare classes, and a search over it could score above a perfect run.
"""

import numpy as np

from .forecast import AnnotatorTables, Forecast
from .icm import HardStatistics, SoftStatistics, Statistics
from .outcomes import nearest_shares, outcomes
from .panel import Panel
from .scheme import Bools, Floats, Ints, Scheme

DECODINGS = ("probability", "icm", "top", "js")
_TABLE_CELLS = 2_000_000  # rows are decoded in blocks, so that the search tables stay this small


def default_thresholds(scheme: Scheme, predicts_shares: bool) -> Floats:
    """Return one half per class. In a multi-label task, a label's expected votes need only round to enough votes."""
    thresholds = np.full(len(scheme.classes), 0.5)
    if scheme.multi_label and predicts_shares:
        thresholds[1:] = (scheme.votes_needed(scheme.panel_size) - 0.5) / scheme.panel_size
    return thresholds


def _one_hot_max(values: Floats) -> Bools:
    return np.asarray(np.arange(values.shape[1]) == values.argmax(axis=1)[:, None])


def threshold_labels(shares: Floats, scheme: Scheme, thresholds: Floats, yes: Bools | None = None) -> Bools:
    """Choose the class furthest above its threshold, or all above theirs. `yes` is the parent's answer, if it binds."""
    ratios = shares / np.maximum(thresholds, 1e-12)
    if yes is None and not scheme.multi_label:
        return _one_hot_max(ratios)
    passed = (ratios[:, 1:] >= 1) & scheme.multi_label
    if yes is None:
        return np.column_stack([~passed.any(axis=1), passed])
    return np.column_stack([~yes, (passed | _one_hot_max(ratios[:, 1:])) & yes[:, None]])


def decode_top(forecast: Forecast, scheme: Scheme, thresholds: Floats) -> tuple[Bools, Floats]:
    """Take the likeliest number of YES votes as the share. Without a vote head, the top label gets the whole share."""
    if forecast.votes is None:
        labels = threshold_labels(forecast.shares, scheme, thresholds)
        return labels, labels.astype(float)
    size = forecast.votes.shape[1] - 1
    top = forecast.votes.argmax(axis=1)
    lean = (forecast.votes * np.sign(2 * np.arange(size + 1) - size)).sum(axis=1)
    yes = np.where(2 * top == size, lean > 0, 2 * top > size)
    shares = np.column_stack([(size - top) / size, (top / size)[:, None] * forecast.choices(scheme)])
    return threshold_labels(shares, scheme, thresholds, yes), shares


def decode_js(forecast: Forecast, scheme: Scheme, tables: AnnotatorTables | None) -> Floats:
    """Return the shares with the lowest expected Jensen-Shannon distance. They are not probabilities."""
    shares = np.zeros(forecast.shares.shape)
    for rows, counts, chances in outcomes(forecast, scheme, tables):
        shares[rows] = nearest_shares(counts, chances)
    return shares


def decode_icm(forecast: Forecast, scheme: Scheme, statistics: Statistics) -> tuple[Bools, Floats]:
    """Return the labels and the shares with the highest expected ICM. These shares are not probabilities."""
    block = max(1, _TABLE_CELLS // (len(scheme.classes) * (scheme.panel_size + 1) ** 2))
    labels, shares = np.zeros(forecast.shares.shape, dtype=bool), np.zeros(forecast.shares.shape)
    for start in range(0, len(shares), block):
        rows = np.arange(start, min(start + block, len(shares)))
        part = forecast.take(rows)
        panel = Panel(part.panel_votes(scheme.panel_size), part.choices(scheme), scheme.multi_label)
        shares[rows] = _best_shares(panel, scheme, statistics.soft)
        chances, yes = part.shares, 1 - part.shares[:, 0]
        if part.votes is not None:
            needed = int(scheme.votes_needed(panel.size))
            no_votes = panel.size - np.arange(panel.size + 1)
            no_wins = (2 * no_votes > panel.size) & (scheme.hierarchical | (no_votes >= needed))
            label_chances, yes = panel.gold_chances(needed)
            chances = np.column_stack([(panel.votes * no_wins).sum(axis=1), label_chances])
        labels[rows] = _best_labels(chances, yes, scheme, statistics.hard)
    return labels, shares


def _best_labels(chances: Floats, yes: Floats, scheme: Scheme, statistics: HardStatistics) -> Bools:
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


def _best_shares(panel: Panel, scheme: Scheme, statistics: SoftStatistics) -> Floats:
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
