"""What a checkpoint needs to give the same scores on transformers 4.57 and early 5, where many will load it."""

from dataclasses import Field, is_dataclass
from typing import TYPE_CHECKING, Any

import transformers
from transformers import PretrainedConfig

IS_VERSION_4 = transformers.__version__.startswith("4.")

if TYPE_CHECKING or is_dataclass(PretrainedConfig):
    BaseConfig = PretrainedConfig
else:

    class BaseConfig(PretrainedConfig):
        """Later versions make every config a dataclass, and then do this themselves."""

        def __init__(self, **kwargs):
            for name in type(self).__annotations__:
                default = getattr(type(self), name)
                default = default.default_factory() if isinstance(default, Field) else default  # type: ignore[misc]
                setattr(self, name, kwargs.pop(name, default))
            self.__post_init__(**kwargs)

        def __post_init__(self, **kwargs):
            super().__init__(**kwargs)


def version_4_names(encoder: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that version 4 needs in an encoder's config, or it would silently use default rotary settings.

    Version 5 keeps those settings under `rope_parameters`: either directly, or for each kind of attention. An encoder
    without them needs no keys.
    """
    rope = encoder.get("rope_parameters") or {}
    full = rope.get("full_attention") or rope
    sliding = rope.get("sliding_attention") or {}
    if "rope_theta" not in full:
        return {}
    if encoder.get("model_type") == "modernbert":
        return {"global_rope_theta": full["rope_theta"], "local_rope_theta": sliding["rope_theta"]}
    names = {name: full[name] for name in ("rope_theta", "partial_rotary_factor") if name in full}
    if full.get("rope_type", "default") != "default":
        names["rope_scaling"] = full
    return names | ({"rope_local_base_freq": sliding["rope_theta"]} if sliding else {})


def for_older_versions(config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    """Change the content of a `config.json` and a `tokenizer_config.json` in place, so that version 4 reads them too.

    This is for a checkpoint without code of its own. In any other, `SixvotesConfig` adds the names when it is loaded.
    """
    config |= version_4_names(config)
    if tokenizer.get("tokenizer_class") == "TokenizersBackend":
        tokenizer["tokenizer_class"] = "PreTrainedTokenizerFast"
