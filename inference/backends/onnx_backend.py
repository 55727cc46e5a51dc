"""Prediction with ONNX Runtime, from a graph that `export` has added to a checkpoint. It must import no torch.

`publishing/onnx_graph.py` writes the graph, with the calibration in it. The graph reads one segment in each row, so
long posts are split before it, by `batching.py`, and merged after it, by `segments.py`.
"""

import hashlib
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...data_prep.posts import Posts
from ...errors import SixvotesError, first_line, import_extra
from ...machine import environment, usable_cores
from ...metrics.scheme import Floats, join_rows
from ...storage.checkpoints import read_config, read_kind, read_object
from ...storage.formats import GRAPHS, SAFETENSORS
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..predictor import Predictor, in_chunks
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batcher

logger = logging.getLogger(__name__)

# The keys of a graph's metadata:
WEIGHTS_KEY = "sixvotes_weights"  # the `weights_digest` of the checkpoint that the graph was made from
STATIC_INT8_KEY = "sixvotes_static_int8"  # present if its activations are rounded with fixed scales

Session = Any  # an onnxruntime.InferenceSession. That library is an extra, and has no type annotations.


def load(folder: Path, backend: str, device: str | None) -> "OnnxPredictor":
    """Open a checkpoint's graph for `onnx` or `onnx-int8`. `onnx` takes the int8 graph if the folder has no other."""
    if read_kind(folder).is_baseline:
        raise SixvotesError(f"{folder} is a baseline, which has no graph. Leave out --backend.")
    graph = folder / GRAPHS[backend]
    if not graph.is_file():
        graph = folder / GRAPHS["onnx-int8"]
        if not graph.is_file():
            flag = "--int8" if backend == "onnx-int8" else "--onnx"
            raise SixvotesError(
                f"{folder} has no {GRAPHS[backend]}. Make it with `sixvotes export --model ... {flag}`."
            )
        logger.info("Using the int8 graph, the only one in %s.", folder)
    return OnnxPredictor(folder, graph, device)


def weights_digest(folder: Path) -> str:
    """Hash the start of every tensor, which is quick and changes with any training. Without weights, return "".

    Exported graphs store this hash, so computing it in another way would make them all be refused.
    """
    digests = []
    for path in sorted(folder.glob(SAFETENSORS)):
        digest = hashlib.sha256()
        with path.open("rb") as file:
            # The file holds eight bytes with the header's size, the header as JSON, and then the tensors' bytes.
            data_start = 8 + int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(data_start, path.stat().st_size) - 8))
            header.pop("__metadata__", None)
            for name in sorted(header):
                start, end = header[name]["data_offsets"]
                file.seek(data_start + start)
                digest.update(file.read(min(end - start, 4096)))
        digests.append(digest.hexdigest()[:16])
    return "".join(digests)


