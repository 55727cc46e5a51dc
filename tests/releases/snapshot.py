"""A folder of models and data as JSON, and the public surface as JSON. No weights are kept: a formula gives them."""

import contextlib
import inspect
import io
import json
import re

import numpy as np
import onnx
from safetensors.numpy import load_file, save_file

import sixvotes
from sixvotes.commands.main import COMMANDS, main

METHODS = {
    "Corpus": ("only_split", "take", "to_dataset"),
    "Predictor": ("forecast", "predict", "stream", "truncated"),
    "SixvotesModel": ("forward",),
}


def formula(shape, index):
    return np.sin(index + np.arange(np.prod(shape, dtype=int)) ** 2.0).reshape(shape)


def freeze(path):
    if path.suffix == ".safetensors":
        return {
            name: [str(array.dtype), array.shape, None if array.dtype.kind == "f" else array.ravel().tolist()]
            for name, array in sorted(load_file(path).items())
        }
    if path.suffix == ".onnx":
        model = onnx.load(path)
        del model.graph.value_info[:], model.metadata_props[:]  # the latter names weights that are not kept
        for tensor in model.graph.initializer:
            if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > 1:
                tensor.ClearField("raw_data")
        return onnx.serialization.registry.get("textproto").serialize_proto(model).decode()
    return path.read_text(encoding="utf-8")


def thaw(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        positive = "idf" in content  # a forest stores shares
        arrays = {}
        for index, (name, (kind, shape, values)) in enumerate(content.items()):
            filled = formula(shape, index) if values is None else np.reshape(values, shape)
            arrays[name] = (np.abs(filled) if positive and values is None else filled).astype(kind)
        save_file(arrays, path, {"format": "pt"})
    elif path.suffix == ".onnx":
        model = onnx.load_model_from_string(content.encode(), "textproto")
        for index, tensor in enumerate(model.graph.initializer):
            if tensor.data_type == onnx.TensorProto.FLOAT and not tensor.raw_data:
                tensor.raw_data = np.abs(formula(tuple(tensor.dims), index) / 4).astype(np.float32).tobytes()
        onnx.save(model, path)
    else:
        path.write_text(content, encoding="utf-8")


def printed(command):
    """What a command prints: its lines of JSON, or else its text."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        assert main(command.split()) == 0, command
    try:
        return json.loads("[" + re.sub(r"}\n{", "},{", out.getvalue()) + "]")
    except ValueError:
        return out.getvalue()


def _parameters(function):
    return [
        [own.name, own.kind.name, None if own.default is own.empty else repr(own.default)]
        for own in inspect.signature(function).parameters.values()
        if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)
    ]


def surface():
    """Each public name's parameters, and each command's flags and choices."""
    public = {name: getattr(sixvotes, name) for name in sixvotes.__all__}
    public["SixvotesError"] = lambda: None  # a built-in constructor has no signature
    public |= {f"{owner}.{name}": getattr(public[owner], name) for owner, names in METHODS.items() for name in names}
    flags = {}
    for command in COMMANDS:
        text = printed(f"{command} --help{'_all' * (command == 'train')}")
        # From Python 3.13 on, the choices follow only a flag's last spelling.
        listed = re.findall(r"(?:^  |, )(--\w+)(?=(?:, --[\w-]+)*(?: \{(\S+)\})?)", text, re.M)
        flags[command] = sorted({f"{flag} {one}".strip() for flag, choices in listed for one in choices.split(",")})
    return {"names": {name: _parameters(own) for name, own in public.items()}, "flags": flags}
