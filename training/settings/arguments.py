"""The settings of one run: sixvotes' own, and transformers' `TrainingArguments`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import TrainingArguments

from ...data_prep.options import ReadOptions
from ...metrics.scores import LOWER_IS_BETTER
from .flags import LoopArguments, ModelArguments, RunArguments, ensure
from .hardware import fp32_as


@dataclass
class SixvotesArguments(LoopArguments, TrainingArguments):
    """`TrainingArguments`, and the fields that `SixvotesTrainer` adds."""

    def __post_init__(self) -> None:
        ensure(self.num_train_epochs > 0 or self.max_steps > 0, "--num_train_epochs must be above 0.")
        by_loss = (self.metric_for_best_model or "loss").removeprefix("eval_") == "loss"
        ensure(by_loss or not self.prediction_loss_only, "--prediction_loss_only needs --metric_for_best_model loss.")
        ensure(bool(self.hub_model_id) or not self.push_to_hub, "--push_to_hub needs --hub_model_id OWNER/NAME.")
        # The Trainer would upload checkpoints and its pickled arguments. sixvotes uploads the finished model.
        self.upload, self.push_to_hub = self.push_to_hub, False
        # Without this, several CPU processes would each take itself for the only one.
        self.use_cpu = self.use_cpu or not torch.accelerator.is_available()
        self.enable_jit_checkpoint = False  # `SafeStops` always saves on SIGTERM, and the two would clash
        self.label_names = ["item"]
        self.remove_unused_columns = False
        if self.greater_is_better is None and self.metric_for_best_model:
            self.greater_is_better = not self.metric_for_best_model.endswith((*LOWER_IS_BETTER, "loss"))
        # transformers wants saving and evaluation on one schedule; `SixvotesTrainer` saves at each evaluation.
        keep_best, self.load_best_model_at_end = self.load_best_model_at_end, False
        with fp32_as(None):  # transformers would set TF32 here for good; `SixvotesTrainer` does while it trains
            super().__post_init__()
        self.load_best_model_at_end = keep_best
        # A compiled model may not notice the hook that moves the word vectors.
        clash = self.adversarial_distance and self.torch_compile
        ensure(not clash, "--adversarial_distance does not work with --torch_compile. Leave one of them out.")

    @property
    def n_gpu(self) -> int:
        """One for each process. With more, the Trainer would use DataParallel, and silently multiply the batch."""
        return min(int(super().n_gpu), 1)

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