def onnx_runtime() -> Any:
    """Import onnxruntime, with its telemetry switched off."""
    with environment(ORT_DISABLE_TELEMETRY="1"):  # read once, at its start
        runtime = import_extra("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
    return runtime


def start_session(graph: Path, device: str | None = None) -> Session:
    """Load a graph on `cpu`, `cuda` or `cuda:N`. The session runs each batch on one thread."""
    runtime = onnx_runtime()
    device_type, _, device_index = (device or "cpu").partition(":")
    provider = "CUDAExecutionProvider" if device_type == "cuda" else "CPUExecutionProvider"
    if device_type not in ("cpu", "cuda") or provider not in runtime.get_available_providers():
        raise SixvotesError(f"ONNX Runtime cannot use the device {device!r}. For cuda, install onnxruntime-gpu.")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # only errors
    options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
    # A large graph has its weights in a second file. In the Hub's cache both files are links into different folders,
    # and the runtime refuses to follow them.
    weights_file = graph.with_name(f"{graph.name}.data")
    weights = None
    if weights_file.is_symlink():
        weights = np.memmap(weights_file, mode="r")
        options.add_external_initializers_from_files_in_memory([weights_file.name], [weights], [weights.size])
    provider_options = {"device_id": device_index or "0"} if device_type == "cuda" else {}
    session = runtime.InferenceSession(str(graph), options, providers=[(provider, provider_options)])
    session.mapped_weights = weights  # they must live as long as the session
    # A provider is listed as available even if its libraries do not load, and the session then takes the CPU.
    if provider not in session.get_providers():
        raise SixvotesError(
            f"ONNX Runtime could not start on {device}. Install the CUDA and cuDNN libraries that onnxruntime-gpu "
            "needs, or pass --device cpu."
        )
    return session


class OnnxPredictor(Predictor):
    """Runs a graph from `input_ids` and `attention_mask` to the calibrated outputs that `forecasts_from` takes.

    Args:
        folder: The checkpoint, for its config and tokenizer. It need not hold any weights.
        graph: The `.onnx` file.
        device: As for `start_session`.
    """

    def __init__(self, folder: Path, graph: Path, device: str | None = None) -> None:
        config = read_config(folder)
        super().__init__(rules_from_config(config), config["decoding"], config.get("context_columns", ()))
        self.text_column = config.get("text_column")
        self._arguments = (folder.absolute(), graph.absolute(), device)
        try:
            self.session = start_session(graph, device)
            metadata = self.session.get_modelmeta().custom_metadata_map
            # There is nothing to compare if the graph has no digest, or if the folder holds only the graph.
            if metadata.get(WEIGHTS_KEY) and weights_digest(folder) not in ("", metadata[WEIGHTS_KEY]):
                raise ValueError("its graph was made from other weights than it holds now")
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            max_length = read_object(folder / "tokenizer_config.json")["model_max_length"]
        except SixvotesError:
            raise
        except Exception as error:  # neither the runtime's errors nor the tokenizer's share a base class
            raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}. Export it again.") from None

        # On a CPU, each core runs batches of its own. They are fastest at half the size that suits torch.
        is_on_cpu = self.session.get_providers() == ["CPUExecutionProvider"]
        self.workers = usable_cores() if is_on_cpu else 1
        self.budget = CPU_BATCH_TOKENS // 2 if is_on_cpu else GPU_BATCH_TOKENS
        # Padding changes the last bit of a sum, and rounding to eight bits can blow that up. A post's score would then
        # depend on the other posts in its batch, so such a graph gets batches without padding.
        pads = not (is_on_cpu and STATIC_INT8_KEY in metadata)
        self.batcher = Batcher.of(config, tokenizer, max_length, config["pad_token_id"], pads)

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot be pickled, so the copy opens the same files. Workers therefore need a shared disk."""
        return type(self), self._arguments

    def unread(self, texts: Posts) -> list[list[str]]:
        return self.batcher.unread(texts)

    def forecast(self, texts: Posts) -> Forecasts:
        by_chunk = [self._forecast_chunk(chunk) for chunk in in_chunks(texts)]
        joined = {}
        for task in self.rules:
            joined[task] = join_rows([forecasts[task] for forecasts in by_chunk])
        return joined

    def _forecast_chunk(self, posts: Posts) -> Forecasts:
        segments = self.batcher.segments(posts)
        outputs = self._run(segments.posts)
        for task, rule in self.rules.items():
            if not rule.task.multi_label:  # single precision leaves the sum a little off one
                outputs[f"{task}/scores"] /= outputs[f"{task}/scores"].sum(axis=1, keepdims=True)
        return segments.combine(forecasts_from(outputs, self.rules, segments.posts), self.rules)

    def _run(self, segments: Posts) -> dict[str, Floats]:
        """Return each of the graph's outputs, such as `TASK/scores`, as [segments, columns] in the segments' order."""
        batches, row_numbers = self.batcher.distinct_batches(segments, self.budget)
        names = [output.name for output in self.session.get_outputs()]
        with ThreadPoolExecutor(self.workers) as pool:
            by_batch = list(pool.map(lambda batch: self.session.run(names, batch.inputs), batches))
        # For each segment, the place of its row among the rows of all batches.
        order = np.argsort(np.concatenate([batch.rows for batch in batches]))[row_numbers]
        outputs = {}
        for name, blocks in zip(names, zip(*by_batch, strict=True), strict=True):
            outputs[name] = np.concatenate(blocks)[order].astype(float).clip(0, 1)
        return outputs
