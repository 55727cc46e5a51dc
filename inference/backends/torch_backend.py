"""Prediction with a model in memory, which also gives raw outputs to calibrate on, and can be saved."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError

from ...data_prep.posts import Post, Posts
from ...errors import SixvotesError, first_line
from ...files import share_weights, write_json
from ...metrics.forecast import Forecast
from ...modeling.configuration_sixvotes import SixvotesConfig
from ...modeling.heads import AnnotatorsHead, heads_by_name, split_logits
from ...modeling.older_transformers import for_older_versions
from ...modeling.tokenization_sixvotes import SixvotesTokenizer
from ...storage.checkpoints import MODEL_KINDS, SETTINGS_FILES, read_kind, read_object
from ...storage.formats import SAFETENSORS
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..predictor import Predictor, in_chunks
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch, Batcher, Segments
from .devices import dtype_for, require_kernels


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


def head_outputs(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, torch.Tensor]:
    """Return calibrated `TASK/scores`, and where the model has them `TASK/votes`, `TASK/groups` and `TASK/levels`."""
    heads, outputs = heads_by_name(config.heads), {}
    logits = split_logits(head_logits, heads, config.calibration)
    for head in heads.values():
        outputs[f"{head.task}/{head.output}"], votes = head.shares_and_votes(heads, logits)
        if votes is not None:
            outputs[f"{head.task}/votes"] = votes
        if isinstance(head, AnnotatorsHead):
            outputs[f"{head.task}/levels"] = head.shares(logits[head.name])
    return outputs


def read_forecasts(head_logits: torch.Tensor, config: SixvotesConfig, posts: Posts) -> dict[str, Forecast]:
    if not head_logits.isfinite().all():
        raise SixvotesError("The model's outputs are NaN: its training diverged. Train with a lower --learning_rate.")
    outputs = head_outputs(head_logits.double(), config)
    arrays = {name: output.clamp(0, 1).numpy() for name, output in outputs.items()}
    return forecasts_from(arrays, rules_from_config(vars(config)), posts)


class HeadPredictor(Predictor):
    """The baselines that are no network use this class directly, and `TorchPredictor` extends it."""

    def __init__(self, model: Any) -> None:
        self.model, self.config = model, model.config
        super().__init__(rules_from_config(self.config.to_dict()), self.config.decoding, self.config.context_columns)
        self.text_column = self.config.text_column

    def segments(self, texts: Posts) -> Segments:
        return Segments.of([[post] for post in texts])

    def head_logits(self, texts: Posts) -> torch.Tensor:
        """Return every head's columns, before calibration."""
        return torch.from_numpy(self.model.head_logits(texts))

    def segment_logits(self, texts: Posts) -> tuple[torch.Tensor, Segments]:
        """Return every segment's logits. Long posts are read a few at a time, and the segments' text is not kept."""
        logits, by_post = [torch.zeros(0, self.config.width)], []
        for chunk in in_chunks(texts):
            segments = self.segments(chunk)
            logits.append(self.head_logits(segments.posts))
            for post, count in zip(chunk, np.diff(segments.bounds), strict=True):
                by_post.append([Post("", annotators=Post.of(post).annotators)] * count)
        return torch.cat(logits), Segments.of(by_post, by_odds=bool(self.config.pieces))

    def forecast_from(self, logits: torch.Tensor, segments: Segments) -> Forecasts:
        return segments.combine(read_forecasts(logits, self.config, segments.posts), self.rules)

    def forecast(self, texts: Posts) -> Forecasts:
        return self.forecast_from(*self.segment_logits(texts))

    def save(self, folder: Path) -> None:
        getattr(self.model, MODEL_KINDS[self.config.model_type].saver)(folder)
        share_weights(folder)


class TorchPredictor(HeadPredictor):
    def __init__(self, model: Any, tokenizer: SixvotesTokenizer) -> None:
        super().__init__(model.eval())
        self.tokenizer, self.batcher = tokenizer, batcher_of(model, tokenizer)

    @property
    def budget(self) -> int:
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else GPU_BATCH_TOKENS

    def tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(array).to(self.model.device) for name, array in batch.inputs.items()}

    def unread(self, texts: Posts) -> list[list[str]]:
        return self.batcher.unread(texts)

    def segments(self, texts: Posts) -> Segments:
        return self.batcher.segments(texts)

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
        stored = {folder / name: read_object(folder / name) for name in SETTINGS_FILES}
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
        if not any(folder.glob(SAFETENSORS)):
            raise ValueError(
                "it has no .safetensors file. The copy is incomplete, or a sweep's --keep_weights deleted it"
            )
        if not kind.is_network:
            return HeadPredictor(getattr(kind.model, kind.loader)(folder))
        if missing := [name for name in ("tokenizer.json", "tokenizer_config.json") if not (folder / name).is_file()]:
            raise ValueError(f"it has no {missing[0]}. Copy that from the model that it came from")
        dtype = dtype or dtype_for(target, folder)
        options = {"use_safetensors": True, "output_loading_info": True, "dtype": dtype}
        options["use_kernels"] = False  # or else, on a GPU, transformers runs unpinned code from the Hub
        model, report = getattr(kind.model, kind.loader)(folder, **options)
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {sorted(report['missing_keys'])[0]}")
        # tokenizer.json has the added tokens in place. To list them, transformers would parse it a second time.
        tokenizer = SixvotesTokenizer.from_pretrained(folder, added_tokens_decoder={})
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
