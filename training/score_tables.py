"""The main scores as tables: a run's for the terminal, and a sweep's as Markdown, CSV and LaTeX."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from ..files import for_terminal, markdown_text, spreadsheet_text, write_text

METRICS = ("accuracy", "f1_macro", "icm_hard_norm", "icm_soft_norm", "cross_entropy")

Report = Mapping[str, Any]


def _table(rows: Sequence[Sequence[Any]], headers: Sequence[str]) -> str:
    return for_terminal(tabulate(rows, headers, floatfmt=".3f", missingval="-"))


def scores_text(report: Report) -> str:
    """Return the scores of each fold, if there are folds, and those on the validation items, if there are any."""
    parts = []
    if folds := report.get("cross_validation"):
        lines = {f"fold {fold['fold']}": fold["tasks"] for fold in folds["folds"]}
        lines |= {name: folds[name] for name in ("mean", "std", "pooled")}
        rows = [[task, name, *map(lines[name][task].get, METRICS)] for task in folds["pooled"] for name in lines]
        parts.append(f"Cross-validation:\n{_table(rows, ['task', '', *METRICS])}")
        if folds.get("note", "") not in report.get("note", ""):
            parts.append(folds["note"])
    if "tasks" in report and report["tasks"] != report.get("out_of_fold"):
        rows = [[task, *map(scores.get, METRICS)] for task, scores in report["tasks"].items()]
        parts.append(f"Validation:\n{_table(rows, ['task', *METRICS])}")
    if "posts" in report:
        parts.append(f"Scored on {report['posts']}.")
    if "note" in report:
        parts.append(report["note"])
    if "commit" in report:
        parts.append(f"Uploaded: {report['commit']}")
    return "".join(f"\n{part}\n" for part in parts)


def beside_teacher_text(comparison: Report) -> str:
    tasks, rows = list(comparison["student"]["f1_macro"]), []
    for role in ("teacher", "student"):
        figures = comparison[role]
        speed, size = round(figures["posts_a_second"]), round(figures["megabytes"])
        rows.append([role, speed, size, *map(figures["f1_macro"].get, tasks)])
    return _table(rows, ["", "posts a second, torch", "MB", *(f"macro-F1 {task}" for task in tasks)])


def _sweep_notes(notes: Mapping[tuple[str, ...], Iterable[str]]) -> list[str]:
    """Give each note once. One that holds only for some rows starts with their axes' values."""
    rows_by_note: dict[str, list[str]] = defaultdict(list)
    for values, row_notes in notes.items():
        for note in row_notes:
            rows_by_note[note].append(", ".join(values))
    return [note if len(rows) == len(notes) else f"{'; '.join(rows)}: {note}" for note, rows in rows_by_note.items()]


def write_sweep_tables(records: Sequence[dict[str, Any]], folder: Path) -> str:
    """Write the mean and standard deviation over the seeds, by task and the axes' values, with the runs' notes.

    Returns the table as Markdown.
    """
    import pandas as pd

    records = [record for record in records if "tasks" in record or "error" in record]
    runs: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    errors: dict[tuple[str, ...], list[str]] = defaultdict(list)
    notes: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)  # without repeats
    for record in records:
        values = tuple(record["values"].values())
        if "note" in record:
            notes[values][record["note"]] = None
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
        note = spreadsheet_text(" ".join(notes[names[:-1]]))
        texts = [spreadsheet_text(text) for text in (*names, failures[0] if failures else "")]
        exact.append([*texts[:-1], done, len(failures), *figures.unstack(), texts[-1], note])
        rounded = [" ± ".join(map("{:.3f}".format, figures[metric].dropna())) for metric in METRICS]
        shown.append([f"{done}, {len(failures)} failed" if failures else str(done), *rounded])
    titles = [*records[0]["values"], "task"]

    def table(style: str, escape: Callable[[str], str]) -> str:
        lines = [[*map(escape, names), *cells] for names, cells in zip(rows, shown, strict=True)]
        return str(tabulate(lines, [*map(escape, titles), "runs", *METRICS], style, disable_numparse=True)) + "\n"

    figure_titles = [f"{metric}_{part}" for metric in METRICS for part in ("mean", "std")]
    frame = pd.DataFrame(
        exact, columns=[*map(spreadsheet_text, titles), "runs", "failed", *figure_titles, "error", "notes"]
    )
    markdown = table("github", markdown_text)
    write_text(folder / "results.csv", frame.to_csv(index=False, lineterminator="\n"))
    paragraphs = _sweep_notes(notes)
    latex = table("latex_booktabs", str).replace("±", r"$\pm$")  # tabulate escapes the table's cells
    escapes = str.maketrans(LATEX_ESCAPE_RULES)
    write_text(folder / "results.tex", latex + "".join(f"\n{text.translate(escapes)}\n" for text in paragraphs))
    write_text(folder / "results.md", markdown + "".join(f"\n{markdown_text(text)}\n" for text in paragraphs))
    return markdown
