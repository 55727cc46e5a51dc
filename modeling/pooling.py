"""From the encoder's token vectors to one vector per text."""

import torch
from torch import Tensor, nn

POOLINGS = ("cls", "attention", "add", "concat", "normalized_cls", "last", "mean")


class Pooling(nn.Module):
    """The four poolings of Shifat et al., the unit CLS vector of Chen and Qi, the last token, or the mean.

    With h_i the vector of token i, and h_0 that of the CLS token:

        cls             W h_0 + b
        attention       c = sum_i softmax(w . h_i + b) h_i, over the text's own tokens
        add             MLP(W h_0 + b + c)
        concat          MLP([W h_0 + b; c])
        normalized_cls  h_0 / |h_0|
        last            h_i of the last token that is not padding
        mean            the mean of the h_i that are not padding
    """

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        if kind not in POOLINGS:
            raise ValueError(f"unknown pooling {kind!r}; choose from {', '.join(POOLINGS)}")
        self.kind = kind
        if kind in ("cls", "add", "concat"):
            self.project = nn.Linear(width, width)
        if kind in ("attention", "add", "concat"):
            self.attend = nn.Linear(width, 1)
        if kind in ("add", "concat"):
            self.mlp = nn.Sequential(nn.Linear(width * (2 if kind == "concat" else 1), width), nn.GELU())

    def token_weights(self, hidden: Tensor, is_text_token: Tensor) -> Tensor:
        """Return the attention on each token, as [post, token]. It is all zero for a text of only special tokens."""
        scores = self.attend(hidden).squeeze(-1)
        weights: Tensor = scores.masked_fill(~is_text_token, torch.finfo(scores.dtype).min).softmax(dim=-1)
        return weights * is_text_token

    def forward(self, hidden: Tensor, attention_mask: Tensor, is_text_token: Tensor) -> Tensor:
        """Pool the tokens' vectors.

        Args:
            hidden: The encoder's last layer, as [post, token, hidden size].
            attention_mask: [post, token]. It is zero for padding.
            is_text_token: [post, token]. It is false for padding and for special tokens.

        Returns:
            [post, hidden size].
        """
        pooled: Tensor
        if self.kind == "last":
            positions = torch.arange(hidden.shape[1], device=hidden.device)
            pooled = hidden[torch.arange(hidden.shape[0]), (positions * attention_mask).argmax(dim=1)]
        elif self.kind == "mean":
            weights = attention_mask.unsqueeze(-1).to(hidden.dtype)
            pooled = (hidden * weights).sum(dim=1) / weights.sum(dim=1).clamp_min(1)
        elif self.kind == "normalized_cls":
            pooled = nn.functional.normalize(hidden[:, 0], dim=-1)
        elif self.kind == "cls":
            pooled = self.project(hidden[:, 0])
        else:  # `attention`, which `add` and `concat` build on
            pooled = (self.token_weights(hidden, is_text_token).unsqueeze(-1) * hidden).sum(dim=1)
            if self.kind == "add":
                pooled = self.mlp(self.project(hidden[:, 0]) + pooled)
            elif self.kind == "concat":
                pooled = self.mlp(torch.cat([self.project(hidden[:, 0]), pooled], dim=-1))
        return pooled
