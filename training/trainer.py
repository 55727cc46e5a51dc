"""The Trainer: it learns every task at once, gives each layer its own rate, and resumes exactly."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sized
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch.utils.data import SequentialSampler
from transformers import Trainer
from transformers.trainer import TRAINING_ARGS_NAME

from ..errors import SixvotesError
from ..files import share_weights, write_text
from ..inference.backends.torch_backend import TorchPredictor, silencing_transformers
from ..modeling.heads import heads_by_name
from ..storage.checkpoints import RECIPE_FILE
from ..storage.run_folder import staged, stale_files
from ..storage.seen_posts import SeenPosts
from .augmentation import Disguiser
from .dataset import DisguisedExamples, EpochClock, ShuffledLengthGroups, collate, corpus_key
from .network.cpu_kernels import skipping_padding
from .network.embedding_rows import restore_whole_table
from .network.lora import AdaptedPredictor
from .objective import adversarial_step, batch_loss
from .optimization import parameter_groups
from .resuming import (
    CheckpointLimit,
    SafeStops,
    check_same_data,
    check_same_settings,
    checkpoint_to_resume,
    had_stopped,
    is_whole,
)
from .settings import resolved_recipe
from .targets import TaskLoss
from .training_arguments import SixvotesArguments, allowing_tf32


class SixvotesTrainer(Trainer):
    """This Trainer learns all tasks at once.

    A `compute_loss_func` gets the model's outputs, the whole batch in place of `labels`, and `num_items_in_batch`. It
    returns the mean loss over the batch.
    """

    args: SixvotesArguments
    model: Any
    resolved: dict[str, Any] | None = None  # the run's settings, which each checkpoint keeps
    seen: SeenPosts | None = None  # which each saved model keeps too
    disguiser: Disguiser | None = None
    _task_loss: TaskLoss | None = None
    # The loss is a mean over one micro-batch, so the Trainer must divide it by the accumulation steps.
    loss_is_scaled_for_ga = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.data_collator = partial(collate, self.data_collator)
        self._loss_parts: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._stops, self._resumed_at_end = SafeStops(), False
        self._checkpoint_limit, self._clock = CheckpointLimit(), EpochClock()
        self.add_callback(self._clock)
        self.add_callback(self._checkpoint_limit)
        self.add_callback(self._stops)

    @property
    def task_loss(self) -> TaskLoss | None:
        """A loss that replaces the built-in one of each task: `loss(logits, shares)`, with one number for each post.

        Both arguments have a row for each post with a label, and a column for each label. The softmax of `logits` is
        the prediction, and `shares` are the annotators'. Each label of a multi-label task is a call with two columns.
        """
        return self._task_loss

    @task_loss.setter
    def task_loss(self, loss: TaskLoss | None) -> None:
        if isinstance(loss, type) or not (loss is None or callable(loss)):
            raise SixvotesError(f"The loss must be a function or an instance of nn.Module, not {loss!r}.")
        if isinstance(loss, torch.nn.Module):
            if any(parameter.requires_grad for parameter in loss.parameters()):
                raise SixvotesError("A loss's own parameters would be neither trained nor saved. Make them buffers.")
            loss.to(self.args.device)
        self._task_loss = loss

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        wanted = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        resume = checkpoint_to_resume(Path(str(self.args.output_dir)), str(wanted) if wanted else None)
        if resume:
            check_same_data(Path(resume), self.model.config.to_dict())
        if resume and self.resolved and resume != self.args.resume_from_checkpoint:  # which was checked early
            check_same_settings(Path(resume), self.resolved, is_finished=False)
        self._resumed_at_end = resume is not None and had_stopped(resume, self.args)
        self._checkpoint_limit.limit = self.args.save_total_limit
        try:
            with (
                self._stops.listening(),
                _temporarily_set(self.args, "save_total_limit", None),
                allowing_tf32(self.args.tf32),
            ):
                return super().train(resume, *args, **kwargs)
        except BaseException:
            # On a full disk, the part that was written would keep it full.
            last = Path(str(self.args.output_dir)) / f"checkpoint-{self.state.global_step}"
            if self.args.should_save and not is_whole(last):
                shutil.rmtree(last, ignore_errors=True)
            raise

    def set_initial_training_values(self, *args: Any, **kwargs: Any) -> Any:
        epochs, *others = super().set_initial_training_values(*args, **kwargs)
        return 0 if self._resumed_at_end else epochs, *others  # it would go on past an early stop, or past --max_steps

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        step = partial(super().training_step, *args, **kwargs)
        if not self.args.adversarial_distance:
            return step()
        # The two passes count as two accumulated batches, so that both the loss and the gradient are their mean.
        passes = 2 * self.current_gradient_accumulation_steps
        with _temporarily_set(self, "current_gradient_accumulation_steps", passes):
            return adversarial_step(step, self.model.encoder.get_input_embeddings(), self.args.adversarial_distance)

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        ids, mask, args = inputs["input_ids"], inputs["attention_mask"], self.args
        may_skip_padding = args.use_cpu and not (args.bf16 or args.torch_compile)
        with skipping_padding(self.model.encoder, mask) if may_skip_padding else nullcontext():
            outputs = model(input_ids=ids, attention_mask=mask)
        loss, parts = batch_loss(outputs, heads_by_name(self.model.config.heads), inputs, args, self.task_loss)
        if self.compute_loss_func is not None:  # the batch holds every head's targets, so it stands for the labels
            if self.task_loss is not None:
                raise SixvotesError("compute_loss_func replaces the whole loss, task_loss too. Set only one of them.")
            loss = self.compute_loss_func(outputs, inputs, num_items_in_batch=num_items_in_batch)
        # With fp16 the Trainer skips steps that overflow in the gradient; a forward pass must still be finite.
        if not loss.isfinite():
            advice = " Some encoders overflow in fp16; for those, pass --fp16 false." if args.fp16 else ""
            raise SixvotesError(
                f"The loss became {loss.item()} at step {self.state.global_step + 1}, so training stopped and no "
                f"final model was saved. Lower --learning_rate and --head_learning_rate.{advice}"
            )
        if model.training:
            for name, part in parts.items():
                self._loss_parts[name].append(part.detach())
        return (loss, outputs) if return_outputs else loss

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        """Predict every head's raw columns, since all tasks are scored."""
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
            optimizer, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(args, model)
            self.optimizer = optimizer(groups, **options)
        return self.optimizer

    def get_train_dataloader(self) -> Any:
        args, plain = self.args, self.train_dataset
        shown, lengths = plain, partial(_lengths, plain)
        if self.disguiser:
            key = corpus_key(self.model.config.fingerprints[0])
            shown = DisguisedExamples(plain, self.disguiser, key, self._clock)
        with _temporarily_set(self, "train_dataset", shown):
            loader: Any = super().get_train_dataloader()
        if args.train_sampling_strategy == "group_by_length" and args.shuffle_length_groups:
            # Processes wait for each other at every step, so they should get batches of the same length.
            joint_batch = args.train_batch_size * args.world_size
            lengths = getattr(shown, "lengths", lengths)
            loader.set_sampler(ShuffledLengthGroups(len(loader.dataset), lengths, joint_batch, args.seed_of_data))
        return loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        with _temporarily_set(self.args, "dataloader_drop_last", False):
            return _in_order(super().get_eval_dataloader(eval_dataset))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        with _temporarily_set(self.args, "dataloader_drop_last", False):
            return _in_order(super().get_test_dataloader(test_dataset))

    def as_predictor(self, in_place: bool = False) -> TorchPredictor:
        """Return the model without the wrappers of training. `in_place` spares a copy, and ends training."""
        model = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=not in_place, keep_torch_compile=False)
        if not in_place:
            model = deepcopy(model, {id(vars(model).get("forward")): None})  # mixed precision's wrapper has no copy
        restore_whole_table(model.encoder)
        predictor_class = AdaptedPredictor if hasattr(model, "peft_config") else TorchPredictor
        return predictor_class(model, self.processing_class)  # type: ignore[arg-type]

    @silencing_transformers()
    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """A user's call saves a model that loads by itself, and removes an earlier model's graphs."""
        folder = Path(output_dir or str(self.args.output_dir))
        if _internal_call:
            self._save_as_it_is(folder)
            if self.args.should_save and self.resolved:
                write_text(folder / RECIPE_FILE, resolved_recipe(self.resolved))
            if self.args.should_save and self.seen:
                self.seen.write(folder)
        elif self.args.should_save:
            with staged(folder, stale_files(folder)) as scratch:
                if hasattr(self.model, "peft_config"):
                    self.as_predictor().save(scratch)
                else:
                    self._save_as_it_is(scratch)
                if self.seen:
                    self.seen.write(scratch)

    def _save_as_it_is(self, folder: Path) -> None:
        super().save_model(str(folder), _internal_call=True)
        # A pickle of the arguments, with --hub_token in it. Resuming does not need it.
        (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
        if self.args.should_save:
            if not (folder / "config.json").exists():  # LoRA saves only its adapters
                self.model.config.to_json_file(folder / "config.json")
            share_weights(folder)

    def _load_best_model(self) -> None:
        """Read only the weights that training can change. Frozen word embeddings are most of a multilingual model."""
        path = Path(str(self.state.best_model_checkpoint)) / "model.safetensors"
        if not path.is_file():  # adapters, or weights in several files
            super()._load_best_model()
            return
        optimized = {weights for group in self.create_optimizer().param_groups for weights in group["params"]}
        frozen = {name for name, weights in self.model.named_parameters() if weights not in optimized}
        with safe_open(path, "pt") as stored:
            changed = {name: stored.get_tensor(name) for name in set(stored.keys()) - frozen}
            self.model.load_state_dict(changed, strict=False)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()  # no public hook lies before the file that marks the checkpoint as whole


@contextmanager
def _temporarily_set(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _lengths(examples: Any) -> list[int]:
    return [len(ids) for ids in examples["input_ids"]]


def _in_order(loader: Any) -> Any:
    """Keep the loader's rows in order, since grouping by length would shuffle what `predict` returns."""
    if isinstance(loader.dataset, Sized):
        loader.set_sampler(SequentialSampler(loader.dataset))
    return loader
