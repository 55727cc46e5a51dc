"""Every setting of `train`. The defaults here are neutral; a recipe supplies the tuned ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import TrainingArguments

from ...data_prep.options import ReadOptions, flag
from ...errors import SixvotesError
from ...inference.kinds import ARCHITECTURES, ModelKind
from ...metrics.decoding import DECODINGS
from ...metrics.scores import LOWER_IS_BETTER
from ...modeling.pooling import POOLINGS
from ...modeling.tokenization_sixvotes import CLEANUPS
from ..objective.learners import HEADS

CALIBRATIONS = ("none", "temperature", "vector")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise SixvotesError(message)


@dataclass
class RunArguments:
    """The data, and what is done around the training loop."""

    data: list[str] = flag(["sample"], "Files, a folder, `edos`, `convabuse`, or a Hub data set.")
    validation: list[str] = flag([], "Files; or a share to hold out of train and dev together; or `none`.")
    tasks: list[str] = flag([], "The tasks to learn; by default all that the data has.")
    annotator_groups: list[str] = flag([], "Also learn the votes of these groups, such as gender, age or annotator.")
    calibration: str = flag("none", "Fit a temperature, or that and a bias, on validation.", choices=CALIBRATIONS)
    tune_thresholds: str = flag("none", "`f1` tunes each label's threshold on validation.", choices=("none", "f1"))
    target_precision: float | None = flag(None, "Tune thresholds for the most recall at this precision.")
    seeds: list[int] = flag([], "Train an ensemble with one member per seed.")
    folds: int = flag(0, "Train an ensemble of this many folds, and keep out-of-fold predictions.")
    overwrite_output_dir: bool = flag(False, "Replace the run in --output_dir.")

    def __post_init__(self) -> None:
        _require(self.folds == 0 or self.folds > 1, "--folds must be 2 or more.")
        _require(len(set(self.seeds)) == len(self.seeds), "--seeds lists a seed twice.")
        _require(all(0 <= seed < 2**32 for seed in self.seeds), "--seeds must lie between 0 and 2**32 - 1.")
        if self.target_precision is not None:
            _require(0 < self.target_precision <= 1, "--target_precision must lie between 0 and 1.")
            _require(self.tune_thresholds == "none", "Pass --target_precision or --tune_thresholds f1, not both.")


@dataclass
class ModelArguments:
    model_name_or_path: str = flag(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "The encoder: a Hub id or a folder."
    )
    revision: str | None = flag(None, "A branch, tag or commit of the encoder on the Hub.")
    architecture: str = flag(
        "sixvotes", "A recipe sets this, with the settings that suit it.", choices=tuple(ARCHITECTURES)
    )
    heads: str = flag("panel", "What the model predicts; docs/training.md explains each.", choices=HEADS)
    pooling: str = flag("add", "How tokens become one vector.", choices=POOLINGS)
    cleanup: list[str] = flag([], "Text clean-ups, saved with the tokenizer.", choices=("none", *CLEANUPS))
    max_length: int = flag(128, "Longer texts are cut to this many tokens.")
    head_dropout: float = flag(0.1, "Dropout before the output layer.")
    decode: str = flag("probability", "How validation turns forecasts into answers.", choices=DECODINGS)
    freeze_word_embeddings: bool = flag(False, "Leave the word embeddings as they are.")
    freeze_layers: int = flag(0, "Leave the embeddings and this many of the lowest layers as they are.")
    lora_rank: int = flag(0, "Train LoRA adapters of this rank instead of the encoder.")
    lora_alpha: int | None = flag(None, "LoRA's scale; twice the rank by default.")
    lora_dropout: float = flag(0.05, "Dropout on the adapters' input.")
    lora_target_modules: list[str] = flag(["all-linear"], "The layers that get adapters.")

    def __post_init__(self) -> None:
        _require(self.max_length >= 4, "--max_length must be 4 or more.")
        _require(min(self.freeze_layers, self.lora_rank) >= 0, "--freeze_layers and --lora_rank cannot be negative.")
        _require(0 <= self.head_dropout < 1 and 0 <= self.lora_dropout < 1, "A dropout must lie between 0 and 1.")
        name = f"--architecture {self.architecture}"
        for setting, allowed in (("heads", self.kind.heads), ("pooling", self.kind.poolings)):
            _require(
                not allowed or getattr(self, setting) in allowed, f"{name} needs --{setting} {' or '.join(allowed)}."
            )
        _require(not (self.kind.is_baseline and self.lora_rank), f"{name} has no pretrained encoder for LoRA.")

    @property
    def kind(self) -> ModelKind:
        return ARCHITECTURES[self.architecture]


@dataclass
class SixvotesArguments(TrainingArguments):
    """`TrainingArguments`, and the fields that `SixvotesTrainer` adds."""

    head_learning_rate: float | None = flag(None, "For the pooling and the heads; --learning_rate by default.")
    lora_learning_rate: float = flag(5e-4, "For LoRA adapters, in place of --learning_rate.")
    layer_decay: float = flag(1.0, "Layer l of L learns at the rate times this to the power L - l.")
    contrastive_weight: float = flag(0.0, "The loss is (1 - weight) * task loss + weight * contrastive loss.")
    contrastive_temperature: float = flag(0.3, "The temperature of the supervised contrastive loss.")
    child_loss_weight: float = flag(1.0, "The weight of child tasks' losses against their parent's.")
    class_weight_power: float = flag(0.0, "Weigh single-label classes by rarity to this power; 1 balances them.")
    shuffle_length_groups: bool = flag(False, "With group_by_length, take the batches in random order.")
    early_stopping_patience: int = flag(0, "Stop after this many evaluations without a better one; 0 never stops.")

    def __post_init__(self) -> None:
        _require(0 <= self.seed < 2**32, "--seed must lie between 0 and 2**32 - 1.")
        _require(0 < self.layer_decay <= 1, "--layer_decay must be above 0 and at most 1.")
        _require(0 <= self.contrastive_weight <= 1, "--contrastive_weight must lie between 0 and 1.")
        _require(self.contrastive_temperature > 0, "--contrastive_temperature must be above 0.")
        rates = (self.learning_rate, self.head_learning_rate or 0, self.lora_learning_rate, self.child_loss_weight)
        _require(all(rate >= 0 for rate in rates), "A learning rate or a loss weight cannot be negative.")
        sizes = (self.per_device_train_batch_size, self.per_device_eval_batch_size, self.gradient_accumulation_steps)
        _require(min(sizes) > 0, "Batch sizes and --gradient_accumulation_steps must be 1 or more.")
        _require(self.num_train_epochs > 0 or self.max_steps > 0, "--num_train_epochs must be above 0.")
        _require(not self.label_smoothing_factor, "--label_smoothing_factor does not apply; try --heads soft.")
        _require(bool(self.hub_model_id) or not self.push_to_hub, "--push_to_hub needs --hub_model_id OWNER/NAME.")
        # The Trainer would upload checkpoints and its pickled arguments. sixvotes uploads the finished model.
        self.upload, self.push_to_hub = self.push_to_hub, False
        # Without this, several CPU processes would each take itself for the only one.
        self.use_cpu = self.use_cpu or not torch.accelerator.is_available()
        self.label_names = ["item"]
        self.remove_unused_columns = False
        if self.greater_is_better is None and self.metric_for_best_model:
            self.greater_is_better = not self.metric_for_best_model.endswith((*LOWER_IS_BETTER, "loss"))
        # transformers wants saving and evaluation on one schedule; `SixvotesTrainer` saves at each evaluation.
        keep_best, self.load_best_model_at_end = self.load_best_model_at_end, False
        super().__post_init__()
        self.load_best_model_at_end = keep_best

    @property
    def seed_of_data(self) -> int:
        return self.seed if self.data_seed is None else self.data_seed


@dataclass
class Settings:
    run: RunArguments
    reading: ReadOptions
    model: ModelArguments
    trainer: SixvotesArguments
    resolved: dict[str, Any]  # the recipe with the flags applied, as it is saved

    @property
    def folder(self) -> Path:
        return Path(str(self.trainer.output_dir))
