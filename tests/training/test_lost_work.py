import shutil

import pytest

from sixvotes import SixvotesError, build_trainer, load_predictor, read_corpus
from support import write_csv


@pytest.fixture
def trainer(encoder, table, tmp_path):
    settings = {"model_name_or_path": encoder(), "output_dir": tmp_path / "run", "max_steps": 2, "add_emoji": False}
    return lambda **given: build_trainer(data=table(), **settings, **given)


def scores(predictor):
    return predictor.predict("women")[0]["task1"]["scores"]


def test_a_graph_never_answers_for_other_weights(with_graph, trainer, tmp_path):
    folder, other = shutil.copytree(with_graph, tmp_path / "shared"), trainer()
    by_hand = shutil.copytree(folder, tmp_path / "by_hand")
    other.save_model(str(folder))
    with pytest.raises(SixvotesError, match=r"no onnx/model\.onnx"):
        load_predictor(folder, "onnx")
    other.model.save_pretrained(by_hand)
    with pytest.raises(SixvotesError, match="other weights"):
        load_predictor(by_hand, "onnx")


def test_an_ensemble_stays_whole_until_its_successor_is(train, interrupted, tmp_path):
    assert train("--seeds", 1, 2).status == 0
    before = scores(load_predictor(tmp_path / "run"))
    interrupted(6, "--seeds", 3, 4, "--overwrite_output_dir")
    assert scores(load_predictor(tmp_path / "run")) == before
    assert train("--seeds", 3, 4, "--overwrite_output_dir", "--resume_from_checkpoint").status == 0
    assert scores(load_predictor(tmp_path / "run")) != before
    assert sorted(path.name for path in (tmp_path / "run").glob("member-*")) == ["member-1", "member-2"]


def test_folds_are_not_resumed_as_one_model(train, interrupted, tmp_path):
    interrupted(6, "--folds", 2)
    train("--resume_from_checkpoint").refused("--folds")
    assert (tmp_path / "run" / "member-1" / "model.safetensors").exists()


@pytest.mark.parametrize("flags", [(), ("--seeds", 1, 2)], ids=str)
def test_overwriting_spares_what_the_run_did_not_write(flags, train, tmp_path):
    assert train(*flags).status == 0
    own = [tmp_path / "run" / name for name in ("member-2024-notes.txt", "checkpoint-12-keep/a", "member-9/a")]
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert train("--overwrite_output_dir").status == 0
    assert all(path.exists() for path in own) and not (tmp_path / "run" / "member-1").exists()


def test_a_lora_trainer_saves_a_whole_model(trainer, tmp_path):
    own = trainer(lora_rank=2)
    own.train()
    own.save_model()
    assert scores(load_predictor(tmp_path / "run")) == pytest.approx(scores(own.as_predictor()))


@pytest.mark.parametrize("name", ["adapter_config.json", "special_tokens_map.json", "added_tokens.json"])
def test_another_models_leftovers_are_refused(name, cli, train, model, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("{}")
    cli("export", "--model", model, "--output_dir", tmp_path / "run", "--overwrite").refused(name)
    train("--overwrite_output_dir").refused(name)


def test_a_run_cannot_be_resumed_to_fewer_steps_than_it_has_had(trainer):
    trainer().train()
    shorter = trainer(resume_from_checkpoint=True)
    shorter.args.max_steps = 1
    with pytest.raises(SixvotesError, match="has had 2 steps"):
        shorter.train()


@pytest.mark.parametrize("column", ["label", "sexist"])
def test_a_plain_column_continues_the_models_task(column, train, trained, tmp_path):
    rows = [{"text": f"new {n}", column: ("NO", "YES")[n % 2]} for n in range(40)]
    data = write_csv(tmp_path / "new.csv", rows)
    earlier = trained(
        "--data", write_csv(tmp_path / "old.csv", [{"text": f"old {n}", "abuse": n % 2} for n in range(40)])
    )
    assert "Heads kept: abuse" in train("--model_name_or_path", earlier, data=data).err
    assert list(read_corpus(data).gold) == ["task1"]


def test_a_student_resumes_only_with_its_own_teacher_and_posts(train, interrupted, table, trained, tmp_path):
    teacher = shutil.copytree(trained("--config", "tfidf-svm", "--tasks", "task1"), tmp_path / "teacher")
    more = table("more.csv", word="more")
    flags = ["--teacher", teacher, "--unlabelled", more, "--freeze_word_embeddings", "false", "--save_steps", 1]
    interrupted(3, *flags)
    table("more.csv", word="other")
    train(*flags, "--resume_from_checkpoint").refused("--unlabelled")
    table("more.csv", word="more")
    kept = teacher.rename(tmp_path / "kept")
    shutil.copytree(trained("--config", "majority", "--tasks", "task1"), teacher)
    train(*flags, "--resume_from_checkpoint").refused("another teacher")
    shutil.copytree(kept, teacher, dirs_exist_ok=True)
    assert train(*flags, "--resume_from_checkpoint").status == 0
