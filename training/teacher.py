"""The finished model, or models, that a student learns from."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..data_prep.tasks import Task
from ..errors import SixvotesError
from ..inference.checkpoints import Members, read_config
from ..inference.loading import find_for_backend, load_folders, read_rules
from ..inference.predictor import Predictor

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Teacher:
    folders: Members

    @staticmethod
    def find(names: Sequence[str], tasks: Sequence[Task], context: Sequence[str]) -> "Teacher":
        """Checks that it can teach these tasks, without loading its weights."""
        teacher = Teacher(find_for_backend(list(names), "torch", None))
        known = {name: rule.task for name, rule in read_rules(teacher.folders).items()}
        if not (shared := [task for task in tasks if task.name in known]):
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
        return teacher

    def load(self, device: str) -> Predictor:
        return load_folders(self.folders, "torch", device)

    def listed(self, field: str) -> list[str]:
        return list(dict.fromkeys(name for own in self.folders for name in read_config(own).get(field, ())))

    def pass_on_credit(self, config: Any) -> None:
        """What the teacher learnt from, the student has learnt from too."""
        sets = [*config.trained_earlier_on, *self.listed("trained_earlier_on"), *self.listed("trained_on")]
        config.trained_earlier_on = list(dict.fromkeys(sets))
        config.trained_on_sample |= any(read_config(own).get("trained_on_sample") for own in self.folders)
