"""Each class's most attended tokens: the attention that a token receives, over layers, heads and other positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...data_prep.posts import Posts
from ...inference.backends.torch_backend import TorchPredictor
from ...metrics.scheme import Bools, Floats, Ints
from ...modeling.modeling_sixvotes import showing_attention

MIN_COUNT, TOP = 5, 10


@dataclass
class AttendedToken:
    token: str
    attention: float
    count: int


class ReceivedAttention:
    """Every token of the texts but the special ones, with the attention that it received."""

    def __init__(self, predictor: TorchPredictor, texts: Posts) -> None:
        self.tokenizer, encoder = predictor.tokenizer, predictor.model.encoder
        parts = []
        with showing_attention(encoder), torch.no_grad():
            for batch in predictor.batcher.batches(texts, predictor.budget):
                tensors = predictor.tensors(batch)
                mask = tensors["attention_mask"]
                layers = encoder(**tensors, output_attentions=True).attentions
                given = torch.stack([layer.mean(dim=1) for layer in layers]).mean(dim=0) * mask[:, :, None]
                received = given.sum(dim=1) - given.diagonal(dim1=1, dim2=2)
                received = received / (mask.sum(dim=1, keepdim=True) - 1).clamp_min(1)
                is_ordinary = ~np.isin(batch.input_ids, predictor.config.special_token_ids)
                rows = np.array(batch.rows)[is_ordinary.nonzero()[0]]
                parts.append((rows, batch.input_ids[is_ordinary], received.float().cpu().numpy()[is_ordinary]))
        self.rows: Ints = np.concatenate([part[0] for part in parts])
        self.tokens: Ints = np.concatenate([part[1] for part in parts])
        self.attention: Floats = np.concatenate([part[2] for part in parts])

    @staticmethod
    def exists_in(predictor: TorchPredictor) -> bool:
        return hasattr(predictor.model.encoder, "set_attn_implementation")

    def by_class(
        self, classes: Sequence[str], members: Bools, min_count: int = MIN_COUNT, top: int = TOP
    ) -> dict[str, list[AttendedToken]]:
        """List each class's most attended tokens. `members` has a row per text and a column per class."""
        found = {}
        for label, has_label in zip(classes, members.T, strict=True):
            in_class = has_label[self.rows]
            tokens, places, counts = np.unique(self.tokens[in_class], return_inverse=True, return_counts=True)
            means = np.bincount(places, self.attention[in_class], minlength=len(tokens)) / counts
            ranked = [place for place in np.argsort(-means, kind="stable") if counts[place] >= min_count][:top]
            found[label] = [AttendedToken(self._shown(tokens[at]), float(means[at]), int(counts[at])) for at in ranked]
        return found

    def _shown(self, token: int) -> str:
        text = str(self.tokenizer.decode([int(token)])).strip()
        return text if text and "\ufffd" not in text else str(self.tokenizer.convert_ids_to_tokens(int(token)))
