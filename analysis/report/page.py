"""Write a report's page, its figures as JSON, and its plots."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ...files import replacing, write_json, write_text
from ...publishing.card import METRIC_TITLES
from ..annotators import annotator_table
from ..audit.rates import NOTE, audit_tables
from ..pages import render
from .plots import task_plots, training_plots

PAGE, FIGURES, PLOTS = "report.html", "report.json", "plots"
_PLOT_KINDS = ("confusion", "calibration", "votes", "precision", "review", "loss", "scores")


def write_report(report: Mapping[str, Any], log: Sequence[Mapping[str, Any]], folder: Path) -> Path:
    per_task = {name: list(task_plots(name, findings)) for name, findings in report["tasks"].items()}
    curves = list(training_plots(log))
    page = render(
        PAGE,
        title=f"Report on {report['model']}",
        report=report,
        metrics=METRIC_TITLES,
        task_plots=per_task,
        training_plots=curves,
        annotator_tables={name: annotator_table(described) for name, described in report["annotators"].items()},
        audit_note=NOTE,
        audit_tables=list(audit_tables(report["audit"])) if report["audit"] else [],
    )
    if (folder / PAGE).exists():
        for kind in _PLOT_KINDS:
            for earlier in (folder / PLOTS).glob(f"*-{kind}.p[nd][gf]"):
                earlier.unlink()
    for plot in chain(*per_task.values(), curves):
        for suffix, content in plot.files.items():
            with replacing(folder / PLOTS / f"{plot.name}.{suffix}") as scratch:
                scratch.write_bytes(content)
    write_json(folder / FIGURES, report)
    write_text(folder / PAGE, page)
    return folder / PAGE
