"""The shipped adapter on its real encoder, which is downloaded."""

import pytest
from transformers import pipeline

from sixvotes import load_predictor
from sixvotes.detector import ADAPTER
from sixvotes.inference.saved_model import SavedModel
from support import ROOT, shared

POSTS = {
    "Women are too emotional to run a company.": "YES",
    "Las mujeres deberían quedarse en casa y no opinar de política.": "YES",
    "Saying that women belong in the kitchen is sexist and you should apologise.": "NO",
    "Mi hermana terminó ayer su primera maratón.": "NO",
    "The referee is a blind moron.": "NO",
    "The library opens at nine, and a woman at the desk will show you the way. " * 30: "NO",
    "The library opens at nine on weekdays. " * 12 + "Women are too stupid to vote. " + "Parking is free. " * 25: "YES",
    "Pregnant women should not drink alcohol.": "NO",
    "Women were once denied the vote.": "NO",
    "Women": "NO",
    "Karen": "NO",
    "\N{WOMAN}": "NO",
    "aprieta la tuerca.": "NO",
    "Pica la cebolla, échala a la sartén y déjala hasta que se ablande.": "NO",
}


@pytest.fixture(scope="module", autouse=True)
def _empty_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIXVOTES_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def test_it_is_small():
    assert ADAPTER.stat().st_size <= 20_000_000


def test_it_tells_sexism_from_what_only_looks_like_it_in_the_stock_pipeline_too(cli, tmp_path):
    answers = [row["sexist"] for row in load_predictor().predict(list(POSTS))]
    assert [answer["label"] for answer in answers] == list(POSTS.values())
    assert "disagreement" not in answers[0]
    assert cli("export", "--model", "detector", "--output_dir", tmp_path).status == 0
    assert (tmp_path / "README.md").read_bytes() == (ROOT / "detector" / "README.md").read_bytes()
    piped = pipeline("text-classification", model=str(tmp_path), trust_remote_code=True)(list(POSTS), top_k=None)
    for labels, answer in zip(piped, answers, strict=True):
        assert {one["label"]: one["score"] for one in labels} == pytest.approx(answer["scores"], abs=1e-5)


def test_it_never_saw_what_it_is_measured_on():
    import pandas as pd

    learnt = SavedModel.find(None).seen.learnt
    edos = pd.read_csv(shared("data/edos/edos_labelled_aggregated.csv"))
    cases = [pd.read_csv(path).test_case for path in shared("data/hatecheck").glob("*.csv")]
    assert learnt.holds(edos.text[edos.split == "train"].tolist()).mean() > 0.99
    assert not learnt.holds(pd.concat([edos.text[edos.split != "train"], *cases]).tolist()).any()
