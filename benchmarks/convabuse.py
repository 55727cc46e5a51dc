"""Compare the default recipe with an ordinary fine-tune and the two papers' recipes, on ConvAbuse's main task.

    python benchmarks/convabuse.py --output_dir runs/compare

Each run's logits are kept and its weights are deleted, so the script resumes where it stopped.
"""

import argparse
import shlex
import shutil
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file
from tabulate import tabulate

from sixvotes import load_predictor, read_corpus
from sixvotes.commands.main import main as sixvotes
from sixvotes.inference.answering import answer, rules_from_config
from sixvotes.inference.backends.torch_backend import read_forecasts
from sixvotes.metrics.scores import Answers, overall_scores, review_curve
from sixvotes.modeling.configuration_sixvotes import SixvotesConfig

# The papers' recipes get the default's encoder and budget, and a learning rate that suits them.
SAME_BUDGET = (
    "--model_name_or_path sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 --num_train_epochs 3 "
    "--freeze_word_embeddings --train_sampling_strategy group_by_length --shuffle_length_groups "
    "--calibration temperature"
)
COMPARED = {
    "panel": "",
    "fine-tune": "--heads hard --pooling cls --tasks abuse --metric_for_best_model f1_macro",
    "modernbert-scl": f"--config modernbert-scl {SAME_BUDGET} --learning_rate 3e-4 --head_learning_rate 1e-2",
    "attention-cls-task1": f"--config attention-cls-task1 {SAME_BUDGET} --learning_rate 1e-4",
}
MORE_DECODINGS = {"panel": ["icm", "rounded"], "modernbert-scl": ["top"]}
METRICS = ("f1_macro", "icm_soft_norm", "cross_entropy")


def run_once(flags, folder, corpus):
    if (folder / "logits.safetensors").exists():
        return
    if sixvotes(["train", *flags, "--output_dir", str(folder / "run"), "--overwrite_output_dir"]):
        raise SystemExit("train failed")
    predictor = load_predictor(folder / "run")
    predictor.config.save_pretrained(folder)
    logits = {split: predictor.head_logits(corpus.only_split(split).posts) for split in ("dev", "test")}
    save_file(logits, folder / "logits.safetensors")
    shutil.rmtree(folder / "run")


def stored_answers(folder, split, decode):
    """Of `abuse`, after calibration. `rounded` is the expected shares, each to the nearest vote."""
    config = SixvotesConfig.from_pretrained(folder)
    logits = load_file(folder / "logits.safetensors")[split]
    forecasts = read_forecasts(logits, config, [""] * len(logits))
    rules = rules_from_config(config.to_dict())
    found = answer(forecasts, rules, "probability" if decode == "rounded" else decode)["abuse"]
    size = rules["abuse"].task.scheme.panel_size
    return Answers(found.labels, np.round(found.shares * size) / size) if decode == "rounded" else found


def spread(values):
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else "")


def print_tables(output_dir, split, corpus):
    gold, scheme, rows = corpus.gold["abuse"], corpus.tasks["abuse"].scheme, []
    runs = {name: [path.parent for path in output_dir.glob(f"{name}/*/logits.safetensors")] for name in COMPARED}
    for name in filter(runs.get, runs):
        for decode in ["probability", *MORE_DECODINGS.get(name, ())]:
            scores = [overall_scores(stored_answers(run, split, decode), gold, scheme) for run in runs[name]]
            rows.append([name, decode, len(scores), *(spread([own[key] for own in scores]) for key in METRICS)])
    print(tabulate(rows, [split, "decoding", "seeds", *METRICS], "github", disable_numparse=True), end="\n\n")

    answers = [stored_answers(run, split, "probability") for run in runs["panel"]]
    curves = zip(*(review_curve(own.labels, own.disagreement, gold) for own in answers), strict=True)
    rows = [[f"{points[0]['sent']:.0%}", spread([own["accuracy_of_rest"] for own in points])] for points in curves]
    print(tabulate(rows, ["sent", "accuracy of the rest"], "github", disable_numparse=True), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default="convabuse")
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", nargs="*", default=["42", "1", "2"], help="With none, only print the tables.")
    parser.add_argument("--only", nargs="+", choices=COMPARED, default=COMPARED, help="Train only these.")
    parser.add_argument("--test", action="store_true", help="Print the test split's tables, in place of dev's.")
    arguments = parser.parse_args()

    corpus, split = read_corpus(arguments.data), "test" if arguments.test else "dev"
    for name in arguments.only:
        for seed in arguments.seeds:
            flags = [*shlex.split(COMPARED[name]), "--data", arguments.data, "--seed", seed]
            run_once(flags, arguments.output_dir / name / f"seed-{seed}", corpus)
    print_tables(arguments.output_dir, split, corpus.only_split(split))


if __name__ == "__main__":
    main()
