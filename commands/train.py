"""`sixvotes train`."""

import logging

from ..files import to_json
from ..machine import keep_freed_memory, require_launcher, show_log, use_all_cores
from ..training.launch import launch
from ..training.settings.recipes import parse_settings
from ..training.tuning.validation import HEADLINE, headline

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    require_launcher()
    use_all_cores()
    settings = parse_settings(flags)
    show_log(settings.trainer.process_index)
    keep_freed_memory()
    report = launch(settings)
    if settings.trainer.should_save:
        for task, scores in report.get("tasks", {}).items():
            for metric, why in scores.get("undefined", {}).items():
                if metric in HEADLINE:
                    logger.info("%s: %s is undefined: %s.", task, metric, why)
        print(to_json(headline(report)))
