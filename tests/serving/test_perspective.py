"""Requests as Perspective's clients really send them, and the languages of the replies."""

import json
import shutil
from contextlib import suppress

import hjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

ANALYZE = "/v1alpha1/comments:analyze"
ENGLISH, RUSSIAN = "Women are too emotional to run a company.", "Женщины не умеют водить"


@pytest.fixture
def client_for(client_of, trained, tmp_path):
    """A client of a model whose card has this front matter."""

    def start(front_matter, **config):
        model = shutil.copytree(
            trained("--config", "tfidf-svm", "--tasks", "task1"), tmp_path / "m", dirs_exist_ok=True
        )
        (model / "README.md").write_text(f"---\n{front_matter}\n---\n")
        (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | config))
        return client_of(model, "--attribute", "SEXISM=task1")

    return start


def analyze(client, text, **fields):
    return client.post(ANALYZE, json={"comment": {"text": text}, "requestedAttributes": {"SEXISM": {}}} | fields).json()


def error_type(reply):
    return reply["error"]["details"][0]["errorType"]


def test_loose_json_is_read_on_this_route_alone(client_for):
    client = client_for("")
    expected = analyze(client, "what kind of idiot name is foo?", languages=["en"])
    for body in (
        '{comment: {text: "what kind of idiot name is foo?"},\nlanguages: ["en"],\nrequestedAttributes: {SEXISM:{}} }',
        "{'comment': {'text': 'what kind of idiot name is foo?'}, 'languages': ['en',], 'requestedAttributes': "
        "{'SEXISM': {}}, doNotStore:true}",
        '{comment: {text: "what kind of idiot name is foo?"}, languages: ["en"], requested_attributes: {SEXISM: {}}}',
    ):
        assert client.post(ANALYZE, content=body).json() == expected and "attributeScores" in expected
    half_an_emoji = rb'{comment: {text: "a \ud83d"}, requestedAttributes: {SEXISM: {}}, clientToken: "\ud83d"}'
    assert client.post(ANALYZE, content=half_an_emoji).status_code == 200
    for body in (b"{", b"\xff", b"[" * 100_000, b"", b"a text", b"[1]", b"{a: 1e999}", b"{a: '''", b'{"a": "\\', b"/*"):
        assert client.post(ANALYZE, content=body).json()["error"]["code"] == 400, body
    assert client.post("/predict", content='{text: "a post"}').status_code == 422


@given(st.text(), st.booleans())
def test_the_lenient_reader_leaves_plain_json_as_it_is(text, is_ascii):
    body = {"comment": {"text": text}, "languages": [text], "doNotStore": True, "scoreThreshold": 0.5}
    assert hjson.loads(json.dumps(body, ensure_ascii=is_ascii).encode()) == body


@settings(max_examples=300)
@given(st.text("{}[]:,'\"\\/*#\n a1e.-", max_size=12))
def test_the_lenient_reader_raises_only_what_the_route_catches(body):
    with suppress(ValueError, OverflowError, IndexError):
        hjson.loads(body.encode())


def test_a_reply_names_only_languages_that_were_given_or_detected(client_for):
    client = client_for("")
    for text, fields, languages, detected in (
        (ENGLISH, {}, "en", "en"),
        (RUSSIAN, {}, "ru", "ru"),
        (ENGLISH, {"languages": ["es"]}, "es", "en"),
        ("👩 ok", {}, "und", "und"),
    ):
        reply = analyze(client, text, **fields)
        assert (reply["languages"], reply["detectedLanguages"]) == ([languages], [detected])


def test_a_language_that_the_card_does_not_name_gets_no_score(client_for):
    client = client_for("language: [en, es]")
    assert client.get("/health").json()["languages"] == ["en", "es"]
    for reply in (analyze(client, RUSSIAN), analyze(client, "a post", languages=["hi"])):
        assert error_type(reply) == "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"
    assert analyze(client, RUSSIAN, dropUnsupportedAttributes=True)["attributeScores"] == {}
    for text, languages in ((ENGLISH, []), ("ok", []), (RUSSIAN, ["en"]), ("hola", ["es-MX"]), ("hola", ["hi", "ES"])):
        assert analyze(client, text, languages=languages)["attributeScores"]
    assert client.post("/predict", json={"text": RUSSIAN}).status_code == 200


def test_the_ways_in_which_a_card_names_languages(client_for):
    assert "error" in analyze(client_for("language: ru"), ENGLISH)
    assert "error" not in analyze(client_for("language: [multilingual, en]"), RUSSIAN)
    tuned_detector = client_for("language: [sw]", trained_on=["detector"])
    assert {"en", "es", "sw"} <= set(tuned_detector.get("/health").json()["languages"])
