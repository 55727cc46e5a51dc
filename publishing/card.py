"""The model card, written from what a run's folder holds."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import EvalResult, ModelCardData

from ..configs import read_yaml
from ..data_prep.data_sets import DATA_SETS
from ..files import cache_folder, markdown_text, write_text
from ..inference.saved_model import SavedModel
from ..storage.card_edits import MARKER, TEMPLATE, CardEdits, is_handwritten
from ..storage.checkpoints import CARD_FILE, DETECTOR, METRICS_FILE, RECIPE_FILE, read_kind, read_object

logger = logging.getLogger(__name__)

METRIC_TITLES = {
    "f1_macro": "Macro-F1",
    "accuracy": "Accuracy",
    "icm_hard_norm": "ICM-Hard, normalised",
    "icm_soft_norm": "ICM-Soft, normalised",
    "cross_entropy": "Cross entropy",
}
# Any other text among the settings may be a path, a host or a column's name.
_PUBLIC_WORDS = (
    *("architecture", "heads", "pooling", "cleanup", "decode", "calibration", "tune_thresholds", "tasks", "optim"),
    *("lr_scheduler_type", "train_sampling_strategy", "eval_strategy", "save_strategy", "metric_for_best_model"),
    *("seeds", "lora_target_modules", "annotator_groups", "long_posts", "loss"),
)
_NUMBER_OR_SWITCH = re.compile(r"true|false|-?[\d.]+(e-?\d+)?")


def write_card(folder: Path, name: str | None = None, made_from: Sequence[SavedModel] = ()) -> None:
    """Write the model's card, with what the user added to the folder's earlier card and to those of `made_from`.

    A README that the user wrote herself stays. A baseline cannot be published, so its card holds only her additions.
    """
    path = folder / CARD_FILE
    if is_handwritten(path):
        logger.warning("warning: %s keeps its own %s. Check that it still describes the model.", folder, CARD_FILE)
        return
    # The template credits the detector's data, and the rest of its card, in the cache, holds only for the detector.
    sources = [source for model in made_from for source in model.folders if source.parent != cache_folder()]
    edits = CardEdits.read([path, *(source / CARD_FILE for source in sources)])
    if not any(read_kind(member).is_baseline for member in SavedModel.at(folder).members):
        write_text(path, edits.added_to(model_card(folder, name or folder.resolve().name, names_annotators=True)))
    elif edits:
        write_text(path, edits.added_to(f"{MARKER}\n"))
    else:
        path.unlink(missing_ok=True)


def public_recipe(folder: Path) -> dict[str, Any]:
    """Return the run's settings, without its data and anything else that is local."""
    if not (folder / RECIPE_FILE).is_file():
        return {}
    base = SavedModel.at(folder).configs[0].get("base_model")
    recipe = {"model_name_or_path": base} if base else {}
    for key, value in read_yaml(folder / RECIPE_FILE).items():
        if key in _PUBLIC_WORDS or (key == "revision" and base):
            recipe[key] = value
        elif isinstance(value, str) and _NUMBER_OR_SWITCH.fullmatch(value) and not re.search("column|name|sheet", key):
            recipe[key] = yaml.safe_load(value)
    return recipe


def _metric_titles(scores: Mapping[str, Any]) -> dict[str, str]:
    """Return the metrics to show. A single-label child task adds the figure by which EDOS ranks B and C."""
    has_child = any("f1_macro_given_yes" in task_scores for task_scores in scores.values())
    return METRIC_TITLES | ({"f1_macro_given_yes": "Macro-F1 on YES posts"} if has_child else {})


