"""Build the network and its tokenizer: a pretrained encoder, a pooling, and a head for each task.

The fields of the model's config are gathered in a dict, step by step, and `SixvotesConfig` describes each. Building a
model draws its new weights from torch's generator, so a change in the order of the steps can change what a seed gives.
"""

import logging
from dataclasses import asdict
from itertools import chain
from typing import Any

import torch
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ..data_prep.data_sets import known_sets, uses_sample
from ..data_prep.posts import whole_texts
from ..errors import SixvotesError, first_line
from ..metrics.decoding import default_thresholds
from ..metrics.scores import statistics_of
from ..modeling.cleanups_sixvotes import cleanup_steps
from ..modeling.context_sixvotes import reserved_for_context
from ..modeling.modeling_sixvotes import T5_FAMILY
from ..modeling.pieces_sixvotes import Pieces
from ..modeling.tokenization_sixvotes import SixvotesTokenizer
from ..storage.checkpoints import is_hub_id
from ..storage.migrations import CHECKPOINT_FORMAT
from .arguments import ModelArguments
from .network.continuing import carry_over
from .network.embedding_rows import add_emoji
from .network.encoders import Pretrained, load_encoder
from .network.lora import quantise
from .optimization import freeze_layers, keep_layers, remove_dropout
from .run_data import RunData
from .targets import design_heads
from .training_arguments import SixvotesArguments

logger = logging.getLogger(__name__)


def task_settings(arguments: ModelArguments, data: RunData) -> dict[str, Any]:
    """Return the fields of the config that every kind of model has. They follow from the data, without an encoder.

    A resumed run compares some of them with its checkpoint's, in `resuming.check_same_data`.
    """
    corpus = data.training
    cleanup = [name for name in arguments.cleanup if name != "none"]
    tasks = []
    statistics = {}
    thresholds = {}
    for task in data.tasks:
        tasks.append(task.model_dump(mode="json", exclude_defaults=True, exclude={"abstention"}))
        statistics[task.name] = statistics_of(corpus.gold[task.name], task.scheme).to_dict()
        thresholds[task.name] = default_thresholds(task.scheme, arguments.heads != "hard").tolist()
    # The shares of `icm` are not probabilities, so they are never a checkpoint's default.
    decoding = "top" if arguments.decode == "top" else "probability"
    return {
        "format_version": CHECKPOINT_FORMAT,
        "text_column": data.text_column,
        "context_columns": data.context,
        "cleanup": cleanup,
        "cleanup_steps": len(cleanup_steps(cleanup)),
        "tasks": tasks,
        "heads": design_heads(data.tasks, arguments.heads, corpus),
        "statistics": statistics,
        "thresholds": thresholds,
        "decoding": decoding,
        "sources_digest": data.sources_digest(),
        "fingerprints": [corpus.fingerprint(), data.validation.fingerprint()],
        **_credits(data),
    }


def _credits(data: RunData) -> dict[str, Any]:
    """Return the fields by which the card credits data sets, including those that the earlier models learnt from."""
    corpora = [data.training, data.unlabelled] if data.unlabelled else [data.training]
    earlier_sets = chain(*(model.data_sets for model in data.earlier_models))
    earlier_on_sample = any(model.has_any("trained_on_sample") for model in data.earlier_models)
    return {
        "trained_on_sample": any(map(uses_sample, corpora)) or earlier_on_sample,
        "trained_on": list(dict.fromkeys(chain(*map(known_sets, corpora)))),
        "trained_earlier_on": list(dict.fromkeys(earlier_sets)),
        "fitted_on": known_sets(data.validation) if len(data.validation) else [],
    }


def _token_settings(tokenizer: SixvotesTokenizer) -> dict[str, Any]:
    """Return the config's fields for special tokens. A tokenizer gives None for a token that it lacks."""
    ids = {role: getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "bos", "eos", "pad")}
    named = {f"{role}_token_id": ids[role] for role in ("bos", "eos", "pad")}
    return {"special_token_ids": sorted(set(ids.values()) - {None}), **named}


def _reserve_context(tokenizer: SixvotesTokenizer, fields: dict[str, Any]) -> None:
    """Set `least_context`, the number of the context's tokens that even a long post leaves room for.

    It goes into the config's `fields`, and also into the tokenizer, since transformers' pipeline asks only that.
    """
    reserved = reserved_for_context(tokenizer.backend_tokenizer, tokenizer.model_max_length)
    fields["least_context"] = reserved if fields["context_columns"] else 0
    tokenizer.init_kwargs["least_context"] = fields["least_context"]


