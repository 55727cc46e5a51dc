"""The method: the loss and the optimizer. The losses' formulas are in `modeling/losses.py`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..modeling.heads import heads_by_name, split_logits
from ..modeling.losses import head_loss, head_losses, supervised_contrastive_loss
from .custom_loss import custom_head_loss
from .optimization import layerwise_parameter_groups
from .teacher import has_teacher, teacher_loss
from .trainer_base import BaseTrainer


class SixvotesTrainer(BaseTrainer):
    """A transformers `Trainer` that learns all tasks at once. `sixvotes.build_trainer` builds one.

    To change the method, subclass it, and pass the subclass as `trainer_class`.
    """

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Compute Chen and Qi's `(1 - weight) * CE + weight * SCL`, where CE is the sum of the tasks' losses.

        Args:
            model: The `SixvotesModel`, perhaps wrapped for distributed training.
            inputs: The batch. `input_ids` and `attention_mask` are [post, token], `vote_class` is [post], and each
                task has `TASK:values` and `TASK:weights`, as [post, column].
            return_outputs: Whether to return the model's `SixvotesOutput` too.
            num_items_in_batch: It is only passed on to a `compute_loss_func`.

        Returns:
            The mean loss of the batch as a scalar, or that loss and the outputs.
        """
        with self.skipping_padding(inputs["attention_mask"]):
            outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])

        if self.compute_loss_func is not None:
            loss = self.call_compute_loss_func(outputs, inputs, num_items_in_batch)
        else:
            loss = self.task_losses(outputs.head_logits, inputs)
            if weight := self.args.contrastive_weight:
                temperature = self.args.contrastive_temperature
                scl = supervised_contrastive_loss(outputs.features, inputs["vote_class"], temperature)
                self.record_loss("contrastive_loss", scl)
                loss = (1 - weight) * loss + weight * scl

        self.require_finite(loss)
        return (loss, outputs) if return_outputs else loss

    def task_losses(self, head_logits: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
        """Sum the heads' losses against the votes. With a --teacher, mix in the distillation loss.

        Args:
            head_logits: The output layer's columns for all heads, as [post, column].
            inputs: The batch.

        Returns:
            A scalar.
        """
        args = self.args
        heads = heads_by_name(self.model.config.heads)
        logits = split_logits(head_logits, heads, calibration={})
        loss_function = head_loss if self.task_loss is None else partial(custom_head_loss, self.task_loss)

        weighted = []
        for name, loss in head_losses(logits, heads, inputs, loss_function).items():
            self.record_loss(f"{name}_head_loss", loss)
            weighted.append(loss * (args.child_loss_weight if heads[name].parent else 1))
        total = torch.stack(weighted).sum()
        self.record_loss("task_loss", total)

        if has_teacher(inputs):
            distillation = teacher_loss(logits, heads, inputs, args.child_loss_weight)
            self.record_loss("teacher_loss", distillation)
            total = (1 - args.teacher_weight) * total + args.teacher_weight * distillation
        return total

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        """Create the optimizer, with layer-wise learning rate decay in the encoder and another rate for the heads."""
        if self.optimizer is None:
            args = self.args
            encoder_rate = args.lora_learning_rate if hasattr(self.model, "peft_config") else args.learning_rate
            head_rate = encoder_rate if args.head_learning_rate is None else args.head_learning_rate
            groups = layerwise_parameter_groups(
                self.model, encoder_rate, head_rate, args.layer_decay, args.weight_decay
            )
            optimizer, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(args, self.model)
            self.optimizer = optimizer(groups, **options)
        return self.optimizer
