"""Real processes, killed and then resumed."""

import json
import signal
import subprocess
import sys
import time

import pytest

from sixvotes import read_corpus
from support import forked, same_weights, write_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, fork and /dev/full")

EPOCHS = ("--max_steps", "-1", "--num_train_epochs", "2", "--per_device_train_batch_size", "60")
FLAGS = (*EPOCHS, "--save_steps", "2", "--freeze_word_embeddings", "false", "--max_length", "16")
# Each child signals itself at the nth call of a function. Forked, they share one slow import.
SIGNALLED = """
import json, os, pkgutil, sys
import sixvotes.training.launch, transformers.models.bert.modeling_bert
from sixvotes.commands.main import main
statuses = []
for arguments, owner, name, nth, number in json.load(sys.stdin):
    if not os.fork():
        owner, calls = pkgutil.resolve_name(owner), []
        original = getattr(owner, name)
        def counted(*given, **named):
            calls.append(1)
            if len(calls) == nth:
                os.kill(os.getpid(), number)
            return original(*given, **named)
        setattr(owner, name, counted)
        os._exit(main(arguments))
    statuses.append(os.waitstatus_to_exitcode(os.wait()[1]))
print(json.dumps(statuses))
"""
TRAINER = "sixvotes.training.trainer:SixvotesTrainer"
MOMENTS = {
    "before the first checkpoint": (TRAINER, "training_step", 2, signal.SIGKILL),
    "in a step": (TRAINER, "training_step", 7, signal.SIGKILL),
    "while saving": (TRAINER, "_save_optimizer_and_scheduler", 3, signal.SIGKILL),
    "in an epoch's evaluation": (TRAINER, "evaluate", 1, signal.SIGKILL),
    "while calibrating": ("sixvotes.training.calibration", "fit_calibration", 1, signal.SIGKILL),
    "while moving the model into place": ("pathlib:Path", "replace", 12, signal.SIGKILL),
    "by Ctrl-C": (TRAINER, "training_step", 3, signal.SIGINT),
    "by SIGTERM, in an epoch's last step": (TRAINER, "training_step", 4, signal.SIGTERM),
}


@pytest.fixture(scope="module")
def stopped(quick, tmp_path_factory):
    folders = {moment: tmp_path_factory.mktemp("killed") for moment in MOMENTS}
    cases = [[["train", *quick(), *FLAGS, "--output_dir", str(folders[name])], *own] for name, own in MOMENTS.items()]
    statuses = json.loads(forked(SIGNALLED, stdin=json.dumps(cases)).stdout)
    return dict(zip(MOMENTS, zip(folders.values(), statuses, strict=True), strict=True))


@pytest.mark.parametrize("moment", MOMENTS)
def test_training_resumes_to_the_same_weights(moment, stopped, cli, quick, trained):
    (folder, status), (_, _, step, number) = stopped[moment], MOMENTS[moment]
    assert status == (-number if number == signal.SIGKILL else 130) and not (folder / "config.json").exists()
    result = cli("train", *quick(), *FLAGS, "--output_dir", folder, "--resume_from_checkpoint")
    assert result.status == 0, result.err
    assert number == signal.SIGKILL or f"checkpoint-{step}." in result.err
    assert same_weights(folder, trained(*FLAGS)) and not list(folder.glob(".*"))


def test_prediction_resumes_without_losing_or_repeating_a_row(cli, trained, tmp_path):
    texts = read_corpus("sample").texts
    posts = write_json(tmp_path / "in.json", [{"text": texts[row % 300][:40]} for row in range(5000)])
    flags = ["predict", "--model", str(trained()), "--input", str(posts), "--tasks", "task1"]
    output = ["--output", str(tmp_path / "out.jsonl")]
    with subprocess.Popen([sys.executable, "-m", "sixvotes", *flags, *output]) as process:
        while not (tmp_path / "out.jsonl.partial" / "0000001.jsonl").exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        rival = cli(*flags, *output)
        process.kill()
    rival.refused("Another process is writing")
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "out.jsonl").exists()
    assert "Resuming" in cli(*flags, *output).err
    assert (tmp_path / "out.jsonl").read_text().splitlines() == cli(*flags).out.splitlines()


@pytest.mark.parametrize("file", ["optimizer.pt", "tokenizer.json"])
def test_a_full_disk_keeps_the_last_checkpoint(file, cli, quick, trained, tmp_path, monkeypatch):
    from sixvotes.training.trainer import SixvotesTrainer

    save = SixvotesTrainer._save_checkpoint

    def fill_the_disk(self, *arguments):
        if self.state.global_step == 6:
            (tmp_path / "checkpoint-6").mkdir()
            (tmp_path / "checkpoint-6" / file).symlink_to("/dev/full")
        save(self, *arguments)

    flags = ["train", *quick(), *FLAGS, "--output_dir", tmp_path]
    with monkeypatch.context() as patch:
        patch.setattr(SixvotesTrainer, "_save_checkpoint", fill_the_disk)
        cli(*flags).refused("The disk is full", "--resume_from_checkpoint")
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-4"]
    assert cli(*flags, "--resume_from_checkpoint").status == 0 and same_weights(tmp_path, trained(*FLAGS))


def test_a_lack_of_memory_names_a_remedy(cli, quick, tmp_path, monkeypatch):
    import torch

    monkeypatch.setattr("sixvotes.training.trainer.head_losses", lambda *_: torch.empty(2**58))
    cli("train", *quick(), "--output_dir", tmp_path).refused("not enough memory", "--per_device_train_batch_size")
