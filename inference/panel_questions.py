"""The answers to a campaign's questions about each post's panel, chosen for its metrics."""

from collections import defaultdict

import numpy as np

from ..data_prep.campaigns.questions import SHARES, Filled, Subtask
from ..metrics.expected_f1 import best_answers
from ..metrics.forecast import Forecast
from ..metrics.jensen_shannon import nearest_shares
from ..metrics.outcomes import QUESTIONS, gold_if_answered, outcomes
from ..metrics.scheme import Floats
from .answering import TaskRule, refusing_too_many_outcomes


def fill(subtask: Subtask, forecast: Forecast, rule: TaskRule) -> Filled:
    """Answer a subtask for every post. Macro-F1 scores all posts together, so each answer depends on the others."""
    parts: dict[str, list[Floats]] = defaultdict(list)
    order = []
    with refusing_too_many_outcomes(rule.task.name):
        for rows, counts, chances in outcomes(forecast, rule.task.scheme, rule.tables):
            order += rows.tolist()
            for name, question in subtask.answers.items():
                parts[name].append(np.tensordot(chances, gold_if_answered(QUESTIONS[question](counts)), axes=1))
            for name, kind in subtask.shares.items():
                parts[name].append(nearest_shares(SHARES[kind](counts), chances))
    whole = {name: np.concatenate(blocks)[np.argsort(order)] for name, blocks in parts.items()}
    return {name: best_answers(values) if name in subtask.answers else values for name, values in whole.items()}
