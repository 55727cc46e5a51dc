"""Write a campaign's submission from a model and the test file, or check anyone's."""

import argparse
import logging
from pathlib import Path

from ..data_prep.campaigns import constant_answer, exist, germs, require_own_ids
from ..data_prep.campaigns.exist_checks import check_submission
from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_posts
from ..data_prep.options import ReadOptions
from ..data_prep.tasks import choose_tasks
from ..errors import SixvotesError
from ..files import claimed_files, for_terminal
from ..inference.answering import fill_subtask
from ..inference.saved_model import SavedModel
from .flags import Parser, input_files, named_model, print_next_step, read_options, writing

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("submit", __doc__)
    parser.add_prediction_flags(default_decode="icm")
    parser.add_campaign("exist", "Default: exist, to which --team, --run, --edition and --media belong.")
    parser.add_argument("--input", help="The test file, or the unpacked EXIST folder.")
    parser.add_argument("--team", help="The team's name, without `_`.")
    parser.add_argument("--run", type=int, choices=exist.RUN_NUMBERS, default=1)
    parser.add_argument(
        "--edition", type=int, choices=sorted(exist.EDITIONS), help="Default: 2025, or 2026 for its files."
    )
    parser.add_argument("--media", choices=exist.MEDIA, help="Default: as the file shows.")
    parser.add_argument("--output_dir", type=Path, default=Path(), help="Where the folder and its zip go.")
    parser.add_argument("--check", type=Path, metavar="PATH", help="Only validate this folder, zip or run.")
    arguments = parser.parse_args(flags)
    is_germs = arguments.campaign == "germs"
    if is_germs:
        parser.refuse_beside_campaign(arguments, "team", "run", "edition", "media", "tasks", "decode")
    can_submit = arguments.model and arguments.input and (arguments.team or is_germs)
    if not (can_submit or arguments.check):
        parser.error(f"give --model{' and --input' if is_germs else ', --input and --team'}, or --check PATH")
    return arguments


def run(flags: list[str]) -> None:
    """Write a submission, or with --check only check one.

    A **campaign** is a shared task: EXIST, or GerMS-Detect, which is `germs`. A **run** is here one file of a
    submission. `data_prep/campaigns/` has each campaign's formats and rules.
    """
    arguments = _parse(flags)
    is_germs = arguments.campaign == "germs"
    if arguments.check:
        check = _check_germs if is_germs else _check_exist
        check(arguments, _test_posts(arguments, read_options(arguments)) if arguments.input else None)
        return

    model = named_model(arguments)
    posts = _test_posts(arguments, model.reading(read_options(arguments)))
    require_own_ids(posts)
    input_flags = ["--input", arguments.input]
    if is_germs:
        written = _submit_germs(arguments, model, posts)
        submission = arguments.output_dir
        input_flags += ["--split", arguments.split] if arguments.split else []
    else:
        written = _submit_exist(arguments, model, posts)
        submission = written[-1]  # the zip
    print(*written, sep="\n")
    print_next_step(submission, "submit", "--campaign", arguments.campaign, "--check", submission, *input_flags)


def _test_posts(arguments: argparse.Namespace, options: ReadOptions) -> Corpus:
    """Read --input. Of several splits, the test split is kept unless --split names another."""
    posts = read_posts(arguments.input, options)
    default = "test" if len(set(posts.splits)) > 1 else None
    return posts.only_split(arguments.split or default)


