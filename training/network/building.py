"""A fresh network and tokenizer for the tasks at hand."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, MODEL_FOR_MASKED_LM_MAPPING_NAMES

from ...baselines.lstm import LstmConfig, LstmModel, word_tokenizer
from ...data_prep.catalog.data_sets import known_sets
from ...data_prep.corpus import Corpus
from ...data_prep.sources import SAMPLE
from ...data_prep.tasks import Task
from ...errors import SixvotesError, first_line
from ...inference.backends.torch_backend import Network
from ...inference.checkpoints import is_hub_id
from ...metrics.decoding import default_thresholds
from ...metrics.scores import statistics_of
from ...modeling.configuration_sixvotes import SixvotesConfig
from ...modeling.modeling_sixvotes import SixvotesModel
from ...modeling.stock import StockConfig, StockModel
from ...modeling.tokenization_sixvotes import SixvotesTokenizer
from ..objective.head_design import design_heads
from ..settings.arguments import ModelArguments
from .continuing import carry_over
from .encoders import load_encoder
from .parameter_groups import depth_of, layer_count

logger = logging.getLogger(__name__)


def uses_sample(corpus: Corpus) -> bool:
    return any(Path(file["file"]).resolve().parent == SAMPLE.resolve() for file in corpus.files)


def task_settings(arguments: ModelArguments, tasks: Sequence[Task], corpus: Corpus) -> dict[str, Any]:
    """The part of a config that every architecture has."""
    names = [task.name for task in tasks]
    groups = {name: list(own) for name, own in corpus.groups.items() if name in names}
    return {
        "cleanup": [name for name in arguments.cleanup if name != "none"],
        "tasks": [task.model_dump(mode="json", exclude_defaults=True) for task in tasks],
        "heads": design_heads(tasks, arguments.heads, groups),
        "statistics": {task.name: statistics_of(corpus.gold[task.name], task.scheme).to_dict() for task in tasks},
        "thresholds": {t.name: default_thresholds(t.scheme, arguments.heads != "hard").tolist() for t in tasks},
        # The shares of `icm` are not probabilities, so they are never a checkpoint's default.
        "decoding": "top" if arguments.decode == "top" else "probability",
        "trained_on_sample": uses_sample(corpus),
        "trained_on": known_sets(corpus),
    }


def _token_settings(tokenizer: SixvotesTokenizer) -> dict[str, Any]:
    ids = {role: getattr(tokenizer, f"{role}_token_id") for role in ("cls", "sep", "bos", "eos", "pad")}
    named = {f"{role}_token_id": ids[role] for role in ("bos", "eos", "pad")}
    return {"special_token_ids": sorted(set(ids.values()) - {None}), **named}


def build_model(arguments: ModelArguments, tasks: Sequence[Task], corpus: Corpus) -> tuple[Network, SixvotesTokenizer]:
    settings = task_settings(arguments, tasks, corpus)
    settings["head_dropout"] = arguments.head_dropout
    if arguments.architecture == "lstm":
        words = word_tokenizer(corpus.texts, arguments.cleanup)
        tokenizer = SixvotesTokenizer.wrap(words, arguments.cleanup, arguments.max_length, append_eos=False)
        config = LstmConfig(vocab_size=len(words), pooling=arguments.pooling, **settings, **_token_settings(tokenizer))
        return LstmModel(config), tokenizer
    if arguments.architecture == "stock" and len(settings["heads"]) > 1:
        names = ", ".join(task.name for task in tasks)
        raise SixvotesError(f"A stock model answers one task, without annotator groups. Choose --tasks from {names}.")
    model, tokenizer = _around_encoder(arguments, settings)
    _freeze(model, arguments)
    return model, tokenizer


def _around_encoder(arguments: ModelArguments, settings: dict[str, Any]) -> tuple[Network, SixvotesTokenizer]:
    name = arguments.model_name_or_path
    pretrained = load_encoder(name, arguments.revision)
    encoder, earlier = pretrained.encoder, pretrained.earlier
    family = encoder.config.model_type
    is_decoder = family in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and family not in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if is_decoder:
        logger.info("%s reads left to right, so it is pooled at its last token.", name)
        encoder.config.use_cache = False
    # RoBERTa's family spends two positions on padding.
    positions = getattr(encoder.config, "max_position_embeddings", arguments.max_length + 2) - 2
    max_length = min(arguments.max_length, positions)
    tokenizer = SixvotesTokenizer.wrap(pretrained.tokenizer, arguments.cleanup, max_length, is_decoder and not earlier)
    settings |= {
        "encoder_config": encoder.config,
        # Left out, this resets the encoder's attention, which then ignores the padding mask.
        "attn_implementation": encoder.config._attn_implementation,
        "pooling": "last" if is_decoder else arguments.pooling,
        "base_model": name if is_hub_id(name) else None,
        **_token_settings(tokenizer),
    }
    model: Network
    if arguments.architecture == "stock":
        try:
            model = StockModel(StockConfig(**settings))
        except ValueError as error:
            raise SixvotesError(f"transformers has no classifier for {name}: {first_line(error)}.") from None
        model.encoder.load_state_dict(encoder.state_dict(), strict=False)  # one of the two may lack a pooler
    else:
        model = SixvotesModel(SixvotesConfig(**settings), encoder)
    if earlier:
        carry_over(earlier, model)
    return model, tokenizer


def _freeze(model: Network, arguments: ModelArguments) -> None:
    if arguments.freeze_word_embeddings:
        model.encoder.get_input_embeddings().requires_grad_(False)
    layers = layer_count(model)
    if arguments.freeze_layers > layers:
        raise SixvotesError(f"--freeze_layers is {arguments.freeze_layers}, but the encoder has {layers} layers.")
    for name, parameter in model.encoder.named_parameters():
        if arguments.freeze_layers and depth_of(name, layers) <= arguments.freeze_layers:
            parameter.requires_grad_(False)
