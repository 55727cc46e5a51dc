"""Prediction with a model in memory. Training uses it too, for the raw logits to calibrate on, and to save a model.

A forecast takes two steps, so that training can fit the calibration between them. `segment_logits` runs the model, and
`forecast_from` calibrates those logits and merges each post's segments. A **segment** is whatever the model reads at
once: a short post, or one of a long post's pieces or windows, as `batching.py` explains.
"""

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
from ...storage.checkpoints import MODEL_KINDS, SETTINGS_FILES, ModelKind, read_kind, read_object
from ...storage.formats import SAFETENSORS
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..predictor import Predictor, in_chunks
from .batching import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS, Batch, Batcher
from .devices import dtype_for, require_kernels
from .segments import Segments

Model = Any  # an instance of a class in `MODEL_KINDS`. They share a `config` and `head_logits`, but no base class.


@contextmanager
def silencing_transformers() -> Iterator[None]:
    """Stop transformers from drawing a progress bar, and from listing an unused pretraining head in warnings."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def batcher_of(model: Model, tokenizer: SixvotesTokenizer) -> Batcher:
    return Batcher.of(
        vars(model.config), tokenizer.backend_tokenizer, tokenizer.model_max_length, tokenizer.pad_token_id
    )


def head_outputs(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, torch.Tensor]:
    """Calibrate the output layer's logits [posts, config.width], and turn them into probabilities.

    Returns:
        The outputs that `forecasts_from` describes. They are also the outputs of the ONNX graph.
    """
    heads = heads_by_name(config.heads)
    logits = split_logits(head_logits, heads, config.calibration)
    outputs = {}
    for head in heads.values():
        shares, votes = head.shares_and_votes(heads, logits)
        outputs[f"{head.task}/{head.output}"] = shares
        if votes is not None:
            outputs[f"{head.task}/votes"] = votes
        if isinstance(head, AnnotatorsHead):
            outputs[f"{head.task}/levels"] = head.shares(logits[head.name])
    return outputs


def read_forecasts(head_logits: torch.Tensor, config: SixvotesConfig, posts: Posts) -> dict[str, Forecast]:
    """Return each task's calibrated forecast, from the logits [posts, config.width] of these posts."""
    if not head_logits.isfinite().all():
        raise SixvotesError("The model's outputs are NaN: its training diverged. Train with a lower --learning_rate.")
    outputs = head_outputs(head_logits.double(), config)
    arrays = {name: output.clamp(0, 1).numpy() for name, output in outputs.items()}
    return forecasts_from(arrays, rules_from_config(vars(config)), posts)


