"""From what `--model` names to a predictor."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..errors import SixvotesError
from .checkpoints import ONNX_FILES, SAMPLE_NOTICE, WEIGHTS, Models, find_members, read_config
from .ensemble import Ensemble
from .predictor import Predictor

logger = logging.getLogger(__name__)

BACKENDS = ("torch", *ONNX_FILES)


def load_predictor(
    model: Models, backend: str = "torch", device: str | None = None, revision: str | None = None
) -> Predictor:
    """`model` is a folder or a Hub id; several, or the folder of an ensemble, are averaged.

    `backend` is `torch`, `onnx` or `onnx-int8`. `revision` is a branch, tag or commit on the Hub.
    """
    return load_folders(find_for_backend(model, backend, revision), backend, device)


def find_for_backend(model: Models, backend: str, revision: str | None) -> list[Path]:
    if backend not in BACKENDS:
        raise SixvotesError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
    patterns = {"torch": WEIGHTS, "onnx": ("*.onnx*",), "onnx-int8": ("*int8.onnx*",)}
    return find_members(model, revision, patterns[backend])


def load_folders(folders: Sequence[Path], backend: str, device: str | None) -> Predictor:
    if any([read_config(folder).get("trained_on_sample") for folder in folders]):  # noqa: C419  (checks them all)
        logger.warning("This model was trained on %s.", SAMPLE_NOTICE)
    members = [load_member(folder, backend, device) for folder in folders]
    return members[0] if len(members) == 1 else Ensemble(members)


def load_member(folder: Path, backend: str, device: str | None) -> Predictor:
    # Imported late: each back end needs only its own libraries.
    if backend in ONNX_FILES:
        from .backends.onnx_backend import OnnxPredictor

        return OnnxPredictor(folder, backend, device)
    if not any(any(folder.glob(pattern)) for pattern in WEIGHTS):
        raise SixvotesError(
            f"{folder} could not be loaded: it has no .safetensors file. Its copy may be incomplete, "
            "or a sweep's --keep_weights deleted the weights."
        )
    if read_config(folder)["model_type"] == "sixvotes-classical":
        from .backends.classical_backend import ClassicalPredictor

        return ClassicalPredictor.from_folder(folder)

    from .backends.torch_backend import TorchPredictor

    return TorchPredictor.from_folder(folder, device)
