"""One ONNX graph from token ids to every task's calibrated scores, checked against the torch model."""

import io
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch

from ..data_prep.posts import Posts
from ..errors import SixvotesError, first_line, import_extra
from ..inference.backends.graphs import WEIGHTS_KEY, weights_digest
from ..inference.backends.onnx_backend import OnnxPredictor, onnx_runtime
from ..inference.backends.torch_backend import TorchPredictor, head_outputs, load
from ..storage.formats import EXPORTED
from ..storage.run_folder import staged
from .drift import Drift, texts_to_check
from .int8 import quantize

logger = logging.getLogger(__name__)

TOLERANCE = 1e-4
FEW_POSTS = 50  # to set the scales of int8
_ONE_FILE_BYTES = 1_800_000_000  # ONNX's format ends at 2 GiB; larger weights go to a file beside it
_TOKEN_BY_TOKEN = {"Add", "Div", "Erf", "Gelu", "LayerNormalization", "MatMul", "Mul", "Relu", "Split"}


def export(folder: Path, backend: str, posts: Posts) -> dict[str, Any]:
    """Add the back end's graph to a checkpoint, if it passes its check on a sample of the posts."""
    onnx_runtime()
    import_extra("onnxscript", "onnx")
    predictor, full_graph = load(folder, device="cpu"), EXPORTED["onnx"].graph
    logger.info("Exporting to ONNX, which takes a minute or more.")
    drift = Drift(predictor, texts := texts_to_check(posts))
    with staged(folder) as scratch:
        graph = scratch / full_graph
        graph.parent.mkdir()
        if backend == "onnx-int8":  # reuse any graph: tracing is the slow part, and the check shows whether it fits
            for path in folder.glob(f"{full_graph}*"):
                shutil.copy(path, graph.parent)
        if not graph.exists():
            _trace(predictor, graph, weights_digest(folder))
        check = drift.of_exact_graph(OnnxPredictor(folder, graph), TOLERANCE)
        if backend == "onnx":
            return check
        if len(posts) < FEW_POSTS:
            logger.warning(
                "warning: int8 needs %d posts or more for sound scales; --data has %d.", FEW_POSTS, len(posts)
            )
        # Every second post sets the scales, so the check also meets posts that may exceed them.
        encodings, _ = predictor.batcher.encode([*texts[::2], *texts[-2:]])
        rounded = scratch / EXPORTED[backend].graph
        quantize(graph, rounded, [encoding.ids for encoding in encodings])
        for path in scratch.glob(f"{full_graph}*"):
            path.unlink()
        remedy = "Give --data posts like those it will meet, or leave out --int8."
        return drift.of_rough_copy(OnnxPredictor(folder, rounded), "int8", remedy)


class Scores(torch.nn.Module):
    """This is what a graph holds: the network and its calibrated heads, for one piece of a post."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> dict[str, torch.Tensor]:
        logits = self.network(input_ids, attention_mask, in_pieces=False).head_logits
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
    passes = import_extra("onnx_ir.passes.common", "onnx")
    predictor.model.set_attn_implementation("eager")  # traced, the fused kernel becomes these steps and slow guards
    scores = Scores(predictor.model).eval()
    example = predictor.tensors(next(predictor.batcher.batches(["a", "a b c", "a b c d e f g"], budget=10_000)))
    axes = {0: "batch", 1: "tokens"}
    try:
        program: Any = torch.onnx.export(
            scores,
            tuple(example.values()),
            input_names=list(example),
            output_names=list(scores(**example)),
            dynamic_shapes=(axes, axes),
            dynamo=True,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise SixvotesError(f"torch cannot export this encoder to ONNX ({cause}). Use --backend torch.") from None
    _skip_unread_tokens(program.model.graph)
    passes.ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    program.model.metadata_props[WEIGHTS_KEY] = digest
    program.save(path, external_data=sum(weights.nbytes for weights in scores.parameters()) > _ONE_FILE_BYTES)


def _is_constant(value: Any) -> bool:
    return value is None or value.const_value is not None


def _has_tokens(value: Any) -> bool:
    """Return whether the value holds a vector for each token of each post."""
    return value.shape is not None and len(value.shape) == 3 and str(value.shape[1]) == "tokens"


def _takes_first_token(node: Any) -> bool:
    if node.op_type != "Gather" or node.attributes.get_int("axis") != 1 or not _has_tokens(node.inputs[0]):
        return False
    return _is_constant(node.inputs[1]) and node.inputs[1].const_value.numpy().tolist() == 0


def _keeps_tokens_apart(node: Any) -> bool:
    return (
        node.op_type in _TOKEN_BY_TOKEN
        and node.attributes.get_int("axis", -1) in (-1, 2)
        and (node.op_type != "MatMul" or _is_constant(node.inputs[1]))
        and all(map(_has_tokens, node.outputs))
        and all(_is_constant(value) or _has_tokens(value) for value in node.inputs)
    )


def _skip_unread_tokens(graph: Any) -> None:
    """With a pooling that reads only the first token, drop most of the last layer's work on the other tokens.

    Steps are narrowed to the first token, back from the pooling, as long as no other token's result is read.
    """
    ir = import_extra("onnx_ir", "onnx")
    readers, narrowed = set(filter(_takes_first_token, graph)), []
    for node in reversed(graph):
        if _keeps_tokens_apart(node) and all(user in readers for value in node.outputs for user in value.consumers()):
            readers.add(node)
            narrowed.append(node)
    for node in narrowed:
        for place, value in enumerate(node.inputs):
            if not _is_constant(value) and value.producer() not in narrowed:
                first = ir.node("Constant", [], {"value_ints": [0]})
                taken = ir.node("Gather", [value, first.outputs[0]], {"axis": 1})
                graph.insert_before(node, [first, taken])
                node.replace_input_with(place, taken.outputs[0])
        for value in node.outputs:
            value.shape = ir.Shape([value.shape[0], 1, value.shape[2]])
