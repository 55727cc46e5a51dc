import openpyxl
import pytest

from sixvotes import SixvotesError, build_trainer, load_predictor, read_corpus, score_predictions
from support import write_csv


@pytest.fixture
def score(cli):
    return lambda gold, run, *flags: cli(
        "score", "--gold", gold, "--predictions", run, "--bootstrap=0", "--json", *flags
    )


def test_gold_is_not_scored_against_itself(score, table):
    score(table(), table()).refused("against itself")


def test_a_copy_of_the_gold_is_named_as_one(score, table):
    assert "no copy" in score(table(), table("copy.csv")).err


def test_a_row_per_annotator_without_ids_meets_its_own_gold(cli, score, model, tmp_path):
    votes = [
        {"text": f"post {n} " + "women " * n, "annotator": who, "label": "YES" if n % 3 else "NO"}
        for n in range(12)
        for who in "abc"
    ]
    gold = write_csv(tmp_path / "votes.csv", votes)
    assert cli("predict", "--model", model, "--input", gold, "--output", tmp_path / "run.jsonl").status == 0
    corpus = read_corpus(gold)
    [expected] = score_predictions(load_predictor(model).predict(corpus.texts), corpus).values()
    assert score(gold, tmp_path / "run.jsonl").json["cross_entropy"] == pytest.approx(expected["cross_entropy"], 1e-5)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_row_numbers_do_not_match_another_file(suffix, cli, score, model, table, tmp_path):
    test, dev = (table(f"{name}.csv", without=["id"], word=name) for name in ("held", "other"))
    run = tmp_path / f"run.{suffix}"
    assert cli("predict", "--model", model, "--input", test, "--output", run).status == 0
    score(dev, run).refused("answers other posts")
    assert score(test, run).status == 0


def test_the_named_sheet_of_predictions_is_scored(score, table, tmp_path):
    book = openpyxl.Workbook()
    for sheet, shift in ((book.active, 1), (book.create_sheet("new"), 0)):
        for row in [("id", "label"), *((f"p{n}", ("NO", "YES")[(n + shift) % 2]) for n in range(40))]:
            sheet.append(row)
    book.save(tmp_path / "run.xlsx")
    assert score(table(), tmp_path / "run.xlsx", "--sheet", "new").json["f1_macro"] == 1
    score(table(), tmp_path / "run.xlsx", "--sheet", "absent").refused("--sheet")


def test_a_trainer_scores_other_items_against_their_own_gold(encoder, table, tmp_path):
    def trainer(data):
        return build_trainer(data=data, model_name_or_path=encoder(), output_dir=tmp_path / "run", validation=0.25)

    own, other = trainer(table()), trainer(table("b.csv", word="other", labels=("YES", "NO")))
    with pytest.raises(SixvotesError, match="its own training or validation set"):
        own.evaluate(other.eval_dataset)
