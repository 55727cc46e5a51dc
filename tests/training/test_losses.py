import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import read_corpus
from sixvotes.modeling.heads import heads_by_name, split_logits
from sixvotes.modeling.losses import head_losses, supervised_contrastive_loss
from sixvotes.training.dataset import repeated_for_children
from sixvotes.training.targets import design_heads, head_targets, padded, target_columns
from support import EXIST, corpus_of


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=10), st.integers(0, 100))
def test_contrastive_loss_equals_a_plain_loop(classes, seed):
    features = torch.randn(len(classes), 5, generator=torch.Generator().manual_seed(seed))
    unit = [row / row.norm() for row in features]
    present, terms = [i for i, own in enumerate(classes) if own >= 0], []
    for i in present:
        closeness = {j: math.exp(unit[i] @ unit[j] / 0.3) for j in present if j != i}
        if positives := [j for j in closeness if classes[j] == classes[i]]:
            terms.append(-np.mean([math.log(closeness[j] / sum(closeness.values())) for j in positives]))
    expected = np.mean(terms) if terms else 0
    assert supervised_contrastive_loss(features, torch.tensor(classes), 0.3).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("classes", [[0], [0, 1, 2], [-1, -1]])
def test_contrastive_loss_without_positives_is_zero_with_finite_gradients(classes):
    features = torch.randn(len(classes), 5, requires_grad=True)
    loss = supervised_contrastive_loss(features, torch.tensor(classes), 0.3)
    loss.backward()
    assert loss.item() == 0 and features.grad.isfinite().all()


def losses_of(votes, mode="panel", power=0):
    """Each head's loss and probabilities, on random logits that all items share."""
    corpus = corpus_of(votes).with_parents()
    heads = heads_by_name(design_heads([EXIST[name] for name in corpus.gold], mode, corpus))
    raw = torch.randn(1, sum(head.size for head in heads.values()), generator=torch.Generator().manual_seed(0))
    logits, columns = split_logits(raw.expand(len(corpus), -1), heads, {}), target_columns(corpus, heads, mode, power)
    labels = {name: torch.tensor(padded(rows)) for name, rows in columns.items() if ":" in name}
    return {k: v.item() for k, v in head_losses(logits, heads, labels).items()}, {k: v[0] for k, v in logits.items()}


@pytest.mark.parametrize(("yes", "no"), [(2, 4), (2, 1), (0, 1), (5, 3)])
def test_vote_loss_for_any_number_of_annotators(yes, no):
    losses, logits = losses_of({"task1": [["YES"] * yes + ["NO"] * no]})
    chances = logits["task1"].softmax(0).numpy()
    if yes + no <= 6:
        draws = list(itertools.combinations(range(6), yes + no))
        expected = -np.log(sum(chances[k] * np.mean([sum(v < k for v in d) == yes for d in draws]) for k in range(7)))
    else:
        panels = itertools.combinations(range(yes + no), 6)
        expected = -np.mean([np.log(chances[sum(voter < yes for voter in panel)]) for panel in panels])
    assert losses["task1"] == pytest.approx(expected, abs=1e-5)


def test_unknown_is_a_yes_for_the_parent_and_nothing_for_the_child():
    losses, logits = losses_of({"task2": [["DIRECT", "DIRECT", "REPORTED", "UNKNOWN", "-", "-"]]})
    direct, reported, _ = logits["task2"].log_softmax(0).tolist()
    assert losses["task1"] == pytest.approx(-logits["task1"].log_softmax(0)[4].item())
    assert losses["task2"] == pytest.approx(-2 * direct - reported)


def test_the_seven_class_recipe_rounds_the_share():
    losses, logits = losses_of({"task1": [["YES", "YES", "NO"]]}, "vote_class")
    assert losses["task1"] == pytest.approx(-logits["task1"].log_softmax(0)[4].item())


def test_hard_heads_skip_ties_and_class_weights_balance():
    losses, logits = losses_of({"task1": ["NO", "NO", "NO", "YES", ["YES", "NO"]]}, "hard", power=1)
    assert losses["task1"] == pytest.approx(-2 * logits["task1"].log_softmax(0).sum().item() / 5)


@pytest.mark.parametrize("repeats", [0, 1, 3])
def test_repeats_multiply_what_a_child_task_learns_and_leave_its_parent_alone(repeats):
    votes = {"task2": [["DIRECT", "REPORTED", "-"], ["-", "-", "-"], ["UNKNOWN", "-", "-"], ["JUDGEMENTAL"] * 3]}
    corpus = corpus_of(votes).with_parents()
    heads = heads_by_name(design_heads([EXIST[name] for name in corpus.gold], "panel", corpus))
    before = target_columns(corpus, heads, "panel")
    after, added = repeated_for_children(before, heads, repeats)
    assert sorted(added) == [0] * repeats + [3] * repeats
    for name, factor in (("task1:weights", 1), ("task2:weights", 1 + repeats)):
        in_an_epoch = np.array(after[name]) * np.bincount([0, 1, 2, 3, *added])[:, None]
        assert in_an_epoch == pytest.approx(factor * np.array(before[name]))


def test_a_share_without_a_total_is_learnt_as_that_share():
    corpus = read_corpus([{"text": "a", "label": 0.7}, {"text": "b", "label": 0.25}])
    [head] = heads_by_name(design_heads(list(corpus.tasks.values()), "panel", corpus)).values()
    targets = head_targets(head, corpus, "panel", 0)
    assert targets["exceeds_panel"].all() and targets["values"] @ np.arange(7) / 6 == pytest.approx([0.7, 0.25])
