"""A predictor around a model in memory, which also gives raw outputs to calibrate on, and can be saved."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...data_prep.posts import Post, Posts
from ...errors import SixvotesError
from ...metrics.forecast import Forecast
from ...modeling.configuration_sixvotes import SixvotesConfig
from ...modeling.heads import AnnotatorsHead, heads_by_name, split_logits
from ..answering import Forecasts, forecasts_from, rules_from_config
from ..kinds import MODEL_KINDS
from ..predictor import Predictor, in_chunks
from ..windows import Windows


def head_outputs(head_logits: torch.Tensor, config: SixvotesConfig) -> dict[str, torch.Tensor]:
    """Return calibrated `TASK/scores`, and where the model has them `TASK/votes`, `TASK/groups` and `TASK/levels`."""
    heads, outputs = heads_by_name(config.heads), {}
    logits = split_logits(head_logits, heads, config.calibration)
    for head in heads.values():
        outputs[f"{head.task}/{head.output}"], votes = head.read(heads, logits)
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

    def windows(self, texts: Posts) -> Windows:
        return Windows.whole(texts)

    def head_logits(self, texts: Posts) -> torch.Tensor:
        """Return every head's columns, before calibration."""
        return torch.from_numpy(self.model.head_logits(texts))

    def read(self, texts: Posts) -> tuple[torch.Tensor, Windows]:
        """Return every window's logits. Long posts are read a few at a time, and the windows' text is not kept."""
        logits, by_post = [torch.zeros(0, self.config.width)], []
        for chunk in in_chunks(texts):
            windows = self.windows(chunk)
            logits.append(self.head_logits(windows.posts))
            for post, count in zip(chunk, np.diff(windows.bounds), strict=True):
                by_post.append([Post("", annotators=Post.of(post).annotators)] * count)
        return torch.cat(logits), Windows.of(by_post, by_odds=bool(self.config.pieces))

    def forecast_from(self, logits: torch.Tensor, windows: Windows) -> Forecasts:
        return windows.combine(read_forecasts(logits, self.config, windows.posts), self.rules)

    def forecast(self, texts: Posts) -> Forecasts:
        return self.forecast_from(*self.read(texts))

    def save(self, folder: Path) -> None:
        getattr(self.model, MODEL_KINDS[self.config.model_type].saver)(folder)
