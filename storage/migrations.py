"""Every rule for what an earlier release stored. Such a model keeps its own clean-ups, and gives the scores it gave.

A checkpoint's `config.json` has a `format_version`:

- Formats 1 and 2 do not say which label is harmless, how many steps their clean-up has, or what `tune` aimed for.
- Format 3 lacks only `least_context`, whose default is right for it.
- Format 4 is today's.

A new rule takes what was stored, in any format, and returns what today's code expects. `tests/releases/` has
checkpoints of each release to test it on.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from tokenizers import Tokenizer, normalizers

from ..data_prep.tasks import Task, harmless_by_name, ratings_of
from ..modeling.cleanups_sixvotes import CLEANUPS, LETTER, SMALL_CAPITALS, Cleanups, Rule, after_letter, cleaner

logger = logging.getLogger(__name__)

Stored = Mapping[str, Any]  # the content of a JSON or YAML file

CHECKPOINT_FORMAT = 4  # `modeling` has its own copy, because it runs without this package
_FORMAT_2_STEPS = {"look_alikes": 63, "entities": 5, "spelling": 8}  # every other clean-up had one


def is_older(config: Stored) -> bool:
    """Tell whether a checkpoint has format 1 or 2."""
    return bool(config.get("format_version", 1) < 3)


def upgraded_recipe(settings: Stored) -> Stored:
    """Replace what a stored recipe or sweep names, but new runs are no longer offered."""
    if settings.get("long_posts") != "windows":
        return settings
    logger.warning("warning: `long_posts: windows` raised false alarms and is retired, so it is read as `whole`.")
    return {**settings, "long_posts": "whole"}


def upgraded(config: Stored) -> dict[str, Any]:
    """Return a checkpoint's settings with each task's `harmless`, and `cleanup_steps`. The `format_version` stays."""
    if not is_older(config):
        return dict(config)
    parents = {task.get("parent") for task in config["tasks"]}
    tasks = []
    bands = dict(config.get("bands", {}))
    for task in config["tasks"]:
        if task["name"] in parents:
            task = {**task, "harmless": task["labels"][0]}
        elif not task.get("parent") and not task.get("multi_label"):
            task = {**task, "harmless": harmless_by_name(task["labels"])}
        if task.get("harmless") not in (None, task["labels"][0]):
            bands.pop(task["name"], None)  # they were fitted the wrong way round, and would remove harmless posts
        tasks.append(task)
    steps = sum(_FORMAT_2_STEPS.get(name, 1) for name in set(config.get("cleanup", ())))
    return {**config, "tasks": tasks, "bands": bands, "cleanup_steps": steps}


def add_auto_model(config: dict[str, Any]) -> None:
    """Name the class for `AutoModel` in a config that gets today's code. The first release had no such class."""
    config.setdefault("auto_map", {})["AutoModel"] = "modeling_sixvotes.SixvotesEncoder"


def ensemble_parts(listing: Stored) -> list[int]:
    """Return how many members each run gave. Where that was not stored, a blend's members are taken to be unrelated."""
    members = len(listing["members"])
    return listing.get("parts") or ([1] * members if "weights" in listing else [members])


def validation_data(report: Stored, config: Stored, is_blend: bool) -> list[str]:
    """Return the names of the data sets on which a run's validation report was measured, as far as they are known.

    An earlier release's report does not say. It used the training data, unless the model was tuned or blended.
    """
    if "data" in report or is_blend or config.get("tuned_on"):
        return list(report.get("data") or ())
    return config.get("trained_on") or (["sample"] if config.get("trained_on_sample") else [])


def window_column(config: Stored, task: Task) -> int | None:
    """Return the class in which the answering window is lowest, under `--long_posts windows`. None weighs all alike.

    That is the harmless class. Where none was stored it is the first, whatever that meant, if the classes are ordered.
    """
    if task.can_flag and not is_older(config):
        return task.harmless_column
    ratings = ratings_of(task.classes)
    is_ordered = task.hierarchical or len(task.classes) == 2 or (ratings and ratings[0] == min(ratings))
    return 0 if is_ordered else None


