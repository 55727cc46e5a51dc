"""Score several runs on the same posts, and tabulate them. Runs that differ only in their seed share a row."""

import logging
import os
from pathlib import Path
from typing import Any

from ..analysis.scoring import baselines
from ..configs import read_yaml
from ..data_prep.corpus import Corpus
from ..inference.answering import answer
from ..inference.checkpoints import RECIPE_FILE
from ..inference.saved_model import SavedModel
from ..metrics.scores import overall_scores
from ..sweeps.tables import write_tables
from .flags import Parser, named_model, writing
from .judging import posts_to_judge

logger = logging.getLogger(__name__)


def _row_key(model: SavedModel) -> str:
    """Return a key that runs share if only their seeds differ. A blend, or a run without a recipe, shares none."""
    if not (recipe := model.folders[0] / RECIPE_FILE).is_file():
        return model.name
    settings = {key: value for key, value in read_yaml(recipe).items() if key not in ("seed", "data_seed")}
    return repr([sorted(settings.items()), model.is_single, model.configs[0].get("tuned_on")])


def _row_titles(models: list[SavedModel]) -> list[str]:
    keys = [_row_key(model) for model in models]
    titles: dict[str, str] = {}
    for key in dict.fromkeys(keys):
        names = [model.name for model, model_key in zip(models, keys, strict=True) if model_key == key]
        title = os.path.commonprefix(names) + "*" if len(names) > 1 else names[0]  # noqa: RUF071
        titles[key] = title if title not in titles.values() else ", ".join(names)
    return [titles[key] for key in keys]


def _scores(model: SavedModel, corpus: Corpus, device: str | None, decode: str | None) -> tuple[Any, Any]:
    """Return the model's scores by task, and the scores of always giving the commonest label."""
    of_split = f" of {corpus.splits[0]}" if any(corpus.splits) else ""
    logger.info("Scoring %s on %d posts%s.", model.name, len(corpus), of_split)
    predictor, scores, constant = model.predictor(device, out_of_fold=True), {}, {}
    for task, answers in answer(predictor.forecast(corpus.posts), model.rules, decode or predictor.decode).items():
        if task in corpus.gold and corpus.gold[task].voters.any():
            gold, scheme = corpus.gold[task], corpus.tasks[task].scheme
            scores[task] = overall_scores(answers, gold, scheme)
            constant[task] = baselines(answers, gold, scheme)["majority"]
    return scores, constant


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

    models = [named_model(arguments, name) for name in arguments.model]
    with writing(arguments, [arguments.output_dir / f"results.{kind}" for kind in ("md", "csv", "tex")], *models):
        corpora = posts_to_judge(arguments, models, ["test", "dev"]).corpora
        records, constant = [], dict[str, Any]()
        for title, model, corpus in zip(_row_titles(models), models, corpora, strict=True):
            scores, commonest = _scores(model, corpus, arguments.device, arguments.decode)
            records.append({"values": {"model": title}, "tasks": scores})
            constant |= commonest
        baseline = {"values": {"model": "always the commonest label"}, "tasks": constant}
        print(write_tables([baseline, *records], arguments.output_dir), end="")
