"""From a model's forecast of one task to labels and shares, for each value of `--decode`.

`scheme.py` defines soft and hard gold, and a task's family. `icm.py` defines ICM, and the **bits** that it counts. In
the search for the best ICM, a **gain** is the part of a post's expected score that depends on the answer. Class 0 is
treated as NO, and **labels** in a shape are the other classes, so there is one fewer of them.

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
from .scheme import Bools, Floats, Ints, Scheme, one_hot_max

DECODINGS = ("probability", "icm", "top", "js")
_TABLE_CELLS = 2_000_000  # rows are decoded in blocks, so that the search tables stay this small


def default_thresholds(scheme: Scheme, predicts_shares: bool) -> Floats:
    """Return thresholds [classes] of 0.5, except for the labels of a multi-label model that `predicts_shares`.

    Such a label is gold with a minority of the votes, so it is chosen once its expected votes round to that many. A
    model that has learnt hard labels predicts the chance of being gold instead, for which 0.5 is right.
    """
    thresholds = np.full(len(scheme.classes), 0.5)
    if scheme.multi_label and predicts_shares:
        thresholds[1:] = (scheme.votes_needed(scheme.panel_size) - 0.5) / scheme.panel_size
    return thresholds


def threshold_labels(shares: Floats, scheme: Scheme, thresholds: Floats, yes: Bools | None = None) -> Bools:
    """Choose the class whose share is the largest multiple of its threshold. If multi-label, all that reach theirs.

    Args:
        shares: [posts, classes]
        scheme: The task.
        thresholds: [classes], or [posts, classes]
        yes: [posts] Whether each post is a YES, if that is decided already. A YES then gets at least one class other
            than NO, and any other post gets only NO. With None, the shares decide that too.

    Returns:
        [posts, classes] The chosen labels.
    """
    ratios = shares / np.maximum(thresholds, 1e-12)
    if yes is None and not scheme.multi_label:
        return one_hot_max(ratios)
    passed = ratios[:, 1:] >= 1
    if yes is None:
        return np.column_stack([~passed.any(axis=1), passed])
    children = one_hot_max(ratios[:, 1:])
    if scheme.multi_label:
        children |= passed
    return np.column_stack([~yes, children & yes[:, None]])


def decode_top(forecast: Forecast, scheme: Scheme, thresholds: Floats) -> tuple[Bools, Floats]:
    """Return labels and shares, each [posts, classes], from the likeliest number of YES votes.

    Without a vote head, each chosen label gets a share of one. `top_shares` in `modeling/heads.py` gives transformers'
    pipeline the shares of a vote head, and must agree with this.
    """
    if forecast.votes is None:
        labels = threshold_labels(forecast.shares, scheme, thresholds)
        return labels, labels.astype(float)
    size = forecast.votes.shape[1] - 1
    top = forecast.votes.argmax(axis=1)
    # A tie goes to the side whose majority is likelier.
    lean = (forecast.votes * np.sign(2 * np.arange(size + 1) - size)).sum(axis=1)
    yes = np.where(2 * top == size, lean > 0, 2 * top > size)
    shares = np.column_stack([(size - top) / size, (top / size)[:, None] * forecast.choices(scheme)])
    return threshold_labels(shares, scheme, thresholds, yes), shares


def decode_js(forecast: Forecast, scheme: Scheme, tables: AnnotatorTables | None) -> Floats:
    """Return [posts, classes] shares with the lowest expected Jensen-Shannon distance. They are not probabilities."""
    shares = np.zeros(forecast.shares.shape)
    for rows, counts, chances in outcomes(forecast, scheme, tables):
        shares[rows] = nearest_shares(counts, chances)
    return shares


def decode_icm(forecast: Forecast, scheme: Scheme, statistics: Statistics) -> tuple[Bools, Floats]:
    """Return labels and shares, each [posts, classes], with the highest expected ICM. They are not probabilities."""
    block_size = max(1, _TABLE_CELLS // (len(scheme.classes) * (scheme.panel_size + 1) ** 2))
    labels = np.zeros(forecast.shares.shape, dtype=bool)
    shares = np.zeros(forecast.shares.shape)
    for start in range(0, len(shares), block_size):
        rows = np.arange(start, min(start + block_size, len(shares)))
        block = forecast.take(rows)
        panel = Panel(block.panel_votes(scheme.panel_size), block.choices(scheme), scheme.multi_label)
        shares[rows] = _best_shares(panel, scheme, statistics.soft)
        chances, yes = _hard_gold_chances(block, panel, scheme)
        labels[rows] = _best_labels(chances, yes, scheme, statistics.hard)
    return labels, shares


def _hard_gold_chances(forecast: Forecast, panel: Panel, scheme: Scheme) -> tuple[Floats, Floats]:
    """Return the chance that each class is hard gold, [posts, classes], and that any but the first is, [posts].

    This follows the rule of `gold_from_votes`, except that a majority must always say NO, or else YES. So it misses the
    golds that a mere plurality wins, in a flat task with over two classes and a low `min_votes`. Without a vote head,
    the shares are taken for those chances.
    """
    if forecast.votes is None:
        return forecast.shares, 1 - forecast.shares[:, 0]
    needed = int(scheme.votes_needed(panel.size))
    no_votes = panel.size - np.arange(panel.size + 1)
    no_wins = (2 * no_votes > panel.size) & (scheme.hierarchical | (no_votes >= needed))
    label_chances, yes = panel.gold_chances(needed)
    return np.column_stack([(panel.votes * no_wins).sum(axis=1), label_chances]), yes


def _best_labels(chances: Floats, yes: Floats, scheme: Scheme, statistics: HardStatistics) -> Bools:
    """Return the [posts, classes] labels with the highest expected ICM, given the `_hard_gold_chances`."""
    # Items without a hard gold are not scored, so the chances need not sum to one.
    scored = (chances[:, 0] + yes)[:, None]
    # Giving a label with b bits adds 2b to the score if it is gold, and takes b from it if not. Its expected gain is
    # thus b * (3 * chance - scored). A label in the family has bits of its own, and those of YES, which count once.
    shared_bits = statistics.bits[-1] * scheme.family
    gain = (statistics.bits[:-1] - shared_bits) * (3 * chances - scored)
    family_gain = shared_bits * (3 * yes[:, None] - scored)
    if not scheme.multi_label:
        return one_hot_max(gain + family_gain)
    child_gain = gain[:, 1:]
    children = (child_gain > 0) | one_hot_max(child_gain)
    no = gain[:, 0] >= (child_gain * children).sum(axis=1) + family_gain[:, 1]
    return np.column_stack([no, children & ~no[:, None]])


def _best_shares(panel: Panel, scheme: Scheme, statistics: SoftStatistics) -> Floats:
    """Return [posts, classes]: the best multiples of 1 / panel size. In a single-label task they sum to one."""
    bits = statistics.exact_bits(np.arange(panel.size + 1) / panel.size)
    shared_bits = bits[-1] * scheme.hierarchical  # [voters + 1] Those of YES, or zeros in a flat task.
    # The score is one term per class plus one in the family's largest share. Each gain's last axis is a number of
    # votes. Reversing it turns YES votes into NO votes, and back.
    no_gain = _expected_gain(bits[0], panel.votes[:, ::-1])
    label_gain = _expected_gain(bits[1:-1] - shared_bits, panel.label_votes())
    largest_gain = _expected_gain(shared_bits, panel.most_votes())
    if scheme.multi_label:
        label_votes = _best_split(label_gain, largest_gain, np.zeros((len(no_gain), 1)))
        no_votes = no_gain.argmax(axis=1)
    else:
        label_votes = _best_split(label_gain, largest_gain, no_gain[:, ::-1])
        no_votes = panel.size - label_votes.sum(axis=1)
    return np.column_stack([no_votes, label_votes]) / panel.size


def _expected_gain(bits: Floats, gold: Floats) -> Floats:
    """Return 2 I(answer) - 3 E[I(max(answer, gold))] for each answer.

    The last axis of both arguments and of the result is a number of votes. `bits` has its information I, and `gold` the
    chance that the gold has that number.
    """
    gold_bits = gold * bits
    where_gold_is_larger = np.cumsum(gold_bits[..., ::-1], axis=-1)[..., ::-1] - gold_bits
    where_answer_is_larger = bits * np.cumsum(gold, axis=-1)
    return 2 * bits - 3 * (where_answer_is_larger + where_gold_is_larger)


def _best_split(label_gain: Floats, largest_gain: Floats, total_gain: Floats) -> Ints:
    """Find the votes for each label that maximise the sum of three gains, by dynamic programming.

    The labels get their votes one by one. The state is the total of the votes so far, and the largest of them.

    Args:
        label_gain: [posts, labels, voters + 1] By the votes for each label.
        largest_gain: [posts, voters + 1] By the votes for the most popular label.
        total_gain: [posts, voters + 1] By the total of the votes; or [posts, 1], if the total is free.

    Returns:
        [posts, labels] The votes.
    """
    posts, labels, width = label_gain.shape
    totals = total_gain.shape[1]
    cost = 1 if totals > 1 else 0  # what a vote adds to the total
    value = np.full((posts, totals, width), -np.inf)  # the best gain of each state, or -inf if it cannot be reached
    value[:, 0, 0] = 0
    steps = []
    for label in range(labels):
        value, given, came_from = _add_label(value, label_gain[:, label], cost)
        steps.append((given, came_from))

    value += total_gain[:, :, None] + largest_gain[:, None, :]
    # Take each post's best last state, and walk back through the steps that led to it.
    total, largest = np.divmod(value.reshape(posts, totals * width).argmax(axis=1), width)
    rows = np.arange(posts)
    split = np.zeros((posts, labels), dtype=np.int64)
    for label, (given, came_from) in reversed(list(enumerate(steps))):
        split[:, label] = given[rows, total, largest]
        largest = came_from[rows, total, largest]
        total = total - split[:, label] * cost
    return split


def _add_label(value: Floats, gain: Floats, cost: int) -> tuple[Floats, Ints, Ints]:
    """Take one step of `_best_split`, for a label with this [posts, voters + 1] gain.

    `value` is [posts, total, largest]: the best gain of each state. The three results have that shape too. They are
    each state's new value, the votes that the label gets there, and the largest number of votes before it.
    """
    _, totals, width = value.shape
    best = np.full_like(value, -np.inf)
    given, came_from = np.zeros((2, *value.shape), dtype=np.int64)
    for votes in range(width):
        before = value[:, : totals - votes * cost]  # the states whose total has room for these votes
        # A state whose largest is above `votes` keeps it. `options` are the new values, and `origins` the old largest.
        options = before[..., votes:] + gain[:, votes, None, None]
        origins = np.broadcast_to(np.arange(votes, width), options.shape).copy()
        # Every state whose largest was at most `votes` now has that as its largest.
        overtaken = before[..., : votes + 1]
        options[..., 0] = overtaken.max(axis=2) + gain[:, votes, None]
        origins[..., 0] = overtaken.argmax(axis=2)
        after = np.s_[:, votes * cost :, votes:]  # the states that the options lead to
        is_better = options > best[after]
        np.copyto(best[after], options, where=is_better)
        np.copyto(given[after], votes, where=is_better)
        np.copyto(came_from[after], origins, where=is_better)
    return best, given, came_from
