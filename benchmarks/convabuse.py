"""Compare the recipes on ConvAbuse, or tune the default one on its dev split.

    python benchmarks/convabuse.py compare --data CONVABUSE --output_dir runs/compare
    python benchmarks/convabuse.py tune --data CONVABUSE --output_dir runs/tune --seeds 1

Each run's logits are kept and its weights are deleted, so the script resumes where it stopped.
"""

import argparse
import shlex
import shutil
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tabulate import tabulate

from sixvotes import load_predictor, read_corpus
from sixvotes.inference.answering import answer, rules_from_config
from sixvotes.inference.backends.head_predictor import read_forecasts
from sixvotes.metrics.scores import Answers, overall_scores, review_curve
from sixvotes.modeling.configuration_sixvotes import SixvotesConfig
from sixvotes.training.run import train
from sixvotes.training.run_data import load_data
from sixvotes.training.settings.recipes import parse_settings

# The papers' recipes get the default's encoder and budget, and a learning rate that suits them.
SAME_BUDGET = (
    "--model_name_or_path sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 --num_train_epochs 3 "
    "--freeze_word_embeddings --train_sampling_strategy group_by_length --shuffle_length_groups "
    "--calibration temperature"
)
SECOND_PAPER = f"{SAME_BUDGET} --learning_rate 1e-4"
COMPARED = {
    "majority": "--heads hard --pooling cls --tasks abuse --metric_for_best_model f1_macro",
    "modernbert-scl": f"--config modernbert-scl {SAME_BUDGET} --learning_rate 3e-4 --head_learning_rate 1e-2",
    **{f"attention-cls-task{n}": f"--config attention-cls-task{n} {SECOND_PAPER}" for n in (1, 2)},
    # With the others' budget it still answers NO to everything: each of its labels is rare.
    "attention-cls-task3": (
        f"--config attention-cls-task3 {SECOND_PAPER} --head_learning_rate 1e-3 --num_train_epochs 6"
    ),
    "panel": "",
}
# Stated in full, so that these rows keep their meaning when the default recipe changes.
START = (
    "--learning_rate 5e-5 --head_learning_rate 1e-3 --layer_decay 1 --child_loss_weight 1 --num_train_epochs 3 "
    "--pooling add --contrastive_weight 0 --shuffle_length_groups false"
)
SHUFFLED = f"{START} --shuffle_length_groups true"
CHOSEN = f"{SHUFFLED} --child_loss_weight 0.3"
TUNED = {
    "start": f"{START} --save_total_limit 3",
    "learning rate 1e-4": f"{START} --learning_rate 1e-4",
    "learning rate 2e-4": f"{START} --learning_rate 2e-4",
    "learning rate 2e-4, layer decay 0.85": f"{START} --learning_rate 2e-4 --layer_decay 0.85",
    "shuffled": SHUFFLED,
    "shuffled, 2 epochs": f"{SHUFFLED} --num_train_epochs 2",
    "shuffled, cls pooling": f"{SHUFFLED} --pooling cls",
    "shuffled, contrastive weight 0.3": f"{SHUFFLED} --contrastive_weight 0.3",
    "chosen": CHOSEN,
    "chosen, cls pooling": f"{CHOSEN} --pooling cls",
    "chosen, contrastive weight 0.3": f"{CHOSEN} --contrastive_weight 0.3",
}
AVERAGED = "start, weights of epochs 2 and 3 averaged"
METRICS = ("f1_macro", "icm_hard_norm", "icm_soft_norm", "cross_entropy")


def keep_logits(predictor, folder, splits):
    folder.mkdir(parents=True, exist_ok=True)
    predictor.model.config.save_pretrained(folder)
    save_file({name: predictor.head_logits(part.texts) for name, part in splits.items()}, folder / "logits.safetensors")


def run_once(name, flags, seed, arguments, splits):
    folder = arguments.output_dir / name / f"seed-{seed}"
    if (folder / "logits.safetensors").exists():
        return
    work = folder / "run"
    common = ["--data", arguments.data, "--seed", str(seed), "--output_dir", str(work), "--overwrite_output_dir"]
    settings = parse_settings([*shlex.split(flags), *common])
    train(settings, load_data(settings))
    predictor = load_predictor(work)
    keep_logits(predictor, folder, splits)
    if name == "start":
        last = sorted(work.glob("checkpoint-*"), key=lambda path: int(path.name.partition("-")[2]))[-2:]
        one, other = (load_file(path / "model.safetensors") for path in last)
        predictor.model.load_state_dict({key: (one[key] + other[key]) / 2 for key in one})
        keep_logits(predictor, arguments.output_dir / AVERAGED / folder.name, splits)
    shutil.rmtree(work)


