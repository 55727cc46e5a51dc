"""Convert a model to ONNX, copy it for sharing, or upload it to the Hub."""

import argparse
import logging
import sys
from pathlib import Path
from typing import Any

from ..data_prep.data_sets import SAMPLE
from ..data_prep.loading import read_posts
from ..data_prep.posts import Posts
from ..files import for_terminal, to_json
from ..inference.saved_model import SavedModel
from ..publishing.bundle import PRIVATE_PARTS, refuse_baselines
from ..publishing.exporting import Export, check_lines
from ..publishing.hub import Repository
from ..storage.checkpoints import DOWNLOADS_FOR_A_COPY, find_folder, is_hub_id
from ..storage.formats import EXPORTED
from .flags import Parser, input_files, print_next_step, read_options, switch

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("export", __doc__)
    parser.add_checkpoint(several=False)
    parser.add_argument("--output_dir", type=Path, help="Write a copy that is fit to share here.")
    for name, backend in EXPORTED.items():
        parser.add_argument(backend.flag, dest=name, action="store_true", help=backend.help)
    parser.add_argument(
        "--trim_vocabulary",
        action="store_true",
        help="Keep only the languages of --data, in a copy. The vocabulary hints at its words.",
    )
    parser.add_argument(
        "--data", nargs="+", action="extend", help="Posts to calibrate and check on. Default: the bundled sample."
    )
    parser.add_argument(
        "--include",
        nargs="+",
        action="extend",
        default=[],
        choices=PRIVATE_PARTS,
        help="Also share the annotators' names, or the record that tells whether a post was in the training data.",
    )
    parser.add_argument("--hub_model_id", help="Upload to this repository, OWNER/NAME.")
    parser.add_argument("--hub_private_repo", type=switch, nargs="?", const=True, default=True, help="Default: true.")
    parser.add_argument("--hub_revision", help="Upload to this branch.")
    arguments = parser.parse_args(flags)
    if not arguments.hub_model_id and (arguments.hub_revision or not arguments.hub_private_repo):
        logger.warning("warning: --hub_private_repo and --hub_revision have no effect without --hub_model_id.")
    if arguments.trim_vocabulary and not arguments.data:
        parser.error("--trim_vocabulary needs --data, with posts in every language that the model will meet")
    if arguments.include and not (arguments.output_dir or arguments.hub_model_id):
        parser.error("--include goes with --output_dir or --hub_model_id")
    arguments.onnx &= not getattr(arguments, "onnx-int8")  # together, the two flags ask for the int8 graph alone
    arguments.backends = [name for name in EXPORTED if getattr(arguments, name)]
    if arguments.data and not (arguments.backends or arguments.trim_vocabulary):
        logger.warning("warning: --data has no effect without --onnx, --int8 or --trim_vocabulary.")
    if "onnx-int8" in arguments.backends and not arguments.data:
        logger.info("int8 is fitted and checked on invented English and Spanish posts. Give yours as --data.")
    if arguments.revision and not is_hub_id(arguments.model):
        parser.error(f"--revision chooses a version on the Hub, but {arguments.model} is on this machine")
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    source = find_folder(arguments.model, arguments.revision, DOWNLOADS_FOR_A_COPY)
    refuse_baselines(source)
    model, output, repository = SavedModel.at(source), arguments.output_dir, None
    if arguments.hub_model_id:
        repository = Repository(arguments.hub_model_id, arguments.hub_private_repo, arguments.hub_revision)
    export = Export(
        source,
        is_local=not is_hub_id(arguments.model),
        trims=arguments.trim_vocabulary,
        backends=arguments.backends,
        output=output if output and output.resolve() != source.resolve() else None,
        repository=repository,
        included=arguments.include,
        overwrite=arguments.overwrite,
    )
    posts = _posts(model, arguments) if export.trims or export.backends else []
    report = export.run(posts, input_files(arguments, model))
    if sys.stdout.isatty():
        _print_for_people(report, arguments)
    else:
        print(to_json(report))


def _posts(model: SavedModel, arguments: argparse.Namespace) -> Posts:
    options = model.reading(read_options(arguments)) if arguments.data else read_options(arguments)
    corpus = read_posts(arguments.data or SAMPLE / "sample_dev.json", options)
    return (corpus.only_split(arguments.split) if arguments.split else corpus).posts


def _print_for_people(report: dict[str, Any], arguments: argparse.Namespace) -> None:
    for line in check_lines(report):
        print(for_terminal(line))
    written, use = arguments.model, ["--model", arguments.model]
    if "commit" in report:
        written, use = report["commit"], ["--model", arguments.hub_model_id]
        use += ["--revision", arguments.hub_revision] if arguments.hub_revision else []
    if "output_dir" in report:
        written = " and ".join(report[key] for key in ("output_dir", "commit") if key in report)
        use = ["--model", report["output_dir"]]
    use += ["--backend", arguments.backends[-1]] if arguments.backends else []
    print_next_step(written, "predict", *use, "--text", "A post to try")
