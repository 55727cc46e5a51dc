"""The manual's links lead somewhere, its flags exist, and its commands run and print what it shows."""

import json
import random
import re
import shlex
import shutil

import pytest

from sixvotes.commands.main import COMMANDS, main
from sixvotes.data_prep.tasks import load_tasks
from sixvotes.detector import place_in_cache
from sixvotes.sweeps.plan import plan_cells
from sixvotes.training.settings import parse_settings
from stand_ins import hub
from support import (
    DEV,
    ROOT,
    TRAINING,
    code_blocks,
    forked,
    rated_records,
    write_csv,
    write_hatecheck,
    write_json,
    write_medium,
)
from tiny_encoders import WORDS

PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]}
PAGES["card"] = ROOT / "detector" / "README.md"
TEXT = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}
DETECTOR_TASKS = ROOT / "tools" / "detector" / "tasks.yaml"
MEASUREMENTS = ("results.md", "card")  # hours of work on real data
LAUNCHER_FLAGS = {"--multi_gpu", "--num_processes", "--num_machines", "--machine_rank", "--cpu", "--mixed_precision"}
LAUNCHER_FLAGS |= {"--main_process_ip", "--main_process_port"}
LAUNCHER_FLAGS |= {"--name", "--restart"}  # Docker's
QUICK = "--max_steps 2 --add_emoji false --disguised_copies 0 --disable_tqdm true"
UNTIL_IT_LEARNS = "--max_steps 60 --learning_rate 0.003 --freeze_word_embeddings false --freeze_layers 0 --pooling mean"
SHORTER = {
    "train": QUICK,
    "distill": QUICK,
    "sweep": "--only config=majority",
    "score": "--bootstrap 20",
    "report": "--bootstrap 20 --errors 1",
    "serve": "--port 0",
}
# What differs between the manual's models and the tiny ones that stand in for them.
VARYING = {
    r"[-+]?\d[\d.,]*(e-\d+)?": "0",
    r"\b(YES|NO|threat|derogation|animosity|prejudice|allow|review|remove)\b": "LABEL",
    r"better than|worse than|not to be told apart from": "beside",
    r" on this data": "",
    r"\s+": " ",
}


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
    used = set(re.findall(r"--[a-z]\w+", "".join(TEXT.values())))
    assert used - set(re.findall(r"--\w+", known)) - LAUNCHER_FLAGS == set()


def test_the_yaml_examples(tmp_path):
    [tasks], [recipe, sweep] = (code_blocks(TEXT[page], "yaml") for page in ("data.md", "training.md"))
    for name, text in {"tasks": tasks, "recipe": recipe, "sweep": sweep}.items():
        (tmp_path / name).write_text(text)
    assert load_tasks(tmp_path / "tasks")[1].classes == ("fine", "insult", "threat", "mockery")
    assert parse_settings(["--config", str(tmp_path / "recipe")]).trainer.learning_rate == 3e-5
    assert len(plan_cells(str(tmp_path / "sweep"), [], [], [])) == 12


def arguments_of(line):
    """A command of sixvotes without its launcher, or of curl. Any other gives nothing."""
    if line.startswith("curl"):
        return shlex.split(line)
    if not (found := re.match(r"(?:sixvotes (\w+)|(?:accelerate launch|python) .*?(train|predict)\.py)(.*)", line)):
        assert line.split()[0] in ("make", "pip", "source", "docker"), line
        return None
    command = found[1] or found[2]
    shorter = "" if "--campaign germs" in line else SHORTER.get(command, "")
    return [command, *shlex.split(found[3], comments=True), *shorter.split()]


def steps_of(page):
    """Each Python block and command, with the output that the page shows for it."""
    for language, block in re.findall(r"^```(bash|console|python)\n(.*?)^```", TEXT[page], re.S | re.M):
        if language == "python":
            yield block, ""
            continue
        block = block.replace("\\\n", " ")
        for part in block.splitlines() if language == "bash" else re.split(r"(?m)^\$ ", block)[1:]:
            line, _, shown = part.partition("\n")
            if arguments := arguments_of(line):
                yield arguments, shown


def forms_of(output):
    """The lines without their numbers and labels. A table is known by its header."""
    forms = set()
    for line in re.sub(r"(?m)^--[- ]+\n(.+\n?)*?(?=^$|^\.\.\.$|\Z)", "", output).splitlines():
        for pattern, stand_in in VARYING.items():
            line = re.sub(pattern, stand_in, line)
        forms.add(line.strip())
    return forms - {"", "..."}


