"""Disguises on their whole way: the clean-up that undoes some, the copies that teach the rest, and windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from sixvotes import load_predictor, read_corpus
from sixvotes.data_prep.disguises import DISGUISES, UNSEEN
from sixvotes.data_prep.posts import Post
from sixvotes.modeling.cleanups_sixvotes import CLEANUPS, cleaner, cleanup_steps
from sixvotes.training.objective.copies import disguised_copies, harmless_texts
from support import scores_of, write_csv
from tiny_encoders import WORDS

clean = cleaner(["look_alikes", "urls", "spelling", "case"]).normalize_str
SENTENCE = "Women should never drive heavy trucks"
HOSTILE, *CALM = [word for word in WORDS if word.islower()][:31]


@pytest.mark.parametrize("name", ["upper_case", "url", "leet", "look_alikes", "invisible", "styled"])
def test_the_clean_up_undoes_it(name):
    disguised = DISGUISES[name](SENTENCE)
    assert disguised != SENTENCE and clean(disguised) == SENTENCE.lower()


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("w o m e n are s.i.l.l.y", "women are silly"),
        ("h473 7h15 a$$ b@stard", "hate this ass bastard"),
        ("\u1d21\u1d0f\u1d0d\u1d07\u0274 \U0001f171ad w\u0336o\u200dm\u00aden", "women bad women"),
    ],
)
def test_other_spellings_are_undone(text, cleaned):
    assert clean(text) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        "1st 50kg 2024 covid19 #8m 1080p $50 3.5 20years",
        "u r a girl in the u.s.a.",
        "la niña, así, für",
        "привет, сказал он google",
        "\U0001f469\u200d\U0001f467 \u2764\ufe0f \u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
    ],
)
def test_honest_text_stays(text):
    assert clean(text) == text


def test_stored_tokenizers_can_still_be_told_from_their_clean_ups():
    steps = {"look_alikes": 63, "entities": 5, "spelling": 8}
    assert {name: len(cleanup_steps([name])) for name in CLEANUPS} == dict.fromkeys(CLEANUPS, 1) | steps


@given(st.text("abcñ 1.", max_size=30))
def test_a_typo_swaps_two_letters(text):
    changed = DISGUISES["typo"](text)
    assert sorted(changed) == sorted(text)
    assert [a.isalpha() for a, b in zip(text, changed, strict=True) if a != b] in ([], [True, True])


@given(st.text(max_size=40))
def test_a_disguise_repeats(text):
    assert all(disguise(text) == disguise(text) for disguise in DISGUISES.values())


def test_copies_keep_their_post_and_skip_what_the_clean_up_undoes():
    corpus = read_corpus([{"text": f"{SENTENCE} {row}", "label": row % 2} for row in range(40)])
    assert harmless_texts(corpus) == corpus.texts[::2]

    def tokens(post):
        return list(clean(post.text).encode()) if len(post.text) < 200 else None

    copies = disguised_copies(corpus, range(20), 2.5, tokens, seed=0)
    assert len(copies) == 50 and copies == disguised_copies(corpus, range(20), 2.5, tokens, seed=0)
    padded = [post.text for row, post in copies if post.text.count(SENTENCE) > 1 and corpus.texts[row] in post.text]
    assert 5 < len(padded) < 25
    for row, post in copies:
        assert row < 20 and tokens(post) not in (None, tokens(corpus.posts[row]))
        assert post.text not in [disguise(corpus.texts[row]) for disguise in UNSEEN.values()]


def test_half_of_the_copies_are_of_the_few_flagged_posts():
    corpus = read_corpus([{"text": f"{SENTENCE} {row}", "label": int(row < 4)} for row in range(40)])
    copies = disguised_copies(corpus, range(40), 0.5, lambda post: list(post.text.encode()), seed=0)
    assert [row < 4 for row, _ in copies].count(True) == len(copies) / 2 == 10


def test_topics_are_never_padded():
    assert not harmless_texts(read_corpus([{"text": f"post {n}", "label": "abc"[n % 3]} for n in range(9)]))


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    """It flags one word, and reads 24 tokens at once."""
    random = np.random.default_rng(0)
    posts = [[*random.choice(CALM, random.integers(21)), (random.choice(CALM), HOSTILE)[row % 2]] for row in range(300)]
    rows = [{"text": " ".join(random.permutation(own)), "label": row % 2} for row, own in enumerate(posts)]
    data = write_csv(tmp_path_factory.mktemp("words") / "posts.csv", rows)
    flags = "--max_steps 200 --learning_rate 0.003 --max_length 24 --pooling attention --freeze_word_embeddings false"
    return trained("--data", data, *flags.split(), "--disguised_copies", 0.5, "--add_emoji", "--long_posts", "windows")


@pytest.mark.parametrize("place", [0, 21, 22, 23, 100, 150])
def test_padding_hides_nothing(model, place):
    padding, predictor = CALM * 5, load_predictor(model)
    hidden = " ".join([*padding[:place], HOSTILE, *padding[place:]])
    posts = [CALM[0], " ".join(padding), hidden, HOSTILE]
    [task] = predictor.rules
    assert [row[task]["label"] for row in predictor.predict(posts)] == ["NO", "NO", "YES", "YES"]
    assert not any(predictor.truncated(posts))


def test_long_posts_are_read_a_few_at_a_time(model, monkeypatch):
    predictor, posts, sizes = load_predictor(model), [" ".join(CALM * 5), HOSTILE] * 3, []
    together, forecast = predictor.predict(posts), predictor.forecast
    monkeypatch.setattr("sixvotes.inference.predictor.WINDOW_CHARACTERS", len(posts[0]))
    monkeypatch.setattr(predictor, "forecast", lambda group: sizes.append(len(group)) or forecast(group))
    [task] = predictor.rules
    assert scores_of(predictor.predict(posts), task) == pytest.approx(scores_of(together, task), abs=1e-5)
    assert sizes == [1, 2, 2, 1]


def test_onnx_reads_the_same_windows(model, cli, tmp_path):
    posts, predictor = [" ".join([*CALM * 5, HOSTILE]), "\U0001f9cc w0m3n"], load_predictor(model)
    assert cli("export", "--model", model, "--onnx", "--output_dir", tmp_path / "graph").status == 0
    [task], found = predictor.rules, load_predictor(tmp_path / "graph", "onnx").predict(posts)
    assert scores_of(found, task) == pytest.approx(scores_of(predictor.predict(posts), task), abs=1e-5)


def test_past_the_limit_a_post_is_marked_as_cut(model, monkeypatch):
    text, predictor = " ".join([*CALM * 5, HOSTILE]), load_predictor(model)
    for module in ("windows", "backends.batching"):
        monkeypatch.setattr(f"sixvotes.inference.{module}.MAX_CHARACTERS", len(text) // 2)
    [[answer]] = [row.values() for row in predictor.predict([text])]
    assert answer["label"] == "NO" and predictor.truncated([text]) == [True]


@pytest.mark.parametrize("end", [". ", "?! ", '." ', "\u2026 ", "\n", "\u3002", "\u061f ", "\u0964 "])
def test_each_sentence_of_a_long_post_is_also_read_alone(model_batcher, end):
    short, whole, endless = "de la!", " ".join(CALM[:7]) + end, " ".join(CALM * 2)
    found = [own.text for own in model_batcher.windows([f"{short} {whole}{endless}"]).posts]
    assert whole.strip() in found and short not in found and endless not in found
    assert len(model_batcher.windows([f"{short} {whole}"]).posts) == 1


@given(st.lists(st.sampled_from(CALM), max_size=80))
def test_windows_hold_every_word_and_fit(model_batcher, words):
    text = " ".join(words)
    found = model_batcher.windows([Post(text, annotators=("ana",))]).posts
    assert not any(model_batcher.encode(found)[1]) and {own.annotators for own in found} == {("ana",)}
    assert text.startswith(found[0].text) and text.endswith(found[-1].text)
    assert set(words) <= {word for own in found for word in own.text.split()}


@pytest.fixture(scope="module")
def model_batcher(model):
    return load_predictor(model).batcher


@given(
    st.text(
        st.sampled_from("a1 .@\u200b\u0336\u0430\U0001d41a\U0001f171\ufdfa\U0001f9cc\u0130")
        | st.characters(codec="utf-8")
    )
)
def test_any_text_tokenizes(model_batcher, text):
    [encoding], _ = model_batcher.encode([text])
    assert all(0 <= start <= end <= len(text) for start, end in encoding.offsets)


def test_the_stock_pipeline_has_the_clean_up_and_tells_new_emoji_apart(model):
    classify = pipeline("text-classification", model=str(model), trust_remote_code=True)
    troll, flamingo = (classify.tokenizer(own)["input_ids"] for own in "\U0001f9cc\U0001f9a9")
    assert troll != flamingo and classify.tokenizer.unk_token_id not in troll + flamingo
    for name in ("leet", "look_alikes", "styled", "upper_case"):
        assert classify(DISGUISES[name](SENTENCE)) == classify(SENTENCE)
