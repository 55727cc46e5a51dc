"""The server's page in a real browser at a phone's width. The tests share the browser, and one server on loopback."""

import re
import threading
from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import uvicorn
from fastapi.responses import HTMLResponse, JSONResponse

from sixvotes import load_predictor
from sixvotes.serving.app import listen, make_app
from support import browser_page, rated_records, served, write_json

KEY, POST = "a-secret-key", "Women are too emotional to run a company."


@pytest.fixture(scope="module")
def predictor(trained):
    return load_predictor(trained())


@pytest.fixture(scope="module")
def server():
    """It passes each request to its `app`, which a test may exchange."""
    server = SimpleNamespace(app=None)

    async def current_app(scope, receive, send):
        await server.app(scope, receive, send)

    running = uvicorn.Server(uvicorn.Config(current_app, lifespan="off", log_config=None))
    listener = listen("127.0.0.1", 0)
    server.address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    thread = threading.Thread(target=running.run, args=([listener],))
    thread.start()

    def stop():
        running.should_exit = True
        thread.join()

    server.stop = stop
    yield server
    stop()


@pytest.fixture(scope="module")
def browser():
    with browser_page() as opened:
        yield opened


@pytest.fixture
def visit(server, browser, predictor):
    """Serve a model, and open its page."""
    page, problems, requests = browser

    def open_page(model=predictor, decode="probability", key=None):
        server.app = make_app(served(model, decode), {}, key, 8)
        problems.clear()
        page.goto(server.address)
        return page

    yield open_page
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert all(url.startswith((server.address, "data:")) for url in requests)
    assert all(str(problem).startswith("Failed to load resource") for problem in problems)


def send(page, text=POST):
    page.get_by_label("Post").fill(text)
    page.get_by_role("button").click()


def shown(page):
    page.locator("button[aria-disabled=false]").wait_for()
    return page.inner_text("#answer")


def answer_to(page, text=POST):
    send(page, text)
    return shown(page)


def test_it_shows_predicts_answer_and_keeps_a_post_as_text(visit, predictor, browser):
    page, hostile = visit(), "<img src=x onerror=console.error('ran')>"
    assert hostile in answer_to(page, hostile) and page.locator("img").count() == 0
    expected, text = predictor.predict(POST)[0]["task1"], answer_to(page)
    assert text.startswith(f"task1: {expected['label']}\n") and "6 of 6" in text and "Expected share" in text
    assert f"split is {expected['disagreement']:.0%}" in text and browser[1] == []


def test_a_missing_or_wrong_key(visit):
    page = visit(key=KEY)
    assert answer_to(page).startswith("Enter the API key")
    for key in ("wrong", "密钥"):
        page.get_by_label("API key").fill(key)
        assert "Ask whoever runs the server for the key" in answer_to(page)
    page.get_by_label("API key").fill(f"{KEY} ")
    assert answer_to(page).startswith("task1")


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (HTMLResponse("<h1>Bad Gateway</h1>", 502), "status 502. Try again"),
        (HTMLResponse("<h1>Sign in</h1>"), "A proxy answered"),
        (JSONResponse({"error": "The queue is full."}, 429), "busy. Try again"),
    ],
)
def test_a_proxy_or_a_full_queue_answers(visit, server, reply, advice):
    page = visit()
    assert "task1" in answer_to(page)
    server.app = reply
    assert advice in (text := answer_to(page)) and "task1" not in text


def test_no_verdict_on_spaces_or_on_more_than_the_server_takes(visit):
    page = visit()
    for blank in ("", " \n\u200b "):
        assert answer_to(page, blank).startswith("Type a post first")
    assert answer_to(page, "word " * 4400).startswith("This has 22,000 characters, and the server takes 20,480")


def test_a_long_post_has_its_verdict_on_the_screen_and_a_warning_if_it_was_cut(visit):
    page = visit()
    assert answer_to(page, f"{POST} " * 20).startswith("task1")
    assert 0 < page.locator("h2").first.bounding_box()["y"] < 650
    text = answer_to(page, "a." * 5000)
    assert "the end of the post went unread" in text and "for the part that was read" in text


