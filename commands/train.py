"""`sixvotes train`."""

from ..files import to_json
from ..machine import require_launcher, use_all_cores
from ..training.launch import launch
from ..training.recipes import parse_settings
from ..training.validation import headline


def run(flags: list[str]) -> None:
    require_launcher()
    use_all_cores()
    settings = parse_settings(flags)
    report = launch(settings)
    if settings.trainer.should_save:
        print(to_json(headline(report)))