# In the rules below, `tuning` is what `tune` wrote to: a single checkpoint's config, or an ensemble's listing.


def aims(tuning: Stored, config: Stored) -> dict[str, Any]:
    """Return the targets of `tune`. Format 2 kept one only as words, without its task, which the bands show."""
    if tuning.get("aims"):
        return dict(tuning["aims"])
    words = re.findall(r"(precision|confidence|review_budget)=([\d.]+)", config.get("tuned_on") or "")
    goal = {name: float(value) for name, value in words}
    return {"goals": dict.fromkeys(tuning.get("bands", ()), goal)} if "review_budget" in goal else {}


def bands_decide_label(tuning: Stored) -> bool:
    """Tell whether a post's label must agree with its action. Before format 3, which added `aims`, it did not."""
    return bool(tuning.get("aims"))


def usable_bands(tuning: Stored, task: Task) -> Mapping[str, float]:
    """Return a task's bands, unless they were fitted as if its first label were harmless although another one is."""
    if task.harmless_column and not tuning.get("aims"):
        return {}
    return dict(tuning.get("bands", {}).get(task.name, {}))


def warn_of_old_bands(name: str, config: Stored, tasks: Sequence[Task], tasks_with_bands: Sequence[Task]) -> None:
    """Warn where the model `name` was trained or tuned on a guess of which label is harmless."""
    if is_older(config) and any(task.harmless_column for task in tasks):
        logger.warning("warning: %s takes its harmful label for NO, so it has no bands. Train it again.", name)
    if not all(task.can_flag for task in tasks_with_bands):
        logger.warning(
            "warning: the bands of %s take its first label for the harmless one, which was a guess. Run `tune` "
            "again, with --positive_label.",
            name,
        )


def _format_2_look_alikes() -> Iterator[Rule]:
    """Yield the patterns and replacements of the clean-up `look_alikes`, as it was. They must never change."""
    # Cyrillic and Greek letters, and the Latin ones that they became.
    foreign = "асԁеһіјкорԛѕԝхуαικνορυАВСЕНІЈКМОРЅТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
    latin = "acdehijkopqswxyaikvopuABCEHIJKMOPSTXYABEZHIKMNOPTYX"
    # Invisible characters, and marks on letters.
    yield r"[\p{Cf}\x{115F}\x{1160}&&[^\x{200C}\x{200D}]]+", ""
    yield r"(?<=[\p{Latin}\p{Cyrillic}\p{Greek} ])[\p{M}\x{200C}\x{200D}]+", ""
    # Letters in black circles and squares, and small capitals.
    for place, letter in enumerate(ascii_uppercase):
        small = (SMALL_CAPITALS | {"q": "ǫ"}).get(letter.lower(), "")
        yield f"[{chr(0x1F150 + place)}{chr(0x1F170 + place)}{small}]", letter.lower()
    # Foreign letters beside Latin ones.
    for letter in sorted(set(latin)):
        alike = "".join(one for one, other in zip(foreign, latin, strict=True) if other == letter)
        yield f"[{alike}](?:(?=[{foreign}]{{0,20}}{LETTER})|{after_letter(f'[{foreign}]')})", letter


def tfidf_cleaner(words: Stored, cleanup: Sequence[str]) -> normalizers.Normalizer:
    """Return a TF-IDF model's clean-up, from its `words.json`. Format 2 has only the config's names in `cleanup`."""
    if words.get("cleanup"):
        stored: normalizers.Normalizer = Tokenizer.from_str(words["cleanup"]).normalizer
        return stored
    earlier: Cleanups = {
        "look_alikes": [normalizers.NFKC(), *_format_2_look_alikes()],
        "urls": [(r" ?(?i:https?://|\bwww\.)\S+", "")],
        "usernames": [(r"(?<!\w)@\w+ ?", "")],
        "collapse_usernames": [(r"(?<!\w)@\w+(?:\s+@\w+)*", "@user")],
    }
    return cleaner(cleanup, CLEANUPS | earlier)
