"""From votes to targets: which head each task gets, and what `modeling/losses.py` compares that head with.

`mode` is always the value of --heads. The **panel** is a fixed number of imagined annotators, whose votes a vote head
predicts. A **child** task, which has a `parent`, asks what a YES voter of the parent chose, and its first class is NO.

The heads' fields are stored in checkpoints, and `modeling/heads.py` describes them. `head_targets` and
`losses.head_loss` must agree on each kind of head's targets.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from ..data_prep.corpus import Corpus
from ..data_prep.tasks import Task, ratings_of
from ..metrics.gold import Gold
from ..metrics.panel import binomial, hypergeometric
from ..metrics.scheme import Floats, Ints
from ..modeling.heads import AnnotatorsHead, GroupsHead, Head, VotesHead
from ..modeling.losses import NO_CLASS
from .annotator_tables import VoteMatrix, fit_tables, frequent_annotators

VOTE_HEADS = ("panel", "vote_class", "annotators")  # the modes that model the votes
VOTE_CLASSES_PANEL = 6  # the vote head has seven classes, or more for a larger panel

Targets = Mapping[str, np.ndarray | list[np.ndarray]]  # by name, such as `values`; each has a row for each post
Columns = dict[str, list[Any]]  # of a data set, by name


def design_heads(tasks: Sequence[Task], mode: str, corpus: Corpus) -> list[dict[str, Any]]:
    """Return the config's `heads`: one for each task, and then one for each task that has annotator groups."""
    heads = []
    for task in tasks:
        heads.append({"task": task.name, "classes": list(task.classes), **_design_head(task, tasks, mode, corpus)})
    for name, votes_by_group in corpus.groups.items():
        if any(task.name == name for task in tasks):
            groups = list(votes_by_group)
            heads.append({"task": name, "classes": groups, "kind": "groups", "size": len(groups)})
    return heads


def _design_head(task: Task, tasks: Sequence[Task], mode: str, corpus: Corpus) -> dict[str, Any]:
    """Return the first kind of head that suits the task, with the head's size and the fields of its class."""
    panel_size = task.scheme.panel_size
    kind = "sigmoid" if task.multi_label else "softmax"
    # In a multi-label task, NO is the absence of all labels, and has no column.
    plain_head = {"kind": kind, "size": len(task.classes) - int(task.multi_label)}
    if mode not in VOTE_HEADS:
        return plain_head
    # Ratings on a scale, by people who are named, get the annotator model even under the default mode.
    is_rated = ratings_of(task.classes) and panel_size > 1 and frequent_annotators(corpus, task.name)
    if not task.hierarchical and (mode == "annotators" or (mode == "panel" and is_rated)):
        return _annotators_head(task, corpus)
    if task.scheme.binary:
        voters = max(VOTE_CLASSES_PANEL, panel_size)
        return {"kind": "votes", "size": voters + 1, "resolution": panel_size if mode == "panel" else voters}
    return _child_head(task, tasks, kind) if task.parent else plain_head


def _child_head(task: Task, tasks: Sequence[Task], kind: str) -> dict[str, Any]:
    """Return a head of this `kind`, or a `sum` head if other tasks divide the task's labels further.

    Of such a chain of tasks, only the finest has columns. Each coarser one adds those up.
    """
    refined_by = {other.refines: other for other in tasks}
    finest = task
    members = {label: number for number, label in enumerate(task.classes[1:])}  # from `finest`'s labels to this task's
    while finest.name in refined_by:
        finest = refined_by[finest.name]
        members = {label: members[finest.belongs_to[label]] for label in finest.classes[1:]}
    if finest is task:
        return {"kind": kind, "size": len(members), "parent": task.parent}
    return {"kind": "sum", "size": 0, "parent": task.parent, "source": finest.name, "members": list(members.values())}


def _annotators_head(task: Task, corpus: Corpus) -> dict[str, Any]:
    fitted = fit_tables(corpus, task.name)
    return {
        "kind": "annotators",
        "size": len(fitted.shared),
        "resolution": task.scheme.panel_size,
        "shared": _rounded(fitted.shared),
        "tables": {name: _rounded(table) for name, table in fitted.by_annotator.items()},
    }


