"""A fresh model and tokenizer around a pretrained encoder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..metrics.decoding import default_thresholds
from ..metrics.scores import statistics_of
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.modeling_sixvotes import SixvotesModel
from ..modeling.tokenization_sixvotes import SixvotesTokenizer
from .arguments import ModelArguments
from .continuing import carry_over
from .head_design import design_heads
from .parameter_groups import depth_of, layer_count

logger = logging.getLogger(__name__)


@contextmanager
def _quietly() -> Iterator[None]:
    """An encoder's unused pretraining head would otherwise be reported as a table of warnings."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def load_encoder(name: str) -> tuple[PreTrainedModel, Any]:
    """A plain encoder or a finished sixvotes model, and its tokenizer without clean-ups."""
    try:
        if not Path(name).is_dir() and (name.startswith(("/", ".", "~")) or name.count("/") > 1):
            raise ValueError("no such folder")
        config_dict, _ = transformers.PreTrainedConfig.get_config_dict(name)
        if config_dict.get("model_type") == "sixvotes":
            earlier, tokenizer = SixvotesModel.from_pretrained(name), SixvotesTokenizer.from_pretrained(name)
            tokenizer.drop_cleanup(earlier.config.cleanup)
            return earlier, tokenizer
        if "auto_map" in config_dict and config_dict.get("model_type") not in transformers.CONFIG_MAPPING:
            raise ValueError("it brings its own code, and sixvotes runs only architectures that transformers has")
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder or not hasattr(config, "vocab_size"):
            raise ValueError("it is neither a text encoder nor a decoder-only language model")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer that the tokenizers library can load")
        with _quietly():
            encoder, report = AutoModel.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
    except SixvotesError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise SixvotesError(
            f"The encoder {name} could not be loaded: {str(error).strip().splitlines()[0].rstrip('.')}. "
            "Check --model_name_or_path and your connection; for a gated model, run `hf auth login`."
        ) from None
    if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
        logger.warning("%s lacks %d weights, such as %s. They start at random.", name, len(missing), missing[0])
    return encoder, tokenizer


def build_model(
    arguments: ModelArguments, tasks: Sequence[Task], corpus: Corpus
) -> tuple[SixvotesModel, SixvotesTokenizer]:
    loaded, original = load_encoder(arguments.model_name_or_path)
    earlier = loaded if isinstance(loaded, SixvotesModel) else None
    encoder = earlier.encoder if earlier else loaded
    family = encoder.config.model_type
    is_decoder = family in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and family not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if is_decoder:
        logger.info("%s reads left to right, so it is pooled at its last token.", arguments.model_name_or_path)
        encoder.config.use_cache = False
    # RoBERTa's family spends two positions on padding.
    positions = getattr(encoder.config, "max_position_embeddings", arguments.max_length + 2) - 2
    max_length = min(arguments.max_length, positions)
    tokenizer = SixvotesTokenizer.wrap(original, arguments.cleanup, max_length, append_eos=is_decoder and not earlier)

    names = [task.name for task in tasks]
    groups = {name: list(own) for name, own in corpus.groups.items() if name in names}
    config = SixvotesConfig(
        encoder_config=encoder.config,
        # Left out, this resets the encoder's attention, which then ignores the padding mask.
        attn_implementation=encoder.config._attn_implementation,  # type: ignore[call-arg]
        pooling="last" if is_decoder else arguments.pooling,
        head_dropout=arguments.head_dropout,
        special_token_ids=sorted(
            {getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "bos", "eos", "pad")} - {None}
        ),
        **{name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")},
        cleanup=[name for name in arguments.cleanup if name != "none"],
        tasks=[task.model_dump(mode="json", exclude_defaults=True) for task in tasks],
        heads=design_heads(tasks, arguments.heads, groups),
        statistics={task.name: statistics_of(corpus.gold[task.name], task.scheme).to_dict() for task in tasks},
        thresholds={task.name: default_thresholds(task.scheme, arguments.heads != "hard").tolist() for task in tasks},
        # The shares of `icm` are not probabilities, so they are never a checkpoint's default.
        decoding="top" if arguments.decode == "top" else "probability",
    )
    model = SixvotesModel(config, encoder)
    if earlier:
        carry_over(earlier, model)
    _freeze(model, arguments)
    return model, tokenizer


def _freeze(model: SixvotesModel, arguments: ModelArguments) -> None:
    if arguments.freeze_word_embeddings:
        model.encoder.get_input_embeddings().requires_grad_(False)
    layers = layer_count(model)
    if arguments.freeze_layers > layers:
        raise SixvotesError(f"--freeze_layers is {arguments.freeze_layers}, but the encoder has {layers} layers.")
    for name, parameter in model.encoder.named_parameters():
        if arguments.freeze_layers and depth_of(name, layers) <= arguments.freeze_layers:
            parameter.requires_grad_(False)
