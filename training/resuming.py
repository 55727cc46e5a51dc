"""Exact resumes and safe stops: when to save a checkpoint, which to delete, and whether a run may resume from one.

A checkpoint is one of the Trainer's `checkpoint-N` folders. On a CPU, a run that resumes from one must end with the
weights of a run that never stopped. So it must have the same data and the same settings. Ensembles and sweeps use the
same two checks on finished models, before they keep one. Nothing checks that the number of processes is the same.

A new setting is compared unless one of the lists below names it.
"""

import json
import logging
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState

from ..errors import SixvotesError
from ..storage.checkpoints import RECIPE_FILE, read_config
from ..storage.migrations import comparable_config
from ..storage.run_folder import RunFolder
from .settings import resolve
from .training_arguments import SixvotesArguments

logger = logging.getLogger(__name__)

LATEST = ("latest", "true")  # the values of --resume_from_checkpoint that are no path

# The settings that may differ on resuming. Each string is a list of glob patterns for their names.
# These always may. The data is compared by its fingerprint instead, and the others change no step of training.
_FREE_TO_CHANGE = (
    "data validation *_column *_file separator encoding sheet positive_label log* save_* report_to run_name project "
    "trackio_* disable_tqdm ddp_* dataloader_*workers dataloader_p* per_device_eval_batch_size *_checkpointing* "
    "skip_memory_metrics torch_empty_cache_steps do_train do_eval"
)
# These may in an unfinished run, which has not used them yet.
_AFTER_TRAINING = "calibration tune_thresholds target_precision"
# These may in an unfinished run, with a warning. Those of the batch must keep the number of posts in a step.
_BATCH = "per_device_train_batch_size gradient_accumulation_steps"
_LENGTH_AND_PRECISION = "num_train_epochs max_steps early_stopping_patience bf16 fp16 tf32 torch_compile*"


