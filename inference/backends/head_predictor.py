"""What a predictor that has just been trained offers: raw outputs to calibrate on, and a way to be saved."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import torch

from ...errors import SixvotesError
from ...metrics.decoding import Forecast
from ...modeling.configuration_sixvotes import SixvotesConfig
from ...modeling.heads import head_name, read_head, split_logits
from ..answering import Forecasts, rules_from_config
from ..predictor import Predictor


def head_outputs(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, torch.Tensor]:
    """Calibrated `TASK/scores`, and where the model has them `TASK/votes` and `TASK/groups`."""
    logits, outputs = split_logits(head_logits, config.heads, config.calibration), {}
    for head in config.heads:
        shares, votes = read_head(head, config.heads, logits)
        outputs[head_name(head) if head["kind"] == "groups" else f"{head['task']}/scores"] = shares
        if votes is not None:
            outputs[f"{head['task']}/votes"] = votes
    return outputs


def read_forecasts(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, Forecast]:
    if not head_logits.isfinite().all():
        raise SixvotesError("The model's outputs are NaN: its training diverged. Train with a lower --learning_rate.")
    outputs = {name: own.clamp(0, 1).numpy() for name, own in head_outputs(head_logits.double(), config).items()}
    return {
        task: Forecast(outputs[f"{task}/scores"], outputs.get(f"{task}/votes"), outputs.get(f"{task}/groups"))
        for task in dict.fromkeys(head["task"] for head in config.heads)
    }


class HeadPredictor(Predictor):
    def __init__(self, config: SixvotesConfig) -> None:
        super().__init__(rules_from_config(config.to_dict()), config.decoding)
        self.config = config

    @abstractmethod
    def head_logits(self, texts: Sequence[str]) -> torch.Tensor:
        """Every head's columns, before calibration."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def forecast(self, texts: Sequence[str]) -> Forecasts:
        return read_forecasts(self.head_logits(texts), self.config)