def _submit_exist(arguments: argparse.Namespace, model: SavedModel, posts: Corpus) -> list[Path]:
    """Write each task's runs, with labels (hard) and with scores (soft). Return their paths, and last their zip's."""
    year = arguments.edition or exist.year_of(posts)
    medium = exist.medium_to_submit(posts, arguments.media)
    tasks = {name: model.rules[name].task for name in choose_tasks(list(model.rules), arguments.tasks)}
    plan = exist.plan_runs(tasks, year, medium, arguments.team, arguments.run)  # the model's task, by file name
    folder = arguments.output_dir / f"exist{year}_{arguments.team}"
    runs = [folder / str(name) for name in plan]
    archive = exist.archive_of(folder)
    # The zip needs no --overwrite: it is packed anew from the folder, so it keeps the runs that were there before.
    with claimed_files([archive], input_files(arguments, model), overwrite=True), writing(arguments, runs, model):
        if not arguments.overwrite:
            exist.refuse_to_lose_runs(folder)
        predictions = model.predictor(arguments.device).predict(posts, arguments.decode)
        for task in dict.fromkeys(plan.values()):
            labels = [row[task]["label"] for row in predictions]
            if label := constant_answer(labels):
                logger.warning("warning: every post gets %s in %s. Train the model for longer.", label, task)
        exist.write_submission(folder, plan, dict(zip(posts.ids, predictions, strict=True)))
    return [*runs, archive]


def _submit_germs(arguments: argparse.Namespace, model: SavedModel, posts: Corpus) -> list[Path]:
    """Write a zip for each subtask, and return their paths."""
    task = germs.rating_task({task.name: task for task in model.tasks}, "The model")
    subtasks = {arguments.output_dir / f"{name}.zip": subtask for name, subtask in germs.SUBTASKS.items()}
    with writing(arguments, subtasks, model):
        predictor = model.predictor(arguments.device)
        predictor.check_annotators(posts.posts)
        forecast = predictor.forecast(posts.posts)[task]
        # All subtasks are answered before any is written, so that a failure leaves no half of a submission.
        answers = {path: fill_subtask(subtask, forecast, predictor.rules[task]) for path, subtask in subtasks.items()}
        for path, subtask in subtasks.items():
            subtask.write(path, posts.ids, answers[path])
            if columns := ", ".join(subtask.constant_columns(answers[path])):
                logger.warning("warning: every post gets the same answer in %s. Train the model for longer.", columns)
    return list(subtasks)


def _check_exist(arguments: argparse.Namespace, posts: Corpus | None) -> None:
    """Print the submission's faults, and raise if the organisers would reject it. With `posts`, check its ids too."""
    path = arguments.check
    if germs.recognises(path):
        raise SixvotesError(f"{path} is no submission to EXIST. To check it, add --campaign germs.")
    test_ids = {}  # by medium: tweets, memes or videos. If the posts' medium is unknown, their ids count for all.
    if posts:
        medium = arguments.media or exist.shown_medium(posts)
        test_ids = dict.fromkeys([medium] if medium else exist.MEDIA, set(posts.ids))  # noqa: RUF024
    verdict = check_submission(path, test_ids)
    for note in verdict.notes:
        logger.warning("warning: %s", note)
    for title, lines in verdict.sections().items():
        if lines:
            print(for_terminal("\n".join([f"{title}:", *lines])))
    if verdict.rejected:
        raise SixvotesError(f"{path} is not a valid submission. Faults found: {len(verdict.rejected)}.")
    if verdict.notes:  # each says that a run's ids could not be checked
        outcome = "the form is right, but the ids are unchecked" + ("; see above too" if verdict.costly else "")
    else:
        outcome = "the organisers accept it, but see above" if verdict.costly else "no faults"
    print(f"{path}: {outcome}. Runs checked: {verdict.runs}.")


def _check_germs(arguments: argparse.Namespace, posts: Corpus | None) -> None:
    """Raise on the first fault in any run, or else say that it has none. With `posts`, check its ids too."""
    for path in germs.run_files(arguments.check):
        ids, subtasks = germs.read_run(path, to_submit=True)
        if posts:
            germs.rows_for(ids, posts.ids, path)  # it refuses a missing or an unknown id
        unchecked = "" if posts else " To check the ids too, pass the test file as --input."
        print(f"{path}: no faults in {len(ids):,} rows of {' and '.join(subtasks)}.{unchecked}")
        for name, answers in subtasks.items():
            if columns := ", ".join(germs.SUBTASKS[name].constant_columns(answers)):
                print(f"{path}: every post gets the same answer in {columns}, which is likely to score badly.")