def _rounded(table: Floats) -> list[list[float]]:
    """Round a table of [level, label] for the config. Rounding the running sums keeps each row's sum at one."""
    return np.diff(table.cumsum(axis=1).round(6), axis=1, prepend=0).round(6).tolist()  # type: ignore[no-any-return]


def target_columns(corpus: Corpus, heads: dict[str, Head], mode: str, class_weight_power: float = 0) -> Columns:
    """Return the columns that the losses read: `HEAD:TARGET` for each head, and `vote_class`."""
    columns: Columns = {}
    for name, head in heads.items():
        for target, rows in head_targets(head, corpus, mode, class_weight_power).items():
            columns[f"{name}:{target}"] = [np.asarray(row, dtype=np.float32) for row in rows]
    first_task = next(iter(heads.values())).task
    columns["vote_class"] = vote_classes(corpus, first_task).tolist()
    return columns


def padded(rows: list[Any]) -> list[list[float]]:
    """Pad the rows of a target with zeros, to one width. A weight of zero teaches nothing, so the loss is the same."""
    width = max(map(len, rows))
    return [[*row, *[0.0] * (width - len(row))] for row in rows]


def vote_classes(corpus: Corpus, task: str) -> Ints:
    """Return the classes of the contrastive loss, as [post].

    They are Chen and Qi's round(6 * YES share), or the hard label in a task that has no YES. A post without votes, or
    without that hard label, has NO_CLASS.
    """
    gold = corpus.gold[task]
    scheme = corpus.tasks[task].scheme
    if scheme.binary or scheme.hierarchical:
        classes = np.round(VOTE_CLASSES_PANEL * gold.yes / np.maximum(gold.voters, 1))
        return np.where(gold.voters > 0, classes, NO_CLASS).astype(int)
    return np.where(gold.has_hard, gold.hard.argmax(axis=1), NO_CLASS)


def head_targets(head: Head, corpus: Corpus, mode: str, class_weight_power: float) -> Targets:
    """Return a head's targets, each with a row for each post.

    Every head has `values`, which its loss compares the logits with, and `weights`. A post whose weights are zero
    teaches nothing. Vote heads add the labels' `shares`, for a user's own loss.
    """
    if isinstance(head, GroupsHead):
        return _group_targets(head, corpus)
    gold = corpus.gold[head.task]
    if not isinstance(head, VotesHead):
        return _label_targets(head, gold, mode, class_weight_power)
    weights = _post_weights(gold.soft, gold.voters > 0, class_weight_power)[:, None]
    if isinstance(head, AnnotatorsHead):
        return {"values": _level_likelihoods(head, corpus), "weights": weights, "shares": gold.soft}
    return {**_panel_targets(gold, head.size - 1, mode), "weights": weights, "shares": gold.soft}


def _panel_targets(gold: Gold, panel: int, mode: str) -> Targets:
    """Return the targets of a head that predicts k, the number of YES votes in a hidden panel.

    `values`, as [post, k], is the probability of the observed votes, given k. For a post with more voters than the
    panel, which `exceeds_panel` marks as [post, 1], it is the probability of k in a panel that is drawn from those
    voters. Under the mode `vote_class`, it is one-hot at the k that is nearest to the share of YES votes.
    """
    voters = gold.voters.round().astype(int)
    yes = gold.yes.round().astype(int)
    # A share of YES without a number of annotators is stored as a fraction of one voter. They are taken to be many.
    is_share = (voters == 1) & (gold.yes % 1 > 0)
    values = np.eye(panel + 1)[np.round(panel * gold.soft[:, 1]).astype(int)]
    if mode != "vote_class":
        for count in set(voters.tolist()) - {0}:
            # Either table is [observed YES votes, k].
            table = hypergeometric(panel, count).T if count <= panel else hypergeometric(count, panel)
            values[voters == count] = table[yes[voters == count]]
        values[is_share] = binomial(gold.soft[is_share, 1].clip(0, 1), panel, panel + 1)
    exceeds_panel = (voters > panel) | is_share
    return {"values": values, "exceeds_panel": exceeds_panel[:, None]}


