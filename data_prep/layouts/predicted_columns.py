"""Find the columns of a table of predictions, for `../runs.py`.

As for votes, only titles choose, and content can only object. The layouts here say only where the cells are:
`Run.values` tells labels from shares by the cells, and takes the first layout of each kind.
"""

from ...errors import SixvotesError
from ..reading.table import Table, name_key
from ..tasks import Task, label_key
from .columns import LABEL_NAMES, PREDICTED_NAMES, ROLES, named
from .offers import few_values
from .plan import Layout
from .vote_columns import label_layouts, named_layouts


def layouts_by_name(table: Table, task: Task) -> list[Layout]:
    """Find the layouts that carry the task's name, or else the name of the gold's column. Annotators' are left out."""
    layouts = named_layouts(table, task.model_copy(update={"column": ()})) or named_layouts(table, task)
    return [layout for layout in layouts if not layout.is_per_annotator]


def predicted_layouts(table: Table, task: Task) -> list[Layout]:
    """List the layouts with a task's predicted labels and shares. The list is empty if the table has none.

    The first of these kinds of title that the table has is taken:

    1. Those of EXIST's runs, such as `value`.
    2. A title for predictions, such as `pred`. A column `label` beside it is the gold.
    3. The task's name.
    4. A usual title for labels. It is refused if another column could be the predictions too.
    5. Another task's name in `predict`'s output, if the table has no shares either.

    Shares, in a column for each label, are added to 1, 2 and 4, or stand alone. So is a column `scores`, except to 1.
    """
    shares = label_layouts(table, task)
    if official := named(table, ("value", "hard_label", "soft_label")):
        return [*(Layout((title,)) for title in official), *shares]
    titles = named(table, PREDICTED_NAMES)
    by_name = [] if titles else layouts_by_name(table, task)
    # A task may be named as a gold column is, such as `label`. Its name then settles nothing, unless the cells are
    # mappings, as those of `predict` are.
    if by_name and (name_key(task.name) not in LABEL_NAMES or isinstance(by_name[0].cells(table)[0], dict)):
        return by_name
    if not titles and (usual := named(table, LABEL_NAMES)):
        titles = [usual[0], *_rivals(table, task, usual[0], [*by_name, *shares])]
    if len(titles) > 1:
        raise SixvotesError(
            f"{table.name}: the predictions could be in {' or '.join(map(repr, titles))}. "
            "Choose with --prediction_column."
        )
    found = [Layout((title,)) for title in titles + named(table, ["scores"])]
    return by_name or found + shares or _under_another_name(table, task)


def _rivals(table: Table, task: Task, title: str, layouts: list[Layout]) -> list[str]:
    """List the columns, besides `title` and the `layouts`, that could hold the predictions.

    Most of such a column's values are labels of the task, or its title speaks of predictions.
    """
    # `predict` writes the last two, whose true and false would pass for labels.
    ids_and_marks = named(table, [*ROLES["id"], "seen_in_training", "out_of_fold"])
    used = {title, *ids_and_marks}.union(*(layout.columns for layout in layouts))
    rivals = []
    for other in table.columns:
        labels = set(map(label_key, few_values(table, other)))
        has_predicted_title = "pred" in name_key(other) and not name_key(other).startswith("prob")
        if other not in used and (has_predicted_title or len(labels & task.spellings().keys()) > len(labels) / 2):
            rivals.append(other)
    return rivals


def _under_another_name(table: Table, task: Task) -> list[Layout]:
    """Find the one task in `predict`'s output that has these labels. A model may name a task differently."""
    alike = []
    for title, cells in table.columns.items():
        if isinstance(cells[0], dict) and set(cells[0].get("scores") or ()) == set(task.classes):
            alike.append(Layout((title,)))
    if len(alike) != 1:
        return []
    # A model's YES means harm. The gold's may not, and where it is harmless, it is the task's first class.
    if set(task.classes) == {"NO", "YES"}:
        task.require_harm(f"Scoring {table.name}")
    return [] if task.classes == ("YES", "NO") else alike
