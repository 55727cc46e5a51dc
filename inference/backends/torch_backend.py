"""Prediction with a torch model."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from ...data_prep.posts import Posts
from ...errors import SixvotesError, first_line
from ...files import write_json
from ...modeling.older_transformers import for_older_versions
from ...modeling.tokenization_sixvotes import SixvotesTokenizer
from ..checkpoints import WEIGHTS, read_kind, read_object
from ..kinds import MODEL_KINDS
from ..windows import Windows
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch, Batcher
from .devices import dtype_for, require_kernels
from .head_predictor import HeadPredictor


@contextmanager
def silencing_transformers() -> Iterator[None]:
    """Stop transformers from drawing a progress bar, and from listing an unused pretraining head in warnings."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(lambda bar, given, named: bar(*given, **named | {"disable": True}))
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def batcher_of(model: Any, tokenizer: SixvotesTokenizer) -> Batcher:
    return Batcher.of(
        vars(model.config), tokenizer.backend_tokenizer, tokenizer.model_max_length, tokenizer.pad_token_id
    )


class TorchPredictor(HeadPredictor):
    def __init__(self, model: Any, tokenizer: SixvotesTokenizer) -> None:
        super().__init__(model.eval())
        self.tokenizer, self.batcher = tokenizer, batcher_of(model, tokenizer)

    @property
    def budget(self) -> int:
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else GPU_BATCH_TOKENS

    def tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        arrays = {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask}
        return {name: torch.from_numpy(array).to(self.model.device) for name, array in arrays.items()}

    def truncated(self, texts: Posts) -> list[bool]:
        return self.batcher.truncated(texts)

    def windows(self, texts: Posts) -> Windows:
        return self.batcher.windows(texts)

    def head_logits(self, texts: Posts) -> torch.Tensor:
        batches, rows = self.batcher.distinct_batches(texts, self.budget)
        logits = torch.zeros(len(texts), self.config.width)
        # The caller's autocast would not reach other threads.
        cpu_autocast: Any = {"dtype": torch.get_autocast_dtype("cpu"), "enabled": torch.is_autocast_enabled("cpu")}

        @torch.no_grad()
        def run(batch: Batch) -> None:
            with torch.autocast("cpu", **cpu_autocast):
                logits[batch.rows] = self.model(**self.tensors(batch)).head_logits.cpu()

        cores = torch.get_num_threads()
        if self.model.device.type != "cpu" or not 1 < cores <= len(batches) // 2:
            for batch in batches:
                run(batch)
            return logits[rows]
        # A batch per core is faster than all cores on one batch: no core waits for another.
        try:
            with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                list(pool.map(run, batches))
        finally:
            torch.set_num_threads(cores)
        return logits[rows]

    @silencing_transformers()
    def save(self, folder: Path) -> None:
        super().save(folder)
        if MODEL_KINDS[self.config.model_type].has_code:
            self.tokenizer.save_pretrained(folder)
            return
        self.tokenizer.bare().save_pretrained(folder)
        stored = {folder / name: read_object(folder / name) for name in ("config.json", "tokenizer_config.json")}
        for_older_versions(*stored.values())
        for path, content in stored.items():
            write_json(path, content)


@silencing_transformers()
def load(folder: Path, backend: str = "torch", device: str | None = None, dtype: Any = None) -> Any:
    """Load a checkpoint with the installed classes, so that none of the checkpoint's code runs."""
    kind = read_kind(folder)
    with _explaining_device_errors(device):
        target = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        require_kernels(target)
    try:
        if not any(folder.glob(WEIGHTS[0])):
            raise ValueError(
                "it has no .safetensors file. The copy is incomplete, or a sweep's --keep_weights deleted it"
            )
        if not kind.is_network:
            return HeadPredictor(getattr(kind.model, kind.loader)(folder))
        if missing := [name for name in ("tokenizer.json", "tokenizer_config.json") if not (folder / name).is_file()]:
            raise ValueError(f"it has no {missing[0]}. Copy that from the model that it came from")
        dtype = dtype or dtype_for(target, folder)
        options = {"use_safetensors": True, "output_loading_info": True, "dtype": dtype}
        model, report = getattr(kind.model, kind.loader)(folder, **options)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {sorted(report['missing_keys'])[0]}")
        tokenizer = SixvotesTokenizer.from_pretrained(folder)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}.") from None
    with _explaining_device_errors(device):
        return TorchPredictor(model.to(target), tokenizer)


@contextmanager
def _explaining_device_errors(device: str | None) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError) as error:
        raise SixvotesError(f"The device {device or ''} cannot be used: {first_line(error)}") from None
