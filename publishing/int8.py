"""An ONNX graph in eight bits. Its scales are fixed here, so that a post's score does not depend on its batch."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import import_extra
from ..inference.backends.onnx_backend import STATIC_KEY, start_session

WEIGHT_STEPS = 63  # on each side of zero; without VNNI instructions, sums of full-range products overflow
MAX_NOISE = 0.07  # of rounding an input, against the spread of its values
SPARED = 1 / 64  # of the dimensions of a noisier input: those with its outliers, which stay in single precision


class Range(NamedTuple):
    step: float
    zero: int
    spared: Any  # dimensions


def _choose_range(lowest: Any, highest: Any, spread: float) -> Range:
    """Choose how to round an input, from the extremes of each of its dimensions."""
    is_noisy = (highest.max() - lowest.min()) / 255 / 12**0.5 > MAX_NOISE * spread
    widest = np.argsort(-np.maximum(highest, -lowest), kind="stable")
    spared, others = np.split(widest, [math.ceil(SPARED * len(widest)) if is_noisy else 0])
    low, high = lowest[others].min(initial=0), highest[others].max(initial=1e-12)
    return Range((high - low) / 255, round(-255 * low / (high - low)), np.sort(spared))


def _measure_ranges(source: Path, names: Sequence[str], posts: Iterable[Sequence[int]]) -> dict[str, Range]:
    """Measure the ranges of the named tensors, with one post at a time, so that no padding counts."""
    onnx = import_extra("onnx", "onnx")
    model, probe = onnx.load(source, load_external_data=False), source.with_name("probe.onnx")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, probe)
    session = start_session(probe)
    seen: dict[str, list[Any]] = {name: [] for name in names}
    for post in filter(None, posts):
        ids = np.array([post], dtype=np.int64)
        tensors = session.run(names, {"input_ids": ids, "attention_mask": np.ones_like(ids)})
        for name, tensor in zip(names, tensors, strict=True):
            rows = tensor.reshape(-1, tensor.shape[-1])
            seen[name].append((rows.min(axis=0), rows.max(axis=0), np.median(rows.std(axis=1))))
    del session
    probe.unlink()
    ranges = {}
    for name, each_post in seen.items():
        lowest, highest, spreads = zip(*each_post, strict=True)
        ranges[name] = _choose_range(np.min(lowest, axis=0), np.max(highest, axis=0), np.median(spreads))
    return ranges


def _rounded(matrix: Any, axis: int, steps: int) -> tuple[Any, Any]:
    """Round a matrix to whole numbers. Return these, and the scale of each column or row."""
    scale = np.maximum(np.abs(matrix).max(axis=axis, keepdims=True), 1e-12) / np.float32(steps)
    return np.round(matrix / scale).astype(np.int8), scale


class _GraphBuilder:
    """This collects new nodes and constants, in the order in which they are made."""

    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.rounded_inputs: dict[str, str] = {}  # attention's query, key and value share theirs

    def constant(self, values: Any) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values), f"int8/{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"int8/{kind}/{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, inputs, [output], **attributes))
        return output

    def product(self, node: Any, matrix: Any, bounds: Range) -> None:
        """Replace a MatMul with standard operators, which a runtime fuses into one product of integers."""
        vectors, spared, rest = node.input[0], bounds.spared, matrix.copy()
        rest[spared] = 0
        whole, scale = _rounded(rest, 0, WEIGHT_STEPS)
        grid = self.constant(np.float32(bounds.step)), self.constant(np.uint8(bounds.zero))
        if vectors not in self.rounded_inputs:
            self.rounded_inputs[vectors] = self.add("QuantizeLinear", vectors, *grid)
        rounded = self.add("DequantizeLinear", self.rounded_inputs[vectors], *grid)
        parts = whole, scale[0], np.zeros(scale.size, dtype=np.int8)
        weights = self.add("DequantizeLinear", *map(self.constant, parts), axis=1)
        product = self.add("MatMul", rounded, weights, output="" if spared.size else node.output[0])
        if spared.size:
            outliers = self.add("Gather", vectors, self.constant(spared), axis=-1)
            self.add("Add", product, self.add("MatMul", outliers, self.constant(matrix[spared])), output=node.output[0])

    def lookup(self, node: Any, table: Any) -> None:
        whole, scale = (self.add("Gather", self.constant(part), node.input[1]) for part in _rounded(table, 1, 127))
        self.add("Mul", self.add("Cast", whole, to=self.onnx.TensorProto.FLOAT), scale, output=node.output[0])


def quantize(source: Path, path: Path, posts: Iterable[Sequence[int]]) -> None:
    """Write an int8 copy of the graph `source` to `path`. `posts` are token ids like those that the graph will meet."""
    onnx, builder = import_extra("onnx", "onnx"), _GraphBuilder()
    model = onnx.load(source)
    graph = model.graph
    floats = [tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT]
    matrices = {tensor.name: tensor for tensor in floats if len(tensor.dims) == 2 and min(tensor.dims) > 2}

    def is_product(node: Any) -> bool:
        return bool(node.op_type == "MatMul" and node.input[1] in matrices)

    def is_lookup(node: Any) -> bool:
        return node.op_type == "Gather" and node.input[0] in matrices and not any(axis.i for axis in node.attribute)

    multiplied = dict.fromkeys(node.input[0] for node in graph.node if is_product(node))
    ranges = _measure_ranges(source, list(multiplied), posts)
    for node in graph.node:
        if is_product(node):
            builder.product(node, onnx.numpy_helper.to_array(matrices[node.input[1]]), ranges[node.input[0]])
        elif is_lookup(node):
            builder.lookup(node, onnx.numpy_helper.to_array(matrices[node.input[0]]))
        else:
            builder.nodes.append(node)
    replaced = matrices.keys() - {name for node in builder.nodes for name in node.input}
    constants = [tensor for tensor in graph.initializer if tensor.name not in replaced] + builder.constants
    graph.CopyFrom(onnx.helper.make_graph(builder.nodes, graph.name, graph.input, graph.output, constants))
    model.metadata_props.add(key=STATIC_KEY, value="true")
    is_large = source.with_name(f"{source.name}.data").exists()
    onnx.save(model, path, save_as_external_data=is_large, location=f"{path.name}.data")