def stored_answers(folder, split, decode, calibrated):
    config = SixvotesConfig.from_pretrained(folder)
    if not calibrated:
        config.calibration = {}
    forecasts = read_forecasts(torch.as_tensor(load_file(folder / "logits.safetensors")[split]), config)
    rules = rules_from_config(config.to_dict())
    answers = answer(forecasts, rules, "probability" if decode == "rounded" else decode)
    if decode == "rounded":
        answers = {name: rounded(own, rules[name].task.scheme) for name, own in answers.items()}
    return answers, rules


def rounded(answers, scheme):
    """Each share to the nearest vote; in a single-label task by largest remainder, so that they sum to one."""
    votes = answers.shares * scheme.panel_size
    whole = np.round(votes)
    if not scheme.multi_label:
        whole = np.floor(votes)
        rank = np.argsort(np.argsort(whole - votes, axis=1), axis=1)
        whole += rank < scheme.panel_size - whole.sum(axis=1, keepdims=True)
    return Answers(answers.labels, whole / scheme.panel_size)


def spread(values):
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def finished(folder):
    return sorted(path.parent for path in folder.glob("seed-*/logits.safetensors"))


def score_runs(folder, split, corpus, decode, calibrated):
    """task -> metric -> one value per seed"""
    results = {}
    for run in finished(folder):
        answers, rules = stored_answers(run, split, decode, calibrated)
        for task, own in answers.items():
            scores = overall_scores(own, corpus.gold[task], rules[task].task.scheme)
            for metric in METRICS:
                results.setdefault(task, {}).setdefault(metric, []).append(scores[metric])
    return results


def print_table(rows, headers):
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True), end="\n\n")


def print_comparison(output_dir, split, corpus):
    systems = [(name, "probability") for name in COMPARED] + [("panel", d) for d in ("icm", "top", "rounded")]
    systems.insert(2, ("modernbert-scl", "top"))
    rows = []
    for name, decode in systems:
        raw, fitted = (score_runs(output_dir / name, split, corpus, decode, flag) for flag in (False, True))
        for task in raw:
            figures = [spread(raw[task][metric]) for metric in METRICS]
            rows.append([task, name, decode, *figures, *(spread(fitted[task][metric]) for metric in METRICS[2:])])
    rows.sort(key=lambda row: list(corpus.gold).index(row[0]))
    print(f"{split}: the last two columns are after calibration on dev")
    print_table(rows, ["task", "recipe", "decoding", *METRICS, *METRICS[2:]])

    runs = [stored_answers(run, split, "probability", True)[0]["abuse"] for run in finished(output_dir / "panel")]
    curves = [review_curve(own.labels, own.disagreement, corpus.gold["abuse"]) for own in runs]
    keys = ("accuracy_of_rest", "split_among_sent")
    rows = [
        [f"{points[0]['sent']:.0%}", *(spread([p[key] for p in points]) if points[0][key] else "" for key in keys)]
        for points in zip(*curves, strict=True)
    ]
    print_table(rows, ["sent", *keys])


def print_tuning(output_dir, corpus):
    rows = []
    for name in [*TUNED, AVERAGED]:
        if plain := score_runs(output_dir / name, "dev", corpus, "probability", False):
            decoded = score_runs(output_dir / name, "dev", corpus, "icm", False)
            means = [
                np.mean([own[metric] for own in results.values()], axis=0)
                for results, metric in ((plain, "cross_entropy"), (plain, "icm_soft_norm"), (decoded, "icm_soft_norm"))
            ]
            abuse = [plain["abuse"]["f1_macro"], plain["abuse"]["cross_entropy"]]
            rows.append([name, len(means[0]), *map(spread, [*abuse, *means])])
    print_table(rows, ["change", "seeds", "abuse F1", "abuse CE", "mean CE", "mean ICM-Soft norm", "the same, icm"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("compare", "tune"))
    parser.add_argument("--data", required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="*", default=[42, 1, 2], help="With none, only print the tables.")
    parser.add_argument("--only", nargs="+", help="Train only the rows with these names.")
    parser.add_argument("--test", action="store_true", help="Also print the comparison on the test split.")
    arguments = parser.parse_args()

    corpus = read_corpus(arguments.data)
    names = ("dev", "test") if arguments.job == "compare" else ("dev",)
    splits = {name: corpus.take(corpus.in_split(name)) for name in names}
    for seed in arguments.seeds:
        for name, flags in (COMPARED if arguments.job == "compare" else TUNED).items():
            if name in (arguments.only or [name]):
                run_once(name, flags, seed, arguments, splits)
    if arguments.job == "tune":
        print_tuning(arguments.output_dir, splits["dev"])
    else:
        for name in names if arguments.test else ("dev",):
            print_comparison(arguments.output_dir, name, splits[name])


if __name__ == "__main__":
    main()
