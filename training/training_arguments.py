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
    """`TrainingArguments`, and the fields that `SixvotesTrainer` adds.

    Attributes:
        chosen: The names of the settings that a flag or the recipe has set. `build_settings` fills it in.
        fewest_steps: A shorter run gets more epochs, in `small_runs.py`. It is 0 unless the epochs are `auto`.
        upload: The value of --push_to_hub. The field of that name is always False, since the Trainer would upload
            checkpoints and its pickled arguments. sixvotes uploads only the finished model.
        tracked: The run's other settings, such as its encoder and its data, for the trackers to record.
    """

    report_to: list[str] = flag([], "Trackers to log to, such as `tensorboard`, `mlflow` and `wandb`.")
    resume_from_checkpoint: str | None = flag(
        None, "Continue an interrupted run from this checkpoint, or else from its latest.", nargs="?", const="latest"
    )

    def __post_init__(self) -> None:
        self.chosen: Collection[str] = ()
        self.fewest_steps = 0.0
        if str(self.num_train_epochs) == "auto":
            self.num_train_epochs = float(AUTO_EPOCHS)
            self.fewest_steps = AUTO_FEWEST_STEPS
        ensure(self.num_train_epochs > 0 or self.max_steps > 0, "--num_train_epochs must be above 0.")
        by_loss = self.best_metric == "loss"
        ensure(by_loss or not self.prediction_loss_only, "--prediction_loss_only needs --metric_for_best_model loss.")
        ensure(bool(self.hub_model_id) or not self.push_to_hub, "--push_to_hub needs --hub_model_id OWNER/NAME.")
        self.upload = self.push_to_hub
        self.push_to_hub = False
        self.tracked: dict[str, Any] = {}
        # Without this, several CPU processes would each take itself for the only one.
        self.use_cpu = self.use_cpu or not torch.accelerator.is_available()
        self.enable_jit_checkpoint = False  # `SafeStops` always saves on SIGTERM, and the two would clash
        self.label_names = ["item"]  # `compute_metrics` gets this column, by which it finds each post's gold
        self.remove_unused_columns = False  # the targets are for `compute_loss`, and no arguments of the model
        if self.greater_is_better is None and self.metric_for_best_model:
            self.greater_is_better = not self.metric_for_best_model.endswith((*LOWER_IS_BETTER, "loss"))
        # Hidden from transformers' check, which wants saving and evaluation on one schedule. `SafeStops` saves at
        # each evaluation instead.
        keep_best = self.load_best_model_at_end
        self.load_best_model_at_end = False
        # transformers sets TF32 here for the whole process. That is undone, and `allowing_tf32` sets it for training.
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
        return int(self.train_batch_size * self.gradient_accumulation_steps * self.world_size)

    def to_dict(self) -> dict[str, Any]:
        """Return what the trackers record as the run's parameters."""
        return self.tracked | dict(super().to_dict())

    @property
    def best_metric(self) -> str:
        """The value of --metric_for_best_model, without the Trainer's prefix. By default it is `loss`."""
        return (self.metric_for_best_model or "loss").removeprefix("eval_")

    @property
    def precision(self) -> str:
        """Return `fp32`, `bf16` or `fp16`. A CPU does not train in fp16."""
        return "fp32" if self.fp16 and self.use_cpu else str(self.mixed_precision).replace("no", "fp32")

    @property
    def seed_of_data(self) -> int:
        """The seed of the splits and of the batches' order: --data_seed, or else --seed."""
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
    """All settings of a run, as `settings.build_settings` makes them."""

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
    """Fill in `bf16`, `fp16` and `tf32` in place, where they are None because the user has not chosen.

    An NVIDIA card gets bf16 and TF32 from Ampere on, and fp16 before that. A CPU gets bf16 if it has instructions for
    it. If a flag or `accelerate launch` asks for a half precision, no other is turned on.
    """
    capability = None if values["use_cpu"] else nvidia_capability()
    generation = capability[0] if capability else 0  # 0 without an NVIDIA card, and 8 for Ampere
    is_modern = generation >= 8
    is_older = 0 < generation < 8
    launcher = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    wants_bf16 = values["bf16"] or (launcher == "bf16" and not values["fp16"])
    if is_older and wants_bf16:  # torch would say that it has bf16, and then emulate it slowly
        raise SixvotesError("This GPU does not compute in bf16. Leave out --bf16, and it trains in fp16.")
    may_choose = launcher == "no" and not any([values["fp16"], values["bf16"]])
    if values["bf16"] is None:
        values["bf16"] = may_choose and (is_modern or _bf16_pays_on_cpu(values))
    if values["fp16"] is None:
        values["fp16"] = may_choose and is_older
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
