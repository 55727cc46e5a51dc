"""Prediction with a torch model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from ...baselines.lstm import LstmModel
from ...errors import SixvotesError, first_line
from ...modeling.modeling_sixvotes import SixvotesModel
from ...modeling.stock import StockModel
from ...modeling.tokenization_sixvotes import SixvotesTokenizer
from ..checkpoints import read_object
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch, Batcher
from .head_predictor import HeadPredictor

Network = SixvotesModel | StockModel | LstmModel
_NETWORKS = {network.config_class.model_type: network for network in (SixvotesModel, StockModel, LstmModel)}


@contextmanager
def quietly() -> Iterator[None]:
    """Loading would otherwise draw a progress bar, and report an unused pretraining head as a table of warnings."""
    verbosity, bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()


def load_network(folder: Path) -> tuple[Network, SixvotesTokenizer]:
    """With the installed classes, so that none of the checkpoint's own code runs."""
    stored = read_object(folder / "config.json")
    try:
        with quietly():
            if "sixvotes" in stored:
                loaded: Any = StockModel.from_bare(folder, use_safetensors=True)
            elif network := _NETWORKS.get(stored["model_type"]):
                loaded = network.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
            else:
                raise ValueError(f"a {stored['model_type']} model has no network")
            model, report = loaded
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {sorted(report['missing_keys'])[0]}")
            return model, SixvotesTokenizer.from_pretrained(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}") from None


class TorchPredictor(HeadPredictor):
    def __init__(self, model: Network, tokenizer: SixvotesTokenizer) -> None:
        super().__init__(model.config)
        self.model, self.tokenizer = model.eval(), tokenizer
        self.batcher = Batcher(tokenizer.backend_tokenizer, tokenizer.model_max_length, tokenizer.pad_token_id)

    @classmethod
    def from_folder(cls, folder: Path, device: str | None = None) -> "TorchPredictor":
        model: Any
        model, tokenizer = load_network(folder)
        try:
            model.to(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        except (RuntimeError, AssertionError) as error:
            raise SixvotesError(f"The device {device or ''} cannot be used: {first_line(error)}") from None
        return cls(model, tokenizer)

    @property
    def budget(self) -> int:
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else GPU_BATCH_TOKENS

    def tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        arrays = {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask}
        return {name: torch.from_numpy(array).to(self.model.device) for name, array in arrays.items()}

    def truncated(self, texts: Sequence[str]) -> list[bool]:
        return self.batcher.truncated(texts)

    def head_logits(self, texts: Sequence[str]) -> torch.Tensor:
        batches, logits = list(self.batcher.batches(texts, self.budget)), torch.zeros(len(texts), self.config.width)

        @torch.no_grad()
        def run(batch: Batch) -> None:
            logits[batch.rows] = self.model(**self.tensors(batch)).head_logits.cpu()

        cores = torch.get_num_threads()
        if self.model.device.type != "cpu" or not 1 < cores <= len(batches) // 2:
            for batch in batches:
                run(batch)
            return logits
        # A batch per core is faster than all cores on one batch: no core waits for another.
        try:
            with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                list(pool.map(run, batches))
        finally:
            torch.set_num_threads(cores)
        return logits

    def save(self, folder: Path) -> None:
        if isinstance(self.model, StockModel):
            self.model.save_bare(folder)
        else:
            self.model.save_pretrained(folder)
        (self.tokenizer if isinstance(self.model, SixvotesModel) else self.tokenizer.bare()).save_pretrained(folder)
