"""Training progress as short lines on standard error. `report_to` still receives every figure."""

import sys
from typing import Any

from tqdm.auto import tqdm
from transformers import ProgressCallback
from transformers.utils.import_utils import is_in_notebook

from ..objective.losses import extra_weights


class Progress(ProgressCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.is_world_process_zero:
            # In a log file, a bar that redraws on every step would bury the other lines.
            pause = 0.1 if sys.stderr.isatty() or is_in_notebook() else 30
            self.training_bar = tqdm(
                desc="Training", total=state.max_steps, dynamic_ncols=True, disable=args.disable_tqdm, mininterval=pause
            )
        self.current_step = 0

    def on_prediction_step(self, args: Any, *others: Any, **kwargs: Any) -> None:
        if sys.stderr.isatty() and not args.disable_tqdm:
            super().on_prediction_step(args, *others, **kwargs)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        wanted = ["epoch", "loss", "eval_loss", f"eval_{str(args.metric_for_best_model).removeprefix('eval_')}"]
        for extra in extra_weights(args):
            wanted += ["task_loss", f"{extra}_loss"]
        shown = [f"{name} {logs[name]:.4g}" for name in dict.fromkeys(wanted) if name in logs]
        if state.is_world_process_zero and len(shown) > 1:
            tqdm.write("  ".join(shown), file=sys.stderr)
