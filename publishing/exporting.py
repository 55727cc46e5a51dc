"""The steps of `export`: a smaller vocabulary, graphs, a copy to share, and an upload."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data_prep.posts import Posts
from ..errors import SixvotesError, import_extra
from ..files import files_in, sole_writer
from ..inference.backends.onnx_backend import onnx_runtime
from ..inference.saved_model import SavedModel
from ..storage.checkpoints import GRAPH_FILES
from ..storage.formats import GRAPHS
from ..storage.run_folder import RunFolder
from .bundle import PRIVATE_PARTS, bundle, write_bundle
from .drift import Check
from .hub import Repository

logger = logging.getLogger(__name__)


def require_onnx_extra() -> None:
    """Refuse at once, before any slow step, if a library that making a graph needs is missing."""
    onnx_runtime()
    import_extra("onnxscript", "onnx")


def add_graph(checkpoint: Path, backend: str, posts: Posts) -> Check:
    """Call `onnx_graph.export`, which is imported only now, since it needs torch."""
    require_onnx_extra()
    from .onnx_graph import export

    return export(checkpoint, backend, posts)


def remake_graphs(checkpoint: Path, posts: Posts) -> None:
    """Make a checkpoint's graphs again. They hold its calibration, so a new calibration needs new graphs."""
    backends = [backend for backend, graph in GRAPHS.items() if (checkpoint / graph).exists()]
    for path in files_in(checkpoint, *GRAPH_FILES):
        path.unlink()
    for backend in backends:
        add_graph(checkpoint, backend, posts)


@dataclass(frozen=True)
class Export:
    """What one `export` command is asked to do. Without an `output` or a `repository`, it changes `source` in place."""

    source: Path  # the model's folder
    is_local: bool  # or else it is in the Hub's cache, which must stay as it is
    trims: bool  # the vocabulary
    backend: str | None  # the one that gets a graph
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
        if not (self.backend and self.is_local):
            raise SixvotesError("Give another folder as --output_dir, or --hub_model_id; or --onnx, for a local model.")

    def run(self, posts: Posts, inputs: Iterable[Path]) -> dict[str, Any]:
        """Export the model.

        Args:
            posts: They choose the vocabulary and the scales of int8, and check both.
            inputs: The files that the command reads, none of which the output may replace.

        Returns:
            As far as each applies: the checks under `vocabulary` and `onnx`, the `output_dir`, and the `commit`'s URL.
        """
        with ExitStack() as stack:
            if self.output:
                stack.enter_context(RunFolder.claimed(self.output, inputs)).require_room_for_a_copy(self.overwrite)
            if self.repository:
                self.repository.prepare()

            folder = self.source
            needs_scratch_copy = self.trims or (self.backend and (self.output or not self.is_local))
            if needs_scratch_copy:
                folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
                write_bundle(bundle(self.source, self.source.name, PRIVATE_PARTS), RunFolder(folder))
            elif self.backend:
                stack.enter_context(sole_writer(folder))
            report = self._change(folder, posts)

            if self.output:
                name = self.repository.name if self.repository else self.output.resolve().name
                write_bundle(bundle(folder, name, self.included), RunFolder(self.output))
                report["output_dir"] = str(self.output)
            if self.repository:
                report["commit"] = self.repository.upload(folder, self.included, bool(needs_scratch_copy), self.output)
        return report

    def _change(self, folder: Path, posts: Posts) -> dict[str, Any]:
        """Trim each member and add its graph, in place. Return their checks."""
        model = SavedModel.at(folder)
        if model.tuned_backend and (self.trims or model.tuned_backend == self.backend):
            logger.warning("warning: this changes the scores that the thresholds were fitted to. Run `tune` again.")
        report: dict[str, Any] = {}
        if self.trims:
            from .vocabulary import trim_vocabulary  # it imports torch

            report["vocabulary"] = [trim_vocabulary(member, posts) for member in model.members]
        if self.backend:
            graph = GRAPHS[self.backend]
            has_graphs = all((member / graph).exists() for member in model.members)
            if has_graphs and folder == self.source and not self.overwrite:
                raise SixvotesError(f"{folder} already has {graph}. To make it again, pass --overwrite.")
            report["onnx"] = {}
            for member in model.members:
                name = (member / graph).relative_to(folder).as_posix()
                report["onnx"][name] = add_graph(member, self.backend, posts)
        return report


def check_lines(report: dict[str, Any]) -> Iterator[str]:
    """Say in words how close each trimmed checkpoint and graph in the report of `Export.run` is to the original."""
    checks = []
    for check in report.get("vocabulary", ()):
        checks.append((f"Trimmed from {check['before']['megabytes']} to {check['after']['megabytes']} MB", check))
    checks += report.get("onnx", {}).items()
    for name, check in checks:
        yield (
            f"{name}: on {check['texts']} texts, {check['same_label']:.1%} of the labels stay, "
            f"and a score moves by at most {check['largest_score_difference']:.2g}."
        )
