"""Prediction with ONNX Runtime. Imports neither torch nor transformers."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import SixvotesError, import_extra
from ...machine import environment, usable_cores
from ...storage.formats import EXPORTED
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch
from .graphs import GraphPredictor, find_graph

logger = logging.getLogger(__name__)

STATIC_KEY = "sixvotes_static_int8"  # in a graph's metadata


def load(folder: Path, backend: str, device: str | None) -> "OnnxPredictor":
    """Open a checkpoint's graph. The back end `onnx` takes the int8 graph if the folder has no other."""
    if not (folder / EXPORTED[backend].graph).is_file() and (folder / EXPORTED["onnx-int8"].graph).is_file():
        logger.info("Using the int8 graph, the only one in %s.", folder)
        backend = "onnx-int8"
    return OnnxPredictor(folder, find_graph(folder, backend), device)


def onnx_runtime() -> Any:
    with environment(ORT_DISABLE_TELEMETRY="1"):  # read once, at its start
        runtime = import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
    return runtime


def start_session(graph: Path, device: str | None = None) -> Any:
    """Return a session that runs each batch on one thread."""
    runtime = onnx_runtime()
    kind, _, index = (device or "cpu").partition(":")
    provider = "CUDAExecutionProvider" if kind == "cuda" else "CPUExecutionProvider"
    if kind not in ("cpu", "cuda") or provider not in runtime.get_available_providers():
        raise SixvotesError(f"ONNX Runtime cannot use the device {device!r}. For cuda, install onnxruntime-gpu.")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
    # In the Hub's cache both files are links into different folders, and the runtime refuses to follow them.
    data_file, weights = graph.with_name(f"{graph.name}.data"), None
    if data_file.is_symlink():
        weights = np.memmap(data_file, mode="r")
        options.add_external_initializers_from_files_in_memory([data_file.name], [weights], [weights.size])
    settings = {"device_id": index or "0"} if kind == "cuda" else {}
    session = runtime.InferenceSession(str(graph), options, providers=[(provider, settings)])
    session.mapped_weights = weights  # they must live as long as the session
    # A provider is listed as available even if its libraries do not load, and the session then takes the CPU.
    if provider not in session.get_providers():
        raise SixvotesError(
            f"ONNX Runtime could not start on {device}. Install the CUDA and cuDNN libraries that onnxruntime-gpu "
            "needs, or pass --device cpu."
        )
    return session


class OnnxPredictor(GraphPredictor):
    budget = GPU_BATCH_TOKENS

    def open(self, graph: Path, device: str | None) -> Mapping[str, str]:
        self.session = start_session(graph, device)
        self.outputs = [output.name for output in self.session.get_outputs()]
        metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map
        if self.session.get_providers() == ["CPUExecutionProvider"]:
            # A batch per core, as with torch, but here half the size is faster still.
            self.workers, self.budget = usable_cores(), CPU_BATCH_TOKENS // 2
            # Padding changes the last bit of a sum, and rounding to eight bits can blow that up.
            self.pads = STATIC_KEY not in metadata
        return metadata

    def run(self, batch: Batch) -> Mapping[str, Any]:
        return dict(zip(self.outputs, self.session.run(self.outputs, batch.inputs), strict=True))
