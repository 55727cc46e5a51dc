"""With a pooling that reads only the first token, most of the last layer's work on the other tokens can go."""

from typing import Any

from ..errors import import_extra

_TOKEN_BY_TOKEN = {"Add", "Div", "Erf", "Gelu", "LayerNormalization", "MatMul", "Mul", "Relu", "Split"}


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


def skip_unread_tokens(graph: Any) -> None:
    """Narrow steps to the first token, back from the pooling, as long as no other token's result is read."""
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
