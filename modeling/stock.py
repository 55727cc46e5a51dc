"""`--architecture stock`: transformers' ordinary classifier for one task, behind the interface of `SixvotesModel`.

A finished model is saved **bare**: as that classifier alone, without this wrapper, so it loads without remote code.
`MODEL_KINDS` in `storage/checkpoints.py` calls `save_bare` and `from_bare` by their names.
"""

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
    _auto_class = None  # or else saving it would copy this code, as for its base class


class StockModel(PreTrainedModel):
    """Wraps an `AutoModelForSequenceClassification`.

    Args:
        config: It must have exactly one head.
        encoder: A pretrained encoder, whose weights are copied into the classifier.
        classifier: A finished classifier. By default, one is built from the config.
    """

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
        # The features are the vector of the first token, or in a decoder of the last one before the padding.
        position = attention_mask.sum(dim=1) - 1 if self.config.pooling == "last" else 0
        features = outputs.hidden_states[-1][torch.arange(input_ids.shape[0]), position]
        return SixvotesOutput(logits=outputs.logits, head_logits=outputs.logits.float(), features=features)

    @torch.no_grad()
    def save_bare(self, folder: Path) -> None:
        """Save the classifier, with sixvotes' settings under the key `sixvotes` of its config.

        First the calibration moves from the config into the last layer's weights. That changes this model in place,
        but not its calibrated answers.
        """
        in_encoder = set(self.encoder.modules())
        linears = [module for module in self.classifier.modules() if isinstance(module, nn.Linear)]
        last = [module for module in linears if module not in in_encoder][-1]  # the output layer is defined last
        for fitted in self.config.calibration.values():  # that of the one head, or none
            last.weight *= fitted["scale"]
            if last.bias is not None:  # a decoder's has none, and then only sixvotes adds the fitted one
                last.bias.copy_(last.bias * fitted["scale"] + last.bias.new_tensor(fitted["bias"]))
                fitted["bias"] = [0.0] * len(fitted["bias"])
            fitted["scale"] = 1.0
        # Store the fields that sixvotes adds to a config. The encoder's config is the file itself.
        names = {field.name for field in fields(SixvotesConfig)}
        names -= {field.name for field in fields(PreTrainedConfig)}
        names = names - {"encoder_config"} | {"model_type", "pad_token_id"}
        self.classifier.config.sixvotes = {name: getattr(self.config, name) for name in sorted(names)}
        self.classifier.save_pretrained(folder)

    @classmethod
    def from_bare(cls, folder: Path, **options: Any) -> Any:
        """Return the model and its loading info. `options` go to `from_pretrained`, and must ask for that info."""
        if "sixvotes" not in PreTrainedConfig.get_config_dict(folder)[0]:  # a Trainer saved it, with the wrapper
            return cls.from_pretrained(folder, **options)
        classifier, report = AutoModelForSequenceClassification.from_pretrained(
            folder, trust_remote_code=False, **options
        )
        bare_config = classifier.config
        attention = bare_config._attn_implementation
        config = StockConfig(**bare_config.sixvotes, encoder_config=bare_config, attn_implementation=attention)  # type: ignore[call-arg]
        return cls(config, classifier=classifier), report