def build_model(arguments: ModelArguments, data: RunData, loop: SixvotesArguments) -> tuple[Any, SixvotesTokenizer]:
    """Return an untrained model of the --architecture, with its lowest layers frozen, and its tokenizer."""
    kind = arguments.kind
    fields = task_settings(arguments, data)
    # A checkpoint without sixvotes' code is cut by transformers' pipeline, so it is cut here too, for the same scores.
    long_posts = arguments.long_posts if kind.has_code else "cut"
    fields |= {"head_dropout": arguments.head_dropout, "long_posts": long_posts}
    if kind.is_baseline:  # the LSTM, which learns its vocabulary from the training posts
        words = kind.model.learn_words(whole_texts(data.training.posts, data.context), arguments.cleanup)
        tokenizer = SixvotesTokenizer.wrap(words, arguments.cleanup, arguments.max_length, append_eos=False)
        _reserve_context(tokenizer, fields)
        fields |= {"vocab_size": len(words), "pooling": arguments.pooling, **_token_settings(tokenizer)}
        return kind.model(kind.model.config_class(**fields)), tokenizer
    if kind.has_one_head and len(fields["heads"]) > 1:
        names = ", ".join(task.name for task in data.tasks)
        raise SixvotesError(
            f"This kind of model answers one task, without annotator groups. Choose --tasks from {names}."
        )
    model, tokenizer = _around_encoder(arguments, fields, loop)
    if not arguments.lora_rank:  # LoRA freezes the whole encoder, and its adapters learn in every layer
        freeze_layers(model, arguments)
    if not arguments.encoder_dropout:
        remove_dropout(model.encoder)
    # The setting's name depends on the version of transformers.
    recomputes = getattr(loop, "activation_checkpointing", False) or getattr(loop, "gradient_checkpointing", False)
    if recomputes and not model.encoder.supports_gradient_checkpointing:
        family = model.encoder.config.model_type
        raise SixvotesError(f"{family} cannot recompute its activations. Pass --activation_checkpointing false.")
    return model, tokenizer


def _load_pretrained(arguments: ModelArguments, loop: SixvotesArguments) -> Pretrained:
    """Load the encoder. Under LoRA its weights are frozen, so they can take the precision of training."""
    dtype = torch.float32
    if arguments.lora_rank and not arguments.kind.has_one_head:
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(loop.precision, dtype)
    return load_encoder(arguments.model_name_or_path, arguments.revision, dtype)


def _pools_last_token(family: str) -> bool:
    """Tell whether transformers knows this `model_type` as a causal language model, and not as a masked one."""
    return family in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and family not in MODEL_FOR_MASKED_LM_MAPPING_NAMES


def _build_tokenizer(pretrained: Pretrained, arguments: ModelArguments) -> SixvotesTokenizer:
    """Wrap the encoder's tokenizer with the clean-ups and the length limit. A decoder's texts get an end token.

    The limit is --max_length, or less if the encoder has too few positions for that.
    """
    name = arguments.model_name_or_path
    config = pretrained.encoder.config
    family = config.model_type
    # XLNet is listed as causal, but reads both ways, and has its CLS token last already.
    is_decoder = _pools_last_token(family) and family != "xlnet"
    if is_decoder and not pretrained.tokenizer.eos_token:
        raise SixvotesError(f"{name} is a {family} with no end-of-text token, so it cannot be pooled.")
    # RoBERTa's family spends two positions on padding. XLNet and T5 have no limit.
    positions = getattr(config, "max_position_embeddings", -1)
    max_length = min(arguments.max_length, positions - 2) if positions > 0 else arguments.max_length
    return SixvotesTokenizer.wrap(pretrained.tokenizer, arguments.cleanup, max_length, append_eos=is_decoder)


def _around_encoder(
    arguments: ModelArguments, fields: dict[str, Any], loop: SixvotesArguments
) -> tuple[Any, SixvotesTokenizer]:
    """Load the pretrained encoder, and build the model and the tokenizer around it.

    The config's `fields` are completed in place. If the encoder comes from a finished sixvotes model, `carry_over` also
    takes what it can of that model's other weights.
    """
    name = arguments.model_name_or_path
    pretrained = _load_pretrained(arguments, loop)
    encoder = pretrained.encoder
    family = encoder.config.model_type
    if arguments.kind.has_one_head and family in (*T5_FAMILY, "xlnet"):
        raise SixvotesError(f"--architecture {arguments.architecture} cannot use a {family}. Use --config panel.")
    if arguments.layers:
        keep_layers(encoder, arguments.layers)
    pooling = arguments.pooling
    if _pools_last_token(family):
        pooling = "last"
        logger.info("%s is pooled at its last token, whatever --pooling says.", name)
        encoder.config.use_cache = False
    tokenizer = _build_tokenizer(pretrained, arguments)
    if arguments.add_emoji and "punctuation" not in arguments.cleanup:
        add_emoji(tokenizer, encoder)
    if arguments.load_in_4bit:
        encoder = quantise(encoder, loop.device)
    _reserve_context(tokenizer, fields)
    if fields["long_posts"] == "whole":
        pieces = Pieces.of(tokenizer.backend_tokenizer, tokenizer.model_max_length, fields["least_context"])
        fields["pieces"] = asdict(pieces)
        tokenizer.init_kwargs["max_post_tokens"] = pieces.max_tokens
    fields |= {
        "encoder_config": encoder.config,
        # Left out, this resets the encoder's attention, which then ignores the padding mask.
        "attn_implementation": encoder.config._attn_implementation,
        "pooling": pooling,
        "base_model": name if is_hub_id(name) else None,
        **_token_settings(tokenizer),
    }
    try:
        model = arguments.kind.model(arguments.kind.model.config_class(**fields), encoder)
    except ValueError as error:
        raise SixvotesError(
            f"--architecture {arguments.architecture} cannot use {name}: {first_line(error)}."
        ) from None
    if pretrained.earlier:
        carry_over(pretrained.earlier, model)
    return model, tokenizer
