"""From what `--model` names to a predictor."""

import logging
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ..data_prep.catalog.data_sets import SAMPLE_NOTICE
from ..data_prep.corpus import Corpus
from ..data_prep.options import ModelInputOptions, ReadOptions
from ..data_prep.predictions.matching import matched
from ..data_prep.predictions.runs import Run
from ..errors import SixvotesError
from .answering import Rules, rules_from_config
from .backends import BACKENDS
from .checkpoints import METRICS_FILE, OUT_OF_FOLD_FILE, Members, Models, find_members, read_config, read_object
from .ensemble import Ensemble, merge_rules
from .outside import OutsidePredictor
from .predictor import Predictor

logger = logging.getLogger(__name__)


def load_predictor(
    model: Models,
    backend: str = "torch",
    device: str | None = None,
    revision: str | None = None,
    outside: Models = (),
) -> Predictor:
    """`model` is a folder or a Hub id; several, or the folder of an ensemble, are averaged.

    `backend` is `torch`, `onnx` or `onnx-int8`. `revision` is a branch, tag or commit on the Hub. `outside` are the
    files of probabilities that a blend needs, if it was fitted with any.
    """
    return load_folders(find_for_backend(model, backend, revision, outside), backend, device)


def find_for_backend(model: Models, backend: str, revision: str | None, outside: Models = ()) -> Members:
    if backend not in BACKENDS:
        raise SixvotesError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
    members = find_members(model, revision, BACKENDS[backend].files)
    members.outside = list(map(Path, [outside] if isinstance(outside, str | Path) else outside))
    if len(members.outside) != (wanted := len(members.fitted.get("outside", ()))):
        raise SixvotesError(
            f"This blend was fitted with {wanted} of --outside's files, so `predict` and `submit` need as many, "
            "in the same order, for their own posts. Other commands cannot use it."
            if wanted
            else "--outside goes with a blend that was fitted with it. Make one with `sixvotes blend`."
        )
    return members


def load_folders(folders: Members, backend: str, device: str | None) -> Predictor:
    if any([read_config(folder).get("trained_on_sample") for folder in folders]):  # noqa: C419  (checks them all)
        logger.warning("This model was trained on %s.", SAMPLE_NOTICE)
    fitted, files = folders.fitted, zip(folders.outside, folders.fitted.get("outside", ()), strict=True)
    outside = [OutsidePredictor(Run(path), read_rules(folders), tasks) for path, tasks in files]
    members = [*(load_member(folder, backend, device) for folder in folders), *outside]
    if len(members) == 1 and not fitted:
        return members[0]
    return Ensemble(members, fitted)


def load_member(folder: Path, backend: str, device: str | None) -> Predictor:
    predictor: Predictor = resolve_name(BACKENDS[backend].load)(folder, backend, device)
    return predictor


def read_rules(folders: Sequence[Path]) -> Rules:
    """The models' tasks, without loading their weights."""
    return merge_rules([rules_from_config(read_config(folder)) for folder in folders])


def out_of_fold(name: str, folders: Members, corpus: Corpus) -> OutsidePredictor:
    """What the members of a run with folds predicted for the training items that they never saw."""
    path, rules = folders[0].parent / OUT_OF_FOLD_FILE, read_rules(folders)
    if len(folders) == 1 or not path.is_file():
        raise SixvotesError(f"{name} has no {OUT_OF_FOLD_FILE}. Train it with --folds, and name the whole run.")
    if read_object(path.with_name(METRICS_FILE)).get("decode") != "probability":
        raise SixvotesError(f"{path} holds no probabilities. Train {name} with --decode probability.")
    return OutsidePredictor(matched(Run(path), corpus, len(corpus)), rules, list(rules))


def with_context_of(folders: Sequence[Path], options: ReadOptions) -> ReadOptions:
    """How to read the input of these models: with the columns of their training, unless others are named."""
    trained = list(dict.fromkeys(name for own in folders for name in read_config(own).get("context_columns", ())))
    if set(options.context) > set(trained):
        columns = f"with the context {', '.join(trained)} and no more" if trained else "without context"
        raise SixvotesError(f"This model was trained {columns}. Leave out the context that it cannot read.")
    given: dict[str, Any] = vars(options) | {"context_column": options.context_column or trained}
    given["trained_text_column"] = read_config(folders[0]).get("text_column") if folders else None
    return ModelInputOptions(**given)
