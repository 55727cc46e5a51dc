"""`sixvotes train`."""

from ..files import to_json
from ..training.ensembles import train_ensemble
from ..training.recipes import parse_settings
from ..training.run import train
from ..training.threads import use_all_cores
from ..training.validation import headline


def run(flags: list[str]) -> None:
    use_all_cores()
    settings = parse_settings(flags)
    report = train_ensemble(settings) if settings.run.seeds or settings.run.folds else train(settings)
    if settings.trainer.should_save:
        print(to_json(headline(report)))
