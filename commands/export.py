"""Convert a model to ONNX, copy it for sharing, or upload it to the Hub."""

import argparse
import logging
import shlex
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data_prep.catalog.data_sets import SAMPLE
from ..data_prep.loading import read_posts
from ..data_prep.posts import Posts
from ..errors import SixvotesError
from ..files import sole_writer, to_json
from ..inference.checkpoints import CARD_FILE, ONNX_FILES, WEIGHTS, find_folder, is_hub_id
from ..inference.saved_model import SavedModel
from ..publishing.bundle import PRIVATE_PARTS, bundle, refuse_baselines, write_bundle
from ..publishing.hub import Repository
from ..publishing.run_folder import RunFolder
from .flags import Parser, input_files, read_options, switch

logger = logging.getLogger(__name__)

FEW_TEXTS = 50


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("export", __doc__)
    parser.add_checkpoint(several=False)
    parser.add_argument("--output_dir", type=Path, help="Write a copy that is fit to share here.")
    parser.add_argument("--onnx", action="store_true", help="Add a graph, to --output_dir or else to the model.")
    parser.add_argument("--int8", action="store_true", help="Make that graph one with 8-bit weights.")
    parser.add_argument("--trim_vocabulary", action="store_true", help="Keep only the languages of --data, in a copy.")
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
    arguments.onnx |= arguments.int8
    if arguments.data and not (arguments.onnx or arguments.trim_vocabulary):
        logger.warning("warning: --data has no effect without --onnx, --int8 or --trim_vocabulary.")
    if arguments.revision and not is_hub_id(arguments.model):
        parser.error(f"--revision chooses a version on the Hub, but {arguments.model} is on this machine")
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    source = find_folder(arguments.model, arguments.revision, (*WEIGHTS, "*.onnx*", CARD_FILE))
    refuse_baselines(source)
    output = arguments.output_dir
    if output and output.resolve() == source.resolve():
        output = None
    if arguments.trim_vocabulary and not (output or arguments.hub_model_id):
        raise SixvotesError("--trim_vocabulary makes a copy. Give another folder as --output_dir, or --hub_model_id.")
    if not (output or arguments.hub_model_id or (arguments.onnx and not is_hub_id(arguments.model))):
        raise SixvotesError("Give another folder as --output_dir, or --hub_model_id; or --onnx, for a local model.")
    with ExitStack() as locks:
        folder = None
        if output:
            folder = locks.enter_context(RunFolder.claimed(output, input_files(arguments, SavedModel.at(source))))
            folder.require_room_for_a_copy(arguments.overwrite)
        is_in_place = not (output or arguments.trim_vocabulary or is_hub_id(arguments.model))
        if is_in_place and arguments.onnx:
            locks.enter_context(sole_writer(source))
        print(to_json(_export(arguments, source, folder, is_in_place, flags)))


def _export(
    arguments: argparse.Namespace, source: Path, output: RunFolder | None, is_in_place: bool, flags: list[str]
) -> dict[str, Any]:
    """Export from a copy, unless a graph is added in place: a model in the Hub's cache must stay as it is."""
    repository = None
    if arguments.hub_model_id:
        repository = Repository(arguments.hub_model_id, arguments.hub_private_repo, arguments.hub_revision)
        repository.prepare()

    result: dict[str, Any] = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = source
        if not is_in_place:
            folder = Path(scratch)
            write_bundle(bundle(source, source.name, PRIVATE_PARTS), RunFolder(folder))
        posts = _posts(folder, arguments) if arguments.onnx or arguments.trim_vocabulary else []
        if arguments.trim_vocabulary:
            from ..publishing.vocabulary import trim_vocabulary

            result["vocabulary"] = [trim_vocabulary(member, posts) for member in SavedModel.at(folder).members]
        if arguments.onnx:
            result["onnx"] = _add_graphs(folder, arguments.int8, posts, arguments.overwrite or not is_in_place)
        # Without a lasting copy, trying again means doing it all.
        retry_flags = None if is_in_place else shlex.join(flags)
        if output:
            name = arguments.hub_model_id or output.path.resolve().name
            write_bundle(bundle(folder, name, arguments.include), output)
            result["output_dir"] = str(output.path)
            retry_flags = f"--model {shlex.quote(str(output.path))}"
        if repository:
            result["commit"] = repository.upload(folder, retry_flags, arguments.include)
    return result


def _posts(folder: Path, arguments: argparse.Namespace) -> Posts:
    options = read_options(arguments)
    options = SavedModel.at(folder).reading(options) if arguments.data else options
    corpus = read_posts(arguments.data or SAMPLE / "sample_dev.json", options)
    return (corpus.only_split(arguments.split) if arguments.split else corpus).posts


def _add_graphs(folder: Path, int8: bool, posts: Posts, replace: bool) -> dict[str, Any]:
    from ..publishing.onnx_graph import export_onnx

    file = ONNX_FILES["onnx-int8" if int8 else "onnx"]
    if not replace and all((member / file).exists() for member in SavedModel.at(folder).members):
        raise SixvotesError(f"{folder} already has {file}. To make it again, pass --overwrite.")
    if int8 and len(posts) < FEW_TEXTS:
        logger.warning("warning: int8 needs %d posts or more for sound scales; --data has %d.", FEW_TEXTS, len(posts))
    return {
        (member / file).relative_to(folder).as_posix(): export_onnx(member, int8, posts)
        for member in SavedModel.at(folder).members
    }
