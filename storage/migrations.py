"""How to read what an earlier release stored. Such a model keeps its own clean-ups and gives the scores it gave."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from tokenizers import normalizers

from ..data_prep.tasks import harmless_by_name, ratings_of
from ..modeling.cleanups_sixvotes import CLEANUPS, LETTER, SMALL_CAPITALS, Cleanups, Rule, after_letter, cleaner

logger = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 4  # `modeling` has its own copy, because it runs without this package
_FORMAT_2_STEPS = {"look_alikes": 63, "entities": 5, "spelling": 8}  # every other clean-up had one


def is_older(config: Mapping[str, Any]) -> bool:
    """Tell whether the format is 1 or 2. Format 3 needs no migration: it lacks only `least_context`, which is 0."""
    return bool(config.get("format_version", 1) < 3)


def upgraded_recipe(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Replace what a stored recipe or sweep names, but new runs are no longer offered."""
    if settings.get("long_posts") != "windows":
        return settings
    logger.warning("warning: `long_posts: windows` raised false alarms and is retired, so it is read as `whole`.")
    return {**settings, "long_posts": "whole"}


def upgraded(config: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's settings with what format 3 added. Its `format_version` stays."""
    if not is_older(config):
        return dict(config)
    parents = {task.get("parent") for task in config["tasks"]}
    tasks, bands = [], dict(config.get("bands", {}))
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


def ensemble_parts(listing: Mapping[str, Any]) -> list[int]:
    """Return how many members each run gave. Where that was not stored, a blend's members are taken to be unrelated."""
    members = len(listing["members"])
    return listing.get("parts") or ([1] * members if "weights" in listing else [members])


def has_reversed_bands(decisions: Mapping[str, Any], harmless_column: int | None) -> bool:
    """Tell whether an ensemble's bands were fitted as if its first label were harmless, although another one is."""
    return bool(harmless_column) and not decisions.get("aims")


def format_2_window_column(classes: Sequence[str], is_hierarchical: bool) -> int | None:
    """The first label picked a long post's window, whatever it meant."""
    ratings = ratings_of(classes)
    return 0 if is_hierarchical or len(classes) == 2 or (ratings and ratings[0] == min(ratings)) else None


def format_2_aims(tuned_on: str | None, banded: Sequence[str]) -> dict[str, Any]:
    """`tune` kept its target only as words, without the task. The bands show which task that was."""
    words = re.findall(r"(precision|confidence|review_budget)=([\d.]+)", tuned_on or "")
    goal = {name: float(value) for name, value in words}
    return {"goals": dict.fromkeys(banded, goal)} if "review_budget" in goal else {}


def _format_2_look_alikes() -> Iterator[Rule]:
    # Cyrillic and Greek letters, and the Latin ones that they became.
    foreign = "асԁеһіјкорԛѕԝхуαικνορυАВСЕНІЈКМОРЅТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
    latin = "acdehijkopqswxyaikvopuABCEHIJKMOPSTXYABEZHIKMNOPTYX"
    yield r"[\p{Cf}\x{115F}\x{1160}&&[^\x{200C}\x{200D}]]+", ""
    yield r"(?<=[\p{Latin}\p{Cyrillic}\p{Greek} ])[\p{M}\x{200C}\x{200D}]+", ""
    for place, letter in enumerate(ascii_uppercase):
        small = (SMALL_CAPITALS | {"q": "ǫ"}).get(letter.lower(), "")
        yield f"[{chr(0x1F150 + place)}{chr(0x1F170 + place)}{small}]", letter.lower()
    for letter in sorted(set(latin)):
        alike = "".join(one for one, other in zip(foreign, latin, strict=True) if other == letter)
        yield f"[{alike}](?:(?=[{foreign}]{{0,20}}{LETTER})|{after_letter(f'[{foreign}]')})", letter


def format_2_cleaner(cleanup: Sequence[str]) -> normalizers.Normalizer:
    """For a TF-IDF model, which stored only the names of its clean-ups."""
    earlier: Cleanups = {
        "look_alikes": [normalizers.NFKC(), *_format_2_look_alikes()],
        "urls": [(r" ?(?i:https?://|\bwww\.)\S+", "")],
        "usernames": [(r"(?<!\w)@\w+ ?", "")],
        "collapse_usernames": [(r"(?<!\w)@\w+(?:\s+@\w+)*", "@user")],
    }
    return cleaner(cleanup, CLEANUPS | earlier)
