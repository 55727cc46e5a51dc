"""A corpus gives the same result in every file format, however it was saved."""

import csv
import gzip
import io
import json
import re
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.data_prep.loading import read_posts
from sixvotes.data_prep.reading.records import table_from_records
from support import EXIST, ROOT, VOTE_KEYS, gold_of, python, simulated_records, write_csv, write_json


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")


def write_gzip(path, records):
    path.write_bytes(gzip.compress(write_csv(path, records).read_bytes()))


def write_workbook(path, records):
    book = openpyxl.Workbook()
    for row in [["Exported posts"], [], list(records[0]), *(map(str, record.values()) for record in records)]:
        book.active.append(list(row))
    book.save(path)


def write_after_parquet(path, records):
    """pandas gets numpy arrays back from Parquet, and prints them without commas."""
    pd.read_parquet(io.BytesIO(pd.DataFrame(records).to_parquet())).to_csv(path, lineterminator="\r\n")


WRITERS = {
    "keyed.json": lambda path, records: write_json(path, {record["id_EXIST"]: record for record in records}),
    "list.json": write_json,
    "wrapped.json": lambda path, records: write_json(path, {"version": 1, "data": records}),
    "columns.json": lambda path, records: pd.DataFrame(records).to_json(path),
    "split.json": lambda path, records: pd.DataFrame(records).to_json(path, orient="split"),
    "lines.jsonl": write_lines,
    "comma.csv": write_csv,
    "semicolon.csv": lambda path, records: write_csv(path, records, "utf-8-sig", delimiter=";"),
    "pipe.csv": lambda path, records: write_csv(path, records, delimiter="|", quoting=csv.QUOTE_ALL),
    "tab.tsv": lambda path, records: write_csv(path, records, delimiter="\t"),
    "unicode.txt": lambda path, records: write_csv(path, records, "utf-16", delimiter="\t"),
    "packed.csv.gz": write_gzip,
    "arrays.csv": write_after_parquet,
    "table.parquet": lambda path, records: pd.DataFrame(records).to_parquet(path),
    "book.xlsx": write_workbook,
}
AWKWARD = st.sampled_from(["NA", "null", "=1+1", "007", '"', '"a" b', "[USER] hi", "text", "a,b;c|d\te", " x ", "x\ny"])
TEXTS = st.one_of(AWKWARD, st.text(st.sampled_from("ab ,;|\t\n\"'[]{}\\ñ¿☔😀\u2028"), min_size=1).filter(str.strip))


def assert_holds(corpus, records):
    assert corpus.ids == [record["id_EXIST"] for record in records]
    assert corpus.texts == [record["tweet"] for record in records]
    assert corpus.languages == [record["lang"] for record in records]
    for name, key in VOTE_KEYS.items():
        expected = gold_of(EXIST[name], [record[key] for record in records])
        assert np.array_equal(corpus.gold[name].soft, expected.soft)
        assert np.array_equal(corpus.gold[name].hard, expected.hard)


