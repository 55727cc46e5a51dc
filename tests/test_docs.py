"""The manual's links lead somewhere, its flags exist, and its commands and code run."""

import json
import re
import shlex
import shutil

import pytest

from sixvotes.commands.main import COMMANDS, main
from sixvotes.data_prep.tasks import load_tasks
from sixvotes.detector import place_in_cache
from sixvotes.sweeps.plan import plan_cells
from sixvotes.training.settings.applying import parse_settings
from stand_ins import hub
from support import (
    DEV,
    ROOT,
    TRAINING,
    code_blocks,
    python,
    rated_records,
    write_csv,
    write_hatecheck,
    write_json,
    write_medium,
)

PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]}
PAGES["card"] = ROOT / "detector" / "README.md"
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
MEASUREMENTS = ("results.md", "speed.md", "card")  # hours of work on real data
LAUNCHER_FLAGS = {"--multi_gpu", "--num_processes", "--num_machines", "--machine_rank", "--cpu", "--mixed_precision"}
LAUNCHER_FLAGS |= {"--main_process_ip", "--main_process_port"}
QUICK = "--max_steps 2 --add_emoji false --disguised_copies 0"
SHORTER = {
    "train": QUICK,
    "distill": QUICK,
    "sweep": QUICK,
    "score": "--bootstrap 20",
    "report": "--bootstrap 20 --errors 1",
}
RUN_PAGES = """
import json, os, sys, traceback
from sixvotes.commands.main import main
failures = {}
for folder, steps in json.load(sys.stdin).items():
    os.chdir(folder)
    for step in steps:
        try:
            exec(step, {}) if isinstance(step, str) else sys.exit(main(step))
        except BaseException as error:
            if getattr(error, "code", 1):
                failures.setdefault(os.path.basename(folder), []).append(f"{step}: {traceback.format_exc()}")
print(json.dumps(failures))
"""


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for target, anchor in re.findall(r"\]\((?!https)([^)#]+)#?([^)]*)", TEXT[name]):
        path = PAGES[name].parent / target
        assert path.exists(), target
        if anchor:
            titles = re.findall("^#+ (.*)", path.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_flags(capsys):
    for arguments in [*([command, "--help"] for command in COMMANDS), ["train", "--help_all"]]:
        with pytest.raises(SystemExit):
            main(arguments)
    known = capsys.readouterr().out + "".join(
        path.read_text() for path in [*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tools/*/*.py")]
    )
    used = set(re.findall(r"--[a-z]\w+", re.sub("(?s)## Extending it.*?\n## ", "", "".join(TEXT.values()))))
    assert used - set(re.findall(r"--\w+", known)) - LAUNCHER_FLAGS == set()


def test_the_yaml_examples(tmp_path):
    for page in ("data", "training", "sweeps"):
        (tmp_path / page).write_text(code_blocks(TEXT[f"{page}.md"], "yaml")[0])
    assert load_tasks(tmp_path / "data")[1].classes == ("fine", "insult", "threat", "mockery")
    assert parse_settings(["--config", str(tmp_path / "training")]).trainer.learning_rate == 3e-5
    assert len(plan_cells(str(tmp_path / "sweeps"), [], [], [])) == 12


def steps_of(page):
    """Python blocks, and sixvotes' commands without their launcher."""
    for language, block in re.findall(r"^```(bash|python)\n(.*?)^```", TEXT[page], re.S | re.M):
        if language == "python":
            yield block
            continue
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.match(r"(?:sixvotes (\w+)|(?:accelerate launch|python) .*?(train|predict)\.py)(.*)", line):
                command = found[1] or found[2]
                yield [
                    command,
                    *shlex.split(found[3], comments=True),
                    *SHORTER.get(command, "").split() * ("--campaign germs" not in line),
                ]
            else:
                assert line.split()[0] in ("make", "pip", "source"), line


def furnish(folder, model):
    """Whatever the manual supposes its reader to have."""
    items = json.loads(DEV.read_text(encoding="utf-8"))
    write_json(folder / "EXIST2025" / "test.json", {f"9{key}": {"tweet": own["tweet"]} for key, own in items.items()})
    shutil.copy(TRAINING, folder / "EXIST2025" / "training.json")
    shutil.copy(DEV, folder / "EXIST2025" / "dev.json")
    rows = [{"text": own["tweet"], "label_sexist": own["labels_task1_1"][0]} for own in items.values()]
    as_the_model = [{"text": row["text"], "labels_task1": row["label_sexist"]} for row in rows]
    write_csv(folder / "posts.csv", as_the_model if folder.name == "moderation.md" else rows)
    (folder / "edos").mkdir()
    write_csv(folder / "edos" / "posts.csv", rows)
    (folder / "convabuse").mkdir()
    turns = {"agent": "Go on.", "prev_user": "hi", "prev_agent": "Hello."}
    for split in ("train", "dev"):
        write_csv(
            folder / "convabuse" / f"{split}.csv",
            [{"text": row["text"], "abuse": row["label_sexist"], **turns} for row in rows],
        )
    for split, first_id in (("training", 110_001), ("test", 910_001)):
        write_medium(folder / "memes" / f"{split}.json", 2, first_id, split, path_memes="a.jpeg")
    seen = [{"id": first + n, "description": "a cat"} for first in (110_001, 910_001) for n in range(24)]
    write_csv(folder / "descriptions.csv", seen)
    for name, prefix in (("llm_dev.csv", ""), ("llm_test.csv", "9")):
        write_csv(folder / name, [{"id": prefix + key, "YES": 0.4} for key in items])
    for seed, split in enumerate(("train", "dev")):
        rated = [own | {"id": split + own["id"]} for own in rated_records(30, seed)]
        write_json(folder / "germs" / f"{split}.json", rated)
    write_hatecheck(folder / "hatecheck")
    shutil.copytree(model, folder / "runs" / "mine")


def test_every_command_and_example_runs(encoder, trained, tmp_path, monkeypatch):
    """The encoders' names lead to a tiny one, on a stand-in for the Hub, and a tiny model stands for the detector."""
    pages = {str(tmp_path / page): list(steps_of(page)) for page in PAGES if page not in MEASUREMENTS}
    for page in set(PAGES) - set(MEASUREMENTS):
        furnish(tmp_path / page, trained())
    recipes = "".join(path.read_text() for path in (ROOT / "configs" / "recipes").iterdir())
    tiny = {path.name: path.read_bytes() for path in encoder().iterdir()}
    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path / "cache"))
    shutil.copytree(trained(), place_in_cache())
    with hub(dict.fromkeys(re.findall(r"model_name_or_path: (\S+)", recipes), tiny), tmp_path / "home") as environment:
        finished = python("-c", RUN_PAGES, stdin=json.dumps(pages), **environment)
    assert sum(map(len, pages.values())) > 30
    assert json.loads(finished.stdout.splitlines()[-1]) == {}, re.findall("error: .*", finished.stderr)
