import hashlib

import numpy as np
import pytest

from sixvotes import Predictor, load_predictor, read_corpus
from sixvotes.analysis import auditing
from sixvotes.analysis.auditing import audit, audit_posts
from sixvotes.data_prep.data_sets import Download
from sixvotes.data_prep.posts import Post
from sixvotes.metrics.forecast import Forecast
from stand_ins import Quiet, loopback_server
from support import DEV, shared, write_hatecheck


class FlagsOneWord(Predictor):
    def forecast(self, texts):
        return {"task1": Forecast(np.array([[0.0, 1.0] if "hate" in post.text else [1.0, 0.0] for post in texts]))}


def test_groups_stand_apart(trained, tmp_path):
    predictor = FlagsOneWord(load_predictor(trained()).rules, "probability")
    report = audit(predictor, "task1", auditing.read_suites([write_hatecheck(tmp_path)], "--data"), None)["languages"]
    rates = {part: {name: own["rate"] for name, own in group.items()} for part, group in report["en"].items()}
    assert list(report) == ["en", "es"] and rates["women"] == {"derog_neg_emote_h": 0.5, "ident_pos_nh": 0}
    assert rates["summary"] == {"hateful": 0.5, "not_hateful": 0, "counter_speech": 1}
    assert rates["other_targets"] == {"immigrants: hateful": 1} and rates["no_target"] == {"target_obj_nh": 1}
    assert report["en"]["flips"]["upper_case"] == {"cases": 4, "rate": 0.5, "to_yes": 0, "to_no": 2, "flagged": 2}
    assert rates["hidden"]["upper_case"] == 1 and rates["hidden"]["padding_before"] == 0
    assert rates["flips"]["url"] == rates["flips"]["mention"] == 0


def test_own_posts_are_disguised_where_they_are_flagged(cli, trained, tmp_path):
    predictor = FlagsOneWord(load_predictor(trained()).rules, "probability")
    report = audit_posts(predictor, "task1", [Post("hate"), Post("we hate it"), Post("calm words")], None)
    assert (report["posts"], report["flagged"]) == (3, 2)
    assert report["hidden"]["leet"] == {"cases": 2, "rate": 1} and report["hidden"]["mention"]["rate"] == 0
    command = ["audit", "--model", trained()]
    assert cli(*command, "--input", "sample", "--split", "dev", "--json").json["posts"] == len(read_corpus(DEV))
    cli(*command, "--input", DEV, "--data", DEV).refused("not both")
    cli(*command, "--text_column", "body").refused("go with --input")


def test_downloaded_once_and_hash_checked(cli, trained, tmp_path, monkeypatch):
    content, requests = (write_hatecheck(tmp_path) / "english.csv").read_bytes(), []

    class Host(Quiet):
        def do_GET(self):
            requests.append(self.path)
            self.reply(content)

    monkeypatch.setenv("SIXVOTES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    with loopback_server(Host) as address:
        monkeypatch.setattr(auditing, "SUITES", {"en": Download(f"{address}/a.csv", "0" * 64)})
        cli("audit", "--model", trained()).refused("SHA-256")
        auditing.SUITES["en"] = Download(f"{address}/a.csv", hashlib.sha256(content).hexdigest())
        assert "counter-speech" in cli("audit", "--model", trained()).out
        assert cli("audit", "--model", trained(), "--json", "--task", "task3").json["task"] == "task3"
    assert len(requests) == 2
    cli("audit", "--model", trained(), "--data", DEV).refused("not a HateCheck suite")


@pytest.mark.parametrize(
    ("language", "name"), [("en", "test_suite_cases.csv"), ("es", "hatecheck_cases_final_spanish.csv")]
)
def test_the_published_suites(language, name):
    path = shared(f"data/hatecheck/{name}")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == auditing.SUITES[language].sha256
    assert sum(case.target == "women" for case in auditing.read_suites([path], "--data")[language]) > 500
