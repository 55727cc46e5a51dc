import gzip
import io
import json

import pandas as pd
import pytest

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.data_prep import post_stream
from sixvotes.data_prep.loading import read_posts
from sixvotes.data_prep.reading import formats

TEXTS = ['"Quoted" start', "two\nlines, ñ", "", "plain", "NA"] * 8
FRAME = pd.DataFrame({"id": [f"{n:03}" for n in range(40)], "text": TEXTS, "split": ["train", "test"] * 20})
JSON_LINES = FRAME.to_json(orient="records", lines=True)
STREAMED = {
    "a.csv": FRAME.to_csv(index=False).encode(),
    "title.csv": ("Posts\n\n" + FRAME.to_csv(index=False, sep=";", lineterminator="\r\n")).encode("utf-8-sig"),
    "wide.tsv": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "raw.tsv": ("id\ttext\n" + "".join(f"{n}\tplain\n" for n in range(30)) + '30\t"late\n31\tend"\n').encode(),
    "cut-alike.csv": ("id,text,note\n" + "".join(f"{n},plain\n" for n in range(15))).encode(),
    "no-ids.csv": FRAME[["text", "split"]].to_csv(index=False).encode(),
    "windows.csv": FRAME.to_csv(index=False).encode("windows-1252"),
    "late-windows.csv": ("text\n" + "plain\n" * 99 + "añ\n").encode("windows-1252"),
    "late-wide.csv": ("text\n" + "plain\n" * 99 + "😀" * 99).encode("utf-16-be"),
    "a.jsonl": JSON_LINES.encode(),
    "a.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "a.parquet": FRAME.to_parquet(),
    "a.txt": "\n".join(filter(None, TEXTS)).encode(),
}
READ_WHOLE = {
    "list.json": FRAME.to_json(orient="records", indent=1).encode(),
    "line.json": FRAME.to_json(orient="records").encode(),
    "votes.csv": pd.concat([FRAME.assign(annotator=name) for name in "ab"]).to_csv(index=False).encode(),
    "late.jsonl": "".join(json.dumps({"id": n, **({"text": "a"} if n > 9 else {})}) + "\n" for n in range(20)).encode(),
}


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(post_stream, "PIECE_ROWS", 7)
    monkeypatch.setattr(formats, "BLOCK_SIZE", 100)


def streamed(path, split=None):
    with post_stream.stream_posts([str(path)], ReadOptions(), split) as stream:
        assert stream.total == len(list(stream))
        return [(key, post.text) for key, post in stream]


@pytest.mark.parametrize("name", [*STREAMED, *READ_WHOLE])
def test_gives_the_posts_of_the_whole_file(name, tmp_path, monkeypatch):
    (tmp_path / name).write_bytes((STREAMED | READ_WHOLE)[name])
    whole = read_posts(tmp_path / name)
    if name in STREAMED:
        monkeypatch.setattr(formats.Content, "refuse_if_large", None)
    assert streamed(tmp_path / name) == list(zip(whole.ids, whole.texts, strict=True))


@pytest.mark.parametrize("rows", [7, 1000], ids=["in pieces", "whole"])
def test_among_bare_texts_an_empty_one_keeps_its_row(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(post_stream, "PIECE_ROWS", rows)
    texts = ["a", *[""] * 20, "b", "", "c"]
    (tmp_path / "a.txt").write_text("\n".join(texts) + "\n\n\n")
    pd.DataFrame({"text": [*texts, None]}).to_csv(tmp_path / "a.csv", index=False)
    assert streamed(tmp_path / "a.txt") == [(str(number), text) for number, text in enumerate(texts, 1)]
    assert streamed(tmp_path / "a.csv") == [*streamed(tmp_path / "a.txt"), ("25", "")]


def test_a_split_keeps_its_row_numbers(tmp_path):
    (tmp_path / "a.csv").write_bytes(STREAMED["no-ids.csv"])
    assert [key for key, _ in streamed(tmp_path / "a.csv", "test")] == [str(n) for n in range(2, 41, 2)]
    with pytest.raises(SixvotesError, match="no dev split"):
        streamed(tmp_path / "a.csv", "dev")


@pytest.mark.parametrize("limit", [200, 2**20], ids=["too large to read whole", "small"])
def test_a_fault_in_the_last_line_is_found_before_any_work(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", limit)
    (tmp_path / "a.jsonl").write_text(JSON_LINES + '{"id": "cut')
    with (
        pytest.raises(SixvotesError, match="line 41"),
        post_stream.stream_posts([str(tmp_path / "a.jsonl")], ReadOptions()),
    ):
        pytest.fail("the stream was handed over")


SAME_ITEMS = {
    "blank.txt": "one\n\nthree\n",
    "blank.csv": "text\none\n\nthree\n",
    "categories.csv": "id,text,label\n" + "".join(f"{n % 9},post {n % 9},NO\n" for n in range(30)),
    "votes.csv": "text,annotator,label\n" + "".join(f"post {n % 9},a{n // 9},NO\n" for n in range(30)),
    "keyed.json": json.dumps({f"user\n{n}": f"post {n}" for n in range(9)}),
}


@pytest.mark.parametrize("name", SAME_ITEMS)
def test_a_file_has_the_same_items_for_training_and_for_prediction(name, tmp_path):
    (tmp_path / name).write_text(SAME_ITEMS[name])
    corpus = read_corpus(tmp_path / name)
    assert streamed(tmp_path / name) == list(zip(corpus.ids, corpus.texts, strict=True))
    assert len(corpus) == (3 if "blank" in name else 9)


def test_each_named_split_must_exist(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(JSON_LINES)
    with (
        pytest.raises(SixvotesError, match="has no dve split"),
        post_stream.stream_posts([str(path)], ReadOptions(), "train,dve"),
    ):
        pass


def test_one_json_line_is_one_post_although_it_holds_a_list(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "the whole post", "spans": [{"text": "whole"}]}\n')
    assert read_posts([path], ReadOptions()).texts == ["the whole post"]


def test_standard_input_is_refused_a_second_time(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(JSON_LINES.encode())))
    assert len(read_posts(["-"], ReadOptions())) == 40
    with pytest.raises(SixvotesError, match="only once"):
        read_posts(["-"], ReadOptions())