def _level_likelihoods(head: AnnotatorsHead, corpus: Corpus) -> Floats:
    """Return, as [post, level], numbers in proportion to the probability of the post's votes by their annotators."""
    matrix = VoteMatrix.of(corpus, head.task, head.classes, list(head.tables))
    tables = np.array([*head.tables.values(), head.shared])
    return np.asarray(softmax(matrix.log_likelihood(tables), axis=1))


def _label_targets(head: Head, gold: Gold, mode: str, class_weight_power: float) -> Targets:
    """Return `values` and `weights`, both as [post, label], for a head with a column for each label.

    `values` are the labels' shares of the votes, or the hard labels under the mode `hard`. For a child head they are
    the shares among the YES voters. Neither a child head nor a multi-label one has a column for NO.
    """
    post_weights: np.ndarray
    if head.parent:
        post_weights = np.maximum(gold.yes - gold.unknown, 0)  # each YES voter who chose is one observation
        values = np.minimum(gold.counts[:, 1:] / np.maximum(post_weights, 1e-9)[:, None], 1)
    else:
        values, post_weights = (gold.hard, gold.has_hard) if mode == "hard" else (gold.soft, gold.has_soft)
        if head.multi_label:
            values = values[:, 1:]
    weights = np.repeat(post_weights[:, None], values.shape[1], axis=1).astype(float)
    if class_weight_power and head.multi_label:  # having a label and lacking it are its two classes
        for column, has_label in enumerate(values.T.astype(float)):
            shares = np.column_stack([1 - has_label, has_label])
            weights[:, column] = _post_weights(shares, post_weights, class_weight_power)
    elif class_weight_power:
        weights *= _class_weights(values, post_weights, class_weight_power)
    return {"values": values, "weights": weights}


def _group_targets(head: GroupsHead, corpus: Corpus) -> Targets:
    """Return the targets of a head with a column for each group of annotators.

    There may be thousands of groups, so a post's rows list only those that voted on it, and differ in length. `columns`
    are those groups' columns in the head, `values` their shares of YES votes, and `weights` their shares of the post's
    votes. A group that the head lacks, as may happen in validation, gets column 0 with a weight of zero.
    """
    groups = corpus.groups.get(head.task)
    if not groups:
        return dict.fromkeys(("values", "weights", "columns"), np.zeros((len(corpus), 0)))
    column_of = {name: column for column, name in enumerate(head.classes)}
    # `groups.cast` and `groups.yes` are sparse matrices of [post, group], with their entries in the same places.
    columns = np.array([column_of.get(name, -1) for name in groups])[groups.cast.indices]
    cast = groups.cast.data * (columns >= 0)
    row_ends = groups.cast.indptr[1:-1]
    shares = np.split(groups.yes.data / groups.cast.data, row_ends)
    weights = [votes / max(votes.sum(), 1) for votes in np.split(cast, row_ends)]
    return {"values": shares, "weights": weights, "columns": np.split(columns.clip(0), row_ends)}


def _class_weights(shares: Floats, post_weights: np.ndarray, power: float) -> Floats:
    """Return a weight for each class of `shares`, [post, class], in proportion to its total share to the `-power`.

    So rare classes count more. The weights are scaled so that the classes' weighted total stays the same.
    """
    mass = (shares * post_weights[:, None]).sum(axis=0)
    factors = np.maximum(mass, 1.0) ** -power
    return np.asarray(factors * mass.sum() / max((factors * mass).sum(), 1e-12))


def _post_weights(shares: Floats, post_weights: np.ndarray, power: float) -> Floats:
    """Return the weights, as [post], times the class weights of each post's `shares`, which are [post, class]."""
    if power:
        post_weights = post_weights * (shares @ _class_weights(shares, post_weights, power))
    return np.asarray(post_weights, dtype=float)
