"""One ONNX graph from token ids to every task's calibrated scores, checked against the torch model."""

import io
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data_prep.posts import Posts
from ..errors import SixvotesError, first_line, require
from ..inference.answering import Forecasts, answer
from ..inference.backends.head_predictor import head_outputs
from ..inference.backends.onnx_backend import WEIGHTS_KEY, OnnxPredictor, onnx_runtime
from ..inference.backends.torch_backend import TorchPredictor, load
from ..inference.checkpoints import ONNX_FILES, weights_digest
from ..inference.predictor import Predictor
from .staging import staged

logger = logging.getLogger(__name__)

TOLERANCE = 1e-4
_ONE_FILE_BYTES = 1_800_000_000  # ONNX's format ends at 2 GiB; larger weights go to a file beside it


class _Scores(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs = head_outputs(self.network(input_ids, attention_mask).head_logits, self.network.config)
        return {name: own.clone() for name, own in outputs.items()}


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter and the quantizer advise on their own internals."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


@_silence()
def _trace(predictor: TorchPredictor, path: Path, is_large: bool, weights: str) -> None:
    passes = require("onnx_ir.passes.common", "onnx")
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
    passes.ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.metadata_props[WEIGHTS_KEY] = weights
    program.save(path, external_data=is_large)


@_silence()
def _quantize(source: Path, path: Path) -> None:
    onnx, quantization = require("onnx", "onnx"), require("onnxruntime.quantization", "onnx")
    model = onnx.load(source)
    del model.graph.value_info[:]  # the quantizer transposes some weights, and then trips over their stated shapes
    quantization.quantize_dynamic(
        model,
        path,
        per_channel=True,
        # Without VNNI instructions, sums of full-range products overflow.
        reduce_range=True,
        weight_type=quantization.QuantType.QInt8,
        use_external_data_format=source.with_name(f"{source.name}.data").exists(),
    )


def _difference(reference: Forecasts, exported: Predictor, texts: Posts) -> dict[str, Any]:
    expected, found = (answer(own, exported.rules, "probability") for own in (reference, exported.forecast(texts)))
    gaps = np.hstack([np.abs(np.subtract(expected[task].shares, found[task].shares)) for task in expected])  # type: ignore[arg-type]
    same = [np.all(expected[task].labels == found[task].labels, axis=1) for task in expected]
    return {
        "texts": len(texts),
        "largest_score_difference": float(gaps.max()),
        "mean_score_difference": float(gaps.mean()),
        "same_label": float(np.mean(same)),
    }


def export_onnx(folder: Path, int8: bool, texts: Posts) -> dict[str, Any]:
    """Add the graph to a checkpoint, if it passes its check on `texts`."""
    onnx_runtime()
    require("onnxscript", "onnx")
    predictor = load(folder, device="cpu")
    is_large = sum(weights.nbytes for weights in predictor.model.parameters()) > _ONE_FILE_BYTES
    logger.info("Exporting to ONNX, which takes a minute or more.")
    expected = predictor.forecast(texts)
    with staged(folder) as scratch:
        graph = scratch / ONNX_FILES["onnx"]
        graph.parent.mkdir()
        for path in folder.glob(f"{ONNX_FILES['onnx']}*") if int8 else ():
            shutil.copy(path, graph.parent)  # tracing is the slow part, and the check shows whether this graph fits
        try:
            if not graph.exists():
                _trace(predictor, graph, is_large, weights_digest(folder))
        except torch.onnx.OnnxExporterError as error:
            cause = first_line(error.__cause__ or error)
            raise SixvotesError(f"torch cannot export this encoder to ONNX ({cause}). Use --backend torch.") from None
        check = _difference(expected, OnnxPredictor(folder, graph), texts)
        if not check["largest_score_difference"] <= TOLERANCE:
            raise SixvotesError(
                f"The ONNX graph's scores differ from the model's by {check['largest_score_difference']:.2g}, more "
                f"than {TOLERANCE}, so it was not saved. Use --backend torch."
            )
        if int8:
            _quantize(graph, scratch / ONNX_FILES["onnx-int8"])
            check = _difference(expected, OnnxPredictor(folder, scratch / ONNX_FILES["onnx-int8"]), texts)
            for path in scratch.glob(f"{ONNX_FILES['onnx']}*"):
                path.unlink()
    return check
