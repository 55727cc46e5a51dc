"""Plan a table of predictions. As for votes, only titles and flags choose, and content can only object."""

from ...errors import SixvotesError
from ..reading.table import Table, name_key
from ..tasks import Task, label_key
from .columns import LABEL_NAMES, PREDICTED_NAMES, ROLES, named
from .offers import few_values
from .plan import Layout
from .vote_columns import label_layouts, named_layouts


def layouts_by_name(table: Table, task: Task) -> list[Layout]:
    """Find the columns that carry the task's name, or else that of the column which it was learnt from."""
    layouts = named_layouts(table, task.model_copy(update={"column": ()})) or named_layouts(table, task)
    return [layout for layout in layouts if not layout.is_per_annotator]


def predicted_layouts(table: Table, task: Task) -> list[Layout]:
    """Find a task's predicted labels and shares. Beside a column of predictions, one called `label` is the gold."""
    shares = label_layouts(table, task)
    if official := named(table, ("value", "hard_label", "soft_label")):
        return [*(Layout((title,)) for title in official), *shares]
    titles = named(table, PREDICTED_NAMES)
    by_name = [] if titles else layouts_by_name(table, task)
    # A task may be named as a gold column is, such as `label`, and then its name settles nothing.
    if by_name and (name_key(task.name) not in LABEL_NAMES or isinstance(by_name[0].cells(table)[0], dict)):
        return by_name
    if not titles and (titles := named(table, LABEL_NAMES)[:1]):
        titles += _rivals(table, task, titles[0], [*by_name, *shares])
    if len(titles) > 1:
        raise SixvotesError(
            f"{table.name}: the predictions could be in {' or '.join(map(repr, titles))}. "
            "Choose with --prediction_column."
        )
    found = [Layout((title,)) for title in titles + named(table, ["scores"])]
    return by_name or found + shares or _under_another_name(table, task)


def _rivals(table: Table, task: Task, title: str, layouts: list[Layout]) -> list[str]:
    """List the further columns that have the task's labels, or whose titles speak of a model."""
    used = {title, *named(table, [*ROLES["id"], "seen_in_training", "out_of_fold"])}.union(
        *(layout.columns for layout in layouts)
    )
    rivals = []
    for other in table.columns:
        labels = set(map(label_key, few_values(table, other)))
        is_models = "pred" in name_key(other) and not name_key(other).startswith("prob")
        if other not in used and (is_models or 2 * len(labels & task.spellings().keys()) > len(labels)):
            rivals.append(other)
    return rivals


def _under_another_name(table: Table, task: Task) -> list[Layout]:
    """Find the one task in `predict`'s output that has these labels. A model may name a task differently."""
    alike = []
    for title, cells in table.columns.items():
        if isinstance(cells[0], dict) and set(cells[0].get("scores") or ()) == set(task.classes):
            alike.append(Layout((title,)))
    if len(alike) == 1 and set(task.classes) == {"NO", "YES"}:
        task.require_harm(f"Scoring {table.name}")  # the gold's YES may be the model's NO
    return alike if len(alike) == 1 and task.classes != ("YES", "NO") else []
