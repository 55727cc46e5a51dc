"""What a user of transformers expects of a Trainer: callbacks, subclasses, a search and trackers."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import TrainerCallback
from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK

from sixvotes import SixvotesError, SixvotesTrainer, build_trainer, train_model


@pytest.fixture
def settings(encoder, table, tmp_path):
    quick = {"model_name_or_path": encoder(), "max_steps": 2, "add_emoji": False, "disable_tqdm": True}
    return quick | {"data": table(count=160), "validation": 0.5, "output_dir": tmp_path / "run"}


class Recorder(TrainerCallback):
    def __init__(self):
        self.runs = []

    def on_train_begin(self, args, state, control, model, **kwargs):
        self.runs.append(args.to_dict() | {"first weight": model.heads.weight[0, 0].item()})


class Constant(SixvotesTrainer):
    def task_losses(self, head_logits, inputs):
        return 0 * head_logits.sum() + 7


def test_a_callback_and_a_subclass_cost_neither_the_calibration_nor_the_card(settings, cli):
    recorder, folder = Recorder(), settings["output_dir"]
    report = train_model(callbacks=[recorder], trainer_class=Constant, logging_steps=1, **settings)
    assert len(recorder.runs) == 1 and json.loads((folder / "training_log.json").read_text())[0]["loss"] == 7
    assert report["calibration"] and (folder / "README.md").exists() and not (folder / "losses.py").exists()
    cli("train", "--config", folder / "resolved_recipe.yaml").refused("Constant", "trainer_class=")


@pytest.mark.parametrize(
    ("given", "words"),
    [({"trainer_class": dict}, "subclass"), ({"config": "tfidf-svm", "callbacks": [1]}, "no Trainer")],
)
def test_what_cannot_be_used_is_refused(given, words, tmp_path):
    with pytest.raises(SixvotesError, match=words):
        train_model(**given, output_dir=tmp_path)


@pytest.mark.parametrize(
    "labels_of", [lambda labels: labels, lambda labels: labels.view(-1), lambda own: own["labels"]]
)
def test_a_loss_func_of_logits_and_labels_is_told_what_to_use(labels_of, settings):
    def usual(outputs, labels, num_items_in_batch=None):
        return torch.nn.functional.cross_entropy(outputs.logits, labels_of(labels))

    with pytest.raises(SixvotesError, match=r"task1:values.*pass loss="):
        train_model(compute_loss_func=usual, **settings)


@pytest.mark.parametrize(("metric", "best_of"), [("task1_icm_soft", max), ("loss", min)])
def test_a_search_starts_each_trial_anew_and_optimises_the_chosen_metric(metric, best_of, settings):
    optuna = pytest.importorskip("optuna")
    recorder, scores, rates = Recorder(), [], [0.001, 0.3]
    recorder.on_evaluate = lambda *given, metrics, **named: scores.append(metrics[f"eval_{metric}"])
    trainer = build_trainer(callbacks=[recorder], metric_for_best_model=metric, **settings)
    best = trainer.hyperparameter_search(
        lambda trial: {"head_learning_rate": trial.suggest_categorical("head_learning_rate", rates)},
        n_trials=2,
        sampler=optuna.samplers.GridSampler({"head_learning_rate": rates}),
    )
    assert len(set(scores)) == 2 and best.objective == best_of(scores)
    assert recorder.runs[0]["first weight"] == recorder.runs[1]["first weight"]
    assert (
        best.hyperparameters["head_learning_rate"] == recorder.runs[scores.index(best.objective)]["head_learning_rate"]
    )
    assert trainer.train().global_step == 2
    for name in ("pooling", "disguised_copies"):
        with pytest.raises(SixvotesError, match=f"cannot change {name}"):
            trainer.hyperparameter_search(lambda trial, name=name: {name: 1}, n_trials=1)


def test_training_keeps_the_model_that_the_user_has_changed(settings):
    trainer = build_trainer(**settings)
    model = trainer.model
    trainer.train()
    assert trainer.model is model and trainer.model_init() is not model


def test_each_member_is_a_run_of_its_own_in_every_tracker(settings, monkeypatch):
    pytest.importorskip("tensorboard")
    events = []

    class Wandb(TrainerCallback):
        def on_train_begin(self, args, state, control, **kwargs):
            events.append(args.run_name)

    monkeypatch.setitem(INTEGRATION_TO_CALLBACK, "wandb", Wandb)
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(finish=lambda: events.append("finish"), __spec__=None))
    recorder, names = Recorder(), ["run-fold1-seed42", "run-fold2-seed42", "run-refit"]
    train_model(report_to=["tensorboard", "wandb"], folds=2, refit=True, callbacks=[recorder], **settings)
    assert events[::2] == names and events[1::2] == ["finish"] * 3
    assert sorted(path.parent.name for path in settings["output_dir"].rglob("events.*")) == names
    for run in recorder.runs:
        assert Path(run["model_name_or_path"]) == settings["model_name_or_path"]
        assert (run["data"], run["recipe"]) == ([str(settings["data"])], "panel")


def test_a_log_with_text_or_infinity_does_not_cost_the_model(settings):
    class Wordy(SixvotesTrainer):
        def log(self, logs, start_time=None):
            super().log(logs | {"phase": "first", "norm": float("inf")}, start_time)

    train_model(trainer_class=Wordy, **settings)
    entry = json.loads((settings["output_dir"] / "training_log.json").read_text())[-1]
    assert entry["phase"] == "first" and entry["norm"] is None
