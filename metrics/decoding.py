"""From a model's forecast of one task to labels and shares."""

import numpy as np

from .annotators import AnnotatorTables
from .expected_icm import best_labels, best_shares
from .forecast import Forecast
from .icm import Statistics
from .jensen_shannon import nearest_shares
from .outcomes import outcomes
from .panel import Panel
from .scheme import Bools, Floats, Scheme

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


def decode_icm(forecast: Forecast, scheme: Scheme, statistics: Statistics) -> tuple[Bools, Floats]:
    """Return the labels and the shares with the highest expected ICM. These shares are not probabilities."""
    block = max(1, _TABLE_CELLS // (len(scheme.classes) * (scheme.panel_size + 1) ** 2))
    labels, shares = np.zeros(forecast.shares.shape, dtype=bool), np.zeros(forecast.shares.shape)
    for start in range(0, len(shares), block):
        rows = np.arange(start, min(start + block, len(shares)))
        part = forecast.take(rows)
        panel = Panel(part.panel_votes(scheme.panel_size), part.choices(scheme), scheme.multi_label)
        shares[rows] = best_shares(panel, scheme, statistics.soft)
        chances, yes = part.shares, 1 - part.shares[:, 0]
        if part.votes is not None:
            needed = int(scheme.votes_needed(panel.size))
            no_votes = panel.size - np.arange(panel.size + 1)
            no_wins = (2 * no_votes > panel.size) & (scheme.hierarchical | (no_votes >= needed))
            label_chances, yes = panel.gold_chances(needed)
            chances = np.column_stack([(panel.votes * no_wins).sum(axis=1), label_chances])
        labels[rows] = best_labels(chances, yes, scheme, statistics.hard)
    return labels, shares


def decode_js(forecast: Forecast, scheme: Scheme, tables: AnnotatorTables | None) -> Floats:
    """Return the shares with the lowest expected Jensen-Shannon distance. They are not probabilities."""
    shares = np.zeros(forecast.shares.shape)
    for rows, counts, chances in outcomes(forecast, scheme, tables):
        shares[rows] = nearest_shares(counts, chances)
    return shares
