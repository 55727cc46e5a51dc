"""Static int8 quantisation of an ONNX graph, which keeps the outliers among the activations in single precision.

Two kinds of node are replaced:

- A MatMul with a matrix of weights. The weights get a scale for each column. The input gets one fixed scale, measured
  on typical posts, so that a post's score does not depend on its batch.
- A Gather from a table of embeddings. The table gets a scale for each row.

An **outlier** is a dimension of a MatMul's input whose values are far larger than those of the rest. One scale for all
dimensions would then round the rest too coarsely, so the outliers are multiplied apart, unrounded.

ONNX Runtime's own quantiser is no faster, and changes more labels. With the default recipe's MiniLM on 600 EDOS posts,
this one changed 3 labels, `quantize_dynamic` 14 to 18, and `quantize_static` 18.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from ..inference.backends.onnx_backend import STATIC_INT8_KEY, start_session

Array = NDArray[Any]

# The largest integer that a weight is rounded to. On CPUs without VNNI instructions, a MatMul overflows with 127.
WEIGHT_STEPS = 63
EMBEDDING_STEPS = 127
MAX_NOISE = 0.07  # an input has outliers if the error of rounding it exceeds this share of its typical spread
OUTLIER_SHARE = 1 / 64  # this share of such an input's dimensions, those with the largest values, are its outliers


class InputGrid(NamedTuple):
    """How the input of a MatMul is rounded: to `round(value / scale) + zero_point`, between 0 and 255."""

    scale: float
    zero_point: int
    outliers: Array  # the numbers of the dimensions that are not rounded


def _choose_grid(lowest: Array, highest: Array, spread: float) -> InputGrid:
    """Choose an input's grid.

    Args:
        lowest: [dimensions], the least value of each on the typical posts.
        highest: [dimensions], the greatest.
        spread: The standard deviation within a typical token's vector.
    """
    rounding_noise = (highest.max() - lowest.min()) / 255 / 12**0.5  # the standard deviation of a uniform error
    outlier_count = math.ceil(OUTLIER_SHARE * len(lowest)) if rounding_noise > MAX_NOISE * spread else 0
    widest_first = np.argsort(-np.maximum(highest, -lowest), kind="stable")
    outliers, others = np.split(widest_first, [outlier_count])
    low = lowest[others].min(initial=0)  # the grid must hold zero, and must not be empty
    high = highest[others].max(initial=1e-12)
    return InputGrid((high - low) / 255, round(-255 * low / (high - low)), np.sort(outliers))


def _measure_grids(source: Path, names: Sequence[str], posts: Iterable[Sequence[int]]) -> dict[str, InputGrid]:
    """Choose a grid for each of the named tensors of the graph in `source`, from its values on the posts' token ids.

    A copy of the graph gives those tensors as outputs. It must lie beside `source`, to find any external weights. The
    posts run one at a time, so that no padding counts.
    """
    model = onnx.load(source, load_external_data=False)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    probe = source.with_name("probe.onnx")
    onnx.save(model, probe)
    session = start_session(probe)
    # For each tensor and post: the arguments of `_choose_grid`.
    statistics: dict[str, list[tuple[Array, Array, float]]] = {name: [] for name in names}
    for token_ids in filter(None, posts):  # an empty text may have no tokens at all
        input_ids = np.array([token_ids], dtype=np.int64)
        tensors = session.run(names, {"input_ids": input_ids, "attention_mask": np.ones_like(input_ids)})
        for name, tensor in zip(names, tensors, strict=True):
            vectors = tensor.reshape(-1, tensor.shape[-1])  # [tokens, dimensions]
            statistics[name].append((vectors.min(axis=0), vectors.max(axis=0), np.median(vectors.std(axis=1))))
    del session  # Windows cannot delete an open file
    probe.unlink()
    grids = {}
    for name, by_post in statistics.items():
        lowest, highest, spreads = zip(*by_post, strict=True)
        grids[name] = _choose_grid(np.min(lowest, axis=0), np.max(highest, axis=0), np.median(spreads))
    return grids


def _rounded(matrix: Array, axis: int, steps: int) -> tuple[Array, Array]:
    """Round a matrix to integers from -`steps` to `steps`, and return those with the scales that restore it.

    The scales are [1, columns] for axis 0, and [rows, 1] for axis 1.
    """
    scales = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True), 1e-12) / np.float32(steps)
    return np.round(matrix / scales).astype(np.int8), scales


class _GraphBuilder:
    """Collects the new graph's nodes in order, and its new constants. Tensors are passed by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        # Each input is quantised once, though several MatMuls may read it, as attention's query, key and value do.
        self.quantized_inputs: dict[str, str] = {}

    def constant(self, values: Any) -> str:
        """Add a constant, and return its name."""
        name = f"int8/{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Append a node, and return the name of its output. That is a new name, unless `output` gives one."""
        output = output or f"int8/{operator}/{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(operator, inputs, [output], **attributes))
        return output

    def matmul(self, node: onnx.NodeProto, weights: Array, grid: InputGrid) -> None:
        """Replace `vectors @ weights`, where `weights` is [dimensions, outputs].

        The new nodes quantise and dequantise both factors, which ONNX Runtime fuses into one product of integers.
        """
        vectors = node.input[0]
        scale = self.constant(np.float32(grid.scale))
        zero_point = self.constant(np.uint8(grid.zero_point))
        if vectors not in self.quantized_inputs:
            self.quantized_inputs[vectors] = self.add("QuantizeLinear", vectors, scale, zero_point)
        rounded_vectors = self.add("DequantizeLinear", self.quantized_inputs[vectors], scale, zero_point)

        without_outliers = weights.copy()
        without_outliers[grid.outliers] = 0
        integers, scales = _rounded(without_outliers, 0, WEIGHT_STEPS)
        zero_points = np.zeros(scales.size, dtype=np.int8)
        rounded_weights = self.add("DequantizeLinear", *map(self.constant, (integers, scales[0], zero_points)), axis=1)

        if not grid.outliers.size:
            self.add("MatMul", rounded_vectors, rounded_weights, output=node.output[0])
            return
        product = self.add("MatMul", rounded_vectors, rounded_weights)
        outlier_values = self.add("Gather", vectors, self.constant(grid.outliers), axis=-1)
        outlier_product = self.add("MatMul", outlier_values, self.constant(weights[grid.outliers]))
        self.add("Add", product, outlier_product, output=node.output[0])

    def embedding(self, node: onnx.NodeProto, table: Array) -> None:
        """Replace `table[ids]`, where `table` is [tokens, dimensions]."""
        ids = node.input[1]
        integers, scales = _rounded(table, 1, EMBEDDING_STEPS)
        rows = self.add("Gather", self.constant(integers), ids)
        row_scales = self.add("Gather", self.constant(scales), ids)
        self.add("Mul", self.add("Cast", rows, to=onnx.TensorProto.FLOAT), row_scales, output=node.output[0])


