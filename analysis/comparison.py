"""Is one model better than another? Scores and paired differences with their intervals, and one verdict.

A **model** here is a recipe, and its **runs** are the answers of its seeds, all to the same posts. The **verdict**
rests on one metric of one task, chosen before any score is seen. Every model is compared with the first. The intervals
of the differences widen with the number of those comparisons (Bonferroni's correction), so that a false winner among
them all has a chance of at most 5%.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..metrics.resampling import RESAMPLES, RISK, Scorable, interval, mean_and_std, paired_differences, resample
from ..metrics.scheme import Ints
from ..metrics.scores import LOWER_IS_BETTER, constant_answers, overall_scores
from .latex import METRIC_HEADERS
from .result_files import mean_and_std_text
from .terminal import bounds_text

METRICS = tuple(METRIC_HEADERS)
BASELINE = "always the commonest label"
NO_WINNER = "not to be told apart"


@dataclass
class Figures:
    """One model's result by one metric. What is undefined or does not apply is None."""

    mean: float | None = None  # over the runs
    std: float | None = None  # between the runs
    interval: Sequence[float] | None = None  # how far the mean could move on other posts
    difference: float | None = None  # from the first model
    difference_interval: Sequence[float] | None = None

    @property
    def score_text(self) -> str:
        return mean_and_std_text(self.mean, self.std)

    @property
    def interval_text(self) -> str:
        return bounds_text(self.interval) or ""

    @property
    def difference_text(self) -> str:
        return "" if self.difference is None else f"{self.difference:+.3f}"

    @property
    def difference_interval_text(self) -> str:
        return bounds_text(self.difference_interval, "+.3f") or ""


@dataclass(frozen=True)
class Row:
    """One model's results on one task."""

    model: str
    task: str
    runs: int
    figures: Mapping[str, Figures]  # for each of METRICS, in that order
    compared_with: str = ""  # the task's first model; empty for that model itself, the baseline and an ensemble
    is_ensemble: bool = False  # the row scores the averaged predictions of the model's seeds

    @property
    def title(self) -> str:
        return f"{self.model} (ensemble)" if self.is_ensemble else self.model


def _summarise(runs: Sequence[Scorable], groups: Ints, resamples: int) -> dict[str, Figures]:
    """Return each metric's mean, standard deviation and interval. A metric that any run lacks has only None."""
    scores = [overall_scores(*run) for run in runs]
    # The fixed `seed` gives every run the same resamples, so their scores can be averaged sample by sample.
    samples = [resample(*run, resamples, seed=0, groups=groups) for run in runs]
    by_metric = {metric: Figures() for metric in METRICS}
    for metric, figures in by_metric.items():
        if any(run_scores.get(metric) is None for run_scores in scores):
            continue
        figures.mean, figures.std = mean_and_std(run_scores[metric] for run_scores in scores)
        if resamples:
            figures.interval = interval(np.mean([run_samples[metric] for run_samples in samples], axis=0))
    return by_metric


def task_rows(
    task: str,
    models: Mapping[str, Sequence[Scorable]],
    groups: Ints,
    resamples: int = RESAMPLES,
    ensembles: Mapping[str, Sequence[Scorable]] = {},
) -> list[Row]:
    """Return the baseline's row first, and then each model's row, followed by that of its ensemble if it has one.

    Args:
        task: The name of the task that the runs answer.
        models: Each model's runs, one for each seed. The first model is the one that the others are compared with.
        groups: [posts] Posts with the same number are resampled together.
        resamples: The number of bootstrap samples for the scores' intervals. With 0, only differences have intervals.
        ensembles: By model, the answers of its seeds' ensemble. An ensemble is not compared with the first model,
            since nothing shows how much it would vary with other seeds.
    """

    def row_of(name: str, runs: Sequence[Scorable]) -> Row:
        return Row(name, task, len(runs), _summarise(runs, groups, resamples))

    reference = next(iter(models))
    _, gold, scheme = models[reference][0]
    rows = [row_of(BASELINE, [(constant_answers(gold, "majority"), gold, scheme)])]
    for name, runs in models.items():
        row = row_of(name, runs)
        if name != reference:
            row = replace(row, compared_with=reference)
            tests = paired_differences(runs, models[reference], groups, RISK / (len(models) - 1))
            for metric in tests.keys() & METRICS:
                row.figures[metric].difference = tests[metric]["difference"]
                row.figures[metric].difference_interval = tests[metric]["interval"]
        rows.append(row)
        if name in ensembles:
            rows.append(replace(row_of(name, ensembles[name]), is_ensemble=True))
    return rows


@dataclass(frozen=True)
class Comparison:
    """The rows of all tasks, and what follows from them. `comparison_tables.py` writes it out."""

    rows: Sequence[Row]  # each task's `task_rows`
    task: str  # the task and the metric of the verdict
    metric: str
    notes_on_posts: Sequence[str] = ()  # The first must say which posts were scored. It opens the caption in LaTeX.

    def renamed(self, names: Mapping[str, str]) -> "Comparison":
        """Return the comparison with new names for the models that `names` lists."""
        rows = []
        for row in self.rows:
            model = names.get(row.model, row.model)
            rows.append(replace(row, model=model, compared_with=names.get(row.compared_with, row.compared_with)))
        return replace(self, rows=rows)

    def _compared(self, task: str) -> list[Row]:
        """Return the task's rows that have differences from the first model."""
        return [row for row in self.rows if row.task == task and row.compared_with]

    def interval_title(self, task: str) -> str:
        """Name the level of a task's differences, such as `97.5% interval` for two comparisons."""
        return f"{100 * (1 - RISK / len(self._compared(task))):.4g}% interval"

    def outcome(self, row: Row) -> str:
        """Return `better`, `worse` or NO_WINNER for a row that the verdict is about, and "" for any other."""
        if row not in self._compared(self.task):
            return ""
        low, high = row.figures[self.metric].difference_interval or (0, 0)  # too few posts give no interval
        if low <= 0 <= high:
            return NO_WINNER
        is_better = high < 0 if self.metric in LOWER_IS_BETTER else low > 0
        return "better" if is_better else "worse"

    def verdict(self, metric_name: str | None = None) -> str:
        """Return one sentence, or "" if there is only one model. `metric_name` replaces the metric's key in it."""
        clauses = []
        for row in self._compared(self.task):
            outcome = self.outcome(row)
            relation = f"from {row.compared_with} on this data" if outcome == NO_WINNER else f"than {row.compared_with}"
            figures = row.figures[self.metric]
            evidence = "too few posts for an interval"
            if bounds := figures.difference_interval_text:
                evidence = f"{figures.difference_text}, {self.interval_title(self.task)} {bounds}"
            clauses.append(f"{row.model} is {outcome} {relation} ({evidence})")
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
        _baseline, *rows = (row for row in self.rows if row.task == self.task)
        single = [row.model for row in rows if row.runs == 1 and not row.is_ensemble]
        if single and self._compared(self.task):
            notes.append(f"There is one run of {' and of '.join(single)}, so another seed could change the verdict.")
        return notes
