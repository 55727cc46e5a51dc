"""The model card. This file collects the facts from a run's folder, and `storage/card.md.jinja` has the words.

`storage/card_edits.py` takes any line of a card that the template cannot have written for the user's own. So put new
sentences into the template, and pass it only values. The card is public, so no value may be a local path or a post.

Throughout, `report` is the content of validation_metrics.json, and `scores` is its `tasks`: the metrics by task. Both
are empty for a model without that file.
"""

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
from ..files import cache_folder, files_in, markdown_text, write_text
from ..inference.saved_model import SavedModel
from ..storage import migrations
from ..storage.card_edits import GENERATED_TAGS, MARKER, TEMPLATE, CardEdits, is_handwritten
from ..storage.checkpoints import CARD_FILE, DETECTOR, METRICS_FILE, RECIPE_FILE, read_kind, read_object
from ..storage.formats import GRAPHS

logger = logging.getLogger(__name__)

METRIC_TITLES = {  # the columns of the results, in the card and in `report`
    "f1_macro": "Macro-F1",
    "accuracy": "Accuracy",
    "icm_hard_norm": "ICM-Hard, normalised",
    "icm_soft_norm": "ICM-Soft, normalised",
    "cross_entropy": "Cross entropy",
}
# The settings that are published whatever their value. Any other text may be a path, a host or a column's name.
_PUBLIC_SETTINGS = (
    *("architecture", "heads", "pooling", "cleanup", "decode", "calibration", "tune_thresholds", "tasks", "optim"),
    *("lr_scheduler_type", "train_sampling_strategy", "eval_strategy", "save_strategy", "metric_for_best_model"),
    *("seeds", "lora_target_modules", "annotator_groups", "long_posts", "loss", "compute_loss_func", "trainer_class"),
)
_NUMBER_OR_SWITCH = re.compile(r"true|false|-?[\d.]+(e-?\d+)?")


def write_card(folder: Path, name: str | None = None, made_from: Sequence[SavedModel] = ()) -> None:
    """Write the card of the model in `folder`, and keep what the user added to earlier cards.

    A README that the user wrote from scratch stays as it is. A baseline cannot be published, so its card holds only the
    user's additions, and without any it has no card.

    Args:
        folder: A finished run.
        name: What the card's examples load: a Hub id, or by default the folder's name.
        made_from: The models that this one was continued, tuned or blended from. Additions to their cards carry over.
    """
    path = folder / CARD_FILE
    if is_handwritten(path):
        logger.warning("warning: %s keeps its own %s. Check that it still describes the model.", folder, CARD_FILE)
        return
    earlier_cards = [path]
    for model in made_from:
        # A model in the cache is the detector. Its card holds only for itself, and the template credits its data.
        earlier_cards += [source / CARD_FILE for source in model.folders if source.parent != cache_folder()]
    edits = CardEdits.read(earlier_cards)
    if not any(read_kind(member).is_baseline for member in SavedModel.at(folder).members):
        write_text(path, edits.added_to(model_card(folder, name or folder.resolve().name, names_annotators=True)))
    elif edits:
        write_text(path, edits.added_to(f"{MARKER}\n"))
    else:
        path.unlink(missing_ok=True)


def public_recipe(folder: Path) -> dict[str, Any]:
    """Return the run's settings, without its data and anything else that is local. They are {} without a recipe.

    Beside the `_PUBLIC_SETTINGS`, numbers and switches are kept, unless their key says that they name something: a
    column or a sheet may be called `2024`. `read_yaml` gives such values as text, so they get their types back here.
    """
    if not (folder / RECIPE_FILE).is_file():
        return {}
    base = SavedModel.at(folder).configs[0].get("base_model")
    recipe = {"model_name_or_path": base} if base else {}
    for key, value in read_yaml(folder / RECIPE_FILE).items():
        if key in _PUBLIC_SETTINGS or (key == "revision" and base):
            recipe[key] = value
        elif isinstance(value, str) and _NUMBER_OR_SWITCH.fullmatch(value) and not re.search("column|name|sheet", key):
            recipe[key] = yaml.safe_load(value)
    return recipe


def _metric_titles(scores: Mapping[str, Any]) -> dict[str, str]:
    """Return the titles of the metrics to show. A single-label child task adds the one by which EDOS ranks B and C."""
    has_child = any("f1_macro_given_yes" in task_scores for task_scores in scores.values())
    return METRIC_TITLES | ({"f1_macro_given_yes": "Macro-F1 on YES posts"} if has_child else {})


