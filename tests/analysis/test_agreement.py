import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import fleiss_kappa

from sixvotes import SixvotesError, measure_agreement, read_corpus
from support import DEV, shared, write_csv


def random_votes(seed, labels, posts=120, fewest=1):
    random, rows = np.random.default_rng(seed), []
    for post in range(posts):
        level = random.integers(len(labels))
        for name in random.permutation(list("abcdef"))[: random.integers(fewest, 5)]:
            label = labels[np.clip(level + random.integers(-1, 2), 0, len(labels) - 1)]
            rows.append({"id": post, "text": f"post {post}", "annotator": str(name), "label": label})
    return rows


def figures(corpus, **options):
    return measure_agreement(corpus, **options).coefficients.set_index(["task", "coefficient"])


def assert_equal_to_the_libraries(corpus, name, levels):
    votes = corpus.votes.where(corpus.votes.task == name)
    columns = [corpus.tasks[name].classes.index(label) for label in votes.label]
    matrix = pd.DataFrame({"post": votes.item, "who": votes.annotator, "label": columns})
    matrix = matrix.pivot(index="who", columns="post", values="label")
    coefficients, pairs = (frame[frame.task == name] for frame in measure_agreement(corpus))
    alphas = coefficients[coefficients.coefficient != "fleiss_kappa"]
    assert alphas.coefficient.tolist() == [f"krippendorff_alpha_{level}" for level in levels]
    expected = [krippendorff.alpha(matrix.to_numpy(), level_of_measurement=level) for level in levels]
    assert alphas.value.tolist() == pytest.approx(expected, abs=1e-9)
    assert ((alphas.low < alphas.value) & (alphas.value < alphas.high)).all()

    met = matrix.notna().astype(int)
    assert len(pairs) == np.count_nonzero(np.triu(met @ met.T, 1)) > 0
    for pair in pairs.itertuples():
        both = matrix.loc[[pair.first, pair.second]].dropna(axis=1).to_numpy()
        assert pair.posts == both.shape[1]
        assert pair.cohen_kappa == pytest.approx(cohen_kappa_score(*both), abs=1e-9, nan_ok=True)

    assert "equally many votes" in coefficients.note.iloc[-1] and np.isnan(coefficients.value.iloc[-1])
    voters = corpus.gold[name].voters
    even = corpus.take(voters == np.bincount(voters[voters > 1].astype(int)).argmax())
    assert figures(even).value[name, "fleiss_kappa"] == pytest.approx(fleiss_kappa(even.gold[name].counts), abs=1e-9)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("labels", "levels"),
    [(["NO", "YES"], ["nominal"]), (["joke", "news", "rant"], ["nominal"]), ([1, 2, 3, 5, 10], ["ordinal", "nominal"])],
)
def test_random_votes_give_the_libraries_figures(labels, levels, seed):
    corpus = read_corpus(random_votes(seed, labels), labels=list(map(str, labels)))  # unasked, 10 could be a code
    assert_equal_to_the_libraries(corpus, next(iter(corpus.gold)), levels)


@pytest.mark.parametrize(
    ("data", "task", "levels"),
    [
        ("convabuse", "abuse", ["nominal"]),
        ("convabuse", "directness", ["nominal"]),
        ("germs", "sexism_rating", ["ordinal", "nominal"]),
    ],
)
def test_real_votes_give_the_libraries_figures(data, task, levels):
    assert_equal_to_the_libraries(read_corpus(shared(f"data/{data}")), task, levels)


def test_the_interval_holds_the_truth_about_as_often_as_it_says():
    corpus = read_corpus(random_votes(0, [1, 2, 3, 4], posts=3000, fewest=2))
    truth, random = figures(corpus).value.iloc[0], np.random.default_rng(0)
    found = [figures(corpus.take(random.integers(3000, size=60))).iloc[0] for _ in range(100)]
    assert 0.88 <= np.mean([row.low <= truth <= row.high for row in found]) < 1


def test_words_are_ordinal_on_request():
    words, numbers = (random_votes(0, labels) for labels in (["a-mild", "b-strong", "c-extreme"], [1, 2, 3]))
    assert figures(words, ordinal=True).value.iloc[0] == pytest.approx(figures(numbers).value.iloc[0])


def test_what_does_not_apply_says_why(table):
    assert figures(table()).note.tolist() == ["No post has two votes."]
    assert figures(DEV).note["task3"].tolist() == ["The mean over the labels.", "It needs one label per vote."]
    same = [{"text": f"post {n}", "votes": {"x": "NO", "y": "NO"}} for n in range(3)] + [
        {"text": "b", "votes": {"x": "YES"}}
    ]
    assert set(figures(same).note) == {"All votes are the same."}
    assert measure_agreement(same).pairs.cohen_kappa.isna().tolist() == [True]
    with pytest.raises(SixvotesError, match="no votes"):
        measure_agreement(table(without=["label"]))


def test_inspect_shows_the_same_figures(cli, tmp_path):
    path = write_csv(tmp_path / "votes.csv", random_votes(0, [1, 2, 3, 4], fewest=4))
    [task] = cli("inspect", "--data", path, "--json").json["tasks"].values()
    coefficients, pairs = (
        frame.drop(columns="task").replace({np.nan: None}).to_dict("records") for frame in measure_agreement(path)
    )
    assert task["agreement"] == {"coefficients": coefficients, "pair_count": 15, "pairs": pairs}
    assert task["krippendorff_alpha"] == pytest.approx(coefficients[1]["value"])
    text = cli("inspect", "--data", path).out
    assert all(words in text for words in ("alpha_ordinal", f"{coefficients[2]['value']:.4f}", "pair (10 of 15)"))
