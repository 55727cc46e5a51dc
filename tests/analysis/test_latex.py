import shutil
import subprocess

import pytest

from sixvotes.analysis.latex import latex_table
from sixvotes.analysis.seed_studies import row_titles, short_names

AWKWARD = ["[1] a_b & 50% #1 $x^2$", r"*\input{absent} ~ <|>", "--seed\n\n$rows", "\u03b1=0.5 «ñ» ą 你好 🙂 e\u0301"]
PAPER = r"""\documentclass[twocolumn]{article} \usepackage{booktabs}
\begin{document} \input{part} More text.\label{after} \end{document}"""


def test_the_best_of_each_task_and_metric_is_bold_and_so_is_a_tie():
    rows = {
        "one": [["0.900", "0.700 ± 0.700", "10.300"], ["b", "0.700", "2.200"], ["c", "0.500", ""]],
        "two": [["d", "0.100", ""]],
    }
    text = latex_table(["Model", "f1_macro", "cross_entropy"], rows, [])
    assert r"Task & Model & Macro-F1 & Cross entropy $\downarrow$ \\" in text
    assert r"& 0.900 & \textbf{0.700}\scriptsize$\pm$0.700 & 10.300 \\" in text
    assert r"b & \textbf{0.700} & \textbf{2.200} \\" in text
    assert r"c & 0.500 & -- \\" in text and r"d & \textbf{0.100} & -- \\" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles_by_itself_and_inside_a_paper_whatever_the_names(tmp_path):
    def table(names):
        return latex_table(["a_b", "js_distance"], {name: [[name, "0.500 ± 0.100"]] for name in names}, names)

    files = {"alone": table(AWKWARD), "part": table(AWKWARD[:3]), "paper": PAPER}
    for name, text in files.items():
        (tmp_path / f"{name}.tex").write_text(text, encoding="utf-8")
    for name in ("alone", "paper"):
        done = subprocess.run(["pdflatex", "-interaction=nonstopmode", name], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert "after" in (tmp_path / "paper.aux").read_text(errors="replace")  # the paper goes on after the table


def test_short_names_still_tell_the_models_apart():
    assert short_names(["/home/ana/runs/words/", "detector", "."]) == ["words", "detector", "."]
    assert short_names(["runs/a/model", "runs/b/model"]) == ["a/model", "b/model"]
    assert row_titles(["seed-1", "words", "seed-2", "1", "2"], "abacc") == {"a": "seed-*", "b": "words", "c": "1, 2"}
