"""A table of scores for a paper. Its file can be pasted, read with \\input, or compiled by itself with pdflatex."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from string import Template

from tabulate import LATEX_ESCAPE_RULES

from ..metrics.scores import LOWER_IS_BETTER
from .terminal import printable

# The metrics that `compare` and `sweep` offer as --metric, with their columns' titles. ↓ marks `LOWER_IS_BETTER`.
METRIC_HEADERS = {
    "accuracy": "Accuracy",
    "f1_macro": "Macro-F1",
    "icm_hard_norm": "ICM-Hard",
    "icm_soft_norm": "ICM-Soft",
    "cross_entropy": "Cross entropy ↓",
    "js_distance": "JS distance ↓",
}

# pdflatex cannot print these symbols from UTF-8, so each becomes its command. Symbols and names are in the same order.
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATH = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ±≤≥↓", f"{_GREEK_NAMES} pm leq geq downarrow".split(), strict=True))
_ESCAPES = str.maketrans(
    LATEX_ESCAPE_RULES
    | {symbol: f"$\\{name}$" for symbol, name in _MATH.items()}
    # At the start of a row, a bracket or a star would be an argument of the line break before it.
    | {"[": "{[}", "*": "{*}", "|": r"\textbar{}"}
)
_LEGEND = "The best figures are bold, and ↓ marks where lower is better. ICM is normalised."
# A `string.Template`. Once a document has begun, \@nodocument is \relax, by which the file knows to skip its preamble.
_FILE = r"""% Paste the table* environment, or \input this file. Your paper needs \usepackage{booktabs,graphicx}.
% The lines before and after it act only when this file is compiled by itself.
\expandafter\ifx\csname @nodocument\endcsname\relax\else
  \documentclass{article}
  \usepackage[margin=2.5cm]{geometry}
  \usepackage[T1]{fontenc}
  \usepackage{booktabs,graphicx}
  \expandafter\def\csname UTFviii@undefined@err\endcsname#1{?} % for scripts that pdflatex lacks
  \def\finishresults{\end{document}}
  \begin{document}
\fi

\begin{table*}
\centering\small
\setlength{\tabcolsep}{4pt}
\providecommand{\resizebox}[3]{#3}
\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
\begin{tabular}{$columns}
\toprule
$rows
\bottomrule
\end{tabular}}
\caption{$caption}
\label{tab:results}
\end{table*}

\csname finishresults\endcsname
"""


def latex_text(text: str) -> str:
    """Escape a text so that it is printed as it is, on one line."""
    escaped = unicodedata.normalize("NFC", printable(text)).translate(_ESCAPES)
    return escaped.replace("--", "-{}-")  # the hyphens of a flag are no dash


def _column(header: str, cells: Sequence[str]) -> list[str]:
    """Escape a column's cells. Under a metric's key, also set the best mean in bold, and the deviations small.

    A score's cell is as `mean_and_std_text` writes it: `0.567 ± 0.012`, `0.567`, or empty, which becomes a dash.
    """
    texts = list(map(latex_text, cells))
    if header not in METRIC_HEADERS:
        return texts
    means = [cell.partition(" ")[0] for cell in cells if cell]
    choose = min if header in LOWER_IS_BETTER else max
    best = choose(means, key=float, default="no score")  # in an empty column, a text that no cell starts with
    marked = [re.sub(f"^{best}", r"\\textbf{\g<0>}", text) for text in texts]
    return [text.replace(r" $\pm$ ", r"\scriptsize$\pm$") or "--" for text in marked]


def latex_table(headers: Sequence[str], rows_by_task: Mapping[str, Sequence[Sequence[str]]], notes: list[str]) -> str:
    """Return the text of results.tex. All arguments are plain text, and are escaped here.

    Args:
        headers: The columns' titles. A key of `METRIC_HEADERS` marks a column of scores, such as `0.567 ± 0.012`.
        rows_by_task: Each task's rows, with a cell for each header. Each task has its own best scores.
        notes: The sentences of the caption. Empty ones are skipped.
    """
    titles = [latex_text(METRIC_HEADERS.get(header, header)) for header in headers]
    lines = [rf"Task & {' & '.join(titles)} \\"]
    for task, rows in rows_by_task.items():
        # Every row below starts with `&`, so the task's name becomes the first cell of its first row only.
        lines += [r"\midrule", latex_text(task) or "--"]
        columns = [_column(header, cells) for header, *cells in zip(headers, *rows, strict=True)]
        lines += [rf"& {' & '.join(row)} \\" for row in zip(*columns, strict=True)]
    caption = "\n".join(map(latex_text, filter(None, [*notes, _LEGEND])))
    return Template(_FILE).substitute(columns="l" * (1 + len(headers)), rows="\n".join(lines), caption=caption)
