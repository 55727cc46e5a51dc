"""A continued model keeps answering the earlier model's tasks for which its own data has no labels.

A sheet from `review` answers one task. Training on it moves the encoder under the other tasks' heads, so those heads
are fitted again afterwards, to give the answers that the earlier model gave. After training a MiniLM detector on 160
posts of EDOS, that kept its `kind` on 90% of 150 other sexist posts, and the old head as it was kept 79%.

The **earlier** model is the one that was continued. This runs after the new model is saved, and edits its files: the
kept heads' columns are appended to the output layer, and their entries to the config's `heads`, in the same order.
"""

import logging
import random
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ...data_prep.posts import Post
from ...files import replacing
from ...inference.backends.torch_backend import TorchPredictor, load
from ...inference.saved_model import SavedModel
from ...storage.checkpoints import update_config

logger = logging.getLogger(__name__)

MOST_POSTS = 2000  # to fit the kept heads on
RIDGE = 0.03  # how firmly a head keeps its earlier weights, in units of a post's mean squared feature vector


def _tasks_to_keep(earlier: SavedModel, model: SavedModel) -> list[str]:
    """Name the earlier model's tasks that the new model lacks.

    The list is empty unless the new model truly continues the earlier one: it has the same kind of network and pooling,
    shares at least one task, and defines each shared task in the same way, apart from the size of its panel.
    """
    for key in ("model_type", "pooling"):
        if earlier.configs[0].get(key) != model.configs[0].get(key):
            return []
    shared = [task for task in earlier.tasks if task.name in model.rules]
    if not shared:
        return []
    for task in shared:
        if replace(task.scheme, panel_size=1) != replace(model.rules[task.name].task.scheme, panel_size=1):
            return []
    return [name for name in earlier.rules if name not in model.rules]


@torch.no_grad()
def _features(predictor: TorchPredictor, posts: list[Post]) -> Tensor:
    """Return what the output layer reads, as [post, feature], with a last column of ones for its bias."""
    # Equal posts are run once. `rows` gives each post's row among those that were run.
    batches, rows = predictor.batcher.distinct_batches(posts, predictor.budget)
    features = torch.ones(len(posts), predictor.model.heads.in_features + 1, dtype=torch.float64)
    for batch in batches:
        features[batch.rows, :-1] = predictor.model(**predictor.tensors(batch)).features.cpu().double()
    return features[rows]


def _refitted_layer(earlier: TorchPredictor, model: TorchPredictor, posts: list[Post]) -> Tensor:
    """Fit the earlier output layer to the model's features, by ridge regression towards its own weights.

    With the new features X, the change D of the weights minimises |X D - errors|² + λ |D|². So it solves the normal
    equations (X'X + λ I) D = X' errors.

    Returns [column, feature], with the bias as the last feature.
    """
    layer = earlier.model.heads
    weights = torch.cat([layer.weight, layer.bias[:, None]], dim=1).detach().cpu().double()
    features = _features(model, posts)
    # [post, column]: how far the earlier logits are from those that the same weights give on the new features.
    errors = (_features(earlier, posts) - features) @ weights.T
    penalty = RIDGE * features.square().sum(dim=1).mean() * torch.eye(features.shape[1])
    change: Tensor = torch.linalg.solve(features.T @ features + penalty, features.T @ errors)
    return weights + change.T


def _append_columns(folder: Path, layer: Tensor) -> None:
    """Extend the saved output layer by `layer`, which is [column, feature] with the bias as the last feature."""
    path = folder / "model.safetensors"
    tensors = load_file(path)
    for name, added in (("heads.weight", layer[:, :-1]), ("heads.bias", layer[:, -1])):
        tensors[name] = torch.cat([tensors[name], added.to(tensors[name].dtype)])
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"format": "pt"})


def keep_tasks(earlier: SavedModel, folder: Path, posts: list[Post], device: str) -> None:
    """Add the earlier model's other tasks to the model that was just saved in `folder` after training on `posts`."""
    model = SavedModel.at(folder)
    if not (names := _tasks_to_keep(earlier, model)):
        return
    old = earlier.configs[0]
    new = model.configs[0]
    posts = random.Random(0).sample(posts, min(len(posts), MOST_POSTS))
    layer = _refitted_layer(load(earlier.members[0], device=device), load(folder, device=device), posts)
    heads = []
    columns = []
    for head, part in zip(old["heads"], layer.split([head["size"] for head in old["heads"]]), strict=True):
        if head["task"] in names and head["kind"] != "groups":  # a task's forecast by annotator group is not kept
            heads.append(head)
            columns.append(part)
    _append_columns(folder, torch.cat(columns))
    settings = {
        "kept_tasks": names,
        "tasks": new["tasks"] + [task for task in old["tasks"] if task["name"] in names],
        "heads": new["heads"] + heads,
    }
    for key in ("statistics", "calibration", "thresholds"):
        settings[key] = new[key] | {name: old[key][name] for name in names if name in old.get(key, {})}
    update_config(folder, settings)
    logger.info("The data has no labels for %s, which the model answers as the earlier one did.", ", ".join(names))
