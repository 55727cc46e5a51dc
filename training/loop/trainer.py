"""The Trainer: a task loss mixed with a contrastive one, and a learning rate per layer."""

import shutil
from collections import defaultdict
from collections.abc import Sized
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import SequentialSampler
from transformers import Trainer
from transformers.trainer import TRAINING_ARGS_NAME

from ...errors import SixvotesError
from ...inference.backends.torch_backend import quietly
from ...modeling.heads import heads_by_name
from ..network.parameter_groups import parameter_groups
from ..objective.examples import collate
from ..objective.losses import batch_loss
from ..settings.arguments import SixvotesArguments
from .checkpoints import is_whole
from .sampling import ShuffledLengthGroups
from .stopping import SafeStops, had_stopped


class SixvotesTrainer(Trainer):
    args: SixvotesArguments
    model: Any
    # The loss is a mean over one micro-batch, so the Trainer must divide it by the accumulation steps.
    loss_is_scaled_for_ga = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.data_collator = partial(collate, self.data_collator)
        self._loss_parts: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._stops, self._resumed_at_end = SafeStops(), False
        self.add_callback(self._stops)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._resumed_at_end = isinstance(resume_from_checkpoint, str) and had_stopped(
            resume_from_checkpoint, self.args
        )
        try:
            with self._stops.listening():
                return super().train(resume_from_checkpoint, *args, **kwargs)
        except BaseException:
            # On a full disk, the part that was written would keep it full.
            last = Path(str(self.args.output_dir)) / f"checkpoint-{self.state.global_step}"
            if self.args.should_save and not is_whole(last):
                shutil.rmtree(last, ignore_errors=True)
            raise

    def set_initial_training_values(self, *args: Any, **kwargs: Any) -> Any:
        epochs, *others = super().set_initial_training_values(*args, **kwargs)
        return 0 if self._resumed_at_end else epochs, *others  # it would go on past an early stop, or past --max_steps

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
        loss, parts = batch_loss(outputs, heads_by_name(self.model.config.heads), inputs, self.args)
        # With fp16 the Trainer skips steps that overflow in the gradient; a forward pass must still be finite.
        if not loss.isfinite():
            raise SixvotesError(
                f"The loss became {loss.item()} at step {self.state.global_step + 1}, so training stopped and no "
                "final model was saved. Lower --learning_rate and --head_learning_rate, or use --bf16 for --fp16."
            )
        if model.training:
            for name, part in parts.items():
                self._loss_parts[name].append(part.detach())
        return (loss, outputs) if return_outputs else loss

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        """Predictions are every head's raw columns, since all tasks are scored."""
        return super().prediction_step(model, inputs, prediction_loss_only, ignore_keys or ["logits", "features"])

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            for name, values in self._loss_parts.items():
                logs[name] = self.accelerator.reduce(torch.stack(values).mean(), "mean").item()
            self._loss_parts.clear()
        super().log(logs, start_time)

    def create_optimizer(self, model: Any = None) -> torch.optim.Optimizer:
        if self.optimizer is None:
            model, args = self.model, self.args
            rate = args.lora_learning_rate if hasattr(self.model, "peft_config") else args.learning_rate
            head_rate = rate if args.head_learning_rate is None else args.head_learning_rate
            groups = parameter_groups(model, rate, head_rate, args.layer_decay, args.weight_decay)
            try:
                optimizer, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(args, model)
            except (ImportError, ValueError) as error:
                raise SixvotesError(f"--optim: {error}") from None
            self.optimizer = optimizer(groups, **options)
        return self.optimizer

    def get_train_dataloader(self) -> Any:
        loader: Any = super().get_train_dataloader()
        args = self.args
        if args.train_sampling_strategy == "group_by_length" and args.shuffle_length_groups:
            lengths = [len(ids) for ids in loader.dataset["input_ids"]]
            # Processes wait for each other at every step, so they should get batches of the same length.
            loader.set_sampler(
                ShuffledLengthGroups(lengths, args.train_batch_size * args.world_size, args.seed_of_data)
            )
        return loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        return _in_order(super().get_eval_dataloader(eval_dataset))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return _in_order(super().get_test_dataloader(test_dataset))

    @quietly()
    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        # A pickle of the arguments, with --hub_token in it. Resuming does not need it.
        folder = Path(output_dir or str(self.args.output_dir))
        (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
        if self.args.should_save and not (folder / "config.json").exists():  # LoRA saves only its adapters
            self.model.config.to_json_file(folder / "config.json")

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()  # no public hook lies before the file that marks the checkpoint as whole


def _in_order(loader: Any) -> Any:
    """Grouping by length would otherwise shuffle the rows that `predict` returns."""
    if isinstance(loader.dataset, Sized):
        loader.set_sampler(SequentialSampler(loader.dataset))
    return loader