def test_a_context_that_was_cut(visit, trained):
    page = visit(load_predictor(trained("--context_column", "lang")))
    page.get_by_label("Context: lang").fill("word " * 500)
    assert "the end of the context went unread" in answer_to(page)


def test_a_slow_answer_replaces_the_old_one_at_once_and_is_asked_for_once(visit, predictor, monkeypatch):
    page, may_answer, asked, forecast = visit(), threading.Event(), [], predictor.forecast
    answer_to(page)

    def slow_forecast(posts):
        asked.extend(posts)
        may_answer.wait(30)
        return forecast(posts)

    monkeypatch.setattr(predictor, "forecast", slow_forecast)
    send(page, "A second post")
    page.get_by_role("button").click(force=True)
    assert page.inner_text("#answer").startswith("Waiting") and page.locator("h2").count() == 0
    may_answer.set()
    assert "A second post" in shown(page)
    answer_to(page)  # behind any repeat in the queue
    assert [post.text for post in asked] == ["A second post", POST]


def test_an_edit_takes_the_verdict_away_and_a_late_answer_does_not_bring_it_back(visit, predictor, monkeypatch):
    page, is_asked, may_answer, forecast = visit(), threading.Event(), threading.Event(), predictor.forecast
    answer_to(page)
    page.get_by_label("Post").press("x")
    assert page.inner_text("#answer") == ""

    def slow_forecast(posts):
        is_asked.set()
        may_answer.wait(30)
        return forecast(posts)

    monkeypatch.setattr(predictor, "forecast", slow_forecast)
    send(page, "The old post")
    assert is_asked.wait(30)
    send(page, "The new post")
    may_answer.set()
    assert "The new post" in (text := shown(page)) and "The old post" not in text


def test_a_tuned_model_shows_why_its_label_is_not_the_higher_bar(visit, predictor):
    assert "threshold" not in answer_to(visit()).partition("task2")[0]
    tuned = copy(predictor)
    rule = replace(tuned.rules["task1"], thresholds=np.array([0.013, 0.987]), bands={"review": 0.25, "remove": 2.0})
    tuned.rules = tuned.rules | {"task1": rule}
    text = answer_to(visit(tuned))
    assert text.startswith("task1: NO") and "The threshold for YES is 98.7%." in text
    assert "scores for harm: review 25%." in text and "Each label has its own threshold" in text and "Model abc" in text


def test_the_context_fields_follow_the_model(visit, server, predictor, trained):
    page = visit(load_predictor(trained("--context_column", "lang")))
    page.get_by_label("Context: lang").fill("es")
    answer_to(page)
    assert page.get_by_label("Context: lang").input_value() == "es"
    server.app = make_app(served(predictor), {}, None, 8)
    assert answer_to(page).startswith("task1") and page.get_by_label("Context: lang").count() == 0


def test_scores_that_are_no_shares_are_not_called_so(visit):
    text = answer_to(visit(decode="icm"))
    assert "They are not probabilities" in text and "Expected share" not in text


def test_an_annotator_model_shows_its_panel(visit, trained, tmp_path):
    rows = [
        {"id": row["id"], "text": row["text"], "annotator": vote["user"], "label": int(vote["label"] > "1")}
        for row in rated_records(40, 0)
        for vote in row["annotations"]
    ]
    model = load_predictor(trained("--data", write_json(tmp_path / "votes.json", rows), "--heads", "annotators"))
    [task], text = model.predict(POST)[0].values(), answer_to(visit(model))
    for question, title in (("any", "Any says"), ("majority", "The majority says"), ("all", "All say")):
        percent = int(re.search(rf"{title} YES\s+[<>]?(\d+)%", text)[1])
        assert percent == pytest.approx(100 * task["panel"][question], abs=1)


def test_dark_mode(visit):
    page = visit()
    for scheme, is_dark in (("dark", True), ("light", False)):
        page.emulate_media(color_scheme=scheme)
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", background)[0]) < 50) == is_dark


def test_a_stopped_server(visit, server):
    """This one stops the server, so it stands last."""
    page = visit()
    answer_to(page)
    server.stop()
    assert answer_to(page).startswith("The server did not answer. Check that sixvotes serve is still running")
