"""One ONNX graph from token ids to every task's calibrated scores, checked against the torch model."""

import io
import logging
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from ..errors import SixvotesError, first_line
from ..extras import require
from ..inference.answering import Forecasts, answer
from ..inference.backends.head_predictor import head_outputs
from ..inference.backends.onnx_backend import OnnxPredictor
from ..inference.backends.torch_backend import Network, TorchPredictor
from ..inference.checkpoints import ONNX_FILES
from ..inference.predictor import Predictor

logger = logging.getLogger(__name__)

TOLERANCE = 1e-4
_ONE_FILE_BYTES = 1_800_000_000  # ONNX's format ends at 2 GiB; larger weights go to a file beside it


class _Scores(torch.nn.Module):
    def __init__(self, network: Network) -> None:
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


def _trace(predictor: TorchPredictor, path: Path, is_large: bool) -> None:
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
    program.save(path, external_data=is_large)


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


def _difference(reference: Forecasts, exported: Predictor, texts: Sequence[str]) -> dict[str, Any]:
    expected, found = (answer(own, exported.rules, "probability") for own in (reference, exported.forecast(texts)))
    gaps = np.hstack([np.abs(np.subtract(expected[task].shares, found[task].shares)) for task in expected])  # type: ignore[arg-type]
    same = [np.all(expected[task].labels == found[task].labels, axis=1) for task in expected]
    return {
        "texts": len(texts),
        "largest_score_difference": float(gaps.max()),
        "mean_score_difference": float(gaps.mean()),
        "same_label": float(np.mean(same)),
    }


def export_onnx(folder: Path, int8: bool, texts: Sequence[str]) -> dict[str, Any]:
    """Add the graph to a checkpoint, if it passes its check on `texts`."""
    for module in ("onnxruntime", "onnxscript"):
        require(module, "onnx")
    predictor, backend = TorchPredictor.from_folder(folder, "cpu"), "onnx-int8" if int8 else "onnx"
    is_large = sum(weights.nbytes for weights in predictor.model.parameters()) > _ONE_FILE_BYTES
    logger.info("Exporting to ONNX, which takes a minute or more.")
    expected = predictor.forecast(texts)
    with TemporaryDirectory(dir=folder, prefix=".saving-") as name:
        staging = Path(name)
        (staging / "onnx").mkdir()
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(folder / file, staging / file)
        traced = list(folder.glob(f"{ONNX_FILES['onnx']}*")) if int8 else []
        for path in traced:  # tracing is the slow part, and the check below shows whether this graph still fits
            shutil.copyfile(path, staging / "onnx" / path.name)
        try:
            with _silence():
                if not traced:
                    _trace(predictor, staging / ONNX_FILES["onnx"], is_large)
        except torch.onnx.OnnxExporterError as error:
            cause = first_line(error.__cause__ or error)
            raise SixvotesError(f"torch cannot export this encoder to ONNX ({cause}). Use --backend torch.") from None
        check = _difference(expected, OnnxPredictor(staging), texts)
        if not check["largest_score_difference"] <= TOLERANCE:
            raise SixvotesError(
                f"The ONNX graph's scores differ from the model's by {check['largest_score_difference']:.2g}, more "
                f"than {TOLERANCE}, so it was not saved. Use --backend torch."
            )
        if int8:
            with _silence():
                _quantize(staging / ONNX_FILES["onnx"], staging / ONNX_FILES[backend])
            check = _difference(expected, OnnxPredictor(staging, backend), texts)
        (folder / "onnx").mkdir(exist_ok=True)
        for path in sorted(staging.glob(f"{ONNX_FILES[backend]}*"), reverse=True):  # the graph after its weights
            path.replace(folder / "onnx" / path.name)
    return check
