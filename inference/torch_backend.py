"""Prediction with a torch model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from ..errors import SixvotesError
from ..metrics.decoding import Forecast
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.heads import read_head, split_logits
from ..modeling.modeling_sixvotes import SixvotesModel
from ..modeling.tokenization_sixvotes import SixvotesTokenizer
from .answering import Forecasts, rules_from_config
from .predictor import Predictor

BATCH_TOKENS = 1024


def read_forecasts(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, Forecast]:
    if not head_logits.isfinite().all():
        raise SixvotesError("The model's outputs are NaN: its training diverged. Train with a lower --learning_rate.")
    logits = split_logits(head_logits.double(), config.heads, config.calibration)
    groups = {h["task"]: read_head(h, config.heads, logits)[0].numpy() for h in config.heads if h["kind"] == "groups"}
    forecasts = {}
    for head in config.heads:
        if head["kind"] != "groups":
            shares, votes = read_head(head, config.heads, logits)
            forecasts[head["task"]] = Forecast(
                shares.clamp(0, 1).numpy(), None if votes is None else votes.numpy(), groups.get(head["task"])
            )
    return forecasts


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Rows of similar length, so that little is padding."""
    batch: list[int] = []
    for row in np.argsort(lengths, kind="stable").tolist():
        if batch and (len(batch) + 1) * lengths[row] > BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch


class TorchPredictor(Predictor):
    def __init__(self, model: SixvotesModel, tokenizer: SixvotesTokenizer) -> None:
        super().__init__(rules_from_config(model.config.to_dict()), model.config.decoding)
        self.model, self.tokenizer = model.eval(), tokenizer

    @classmethod
    def from_folder(cls, folder: Path, device: str | None = None) -> "TorchPredictor":
        """Loads with the installed classes, so none of the checkpoint's own code runs."""
        try:
            loaded: Any = SixvotesModel.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
            model, report = loaded
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {sorted(report['missing_keys'])[0]}")
            tokenizer = SixvotesTokenizer.from_pretrained(folder)
        except (OSError, ValueError, SafetensorError) as error:
            raise SixvotesError(f"{folder} could not be loaded: {str(error).splitlines()[0]}") from None
        try:
            model.to(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        except (RuntimeError, AssertionError) as error:
            raise SixvotesError(f"The device {device!r} cannot be used: {error}") from None
        return cls(model, tokenizer)

    def head_logits(self, texts: Sequence[str]) -> torch.Tensor:
        encoded = self.tokenizer(list(texts))["input_ids"]
        logits = torch.zeros(len(texts), self.model.heads.out_features)
        with torch.no_grad():
            for rows in _batches([len(ids) for ids in encoded]):
                batch = self.tokenizer.pad({"input_ids": [encoded[row] for row in rows]}, return_tensors="pt")
                logits[rows] = self.model(**batch.to(self.model.device)).head_logits.cpu()
        return logits

    def forecast(self, texts: Sequence[str]) -> Forecasts:
        return read_forecasts(self.head_logits(texts), self.model.config)
