"""`sixvotes train`."""

import logging
import os
from typing import Any

from ..files import to_json
from ..machine import keep_freed_memory, require_launcher, show_log, use_all_cores
from ..training.settings.early_checks import refuse_early
from ..training.settings.help import SHORT_HELP

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    if {"-h", "--help"} & set(flags):
        print(SHORT_HELP, end="")
        raise SystemExit(0)
    train(flags)


def train(flags: list[str]) -> dict[str, Any]:
    """Prints the headline figures. Returns the whole report, which only the first process has."""
    refuse_early(flags)

    # Imported late, because torch takes seconds.
    from ..training.launch import launch
    from ..training.settings.recipes import parse_settings
    from ..training.tuning.validation import HEADLINE, headline

    require_launcher()
    use_all_cores()
    show_log(int(os.environ.get("RANK", 0)))
    settings = parse_settings(flags)
    keep_freed_memory()
    report = launch(settings)
    if settings.trainer.should_save:
        for task, scores in report.get("tasks", {}).items():
            for metric, why in scores.get("undefined", {}).items():
                if metric in HEADLINE:
                    logger.info("%s: %s is undefined: %s.", task, metric, why)
        print(to_json(headline(report)))
    return report