def site_posts(count, seed):
    """Posts that are sexist if they have the word "women", which a tiny model learns at once."""
    chance, rows = random.Random(seed), []
    others = [word for word in WORDS[:100] if "women" not in word.lower()]
    for number in range(count):
        sexist = number % 3 == 0
        text = " ".join(["women" if sexist else "the", *chance.sample(others, 4)])
        labels = (
            {"sexist": "YES", "kind": ("threat", "derogation")[number % 2]} if sexist else {"sexist": "NO", "kind": "-"}
        )
        rows.append({"id": f"p{seed}-{number}", "text": text, **labels})
    return rows


def furnish(folder, model):
    """Whatever the manual supposes its reader to have."""
    items = json.loads(DEV.read_text(encoding="utf-8"))
    write_json(folder / "EXIST2025" / "test.json", {f"9{key}": {"tweet": own["tweet"]} for key, own in items.items()})
    shutil.copy(TRAINING, folder / "EXIST2025" / "training.json")
    shutil.copy(DEV, folder / "EXIST2025" / "dev.json")
    rows = [{"text": own["tweet"], "label_sexist": own["labels_task1_1"][0]} for own in items.values()]
    write_csv(folder / "posts.csv", rows)
    for name, seed in (("traffic.csv", 1), ("later.csv", 3), ("newer.csv", 4)):
        write_csv(folder / name, [{"id": row["id"], "text": row["text"]} for row in site_posts(400, seed)])
    votes = [row | {"annotator": f"a{n}"} for row in site_posts(50, seed=2) for n in range(4 + len(row["text"]) % 2)]
    write_csv(folder / "votes.csv", [{key: row[key] for key in ("id", "text", "annotator", "sexist")} for row in votes])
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
    for seed, split in enumerate(("train", "dev")):
        rated = [own | {"id": split + own["id"]} for own in rated_records(30, seed)]
        write_json(folder / "germs" / f"{split}.json", rated)
    write_hatecheck(folder / "hatecheck")
    shutil.copytree(model, folder / "runs" / "mine")


def test_every_command_runs_and_prints_what_is_shown(encoder, trained, tmp_path, monkeypatch):
    """The encoders' names lead to a tiny one, on a stand-in for the Hub, and a tiny model stands for the detector."""
    pages = {str(tmp_path / page): list(steps_of(page)) for page in PAGES if page not in MEASUREMENTS}
    for page in set(PAGES) - set(MEASUREMENTS):
        furnish(tmp_path / page, trained())
    site = ["--data", write_csv(tmp_path / "site.csv", site_posts(200, seed=0)), "--tasks_file", DETECTOR_TASKS]
    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path / "cache"))
    shutil.copytree(trained(*site, *UNTIL_IT_LEARNS.split()), place_in_cache())
    recipes = "".join(path.read_text() for path in (ROOT / "configs" / "recipes").iterdir())
    tiny = {path.name: path.read_bytes() for path in encoder().iterdir()}
    steps = json.dumps({page: [step for step, _ in shown_steps] for page, shown_steps in pages.items()})
    with hub(dict.fromkeys(re.findall(r"model_name_or_path: (\S+)", recipes), tiny), tmp_path / "home") as environment:
        finished = forked(
            (ROOT / "tests" / "follow_manual.py").read_text(),
            stdin=steps,
            NO_COLOR="1",
            TQDM_DISABLE="1",
            **environment,
        )
    checked, faults = 0, []
    for page, outputs in json.loads(finished.stdout.splitlines()[-1]).items():
        for (step, shown), output in zip(pages[page], outputs, strict=True):
            checked += len(forms_of(shown))
            if "answer is" in output:  # `submit --check` notices that the tiny model answers every post alike
                output = output.replace("the organisers accept it, but see above", "no faults")
            printed = "\n".join(forms_of(output))
            missing = [form for form in forms_of(shown) if form.removesuffix(" ...") not in printed]
            if missing or "Traceback" in output:
                faults.append(f"{step} lacks {missing}, and printed:\n{output}")
    assert not faults, "\n".join(faults)
    assert sum(map(len, pages.values())) > 40 and checked > 30
