"""Write a campaign's submission from a model and the test file, or check anyone's."""

import logging
from pathlib import Path

from ..data_prep.campaigns.campaign import Campaign, campaign_kinds
from ..data_prep.campaigns.checks import check_submission
from ..data_prep.campaigns.submission import (
    archive_of,
    check_test_posts,
    choose_medium,
    choose_year,
    plan_runs,
    refuse_to_lose_runs,
    shown_medium,
    write_submission,
)
from ..data_prep.loading import read_posts
from ..data_prep.tasks import choose_tasks
from ..errors import SixvotesError
from ..files import claimed_files, for_terminal
from . import questions
from .flags import Parser, input_files, named_model, read_options, writing

logger = logging.getLogger(__name__)

EXIST = Campaign.named("exist")


def run(flags: list[str]) -> None:
    parser = Parser("submit", __doc__)
    parser.add_model(required=False, decode="icm")
    parser.add_campaign("exist", "Default: exist, to which --team, --run, --edition and --media belong.")
    parser.add_argument("--input", help="The test file, or the unpacked EXIST folder.")
    parser.add_argument("--team", help="The team's name, without `_`.")
    parser.add_argument("--run", type=int, choices=EXIST.run_numbers, default=1)
    parser.add_argument(
        "--edition", type=int, choices=sorted(EXIST.editions), help="Default: 2025, or 2026 for its files."
    )
    parser.add_argument("--media", choices=list(EXIST.media), help="Default: as the file shows.")
    parser.add_argument("--output_dir", type=Path, default=Path(), help="Where the folder and its zip go.")
    parser.add_argument("--check", type=Path, metavar="PATH", help="Only validate this folder, zip or run.")
    arguments = parser.parse_args(flags)
    if asks_questions := campaign_kinds()[arguments.campaign] == "questions":
        parser.refuse_beside_campaign(arguments, "team run edition media tasks decode")
    if not arguments.check and not (arguments.model and arguments.input and (arguments.team or asks_questions)):
        parser.error(f"give --model{' and --input' if asks_questions else ', --input and --team'}, or --check PATH")

    model = None if arguments.check else named_model(arguments)
    options = model.reading(read_options(arguments)) if model else read_options(arguments)
    posts = read_posts(arguments.input, options) if arguments.input else None
    if posts and (arguments.split or len(set(posts.splits)) > 1):
        posts = posts.only_split(arguments.split or "test")
    if asks_questions:
        if posts and model:
            questions.submit(arguments, model, posts)
        else:
            questions.check(arguments, posts)
        return
    if arguments.check:
        shown = posts and (arguments.media or shown_medium(EXIST, posts))
        _check(arguments.check, dict.fromkeys([shown] if shown else EXIST.media, posts.ids) if posts else {})
        return

    assert posts is not None and model is not None
    year = arguments.edition or choose_year(EXIST, posts)
    medium = choose_medium(EXIST, posts, arguments.media)
    folder = arguments.output_dir / EXIST.folder_name(year, arguments.team)
    check_test_posts(EXIST, medium, posts)
    rules = model.rules
    tasks = {name: rules[name].task for name in choose_tasks(list(rules), arguments.tasks)}
    plan = plan_runs(EXIST, tasks, year, medium, arguments.team, arguments.run)
    # The zip is packed anew each time, with the runs that were there before.
    packing = claimed_files([archive_of(folder)], input_files(arguments, model), overwrite=True)
    with packing, writing(arguments, [folder / str(name) for name in plan], model):
        if not arguments.overwrite:
            refuse_to_lose_runs(folder)
        predictions = model.predictor(arguments.device).predict(posts, arguments.decode)
        written = write_submission(folder, plan, posts.ids, predictions)
    print(*written, sep="\n")


def _check(path: Path, test_ids: dict[str, list[str]]) -> None:
    if other := questions.campaign_of(str(path)):
        raise SixvotesError(f"{path} is no submission to EXIST. To check it, add --campaign {other}.")
    verdict = check_submission(EXIST, path, test_ids)
    for note in verdict.notes:
        logger.warning("warning: %s", note)
    rejected = [fault.message for fault in verdict.faults if fault.is_rejected]
    accepted = [fault.message for fault in verdict.faults if not fault.is_rejected]
    for title, lines in (("Rejected", rejected), ("Accepted, but likely to score badly", accepted)):
        if lines:
            print(for_terminal("\n".join([f"{title}:", *lines])))
    if rejected:
        raise SixvotesError(f"{path} is not a valid submission. Faults found: {len(rejected)}.")
    outcome = "the organisers accept it, but see above" if accepted else "no faults"
    print(f"{path}: {outcome}. Runs checked: {verdict.runs}.")
