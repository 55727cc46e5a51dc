"""A checkpoint's settings without anybody's name."""

import logging
from typing import Any

from ..data_prep.reading.table import name_key

logger = logging.getLogger(__name__)

# Groups by these traits name nobody. Any other column that the annotators were grouped by may hold their names.
_TRAITS = "gender sex age ethnicity ethnicities race country countries study education language religion orientation"


def without_names(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop each annotator's table, and number the groups. The scores for a typical panel stay as they are."""
    heads = []
    for head in settings["heads"]:
        if head["kind"] == "annotators":
            head = head | {"tables": {}}
        elif head["kind"] == "groups":
            head = head | {"classes": [_numbered(group, number) for number, group in enumerate(head["classes"], 1)]}
        heads.append(head)
    if heads != settings["heads"]:
        logger.info("The annotators' names are left out. `export --include annotators` keeps them.")
    return settings | {"heads": heads, "tasks": list(map(_without_column, settings["tasks"]))}


def _numbered(group: str, number: int) -> str:
    attribute = group.partition("=")[0]
    is_trait = not set(name_key(attribute).split("_")).isdisjoint(_TRAITS.split())
    return group if is_trait else f"{attribute}={number}"


def _without_column(task: dict[str, Any]) -> dict[str, Any]:
    """Drop the column of the task `label`: read from a column per annotator, it has the first annotator's title."""
    return {key: value for key, value in task.items() if key != "column" or task["name"] != "label"}
