"""What is published is true, and names nobody."""

import json

import pytest
from huggingface_hub import ModelCard

from sixvotes import load_predictor
from sixvotes.publishing.bundle import _numbered, bundle, sparing_card
from sixvotes.storage.card_edits import MARKER
from support import DEV, write_csv

PEOPLE = ("ana.smith@example.com", "bo@example.com", "cy@example.com")


def everything_in(folder):
    return "".join(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "flags", [("--heads", "annotators"), ("--annotator_groups", "annotator"), ("--annotator_groups", "mail", "gender")]
)
def test_names_and_the_record_of_posts_leave_only_on_request(cli, trained, tmp_path, flags):
    votes = [
        {"id": n, "text": f"post {n}", "annotator": who, "mail": who, "gender": "FFM"[at], "label": (n + at) % 3 // 2}
        for n in range(30)
        for at, who in enumerate(PEOPLE)
    ]
    model, plain, full = trained("--data", write_csv(tmp_path / "a.csv", votes), *flags), tmp_path / "a", tmp_path / "b"
    assert cli("export", "--model", model, "--output_dir", plain).status == 0
    assert "@example.com" not in everything_in(plain) and not (plain / "seen_posts.json").exists()
    assert ("gender=F" in everything_in(plain)) == ("gender" in flags)
    scores = [load_predictor(own).predict("a post")[0]["task1"]["scores"] for own in (model, plain)]
    assert scores[0] == scores[1]
    assert cli("export", "--model", model, "--output_dir", full, "--include", "annotators", "seen_posts").status == 0
    assert PEOPLE[0] in everything_in(full) and (full / "seen_posts.json").exists()


@pytest.mark.parametrize(("task", "people"), [("", PEOPLE), ("tone=", ("smith, ana", "jones, bo"))])
def test_a_column_for_each_annotator_names_nobody(trained, tmp_path, task, people):
    rows = [{"text": f"post {n}", **dict.fromkeys(people, ("fine", "rude")[n % 2])} for n in range(30)]
    columns = [task + person for person in people]
    files = bundle(trained("--data", write_csv(tmp_path / "a.csv", rows), "--label_column", *columns), "name")
    assert not any(b"smith" in content for content in files.values() if isinstance(content, bytes))


def test_a_card_credits_its_scores_to_their_data_and_carries_every_parts_terms(cli, trained, tmp_path):
    rows = [{"rewire_id": n, "text": f"post {n}", "label_sexist": ("not sexist", "sexist")[n % 2]} for n in range(30)]
    edos = trained("--data", write_csv(tmp_path / "edos.csv", rows))
    own = write_csv(tmp_path / "own.csv", [{"text": f"new {n}", "label": n % 2} for n in range(30)])
    assert cli("tune", "--model", edos, "--data", own, "--output_dir", tmp_path / "tuned").status == 0
    card = ModelCard.load(tmp_path / "tuned" / "README.md")
    assert {result.dataset_name for result in card.data.eval_results} == {"Own data"} and "CC0" in card.text

    assert cli("blend", "--model", edos, trained(), "--data", DEV, "--output_dir", tmp_path / "blend").status == 0
    text = (tmp_path / "blend" / "README.md").read_text(encoding="utf-8")
    assert "CC0" in text and "Trained on the bundled sample" in text
    continued = trained("--model_name_or_path", tmp_path / "tuned")
    assert json.loads((continued / "config.json").read_text())["trained_earlier_on"] == ["edos", "own"]


def test_a_readme_that_holds_only_a_licence_gets_the_card_and_keeps_the_licence(trained, tmp_path):
    (path := tmp_path / "README.md").write_text("---\nlicense: mit\n---\n")
    for _ in range(2):
        path.write_bytes(sparing_card(bundle(trained(), "name"), path, "there")["README.md"])
        card = ModelCard.load(path)
        assert card.data.license == "mit" and card.data.pipeline_tag == "text-classification" and MARKER in card.text


@pytest.mark.parametrize("title", ["study_id", "Language expert", "name_and_age", "annotator"])
def test_a_title_that_only_mentions_a_trait_may_hold_names(title):
    assert _numbered(f"{title}=Ana", 1) == f"{title}=1"


@pytest.mark.parametrize("title", ["Gender", "age_group", "study_levels_annotators", "countries", "native language"])
def test_a_group_by_a_trait_keeps_its_name(title):
    assert _numbered(f"{title}=A", 1) == f"{title}=A"
