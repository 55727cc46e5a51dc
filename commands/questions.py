"""`submit` and `score` for a campaign that asks questions about each post's panel."""

import argparse
from pathlib import Path

from ..analysis.terminal import table
from ..data_prep.campaigns.campaign import campaign_kinds
from ..data_prep.campaigns.questions import QuestionsCampaign, rows_for
from ..data_prep.corpus import Corpus
from ..data_prep.layouts.items import repeated
from ..data_prep.loading import read_corpus
from ..errors import SixvotesError
from ..files import to_json
from ..inference.saved_model import SavedModel
from .flags import read_options, writing


def _files(campaign: QuestionsCampaign, name: str | Path) -> list[Path]:
    """A folder stands for the zips that `submit` wrote to it."""
    path = Path(name)
    return [own for subtask in campaign.subtasks if (own := path / f"{subtask}.zip").is_file()] or [path]


def campaign_of(run: str) -> str | None:
    for name in (name for name, kind in campaign_kinds().items() if kind == "questions"):
        campaign = QuestionsCampaign.named(name)
        if campaign.is_own(_files(campaign, run)[0]):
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
        for path, subtask, own in zip(paths, campaign.subtasks.values(), filled, strict=True):
            campaign.write(path, subtask, posts.ids, own)
    print(*paths, sep="\n")


def check(arguments: argparse.Namespace, posts: Corpus | None) -> None:
    campaign = QuestionsCampaign.named(arguments.campaign)
    for path in _files(campaign, arguments.check):
        ids, found = campaign.read(path, to_submit=True)
        rows_for(ids, posts.ids if posts else ids, str(path))
        unchecked = "" if posts else " To check the ids too, pass the test file as --input."
        print(f"{path}: no faults in {len(ids):,} rows of {' and '.join(found)}.{unchecked}")


def score(arguments: argparse.Namespace) -> None:
    campaign = QuestionsCampaign.named(arguments.campaign)
    runs = {str(path): campaign.read(path) for name in arguments.predictions for path in _files(campaign, name)}
    whole = read_corpus(arguments.gold, read_options(arguments), need_text=False)
    task, results = campaign.task_among({name: whole.tasks[name] for name in whole.gold}, whole.name), []
    for run, (ids, found) in runs.items():
        answered = set(ids)
        splits = {split for key, split in zip(whole.ids, whole.splits, strict=True) if key in answered}
        gold = (
            whole.only_split(arguments.split)
            if arguments.split
            else whole.take(whole.in_split(*splits or whole.splits))
        )
        if not gold.labelled.all():
            raise SixvotesError(f"{gold.name} has no votes for the id {gold.ids[gold.labelled.argmin()]}.")
        rows = rows_for(ids, gold.ids, run)
        for name, filled in found.items():
            scores = campaign.subtasks[name].scores(
                {key: own[rows] for key, own in filled.items()}, gold.gold[task].counts
            )
            results.append({"run": run, "subtask": name, "items": len(gold), **scores})
    tables = (table(own.items(), ["", campaign.title]) for own in results)
    print(to_json({"campaign": arguments.campaign, "results": results}) if arguments.json else "\n\n".join(tables))
