"""Prediction with a constant or TF-IDF baseline."""

from pathlib import Path

import torch

from ...baselines.classical import ClassicalModel
from ...data_prep.posts import Posts
from .head_predictor import HeadPredictor


class ClassicalPredictor(HeadPredictor):
    def __init__(self, model: ClassicalModel) -> None:
        super().__init__(model.config)
        self.model = model

    @classmethod
    def from_folder(cls, folder: Path, device: str | None) -> "ClassicalPredictor":
        return cls(ClassicalModel.from_pretrained(folder))

    def head_logits(self, texts: Posts) -> torch.Tensor:
        return torch.from_numpy(self.model.head_logits(texts))

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
