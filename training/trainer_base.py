"""What `SixvotesTrainer` needs around its method: batches, logs, hyperparameter search and saving.

Most methods here override one of transformers' `Trainer`. `trainer_setup.create_trainer` sets the attributes that the
constructor does not take. A model with a `peft_config` is one that LoRA's adapters wrap.
"""

from collections import defaultdict
from collections.abc import Callable, Sized
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor
from torch.utils.data import SequentialSampler
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.trainer_utils import default_hp_space_optuna

from ..errors import SixvotesError, first_line
from ..files import share_weights, write_text
from ..inference.backends.torch_backend import TorchPredictor, silencing_transformers
from ..modeling.modeling_sixvotes import SixvotesOutput
from ..storage.checkpoints import RECIPE_FILE
from ..storage.run_folder import staged, stale_files
from ..storage.seen_posts import SeenPosts
from .adversarial import adversarial_step
from .augmentation import Disguiser
from .custom_loss import TaskLoss, check_task_loss
from .dataset import AugmentedDataset, EpochClock, ShuffledLengthGroups, collate, corpus_key
from .network import cpu_kernels
from .network.embedding_rows import restore_whole_table
from .network.lora import AdaptedPredictor
from .resuming import ResumableTrainer, temporarily_set
from .settings import resolved_recipe
from .training_arguments import allowing_tf32

# A hyperparameter search cannot vary these settings, since the data sets and callbacks are built from them beforehand.
_FIXED_WHEN_BUILT = ("class_weight_power", "child_repeats", "disguised_copies", "fragments", "early_stopping_patience")


