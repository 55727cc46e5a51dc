"""Is one model better than another? Scores and paired differences with their intervals, and one verdict.

The verdict rests on one metric of one task, chosen before any score is seen. Every model is compared with the first,
and the intervals widen with the number of those comparisons, so that a false winner among them all has a chance of 5%.
"""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from tabulate import LATEX_ESCAPE_RULES, tabulate

from ..files import markdown_text, spreadsheet_text
from ..metrics.resampling import RISK, Scorable, interval, paired_differences, resample
from ..metrics.scheme import Ints
from ..metrics.scores import LOWER_IS_BETTER, overall_scores
from .scoring import RESAMPLES, constant_answers
from .terminal import bounds_text, printable, table

METRICS = ("accuracy", "f1_macro", "icm_hard_norm", "icm_soft_norm", "cross_entropy")
BASELINE = "always the commonest label"
_FIGURES = ("mean", "std", "low", "high", "difference", "difference_low", "difference_high")


@dataclass(frozen=True)
class Row:
    """One model's figures on one task."""

    model: str
    task: str
    runs: int
    figures: Mapping[str, Mapping[str, float]]  # by metric, those of _FIGURES that it has
    compared_with: str = ""

    def score_text(self, metric: str) -> str:
        figures = self.figures[metric]
        return " ± ".join(f"{figures[part]:.3f}" for part in ("mean", "std") if part in figures)

    def difference_text(self, metric: str) -> str:
        figures = self.figures[metric]
        return f"{figures['difference']:+.3f}" if "difference" in figures else ""

    def interval_text(self, metric: str, prefix: str = "") -> str:
        bounds = [self.figures[metric][prefix + end] for end in ("low", "high") if prefix + end in self.figures[metric]]
        return bounds_text(bounds, "+.3f" if prefix else ".3f") or ""


def _figures(runs: Sequence[Scorable], groups: Ints, resamples: int) -> dict[str, dict[str, float]]:
    """Return the runs' mean and standard deviation by metric, and how far that mean could move on other posts."""
    scores = [overall_scores(*run) for run in runs]
    samples = [resample([answers], gold, scheme, resamples, 0, groups)[0] for answers, gold, scheme in runs]
    figures: dict[str, dict[str, float]] = {metric: {} for metric in METRICS}
    for metric, found in figures.items():
        values = [run_scores.get(metric) for run_scores in scores]
        if None in values:
            continue
        found["mean"] = float(np.array(values).mean())
        if len(runs) > 1:
            found["std"] = float(np.array(values).std(ddof=1))
        if resamples:
            found["low"], found["high"] = interval(np.mean([drawn[metric] for drawn in samples], axis=0))
    return figures


def task_rows(
    task: str, models: Mapping[str, Sequence[Scorable]], groups: Ints, resamples: int = RESAMPLES
) -> list[Row]:
    """Return a row for the baseline and for each model. `models` has each model's runs, one per seed."""
    reference, *others = models
    _, gold, scheme = models[reference][0]
    constant = [(constant_answers(gold, "majority"), gold, scheme)]
    rows = [
        Row(BASELINE, task, 1, _figures(constant, groups, resamples)),
        Row(reference, task, len(models[reference]), _figures(models[reference], groups, resamples)),
    ]
    for name in others:
        figures = _figures(models[name], groups, resamples)
        tests = paired_differences(models[name], models[reference], groups, RISK / len(others))
        for metric in set(METRICS) & set(tests):
            figures[metric]["difference"] = tests[metric]["difference"]
            if bounds := tests[metric]["interval"]:
                figures[metric]["difference_low"], figures[metric]["difference_high"] = bounds
        rows.append(Row(name, task, len(models[name]), figures, reference))
    return rows


