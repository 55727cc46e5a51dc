"""Turn the trained model into the files that sixvotes ships: one adapter, its settings, and its record of posts."""

import random

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from sources import SEED, written_posts

from sixvotes.data_prep.posts import PostSet
from sixvotes.detector import ADAPTER, SETTINGS, SHIPPED, TYPICAL_POSTS
from sixvotes.files import write_json, write_text
from sixvotes.storage.checkpoints import DETECTOR, read_object
from sixvotes.storage.seen_posts import SeenPosts

ENCODER_REVISION = "4328cf26390c98c5e3c738b4460a05b95f4911f5"
SHIPPED_RANK = 68  # the most that keeps the file under 20 MB
ADAPTED_MODULES = [  # the lowest three layers stay as they are, which spares their backward pass
    f"layer.{layer}.{module}"
    for layer in range(3, 12)
    for module in (
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "intermediate.dense",
        "output.dense",
    )
]


def write_adapter(model, base_model):
    """Each stage merged its adapter into the weights. The SVD of their whole change gives one adapter for all."""
    base = load_file(hf_hub_download(base_model, "model.safetensors", revision=ENCODER_REVISION))
    adapted = {f"encoder.encoder.{module}.weight" for module in ADAPTED_MODULES}
    adapter = {}
    for name, weight in load_file(model / "model.safetensors").items():
        if not name.startswith("encoder."):
            adapter[name] = weight
        elif name in adapted:
            change = weight - base[name.removeprefix("encoder.")]
            left, sizes, right = torch.linalg.svd(change, full_matrices=False)
            roots = sizes[:SHIPPED_RANK].sqrt()
            adapter[f"{name}.lora_B"] = left[:, :SHIPPED_RANK] * roots
            adapter[f"{name}.lora_A"] = roots[:, None] * right[:SHIPPED_RANK]
    save_file({name: weight.half().contiguous() for name, weight in adapter.items()}, ADAPTER)


def write_typical_posts():
    posts = written_posts().text.tolist()
    write_text(TYPICAL_POSTS, "".join(f"{post}\n" for post in random.Random(SEED).sample(posts, 128)))


def pack(model, originals):
    """Replace the files in detector/. `originals` are the posts that `model` learnt in another form than their own."""
    config = read_object(model / "config.json")
    write_adapter(model, config["base_model"])
    for name in ("encoder_config", "transformers_version", "model_type", "tuned_on", "tuned_backend", "sources_digest"):
        config.pop(name, None)
    config |= {"trained_on": [DETECTOR], "trained_earlier_on": [], "fitted_on": []}
    write_json(SETTINGS, {"encoder_revision": ENCODER_REVISION, "config": config})
    seen = SeenPosts.read(model) | SeenPosts(learnt=PostSet.of(originals))
    seen.write(SHIPPED)
    write_typical_posts()
