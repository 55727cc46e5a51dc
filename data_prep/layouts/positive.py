"""Which of two labels stands for YES."""

import re
from collections.abc import Mapping, Sequence

from ...errors import SixvotesError
from ..tasks import NO_WORDS, YES_WORDS, InferredTask, Task, label_key
from .vote_columns import Layout

_NEGATIVE = (
    r"(no|not|non|none|n|f|false|nein|0|normal|neutral|negative|neg|ok|okay|fine|clean|safe|benign|ham|other|harmless"
    r"|civil|acceptable|allowed|kein|keine|ninguno|reject)\b"
)
_POSITIVE = r"(yes|y|si|sí|ja|hate|toxic|sexis|offen|abus|rude|misog|spam|harm|harass|hostil|unsafe)"


def negative_of(first: str, second: str) -> str | None:
    """The label that means NO, if the words show it."""
    keys = {label: label_key(label) for label in (first, second)}
    for label, other in ((first, second), (second, first)):
        if re.fullmatch(rf"(non?|not|un|in|nicht) ?{re.escape(keys[other])}", keys[label]):
            return label
    for pattern, is_negative in ((_NEGATIVE, True), (_POSITIVE, False)):
        if len(found := [label for label in keys if bool(re.match(pattern, keys[label])) == is_negative]) == 1:
            return found[0]
    return None


def with_positive(task: Task, label: str, layouts: Mapping[str, Layout], defined: Sequence[Task]) -> Task:
    """The task as --positive_label wants it, if that is one of its two labels."""
    if not task.scheme.binary or task.name not in layouts or task.spellings().get(label_key(label)) != 0:
        return task
    if isinstance(task, InferredTask):
        return task.model_copy(update={"labels": task.labels[::-1]})
    if defined or len(layouts) > 1 or layouts[task.name].labels or label_key(label) not in ("0", "false"):
        raise SixvotesError(
            f"--positive_label {label} is this data's NO. To turn that round, define it in --tasks_file."
        )
    swapped = dict.fromkeys(NO_WORDS[-2:], task.labels[1]) | dict.fromkeys(YES_WORDS[-2:], task.labels[0])
    return task.model_copy(update={"aliases": swapped})
