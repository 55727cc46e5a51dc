"""Save only where a resumed run would continue exactly, and stop there on Ctrl-C."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback, TrainerState

from ...errors import SixvotesError

logger = logging.getLogger(__name__)


def had_stopped(checkpoint: str, args: Any) -> bool:
    """Tell whether training was over when the checkpoint was saved. More steps or more epochs reopen it."""
    state = TrainerState.load_from_json(str(Path(checkpoint) / "trainer_state.json"))
    callbacks: Any = state.stateful_callbacks or {}
    waited = callbacks.get("EarlyStoppingCallback", {}).get("attributes", {}).get("early_stopping_patience_counter", 0)
    if 0 < args.early_stopping_patience <= waited:
        return True
    if 0 < args.max_steps < state.global_step:
        raise SixvotesError(f"{checkpoint} has had {state.global_step} steps, so --max_steps cannot be fewer.")
    if args.max_steps > 0:
        return bool(state.global_step >= args.max_steps)
    return bool((state.epoch or 0) >= args.num_train_epochs)


class SafeStops(TrainerCallback):
    def __init__(self) -> None:
        self.signalled = False
        self.stopping = False  # as all processes agree
        self.save_after_epoch = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """The first SIGINT or SIGTERM asks for a checkpoint after this step. A second stops at once."""

        def ask_to_stop(*details: Any) -> None:
            if self.signalled:
                raise KeyboardInterrupt
            self.signalled = True
            logger.warning("\nStopping after this step. Interrupt again to stop at once, without saving it.")

        self.signalled = self.stopping = False  # in a notebook, the same Trainer may start again
        watched = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        earlier_handlers = {number: signal.signal(number, ask_to_stop) for number in watched}
        try:
            yield
        finally:
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)
        if self.signalled:
            raise KeyboardInterrupt

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.stopping = self.signalled
        if args.world_size > 1:
            signals = torch.tensor(int(self.signalled), device=args.device)
            torch.distributed.all_reduce(signals)
            self.stopping = bool(signals)
        control.should_save |= self.stopping
        # Resumed from before it, a run would skip this epoch's evaluation, and might keep another model.
        if args.eval_strategy == "epoch" and (state.epoch % 1 == 0 or control.should_training_stop):
            self.save_after_epoch, control.should_save = control.should_save, False

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save |= self.save_after_epoch
        self.save_after_epoch = False

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save |= args.load_best_model_at_end  # any evaluated model may turn out to be the best

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.stopping:
            raise KeyboardInterrupt