def _result_rows(scores: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of the table of results: for each task, one for all posts and one for each language."""
    rows = []
    for task, task_scores in scores.items():
        by_language = {"all": task_scores, **task_scores.get("per_language", {})}
        rows += [{"task": task, "language": language, **values} for language, values in by_language.items()]
    return rows


def _scored_on(model: SavedModel, report: Mapping[str, Any]) -> str:
    """Name the data that the report's scores were measured on."""
    names = migrations.validation_data(report, model.configs[0], model.is_blend)
    titles = {"sample": "Bundled sample"} | {key: known.title for key, known in DATA_SETS.items()}
    return " and ".join(titles.get(name, "Own data") for name in names or ["own"])


def _base_models(model: SavedModel) -> list[str]:
    return list(dict.fromkeys(config["base_model"] for config in model.configs if config.get("base_model")))


def _shared_setting(model: SavedModel, field: str) -> Any:
    """Return a field of the members' configs, or None if they differ in it or lack it."""
    values = {config.get(field) for config in model.configs}
    return values.pop() if len(values) == 1 else None


def _languages(model: SavedModel, scores: Mapping[str, Any]) -> list[str]:
    """Return the codes of the languages that the model was scored in, or else of those in its known training data."""
    languages = set()
    for task_scores in scores.values():
        languages.update(task_scores.get("per_language", ()))
    if not languages:
        for name in DATA_SETS.keys() & model.listed("trained_on"):
            languages.update(DATA_SETS[name].languages)
    if not languages and model.has_any("trained_on_sample"):
        languages = {"en", "es"}
    return sorted(language for language in languages if re.fullmatch("[a-z]{2,3}", language))


def _eval_results(scores: Mapping[str, Any], data_title: str) -> list[EvalResult]:
    """Return the scores as the Hub shows them beside a model."""
    results = []
    for task, task_scores in scores.items():
        for metric, title in _metric_titles(scores).items():
            if task_scores.get(metric) is None:
                continue
            result = EvalResult(
                task_type="text-classification",
                task_name=task,
                dataset_type=data_title.lower().replace(" ", "-"),
                dataset_name=data_title,
                dataset_config=task,  # the Hub tells results apart only by their data set
                dataset_split="validation",
                metric_type=metric,
                metric_name=title,
                metric_value=round(task_scores[metric], 4),
            )
            results.append(result)
    return results


def _front_matter(name: str, model: SavedModel, report: Mapping[str, Any]) -> str:
    """Return the card's metadata for the Hub, as YAML."""
    scores = report.get("tasks", {})
    results = _eval_results(scores, _scored_on(model, report))
    bases = _base_models(model)
    base_model = bases[0] if len(bases) == 1 else bases
    return ModelCardData(
        pipeline_tag="text-classification",
        library_name="transformers",
        base_model=base_model or None,
        language=_languages(model, scores) or None,
        tags=GENERATED_TAGS,
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    ).to_yaml()


@cache
def _template() -> jinja2.Template:
    """Return the template. Its filter `text` escapes users' text for Markdown, and `literal` for a Python listing."""
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": markdown_text, "literal": lambda value: json.dumps(value).replace("`", r"\x60")}
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8"))


def _abilities(model: SavedModel, recipe: Mapping[str, Any]) -> dict[str, bool]:
    """Return the switches by which the template chooses its examples, and its account of the scores.

    Returns:
        has_code: The pipeline needs `trust_remote_code`.
        has_onnx: Every member has an ONNX graph.
        has_votes: A YES / NO task predicts the number of YES votes.
        has_annotators: The model has learnt how individual annotators vote.
        predicts_shares: A score is a share of a panel's votes, and not the confidence in one label.
    """
    abilities = {"has_code": read_kind(model.members[0]).has_code}
    abilities["has_onnx"] = all(files_in(member, *GRAPHS.values()) for member in model.members)
    # Only a head that counts votes has a `resolution`.
    abilities["has_votes"] = any("resolution" in head and len(head["classes"]) == 2 for head in model.heads)
    abilities["has_annotators"] = any(head["kind"] == "annotators" for head in model.heads)
    has_panels = any(task.scheme.panel_size > 1 for task in model.tasks)
    abilities["predicts_shares"] = has_panels and recipe.get("heads") != "hard"
    return abilities


def model_card(folder: Path, name: str, names_annotators: bool) -> str:
    """Render the card of the model in `folder`, which is one card for all its members.

    Args:
        folder: A finished run, or a copy of one.
        name: What the examples load: a Hub id, or the folder's name.
        names_annotators: Whether the config beside the card keeps any tables of named annotators.
    """
    model = SavedModel.at(folder)
    report = read_object(folder / METRICS_FILE)
    scores = report.get("tasks", {})
    recipe = public_recipe(folder)
    data_sets = model.data_sets
    known_sets = [DATA_SETS[key] for key in data_sets if key in DATA_SETS]
    has_own_data = "own" in data_sets or not (data_sets or model.has_any("trained_on_sample"))
    ensemble_size = 0 if model.members == (folder,) else len(model.members)  # 0 for a plain checkpoint
    has_tables = any(head.get("tables") for head in model.heads)
    recipe_listing = yaml.safe_dump(recipe, sort_keys=False).replace("`", "'")  # a backtick could end the listing
    return _template().render(
        **_abilities(model, recipe),
        front_matter=_front_matter(name, model, report),
        marker=MARKER,
        name=name,
        model=model,
        shared=lambda field: _shared_setting(model, field),
        base_models=_base_models(model),
        members=ensemble_size,
        names_annotators=names_annotators and has_tables,
        scored_on=_scored_on(model, report),
        known_sets=known_sets,
        from_detector=DETECTOR in data_sets,
        has_own_data=has_own_data,
        report=report,
        metrics=_metric_titles(scores),
        rows=_result_rows(scores),
        recipe=recipe_listing,
    )
