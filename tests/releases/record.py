"""Pin a release. With that release installed, run: python tests/releases/record.py COMMIT

It trains a tiny model of each kind on invented posts, and writes COMMIT.json.gz: the files that the release stored,
what its commands answered to them, and its public surface.
"""

import contextlib
import csv
import gzip
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers
from snapshot import freeze, printed, surface, thaw

WORDS = ["rude", "kind", "loud", "sly", "post", "very", "a", "not"]
TASKS = """panel_size: 3
tasks:
  - {name: rude, labels: [fine, rude], column: verdicts, aliases: {ok: fine}}
  - {name: how, parent: rude, labels: [loud, sly]}
  - {name: detail, parent: rude, refines: how, labels: {loud: [shout, swear], sly: [hint]}}
  - {name: tags, parent: rude, multi_label: true, labels: [x, y], min_votes: 1}
"""
VOTES = [
    ("ok|fine|fine", "-|-|-", "-|-|-", "-|-|-"),
    ("rude|rude|ok", "loud|loud|-", "shout|swear|-", "x;y|x|-"),
    ("rude|rude|rude", "sly|loud|sly", "hint|shout|hint", "y|y|x"),
    ("ok|rude|fine", "-|UNKNOWN|-", "-|UNKNOWN|-", "-|y|-"),
]
DATA = "--data posts.csv --tasks_file tasks.yaml"
TINY = f"{DATA} --model_name_or_path encoder --max_steps 2 --save_strategy no --add_emoji false"
MODELS = {
    "panel": f"{TINY} --annotator_groups gender --calibration vector --tune_thresholds f1",
    "hard": f"{TINY} --heads hard --pooling concat",
    "scl": f"--config modernbert-scl {TINY}",
    "stock": f"--config stock {TINY}",
    "lstm": f"--config lstm-attention {TINY}",
    "svm": f"--config tfidf-svm {DATA}",
    "forest": f"--config tfidf-random-forest --tasks rude {DATA}",
    "majority": f"--config majority {DATA}",
    "ensemble": f"{TINY} --seeds 1 2 --tasks rude",
    "context": f"{TINY} --tasks rude --context_column gender",
    "student": f"--config student {TINY} --layers 1 --teacher panel",
    "cleaned": f"--config tfidf-svm --tasks rude {DATA} --cleanup look_alikes urls collapse_usernames spelling",
    "folds": f"--config tfidf-svm --tasks rude {DATA} --folds 2",
    "unsafe": TINY.replace(DATA, "--data unsafe.csv"),
    "raters": TINY.replace(DATA, "--data ratings.csv --label_column rating --heads annotators"),
}
SWEEP = f"sweep --config sweep.yaml --output_dir sweep {DATA}"
PREDICT = "predict --input new.txt --model"
SCORE = "score --gold posts.csv --tasks_file tasks.yaml --bootstrap 0 --json --predictions"
STORING = [
    *(f"train {flags} --output_dir {name}" for name, flags in MODELS.items()),
    "export --model hard --onnx",
    "blend --model panel svm --data posts.csv --output_dir blended",
    "tune --model hard --data posts.csv --output_dir tuned",
    "tune --model svm --data posts.csv --review_budget 0.3 --output_dir banded",
    "tune --model unsafe --data unsafe.csv --review_budget 0.3 --output_dir reversed",
    *(f"predict --model panel --input posts.csv --output predictions.{kind}" for kind in ("jsonl", "csv")),
    SWEEP,
]
READING = [
    *(f"{PREDICT} {name}" for name in (*MODELS, "blended", "tuned", "banded") if name != "context"),
    "predict --input posts.csv --split dev --model context",
    f"{PREDICT} panel --decode icm",
    f"{PREDICT} hard --backend onnx",
    f"inspect {DATA} --json",
    f"{SCORE} predictions.jsonl",
    f"{SCORE} predictions.csv",
    "train --config svm/resolved_recipe.yaml --output_dir svm-again",
    SWEEP,
]


def write_inputs():
    texts = [f"{WORDS[row % 4]} {WORDS[4 + row % 3]} {WORDS[row * row % 8]}" for row in range(24)]
    with Path("posts.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "split", "gender", "verdicts", "how", "detail", "tags"])
        for row, text in enumerate(texts):
            writer.writerow([f"{row:02}", text, ("dev", "train")[row < 16], "F|F|M", *VOTES[row % 4]])
    votes = (f"{text} {row},{who},{(row + at) % 4}\n" for row, text in enumerate(texts) for at, who in enumerate("abc"))
    Path("ratings.csv").write_text("text,annotator,rating\n" + "".join(votes))
    labelled = (f"{text} {row},{('safe', 'unsafe')[row % 2]}\n" for row, text in enumerate(texts))
    Path("unsafe.csv").write_text("text,label\n" + "".join(labelled))
    disguised = "www.rude-post l0ud \uff53\uff4c\uff59 \u03bai\u0301nd @kind\u4f60\u597d"
    Path("new.txt").write_text(f"a rude post https://example.com\n\n{'not very kind ' * 9}\n{disguised}\n", "utf-8")
    Path("tasks.yaml").write_text(TASKS)
    Path("sweep.yaml").write_text("settings: {tasks: rude}\ngrid: {config: [majority]}\n")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    transformers.BertTokenizer(vocab={token: row for row, token in enumerate(tokens)}).save_pretrained("encoder")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(vocab_size=len(tokens), max_position_embeddings=18, **sizes)
    transformers.BertModel(config).save_pretrained("encoder")


def main(commit):
    with TemporaryDirectory() as stored, contextlib.chdir(stored):
        write_inputs()
        for command in STORING:
            printed(command)
        paths = [path for path in sorted(Path().rglob("*.*")) if path.is_file() and path.suffix != ".py"]
        files = {path.as_posix(): freeze(path) for path in paths}
    with TemporaryDirectory() as restored, contextlib.chdir(restored):
        for name, content in files.items():
            thaw(content, Path(name))
        answers = {command: printed(command) for command in READING}
    pinned = json.dumps({"files": files, "answers": answers, **surface()}, indent=1).encode()
    Path(__file__).with_name(f"{commit}.json.gz").write_bytes(gzip.compress(pinned, mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
