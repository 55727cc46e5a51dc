"""Make the detector from public data, with sixvotes' own commands. It takes about three hours on one core with bf16.

    python tools/detector/make.py --sources DIR --work runs/detector

`DIR` has a folder for each set that detector/README.md lists, with the files that sources.py names, and one for
HateCheck, whose cases are only kept out. DynaHate's file has the columns text, label (1 for hate), split and target.
A stage that is finished in `--work` is not run again, and an interrupted one resumes. The last step replaces the files
in detector/.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd
from mixtures import KeptOut, first_stage, second_stage, third_stage, write_mixture
from packing import ADAPTED_MODULES, ENCODER_REVISION, pack
from sources import HERE, SEED, public_posts, read_tsv

SEXIST_SHARE = 2 / 5  # of the posts on which the scores are calibrated
STAGES = {  # each one's mixture, its tasks, and the flags in which it differs from recipe.yaml
    "first": (first_stage, ["sexist", "kind", "hate"], f"--revision {ENCODER_REVISION}"),
    "second": (
        second_stage,
        ["sexist", "kind"],
        "--lora_learning_rate 6e-4 --head_learning_rate 2e-4 --disguised_copies 0.1",
    ),
    "third": (third_stage, ["sexist", "kind"], "--lora_learning_rate 4e-4 --head_learning_rate 1e-4"),
}


def sixvotes(command, output, *flags):
    if not (output / "config.json").exists():
        flags = [*flags, "--tasks_file", HERE / "tasks.yaml", "--output_dir", output]
        subprocess.run([sys.executable, "-m", "sixvotes", command, *map(str, flags)], check=True)


def train_stages(posts, kept_out, work):
    """Train each stage from the one before it. Return the last one's folder."""
    model = None
    for name, (mixture, tasks, own_flags) in STAGES.items():
        data = work / f"{name}.csv"
        if not data.exists():
            write_mixture(kept_out.removed_from(mixture(posts[posts.split == "train"])), posts, data, tasks)
        flags = ["--config", HERE / "recipe.yaml", "--data", data, "--tasks", *tasks, "--resume_from_checkpoint"]
        flags += ["--lora_target_modules", *ADAPTED_MODULES, *own_flags.split()]
        if model:
            flags += ["--model_name_or_path", model]
        model = work / name
        sixvotes("train", model, *flags)
    return model


def posts_from_other_sources(posts):
    """Return the posts that set the threshold. No stage has seen any post of their sources."""
    tweets = posts[(posts.source == "mlma") & (posts.sexist != "")]
    held_out = pd.concat([tweets, read_tsv(HERE / "dev_posts.tsv")])[["text", "sexist"]].drop_duplicates("text")
    sexist = held_out[held_out.sexist == "YES"]
    harmless = held_out[held_out.sexist == "NO"]
    wanted = round(len(sexist) * (1 - SEXIST_SHARE) / SEXIST_SHARE)
    return pd.concat([sexist, harmless.sample(wanted, random_state=SEED)])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sources", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="It gets the mixtures and each stage's model.")
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    posts = public_posts(arguments.sources)
    kept_out = KeptOut(arguments.sources, posts)
    model = train_stages(posts, kept_out, work)
    posts_from_other_sources(posts).to_csv(work / "held_out.csv", index=False)
    sixvotes("tune", work / "tuned", "--model", model, "--calibration", "vector", "--data", work / "held_out.csv")
    # The model sees these posts only in passages, or without their masks, so its record must be told of them.
    altered = posts[(posts.split == "train") & posts.source.isin(["edos", "guest", "uli", "tupy"])]
    pack(work / "tuned", kept_out.removed_from(altered).text.tolist())


if __name__ == "__main__":
    main()
