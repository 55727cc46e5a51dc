"""Try other ways to train against the default recipe, on a dev split.

    python benchmarks/methods.py --output_dir runs/methods

Flags that this script does not know go to every `train`. Each run's scores are kept and its weights are deleted, so
the script resumes where it stopped.
"""

import argparse
import json
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from convabuse import spread
from tabulate import tabulate
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, set_seed

from sixvotes import SixvotesTrainer, read_corpus
from sixvotes.commands.main import main as sixvotes
from sixvotes.modeling.heads import heads_by_name, split_logits

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The last epoch counts, so that dev picks nothing but the temperature.
COMMON = "--add_emoji false --disguised_copies 0 --long_posts cut --eval_strategy no --save_strategy no"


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
def adversarial(*unused):
    """FGM: each batch passes again, with its word vectors moved by one unit in the direction that hurts most."""
    plain = SixvotesTrainer.training_step

    def training_step(trainer, model, inputs, *more):
        table = trainer.model.get_input_embeddings()
        shift = torch.zeros(*inputs["input_ids"].shape, table.weight.shape[1], requires_grad=True)
        with table.register_forward_hook(lambda table, ids, vectors: vectors + shift.to(vectors.device)):
            loss = plain(trainer, model, inputs, *more)
            shift = shift.grad / shift.grad.norm()
            return loss + plain(trainer, model, inputs, *more)

    with patch.object(SixvotesTrainer, "training_step", training_step):
        yield []


@contextmanager
def masked_language(data, folder, seed):
    """Two passes over the training texts first. This encoder has no head for it, so it gets a new one."""
    set_seed(seed)
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER).train()
    texts = sorted(read_corpus(data).only_split("train").texts, key=len)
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
    "trained-embeddings": with_flags("--freeze_word_embeddings false"),
    "consistency": consistency,
    "adversarial": adversarial,
    "masked-language": masked_language,
    "base-size": with_flags(
        "--model_name_or_path sentence-transformers/paraphrase-multilingual-mpnet-base-v2 --pooling mean "
        "--learning_rate 6e-5 --head_learning_rate 5e-4 --layer_decay 0.9"
    ),
}


def run_once(name, data, seed, flags, scores):
    scratch = scores.with_suffix("")
    with METHODS[name](data, scratch / "encoder", seed) as own:
        flags = [*COMMON.split(), *own, *flags, "--data", data, "--seed", str(seed), "--overwrite_output_dir"]
        if sixvotes(["train", *flags, "--output_dir", str(scratch / "run")]):
            raise SystemExit("train failed")
    (scratch / "run" / "validation_metrics.json").rename(scores)
    shutil.rmtree(scratch)


def print_table(output_dir):
    rows = []
    for name in METHODS:
        if runs := [json.loads(path.read_bytes())["tasks"] for path in output_dir.glob(f"{name}/*.json")]:
            columns = [(next(iter(runs[0])), "f1_macro"), *((task, "cross_entropy") for task in runs[0])]
            row = {f"{task} {key}": spread([run[task][key] for run in runs]) for task, key in columns}
            rows.append({"method": name, "seeds": len(runs), **row})
    print(tabulate(rows, "keys", "github", disable_numparse=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="convabuse")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", nargs="*", type=int, default=[42, 1, 2], help="With none, only print the table.")
    parser.add_argument("--only", nargs="+", choices=METHODS, default=METHODS, help="Train only these.")
    arguments, flags = parser.parse_known_args()
    for seed in arguments.seeds:
        for name in arguments.only:
            if not (scores := arguments.output_dir / name / f"seed-{seed}.json").exists():
                run_once(name, arguments.data, seed, flags, scores)
    print_table(arguments.output_dir)


if __name__ == "__main__":
    main()