def _is_matrix(tensor: onnx.TensorProto) -> bool:
    """Tell whether a constant holds weights that are worth rounding."""
    return bool(tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) == 2 and min(tensor.dims) > 2)


def _takes_rows(node: onnx.NodeProto) -> bool:
    """Tell whether a node looks up rows. A Gather's only attribute is its axis, which is 0 if it is absent."""
    return bool(node.op_type == "Gather" and all(axis.i == 0 for axis in node.attribute))


def quantize(source: Path, path: Path, posts: Iterable[Sequence[int]]) -> None:
    """Write an int8 copy of the graph `source` to `path`. `posts` are token ids like those that the graph will meet."""
    model = onnx.load(source)
    graph = model.graph
    matrices = {tensor.name: tensor for tensor in graph.initializer if _is_matrix(tensor)}
    # By the name of their output, the MatMuls with weights. Those of two activations, as in attention, stay.
    matmuls = {node.output[0]: node for node in graph.node if node.op_type == "MatMul" and node.input[1] in matrices}
    matmul_inputs = dict.fromkeys(node.input[0] for node in matmuls.values())
    grids = _measure_grids(source, list(matmul_inputs), posts)

    builder = _GraphBuilder()
    for node in graph.node:
        if node.output[0] in matmuls:
            builder.matmul(node, onnx.numpy_helper.to_array(matrices[node.input[1]]), grids[node.input[0]])
        elif _takes_rows(node) and node.input[0] in matrices:
            builder.embedding(node, onnx.numpy_helper.to_array(matrices[node.input[0]]))
        else:
            builder.nodes.append(node)
    _replace_nodes(graph, builder, replaceable=set(matrices))
    model.metadata_props.add(key=STATIC_INT8_KEY, value="true")
    has_external_weights = source.with_name(f"{source.name}.data").exists()
    onnx.save(model, path, save_as_external_data=has_external_weights, location=f"{path.name}.data")


def _replace_nodes(graph: onnx.GraphProto, builder: _GraphBuilder, replaceable: set[str]) -> None:
    """Give the graph the builder's nodes and constants, and drop the `replaceable` constants that no node reads now."""
    unread = replaceable.difference(*(node.input for node in builder.nodes))
    constants = [tensor for tensor in graph.initializer if tensor.name not in unread] + builder.constants
    graph.CopyFrom(onnx.helper.make_graph(builder.nodes, graph.name, graph.input, graph.output, constants))