def _result_rows(scores: Mapping[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for task, task_scores in scores.items():
        by_language = {"all": task_scores, **task_scores.get("per_language", {})}
        rows += [{"task": task, "language": language, **values} for language, values in by_language.items()]
    return rows


def _scored_on(model: SavedModel, report: Mapping[str, Any]) -> str:
    """Name the data that the report's scores were measured on.

    An earlier release's report does not say. It used the training data, unless the model was tuned or blended.
    """
    names = report.get("data")
    if names is None and not (model.is_blend or model.has_any("tuned_on")):
        names = model.listed("trained_on")
        if not names and model.has_any("trained_on_sample"):
            names = ["sample"]
    titles = {"sample": "Bundled sample"} | {key: known.title for key, known in DATA_SETS.items()}
    return " and ".join(titles.get(name, "Own data") for name in names or ["own"])


def _base_models(model: SavedModel) -> list[str]:
    return list(dict.fromkeys(config["base_model"] for config in model.configs if config.get("base_model")))


def _shared_setting(model: SavedModel, field: str) -> Any:
    """Return a field of the members' configs, or None if they differ in it."""
    values = {config.get(field) for config in model.configs}
    return values.pop() if len(values) == 1 else None


def _front_matter(name: str, model: SavedModel, report: Mapping[str, Any]) -> str:
    scores, data, bases = report.get("tasks", {}), _scored_on(model, report), _base_models(model)
    sets = [DATA_SETS[key] for key in model.listed("trained_on") if key in DATA_SETS]
    languages = {language for task_scores in scores.values() for language in task_scores.get("per_language", {})}
    languages = languages or {language for known in sets for language in known.languages}
    languages = languages or ({"en", "es"} if model.has_any("trained_on_sample") else set())
    # The Hub tells results apart by their data set, so each task is a configuration of it.
    kind = "text-classification", data.lower().replace(" ", "-"), data
    results = []
    for task, task_scores in scores.items():
        for metric, title in _metric_titles(scores).items():
            if task_scores.get(metric) is not None:
                value = round(task_scores[metric], 4)
                results.append(
                    EvalResult(
                        *kind, metric, value, task, dataset_config=task, dataset_split="validation", metric_name=title
                    )
                )
    return ModelCardData(
        pipeline_tag="text-classification",
        library_name="transformers",
        base_model=bases[0] if len(bases) == 1 else bases or None,
        language=sorted(language for language in languages if re.fullmatch("[a-z]{2,3}", language)) or None,
        tags=["sixvotes", "annotator-disagreement"],
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    ).to_yaml()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": markdown_text, "literal": lambda value: json.dumps(value).replace("`", r"\x60")}
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8"))


def model_card(folder: Path, name: str, names_annotators: bool = False) -> str:
    """Render one card for all members. `name` is what the examples load: a Hub id, or the folder's name."""
    model, report = SavedModel.at(folder), read_object(folder / METRICS_FILE)
    scores = report.get("tasks", {})
    members, data_sets = model.members, model.data_sets
    heads = [head for config in model.configs for head in config["heads"]]
    recipe = public_recipe(folder)
    return _template().render(
        front_matter=_front_matter(name, model, report),
        marker=MARKER,
        name=name,
        model=model,
        shared=lambda field: _shared_setting(model, field),
        base_models=_base_models(model),
        members=len(members) if members != (folder,) else 0,
        has_code=read_kind(members[0]).has_code,
        has_votes=any("resolution" in head and len(head["classes"]) == 2 for head in heads),
        has_annotators=any(head["kind"] == "annotators" for head in heads),
        names_annotators=names_annotators and any(head.get("tables") for head in heads),
        scored_on=_scored_on(model, report),
        has_onnx=all(any(member.glob("onnx/model*.onnx")) for member in members),
        predicts_shares=recipe.get("heads") != "hard" and any(task.scheme.panel_size > 1 for task in model.tasks),
        known_sets=[DATA_SETS[key] for key in data_sets if key in DATA_SETS],
        from_detector=DETECTOR in data_sets,
        has_own_data="own" in data_sets or not (data_sets or model.has_any("trained_on_sample")),
        report=report,
        metrics=_metric_titles(scores),
        rows=_result_rows(scores),
        recipe=yaml.safe_dump(recipe, sort_keys=False).replace("`", "'"),
    )
