"""Every rule for what an earlier release stored. Such a model keeps its own clean-ups, and gives the scores it gave.

A checkpoint's `config.json` has a `format_version`:

- Formats 1 and 2 do not say which label is harmless, how many steps their clean-up has, or what `tune` aimed for.
- Format 3 lacks only `least_context`, whose default is right for it.
- Format 4 is today's.

The other files have no version, so their rules look for a missing key. The arguments name what was stored:

- `config`: sixvotes' settings from a `config.json`. `modeling/configuration_sixvotes.py` describes them.
- `listing`: an ensemble's `ensemble.json`.
- `report`: a run's `validation_metrics.json`.
- `tuning`: whichever file `tune` wrote to. That is a single checkpoint's config, or an ensemble's listing. It holds the
  `bands`, which are the scores from which a post is reviewed or removed, and the `aims` that they were fitted for.

A new rule takes what was stored, in any format, and returns what today's code expects, so that no caller asks for a
version. `tests/releases/` has the files of each release to test it on.
"""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from tokenizers import Tokenizer, normalizers

from ..data_prep.reviews import ListedPost, PostKey
from ..data_prep.tasks import Task, harmless_by_name, ratings_of
from ..modeling.cleanups_sixvotes import CLEANUPS, LETTER, SMALL_CAPITALS, Cleanups, Rule, after_letter, cleaner

logger = logging.getLogger(__name__)

Stored = Mapping[str, Any]  # the content of a JSON or YAML file

CHECKPOINT_FORMAT = 4  # `modeling` has its own copy, because it runs without this package
# How many of the tokenizer's normalizers each clean-up had in formats 1 and 2. Every other clean-up had one.
_FORMAT_2_STEPS = {"look_alikes": 63, "entities": 5, "spelling": 8}
CARD_MARKER_START = "<!-- Written by sixvotes."  # releases differ in the rest of the line that marks a generated card


def _is_format_1_or_2(config: Stored) -> bool:
    return bool(config.get("format_version", 1) < 3)


def upgraded_recipe(settings: Stored) -> Stored:
    """Replace what a stored recipe or sweep names, but new runs are no longer offered."""
    if settings.get("long_posts") != "windows":
        return settings
    logger.warning("warning: `long_posts: windows` raised false alarms and is retired, so it is read as `whole`.")
    return {**settings, "long_posts": "whole"}


def upgraded(config: Stored) -> dict[str, Any]:
    """Return a checkpoint's settings with the tasks' `harmless` and with `cleanup_steps`, and without wrong `bands`.

    The `format_version` stays. `copy_members` in `training/workflows/copies.py` must store all that changes here, since
    it raises a copy's format.
    """
    if not _is_format_1_or_2(config):
        return dict(config)
    parents = {task.get("parent") for task in config["tasks"]}
    tasks = []
    bands = dict(config.get("bands", {}))
    for task in config["tasks"]:
        if task["name"] in parents:
            task = {**task, "harmless": task["labels"][0]}  # a parent's first label always was its NO
        elif not task.get("parent") and not task.get("multi_label"):
            task = {**task, "harmless": harmless_by_name(task["labels"])}
        if task.get("harmless") not in (None, task["labels"][0]):
            bands.pop(task["name"], None)  # they were fitted the wrong way round, and would remove harmless posts
        tasks.append(task)
    steps = sum(_FORMAT_2_STEPS.get(name, 1) for name in set(config.get("cleanup", ())))
    return {**config, "tasks": tasks, "bands": bands, "cleanup_steps": steps}


def comparable_config(config: Stored, planned: Stored) -> dict[str, Any]:
    """Return a checkpoint's config, ready to be compared with the `planned` config of a run that resumes from it.

    A digest that was not stored is taken from `planned`, so that it is not held against the checkpoint. The first
    release stored no `fingerprints` of its data, which leaves the class statistics to tell other data by.
    """
    comparable = {"context_columns": [], "fingerprints": planned["fingerprints"], **config}
    if _is_format_1_or_2(config):
        comparable["sources_digest"] = planned.get("sources_digest")
    return comparable


