"""Sexism detection when annotators disagree. The public names load on first use, so this imports no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Each public name and its module. A new one also needs a line under TYPE_CHECKING, and an entry in docs/python.md.
_PUBLIC = {
    "Corpus": ".data_prep.corpus",
    "Predictor": ".inference.predictor",
    "ReadOptions": ".data_prep.options",
    "SixvotesError": ".errors",
    "SixvotesModel": ".modeling.modeling_sixvotes",
    "SixvotesTrainer": ".training.trainer",
    "build_trainer": ".training.launch",
    "load_predictor": ".inference.saved_model",
    "measure_agreement": ".analysis.agreement",
    "metric_path": ".analysis.scoring",
    "read_corpus": ".data_prep.loading",
    "score_predictions": ".analysis.scoring",
    "to_dataframe": ".data_prep.flat_predictions",
    "train_model": ".training.launch",
}
__all__ = list(_PUBLIC)

if TYPE_CHECKING:
    from .analysis.agreement import measure_agreement as measure_agreement
    from .analysis.scoring import metric_path as metric_path
    from .analysis.scoring import score_predictions as score_predictions
    from .data_prep.corpus import Corpus as Corpus
    from .data_prep.flat_predictions import to_dataframe as to_dataframe
    from .data_prep.loading import read_corpus as read_corpus
    from .data_prep.options import ReadOptions as ReadOptions
    from .errors import SixvotesError as SixvotesError
    from .inference.predictor import Predictor as Predictor
    from .inference.saved_model import load_predictor as load_predictor
    from .modeling.modeling_sixvotes import SixvotesModel as SixvotesModel
    from .training.launch import build_trainer as build_trainer
    from .training.launch import train_model as train_model
    from .training.trainer import SixvotesTrainer as SixvotesTrainer


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name], __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *_PUBLIC]
