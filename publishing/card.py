"""The model card, written from what a run's folder holds."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import EvalResult, ModelCardData

from ..configs import read_yaml
from ..data_prep.catalog.data_sets import DATA_SETS
from ..files import markdown_text
from ..inference.checkpoints import METRICS_FILE, ONNX_FILES, RECIPE_FILE, members_of, read_config, read_object
from ..inference.kinds import MODEL_KINDS
from ..inference.loading import read_rules

MARKER = "<!-- Written by sixvotes. Remove this line to keep your edits. -->"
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
    *("seeds", "lora_target_modules", "annotator_groups", "long_posts"),
)
_NUMBER_OR_SWITCH = re.compile(r"true|false|-?[\d.]+(e-?\d+)?")


def is_users_card(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return bool(text.strip()) and MARKER not in text


def public_recipe(folder: Path) -> dict[str, Any]:
    """The run's settings, without its data and anything else that is local."""
    if not (folder / RECIPE_FILE).is_file():
        return {}
    base = read_config(members_of(folder)[0]).get("base_model")
    recipe = {"model_name_or_path": base} if base else {}
    for key, value in read_yaml(folder / RECIPE_FILE).items():
        if key in _PUBLIC_WORDS or (key == "revision" and base):
            recipe[key] = value
        elif isinstance(value, str) and _NUMBER_OR_SWITCH.fullmatch(value) and not re.search("column|name|sheet", key):
            recipe[key] = yaml.safe_load(value)
    return recipe


def _metric_titles(scores: Mapping[str, Any]) -> dict[str, str]:
    """A single-label child task adds the figure by which EDOS ranks B and C."""
    has_child = any("f1_macro_given_yes" in own for own in scores.values())
    return METRIC_TITLES | ({"f1_macro_given_yes": "Macro-F1 on YES posts"} if has_child else {})


def _result_rows(scores: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"task": task, "language": language, **own}
        for task, whole in scores.items()
        for language, own in {"all": whole, **whole.get("per_language", {})}.items()
    ]


def _front_matter(name: str, config: Mapping[str, Any], scores: Mapping[str, Any], sets: list[str]) -> str:
    spoken = {language for own in scores.values() for language in own.get("per_language", {})}
    spoken = spoken or {language for key in sets if key in DATA_SETS for language in DATA_SETS[key].languages}
    spoken = spoken or ({"en", "es"} if config.get("trained_on_sample") else set())
    titles = [DATA_SETS[key].title if key in DATA_SETS else "Own data" for key in sets]
    data = " and ".join(titles) or ("Bundled sample" if config.get("trained_on_sample") else "Own data")
    # The Hub tells results apart by their data set, so each task is a configuration of it.
    kind = "text-classification", data.lower().replace(" ", "-"), data
    results = [
        EvalResult(
            *kind,
            metric,
            round(own[metric], 4),
            task,
            dataset_config=task,
            dataset_split="validation",
            metric_name=title,
        )
        for task, own in scores.items()
        for metric, title in _metric_titles(scores).items()
        if own.get(metric) is not None
    ]
    return ModelCardData(
        pipeline_tag="text-classification",
        library_name="transformers",
        base_model=config.get("base_model"),
        language=sorted(language for language in spoken if re.fullmatch("[a-z]{2,3}", language)) or None,
        tags=["sixvotes", "annotator-disagreement"],
        model_name=name.rpartition("/")[2] if results else None,
        eval_results=results or None,
    ).to_yaml()


def model_card(folder: Path, name: str) -> str:
    """`name` is what the examples load: a Hub id, or the folder's own name."""
    members = members_of(folder)
    config, report = read_config(members[0]), read_object(folder / METRICS_FILE)
    scores, sets = report.get("tasks", {}), config.get("trained_on", [])
    every_set = list(dict.fromkeys([*config.get("trained_earlier_on", []), *sets]))
    tasks = [rule.task for rule in read_rules(members).values()]
    recipe = public_recipe(folder)
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": markdown_text, "literal": lambda value: json.dumps(value).replace("`", r"\x60")}
    template = environment.from_string(Path(__file__).with_name("card.md.jinja").read_text(encoding="utf-8"))
    return template.render(
        front_matter=_front_matter(name, config, scores, sets),
        marker=MARKER,
        name=name,
        config=config,
        members=len(members) if members != [folder] else 0,
        outside="outside" in members.fitted,
        has_code=MODEL_KINDS[config["model_type"]].has_code,
        has_votes=any("resolution" in head and len(head["classes"]) == 2 for head in config["heads"]),
        has_annotators=any(head["kind"] == "annotators" for head in config["heads"]),
        has_onnx=all(any((member / file).is_file() for file in ONNX_FILES.values()) for member in members),
        tasks=tasks,
        predicts_shares=recipe.get("heads") != "hard" and any(task.scheme.panel_size > 1 for task in tasks),
        known_sets=[DATA_SETS[key] for key in every_set if key in DATA_SETS],
        has_own_data="own" in every_set or not (every_set or config.get("trained_on_sample")),
        report=report,
        metrics=_metric_titles(scores),
        rows=_result_rows(scores),
        recipe=yaml.safe_dump(recipe, sort_keys=False).replace("`", "'"),
    )
