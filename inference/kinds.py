"""An entry per kind of model: how it is built, loaded, saved and exported. Its classes are imported on first use."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from ..baselines.estimators import CONSTANTS, ESTIMATORS


@dataclass(frozen=True)
class ModelKind:
    architectures: tuple[str, ...]  # the values of --architecture that make it
    model_class: str
    loader: str = "from_pretrained"  # the methods that read and write a finished model
    saver: str = "save_pretrained"
    is_network: bool = True  # the Trainer trains it; otherwise its class has `fit`
    is_baseline: bool = False  # its vocabulary is the training text, so it is neither exported nor continued
    has_code: bool = False  # the code in `modeling` travels with it
    has_one_head: bool = False
    heads: tuple[str, ...] = ()  # the values of --heads and --pooling that it takes, if not all
    poolings: tuple[str, ...] = ()

    @property
    def model(self) -> Any:
        return resolve_name(f"sixvotes.{self.model_class}")


MODEL_KINDS = {  # by `model_type`
    "sixvotes": ModelKind(("sixvotes",), "modeling.modeling_sixvotes:SixvotesModel", has_code=True),
    "sixvotes-stock": ModelKind(
        ("stock",), "modeling.stock:StockModel", "from_bare", "save_bare", has_one_head=True, heads=("hard", "soft")
    ),
    "sixvotes-lstm": ModelKind(("lstm",), "baselines.lstm:LstmModel", is_baseline=True, poolings=("last", "attention")),
    "sixvotes-classical": ModelKind(
        (*CONSTANTS, *ESTIMATORS),
        "baselines.classical:ClassicalModel",
        is_network=False,
        is_baseline=True,
        heads=("hard",),
    ),
}
ARCHITECTURES = {name: kind for kind in MODEL_KINDS.values() for name in kind.architectures}


def sixvotes_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return sixvotes' settings from a config. A `stock` checkpoint keeps them under one key of an ordinary config."""
    return dict(config["sixvotes"] if isinstance(config.get("sixvotes"), dict) else config)


def kind_of(config: Mapping[str, Any]) -> ModelKind | None:
    return MODEL_KINDS.get(str(sixvotes_settings(config).get("model_type")))