class BaseTrainer(ResumableTrainer):
    seen: SeenPosts | None = None  # the record of the run's posts, which is written beside each saved model
    disguiser: Disguiser | None = None  # None without --disguised_copies
    _task_loss: TaskLoss | None = None
    # The loss is a mean over one micro-batch, so the Trainer must divide it by the accumulation steps.
    loss_is_scaled_for_ga = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.data_collator = partial(collate, self.data_collator)
        self._loss_parts: dict[str, list[Tensor]] = defaultdict(list)  # what `record_loss` noted since the last log
        self._clock = EpochClock()
        self.add_callback(self._clock)

    @property
    def task_loss(self) -> TaskLoss | None:
        """A loss that replaces the built-in one of each task: `loss(logits, shares)`, with one number for each post.

        Both arguments are [post, label], for the posts that have a label. The softmax of `logits` is the prediction,
        and `shares` are the annotators'. Each label of a multi-label task is a call with two columns.
        """
        return self._task_loss

    @task_loss.setter
    def task_loss(self, loss: TaskLoss | None) -> None:
        if loss is not None:
            check_task_loss(loss)
        self._task_loss = loss.to(self.args.device) if isinstance(loss, torch.nn.Module) else loss

    def call_compute_loss_func(self, outputs: SixvotesOutput, batch: Any, num_items_in_batch: Any) -> Any:
        """Call the user's `compute_loss_func`. Each task has targets of its own, so the batch stands for `labels`."""
        assert self.compute_loss_func is not None
        if self.task_loss is not None:
            raise SixvotesError("compute_loss_func replaces the whole loss, task_loss too. Set only one of them.")
        try:
            return self.compute_loss_func(outputs, batch, num_items_in_batch=num_items_in_batch)
        except (TypeError, AttributeError, LookupError) as error:
            raise SixvotesError(
                f"compute_loss_func failed with {type(error).__name__}: {first_line(error)}. Its second argument is no "
                f"tensor of labels, but the whole batch, with the keys {', '.join(batch)}. For a loss of logits and "
                "labels, pass loss=function(logits, labels) to train_model or build_trainer instead."
            ) from error

    def record_loss(self, name: str, loss: Tensor) -> None:
        """Note a scalar part of the training loss. The log and any trackers get its mean since their last entry."""
        if self.model.training:
            self._loss_parts[name].append(loss.detach())

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Add the mean of each recorded part of the loss to an entry that has the training loss."""
        # `train_loss` is in the final entry. A run that is shorter than --logging_steps has no entry with `loss`.
        if "loss" in logs or "train_loss" in logs:
            for name, values in self._loss_parts.items():
                logs[name] = self.accelerator.reduce(torch.stack(values).mean(), "mean").item()
            self._loss_parts.clear()
        super().log(logs, start_time)

    def require_finite(self, loss: Tensor) -> None:
        # With fp16 the Trainer skips steps that overflow in the gradient; a forward pass must still be finite.
        if not loss.isfinite():
            advice = " Some encoders overflow in fp16; for those, pass --fp16 false." if self.args.fp16 else ""
            raise SixvotesError(
                f"The loss became {loss.item()} at step {self.state.global_step + 1}, so training stopped and no "
                f"final model was saved. Lower --learning_rate and --head_learning_rate.{advice}"
            )

    def skipping_padding(self, attention_mask: Tensor) -> AbstractContextManager[None]:
        """Speed up one forward pass with this mask, [post, token], on a CPU in fp32. The outputs stay the same."""
        if self.args.use_cpu and not (self.args.bf16 or self.args.torch_compile):
            return cpu_kernels.skipping_padding(self.model.encoder, attention_mask)
        return nullcontext()

    def train(self, resume_from_checkpoint: Any = None, trial: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train the model at hand, which the user may have changed. Only a search's trial calls `model_init`."""
        model_init = None if trial is None else self.model_init
        self._loss_parts.clear()
        with temporarily_set(self, "model_init", model_init), allowing_tf32(self.args.tf32):
            return super().train(resume_from_checkpoint, trial, *args, **kwargs)

    def training_step(self, *args: Any, **kwargs: Any) -> Tensor:
        step = partial(super().training_step, *args, **kwargs)
        if not self.args.adversarial_distance:
            return step()
        # The two passes count as two accumulated batches, so that both the loss and the gradient are their mean.
        passes = 2 * self.current_gradient_accumulation_steps
        with temporarily_set(self, "current_gradient_accumulation_steps", passes):
            return adversarial_step(step, self.model.encoder.get_input_embeddings(), self.args.adversarial_distance)

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        """Predict every head's raw columns, since all tasks are scored."""
        return super().prediction_step(model, inputs, prediction_loss_only, ignore_keys or ["logits", "features"])

    def hyperparameter_search(  # type: ignore[override]
        self,
        hp_space: Callable[[Any], dict[str, Any]] | None = None,
        compute_objective: Callable[[dict[str, float]], Any] | None = None,
        n_trials: int = 20,
        direction: str | list[str] | None = None,
        backend: str | None = "optuna",
        **options: Any,
    ) -> Any:
        """Search as any Trainer does, by default for the best --metric_for_best_model at the end of a trial.

        Afterwards, `model` is a new one, which is not trained.
        """
        if self.eval_dataset is None:
            raise SixvotesError("A search compares validation scores, so validation cannot be none.")
        if compute_objective is None:
            compute_objective = itemgetter(f"eval_{self.args.best_metric}")
            direction = direction or ("maximize" if self.args.greater_is_better else "minimize")
        if backend == "optuna":
            hp_space = partial(self._checked_trial, hp_space or default_hp_space_optuna)
        best = super().hyperparameter_search(
            hp_space, compute_objective, n_trials, direction or "minimize", backend, **options
        )
        self.model = self.model_wrapped = self.call_model_init().to(self.args.device)
        self.optimizer = self.lr_scheduler = None
        return best

    def _checked_trial(self, hp_space: Callable[[Any], dict[str, Any]], trial: Any) -> dict[str, Any]:
        """Return the settings that `hp_space` draws for a trial, and refuse any that would have no effect."""
        settings = hp_space(trial)
        for name in settings:
            if name in _FIXED_WHEN_BUILT or not hasattr(self.args, name):
                raise SixvotesError(
                    f"A Trainer cannot change {name} once it is built. To search for it, call train_model in each "
                    "trial, or use `sixvotes sweep`."
                )
        return settings

    def get_train_dataloader(self) -> Any:
        """Build the Trainer's loader, with each epoch's disguises and with the order of --shuffle_length_groups."""
        args = self.args
        examples: Any = self.train_dataset
        if self.disguiser:
            training_key = corpus_key(self.model.config.fingerprints[0])
            examples = AugmentedDataset(examples, self.disguiser, training_key, self._clock)
        with temporarily_set(self, "train_dataset", examples):
            loader: Any = super().get_train_dataloader()
        if args.train_sampling_strategy == "group_by_length" and args.shuffle_length_groups:
            # Processes wait for each other at every step, so they should get batches of the same length.
            joint_batch = args.train_batch_size * args.world_size
            lengths = examples.lengths if self.disguiser else partial(_lengths, examples)
            loader.set_sampler(ShuffledLengthGroups(len(loader.dataset), lengths, joint_batch, args.seed_of_data))
        return loader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        with temporarily_set(self.args, "dataloader_drop_last", False):
            return _in_order(super().get_eval_dataloader(eval_dataset))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        with temporarily_set(self.args, "dataloader_drop_last", False):
            return _in_order(super().get_test_dataloader(test_dataset))

    def as_predictor(self, in_place: bool = False) -> TorchPredictor:
        """Return a predictor for the model, without the wrappers of training.

        By default it has a copy of the model. `in_place` saves that memory, but the Trainer cannot train afterwards.
        """
        model = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=not in_place, keep_torch_compile=False)
        if not in_place:
            # Mixed precision wraps `forward` in an object that cannot be copied. The memo stands in for it with None.
            model = deepcopy(model, {id(vars(model).get("forward")): None})
        restore_whole_table(model.encoder)
        predictor_class = AdaptedPredictor if hasattr(model, "peft_config") else TorchPredictor
        return predictor_class(model, self.processing_class)  # type: ignore[arg-type]

    @silencing_transformers()
    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model into a checkpoint, or for the user.

        The Trainer passes `_internal_call` for a checkpoint, which also gets the recipe. A user's call saves a model
        that loads by itself, and removes what an earlier model left in the folder, such as ONNX graphs.
        """
        folder = Path(output_dir or str(self.args.output_dir))
        if _internal_call:
            self._save_weights(folder)
            if self.args.should_save and self.resolved:
                write_text(folder / RECIPE_FILE, resolved_recipe(self.resolved))
            if self.args.should_save and self.seen:
                self.seen.write(folder)
        elif self.args.should_save:
            with staged(folder, stale_files(folder)) as scratch:
                if hasattr(self.model, "peft_config"):
                    self.as_predictor().save(scratch)
                else:
                    self._save_weights(scratch)
                if self.seen:
                    self.seen.write(scratch)

    def _save_weights(self, folder: Path) -> None:
        """Write the weights, the config and the tokenizer. Under LoRA, the weights are only those that learn."""
        super().save_model(str(folder), _internal_call=True)
        # A pickle of the arguments, with --hub_token in it. Resuming does not need it.
        (folder / TRAINING_ARGS_NAME).unlink(missing_ok=True)
        if self.args.should_save:
            if not (folder / "config.json").exists():  # LoRA saves only its adapters
                self.model.config.to_json_file(folder / "config.json")
            share_weights(folder)

    def _load_best_model(self) -> None:
        """Read only the weights that training can change. Frozen word embeddings are most of a multilingual model.

        That lowers the default recipe's peak memory from 2.47 to 2.07 GB (ConvAbuse, 30 steps in bf16 on a CPU).
        """
        path = Path(str(self.state.best_model_checkpoint)) / "model.safetensors"
        if not path.is_file():  # adapters, or weights in several files
            super()._load_best_model()
            return
        optimized = set(chain(*(group["params"] for group in self.create_optimizer().param_groups)))
        frozen = {name for name, weights in self.model.named_parameters() if weights not in optimized}
        with safe_open(path, "pt") as stored:
            changed = {name: stored.get_tensor(name) for name in set(stored.keys()) - frozen}
            self.model.load_state_dict(changed, strict=False)


def _lengths(examples: Any) -> list[int]:
    return [len(ids) for ids in examples["input_ids"]]


def _in_order(loader: Any) -> Any:
    """Keep the loader's rows in order, since grouping by length would shuffle what `predict` returns."""
    if isinstance(loader.dataset, Sized):
        loader.set_sampler(SequentialSampler(loader.dataset))
    return loader