def was_split_as_today(config: Stored) -> bool:
    """Tell whether the same files would give a model the same training posts today.

    Formats 1 and 2 also learnt the repeats of dev posts, so such a model's data can differ although no file changed.
    """
    return not _is_format_1_or_2(config)


def fitted_calibration(report: Stored, config: Stored) -> Stored:
    """Return the calibration that a run fitted, by head. It is empty if the run fitted none.

    The report comes first, because saving a `stock` model moves the calibration from its config into its weights.
    An earlier release's report has no calibration.
    """
    return dict(report.get("calibration", config.get("calibration", {})))


def upgraded_seen_posts(record: Stored) -> Stored:
    """Return the content of a `seen_posts.json`. Earlier ones do not tell stock phrases from other learnt posts."""
    return {"stock_phrases": "", **record}


def assumed_positions(posts: Collection[ListedPost]) -> dict[PostKey, tuple[float, float]] | None:
    """Return where each sampled post stood in a list from `review` that lacks places. Return None if all have one.

    Earlier releases wrote no places, so such a list is taken to be whole and in its first order. A position is the
    top and the bottom of the post's row, as shares of the list's length.
    """
    if all(post.place for post in posts):
        return None
    keys = dict.fromkeys(post.key for post in posts)
    return {key: (row / len(keys), (row + 1) / len(keys)) for row, key in enumerate(keys)}


def add_auto_model(config: dict[str, Any]) -> None:
    """Name the class for `AutoModel` in a config that gets today's code. The first release had no such class."""
    config.setdefault("auto_map", {})["AutoModel"] = "modeling_sixvotes.SixvotesEncoder"


def ensemble_parts(listing: Stored) -> list[int]:
    """Return how many of an ensemble's members, in order, come from each training run.

    Where that was not stored, each member of a blend counts as a run, and any other ensemble is one run.
    """
    members = len(listing["members"])
    is_blend = "weights" in listing
    return listing.get("parts") or ([1] * members if is_blend else [members])


def validation_data(report: Stored, config: Stored, is_blend: bool) -> list[str]:
    """Return the names of the data sets on which a run's validation report was measured, as far as they are known.

    An earlier release's report does not say. It used the training data, unless the model was tuned or blended.
    """
    if "data" in report or is_blend or config.get("tuned_on"):
        return list(report.get("data") or ())
    return config.get("trained_on") or (["sample"] if config.get("trained_on_sample") else [])


def window_column(config: Stored, task: Task) -> int | None:
    """Return the class by which a model of the retired `--long_posts windows` picks one window of a long post.

    The window with the lowest share of that class answers. It is the harmless class. Where none was stored it is the
    first, whatever that meant, if the classes are ordered. Otherwise the result is None, and all windows weigh alike.
    """
    if task.can_flag and not _is_format_1_or_2(config):
        return task.harmless_column
    ratings = ratings_of(task.classes)
    is_ordered = task.hierarchical or len(task.classes) == 2 or (ratings and ratings[0] == min(ratings))
    return 0 if is_ordered else None


def aims(tuning: Stored, config: Stored) -> dict[str, Any]:
    """Return the targets of `tune`, as `ThresholdCriteria.stored` gives them.

    Format 2 has them only as text in `tuned_on`, and without their task. So only a target with a review budget is
    recovered, since its bands name the task.
    """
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
    if task.harmless_column != 0 and not tuning.get("aims"):
        return {}
    return dict(tuning.get("bands", {}).get(task.name, {}))


def warn_of_old_bands(name: str, config: Stored, tasks: Sequence[Task], tasks_with_bands: Sequence[Task]) -> None:
    """Warn where the model `name` was trained or tuned on a guess of which label is harmless."""
    if _is_format_1_or_2(config) and any(task.harmless_column != 0 for task in tasks):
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