class HeadPredictor(Predictor):
    """Predicts from a model's logits. The classical baselines use this class, and networks its `TorchPredictor`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.config = model.config
        super().__init__(rules_from_config(self.config.to_dict()), self.config.decoding, self.config.context_columns)
        self.text_column = self.config.text_column

    def segments(self, texts: Posts) -> Segments:
        """Return what the model reads of the posts. A bag of words has no limit on length, so each is one segment."""
        return Segments.of([[post] for post in texts])

    def head_logits(self, texts: Posts) -> torch.Tensor:
        """Return the logits [posts, config.width] of all heads, before calibration. Long posts are not split."""
        return torch.from_numpy(self.model.head_logits(texts))

    def segment_logits(self, texts: Posts) -> tuple[torch.Tensor, Segments]:
        """Split long posts, and return the logits [segments, config.width] with the `Segments` that they belong to.

        These `Segments` keep each post's annotators, which is all that `forecast_from` reads of a post. They drop the
        text and the tokens, so that only one chunk's tokens are ever in memory.
        """
        logits = [torch.zeros(0, self.config.width)]  # so that there is something to join if there are no posts
        by_post = []
        for chunk in in_chunks(texts):
            segments = self.segments(chunk)
            logits.append(self.head_logits(segments.posts))
            for post, segment_count in zip(chunk, np.diff(segments.bounds), strict=True):
                by_post.append([Post("", annotators=Post.of(post).annotators)] * segment_count)
        return torch.cat(logits), Segments.of(by_post, are_pieces=bool(self.config.pieces))

    def forecast_from(self, logits: torch.Tensor, segments: Segments) -> Forecasts:
        """Return the posts' forecasts from the result of `segment_logits`, with the config's present calibration."""
        return segments.combine(read_forecasts(logits, self.config, segments.posts), self.rules)

    def forecast(self, texts: Posts) -> Forecasts:
        return self.forecast_from(*self.segment_logits(texts))

    def save(self, folder: Path) -> None:
        """Write the model as a checkpoint that `load` opens."""
        save = getattr(self.model, MODEL_KINDS[self.config.model_type].saver)
        save(folder)
        share_weights(folder)


class TorchPredictor(HeadPredictor):
    """Runs a network on the device where it is, and puts it into evaluation mode."""

    def __init__(self, model: Model, tokenizer: SixvotesTokenizer) -> None:
        super().__init__(model.eval())
        self.tokenizer = tokenizer
        self.batcher = batcher_of(model, tokenizer)

    @property
    def budget(self) -> int:
        """Return the most tokens in a batch."""
        return CPU_BATCH_TOKENS if self.model.device.type == "cpu" else GPU_BATCH_TOKENS

    def tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Return the batch's `input_ids` and `attention_mask`, each [batch, tokens], on the model's device."""
        return {name: torch.from_numpy(array).to(self.model.device) for name, array in batch.inputs.items()}

    def unread(self, texts: Posts) -> list[list[str]]:
        return self.batcher.unread(texts)

    def segments(self, texts: Posts) -> Segments:
        return self.batcher.segments(texts)

    def head_logits(self, texts: Posts) -> torch.Tensor:
        """Return the logits [posts, config.width] on the CPU. A long post is cut, so pass its `segments` instead."""
        batches, post_numbers = self.batcher.distinct_batches(texts, self.budget)
        # Only the first rows are filled, one for each distinct post.
        logits = torch.zeros(len(texts), self.config.width)
        # Autocast and `no_grad` hold for one thread only, so `run` sets them again in whichever thread it runs.
        autocast_dtype = torch.get_autocast_dtype("cpu")
        is_autocasting = torch.is_autocast_enabled("cpu")

        @torch.no_grad()
        def run(batch: Batch) -> None:
            with torch.autocast("cpu", dtype=autocast_dtype, enabled=is_autocasting):
                logits[batch.rows] = self.model(**self.tensors(batch)).head_logits.cpu()

        cores = torch.get_num_threads()
        if self.model.device.type != "cpu" or cores == 1 or len(batches) < 2 * cores:
            for batch in batches:
                run(batch)
        else:  # A batch per core is faster than all cores on one batch: no core waits for another.
            try:
                with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                    list(pool.map(run, batches))
            finally:
                torch.set_num_threads(cores)
        return logits[post_numbers]

    @silencing_transformers()
    def save(self, folder: Path) -> None:
        """Write the model and its tokenizer. A model without code of its own also suits older transformers."""
        super().save(folder)
        if MODEL_KINDS[self.config.model_type].has_code:
            self.tokenizer.save_pretrained(folder)
            return
        self.tokenizer.bare().save_pretrained(folder)
        settings = {name: read_object(folder / name) for name in SETTINGS_FILES}
        for_older_versions(settings["config.json"], settings["tokenizer_config.json"])
        for name, content in settings.items():
            write_json(folder / name, content)


@silencing_transformers()
def load(
    folder: Path, backend: str = "torch", device: str | None = None, dtype: torch.dtype | str | None = None
) -> Any:
    """Load a checkpoint with the installed classes, so that none of the checkpoint's code runs.

    Args:
        folder: One checkpoint, and not an ensemble.
        backend: Unused. Every back end's `load` takes it.
        device: Such as `cpu` or `cuda:1`. By default, an accelerator if there is one.
        dtype: `auto` keeps the stored precision. By default, the precision suits the device.

    Returns:
        A `TorchPredictor`, or for a classical baseline a `HeadPredictor`.
    """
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
            return HeadPredictor(kind.model.from_pretrained(folder))
        model, tokenizer = _load_network(folder, kind, dtype or dtype_for(target, folder))
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}.") from None
    with _explaining_device_errors(device):
        return TorchPredictor(model.to(target), tokenizer)


def _load_network(folder: Path, kind: ModelKind, dtype: torch.dtype | str) -> tuple[Model, SixvotesTokenizer]:
    """Load a network onto the CPU. The message of a ValueError is worded to end `load`'s "could not be loaded:"."""
    for name in ("tokenizer.json", "tokenizer_config.json"):
        if not (folder / name).is_file():
            raise ValueError(f"it has no {name}. Copy that from the model that it came from")
    model, loading_info = getattr(kind.model, kind.loader)(
        folder,
        dtype=dtype,
        use_safetensors=True,
        use_kernels=False,  # or else, on a GPU, transformers runs unpinned code from the Hub
        output_loading_info=True,
    )
    if loading_info["missing_keys"]:
        raise ValueError(f"its weights lack {min(loading_info['missing_keys'])}")
    # tokenizer.json has the added tokens in place. To list them, transformers would parse it a second time.
    return model, SixvotesTokenizer.from_pretrained(folder, added_tokens_decoder={})


@contextmanager
def _explaining_device_errors(device: str | None) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError) as error:
        raise SixvotesError(f"The device {device or ''} cannot be used: {first_line(error)}") from None
