"""Try other ways to train against the default recipe, on the dev splits of three data sets.

    python benchmarks/methods.py --output_dir runs/methods

Flags that this script does not know go to every `train`. Each run's scores are kept and its weights are deleted, so
the script resumes where it stopped.
"""

import argparse
import json
import shutil
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from convabuse import spread
from tabulate import tabulate
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, set_seed

from sixvotes import SixvotesTrainer, read_corpus
from sixvotes.commands.main import main as sixvotes
from sixvotes.modeling.heads import heads_by_name, split_logits
from sixvotes.training import run_data
from sixvotes.training.recipes import read_recipe

ENCODER = read_recipe("panel")["model_name_or_path"]
# The last epoch counts, so that dev picks nothing but the temperature.
COMMON = "--add_emoji false --disguised_copies 0 --long_posts cut --eval_strategy no --save_strategy no"
# Training posts, so that a run takes minutes. ConvAbuse has no more.
POSTS = {"convabuse": 2501, "edos": 1600, "germs": 1000}


def sample(training, data):
    return training.take(np.random.default_rng(0).permutation(len(training)) < POSTS[data])


@contextmanager
def sampled(data):
    whole = run_data.read_splits

    def read_splits(*arguments):
        splits = whole(*arguments)
        return replace(splits, training=sample(splits.training, data))

    with patch.object(run_data, "read_splits", read_splits):
        yield


@contextmanager
def consistency(*unused):
    """R-Drop: each batch passes twice, and the first head's two answers are drawn together."""
    plain = SixvotesTrainer.compute_loss

    def compute_loss(trainer, model, inputs, **unused):
        loss, outputs = plain(trainer, model, {name: torch.cat([own, own]) for name, own in inputs.items()}, True)
        logits, *_ = split_logits(outputs["head_logits"], heads_by_name(trainer.model.config.heads), {}).values()
        first, second = logits.log_softmax(dim=-1).chunk(2)
        return loss + ((first.exp() - second.exp()) * (first - second)).sum(dim=-1).mean() / 2

    with patch.object(SixvotesTrainer, "compute_loss", compute_loss):
        yield []


@contextmanager
def weight_averaging(*unused):
    """The model is the mean of the weights at every step of the second half of training."""
    plain, means, steps = SixvotesTrainer.training_step, {}, 0

    def training_step(trainer, *arguments):
        nonlocal steps
        if 2 * trainer.state.global_step >= trainer.state.max_steps:
            steps += 1
            for weight in filter(lambda own: own.requires_grad, trainer.model.parameters()):
                means[weight] = means.get(weight, weight.data).lerp(weight.data, 1 / steps)
        return plain(trainer, *arguments)

    def as_predictor(trainer, in_place, plain=SixvotesTrainer.as_predictor):
        for weight, mean in means.items():
            weight.data.copy_(mean)
        return plain(trainer, in_place)

    with patch.multiple(SixvotesTrainer, training_step=training_step, as_predictor=as_predictor):
        yield []


@contextmanager
def masked_language(data, folder, seed):
    """Two passes over the training texts first. This encoder has no head for it, so it gets a new one."""
    set_seed(seed)
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER).train()
    texts = sorted(sample(read_corpus(data).only_split("train"), data).texts, key=len)
    batches = [
        tokenizer(texts[start : start + 16], padding=True, truncation=True, max_length=128, return_tensors="pt")
        for start in range(0, len(texts), 16)
    ]
    used = torch.cat([batch["input_ids"].flatten() for batch in batches]).unique()
    table = encoder.get_input_embeddings().weight.requires_grad_(False)[used]
    head = torch.nn.Linear(table.shape[1], table.shape[1])
    optimizer = torch.optim.AdamW([{"params": encoder.parameters()}, {"params": head.parameters(), "lr": 1e-3}], 5e-5)
    for place in torch.randperm(2 * len(batches)).tolist():
        ids, mask = (batches[place // 2][name] for name in ("input_ids", "attention_mask"))
        hidden = (torch.rand(ids.shape) < 0.15) & ~torch.isin(ids, torch.tensor(tokenizer.all_special_ids))
        if hidden.any():
            vectors = encoder(ids.masked_fill(hidden, tokenizer.mask_token_id), mask).last_hidden_state[hidden]
            functional.cross_entropy(head(vectors) @ table.T, torch.searchsorted(used, ids[hidden])).backward()
            optimizer.step()
            optimizer.zero_grad()
    encoder.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    yield ["--model_name_or_path", str(folder)]


def with_flags(flags):
    return lambda *unused: nullcontext(flags.split())


METHODS = {
    "default": with_flags(""),
    "mean-pooling": with_flags("--pooling mean"),
    "higher-rate": with_flags("--learning_rate 1.5e-4 --layer_decay 0.9"),
    "trained-embeddings": with_flags("--freeze_word_embeddings false"),
    "rare-classes": with_flags("--class_weight_power 0.5 --child_repeats 1"),
    "weight-averaging": weight_averaging,
    "consistency": consistency,
    "adversarial-0.3": with_flags("--adversarial_distance 0.3"),
    "adversarial-1": with_flags("--adversarial_distance 1"),
    "masked-language": masked_language,
    "panel-base": with_flags("--config panel-base"),
}


def run_once(name, data, seed, flags, scores):
    scratch = scores.with_suffix("")
    with METHODS[name](data, scratch / "encoder", seed) as own, sampled(data):
        flags = [*COMMON.split(), *own, *flags, "--data", data, "--seed", str(seed), "--overwrite_output_dir"]
        if sixvotes(["train", *flags, "--output_dir", str(scratch / "run")]):
            raise SystemExit("train failed")
    (scratch / "run" / "validation_metrics.json").rename(scores)
    shutil.rmtree(scratch)


def print_table(folder):
    rows = []
    for name in METHODS:
        if runs := [json.loads(path.read_bytes())["tasks"] for path in folder.glob(f"{name}/*.json")]:
            row = {folder.name: name, "seeds": len(runs)}
            for task, scores in runs[0].items():
                for key in ("cross_entropy", "f1_macro_given_yes" if "f1_macro_given_yes" in scores else "f1_macro"):
                    row[f"{task} {key}"] = spread([run[task][key] for run in runs])
            rows.append(row)
    print(tabulate(rows, "keys", "github", disable_numparse=True), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=POSTS, default=POSTS)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", nargs="*", type=int, default=[42, 1, 2], help="With none, only print the tables.")
    parser.add_argument("--only", nargs="+", choices=METHODS, default=METHODS, help="Train only these.")
    arguments, flags = parser.parse_known_args()
    for data in arguments.data:
        for seed, name in product(arguments.seeds, arguments.only):
            if not (scores := arguments.output_dir / data / name / f"seed-{seed}.json").exists():
                run_once(name, data, seed, flags, scores)
        print_table(arguments.output_dir / data)


if __name__ == "__main__":
    main()
