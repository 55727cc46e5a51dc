"""Prediction with ONNX Runtime. Imports neither torch nor transformers."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...data_prep.posts import Posts
from ...errors import SixvotesError, first_line, import_extra
from ...machine import environment, usable_cores
from ...metrics.scheme import join_rows
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..checkpoints import ONNX_FILES, read_config, read_kind, read_object, weights_digest
from ..predictor import Predictor, in_chunks
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch, Batcher

logger = logging.getLogger(__name__)

WEIGHTS_KEY = "sixvotes_weights"  # in a graph's metadata
STATIC_KEY = "sixvotes_static_int8"


def load(folder: Path, backend: str, device: str | None) -> "OnnxPredictor":
    """Open a checkpoint's graph. The back end `onnx` takes the int8 graph if the folder has no other."""
    if read_kind(folder).is_baseline:
        raise SixvotesError(f"{folder} is a baseline, which has no ONNX graph. Leave out --backend.")
    for kind in dict.fromkeys([backend, "onnx-int8"]):
        if (folder / ONNX_FILES[kind]).is_file():
            if kind != backend:
                logger.info("Using the int8 graph, the only one in %s.", folder)
            return OnnxPredictor(folder, folder / ONNX_FILES[kind], device)
    flags = "--onnx --int8" if backend == "onnx-int8" else "--onnx"
    raise SixvotesError(f"{folder} has no {ONNX_FILES[backend]}. Make it with `sixvotes export --model ... {flags}`.")


def onnx_runtime() -> Any:
    with environment(ORT_DISABLE_TELEMETRY="1"):  # read once, at its start
        runtime = import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
    return runtime


def _provider(runtime: Any, device: str | None) -> Any:
    kind, _, index = (device or "cpu").partition(":")
    if kind == "cpu":
        return "CPUExecutionProvider"
    if kind != "cuda" or "CUDAExecutionProvider" not in runtime.get_available_providers():
        raise SixvotesError(f"ONNX Runtime cannot use the device {device!r}. For cuda, install onnxruntime-gpu.")
    return "CUDAExecutionProvider", {"device_id": index or "0"}


class OnnxPredictor(Predictor):
    def __init__(self, folder: Path, path: Path, device: str | None = None) -> None:
        runtime, config = onnx_runtime(), read_config(folder)
        super().__init__(rules_from_config(config), config["decoding"], config.get("context_columns", ()))
        self.text_column = config.get("text_column")
        self._source = folder.absolute(), path.absolute(), device
        provider = _provider(runtime, device)
        on_cpu = provider == "CPUExecutionProvider"
        # A batch per core, as with torch, but here half the size is faster still.
        self.workers, self.budget = (usable_cores(), CPU_BATCH_TOKENS // 2) if on_cpu else (1, GPU_BATCH_TOKENS)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        try:
            # In the Hub's cache both files are links into different folders, and the runtime refuses to follow them.
            if (weights := path.with_name(f"{path.name}.data")).is_symlink():
                self._weights = np.memmap(weights, mode="r")
                options.add_external_initializers_from_files_in_memory(
                    [weights.name], [self._weights], [self._weights.size]
                )
            self.session = runtime.InferenceSession(str(path), options, providers=[provider])
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            max_length = read_object(folder / "tokenizer_config.json")["model_max_length"]
            metadata = self.session.get_modelmeta().custom_metadata_map
            if (made_from := metadata.get(WEIGHTS_KEY)) and weights_digest(folder) not in ("", made_from):
                raise ValueError("its graph was made from other weights than it holds now")
        except Exception as error:  # neither library's errors share a base class
            raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}. Export it again.") from None
        # A provider is listed as available even if its libraries do not load, and the session then takes the CPU.
        if not on_cpu and provider[0] not in self.session.get_providers():
            raise SixvotesError(
                f"ONNX Runtime could not start on {device}. Install the CUDA and cuDNN libraries that onnxruntime-gpu "
                "needs, or pass --device cpu."
            )
        # Padding changes the last bit of a sum, and rounding to eight bits can blow that up.
        pads = not (on_cpu and STATIC_KEY in metadata)
        self.batcher = Batcher.of(config, tokenizer, max_length, config["pad_token_id"], pads)

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, so the copy opens the same files."""
        return OnnxPredictor, self._source

    def truncated(self, texts: Posts) -> list[bool]:
        return self.batcher.truncated(texts)

    def _run(self, batch: Batch) -> Any:
        return self.session.run(None, {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask})

    def forecast(self, texts: Posts) -> Forecasts:
        by_chunk = [self._forecast_chunk(chunk) for chunk in in_chunks(texts)]
        return {name: join_rows([forecasts[name] for forecasts in by_chunk]) for name in self.rules}

    def _forecast_chunk(self, texts: Posts) -> Forecasts:
        windows = self.batcher.windows(texts)
        batches, rows = self.batcher.distinct_batches(windows.posts, self.budget)
        with ThreadPoolExecutor(self.workers) as pool:
            results = list(pool.map(self._run, batches))
        order = np.argsort([row for batch in batches for row in batch.rows])[rows]
        outputs = {
            output.name: np.concatenate(parts)[order].astype(float).clip(0, 1)
            for output, parts in zip(self.session.get_outputs(), zip(*results, strict=True), strict=True)
        }
        for name, rule in self.rules.items():
            if not rule.task.multi_label:  # single precision leaves the sum a little off one
                outputs[f"{name}/scores"] /= outputs[f"{name}/scores"].sum(axis=1, keepdims=True)
        return windows.combine(forecasts_from(outputs, self.rules, windows.posts), self.rules)
