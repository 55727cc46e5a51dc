"""What a predictor that has just been trained offers: raw outputs to calibrate on, and a way to be saved."""

from abc import abstractmethod
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch
from safetensors import SafetensorError

from ...data_prep.posts import Posts
from ...errors import SixvotesError, first_line
from ...metrics.decoding import Forecast
from ...modeling.configuration_sixvotes import SixvotesConfig
from ...modeling.heads import heads_by_name, split_logits
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..checkpoints import WEIGHTS, read_kind
from ..predictor import Predictor


def head_outputs(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, torch.Tensor]:
    """Calibrated `TASK/scores`, and where the model has them `TASK/votes` and `TASK/groups`."""
    heads, outputs = heads_by_name(config.heads), {}
    logits = split_logits(head_logits, heads, config.calibration)
    for head in heads.values():
        outputs[f"{head.task}/{head.output}"], votes = head.read(heads, logits)
        if votes is not None:
            outputs[f"{head.task}/votes"] = votes
    return outputs


def read_forecasts(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, Forecast]:
    if not head_logits.isfinite().all():
        raise SixvotesError("The model's outputs are NaN: its training diverged. Train with a lower --learning_rate.")
    outputs = head_outputs(head_logits.double(), config)
    return forecasts_from({name: own.clamp(0, 1).numpy() for name, own in outputs.items()})


def load(folder: Path, backend: str = "torch", device: str | None = None) -> Any:
    """With the installed classes, so that none of the checkpoint's own code runs."""
    try:
        if not any(any(folder.glob(pattern)) for pattern in WEIGHTS):
            raise ValueError(
                "it has no .safetensors file. Its copy may be incomplete, or a sweep's --keep_weights deleted it"
            )
        return resolve_name(read_kind(folder).predictor).from_folder(folder, device)
    except SixvotesError:
        raise
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}.") from None


class HeadPredictor(Predictor):
    def __init__(self, config: SixvotesConfig) -> None:
        super().__init__(rules_from_config(config.to_dict()), config.decoding, config.context_columns)
        self.config = config

    @abstractmethod
    def head_logits(self, texts: Posts) -> torch.Tensor:
        """Every head's columns, before calibration."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def forecast(self, texts: Posts) -> Forecasts:
        return read_forecasts(self.head_logits(texts), self.config)
