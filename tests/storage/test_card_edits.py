"""A card describes the model beside it, and what the user added survives every later step."""

import gzip
import json
import re
import shutil

import pytest
from huggingface_hub import ModelCard

from sixvotes.storage.card_edits import MARKER, CardEdits, is_handwritten
from support import DEV, ROOT

CREDIT = "- Posts labelled by the moderators of Example Forum. CC BY 4.0."
OWN_SECTION = "## Citation\n\n```bibtex\n@misc{mine,\n\n title={Mine}}\n```\n\n| Site | Posts |\n|---|---|\n| A | 5 |"


def text_of(folder):
    return (folder / "README.md").read_text(encoding="utf-8")


def edited(model, folder, keeps_marker):
    shutil.copytree(model, folder)
    card = text_of(folder).replace("---\n", "---\nlicense: cc-by-4.0\n", 1).replace("tags:\n", "tags:\n- forum\n")
    card = card.replace("## Data\n\n", f"## Data\n\n{CREDIT}\n").replace("## Recipe", f"{OWN_SECTION}\n\n## Recipe")
    (folder / "README.md").write_text(card if keeps_marker else card.replace(MARKER, ""), encoding="utf-8")
    return folder


def assert_whole(folder):
    card, report = ModelCard(text_of(folder)), json.loads((folder / "validation_metrics.json").read_text())
    assert card.data.license == "cc-by-4.0" and "forum" in card.data.tags
    assert card.text.count(CREDIT) == card.text.count(OWN_SECTION) == card.text.count("## Results") == 1
    assert card.text.index("## Data") < card.text.index(CREDIT) < card.text.index("## Citation")
    [row] = [line for line in card.text.splitlines() if line.startswith("| task1 | all |")]
    entropy = report["tasks"]["task1"]["cross_entropy"]
    assert f"| {entropy:.3f} |" in row and round(entropy, 4) in [own.metric_value for own in card.data.eval_results]


@pytest.mark.parametrize("keeps_marker", [True, False])
def test_a_licence_and_a_credit_reach_every_derived_model(cli, trained, quick, tmp_path, keeps_marker):
    mine = edited(trained(), tmp_path / "mine", keeps_marker)
    steps = [
        ("tuned", "tune", "--model", mine, "--data", DEV),
        ("exported", "export", "--model", tmp_path / "tuned"),
        ("exported", "export", "--model", tmp_path / "tuned", "--overwrite"),
        ("blend", "blend", "--model", tmp_path / "tuned", mine, "--data", DEV),
        ("continued", "train", *quick(), "--model_name_or_path", mine),
        ("mine", "train", *quick(), "--seed", 1, "--tasks", "task1", "--overwrite_output_dir"),
    ]
    for name, *command in steps:
        assert cli(*command, "--output_dir", tmp_path / name).status == 0
        assert_whole(tmp_path / name)
    assert "task2" not in text_of(mine)


def test_a_handwritten_card_is_quoted_in_a_copy(cli, trained, tmp_path):
    mine = shutil.copytree(trained(), tmp_path / "mine")
    (mine / "README.md").write_text("---\nlicense: mit\n---\n# Mine\n\n## Results\n\nLabelled by us.")
    assert cli("tune", "--model", mine, "--data", DEV, "--output_dir", tmp_path / "tuned").status == 0
    card = ModelCard(text_of(tmp_path / "tuned"))
    assert card.data.license == "mit" and "made from\n\n> # Mine\n>\n> ## Results\n>\n> Labelled by us." in card.text


def test_an_untouched_card_of_any_release_has_no_edits(trained, tmp_path):
    cards = [text_of(trained()), text_of(trained("--seeds", 1, 2))]
    for path in (ROOT / "tests" / "releases").glob("*.json.gz"):
        files = json.loads(gzip.decompress(path.read_bytes()))["files"]
        cards += [content for name, content in files.items() if name.endswith("README.md")]
    for card in cards:
        (path := tmp_path / "README.md").write_text(re.sub("<!--.*-->", "", card), encoding="utf-8")
        assert not is_handwritten(path) and CardEdits.read([path]) == CardEdits()


def test_a_tag_is_kept_where_nothing_else_was_added(tmp_path):
    card = f"---\ntags:\n- sixvotes\n- annotator-disagreement\n---\n{MARKER}\n"
    (untouched := tmp_path / "untouched.md").write_text(card)
    (tagged := tmp_path / "tagged.md").write_text(card.replace("tags:\n", "tags:\n- forum\n"))
    assert "forum" in ModelCard(CardEdits.read([untouched, tagged]).added_to(card)).data.tags


def test_front_matter_with_a_typing_error_is_not_lost(tmp_path):
    card = f"---\ntags:\n- sixvotes\n---\n{MARKER}\n"
    (path := tmp_path / "README.md").write_text(card.replace("tags:", "license: cc: by\ntags:"))
    assert "license: cc: by" in ModelCard(CardEdits.read([path]).added_to(card)).text
