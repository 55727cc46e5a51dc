import json
import re

import numpy as np
import pytest

from sixvotes.metrics.evaluate_inputs import EXIST_SCHEMES
from sixvotes.metrics.icm_hard import IcmHard
from sixvotes.metrics.icm_soft import IcmSoft
from sixvotes.metrics.scores import Answers, overall_scores
from support import (
    EXIST,
    ROOT,
    VOTE_KEYS,
    forked,
    gold_of,
    hard_values,
    random_run,
    simulated_records,
    soft_values,
)

LOAD_OFFLINE = """
import json, sys
sys.modules["sixvotes"] = None
import evaluate
hard, soft = evaluate.load("metrics/icm_hard.py"), evaluate.load("metrics/icm_soft.py")
print(json.dumps([hard.compute(**case[0]) | soft.compute(**case[1]) for case in json.load(sys.stdin)]))
"""


def test_load_offline_and_agree_with_score(tmp_path):
    cases, expected = [], []
    for name, task in EXIST.items():
        gold = gold_of(task, [record[VOTE_KEYS[name]] for record in simulated_records(50, 0)])
        gold = gold.take(gold.has_hard)
        labels, shares = random_run(task.scheme, len(gold.hard), 0)
        sides = ((hard_values, labels, gold.hard), (soft_values, shares, gold.soft))
        cases.append([{"predictions": f(x, task.scheme), "references": f(y, task.scheme)} for f, x, y in sides])
        expected.append(overall_scores(Answers(labels, shares), gold, task.scheme))
    results = json.loads(forked(LOAD_OFFLINE, stdin=json.dumps(cases), cwd=ROOT, HF_HOME=str(tmp_path)).stdout)
    for result, scores in zip(results, expected, strict=True):
        assert result == pytest.approx(
            {key: scores[key] for key in ("icm_hard", "icm_hard_norm", "icm_soft", "icm_soft_norm")}
        )


def test_the_copied_schemes_are_those_of_the_definition():
    assert tuple(task.scheme for task in EXIST.values()) == EXIST_SCHEMES


@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        ({"NO": 30.0, "YES": 70.0}, "percentages"),
        ({"NO": 0.2, "YES": 0.2}, "do not sum"),
        ({"NO": float("nan"), "YES": 0.5}, "NaN"),
        ({"YES": 1.0}, "each of NO, YES"),
        ({"NO": 0.5, "SI": 0.5}, "unknown labels"),
        ("YES", "do not map labels"),
    ],
)
def test_soft_refuses(prediction, message):
    """In memory, because a refused module keeps its file locked, and the next one waits a second for it."""
    gold = [{"NO": 1.0, "YES": 0.0}, {"NO": 0.5, "YES": 0.5}]
    with pytest.raises(ValueError, match=message):
        IcmSoft(keep_in_memory=True).compute(predictions=[gold[0], prediction], references=gold)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [([0.9, 0.1], "not labels"), ([2, 0], "unknown labels"), ([[0, 1], 0], "several"), ([1], "one prediction")],
)
def test_hard_refuses(predictions, message):
    with pytest.raises(ValueError, match=message):
        IcmHard(keep_in_memory=True).compute(predictions=predictions, references=[1, 0])


def test_arrays_and_single_items():
    shares = np.array([[1.0, 0.0], [0.25, 0.75]])
    assert IcmSoft().compute(predictions=shares, references=shares, labels=["NO", "YES"])[
        "icm_soft_norm"
    ] == pytest.approx(1)
    metric = IcmHard()
    for label in np.array([0, 1]):
        metric.add(prediction=label, reference=label)
    assert metric.compute() == {"icm_hard": 1.0, "icm_hard_norm": 1.0}


@pytest.mark.parametrize(("card", "module"), [("icm_hard", IcmHard), ("icm_soft", IcmSoft)])
def test_the_cards_examples_give_what_they_show(card, module):
    code = re.search(r"```python\n(.*?)```", (ROOT / "metrics" / f"{card}.md").read_text(encoding="utf-8"), re.S)[1]
    call, shown = re.search(r"^(metric\.compute\(.*?)\n# (\{.*\})", code, re.S | re.M).groups()
    assert eval(call, {"metric": module()}) == pytest.approx(json.loads(shown), abs=1e-4)
