"""One ONNX graph from token ids to every task's calibrated scores, checked against the torch model."""

import io
import logging
import random
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch

from ..data_prep.posts import Posts
from ..errors import SixvotesError, first_line, import_extra
from ..inference.backends.head_predictor import head_outputs
from ..inference.backends.onnx_backend import WEIGHTS_KEY, OnnxPredictor, onnx_runtime
from ..inference.backends.torch_backend import TorchPredictor, load
from ..inference.checkpoints import ONNX_FILES, weights_digest
from .drift import drift, warn_of_drift
from .first_token import skip_unread_tokens
from .int8 import quantize
from .staging import staged

logger = logging.getLogger(__name__)

TOLERANCE = 1e-4
CHECKED_TEXTS = 256
_ONE_FILE_BYTES = 1_800_000_000  # ONNX's format ends at 2 GiB; larger weights go to a file beside it


class _Scores(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = head_outputs(
            self.network(input_ids, attention_mask, in_pieces=False).head_logits, self.network.config
        )
        return {name: output.clone() for name, output in outputs.items()}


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
def _trace(predictor: TorchPredictor, path: Path, is_large: bool, weights: str) -> None:
    passes = import_extra("onnx_ir.passes.common", "onnx")
    predictor.model.set_attn_implementation("eager")  # traced, the fused kernel becomes these steps and slow guards
    scores = _Scores(predictor.model).eval()
    example = predictor.tensors(next(predictor.batcher.batches(["a", "a b c", "a b c d e f g"], budget=10_000)))
    axes = {0: "batch", 1: "tokens"}
    program: Any = torch.onnx.export(
        scores,
        tuple(example.values()),
        input_names=list(example),
        output_names=list(scores(**example)),
        dynamic_shapes=(axes, axes),
        dynamo=True,
    )
    skip_unread_tokens(program.model.graph)
    passes.ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.metadata_props[WEIGHTS_KEY] = weights
    program.save(path, external_data=is_large)


def export_onnx(folder: Path, int8: bool, posts: Posts) -> dict[str, Any]:
    """Add the graph to a checkpoint, if it passes its check on a sample of the posts."""
    # From all over the data, which may be sorted by language or by label.
    texts = [*random.Random(0).sample(posts, min(len(posts), CHECKED_TEXTS)), "", "long " * 2000]
    onnx_runtime()
    import_extra("onnxscript", "onnx")
    predictor = load(folder, device="cpu")
    is_large = sum(weights.nbytes for weights in predictor.model.parameters()) > _ONE_FILE_BYTES
    logger.info("Exporting to ONNX, which takes a minute or more.")
    expected = predictor.forecast(texts)
    with staged(folder) as scratch:
        graph = scratch / ONNX_FILES["onnx"]
        graph.parent.mkdir()
        if int8:  # reuse any graph: tracing is the slow part, and the check shows whether the graph fits
            for path in folder.glob(f"{ONNX_FILES['onnx']}*"):
                shutil.copy(path, graph.parent)
        try:
            if not graph.exists():
                _trace(predictor, graph, is_large, weights_digest(folder))
        except torch.onnx.OnnxExporterError as error:
            cause = first_line(error.__cause__ or error)
            raise SixvotesError(f"torch cannot export this encoder to ONNX ({cause}). Use --backend torch.") from None
        check = drift(expected, OnnxPredictor(folder, graph), texts)
        if not check["largest_score_difference"] <= TOLERANCE:
            raise SixvotesError(
                f"The ONNX graph's scores differ from the model's by {check['largest_score_difference']:.2g}, more "
                f"than {TOLERANCE}, so it was not saved. Use --backend torch."
            )
        if int8:
            # Every second post sets the scales, so the check also meets posts that may exceed them.
            encodings, _ = predictor.batcher.encode([*texts[::2], *texts[-2:]])
            quantize(graph, scratch / ONNX_FILES["onnx-int8"], [encoding.ids for encoding in encodings])
            check = drift(expected, OnnxPredictor(folder, scratch / ONNX_FILES["onnx-int8"]), texts)
            warn_of_drift(check, "int8", "Give --data posts like those it will meet, or leave out --int8.")
            for path in scratch.glob(f"{ONNX_FILES['onnx']}*"):
                path.unlink()
    return check
