"""transformers' ordinary classifier behind sixvotes' interface. It is saved bare, so it loads without remote code."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, PreTrainedConfig, PreTrainedModel

from .configuration_sixvotes import SixvotesConfig
from .heads import heads_by_name
from .modeling_sixvotes import SixvotesOutput


class StockConfig(SixvotesConfig):
    model_type = "sixvotes-stock"
    _auto_class = None


class StockModel(PreTrainedModel):
    config: StockConfig
    config_class = StockConfig
    base_model_prefix = "classifier"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True

    def __init__(self, config: StockConfig, encoder: Any = None, classifier: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        if classifier is None:
            [head] = heads_by_name(config.heads).values()
            bare_config = config.encoder_config
            labels = head.classes[-head.size :]  # a multi-label task has no column for NO
            bare_config.id2label = dict(enumerate(labels))
            bare_config.label2id = {label: index for index, label in bare_config.id2label.items()}
            bare_config.problem_type = f"{'multi' if head.multi_label else 'single'}_label_classification"
            bare_config.pad_token_id = config.pad_token_id
            classifier = AutoModelForSequenceClassification.from_config(bare_config, trust_remote_code=False)
        self.classifier: Any = classifier
        self.post_init()
        if encoder is not None:
            self.encoder.load_state_dict(encoder.state_dict(), strict=False)  # one of the two may lack a pooler

    @property
    def encoder(self) -> Any:
        return self.classifier.base_model

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **unused: Any) -> SixvotesOutput:
        outputs = self.classifier(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True)
        position = (attention_mask.sum(dim=1) - 1) * (self.config.pooling == "last")
        features = outputs.hidden_states[-1][torch.arange(input_ids.shape[0]), position]
        return SixvotesOutput(logits=outputs.logits, head_logits=outputs.logits.float(), features=features)

    @torch.no_grad()
    def save_bare(self, folder: Path) -> None:
        """Save the classifier, with the calibration in its last layer and sixvotes' settings under one config key."""
        in_encoder = set(self.encoder.modules())
        linears = [module for module in self.classifier.modules() if isinstance(module, nn.Linear)]
        last = [module for module in linears if module not in in_encoder][-1]
        for fitted in self.config.calibration.values():
            last.weight *= fitted["scale"]
            if last.bias is not None:  # a decoder's has none, and then only sixvotes adds the fitted one
                last.bias.copy_(last.bias * fitted["scale"] + last.bias.new_tensor(fitted["bias"]))
                fitted["bias"] = [0.0] * len(fitted["bias"])
            fitted["scale"] = 1.0
        names = {field.name for field in fields(SixvotesConfig)}
        names -= {field.name for field in fields(PreTrainedConfig)}
        names = names - {"encoder_config"} | {"model_type", "pad_token_id"}
        self.classifier.config.sixvotes = {name: getattr(self.config, name) for name in sorted(names)}
        self.classifier.save_pretrained(folder)

    @classmethod
    def from_bare(cls, folder: Path, **options: Any) -> Any:
        if "sixvotes" not in PreTrainedConfig.get_config_dict(folder)[0]:  # as a Trainer saved it
            return cls.from_pretrained(folder, **options)
        classifier, report = AutoModelForSequenceClassification.from_pretrained(
            folder, trust_remote_code=False, **options
        )
        bare_config = classifier.config
        attention = bare_config._attn_implementation
        config = StockConfig(**bare_config.sixvotes, encoder_config=bare_config, attn_implementation=attention)  # type: ignore[call-arg]
        return cls(config, classifier=classifier), report
