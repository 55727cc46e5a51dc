"""Uploads and downloads through the real client, against a stand-in on loopback."""

import json
import shutil
from types import SimpleNamespace

import onnx
import pytest
from huggingface_hub import ModelCard

from sixvotes import load_predictor, read_corpus
from stand_ins import TOKEN, HubState, hub
from support import TRAINING, code_blocks, forked, run_commands, scores_of

BETO = "dccuchile/bert-base-spanish-wwm-cased"
POST = "Women are too emotional to run a company."
USERS_FILES = ("notes.txt", "old/config.json", "member-1-best/model.safetensors")
WITHOUT_SIXVOTES = """
import json, sys
sys.modules["sixvotes"] = None
for block in json.load(sys.stdin):
    exec(block, {"print": lambda value: print(json.dumps(value))})
"""


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture(scope="module")
def session(encoder, trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-place")
    data = shutil.copy(TRAINING, folder / "posts.json")
    older = files_of(trained()) | {"onnx/model.onnx": b"stale", "README.md": b"mine"}
    older |= dict.fromkeys(USERS_FILES, b"mine") | {"member-12/config.json": b"stale"}
    older |= {name: b"raise SystemExit('ran')" for name in older if name.endswith(".py")}
    state = HubState({BETO: files_of(encoder()), "team/open": older}, commits_to_fail={"team/flaky": 1})
    train = ["train", "--max_steps", 2, "--data", data, "--model_name_or_path"]
    push, predict = ["--push_to_hub", "--hub_model_id"], ["predict", "--text", POST, "--model"]
    plain = ["--add_emoji", "false"]  # which is quicker
    commands = {
        "push": [*train, BETO, "--output_dir", "mine", *push, "team/mine", "--hub_token", TOKEN],
        "stock": [*train, encoder(), "--config", "stock", "--output_dir", "stock", *push, "team/stock"],
        "bad token": [*train, BETO, "--output_dir", "refused", *push, "team/x", "--hub_token", "hf_wrong"],
        "bad name": [*train, BETO, "--output_dir", "refused", *push, "no spaces/x"],
        "flaky": [*train, encoder(), *plain, "--seeds", 1, 2, "--output_dir", "flaky run", *push, "team/flaky"],
        "retry": ["retry"],
        "ensemble": [*predict, "team/flaky"],
        "absent encoder": [*train, "team/absent", "--output_dir", "absent"],
        "absent model": [*predict, "team/absent"],
        "absent revision": [*predict, "team/mine", "--revision", "v9"],
        "foreign code": [*predict, "team/open"],
        "continue": [*train, "team/open", "--output_dir", "continued"],
        "branch": ["export", "--model", trained(), "--hub_model_id", "team/mine", "--hub_revision", "v2"],
        "revision": [*predict, "team/mine", "--revision", "v2"],
        "main": [*predict, "team/mine"],
        "public unasked": ["export", "--model", "mine", "--hub_model_id", "team/open"],
        "public": ["export", "--model", "team/mine", "--hub_model_id", "team/open", "--hub_private_repo", "false"],
    }
    with hub(state, folder / "home") as environment:
        results = run_commands(commands, cwd=folder, **environment)
        yield SimpleNamespace(results=results, state=state, folder=folder, environment=environment)


def test_the_cards_code_gives_the_same_scores_from_an_empty_cache_without_sixvotes(session, tmp_path):
    assert "/commit/" in session.results["push"].json["commit"]
    cards = [session.state.repositories[name]["README.md"].decode() for name in ("team/mine", "team/stock")]
    blocks = [code_blocks(card, "python")[0] for card in cards]
    assert "trust_remote_code" not in blocks[1] and not any(
        ".py" in name for name in session.state.repositories["team/stock"]
    )
    empty = session.environment | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    printed = forked(WITHOUT_SIXVOTES, stdin=json.dumps(blocks), cwd=tmp_path, **empty).stdout.splitlines()
    expected = [
        own["scores"]
        for run in ("mine", "stock")
        for own in load_predictor(session.folder / run).predict(POST)[0].values()
    ]
    for line, scores in zip(printed, expected, strict=True):
        assert {one["label"]: one["score"] for one in json.loads(line)} == pytest.approx(scores, abs=1e-5)


def test_nothing_private_goes_up(session, encoder):
    assert session.state.private == {"team/mine", "team/stock", "team/flaky"}
    secrets = [TOKEN, "private-place", "posts.json", str(encoder()), *read_corpus(TRAINING).texts]
    for repository in session.state.private:
        for name, content in session.state.repositories[repository].items():
            assert not any(part in name for part in ("checkpoint", "optimizer", "predictions", ".bin"))
            assert not any(secret.encode() in content for secret in secrets), name
    assert not any(TOKEN in result.out + result.err for result in session.results.values())


def test_the_cards_front_matter(session):
    card = ModelCard(session.state.repositories["team/mine"]["README.md"].decode())
    assert (card.data.pipeline_tag, card.data.base_model, card.data.language) == (
        "text-classification",
        BETO,
        ["en", "es"],
    )
    [f1] = [
        one.metric_value for one in card.data.eval_results if (one.task_name, one.metric_type) == ("task2", "f1_macro")
    ]
    assert f1 == pytest.approx(session.results["push"].json["tasks"]["task2"]["f1_macro"], abs=1e-4)
    assert "| task1 | es |" in card.text and "**EXIST**" in card.text


def test_the_token_and_the_name_are_checked_before_training(session):
    session.results["bad token"].refused("refused the token", "hf auth login")
    session.results["bad name"].refused("OWNER/NAME")
    assert "hf_wrong" not in session.results["bad token"].err and not (session.folder / "refused").exists()


def test_a_failed_upload_keeps_the_model_and_prints_a_command_that_works(session):
    session.results["flaky"].refused("500", "sixvotes export")
    assert session.results["retry"].status == 0
    local = load_predictor(session.folder / "flaky run").predict(POST)
    assert scores_of(session.results["ensemble"].lines) == pytest.approx(scores_of(local), abs=1e-6)


def test_unknown_names(session):
    session.results["absent encoder"].refused("The encoder team/absent could not be loaded")
    session.results["absent model"].refused("team/absent", "hf auth login")
    session.results["absent revision"].refused("--revision")


def test_revisions_and_downloads_that_run_no_code(session, trained):
    expected = pytest.approx(scores_of(load_predictor(trained()).predict(POST)), abs=1e-6)
    assert all(scores_of(session.results[name].lines) == expected for name in ("revision", "foreign code"))
    assert scores_of(session.results["main"].lines) != expected
    assert "Heads kept: task1, task2, task3" in session.results["continue"].err


def test_a_public_repository_needs_consent_and_loses_only_stale_model_files(session):
    session.results["public unasked"].refused("is public")
    files = session.state.repositories["team/open"]
    assert session.results["public"].status == 0 and "onnx/model.onnx" not in files and files["README.md"] == b"mine"
    assert files.keys() >= set(USERS_FILES) and "member-12/config.json" not in files
    assert files["model.safetensors"] == session.state.repositories["team/mine"]["model.safetensors"]


def test_offline_from_the_cache(session):
    commands = {"main": ["predict", "--text", POST, "--model", "team/mine"]}
    commands["revision"] = [*commands["main"], "--revision", "v2"]
    for name, result in run_commands(commands, **session.environment | {"HF_HUB_OFFLINE": "1"}).items():
        assert result.lines == session.results[name].lines


def test_refusals_private_downloads_and_a_graph_in_the_cache(encoder, trained, with_graph, tmp_path):
    graph = shutil.copytree(with_graph, tmp_path / "copy") / "onnx/model.onnx"
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location="model.onnx.data")  # as for a large model
    refusals = {
        "team/gated": (403, {"X_Error_Message": "Accept the terms first"}),
        "team/busy": (429, {"RateLimit": '"api";r=0;t=0'}),
    }
    state = HubState({"team/base": files_of(encoder())}, private={"team/base"}, refusals=refusals)
    predict, token = ["predict", "--text", POST, "--model"], ["--hub_token", TOKEN]
    train = ["train", "--max_steps", 1, "--output_dir", "run", "--model_name_or_path"]
    commands = {
        "upload": ["export", "--model", "copy", "--hub_model_id", "team/a", *token],
        "anonymous": [*predict, "team/a"],
        "graph": [*predict, "team/a", "--backend", "onnx", *token],
        "gated model": [*predict, "team/gated"],
        "gated encoder": [*train, "team/gated"],
        "gated upload": ["export", "--model", trained(), "--hub_model_id", "team/gated", *token],
        "busy": [*predict, "team/busy"],
        "private encoder": [*train, "team/base", *token],
    }
    with hub(state, tmp_path / "home") as environment:
        results = run_commands(commands, cwd=tmp_path, **environment | {"HF_TOKEN": ""})
    results["anonymous"].refused("team/a")
    assert "onnx/model.onnx.data" in state.repositories["team/a"] and results["private encoder"].status == 0
    expected = scores_of(load_predictor(trained()).predict(POST))
    assert scores_of(results["graph"].lines) == pytest.approx(expected, abs=1e-4)
    for name in ("gated model", "gated encoder", "gated upload"):
        results[name].refused("403", "Accept the terms first")
    results["busy"].refused("rate limit")
