"""`submit` and `score` for a campaign that asks questions about each post's panel."""

import argparse
from pathlib import Path

from ..analysis.terminal import table
from ..data_prep.campaigns.campaign import campaign_kinds
from ..data_prep.campaigns.questions import QuestionsCampaign, rows_for
from ..data_prep.corpus import Corpus
from ..data_prep.layouts.items import repeated
from ..data_prep.loading import read_corpus
from ..data_prep.predictions.matching import answered_splits
from ..errors import SixvotesError
from ..files import to_json
from ..inference.saved_model import SavedModel
from .flags import read_options, writing


def _files(campaign: QuestionsCampaign, name: str | Path) -> list[Path]:
    """Return the zips that `submit` wrote to a folder, or else the named file itself."""
    path = Path(name)
    zips = [path / f"{subtask}.zip" for subtask in campaign.subtasks]
    return [file for file in zips if file.is_file()] or [path]


def campaign_of(run: str) -> str | None:
    for name, kind in campaign_kinds().items():
        if kind == "questions":
            campaign = QuestionsCampaign.named(name)
            if campaign.recognises(_files(campaign, run)[0]):
                return name
    return None


def submit(arguments: argparse.Namespace, model: SavedModel, posts: Corpus) -> None:
    from ..inference.panel_questions import fill

    campaign = QuestionsCampaign.named(arguments.campaign)
    if not posts.has_ids or repeated(posts.ids):
        raise SixvotesError(f"{posts.name} must give each post its own id. Name the column with --id_column.")
    task = campaign.task_among({task.name: task for task in model.tasks}, "The model")
    paths = [arguments.output_dir / f"{name}.zip" for name in campaign.subtasks]
    with writing(arguments, paths, model):
        predictor = model.predictor(arguments.device)
        predictor.check_annotators(posts.posts)
        forecast = predictor.forecast(posts.posts)[task]
        filled = [fill(subtask, forecast, predictor.rules[task]) for subtask in campaign.subtasks.values()]
        for path, subtask, answers in zip(paths, campaign.subtasks.values(), filled, strict=True):
            campaign.write(path, subtask, posts.ids, answers)
    print(*paths, sep="\n")


def check(arguments: argparse.Namespace, posts: Corpus | None) -> None:
    campaign = QuestionsCampaign.named(arguments.campaign)
    for path in _files(campaign, arguments.check):
        ids, subtasks = campaign.read(path, to_submit=True)
        rows_for(ids, posts.ids if posts else ids, str(path))
        unchecked = "" if posts else " To check the ids too, pass the test file as --input."
        print(f"{path}: no faults in {len(ids):,} rows of {' and '.join(subtasks)}.{unchecked}")


def score(arguments: argparse.Namespace) -> None:
    campaign = QuestionsCampaign.named(arguments.campaign)
    runs = {str(path): campaign.read(path) for name in arguments.predictions for path in _files(campaign, name)}
    whole = read_corpus(arguments.gold, read_options(arguments), need_text=False)
    task, results = campaign.task_among({name: whole.tasks[name] for name in whole.gold}, whole.name), []
    for run, (ids, subtasks) in runs.items():
        gold = whole.only_split(arguments.split) if arguments.split else answered_splits(whole, ids)
        if not gold.labelled.all():
            raise SixvotesError(f"{gold.name} has no votes for the id {gold.ids[gold.labelled.argmin()]}.")
        rows = rows_for(ids, gold.ids, run)
        for name, filled in subtasks.items():
            in_gold_order = {column: answers[rows] for column, answers in filled.items()}
            scores = campaign.subtasks[name].scores(in_gold_order, gold.gold[task].counts)
            results.append({"run": run, "subtask": name, "items": len(gold), **scores})
    tables = (table(result.items(), ["", campaign.title]) for result in results)
    print(to_json({"campaign": arguments.campaign, "results": results}) if arguments.json else "\n\n".join(tables))
