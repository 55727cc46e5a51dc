"""The steps of `export`: a smaller vocabulary, graphs, a copy to share, and an upload."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from ..data_prep.posts import Posts
from ..errors import SixvotesError
from ..files import files_in, sole_writer
from ..inference.saved_model import SavedModel
from ..storage.checkpoints import GRAPH_FILES
from ..storage.formats import EXPORTED
from ..storage.run_folder import RunFolder
from .bundle import PRIVATE_PARTS, bundle, write_bundle
from .hub import Repository

logger = logging.getLogger(__name__)


def _add_graph(checkpoint: Path, backend: str, posts: Posts) -> Any:
    return resolve_name(EXPORTED[backend].export)(checkpoint, backend, posts)


def remake_graphs(checkpoint: Path, posts: Posts) -> None:
    """Make a checkpoint's graphs again. They hold its calibration, so a new calibration needs new graphs."""
    backends = [name for name, backend in EXPORTED.items() if (checkpoint / backend.graph).exists()]
    for path in files_in(checkpoint, *GRAPH_FILES):
        path.unlink()
    for backend in backends:
        _add_graph(checkpoint, backend, posts)


@dataclass(frozen=True)
class Export:
    source: Path
    is_local: bool  # or else it is in the Hub's cache, which must stay as it is
    trims: bool
    backends: Sequence[str]  # those that get a graph
    output: Path | None
    repository: Repository | None
    included: Sequence[str]  # of the `PRIVATE_PARTS`
    overwrite: bool

    def __post_init__(self) -> None:
        if self.output or self.repository:
            return
        if self.trims:
            raise SixvotesError(
                "--trim_vocabulary makes a copy. Give another folder as --output_dir, or --hub_model_id."
            )
        if not (self.backends and self.is_local):
            raise SixvotesError("Give another folder as --output_dir, or --hub_model_id; or --onnx, for a local model.")

    def run(self, posts: Posts, inputs: Iterable[Path]) -> dict[str, Any]:
        """Export the model, and report what was made. `posts` guide and check the vocabulary and the graphs."""
        with ExitStack() as stack:
            if self.output:
                stack.enter_context(RunFolder.claimed(self.output, inputs)).require_room_for_a_copy(self.overwrite)
            if self.repository:
                self.repository.prepare()
            folder = self.source
            if self.trims or (self.backends and (self.output or not self.is_local)):
                folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
                write_bundle(bundle(self.source, self.source.name, PRIVATE_PARTS), RunFolder(folder))
            elif self.backends:
                stack.enter_context(sole_writer(folder))
            report = self._change(folder, posts)
            if self.output:
                name = self.repository.name if self.repository else self.output.resolve().name
                write_bundle(bundle(folder, name, self.included), RunFolder(self.output))
                report["output_dir"] = str(self.output)
            if self.repository:
                is_scratch = folder != self.source
                report["commit"] = self.repository.upload(folder, self.included, is_scratch, self.output)
        return report

    def _change(self, folder: Path, posts: Posts) -> dict[str, Any]:
        """Trim each member and add its graphs, in place. Return their checks."""
        model = SavedModel.at(folder)
        members, report = model.members, dict[str, Any]()
        if model.tuned_backend and (self.trims or model.tuned_backend in self.backends):
            logger.warning("warning: this changes the scores that the thresholds were fitted to. Run `tune` again.")
        if self.trims:
            from .vocabulary import trim_vocabulary  # it imports torch

            report["vocabulary"] = [trim_vocabulary(member, posts) for member in members]
        for backend in self.backends:
            graph = Path(EXPORTED[backend].graph)
            if folder == self.source and not self.overwrite and all((member / graph).exists() for member in members):
                raise SixvotesError(f"{folder} already has {graph}. To make it again, pass --overwrite.")
            checks = report.setdefault(graph.parent.name, {})
            for member in members:
                checks[(member / graph).relative_to(folder).as_posix()] = _add_graph(member, backend, posts)
        return report


def check_lines(report: dict[str, Any]) -> Iterator[str]:
    """Say in words how close each trimmed checkpoint and each graph is to the original."""
    checks = []
    for check in report.get("vocabulary", ()):
        checks.append((f"Trimmed from {check['before']['megabytes']} to {check['after']['megabytes']} MB", check))
    for by_graph in report.values():
        checks += by_graph.items() if isinstance(by_graph, dict) else ()
    for name, check in checks:
        yield (
            f"{name}: on {check['texts']} texts, {check['same_label']:.1%} of the labels stay, "
            f"and a score moves by at most {check['largest_score_difference']:.2g}."
        )
