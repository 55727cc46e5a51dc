"""One encoder, one pooled vector and one output layer for all tasks."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel
from transformers.utils.generic import ModelOutput

from .configuration_sixvotes import SixvotesConfig
from .heads import read_head, split_logits
from .pooling import Pooling


@dataclass
class SixvotesOutput(ModelOutput):
    """`logits` answer the active task in the form that the stock pipeline expects."""

    logits: Tensor | None = None
    head_logits: Tensor | None = None  # every head's columns, before calibration
    features: Tensor | None = None


class SixvotesModel(PreTrainedModel):
    """`active_task` and `decoding` choose, at load time, what `logits` hold."""

    config: SixvotesConfig
    config_class = SixvotesConfig
    base_model_prefix = "encoder"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True

    def __init__(
        self,
        config: SixvotesConfig,
        encoder: PreTrainedModel | None = None,
        active_task: str | None = None,
        decoding: str | None = None,
    ) -> None:
        super().__init__(config)
        if config.encoder_config is None:
            raise ValueError("this is a stock model, a baseline or a plain encoder; try sixvotes.load_predictor")
        config.decoding = decoding or config.decoding
        if config.decoding not in ("probability", "top"):
            raise ValueError(f"decoding is 'probability' or 'top' here; for {config.decoding!r} use `sixvotes predict`")
        self.active_head = config.activate(active_task)
        if encoder is None:
            encoder = AutoModel.from_config(config.encoder_config, trust_remote_code=False)
        self.encoder: Any = encoder
        if isinstance(getattr(self.encoder, "pooler", None), nn.Module):
            self.encoder.pooler = None  # unused parameters would stall distributed training
        width = config.encoder_config.hidden_size
        self.pooling = Pooling(config.pooling, width)
        self.dropout = nn.Dropout(config.head_dropout)
        self.heads = nn.Linear(width, config.width)
        self.post_init()

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None, **unused: Any) -> SixvotesOutput:
        if attention_mask is None:
            attention_mask = torch.ones_like(input_ids)
        hidden = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        special = (input_ids.unsqueeze(-1) == input_ids.new_tensor(self.config.special_token_ids)).any(dim=-1)
        features = self.pooling(hidden, attention_mask, attention_mask.bool() & ~special)
        head_logits = self.heads(self.dropout(features)).float()
        return SixvotesOutput(logits=self._pipeline_logits(head_logits), head_logits=head_logits, features=features)

    def _pipeline_logits(self, head_logits: Tensor) -> Tensor:
        logits = split_logits(head_logits, self.config.heads, self.config.calibration)
        shares, _ = read_head(self.active_head, self.config.heads, logits, top=self.config.decoding == "top")
        if self.active_head["kind"] == "sigmoid":
            return torch.logit(shares, eps=1e-7)
        return shares.clamp_min(1e-30).log()


SixvotesModel.register_for_auto_class("AutoModelForSequenceClassification")
