"""The ways to run a model, with an entry for each. One is imported only when it is used."""

from dataclasses import dataclass

from ..checkpoints import WEIGHTS


@dataclass(frozen=True)
class Backend:
    load: str  # a function of a checkpoint's folder, the back end's name and a device, which returns a `Predictor`
    files: tuple[str, ...]  # what it needs from the Hub, besides the settings and the tokenizer
    prefers_accelerator: bool = False


BACKENDS = {
    "torch": Backend("sixvotes.inference.backends.torch_backend:load", WEIGHTS, prefers_accelerator=True),
    "onnx": Backend("sixvotes.inference.backends.onnx_backend:load", ("*.onnx*",)),
    "onnx-int8": Backend("sixvotes.inference.backends.onnx_backend:load", ("*int8.onnx*",)),
}
