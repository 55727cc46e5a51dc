"""Which head each task gets. `modeling/heads.py` says what the kinds mean."""

from collections.abc import Sequence

import numpy as np

from ...data_prep.corpus import Corpus
from ...data_prep.tasks import Task, choose_tasks
from ...errors import SixvotesError
from ...metrics.scheme import MAX_PANEL_SIZE
from ...modeling.heads import Head

VOTE_CLASSES_PANEL = 6  # the vote head has seven classes, or more for a larger panel
VOTE_HEADS = ("panel", "vote_class")


def tasks_to_learn(corpus: Corpus, wanted: Sequence[str], heads: str) -> list[Task]:
    """The wanted tasks, then the parents that their heads depend on, each with its panel size settled."""
    names = choose_tasks(list(corpus.gold), wanted)
    if heads in VOTE_HEADS:
        names += [parent for name in names if (parent := corpus.tasks[name].parent)]
    tasks = []
    for name in dict.fromkeys(names):
        task = corpus.tasks[name]
        if not corpus.gold[name].has_soft.any():
            raise SixvotesError(f"No training item has a label for {name}. Leave it out with --tasks.")
        voters = corpus.gold[task.parent or name].voters.astype(int)
        # Fewer voters than the panel cannot pin down how the whole panel would vote.
        size = min(task.panel_size or np.bincount(voters[voters > 0]).argmax(), voters.max(), MAX_PANEL_SIZE)
        tasks.append(task.model_copy(update={"panel_size": int(size), "column": task.column[:1]}))
    return tasks


def design_heads(tasks: Sequence[Task], heads: str, groups: dict[str, list[str]]) -> list[Head]:
    finer = {task.refines: task for task in tasks if task.refines}
    design = []
    for task in tasks:
        head: Head = {"task": task.name, "classes": list(task.classes)}
        labels = task.classes[1:]
        if heads in VOTE_HEADS and task.scheme.binary:
            size = max(VOTE_CLASSES_PANEL, task.scheme.panel_size)
            resolution = task.scheme.panel_size if heads == "panel" else size
            head |= {"kind": "votes", "size": size + 1, "resolution": resolution}
        elif heads in VOTE_HEADS and task.name in finer:
            source = finer[task.name]
            members = [labels.index(source.belongs_to[label]) for label in source.classes[1:]]
            head |= {"kind": "sum", "size": 0, "parent": task.parent, "source": source.name, "members": members}
        elif heads in VOTE_HEADS and task.parent:
            head |= {"kind": "sigmoid" if task.multi_label else "softmax", "size": len(labels), "parent": task.parent}
        elif task.multi_label:
            head |= {"kind": "sigmoid", "size": len(labels)}
        else:
            head |= {"kind": "softmax", "size": len(task.classes)}
        design.append(head)
    return design + [{"task": task, "classes": own, "kind": "groups", "size": len(own)} for task, own in groups.items()]
