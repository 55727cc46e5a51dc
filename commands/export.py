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
from .flags import SEVERAL, Parser, input_files, print_next_step, read_options, switch

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    """Parse the flags, and add `backend`: the back end whose graph is to be made, or None for no graph."""
    parser = Parser("export", __doc__)
    parser.add_model(several=False)
    parser.add_argument("--output_dir", type=Path, help="Write a copy that is fit to share here.")
    parser.add_argument("--onnx", action="store_true", help="Add an ONNX graph, to --output_dir or else to the model.")
    parser.add_argument("--int8", action="store_true", help="Make that graph one with 8-bit weights.")
    parser.add_argument(
        "--trim_vocabulary",
        action="store_true",
        help="Keep only the languages of --data, in a copy. The vocabulary hints at its words.",
    )
    parser.add_argument("--data", **SEVERAL, help="Posts to calibrate and check on. Default: the bundled sample.")
    parser.add_argument(
        "--include",
        **SEVERAL,
        default=[],
        choices=PRIVATE_PARTS,
        help="Also share the annotators' names, or the record that tells whether a post was in the training data.",
    )
    parser.add_argument("--hub_model_id", help="Upload to this repository, OWNER/NAME.")
    parser.add_argument("--hub_private_repo", type=switch, nargs="?", const=True, default=True, help="Default: true.")
    parser.add_argument("--hub_revision", help="Upload to this branch.")
    arguments = parser.parse_args(flags)
    if arguments.trim_vocabulary and not arguments.data:
        parser.error("--trim_vocabulary needs --data, with posts in every language that the model will meet")
    if arguments.include and not (arguments.output_dir or arguments.hub_model_id):
        parser.error("--include goes with --output_dir or --hub_model_id")
    if arguments.revision and not is_hub_id(arguments.model):
        parser.error(f"--revision chooses a version on the Hub, but {arguments.model} is on this machine")
    arguments.backend = "onnx" if arguments.onnx else None
    if arguments.int8:  # with or without --onnx, only the int8 graph is kept
        arguments.backend = "onnx-int8"
    return arguments


def _warn_of_idle_flags(arguments: argparse.Namespace) -> None:
    if not arguments.hub_model_id and (arguments.hub_revision or not arguments.hub_private_repo):
        logger.warning("warning: --hub_private_repo and --hub_revision have no effect without --hub_model_id.")
    if arguments.data and not (arguments.backend or arguments.trim_vocabulary):
        logger.warning("warning: --data has no effect without --onnx, --int8 or --trim_vocabulary.")


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    _warn_of_idle_flags(arguments)
    if arguments.int8 and not arguments.data:
        logger.info("int8 is fitted and checked on invented English and Spanish posts. Give yours as --data.")
    source = find_folder(arguments.model, arguments.revision, DOWNLOADS_FOR_A_COPY)
    refuse_baselines(source)
    output = arguments.output_dir
    if output and output.resolve() == source.resolve():  # the model's own folder gets no copy, but is changed in place
        output = None
    repository = None
    if arguments.hub_model_id:
        repository = Repository(arguments.hub_model_id, arguments.hub_private_repo, arguments.hub_revision)
    export = Export(
        source,
        is_local=not is_hub_id(arguments.model),
        trims=arguments.trim_vocabulary,
        backend=arguments.backend,
        output=output,
        repository=repository,
        included=arguments.include,
        overwrite=arguments.overwrite,
    )
    model = SavedModel.at(source)
    posts = _posts(model, arguments) if export.trims or export.backend else []
    report = export.run(posts, input_files(arguments, model))
    if sys.stdout.isatty():
        _print_for_people(report, arguments)
    else:
        print(to_json(report))


def _posts(model: SavedModel, arguments: argparse.Namespace) -> Posts:
    """Read the posts that choose the vocabulary and the scales of int8, and that check the result.

    They are those of --data, read as the model reads its input. Without that flag they are the bundled sample, which
    lacks any columns that are special to the model.
    """
    options = model.reading(read_options(arguments)) if arguments.data else read_options(arguments)
    corpus = read_posts(arguments.data or SAMPLE / "sample_dev.json", options)
    return corpus.only_split(arguments.split).posts


def _print_for_people(report: dict[str, Any], arguments: argparse.Namespace) -> None:
    """Say how close each change is to the original, what was written, and how to use it.

    The `report` is that of `Export.run`. It has `output_dir` if a copy was written, and `commit` after an upload.
    """
    for line in check_lines(report):
        print(for_terminal(line))
    predict_flags = ["--model", report.get("output_dir") or arguments.hub_model_id or arguments.model]
    if "commit" in report and "output_dir" not in report and arguments.hub_revision:
        predict_flags += ["--revision", arguments.hub_revision]
    if arguments.backend:
        predict_flags += ["--backend", arguments.backend]
    written = " and ".join(report[key] for key in ("output_dir", "commit") if key in report)
    print_next_step(written or arguments.model, "predict", *predict_flags, "--text", "A post to try")
