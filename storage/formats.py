"""The back ends that can run a checkpoint, and the files that each of them reads."""

from dataclasses import dataclass

SAFETENSORS = "*.safetensors"
# The ONNX graph that `export` adds to a checkpoint for each back end. A large one has its weights in `NAME.data`.
GRAPHS = {"onnx": "onnx/model.onnx", "onnx-int8": "onnx/model_int8.onnx"}


@dataclass(frozen=True)
class Backend:
    # Names `load(folder, backend, device) -> Predictor`. It is imported on first use, so that ONNX needs no torch.
    load: str
    downloads: str  # a pattern for the files that it needs from the Hub, besides the settings and the tokenizer
    scores_of: str = "torch"  # the back end whose scores it gives, and so whose thresholds fit it


BACKENDS = {
    "torch": Backend("sixvotes.inference.backends.torch_backend:load", SAFETENSORS),
    "onnx": Backend("sixvotes.inference.backends.onnx_backend:load", "*.onnx*"),
    "onnx-int8": Backend("sixvotes.inference.backends.onnx_backend:load", "*int8.onnx*", scores_of="onnx-int8"),
}