class ResumableTrainer(Trainer):
    """A Trainer that stops safely on Ctrl-C, and resumes only the run that a checkpoint belongs to."""

    args: SixvotesArguments
    model: Any  # a `SixvotesModel`, a `StockModel` or an `LstmModel`, perhaps inside peft's wrapper
    resolved: dict[str, Any] | None = None  # the run's settings, which each checkpoint keeps; `create_trainer` sets it

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._resumed_at_end = False
        self._checkpoint_limit = CheckpointLimit()
        self._stops = SafeStops()
        self.add_callback(self._checkpoint_limit)
        self.add_callback(self._stops)

    def train(self, resume_from_checkpoint: Any = None, trial: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train as transformers does. Outside a search's `trial`, --resume_from_checkpoint is the default."""
        folder = Path(self._get_output_dir(trial))
        if resume_from_checkpoint is None and trial is None:
            resume_from_checkpoint = self.args.resume_from_checkpoint
        checkpoint = checkpoint_to_resume(folder, str(resume_from_checkpoint)) if resume_from_checkpoint else None
        if checkpoint:
            check_same_data(Path(checkpoint), self.model.config.to_dict())
            # `create_trainer` has checked the settings of the checkpoint that the arguments name.
            if self.resolved and checkpoint != self.args.resume_from_checkpoint:
                check_same_settings(Path(checkpoint), self.resolved, is_finished=False)
        self._resumed_at_end = checkpoint is not None and had_stopped(checkpoint, self.args)
        self._checkpoint_limit.folder = folder
        self._checkpoint_limit.limit = self.args.save_total_limit
        try:
            # The Trainer must see no limit, so that only `CheckpointLimit` deletes checkpoints.
            with self._stops.listening(), temporarily_set(self.args, "save_total_limit", None):
                return super().train(checkpoint, trial, *args, **kwargs)
        except BaseException:
            # Remove a half-written checkpoint. If the disk is full, it would keep it full.
            last = folder / f"checkpoint-{self.state.global_step}"
            if self.args.should_save and not is_whole(last):
                shutil.rmtree(last, ignore_errors=True)
            raise

    def set_initial_training_values(self, *args: Any, **kwargs: Any) -> Any:
        """Plan no epochs after a checkpoint at which training was over.

        The Trainer would go on past an early stop, or past --max_steps.
        """
        epochs, *others = super().set_initial_training_values(*args, **kwargs)
        return 0 if self._resumed_at_end else epochs, *others

    def _save_rng_state(self, output_dir: str) -> None:
        """Wait until every process has saved its part, before `trainer_state.json` marks the checkpoint as whole.

        The Trainer has no public hook between the two.
        """
        super()._save_rng_state(output_dir)
        self.accelerator.wait_for_everyone()


@contextmanager
def temporarily_set(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def is_whole(checkpoint: Path) -> bool:
    """Tell whether a checkpoint has all its files. The Trainer writes its state last, but deletes in any order."""
    has_model = any(checkpoint.glob("*.safetensors")) and (checkpoint / "config.json").is_file()
    has_state = [any(checkpoint.glob(pattern)) for pattern in ("optimizer*", "scheduler.pt", "rng_state*")]
    is_partly_deleted = any(has_state) and not all(has_state)  # with --save_only_model, it has none of them
    if not has_model or is_partly_deleted:
        return False
    try:
        return bool(json.loads((checkpoint / "trainer_state.json").read_text(encoding="utf-8")))
    except (OSError, ValueError):
        return False


def checkpoint_to_resume(folder: Path, resume: str | None) -> str | None:
    """Return the checkpoint in `folder`, or elsewhere, that a value of --resume_from_checkpoint means.

    None means that training starts from the beginning: no resuming was asked for, or there is no latest checkpoint.
    """
    if resume is None:
        return None
    if resume.lower() not in LATEST:
        if not is_whole(Path(resume)):
            raise SixvotesError(f"{resume} is not a whole checkpoint. Without a path, the latest one is used.")
        return resume
    whole = [path for path in RunFolder(folder).checkpoints if is_whole(path)]
    if not whole:
        logger.info("%s has no checkpoint to resume from, so training starts from the beginning.", folder)
        return None
    return str(whole[-1])


class CheckpointLimit(TrainerCallback):
    """Applies --save_total_limit. The Trainer itself would delete any folder whose name starts like a checkpoint's."""

    # `ResumableTrainer.train` sets both.
    folder = Path()
    limit: int | None = None  # None, or one below 1, keeps every checkpoint

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        self._delete_oldest(args, state, f"checkpoint-{state.global_step}")

    def on_train_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        self._delete_oldest(args, state)

    def _delete_oldest(self, args: SixvotesArguments, state: TrainerState, just_saved: str = "") -> None:
        """Delete checkpoints down to the limit, but never the best one, nor the one named `just_saved`."""
        if self.limit and self.limit > 0 and args.should_save:
            needed = (just_saved, Path(state.best_model_checkpoint or "").name)
            found = RunFolder(self.folder).checkpoints
            spare = [path for path in found if path.name not in needed]
            excess = max(len(found) - self.limit, 0)
            for path in spare[:excess]:
                shutil.rmtree(path, ignore_errors=True)


def _is_among(name: str, patterns: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns.split())


def _posts_per_step(settings: Mapping[str, Any]) -> Any:
    """Return one process's batch times its accumulation. A saved recipe leaves out transformers' defaults, 8 and 1."""
    return settings.get("per_device_train_batch_size", 8) * settings.get("gradient_accumulation_steps", 1)


def check_same_data(folder: Path, config: Mapping[str, Any]) -> None:
    """Refuse a checkpoint or a finished model that has other data or other heads than the run at hand.

    Args:
        folder: The checkpoint, or the finished model.
        config: The config of the run at hand. Before its model is built, `task_settings` gives most of that. The keys
            that it lacks, such as `pooling`, are not compared.
    """
    stored = comparable_config(read_config(folder), config)
    if kept := stored.get("kept_tasks"):  # `keep_tasks` added them after training, so the run at hand lacks them
        stored["heads"] = [head for head in stored["heads"] if head["task"] not in kept]
        stored["statistics"] = {task: figures for task, figures in stored["statistics"].items() if task not in kept}
    for key in ("heads", "context_columns", "statistics", "fingerprints", "pooling", "cleanup", "custom_head"):
        if key in config and stored.get(key) != config[key]:
            other = "data" if key in ("statistics", "fingerprints") else key
            raise SixvotesError(
                f"{folder} was trained with other {other}. Resume with the flags and the sixvotes version of that run, "
                "or start again with --overwrite_output_dir and without --resume_from_checkpoint."
            )
    if stored.get("sources_digest") != config.get("sources_digest"):
        raise SixvotesError(
            f"{folder} was trained with another teacher, starting model or --unlabelled posts than are there now. "
            "Put those back, or start again with --overwrite_output_dir and without --resume_from_checkpoint."
        )


def check_same_settings(folder: Path, resolved: Mapping[str, Any], is_finished: bool) -> None:
    """Refuse changed settings, so that the saved recipe gives the saved model.

    An unfinished run may be made longer, or take smaller batches to save memory.

    Args:
        folder: A checkpoint, or a finished run. If it has no recipe, there is nothing to compare.
        resolved: The settings of the run at hand, as in `Settings.resolved`.
        is_finished: Whether `folder` holds a finished run.
    """
    if not (folder / RECIPE_FILE).is_file():
        return
    # Read as any recipe is, so that a setting which it leaves out has its default.
    stored = resolve(["--config", str(folder / RECIPE_FILE)])
    ignored = _FREE_TO_CHANGE
    only_warned_of = ""
    if not is_finished:
        ignored += f" {_AFTER_TRAINING}"
        only_warned_of = _LENGTH_AND_PRECISION
        if _posts_per_step(stored) == _posts_per_step(resolved):
            only_warned_of += f" {_BATCH}"
    for name in {**stored, **resolved}:
        if stored.get(name) == resolved.get(name) or _is_among(name, ignored):
            continue
        change = f"--{name} was {stored.get(name, 'not set')}, and is {resolved.get(name, 'not set')} now"
        if not _is_among(name, only_warned_of):
            raise SixvotesError(
                f"{folder} was trained with other settings: {change}. Resume with the flags of that run, "
                f"or with --config {folder / RECIPE_FILE}."
            )
        logger.warning("warning: %s. The saved recipe will therefore not give this very model again.", change)


def had_stopped(checkpoint: str, args: SixvotesArguments) -> bool:
    """Tell whether training was over when the checkpoint was saved. More steps or more epochs reopen it."""
    state: TrainerState = TrainerState.load_from_json(str(Path(checkpoint) / "trainer_state.json"))
    callbacks: Any = state.stateful_callbacks or {}
    waited = callbacks.get("EarlyStoppingCallback", {}).get("attributes", {}).get("early_stopping_patience_counter", 0)
    if 0 < args.early_stopping_patience <= waited:
        return True
    if 0 < args.max_steps < state.global_step:
        raise SixvotesError(f"{checkpoint} has had {state.global_step} steps, so --max_steps cannot be fewer.")
    if args.max_steps > 0:
        return state.global_step >= args.max_steps
    return (state.epoch or 0) >= args.num_train_epochs


class SafeStops(TrainerCallback):
    """Saves only where a resumed run would continue exactly, and stops there on Ctrl-C.

    A signal only sets a flag. `on_step_end` then asks for a checkpoint, and `on_save` stops once that is written.
    """

    signalled = False  # this process got a signal
    stopping = False  # any process got one, as of the last step
    save_after_epoch = False  # a checkpoint is due, but waits for the epoch's evaluation

    @contextmanager
    def listening(self) -> Iterator[None]:
        """The first SIGINT or SIGTERM asks for a checkpoint after this step. A second stops at once."""

        def ask_to_stop(*details: Any) -> None:
            if self.signalled:
                raise KeyboardInterrupt
            self.signalled = True
            logger.warning("\nStopping after this step. Interrupt again to stop at once, without saving it.")

        self.signalled = self.stopping = False  # in a notebook, the same Trainer may start again
        # Python lets only the main thread handle signals.
        watched = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        earlier_handlers = {number: signal.signal(number, ask_to_stop) for number in watched}
        try:
            yield
        finally:
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)
        if self.signalled:
            raise KeyboardInterrupt

    def on_step_end(self, args: Any, state: Any, control: TrainerControl, **kwargs: Any) -> None:
        self.stopping = self.signalled
        if args.world_size > 1:
            signals = torch.tensor(int(self.signalled), device=args.device)
            torch.distributed.all_reduce(signals)
            self.stopping = bool(signals)
        control.should_save |= self.stopping
        # At an epoch's last step, put the checkpoint off until the epoch is evaluated. A run that resumed from before
        # that evaluation would skip it, and might keep another model as its best.
        if args.eval_strategy == "epoch" and (state.epoch % 1 == 0 or control.should_training_stop):
            self.save_after_epoch = control.should_save
            control.should_save = False

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        control.should_save |= self.save_after_epoch
        self.save_after_epoch = False

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        control.should_save |= args.load_best_model_at_end  # any evaluated model may turn out to be the best

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        if self.stopping:
            raise KeyboardInterrupt
