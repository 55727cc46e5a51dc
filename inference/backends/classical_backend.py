"""Prediction with a constant or TF-IDF baseline."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError

from ...baselines.classical import WORDS_FILE, ClassicalModel
from ...errors import SixvotesError, first_line
from ..checkpoints import read_object
from .head_predictor import HeadPredictor


class ClassicalPredictor(HeadPredictor):
    def __init__(self, model: ClassicalModel) -> None:
        super().__init__(model.config)
        self.model = model

    @classmethod
    def from_folder(cls, folder: Path) -> "ClassicalPredictor":
        try:
            return cls(ClassicalModel.load(folder, read_object(folder / WORDS_FILE).get("words")))
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise SixvotesError(f"{folder} could not be loaded: {first_line(error)}") from None

    def head_logits(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self.model.head_logits(texts))

    def save(self, folder: Path) -> None:
        self.model.save(folder)
