"""What all exported back ends share. Imports neither torch nor transformers."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...data_prep.posts import Posts
from ...errors import SixvotesError, first_line
from ...metrics.scheme import join_rows
from ...storage.checkpoints import read_config, read_kind, read_object
from ...storage.formats import EXPORTED, SAFETENSORS
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..predictor import Predictor, in_chunks
from .batching import CPU_BATCH_TOKENS, Batch, Batcher

WEIGHTS_KEY = "sixvotes_weights"  # in a graph's metadata, the `weights_digest` of the checkpoint that it was made from


def weights_digest(folder: Path) -> str:
    """Hash the start of every tensor, which is quick and changes with any training. Without weights, return ""."""
    digests = []
    for path in sorted(folder.glob(SAFETENSORS)):
        digest = hashlib.sha256()
        with path.open("rb") as file:
            start = 8 + int.from_bytes(file.read(8), "little")
            tensors = json.loads(file.read(min(start, path.stat().st_size) - 8))
            for _, entry in sorted(tensors.items()):
                if "data_offsets" in entry:
                    first, end = entry["data_offsets"]
                    file.seek(start + first)
                    digest.update(file.read(min(end - first, 4096)))
        digests.append(digest.hexdigest()[:16])
    return "".join(digests)


def find_graph(folder: Path, backend: str) -> Path:
    graph, flag = EXPORTED[backend].graph, EXPORTED[backend].flag
    if read_kind(folder).is_baseline:
        raise SixvotesError(f"{folder} is a baseline, which has no graph. Leave out --backend.")
    if not (folder / graph).is_file():
        raise SixvotesError(f"{folder} has no {graph}. Make it with `sixvotes export --model ... {flag}`.")
    return folder / graph


class GraphPredictor(Predictor):
    """An exported back end supplies `open` and `run`. `open` may change the three settings below."""

    workers = 1  # batches that run at once
    budget = CPU_BATCH_TOKENS
    pads = True

    def __init__(self, folder: Path, graph: Path, device: str | None = None) -> None:
        config = read_config(folder)
        super().__init__(rules_from_config(config), config["decoding"], config.get("context_columns", ()))
        self.text_column = config.get("text_column")
        self._source = folder.absolute(), graph.absolute(), device
        try:
            made_from = self.open(graph, device).get(WEIGHTS_KEY)
            if made_from and weights_digest(folder) not in ("", made_from):
                raise ValueError("its graph was made from other weights than it holds now")
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            max_length = read_object(folder / "tokenizer_config.json")["model_max_length"]
        except SixvotesError:
            raise
        except Exception as error:  # neither a runtime's errors nor the tokenizer's share a base class
            raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}. Export it again.") from None
        self.batcher = Batcher.of(config, tokenizer, max_length, config["pad_token_id"], self.pads)

    @abstractmethod
    def open(self, graph: Path, device: str | None) -> Mapping[str, str]:
        """Load the graph, and return its metadata."""

    @abstractmethod
    def run(self, batch: Batch) -> Mapping[str, Any]:
        """Return the graph's outputs by name, such as `TASK/scores`."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A loaded graph cannot be pickled, so the copy opens the same files. Workers need a shared disk."""
        return type(self), self._source

    def unread(self, texts: Posts) -> list[list[str]]:
        return self.batcher.unread(texts)

    def forecast(self, texts: Posts) -> Forecasts:
        by_chunk = [self._forecast_chunk(chunk) for chunk in in_chunks(texts)]
        return {name: join_rows([forecasts[name] for forecasts in by_chunk]) for name in self.rules}

    def _forecast_chunk(self, texts: Posts) -> Forecasts:
        segments = self.batcher.segments(texts)
        batches, rows = self.batcher.distinct_batches(segments.posts, self.budget)
        with ThreadPoolExecutor(self.workers) as pool:
            results = list(pool.map(self.run, batches))
        order = np.argsort([row for batch in batches for row in batch.rows])[rows]
        outputs = {}
        for name in results[0]:
            outputs[name] = np.concatenate([result[name] for result in results])[order].astype(float).clip(0, 1)
        for name, rule in self.rules.items():
            if not rule.task.multi_label:  # single precision leaves the sum a little off one
                outputs[f"{name}/scores"] /= outputs[f"{name}/scores"].sum(axis=1, keepdims=True)
        return segments.combine(forecasts_from(outputs, self.rules, segments.posts), self.rules)
