"""A sweep's scores, with their mean and standard deviation over seeds, as Markdown, CSV and LaTeX."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..files import markdown_text, spreadsheet_text, write_text

METRICS = ("accuracy", "f1_macro", "icm_hard_norm", "icm_soft_norm", "cross_entropy")


def write_tables(records: Sequence[dict[str, Any]], folder: Path) -> str:
    """Write a row for each task and each combination of the axes' values, and return the Markdown."""
    import pandas as pd

    records = [record for record in records if "tasks" in record or "error" in record]
    runs: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    errors: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for record in records:
        values = tuple(record["values"].values())
        errors[values] += [record["error"]] if "error" in record else []
        for task, scores in record.get("tasks", {}).items():
            runs[*values, task].append(scores)
    tasks = list(dict.fromkeys(names[-1] for names in runs))
    rows = [(*values, task) for task in tasks for values in errors if (*values, task) in runs]
    scored = {names[:-1] for names in rows}
    rows += [(*values, "") for values in errors if values not in scored]

    exact, shown = [], []
    for names in rows:
        figures = pd.DataFrame(runs[names], columns=METRICS, dtype=float).agg(["mean", "std"])
        done, failures = len(runs[names]), errors[names[:-1]]
        texts = [spreadsheet_text(text) for text in (*names, failures[0] if failures else "")]
        exact.append([*texts[:-1], done, len(failures), *figures.unstack(), texts[-1]])
        rounded = [" ± ".join(map("{:.3f}".format, figures[metric].dropna())) for metric in METRICS]
        shown.append([f"{done}, {len(failures)} failed" if failures else str(done), *rounded])
    titles = [*records[0]["values"], "task"]

    def table(style: str, escape: Callable[[str], str]) -> str:
        lines = [[*map(escape, names), *cells] for names, cells in zip(rows, shown, strict=True)]
        return str(tabulate(lines, [*map(escape, titles), "runs", *METRICS], style, disable_numparse=True)) + "\n"

    figure_titles = [f"{metric}_{part}" for metric in METRICS for part in ("mean", "std")]
    frame = pd.DataFrame(exact, columns=[*map(spreadsheet_text, titles), "runs", "failed", *figure_titles, "error"])
    markdown = table("github", markdown_text)
    write_text(folder / "results.csv", frame.to_csv(index=False, lineterminator="\n"))
    write_text(folder / "results.tex", table("latex_booktabs", str).replace("±", r"$\pm$"))  # tabulate escapes LaTeX
    write_text(folder / "results.md", markdown)
    return markdown
