"""What `--model_name_or_path` names: a pretrained encoder with its tokenizer, or a finished sixvotes model.

To refuse a model, the functions here raise a plain `ValueError` whose text goes on from "The encoder NAME could not be
loaded:". `load_encoder` makes the user's message of it. No code that comes with a model is ever run.
"""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoConfig, AutoTokenizer, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

from ...errors import SixvotesError, first_line, hub_reason
from ...inference.backends.torch_backend import load, silencing_transformers
from ...modeling.modeling_sixvotes import T5_FAMILY, encoder_class
from ...storage.checkpoints import ENSEMBLE_FILE, find_folder, is_detector, is_hub_id, kind_of
from ...storage.migrations import upgraded
from .slow_tokenizers import add_unknown_rows, as_fast

logger = logging.getLogger(__name__)


@dataclass
class Pretrained:
    encoder: Any  # a transformers model without a head, whose output has `last_hidden_state`
    tokenizer: Any  # a fast tokenizer, without sixvotes' clean-ups
    earlier: Any = None  # the `SixvotesModel` or `StockModel` that the encoder is part of; None for a plain encoder


def load_encoder(name: str, revision: str | None, dtype: torch.dtype = torch.float32) -> Pretrained:
    """Load an encoder and its tokenizer. `name` is a folder, a Hub id or `detector`."""
    name = str(find_folder(name)) if is_detector(name) else name
    try:
        if not Path(name).is_dir() and not is_hub_id(name):
            raise ValueError("no such folder. Check --model_name_or_path")
        if (Path(name) / ENSEMBLE_FILE).is_file():
            raise ValueError("it is an ensemble; name one of its members")
        stored, _ = PreTrainedConfig.get_config_dict(name, revision=revision)
        kind = kind_of(stored)
        if not kind:
            return _load_plain_encoder(name, stored, dtype, {"revision": revision, "trust_remote_code": False})
        if kind.is_baseline:
            raise ValueError("it is a baseline, which has no pretrained encoder")
        earlier = load(find_folder(name, revision), device="cpu", dtype=dtype)
        # The new run adds its own clean-ups and its own settings. A `stock` model has those in its encoder's config.
        earlier.tokenizer.drop_cleanup(upgraded(earlier.config.to_dict())["cleanup_steps"])
        vars(earlier.config.encoder_config).pop("sixvotes", None)
        return Pretrained(earlier.model.encoder, earlier.tokenizer, earlier.model)
    except SixvotesError:  # it is a ValueError too, but has its whole message
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        is_refusal = type(error) is ValueError  # such a text says what is wrong, and needs no guess at a cause
        advice = "" if is_refusal else " Check --model_name_or_path; for a gated model, run `hf auth login`."
        raise SixvotesError(f"The encoder {name} could not be loaded: {hub_reason(error)}.{advice}") from None


def _encoder_config(name: str, stored: dict[str, Any], options: dict[str, Any]) -> Any:
    """Build the encoder's config from `stored`, the content of its `config.json`, or refuse the model."""
    if "quantization_config" in stored:
        raise ValueError("its weights are quantised already. Name the original model, and pass --load_in_4bit")
    if "auto_map" in stored and stored.get("model_type") not in CONFIG_MAPPING:
        raise ValueError("it brings its own code, and sixvotes runs only architectures that transformers has")
    # Early models, such as deepset/gbert-base, name only their class. So BertForMaskedLM must lead to BertConfig.
    class_name = re.sub(r"(For[A-Z]\w+|Model)$", "Config", str((stored.get("architectures") or [""])[0]))
    if "model_type" not in stored and class_name.endswith("Config") and hasattr(transformers, class_name):
        return getattr(transformers, class_name).from_dict(stored)
    return AutoConfig.from_pretrained(name, **options)


def _text_config(config: PreTrainedConfig) -> PreTrainedConfig:
    """Return the config of the part that reads text, which for most models is the whole."""
    family = config.model_type
    text_config = getattr(config, "text_config", config)
    if (config.is_encoder_decoder and family not in T5_FAMILY) or not hasattr(text_config, "vocab_size"):
        raise ValueError(f"it is a {family}, which is neither a text encoder, a T5 nor a decoder-only language model")
    if text_config is not config and text_config.model_type not in MODEL_MAPPING_NAMES:
        raise ValueError(f"it is a {family}, whose text part transformers cannot load alone")
    return text_config


def _load_plain_encoder(name: str, stored: dict[str, Any], dtype: torch.dtype, options: dict[str, Any]) -> Pretrained:
    """Load a model that is not sixvotes', and make sure that it can encode a text.

    `stored` is the content of its `config.json`, and `options` are keywords for every call of `from_pretrained`.
    """
    config = _encoder_config(name, stored, options)
    text_config = _text_config(config)
    original = AutoTokenizer.from_pretrained(name, config=config, **options)
    if len(original) <= len(original.all_special_ids):
        raise ValueError("it has no tokenizer")
    tokenizer = original if hasattr(original, "backend_tokenizer") else as_fast(original)
    with silencing_transformers():
        encoder, report = encoder_class(config).from_pretrained(
            name,
            config=config,
            dtype=dtype,
            output_loading_info=True,
            use_kernels=False,  # or else, on a GPU, transformers runs unpinned code from the Hub
            **options,
        )
    missing = [key for key in report["missing_keys"] if "pooler" not in key]
    if missing:
        logger.warning("%s lacks %d weights, such as %s. They start at random.", name, len(missing), missing[0])
    if text_config is not config:
        logger.info("Using only the text part of %s.", name)
        text_parts = (part for part in encoder.modules() if type(getattr(part, "config", None)) is type(text_config))
        encoder = next(text_parts, encoder)
    if tokenizer is not original:
        add_unknown_rows(encoder, original, tokenizer)
    rows = encoder.get_input_embeddings().num_embeddings
    if rows < len(tokenizer):
        logger.warning("warning: the last %d tokens of %s have no embedding, and get one.", len(tokenizer) - rows, name)
        encoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    try:
        with torch.no_grad():
            ids = torch.tensor([tokenizer("a short post")["input_ids"]])
            states = encoder(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state
            _ = states[0, ids.shape[1] - 1]  # it fails unless there is a state for every token
    except Exception as error:  # each architecture fails in its own way
        raise ValueError(f"it is a {config.model_type}, which cannot encode text alone ({first_line(error)})") from None
    return Pretrained(encoder, tokenizer)
