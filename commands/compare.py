"""Score several runs on the same posts, and tabulate them. Runs that differ only in their seed share a row."""

import logging
import os
from pathlib import Path
from typing import Any

from ..analysis.scoring import baselines
from ..configs import read_yaml
from ..data_prep.loading import read_corpus
from ..files import refuse_to_overwrite
from ..inference.answering import answer
from ..inference.checkpoints import RECIPE_FILE, Members, read_config
from ..inference.loading import find_for_backend, load_folders, read_rules, with_context_of
from ..metrics.scores import overall_scores
from ..sweeps.tables import write_tables
from .flags import Parser, read_options

logger = logging.getLogger(__name__)


def _but_for_the_seed(name: str, folders: Members) -> str:
    """A blend, or a run without its recipe, is like no other."""
    is_ensemble = len(folders) > 1 or bool(folders.fitted)
    recipe = (folders[0].parent if is_ensemble else folders[0]) / RECIPE_FILE
    if not recipe.is_file():
        return name
    settings = {key: own for key, own in read_yaml(recipe).items() if key not in ("seed", "data_seed")}
    return repr([sorted(settings.items()), is_ensemble, read_config(folders[0]).get("tuned_on")])


def run(flags: list[str]) -> None:
    parser = Parser("compare", __doc__)
    parser.add_checkpoint(several=True)
    parser.add_hardware()
    parser.add_decode(None)
    parser.add_data("--data", "Of several splits, test is used.")
    parser.add_argument("--output_dir", type=Path, required=True, help="It gets results.md, .csv and .tex.")
    arguments = parser.parse_args(flags)
    if len({Path(name).resolve() for name in arguments.model}) < len(arguments.model):
        parser.error("--model names a run twice")
    for suffix in ("md", "csv", "tex"):
        refuse_to_overwrite(arguments.output_dir / f"results.{suffix}", arguments.overwrite)

    from ..analysis.report.findings import items_to_report

    models = {name: find_for_backend(name, arguments.backend, arguments.revision) for name in arguments.model}
    kinds = {name: _but_for_the_seed(name, folders) for name, folders in models.items()}
    records: list[dict[str, Any]] = []
    titles: dict[str, str] = {}
    constant = {}
    for name, folders in models.items():
        alike = [own for own in models if kinds[own] == kinds[name]]
        title = os.path.commonprefix(alike) + "*" if alike[1:] else name  # noqa: RUF071
        title = titles.setdefault(kinds[name], title if title not in titles.values() else ", ".join(alike))
        tasks = [rule.task for rule in read_rules(folders).values()]
        corpus = read_corpus(arguments.data, with_context_of(folders, read_options(arguments)), like=tasks)
        corpus = items_to_report(corpus, tasks, arguments.split or ("test" if "test" in corpus.splits else None))
        logger.info("Scoring %s on %d posts%s.", name, len(corpus), f" of {corpus.splits[0]}" * bool(corpus.splits[0]))
        predictor, scores = load_folders(folders, arguments.backend, arguments.device), {}
        forecasts = predictor.forecast(corpus.posts)
        for task, own in answer(forecasts, predictor.rules, arguments.decode or predictor.decode).items():
            if task in corpus.gold and corpus.gold[task].voters.any():
                gold, scheme = corpus.gold[task], corpus.tasks[task].scheme
                scores[task] = overall_scores(own, gold, scheme)
                constant[task] = baselines(own, gold, scheme)["majority"]
        records.append({"values": {"model": title}, "tasks": scores})
    baseline = {"values": {"model": "always the commonest label"}, "tasks": constant}
    print(write_tables([baseline, *records], arguments.output_dir), end="")
