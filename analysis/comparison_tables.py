"""A `Comparison` as Markdown, CSV and LaTeX, and as text for a terminal."""

from collections import defaultdict

from .comparison import BASELINE, METRICS, Comparison
from .latex import METRIC_HEADERS, latex_table
from .result_files import csv_table, markdown_table
from .terminal import printable, table

# The columns of each metric, in the order in which `as_csv` writes their cells.
_CSV_FIGURES = ("mean", "std", "low", "high", "difference", "difference_low", "difference_high")
_NO_BOUNDS = (None, None)


def _paragraphs(comparison: Comparison) -> list[str]:
    """Return the verdict, if there is one, and the notes."""
    return list(filter(None, [comparison.verdict(), *comparison.notes()]))


def as_markdown(comparison: Comparison) -> str:
    """Give each model a line of scores and a line of differences, with their intervals under them."""
    lines = [["model", "task", "runs", *METRICS]]
    for row in comparison.rows:
        columns = row.figures.values()
        lines.append([row.title, row.task, str(row.runs), *(figures.score_text for figures in columns)])
        lines.append(["95% interval", "", "", *(figures.interval_text for figures in columns)])
        if row.compared_with:
            lines.append([f"minus {row.compared_with}", "", "", *(figures.difference_text for figures in columns)])
            bounds = [figures.difference_interval_text for figures in columns]
            lines.append([comparison.interval_title(row.task), "", "", *bounds])
    return markdown_table(lines, _paragraphs(comparison))


def as_csv(comparison: Comparison) -> str:
    """Give each model one line, with every figure unrounded."""
    header = ["model", "task", "runs"]
    for metric in METRICS:
        header += [f"{metric}_{part}" for part in _CSV_FIGURES]
    header += ["compared_with", "verdict", "verdict_metric", "notes"]
    notes = " ".join(comparison.notes())
    lines = []
    for row in comparison.rows:
        line: list[str | float | None] = [row.title, row.task, row.runs]
        for figures in row.figures.values():
            line += [figures.mean, figures.std, *(figures.interval or _NO_BOUNDS)]
            line += [figures.difference, *(figures.difference_interval or _NO_BOUNDS)]
        outcome = comparison.outcome(row)
        lines.append([*line, row.compared_with, outcome, comparison.metric if outcome else "", notes])
    return csv_table([header, *lines])


def as_latex(comparison: Comparison) -> str:
    """Give each model one line of scores. The verdict and the notes are the caption."""
    rows_by_task = defaultdict(list)
    for row in comparison.rows:
        title = "Majority class" if row.title == BASELINE else row.title
        scores = [figures.score_text for figures in row.figures.values()]
        rows_by_task[row.task].append([title, str(row.runs), *scores, row.figures[comparison.metric].interval_text])
    metric_name = METRIC_HEADERS[comparison.metric].removesuffix(" ↓")
    headers = ["Model", "Runs", *METRICS, f"95% CI, {metric_name}"]
    scored_on, *notes = comparison.notes()
    return latex_table(headers, rows_by_task, [scored_on, comparison.verdict(metric_name), *notes])


def as_text(comparison: Comparison) -> str:
    """Show only the verdict's task and metric, which is narrow enough for a terminal."""
    lines = []
    for row in comparison.rows:
        if row.task == comparison.task:
            figures = row.figures[comparison.metric]
            lines.append([row.title, row.runs, figures.score_text, figures.interval_text])
    scores = table(lines, [comparison.task, "runs", comparison.metric, "95% interval"])
    return "\n\n".join([scores, *map(printable, _paragraphs(comparison))]) + "\n"
