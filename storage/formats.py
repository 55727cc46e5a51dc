"""The ways to run a model, with an entry for each. One is imported only when it is used."""

from dataclasses import dataclass

SAFETENSORS = "*.safetensors"


@dataclass(frozen=True)
class Backend:
    load: str  # a function of a checkpoint's folder, the back end's name and a device, which returns a `Predictor`
    downloads: str = SAFETENSORS  # the files that it needs from the Hub, besides the settings and the tokenizer
    prefers_accelerator: bool = False
    scores_of: str = "torch"  # the back end whose scores it gives, and so whose thresholds fit it


@dataclass(frozen=True, kw_only=True)
class ExportedBackend(Backend):
    """This back end runs a graph that `export` has added to the checkpoint."""

    graph: str  # its file, in a folder of its own. Files whose names begin with this name belong to it.
    export: str  # a function of a checkpoint's folder, the back end's name and posts, which returns its check
    flag: str  # the flag of `export` that asks for it
    help: str


BACKENDS = {
    "torch": Backend("sixvotes.inference.backends.torch_backend:load", prefers_accelerator=True),
    "onnx": ExportedBackend(
        load="sixvotes.inference.backends.onnx_backend:load",
        downloads="*.onnx*",
        graph="onnx/model.onnx",
        export="sixvotes.publishing.onnx_graph:export",
        flag="--onnx",
        help="Add an ONNX graph, to --output_dir or else to the model.",
    ),
    "onnx-int8": ExportedBackend(
        load="sixvotes.inference.backends.onnx_backend:load",
        downloads="*int8.onnx*",
        scores_of="onnx-int8",
        graph="onnx/model_int8.onnx",
        export="sixvotes.publishing.onnx_graph:export",
        flag="--int8",
        help="Make that graph one with 8-bit weights.",
    ),
}
EXPORTED = {name: backend for name, backend in BACKENDS.items() if isinstance(backend, ExportedBackend)}
