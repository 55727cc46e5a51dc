"""What `--model_name_or_path` names: a pretrained encoder, or a finished sixvotes model."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ...errors import SixvotesError, first_line
from ...inference.backends.torch_backend import load, quietly
from ...inference.checkpoints import ENSEMBLE_FILE, find_folder
from ...inference.kinds import kind_of

logger = logging.getLogger(__name__)


@dataclass
class Pretrained:
    encoder: Any
    tokenizer: Any  # without clean-ups
    earlier: Any = None  # the sixvotes model that the encoder is part of


def load_encoder(name: str, revision: str | None) -> Pretrained:
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        if not Path(name).is_dir() and (name.startswith(("/", ".", "~")) or name.count("/") > 1):
            raise ValueError("no such folder")
        if (Path(name) / ENSEMBLE_FILE).is_file():
            raise ValueError("it is an ensemble; name one of its members")
        stored, _ = transformers.PreTrainedConfig.get_config_dict(name, revision=revision)
        if kind := kind_of(stored):
            if kind.is_baseline:
                raise ValueError("it is a baseline, which has no pretrained encoder")
            earlier = load(find_folder(name, revision), device="cpu")
            earlier.tokenizer.drop_cleanup(earlier.config.cleanup)
            vars(earlier.config.encoder_config).pop("sixvotes", None)
            return Pretrained(earlier.model.encoder, earlier.tokenizer, earlier.model)
        if "auto_map" in stored and stored.get("model_type") not in transformers.CONFIG_MAPPING:
            raise ValueError("it brings its own code, and sixvotes runs only architectures that transformers has")
        config = AutoConfig.from_pretrained(name, **options)
        if config.is_encoder_decoder or not hasattr(config, "vocab_size"):
            raise ValueError("it is neither a text encoder nor a decoder-only language model")
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer that the tokenizers library can load")
        with quietly():
            encoder, report = AutoModel.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **options)
    except SixvotesError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise SixvotesError(
            f"The encoder {name} could not be loaded: {first_line(error)}. "
            "Check --model_name_or_path and your connection; for a gated model, run `hf auth login`."
        ) from None
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        logger.warning("%s lacks %d weights, such as %s. They start at random.", name, len(missing), missing[0])
    return Pretrained(encoder, tokenizer)
