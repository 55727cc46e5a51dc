"""Disguises on their whole way: training that teaches them, and long posts in windows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from sixvotes import load_predictor, read_corpus
from sixvotes.data_prep.disguises import DISGUISES
from sixvotes.data_prep.posts import Post
from sixvotes.training.augmentation import Disguiser
from support import in_windows, scores_of, write_csv
from tiny_encoders import WORDS

SENTENCE = "Women should never drive heavy trucks"
HOSTILE, *CALM = [word for word in WORDS if word.islower()][:31]


@given(st.text("abcñ 1.", max_size=30))
def test_a_typo_swaps_two_letters(text):
    changed = DISGUISES["typo"](text)
    assert sorted(changed) == sorted(text)
    assert [a.isalpha() for a, b in zip(text, changed, strict=True) if a != b] in ([], [True, True])


@given(st.text(max_size=40))
def test_a_disguise_repeats(text):
    assert all(disguise(text) == disguise(text) for disguise in DISGUISES.values())


def augmented(batcher, labels, epochs=30):
    corpus = read_corpus([{"text": f"{CALM[row % 30]} never drives", "label": own} for row, own in enumerate(labels)])
    disguiser = Disguiser(corpus, 0.25, batcher, seed=0)
    return disguiser, [[disguiser.augment(row, epoch) for epoch in range(epochs)] for row in range(len(corpus))]


def test_disguises_change_by_epoch_fit_and_leave_the_plain_posts_their_balance(model_batcher):
    disguiser, shown = augmented(model_batcher, [1] * 10 + [0] * 40)
    assert disguiser.augment(3, 7) == shown[3][7]
    disguised = [own.tokens for post in shown for own in post if own.tokens]
    assert 0.1 < len(disguised) / (50 * 30) < 0.3 and max(map(len, disguised)) <= model_batcher.max_length
    assert all(own.tokens is None or own.weight > 0 for post in shown for own in post)
    plain = [sum(own.weight for own in post if own.tokens is None) for post in shown]
    assert sum(plain[:10]) / sum(plain) == pytest.approx(0.2, abs=0.03)


def test_topics_are_never_padded(model_batcher):
    assert not augmented(model_batcher, "abc" * 3, epochs=0)[0].fillers


def test_disguises_cost_no_steps_and_differ_between_epochs(make_trainer):
    plain, disguised = make_trainer(), make_trainer("--disguised_copies", 0.25)
    loader = disguised.get_train_dataloader()
    assert len(loader) == len(plain.get_train_dataloader())
    first = loader.dataset.lengths()
    disguised.state.epoch = 1
    disguised.callback_handler.on_epoch_begin(disguised.args, disguised.state, disguised.control)
    assert list(plain.train_dataset["length"]) != first != loader.dataset.lengths()


@pytest.fixture(scope="module")
def model(trained, tmp_path_factory):
    """It flags one word, and reads 24 tokens at once."""
    random = np.random.default_rng(0)
    posts = [[*random.choice(CALM, random.integers(21)), (random.choice(CALM), HOSTILE)[row % 2]] for row in range(300)]
    rows = [{"text": " ".join(random.permutation(own)), "label": row % 2} for row, own in enumerate(posts)]
    data = write_csv(tmp_path_factory.mktemp("words") / "posts.csv", rows)
    flags = "--max_steps 200 --learning_rate 0.003 --max_length 24 --pooling attention --freeze_word_embeddings false"
    flags += " --layers 1 --disguised_copies 0.5 --add_emoji --long_posts cut"
    return in_windows(trained("--data", data, *flags.split()), data.parent / "model")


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
    monkeypatch.setattr("sixvotes.inference.predictor.CHUNK_CHARACTERS", len(posts[0]))
    monkeypatch.setattr(predictor, "forecast", lambda group: sizes.append(len(group)) or forecast(group))
    [task] = predictor.rules
    assert scores_of(predictor.predict(posts), task) == pytest.approx(scores_of(together, task), abs=1e-5)
    assert sizes == [1, 2, 2, 1]


def test_forecast_holds_only_a_few_long_posts_windows_at_once(model, monkeypatch):
    predictor, posts, sizes = load_predictor(model), [" ".join(CALM * 5)] * 3, []
    windows = predictor.segments
    monkeypatch.setattr("sixvotes.inference.predictor.CHUNK_CHARACTERS", len(posts[0]))
    monkeypatch.setattr(predictor, "segments", lambda group: sizes.append(len(group)) or windows(group))
    assert len(predictor.forecast(posts)["task1"].shares) == 3 and sizes == [1, 1, 1]


def test_explain_and_tune_read_the_window_that_answers(model, cli, tmp_path):
    hidden = " ".join([*CALM * 3, HOSTILE, *CALM])
    [post] = cli("explain", "--model", model, "--text", hidden, "--json").json["posts"]
    assert post["score"] == pytest.approx(load_predictor(model).predict(hidden)[0]["task1"]["scores"]["YES"], abs=1e-5)
    assert max(post["words"], key=lambda word: word["attribution"])["word"] == HOSTILE and not post["truncated"]

    rows = [{"text": f"{' '.join(CALM[row:] * 2)} {hidden}", "label": int(row % 5 == 0)} for row in range(25)]
    flags = ["--data", write_csv(tmp_path / "long.csv", rows), "--calibration", "vector"]
    assert cli("tune", "--model", model, *flags, "--output_dir", tmp_path / "tuned").status == 0
    before, after = (scores_of(load_predictor(own).predict(rows), "task1") for own in (model, tmp_path / "tuned"))
    assert before[:, 1].mean() > 0.8 and after[:, 1].mean() < 0.5


def test_onnx_reads_the_same_windows(model, cli, tmp_path):
    posts, predictor = [" ".join([*CALM * 5, HOSTILE]), "\U0001f9cc w0m3n"], load_predictor(model)
    assert cli("export", "--model", model, "--onnx", "--output_dir", tmp_path / "graph").status == 0
    [task], found = predictor.rules, load_predictor(tmp_path / "graph", "onnx").predict(posts)
    assert scores_of(found, task) == pytest.approx(scores_of(predictor.predict(posts), task), abs=1e-5)


def test_past_the_limit_a_post_is_marked_as_cut(model, monkeypatch):
    text, predictor = " ".join([*CALM * 5, HOSTILE]), load_predictor(model)
    monkeypatch.setattr("sixvotes.inference.backends.windows.MAX_CHARACTERS", len(text) // 2)
    [[answer]] = [row.values() for row in predictor.predict([text])]
    assert answer["label"] == "NO" and answer["truncated"] and predictor.truncated([text]) == [True]


@pytest.mark.parametrize("end", [". ", "?! ", '." ', "\u2026 ", "\n", "\u3002", "\u061f ", "\u0964 "])
def test_each_sentence_of_a_long_post_is_also_read_alone(model_batcher, end):
    short, whole, endless = "de la!", " ".join(CALM[:7]) + end, " ".join(CALM * 2)
    found = [own.text for own in model_batcher.segments([f"{short} {whole}{endless}"]).posts]
    assert whole.strip() in found and short not in found and endless not in found
    assert len(model_batcher.segments([f"{short} {whole}"]).posts) == 1


@given(st.lists(st.sampled_from(CALM), max_size=80))
def test_windows_hold_every_word_and_fit(model_batcher, words):
    text = " ".join(words)
    found = model_batcher.segments([Post(text, annotators=("ana",))]).posts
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
    for name in ("invisible", "look_alikes", "styled", "upper_case"):
        assert classify(DISGUISES[name](SENTENCE)) == classify(SENTENCE)
