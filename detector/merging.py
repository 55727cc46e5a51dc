"""Add the shipped adapter to its encoder from the Hub, and save the two as one checkpoint."""

import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tqdm import tqdm

from ..errors import SixvotesError, hub_reason
from ..inference.backends.torch_backend import TorchPredictor
from ..modeling.configuration_sixvotes import SixvotesConfig
from ..modeling.modeling_sixvotes import SixvotesModel
from ..modeling.pieces_sixvotes import Pieces
from ..modeling.tokenization_sixvotes import SixvotesTokenizer
from ..storage.checkpoints import CARD_FILE, SEEN_FILE, read_object
from ..training.network.embedding_rows import add_emoji
from ..training.network.encoders import load_encoder
from . import ADAPTER, SETTINGS, SHIPPED

ENCODER_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")


def write_checkpoint(folder: Path) -> None:
    """Download the encoder, merge the adapter into it, and save the detector with its card in `folder`."""
    settings = read_object(SETTINGS)
    encoder_folder = _download(settings["config"]["base_model"], settings["encoder_revision"])
    # New layers draw random weights, which must not shift the seeded run that may have called this.
    with tqdm(total=3, desc="Setting up the detector", leave=False) as progress, torch.random.fork_rng(devices=[]):
        model, tokenizer = _untrained_model(encoder_folder, settings["config"])
        progress.update()
        _add_adapter(model, load_file(ADAPTER))
        progress.update()
        TorchPredictor(model, tokenizer).save(folder)
        for name in (CARD_FILE, SEEN_FILE):
            shutil.copyfile(SHIPPED / name, folder / name)
        progress.update()


def _download(name: str, revision: str) -> Path:
    """Return the folder in the Hub's cache that holds this revision of the encoder."""
    try:
        paths = [hf_hub_download(name, file, revision=revision) for file in ENCODER_FILES]
    except Exception as error:  # the client's network and access errors share no base class
        raise SixvotesError(
            f"The detector's first use downloads {name} from the Hugging Face Hub, which failed ({hub_reason(error)}). "
            "Try again online. Or run `sixvotes export --model detector --output_dir DIR` on a machine that is, and "
            "name a copy of DIR as the model here."
        ) from error
    return Path(paths[0]).parent


def _untrained_model(encoder_folder: Path, config: dict[str, Any]) -> tuple[SixvotesModel, SixvotesTokenizer]:
    """Build the model and its tokenizer as they were before training, from the detector's `config`.

    The adapter holds only what training changed. So these steps must give the same encoder and vocabulary as
    `training/model.py` gave when the detector was trained, with the same rows for emoji.
    """
    pretrained = load_encoder(str(encoder_folder), revision=None)
    encoder = pretrained.encoder
    max_length = config["pieces"]["length"]
    tokenizer = SixvotesTokenizer.wrap(pretrained.tokenizer, config["cleanup"], max_length, append_eos=False)
    add_emoji(tokenizer, encoder)
    encoder.config.name_or_path = config["base_model"]  # in place of the path in the user's cache
    attention = {"attn_implementation": encoder.config._attn_implementation}
    model = SixvotesModel(SixvotesConfig(**config, **attention, encoder_config=encoder.config), encoder)
    tokenizer.init_kwargs["max_post_tokens"] = Pieces(**config["pieces"]).max_tokens
    return model, tokenizer


@torch.no_grad()
def _add_adapter(model: SixvotesModel, adapter: dict[str, torch.Tensor]) -> None:
    """Merge the adapter into the model, in place.

    The adapter's keys follow the model's parameter names. For each adapted weight NAME of the encoder, it has
    `NAME.lora_B` [outputs, rank] and `NAME.lora_A` [rank, inputs]. Their product is added to the weight, and already
    includes LoRA's scale. The weights outside the encoder, those of the pooling and the heads, are stored whole.
    """
    for name, weight in model.named_parameters():
        if not name.startswith("encoder."):
            weight.copy_(adapter[name])
        elif f"{name}.lora_A" in adapter:
            weight.add_(adapter[f"{name}.lora_B"].float() @ adapter[f"{name}.lora_A"].float())
