"""The wheel, built from the sdist, in an environment that borrows the dependencies but cannot see the checkout."""

import os
import re
import shutil
import subprocess
import sysconfig
import venv
import zipfile

import pytest

from sixvotes.machine import usable_cores
from support import ROOT, code_blocks, python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "runs", "*.egg-info", "__pycache__"))
    python("-m", "build", "--no-isolation", "--outdir", folder, folder / "source", cwd=folder)
    return next(folder.glob("*.whl"))


def test_holds_every_file_of_the_package_and_nothing_else(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    packages = [path.parent for path in ROOT.glob("*/__init__.py")]
    files = [
        *ROOT.glob("*.py"),
        ROOT / "py.typed",
        ROOT / "pages.css",
        *(path for package in packages for path in package.rglob("*.*")),
    ]
    assert names == {f"sixvotes/{path.relative_to(ROOT).as_posix()}" for path in files if path.suffix != ".pyc"}


def test_works_beside_a_users_own_metrics_and_configs(wheel, quick, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    programs, project = tmp_path / "env" / "bin", tmp_path / "project"
    python("-m", "pip", "--python", programs / "python", "install", "--no-deps", "--no-index", wheel)
    packages = next((tmp_path / "env").glob("lib/*/site-packages"))
    assert {re.sub(r"-.*", "", path.name) for path in packages.iterdir()} == {"sixvotes"}
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (project / "configs").mkdir(parents=True)
    for name in ("metrics.py", "configs/__init__.py"):
        (project / name).write_text("raise SystemExit('the wrong module')")

    def run(program, *arguments):
        command = [programs / program, *arguments]
        done = subprocess.run(
            command,
            cwd=project,
            env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": ""},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    with monkeypatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)  # the launcher then sets it to 1
        launcher = ["-m", "accelerate.commands.launch", "-m", "sixvotes.train"]
        assert f"CPU threads: {usable_cores()}." in run("python", *launcher, *quick(), "--output_dir", "runs/mine")
    assert '"task3"' in run("sixvotes", "predict", "--model", "runs/mine", "--text", "a post")
    example = code_blocks((ROOT / "docs" / "python.md").read_text(encoding="utf-8"), "python")[0]
    assert str(packages) in run("python", "-c", f"{example}\nprint(sixvotes.__file__)")


def test_the_help_of_train_is_short_and_imports_no_torch():
    shown = python("-X", "importtime", "-m", "sixvotes", "train", "--help")
    assert not re.search(r"\| +(torch|transformers)\n", shown.stderr) and shown.stdout.count("\n") <= 60
    assert all(flag in shown.stdout for flag in ("--context_column", "--lora_rank", "--learning_rate", "--help_all"))


MISTAKES = {
    "predict --txet a": "--text?",
    "predict --input none.csv": "no such file",
    "tune --model detector --dat a": "--data?",
    "explain --input none.csv": "no such file",
    "predcit": "predict?",
}


def test_a_mistake_is_refused_before_torch_loads():
    script = "import sys; from sixvotes.commands.main import main; [main(line.split()) for line in sys.argv[1:]]"
    said = python("-c", f"{script}; assert 'torch' not in sys.modules", *MISTAKES).stderr.split("error: ")[1:]
    assert all(words in message for words, message in zip(MISTAKES.values(), said, strict=True)), said


def test_help_imports_no_library():
    imported = python("-X", "importtime", "-m", "sixvotes", "--help").stderr
    assert "sixvotes.commands.main" in imported and not re.search("numpy|torch|transformers|pydantic", imported)
