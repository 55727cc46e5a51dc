"""The Trainer: a task loss mixed with a contrastive one, and a learning rate per layer."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import SequentialSampler
from transformers import Trainer
from transformers.trainer import TRAINING_ARGS_NAME

from ...errors import SixvotesError
from ...modeling.heads import head_name, split_logits
from ..network.parameter_groups import parameter_groups
from ..objective.losses import contrastive_loss, head_losses
from ..output_folder import is_whole
from ..settings.arguments import SixvotesArguments
from .sampling import ShuffledLengthGroups
from .stopping import SafeStops, had_stopped


class SixvotesTrainer(Trainer):
    args: SixvotesArguments
    model: Any
    # The loss is a mean over one micro-batch, so the Trainer must divide it by the accumulation steps.
    loss_is_scaled_for_ga = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._loss_parts: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._stops, self._resumed_at_end = SafeStops(), False
        self.add_callback(self._stops)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        self._resumed_at_end = isinstance(resume_from_checkpoint, str) and had_stopped(
            resume_from_checkpoint, self.args
        )
        with self._stops.listening():
            return super().train(resume_from_checkpoint, *args, **kwargs)

    def _run_epoch(self, *args: Any, **kwargs: Any) -> None:
        if not self._resumed_at_end:  # the Trainer would go on past an early stop, or past --max_steps
            super()._run_epoch(*args, **kwargs)

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
        heads = self.model.config.heads
        parts = head_losses(split_logits(outputs["head_logits"], heads, {}), heads, inputs)
        weights = [self.args.child_loss_weight if head.get("parent") else 1 for head in heads]
        loss = torch.stack([weight * parts[head_name(h)] for h, weight in zip(heads, weights, strict=True)]).sum()
        parts = {"task_loss": loss, **{f"{name}_head_loss": part for name, part in parts.items()}}
        if mix := self.args.contrastive_weight:
            contrast = contrastive_loss(
                outputs["features"], inputs["contrast_class"], self.args.contrastive_temperature
            )
            parts["contrastive_loss"] = contrast
            loss = (1 - mix) * loss + mix * contrast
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

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        args = self.args
        if args.train_sampling_strategy != "group_by_length" or not args.shuffle_length_groups:
            return super()._get_train_sampler(train_dataset)
        dataset: Any = train_dataset or self.train_dataset
        lengths = [len(ids) for ids in dataset["input_ids"]]
        # Processes wait for each other at every step, so they should get batches of the same length.
        return ShuffledLengthGroups(lengths, args.train_batch_size * args.world_size, args.seed_of_data)

    def _get_eval_sampler(self, eval_dataset: Any) -> Any:
        # Grouping by length would otherwise shuffle the rows that `predict` returns.
        return SequentialSampler(eval_dataset)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()  # the next file marks the checkpoint as whole

    def _save_checkpoint(self, model: torch.nn.Module, trial: Any) -> None:
        try:
            super()._save_checkpoint(model, trial)
        except BaseException:
            # On a full disk, the part that was written would keep it full.
            folder = Path(self._get_output_dir(trial)) / f"checkpoint-{self.state.global_step}"
            if self.args.should_save and not is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
            raise

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        super()._save(output_dir, state_dict)
        # A pickle of the arguments, with --hub_token in it. Resuming does not need it.
        folder = Path(output_dir or str(self.args.output_dir))
        (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
        if self.args.should_save and not (folder / "config.json").exists():  # LoRA saves only its adapters
            self.model.config.to_json_file(folder / "config.json")
