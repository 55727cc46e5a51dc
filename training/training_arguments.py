"""The settings of one run, with transformers' `TrainingArguments` and the precision that suits the hardware."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from transformers import TrainerCallback, TrainingArguments

from ..data_prep.options import ReadOptions, flag
from ..errors import SixvotesError
from ..inference.backends.devices import cpu_has_bf16, nvidia_capability
from ..metrics.scores import LOWER_IS_BETTER
from ..storage.checkpoints import ARCHITECTURES
from .arguments import LoopArguments, ModelArguments, RunArguments, ensure

if TYPE_CHECKING:
    from .custom_loss import TaskLoss
    from .trainer import SixvotesTrainer

# These `Extensions` change the weights, so a saved recipe names them. Only Python can supply them again.
NAMED_EXTENSIONS = ("loss", "compute_loss_func", "trainer_class")
# `--num_train_epochs auto` is so many epochs, or more if those would be fewer steps than new heads need.
AUTO_EPOCHS = 4
AUTO_FEWEST_STEPS = 60


@dataclass
class SixvotesArguments(LoopArguments, TrainingArguments):
    """`TrainingArguments`, and the fields that `SixvotesTrainer` adds."""

    report_to: list[str] = flag([], "Trackers to log to, such as `tensorboard`, `mlflow` and `wandb`.")
    resume_from_checkpoint: str | None = flag(
        None, "Continue an interrupted run from this checkpoint, or else from its latest.", nargs="?", const="latest"
    )

    def __post_init__(self) -> None:
        self.chosen: Collection[str] = ()  # the settings that a flag or the recipe has set
        self.fewest_steps = 0.0
        if str(self.num_train_epochs) == "auto":
            self.num_train_epochs = float(AUTO_EPOCHS)
            self.fewest_steps = AUTO_FEWEST_STEPS
        ensure(self.num_train_epochs > 0 or self.max_steps > 0, "--num_train_epochs must be above 0.")
        by_loss = self.best_metric == "loss"
        ensure(by_loss or not self.prediction_loss_only, "--prediction_loss_only needs --metric_for_best_model loss.")
        ensure(bool(self.hub_model_id) or not self.push_to_hub, "--push_to_hub needs --hub_model_id OWNER/NAME.")
        # The Trainer would upload checkpoints and its pickled arguments. sixvotes uploads the finished model.
        self.upload = self.push_to_hub
        self.push_to_hub = False
        self.tracked: dict[str, Any] = {}  # the run's other settings, such as its encoder and its data
        # Without this, several CPU processes would each take itself for the only one.
        self.use_cpu = self.use_cpu or not torch.accelerator.is_available()
        self.enable_jit_checkpoint = False  # `SafeStops` always saves on SIGTERM, and the two would clash
        self.label_names = ["item"]
        self.remove_unused_columns = False
        if self.greater_is_better is None and self.metric_for_best_model:
            self.greater_is_better = not self.metric_for_best_model.endswith((*LOWER_IS_BETTER, "loss"))
        # transformers wants saving and evaluation on one schedule; `SixvotesTrainer` saves at each evaluation.
        keep_best = self.load_best_model_at_end
        self.load_best_model_at_end = False
        # transformers would set TF32 here for good; `SixvotesTrainer` does while it trains.
        backends: Any = torch.backends
        fp32_precision = backends.fp32_precision
        try:
            super().__post_init__()
        finally:
            backends.fp32_precision = fp32_precision
        self.load_best_model_at_end = keep_best
        # A compiled model may not notice the hook that moves the word vectors.
        clash = self.adversarial_distance and self.torch_compile
        ensure(not clash, "--adversarial_distance does not work with --torch_compile. Leave one of them out.")

    @property
    def n_gpu(self) -> int:
        """One for each process. With more, the Trainer would use DataParallel, and silently multiply the batch."""
        return min(int(super().n_gpu), 1)

    @property
    def effective_batch_size(self) -> int:
        """The examples in one step of the optimizer, over all accumulated batches and all processes."""
        return self.train_batch_size * self.gradient_accumulation_steps * self.world_size

    def to_dict(self) -> dict[str, Any]:
        """Return what the trackers record as the run's parameters."""
        return self.tracked | dict(super().to_dict())

    @property
    def best_metric(self) -> str:
        return (self.metric_for_best_model or "loss").removeprefix("eval_")

    @property
    def precision(self) -> str:
        """Return `fp32`, `bf16` or `fp16`. A CPU does not train in fp16."""
        return "fp32" if self.fp16 and self.use_cpu else str(self.mixed_precision).replace("no", "fp32")

    @property
    def seed_of_data(self) -> int:
        return self.seed if self.data_seed is None else self.data_seed


@dataclass(frozen=True)
class Extensions:
    """What only Python can give to a run. `train_model` describes each."""

    loss: "TaskLoss | None" = None
    compute_loss_func: Callable[..., torch.Tensor] | None = None
    trainer_class: "type[SixvotesTrainer] | None" = None
    callbacks: Sequence[TrainerCallback] = ()


@dataclass
class Settings:
    run: RunArguments
    reading: ReadOptions
    model: ModelArguments
    trainer: SixvotesArguments
    resolved: dict[str, Any]  # the recipe with the flags applied, as it is saved
    extensions: Extensions

    @property
    def folder(self) -> Path:
        return Path(str(self.trainer.output_dir))


def settle_precision(values: dict[str, Any]) -> None:
    """Choose what the user, by a flag or through the launcher, has not chosen. Before Ampere there is only fp16."""
    card = None if values["use_cpu"] else nvidia_capability()
    generation = card[0] if card else 0
    is_modern = generation >= 8
    is_older = 0 < generation < 8
    launcher = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    wants_bf16 = values["bf16"] or (launcher == "bf16" and not values["fp16"])
    if is_older and wants_bf16:  # torch would say that it has bf16, and then emulate it slowly
        raise SixvotesError("This GPU does not compute in bf16. Leave out --bf16, and it trains in fp16.")
    is_free = launcher == "no" and not any([values["fp16"], values["bf16"]])
    if values["bf16"] is None:
        values["bf16"] = is_free and (is_modern or _bf16_pays_on_cpu(values))
    if values["fp16"] is None:
        values["fp16"] = is_free and is_older
    if values["tf32"] is None and is_modern:
        values["tf32"] = True


def _bf16_pays_on_cpu(values: dict[str, Any]) -> bool:
    on_cpu = values["use_cpu"] or not torch.accelerator.is_available()
    return on_cpu and cpu_has_bf16() and not ARCHITECTURES[values["architecture"]].is_baseline


@contextmanager
def allowing_tf32(tf32: bool | None) -> Iterator[None]:
    """Allow or forbid TF32 in an NVIDIA card's matrix products for the block. None leaves the setting as it is.

    torch has an old and a new switch, and setting the old one sets both. The compiler of torch 2.10 reads the old
    one, which raises an error where the two disagree.
    """
    if tf32 is None or not nvidia_capability():
        yield
        return
    matmul = torch.backends.cuda.matmul
    was_allowed = matmul.fp32_precision == "tf32"
    matmul.allow_tf32 = tf32
    try:
        yield
    finally:
        matmul.allow_tf32 = was_allowed
