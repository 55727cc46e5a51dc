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
    "refit": f"--config tfidf-svm --tasks rude {DATA} --folds 2 --refit --tune_thresholds f1",
    "grouped": "--config tfidf-svm --data unsafe.csv --keep_together author --folds 2",
    "unsafe": TINY.replace(DATA, "--data unsafe.csv --folds 2"),
    "raters": TINY.replace(DATA, "--data ratings.csv --label_column rating --heads annotators --positive_label 3"),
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
    "tune --model unsafe --data unsafe.csv --review_budget 0.3 --output_dir budgeted",
    "tune --model refit --data traffic.csv --target_precision 0.5 --review_budget 0.2 --output_dir promised",
    "export --model panel --output_dir shared",
    "review --model svm --data traffic.csv --limit 4 --sample 40 --output sheet.csv",
    *(f"predict --model panel --input posts.csv --output predictions.{kind}" for kind in ("jsonl", "csv")),
    "predict --model svm --input traffic.csv --output traffic.jsonl",
    SWEEP,
]
READING = [
    *(
        f"{PREDICT} {name}"
        for name in (*MODELS, "blended", "tuned", "banded", "promised", "shared")
        if name != "context"
    ),
    "predict --input posts.csv --split dev --model context",
    f"{PREDICT} panel --decode icm",
    f"{PREDICT} hard --backend onnx",
    f"inspect {DATA} --json",
    f"{SCORE} predictions.jsonl",
    f"{SCORE} predictions.csv",
    "score --gold sheet.csv --predictions traffic.jsonl --bootstrap 0 --json",
    "train --config svm/resolved_recipe.yaml --output_dir svm-again",
    SWEEP,
]


def is_rude(text):
    return text.startswith(("kind", "loud"))  # as the majority in VOTES has it


def answer_sheet():
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with Path("sheet.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({**row, "reviewed_label": "rude" if is_rude(row["text"]) else "fine"} for row in rows)


def write_inputs():
    texts = [f"{WORDS[row % 4]} {WORDS[4 + row % 3]} {WORDS[row // 3]}" for row in range(24)]
    with Path("posts.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "split", "gender", "verdicts", "how", "detail", "tags"])
        for row, text in enumerate(texts):
            writer.writerow([f"{row:02}", text, ("dev", "train")[row < 16], "F|F|M", *VOTES[row % 4]])
    votes = (f"{text} {row},{who},{(row + at) % 4}\n" for row, text in enumerate(texts) for at, who in enumerate("abc"))
    Path("ratings.csv").write_text("text,annotator,rating\n" + "".join(votes))
    labelled = (f"{text} {row},{('safe', 'unsafe')[row % 2]},u{row // 3}\n" for row, text in enumerate(texts))
    Path("unsafe.csv").write_text("text,label,author\n" + "".join(labelled))
    traffic = (f"t{row},{texts[row % 24]} {row},{('fine', 'rude')[is_rude(texts[row % 24])]}\n" for row in range(96))
    Path("traffic.csv").write_text("id,text,verdicts\n" + "".join(traffic))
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
        answer_sheet()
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
