"""The finished models that a run learns from: a teacher, or the model that it continues."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.checkpoints import find_folder, is_detector, is_hub_id
from ..inference.kinds import kind_of
from ..inference.saved_model import SavedModel

logger = logging.getLogger(__name__)


def continued_model(name: str, revision: str | None) -> SavedModel | None:
    """Find the finished model to continue. A plain encoder gives None, as does a fault that loading will report."""
    if is_detector(name):
        return SavedModel.find(name, revision=revision)
    if not Path(name).is_dir() and not is_hub_id(name):
        return None
    try:
        stored, _ = PreTrainedConfig.get_config_dict(name, revision=revision)
    except (OSError, ValueError):
        return None
    kind = kind_of(stored)
    return SavedModel.at(find_folder(name, revision), name) if kind and not kind.is_baseline else None


def check_teacher(teacher: SavedModel, tasks: Sequence[Task], context: Sequence[str]) -> None:
    """Check that the teacher can teach the tasks, without loading its weights."""
    known = {task.name: task for task in teacher.tasks}
    shared = [task for task in tasks if task.name in known]
    if not shared:
        raise SixvotesError(
            f"The teacher knows {', '.join(known)}, but the data has {', '.join(task.name for task in tasks)}. "
            "Give the data the teacher's names, with --label_column TASK=COLUMN or --tasks_file."
        )
    for task in shared:
        if replace(task.scheme, panel_size=1) != replace(known[task.name].scheme, panel_size=1):
            raise SixvotesError(
                f"{task.name} has the labels {', '.join(task.classes)} in the data, but the teacher defines it "
                f"otherwise, with {', '.join(known[task.name].classes)}. Use the teacher's --tasks_file."
            )
    if untaught := [task.name for task in tasks if task not in shared]:
        logger.warning("warning: the teacher lacks %s, so only the votes teach that.", ", ".join(untaught))
    if unread := [name for name in teacher.listed("context_columns") if name not in context]:
        logger.warning("warning: the teacher was trained with --context_column %s.", " ".join(unread))


def inherited_credit(models: Sequence[SavedModel]) -> dict[str, Any]:
    """Return the config fields that credit the earlier models' data, from which the new model has learnt too."""
    return {
        "trained_earlier_on": list(dict.fromkeys(name for model in models for name in model.data_sets)),
        "trained_on_sample": any(model.has_any("trained_on_sample") for model in models),
    }