@dataclass(frozen=True)
class Comparison:
    rows: Sequence[Row]
    task: str  # the task and the metric of the verdict
    metric: str
    notes_on_posts: Sequence[str] = ()

    def _compared(self, task: str) -> list[Row]:
        return [row for row in self.rows if row.task == task and row.compared_with]

    def _interval_title(self, task: str) -> str:
        return f"{100 * (1 - RISK / max(len(self._compared(task)), 1)):.4g}% interval"

    def outcome(self, row: Row) -> str:
        """Return `better`, `worse` or `not to be told apart` for a row that the verdict is about."""
        if row not in self._compared(self.task):
            return ""
        figures = row.figures[self.metric]
        if figures.get("difference_low", 0) <= 0 <= figures.get("difference_high", 0):
            return "not to be told apart"
        return "better" if (figures["difference"] > 0) != (self.metric in LOWER_IS_BETTER) else "worse"

    def verdict(self) -> str:
        """Return one sentence, or nothing if there is only one model."""
        clauses = []
        for row in self._compared(self.task):
            if (outcome := self.outcome(row)) in ("better", "worse"):
                relation = f"{outcome} than {row.compared_with}"
            else:
                relation = f"{outcome} from {row.compared_with} on this data"
            bounds = row.interval_text(self.metric, "difference_")
            evidence = f"{row.difference_text(self.metric)}, {self._interval_title(self.task)} {bounds}"
            clauses.append(f"{row.model} is {relation} ({evidence if bounds else 'too few posts for an interval'})")
        return f"By {self.metric} on {self.task}, {'; '.join(clauses)}." if clauses else ""

    def notes(self) -> list[str]:
        """Say what the figures cover, and what they do not."""
        notes = list(self.notes_on_posts)
        if any(row.runs > 1 for row in self.rows):
            notes.append(
                "± is the standard deviation between seeds. A score's interval covers the choice of posts, and a "
                "difference's also the spread between seeds."
            )
        single = [row.model for row in self.rows if row.task == self.task and row.runs == 1 and row.model != BASELINE]
        if single and self._compared(self.task):
            notes.append(f"There is one run of {' and of '.join(single)}, so another seed could change the verdict.")
        return notes

    def _paper_table(self, style: str, escape: Callable[[str], str]) -> str:
        lines = []
        for row in self.rows:
            lines.append([escape(row.model), escape(row.task), str(row.runs), *map(row.score_text, METRICS)])
            lines.append(["95% interval", "", "", *map(row.interval_text, METRICS)])
            if row.compared_with:
                bounds = [row.interval_text(metric, "difference_") for metric in METRICS]
                lines.append([escape(f"minus {row.compared_with}"), "", "", *map(row.difference_text, METRICS)])
                lines.append([self._interval_title(row.task), "", "", *bounds])
        return str(tabulate(lines, ["model", "task", "runs", *METRICS], style, disable_numparse=True))

    def markdown(self) -> str:
        paragraphs = map(markdown_text, filter(None, [self.verdict(), *self.notes()]))
        return "\n\n".join([self._paper_table("github", markdown_text), *paragraphs]) + "\n"

    def latex(self) -> str:
        escapes = str.maketrans(LATEX_ESCAPE_RULES)  # tabulate applies them to the table
        paragraphs = [printable(text).translate(escapes) for text in (self.verdict(), *self.notes()) if text]
        return "\n\n".join([self._paper_table("latex_booktabs", printable), *paragraphs]).replace("±", r"$\pm$") + "\n"

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        figures = [f"{metric}_{part}" for metric in METRICS for part in _FIGURES]
        writer.writerow(["model", "task", "runs", *figures, "compared_with", "verdict", "verdict_metric", "notes"])
        notes = spreadsheet_text(" ".join(self.notes()))
        for row in self.rows:
            numbers = [row.figures[metric].get(part) for metric in METRICS for part in _FIGURES]
            verdict = [self.outcome(row), self.metric] if self.outcome(row) else ["", ""]
            model, task, reference = map(spreadsheet_text, (row.model, row.task, row.compared_with))
            writer.writerow([model, task, row.runs, *numbers, reference, *verdict, notes])
        return text.getvalue()

    def summary(self) -> str:
        """Return a table of the verdict's metric alone, narrow enough for a terminal, and the verdict."""
        rows = [row for row in self.rows if row.task == self.task]
        lines = [[row.model, row.runs, row.score_text(self.metric), row.interval_text(self.metric)] for row in rows]
        scores = table(lines, [self.task, "runs", self.metric, "95% interval"])
        return "\n\n".join([scores, *map(printable, filter(None, [self.verdict(), *self.notes()]))]) + "\n"
