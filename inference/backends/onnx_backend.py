"""Prediction with ONNX Runtime. Imports neither torch nor transformers."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...errors import SixvotesError, first_line
from ...extras import require
from ...machine import usable_cores
from ...metrics.decoding import Forecast
from ..answering import Forecasts, rules_from_config
from ..checkpoints import BASELINE_TYPES, ONNX_FILES, read_config, read_object
from ..predictor import Predictor
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch, Batcher

logger = logging.getLogger(__name__)


def _graph_file(folder: Path, backend: str) -> Path:
    """`onnx` takes the int8 graph where that is the only one."""
    for kind in dict.fromkeys([backend, "onnx-int8"]):
        if (folder / ONNX_FILES[kind]).is_file():
            if kind != backend:
                logger.info("Using the int8 graph, the only one in %s.", folder)
            return folder / ONNX_FILES[kind]
    flags = "--onnx --int8" if backend == "onnx-int8" else "--onnx"
    raise SixvotesError(f"{folder} has no {ONNX_FILES[backend]}. Make it with `sixvotes export --model ... {flags}`.")


def _provider(runtime: Any, device: str | None) -> Any:
    kind, _, index = (device or "cpu").partition(":")
    if kind == "cpu":
        return "CPUExecutionProvider"
    if kind != "cuda" or "CUDAExecutionProvider" not in runtime.get_available_providers():
        raise SixvotesError(f"ONNX Runtime cannot use the device {device!r}. For cuda, install onnxruntime-gpu.")
    return "CUDAExecutionProvider", {"device_id": index or "0"}


class OnnxPredictor(Predictor):
    def __init__(self, folder: Path, backend: str = "onnx", device: str | None = None) -> None:
        runtime, config = require("onnxruntime", "onnx"), read_config(folder)
        super().__init__(rules_from_config(config), config["decoding"])
        if config["model_type"] in BASELINE_TYPES:
            raise SixvotesError(f"{folder} is a baseline, which has no ONNX graph. Leave out --backend.")
        path, provider = _graph_file(folder, backend), _provider(runtime, device)
        on_cpu = provider == "CPUExecutionProvider"
        # A batch per core, as with torch, but here half the size is faster still.
        self.workers, self.budget = (usable_cores(), CPU_BATCH_TOKENS // 2) if on_cpu else (1, GPU_BATCH_TOKENS)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        try:
            self.session = runtime.InferenceSession(str(path), options, providers=[provider])
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            max_length = read_object(folder / "tokenizer_config.json")["model_max_length"]
        except Exception as error:  # neither library's errors share a base class
            raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}. Export it again.") from None
        self.batcher = Batcher(tokenizer, max_length, config["pad_token_id"])

    def truncated(self, texts: Sequence[str]) -> list[bool]:
        return self.batcher.truncated(texts)

    def _run(self, batch: Batch) -> Any:
        return self.session.run(None, {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask})

    def forecast(self, texts: Sequence[str]) -> Forecasts:
        batches = list(self.batcher.batches(texts, self.budget))
        with ThreadPoolExecutor(self.workers) as pool:
            results = list(pool.map(self._run, batches))
        order = np.argsort([row for batch in batches for row in batch.rows])
        outputs = {
            output.name: np.concatenate(parts)[order].astype(float).clip(0, 1)
            for output, parts in zip(self.session.get_outputs(), zip(*results, strict=True), strict=True)
        }
        forecasts = {}
        for name, rule in self.rules.items():
            shares, votes = outputs[f"{name}/scores"], outputs.get(f"{name}/votes")
            if not rule.task.multi_label:  # single precision leaves the sum a little off one
                shares = shares / shares.sum(axis=1, keepdims=True)
            forecasts[name] = Forecast(shares, votes, outputs.get(f"{name}/groups"))
        return forecasts
