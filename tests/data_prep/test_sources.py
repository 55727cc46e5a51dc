"""Folders, downloads and the Hub. The last two are served by stand-ins on loopback."""

import hashlib
import io
import json

import datasets
import pytest

from sixvotes import SixvotesError, read_corpus
from sixvotes.data_prep.data_sets import DATA_SETS, Download
from stand_ins import Quiet, hub, loopback_server
from support import python, simulated_records, write_json

EDOS = b"rewire_id,text,label_sexist,label_category,label_vector,split\nx,a,not sexist,none,none,train\n"


def test_the_unpacked_exist_folder(tmp_path):
    root = tmp_path / "EXIST 2025 Dataset V0.3"
    for media, count in (("Tweets", 4), ("Memes", 9)):
        folder = root / f"EXIST 2025 {media} Dataset"
        write_json(folder / "training" / "EXIST2025_training.json", simulated_records(count, 0))
        write_json(folder / "dev" / "EXIST2025_dev.json", simulated_records(2, 1))
        write_json(folder / "test" / "EXIST2025_test_clean.json", {"500001": {"tweet": "a"}})
    write_json(root / "evaluation" / "golds" / "EXIST2025_dev_task1_1_gold_hard.json", [])
    assert read_corpus(root).splits == ["train"] * 4 + ["dev"] * 2 + ["test"]
    assert len(read_corpus(folder)) == 12
    write_json(root / "EXIST2024_training.json", [{"tweet": "another edition", "labels_task1": ["NO"]}])
    with pytest.raises(SixvotesError, match="several train files"):
        read_corpus(root)


def test_edos_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    requests = []

    class Handler(Quiet):
        def do_GET(self):
            requests.append(self.path)
            self.reply(EDOS)

    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    with loopback_server(Handler) as address:
        monkeypatch.setitem(
            DATA_SETS,
            "edos",
            DATA_SETS["edos"].model_copy(update={"downloads": [Download(f"{address}/edos.csv", "0" * 64)]}),
        )
        with pytest.raises(SixvotesError, match="SHA-256"):
            read_corpus("edos")
        assert not list(tmp_path.iterdir())
        DATA_SETS["edos"].downloads[0] = Download(f"{address}/edos.csv", hashlib.sha256(EDOS).hexdigest())
        assert list(read_corpus("edos").gold) == list(read_corpus("edos").gold) == ["a", "b", "c"]
    assert len(requests) == 2
    (tmp_path / "edos.csv").write_bytes(EDOS[:-9])
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(SixvotesError, match="pass its path"):
        read_corpus("edos")


def test_a_hub_data_set(tmp_path):
    features = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["sexist", "not sexist"])}
    )
    parquet = io.BytesIO()
    datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [0, 1, 1]}, features).to_parquet(parquet)
    # The two settings keep `datasets` from reporting the download to, or asking, any other host.
    script = (
        "import sys, datasets; datasets.config.USE_PARQUET_EXPORT = False;"
        "from sixvotes.commands.main import main; sys.exit(main(sys.argv[1:]))"
    )
    with hub({"team/posts": {"train.parquet": parquet.getvalue()}}, tmp_path) as settings:
        flags = ["inspect", "--json", "--data", "team/posts"]
        report = json.loads(
            python("-c", script, *flags, cwd=tmp_path, HF_UPDATE_DOWNLOAD_COUNTS="0", **settings).stdout
        )
    assert (report["splits"], report["tasks"]["task1"]["hard"]) == ({"train": 3}, {"NO": 2, "YES": 1})


def test_a_title_that_only_contains_review_task_makes_no_list(tmp_path):
    for split in ("train", "dev"):
        (tmp_path / f"{split}.csv").write_text(f"review_task_id~text~label\n1~{split} a~NO\n2~{split} b~YES\n")
    assert read_corpus(tmp_path, separator="~").splits == ["train", "train", "dev", "dev"]


def test_a_context_file_may_mark_a_missing_cell_as_nan(tmp_path):
    (tmp_path / "context.json").write_text('[{"id": 1, "parent": NaN}, {"id": 2, "parent": "hi"}]')
    posts = [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}]
    corpus = read_corpus(posts, context_file=str(tmp_path / "context.json"), context_column="parent")
    assert corpus.contexts == [{"parent": ""}, {"parent": "hi"}]