@pytest.mark.parametrize("name", WRITERS)
@given(texts=st.lists(TEXTS, min_size=1, max_size=6), seed=st.integers(0, 1000))
def test_written_and_reread(name, texts, seed):
    records = [own | {"tweet": text} for own, text in zip(simulated_records(len(texts), seed, 0.1), texts, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](Path(folder, name), records)
        assert_holds(read_corpus(Path(folder, name)), records)


RESAVES = {
    "windows-1252": lambda text: text.encode("cp1252"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "old Mac line ends": lambda text: text.replace("\r\n", "\r").encode(),
    "doubled carriage returns": lambda text: text.replace("\r\n", "\r\r\n").encode(),
    "blank rows": lambda text: text.replace("\r\n", "\r\n,,,,,\r\n\r\n").encode(),
    "title": lambda text: ("Tweets, second batch\r\n\r\n" + text).encode(),
    "separator hint": lambda text: ("sep=,\r\n" + text).encode(),
    "header case": lambda text: text.replace(
        "id_EXIST,lang,tweet,labels_task1_1", " ID EXIST,Lang ,TWEET,Labels Task1_1"
    ).encode(),
    "label case": lambda text: text.replace("'YES'", "' yes'").replace("SEXUAL-VIOLENCE", "Sexual_Violence ").encode(),
}


@pytest.mark.parametrize("resave", RESAVES)
def test_resaved(resave, tmp_path):
    records = simulated_records(8, 0)
    path = write_csv(tmp_path / "posts.csv", records)
    path.write_bytes(RESAVES[resave](path.read_bytes().decode()))
    assert_holds(read_corpus(path), records)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("post", ["ñ", "¡¡¡¿¿¿", "“q” €", "\x1b[2J x", "Größe ÜØ", "<meta charset=utf-16> é"])
def test_the_encoding_of_even_one_odd_post(post, encoding, tmp_path):
    (tmp_path / "posts.csv").write_bytes(f"id,text\n1,{post}\n".encode(encoding))
    assert read_posts(tmp_path / "posts.csv").texts == [post]


def test_every_shape_gives_the_same_numbers(cli):
    shapes = ROOT / "tests/data_prep/shapes"
    reference = cli("inspect", "--json", "--data", shapes / "keys_2025.json").json
    for path in set(shapes.iterdir()) - set(shapes.glob("*_2026.json")):
        report = cli("inspect", "--json", "--data", path).json
        assert len(report["tasks"]) == {"unlabelled.json": 0, "one_row_per_annotator.csv": 1}.get(path.name, 3)
        assert all(task == reference["tasks"][name] for name, task in report["tasks"].items()), path
        assert all(report[key] == reference[key] for key in ("items", "languages", "characters")), path


def test_plain_text_and_standard_input(tmp_path, monkeypatch):
    posts = ["[[USER]] sorry, text", "NA", "nice post, message, comment", 'she said "no']
    (tmp_path / "posts.txt").write_text("\n".join(posts) + "\n\n")
    assert read_posts(tmp_path / "posts.txt").texts == posts
    for content in ("one\ntwo", "id,text\n1,one\n2,two", '{"text": "one"}\n{"text": "two"}', '["one", "two"]'):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        assert read_posts("-").texts == ["one", "two"]


def test_a_tsv_that_never_quotes(tmp_path):
    (tmp_path / "posts.tsv").write_text('id\ttext\n1\t"opens\n2\tcloses"\n')
    assert read_posts(tmp_path / "posts.tsv").texts == ['"opens', 'closes"']


def test_workbook_ids_and_sheets(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Other")):
        sheet.append(["id", "text"])
        sheet.append([7, sheet.title])
        sheet["A2"].number_format = "0000"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(SixvotesError, match="--sheet"):
        read_posts(tmp_path / "book.xlsx")
    posts = read_posts(tmp_path / "book.xlsx", ReadOptions(sheet="Other"))
    assert (posts.ids, posts.texts) == (["0007"], ["Other"])


def zipped(name, content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(name, content)
    return packed.getvalue()


BROKEN = {
    "empty.csv": (b"", "is empty"),
    "header.csv": (b"id,text\n", "no rows"),
    "end_of_file.json": (b"\x1a", "not valid JSON"),
    "cut.json": (b'{"1": {"tweet": "a', "truncated"),
    "cut.jsonl": (b'{"text": "a"}\n{"text": ', "line 2"),
    "cut.csv": (b'id,text\n1,"a', "never closed"),
    "short.csv": (b"id,text,label\n1,a,NO\n2,b", "line 3"),
    "long.csv": (b"id,text,label\n1,a,b,NO\n", "has 4 cells"),
    "cut.csv.gz": (gzip.compress(b"id,text\n1,a\n" * 50)[:-12], "truncated"),
    "cut.parquet": (b"PAR1" + b"x" * 50, "Parquet"),
    "cut.xlsx": (zipped("xl/workbook.xml", "x")[:-20], "workbook"),
    "archive.zip": (zipped("a.json", "{}"), "Unpack"),
    "random.csv": (np.random.default_rng(0).bytes(5000), "binary"),
    "mixed.csv": ("id,text\n1,ñ\n".encode() + "2,ñ\n".encode("cp1252"), "mixes encodings"),
    "deep.json": (b"[" * 200_000, "nested too deeply"),
    "deep.csv": (b"id,text,labels_task1\n1,a," + b"[" * 5000 + b"\n", "nested"),
    "twice.json": (b'{"1": {"tweet": "a"}, "1": {"tweet": "b"}}', "repeated id"),
    "twice.csv": (b"id,text\n1,a\n1,b\n", "repeated ids"),
    "rounded.csv": (b"id,text\n1.23457E+17,a\n", "lost its last digits"),
    "totals.csv": (b"id,text,yes,no\n1,a,2,4\nTotal,,2,4\n", "row of totals"),
    "two_texts.csv": (b"text,tweet\na,b\n", "--text_column"),
    "no_text.csv": (b"id,words\n1,a\n", "--text_column"),
    "label.csv": (b"id,text,task1\n1,a,NO\n2,b,MAYBE\n", "line 3 (id 2): unknown label 'MAYBE'"),
    "cut_list.csv": (b"id,text,task1\n1,a,\"['NO', 'N\"\n", "not a complete list"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_refused_with_the_cause(name, tmp_path, cli):
    content, cause = BROKEN[name]
    (tmp_path / name).write_bytes(content)
    cli("inspect", "--data", tmp_path / name).refused(name, cause)


UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
from sixvotes.commands.main import main
assert all(main(["inspect", "--data", path]) == 2 for path in sys.argv[1:])
assert "torch" not in sys.modules
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_giant_files_are_refused_under_a_memory_cap(tmp_path):
    cell = "a" * 60_000_000
    (tmp_path / "cell.csv").write_text(f"id,text\n1,{cell}\n")
    (tmp_path / "cell.json").write_text(f'[{{"text": "{cell}"}}]')
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"a" * 2**24) * 200)
    errors = python("-c", UNDER_A_CAP, *tmp_path.iterdir()).stderr.splitlines()
    assert len(errors) == 3 and all("limit" in line for line in errors)


def test_a_lone_carriage_return_stays_in_its_cell(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"id,text,label\n1,two\rlines,NO\n2,b,YES\n")
    assert read_corpus(tmp_path / "a.csv").texts == ["two\nlines", "b"]


@pytest.mark.parametrize("saved", ['t="str"><f>X</f><v></v>', 't="e"><f>X</f><v>#N/A</v>'])
def test_a_formula_that_finds_no_label_leaves_its_post_unlabelled(saved, tmp_path):
    book = openpyxl.Workbook()
    for row in [["text", "label"], ["=a", "YES"], ["b", "NO"], ["c", "=X"]]:
        book.active.append(row)
    book.save(tmp_path / "typed.xlsx")
    with zipfile.ZipFile(tmp_path / "typed.xlsx") as typed, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as computed:
        for name in typed.namelist():  # openpyxl cannot save a formula's result, as Excel does
            computed.writestr(name, re.sub('(?<=<c r="B4")>.*?(?=</c>)', f" {saved}", typed.read(name).decode()))
    corpus = read_corpus(tmp_path / "a.xlsx")
    assert (corpus.texts, corpus.labelled.tolist()) == (["=a", "b", "c"], [True, True, False])


def test_fields_that_are_spelt_alike_stay_apart_once_a_record_has_both():
    table = table_from_records("a.json", enumerate([{"q1_1": "a", "q11": "b"}, {"q11": "c"}]))
    assert table.columns == {"q1_1": ["a", None], "q11": ["b", "c"]}
