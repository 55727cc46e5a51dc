"""Is one model better than another? Scores and paired differences with their intervals, and one verdict.

The verdict rests on one metric of one task, chosen before any score is seen. Every model is compared with the first,
and the intervals widen with the number of those comparisons, so that a false winner among them all has a chance of 5%.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from tabulate import tabulate

from ..files import markdown_text, spreadsheet_text
from ..metrics.resampling import RISK, Scorable, interval, paired_differences, resample
from ..metrics.scheme import Ints
from ..metrics.scores import LOWER_IS_BETTER, overall_scores
from .latex import METRIC_HEADERS, latex_table
from .scoring import RESAMPLES, constant_answers
from .terminal import bounds_text, printable, table

METRICS = tuple(METRIC_HEADERS)
BASELINE = "always the commonest label"
_FIGURES = ("mean", "std", "low", "high", "difference", "difference_low", "difference_high")


@dataclass(frozen=True)
class Row:
    """One model's figures on one task."""

    model: str
    task: str
    runs: int
    figures: Mapping[str, dict[str, float]]  # by metric, those of _FIGURES that it has
    compared_with: str = ""
    is_ensemble: bool = False  # of the model's seeds

    @property
    def title(self) -> str:
        return f"{self.model} (ensemble)" if self.is_ensemble else self.model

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
    task: str,
    models: Mapping[str, Sequence[Scorable]],
    groups: Ints,
    resamples: int = RESAMPLES,
    ensembles: Mapping[str, Sequence[Scorable]] = {},
) -> list[Row]:
    """Return a row for the baseline, for each model and for each ensemble.

    Args:
        task: The name of the task that the runs answer.
        models: Each model's runs, one for each seed. The first model is the one that the others are compared with.
        groups: [posts] Posts with the same number are resampled together.
        resamples: For the scores' intervals.
        ensembles: By model, the ensemble of its seeds. It is one draw, whose luck is unknown, so it gets no test.
    """
    reference = next(iter(models))
    _, gold, scheme = models[reference][0]
    constant = [(constant_answers(gold, "majority"), gold, scheme)]
    rows = [Row(BASELINE, task, 1, _figures(constant, groups, resamples))]
    for name, runs in models.items():
        row = Row(name, task, len(runs), _figures(runs, groups, resamples))
        if name != reference:
            tests = paired_differences(runs, models[reference], groups, RISK / (len(models) - 1))
            for metric in set(METRICS) & set(tests):
                row.figures[metric]["difference"] = tests[metric]["difference"]
                if bounds := tests[metric]["interval"]:
                    row.figures[metric]["difference_low"], row.figures[metric]["difference_high"] = bounds
            row = replace(row, compared_with=reference)
        rows.append(row)
        if ensemble := ensembles.get(name):
            rows.append(Row(name, task, len(ensemble), _figures(ensemble, groups, resamples), is_ensemble=True))
    return rows


@dataclass(frozen=True)
class Comparison:
    rows: Sequence[Row]
    task: str  # the task and the metric of the verdict
    metric: str
    notes_on_posts: Sequence[str] = ()

    def renamed(self, names: Mapping[str, str]) -> "Comparison":
        """Return the comparison with new names for the models that `names` lists."""
        rows = []
        for row in self.rows:
            model = names.get(row.model, row.model)
            rows.append(replace(row, model=model, compared_with=names.get(row.compared_with, row.compared_with)))
        return replace(self, rows=rows)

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

    def verdict(self, metric_name: str | None = None) -> str:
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
        return f"By {metric_name or self.metric} on {self.task}, {'; '.join(clauses)}." if clauses else ""

    def notes(self) -> list[str]:
        """Say what the figures cover, and what they do not."""
        notes = list(self.notes_on_posts)
        if any(row.runs > 1 for row in self.rows):
            notes.append(
                "± is the standard deviation between seeds. A score's interval covers the choice of posts, and a "
                "difference's also the spread between seeds."
            )
        if any(row.is_ensemble for row in self.rows):
            notes.append("An ensemble averages the predictions of the seeds, and has no part in the verdict.")
        _, *rows = (row for row in self.rows if row.task == self.task)  # the first is the baseline
        single = [row.model for row in rows if row.runs == 1 and not row.is_ensemble]
        if single and self._compared(self.task):
            notes.append(f"There is one run of {' and of '.join(single)}, so another seed could change the verdict.")
        return notes

    def _markdown_table(self) -> str:
        lines = []
        for row in self.rows:
            lines.append(
                [markdown_text(row.title), markdown_text(row.task), str(row.runs), *map(row.score_text, METRICS)]
            )
            lines.append(["95% interval", "", "", *map(row.interval_text, METRICS)])
            if row.compared_with:
                bounds = [row.interval_text(metric, "difference_") for metric in METRICS]
                lines.append([markdown_text(f"minus {row.compared_with}"), "", "", *map(row.difference_text, METRICS)])
                lines.append([self._interval_title(row.task), "", "", *bounds])
        return str(tabulate(lines, ["model", "task", "runs", *METRICS], "github", disable_numparse=True))

    def markdown(self) -> str:
        paragraphs = map(markdown_text, filter(None, [self.verdict(), *self.notes()]))
        return "\n\n".join([self._markdown_table(), *paragraphs]) + "\n"

    def latex(self) -> str:
        """Return a table with one line for each row, and the verdict and the notes as its caption."""
        rows_by_task = defaultdict(list)
        for row in self.rows:
            scores = map(row.score_text, METRICS)
            rows_by_task[row.task].append([row.title, str(row.runs), *scores, row.interval_text(self.metric)])
        metric_name = METRIC_HEADERS[self.metric].removesuffix(" ↓")
        headers = ["Model", "Runs", *METRICS, f"95% CI, {metric_name}"]
        posts, *notes = self.notes()
        return latex_table(headers, rows_by_task, [posts, self.verdict(metric_name), *notes])

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        figures = [f"{metric}_{part}" for metric in METRICS for part in _FIGURES]
        writer.writerow(["model", "task", "runs", *figures, "compared_with", "verdict", "verdict_metric", "notes"])
        notes = spreadsheet_text(" ".join(self.notes()))
        for row in self.rows:
            numbers = [row.figures[metric].get(part) for metric in METRICS for part in _FIGURES]
            verdict = [self.outcome(row), self.metric] if self.outcome(row) else ["", ""]
            model, task, reference = map(spreadsheet_text, (row.title, row.task, row.compared_with))
            writer.writerow([model, task, row.runs, *numbers, reference, *verdict, notes])
        return text.getvalue()

    def summary(self) -> str:
        """Return a table of the verdict's metric alone, narrow enough for a terminal, and the verdict."""
        rows = [row for row in self.rows if row.task == self.task]
        lines = [[row.title, row.runs, row.score_text(self.metric), row.interval_text(self.metric)] for row in rows]
        scores = table(lines, [self.task, "runs", self.metric, "95% interval"])
        return "\n\n".join([scores, *map(printable, filter(None, [self.verdict(), *self.notes()]))]) + "\n"
