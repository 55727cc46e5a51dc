"""One ONNX graph from token ids to every task's calibrated scores, checked against the torch model.

The graph's inputs are `input_ids` and `attention_mask`, and its outputs are named as in `head_outputs`. Users' code
depends on those names, so they must stay.

This module needs torch and the extra `onnx`. Call it through `exporting.add_graph`, which checks for that extra.
"""

import io
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from ..data_prep.posts import Posts
from ..errors import SixvotesError, first_line
from ..inference.backends.onnx_backend import WEIGHTS_KEY, OnnxPredictor, weights_digest
from ..inference.backends.torch_backend import TorchPredictor, head_outputs, load
from ..modeling.modeling_sixvotes import SixvotesModel
from ..storage.formats import GRAPHS
from ..storage.run_folder import staged
from .drift import Check, Drift, texts_to_check
from .int8 import quantize

logger = logging.getLogger(__name__)

TOLERANCE = 1e-4  # the most by which a score of the fp32 graph may differ from the model's
FEW_POSTS = 50  # With fewer posts, the scales of int8 are unreliable, which gets a warning.
_ONE_FILE_BYTES = 1_800_000_000  # ONNX's format ends at 2 GiB; larger weights go to a file beside it


def export(folder: Path, backend: str, posts: Posts) -> Check:
    """Add a graph to a checkpoint, and return its check on a sample of the posts.

    Args:
        folder: The checkpoint. It stays as it is if the fp32 graph does not give the model's scores.
        backend: `onnx` or `onnx-int8`. The int8 graph is made from an fp32 graph, which it does not add.
        posts: Posts like those that the graph will meet. They also set the scales of int8.
    """
    predictor = load(folder, device="cpu")
    logger.info("Exporting to ONNX, which takes a minute or more.")
    texts = texts_to_check(posts)
    drift = Drift(predictor, texts)
    fp32_files = f"{GRAPHS['onnx']}*"  # the graph, and any file of weights beside it
    with staged(folder) as scratch:  # whatever `scratch` holds on a return moves into `folder`
        fp32_graph = scratch / GRAPHS["onnx"]
        fp32_graph.parent.mkdir()
        if backend == "onnx-int8":  # reuse any graph: tracing is the slow part, and the check shows whether it fits
            for path in folder.glob(fp32_files):
                shutil.copy(path, fp32_graph.parent)
        if not fp32_graph.exists():
            _trace(predictor, fp32_graph, weights_digest(folder))
        check = drift.of_exact_graph(OnnxPredictor(folder, fp32_graph), TOLERANCE)
        if backend == "onnx":
            return check

        if len(posts) < FEW_POSTS:
            logger.warning(
                "warning: int8 needs %d posts or more for sound scales; --data has %d.", FEW_POSTS, len(posts)
            )
        # Only every second post sets the scales, so that the check also meets new posts. The last two texts, the empty
        # and the very long one, always do.
        encodings, _ = predictor.batcher.encode([*texts[::2], *texts[-2:]])
        int8_graph = scratch / GRAPHS[backend]
        quantize(fp32_graph, int8_graph, [encoding.ids for encoding in encodings])
        for path in scratch.glob(fp32_files):
            path.unlink()
        remedy = "Give --data posts like those it will meet, or leave out --int8."
        return drift.of_rough_copy(OnnxPredictor(folder, int8_graph), "int8", remedy)


class CalibratedNetwork(torch.nn.Module):
    """What a graph holds: the network and its calibrated heads. Splitting a long post is left to the caller."""

    def __init__(self, network: SixvotesModel) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return the `head_outputs`, each [batch, columns], for inputs of the shape [batch, tokens]."""
        logits = self.network(input_ids, attention_mask, in_pieces=False).head_logits
        # Two outputs may be one tensor, and each needs a name of its own in the graph.
        return {name: output.clone() for name, output in head_outputs(logits, self.network.config).items()}


@contextmanager
def _silence() -> Iterator[None]:
    """Hide the exporter's advice, which is about the exporter's internals."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


@_silence()
def _trace(predictor: TorchPredictor, path: Path, digest: str) -> None:
    """Write the fp32 graph, for any batch size and length. This switches the predictor to eager attention for good.

    `digest` is the checkpoint's `weights_digest`. The graph stores it, so that it is refused beside other weights.
    """
    # Traced, the fused attention kernel would become the same steps as eager attention, with slow guards added.
    predictor.model.set_attn_implementation("eager")
    network = CalibratedNetwork(predictor.model).eval()
    # The example has several rows of different lengths, so that the trace fixes neither its shape nor its mask.
    [batch], _ = predictor.batcher.distinct_batches(["a", "a b c", "a b c d e f g"], budget=10_000)
    example = predictor.tensors(batch)
    axes = {0: "batch", 1: "tokens"}
    try:
        program: Any = torch.onnx.export(
            network,
            tuple(example.values()),
            input_names=list(example),
            output_names=list(network(**example)),
            dynamic_shapes=(axes, axes),
            dynamo=True,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise SixvotesError(f"torch cannot export this encoder to ONNX ({cause}). Use --backend torch.") from None
    ClearMetadataAndDocStringPass()(program.model)  # drops stack traces, which hold local paths
    program.model.metadata_props[WEIGHTS_KEY] = digest
    size = sum(weights.nbytes for weights in network.parameters())
    program.save(path, external_data=size > _ONE_FILE_BYTES)
