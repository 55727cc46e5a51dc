"""Laws of the reader, on random tables."""

from collections import Counter
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from sixvotes import ReadOptions, SixvotesError, read_corpus
from sixvotes.data_prep.layouts.columns import header_names
from sixvotes.data_prep.layouts.planner import KnownTasks, make_plans
from sixvotes.data_prep.options import AmbiguousError
from sixvotes.data_prep.sources import read_sources

TITLES = st.sampled_from(["label", "labels", "votes", "sexist", "not_sexist", "class", "rater_1", "rater_2", "task1"])
VOCABULARIES = st.sampled_from(
    [
        ["0", "1", "0.5", "2", "skip", ""],
        ["YES", "NO", "YSE", "MAYBE", "YES|NO", "NO|NO", ""],
        ["fine", "rude", "rdue", "fine;rude", "rude;rude", "fine,rude", "fine_rude", ""],
        ["[0, 1]", "[1, 1]", "[]", "1/1/0", "0", "['a', 'b']", "[['a'], ['a', 'b']]"],
    ]
)
FLAGS = st.sampled_from([{}, {}, {"label_cells": "set"}, {"label_cells": "votes"}, {"label_separator": ","}])


@st.composite
def answers(draw):
    """Rows of answers under one or two titles."""
    titles = draw(st.lists(TITLES, min_size=1, max_size=2, unique=True))
    cells = st.sampled_from(draw(VOCABULARIES))
    return draw(st.lists(st.fixed_dictionaries(dict.fromkeys(titles, cells)), min_size=3, max_size=6))


def with_texts(rows):
    return [{"text": f"post {number}", **row} for number, row in enumerate(rows)]


def plan_of(rows, flags):
    """The plan, or the kind of the refusal."""
    options = ReadOptions(**flags)
    try:
        return make_plans(read_sources(with_texts(rows), options, header_names(options)), options, KnownTasks())
    except SixvotesError as error:
        return isinstance(error, AmbiguousError)


@settings(max_examples=300)
@given(answers(), FLAGS, st.integers(0, 5), st.sampled_from([1, 3, 150]))
def test_how_often_a_label_occurs_never_changes_the_plan(rows, flags, which, times):
    assert plan_of(rows + [rows[which % len(rows)]] * times, flags) == plan_of(rows, flags)


def named_votes(corpus):
    votes = corpus.votes
    return Counter(zip(map(corpus.texts.__getitem__, votes.item), votes.annotator, votes.label, strict=True))


SHEETS = st.dictionaries(st.integers(1, 6), st.sampled_from(["NO", "YES"]), min_size=1)


@given(st.lists(SHEETS, min_size=2, max_size=4), SHEETS, st.sampled_from(["luz", "gold", "final"]), st.booleans())
def test_adding_an_annotators_file_adds_exactly_their_votes(tmp_path_factory, sheets, added, name, has_texts):
    folder = tmp_path_factory.mktemp("annotators")
    (folder / "posts.csv").write_text("id,text\n" + "".join(f"{key},post {key}\n" for key in range(1, 7)))

    def saved(who, sheet):
        rows = [f"{key},{f'post {key}' if has_texts else ''},{label}" for key, label in sheet.items()]
        (folder / f"{who}.csv").write_text("\n".join([f"id,{'text' if has_texts else 'note'},label", *rows]))
        return folder / f"{who}.csv"

    files = [folder / "posts.csv", *(saved(f"person{number}", sheet) for number, sheet in enumerate(sheets))]
    before = read_corpus(files, annotator_column="files")
    after = read_corpus([*files, saved(name, added)], annotator_column="files")
    theirs = Counter((f"post {key}", name, label) for key, label in added.items())
    assert named_votes(after) == named_votes(before) + theirs and not after.votes.is_verdict.any()


def answers_in(cell):
    """At most: a label between any two marks, or an empty list."""
    return len("".join(" " if sign in "[]',;|/_" else sign for sign in cell).split()) or cell == "[]"


@settings(max_examples=300)
@given(answers(), FLAGS)
def test_the_votes_never_outnumber_the_answers(rows, flags):
    with suppress(SixvotesError):
        for gold in read_corpus(with_texts(rows), **flags).gold.values():
            assert all(gold.voters <= [sum(map(answers_in, row.values())) for row in rows])


ODD_TEXT = st.text(
    st.sampled_from("ab01¹½é\u0301 _.,;|=/[]{}'\":-%\n\u200b😀") | st.characters(codec="utf-8"), max_size=6
)


@settings(max_examples=400)
@given(
    st.lists(ODD_TEXT | TITLES, min_size=1, max_size=3, unique=True),
    st.lists(ODD_TEXT, min_size=1, max_size=3),
    st.data(),
)
def test_no_header_or_cell_gives_a_traceback(titles, cells, data):
    row = st.fixed_dictionaries(dict.fromkeys(titles, st.sampled_from([*cells, "0", "1"])))
    rows = with_texts(data.draw(st.lists(row, min_size=1, max_size=5)))
    counts = [f"{title}={title}" for title in titles]
    naming = st.sampled_from([{}, {"label_column": titles}, {"label_column": counts}, {"count_column": counts}])
    with suppress(SixvotesError):
        corpus = read_corpus(rows, **data.draw(naming), **data.draw(FLAGS))
        assert not corpus.question or corpus.question()
