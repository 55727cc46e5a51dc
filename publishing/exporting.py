"""The steps of `export`, in order: a smaller vocabulary, ONNX graphs, a copy to share, and an upload.

The order matters, since a graph holds the embeddings that trimming changes. Only the first two steps need torch, so
`vocabulary.py` and `onnx_graph.py` are imported where they are used.
"""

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
    """Add the graph for `backend` to one checkpoint, as `onnx_graph.export` describes, and return its check."""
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
    """What one `export` command is asked to do.

    Without an `output` or a `repository`, it adds a graph to `source` in place. It also does so before an upload of a
    local model, unless there is an `output` or the vocabulary is trimmed. In every other case, `source` stays as it is.
    """

    source: Path  # the model's folder
    is_local: bool  # or else it is in the Hub's cache, which must stay as it is
    trims: bool  # whether to trim the vocabulary
    backend: str | None  # `onnx` or `onnx-int8` to add that graph, or None to add none
    output: Path | None  # the folder for a copy, which is never `source`
    repository: Repository | None  # where to upload
    included: Sequence[str]  # which of the `PRIVATE_PARTS` are published too
    overwrite: bool  # whether an earlier copy in `output`, or a graph in `source`, may be replaced

    def __post_init__(self) -> None:
        """Refuse a request without a destination, unless it is for a graph in a local model."""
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
            posts: Typical posts. They choose the vocabulary and the scales of int8, and check every change.
            inputs: The files that the command reads, none of which the output may replace.

        Returns:
            A key for each step that ran. `vocabulary` lists each member's `Check`, and `onnx` has a `Check` by each
            graph's path. `output_dir` is the copy's folder, and `commit` is the upload's URL.
        """
        with ExitStack() as stack:
            # Both destinations are checked first, so that a refusal comes before the slow steps.
            if self.output:
                stack.enter_context(RunFolder.claimed(self.output, inputs)).require_room_for_a_copy(self.overwrite)
            if self.repository:
                self.repository.prepare()

            folder = self.source
            needs_scratch_copy = self.trims or (self.backend and (self.output or not self.is_local))
            if needs_scratch_copy:
                folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
                # The scratch copy keeps the private parts. `included` applies when the result is published.
                write_bundle(bundle(self.source, self.source.name, PRIVATE_PARTS), RunFolder(folder))
            elif self.backend:
                stack.enter_context(sole_writer(folder))
            report = self._trim_and_add_graphs(folder, posts)

            if self.output:
                name = self.repository.name if self.repository else self.output.resolve().name
                write_bundle(bundle(folder, name, self.included), RunFolder(self.output))
                report["output_dir"] = str(self.output)
            if self.repository:
                report["commit"] = self.repository.upload(folder, self.included, bool(needs_scratch_copy), self.output)
        return report

    def _trim_and_add_graphs(self, folder: Path, posts: Posts) -> dict[str, Any]:
        """Change each member of the model in `folder` in place. Return the report's keys `vocabulary` and `onnx`."""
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
