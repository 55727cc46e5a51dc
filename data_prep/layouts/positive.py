"""What --positive_label does to a task that is being read."""

from collections.abc import Mapping, Sequence

from ...errors import SixvotesError
from ..harm import NO_WORDS, YES_WORDS, label_key
from ..tasks import InferredTask, Task
from .vote_columns import Layout


def with_positive(task: Task, label: str, layouts: Mapping[str, Layout], defined: Sequence[Task]) -> Task:
    """The task as --positive_label wants it, if that is one of its ends."""
    if task.name not in layouts or (harmless := task.opposite_of(label)) in (None, task.harmless):
        return task
    if isinstance(task, InferredTask) or (defined and task.harmless is None):
        return task.with_harmless_first(harmless)
    if task.harmless is None:  # a model's, whose labels must keep their order
        return task.model_copy(update={"harmless": harmless})
    if defined or len(layouts) > 1 or layouts[task.name].labels or label_key(label) not in ("0", "false"):
        raise SixvotesError(
            f"--positive_label {label} is this data's NO. To turn that round, define it in --tasks_file."
        )
    swapped = dict.fromkeys(NO_WORDS[-2:], task.labels[1]) | dict.fromkeys(YES_WORDS[-2:], task.labels[0])
    return task.model_copy(update={"aliases": swapped, "column": layouts[task.name].columns[:1]})
