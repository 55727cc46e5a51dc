"""The report's plots, each as a PNG for the page and a PDF for a paper."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import import_extra

MAX_CLASSES = 30  # a larger matrix cannot be read
BLUE, RED = "#23569b", "#c8452f"
# Labels are users' text, in which a dollar sign starts no formula. Publishers ask for TrueType fonts.
_STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass
class Plot:
    name: str
    caption: str
    files: dict[str, bytes]  # by suffix

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.files['png']).decode()}"


def _plot(name: str, caption: str, draw: Callable[[Any], None], scale: float = 1) -> Plot:
    files = {}
    # A script that the font lacks gives a warning per letter.
    with import_extra("matplotlib", "analysis").rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = import_extra("matplotlib.figure", "analysis").Figure((3.6 * scale, 3.2 * scale), layout="constrained")
        draw(figure.subplots())
        for suffix in ("png", "pdf"):
            figure.savefig(content := io.BytesIO(), format=suffix, dpi=180)
            files[suffix] = content.getvalue()
    return Plot(name, caption, files)


def _shortened(labels: Sequence[str]) -> list[str]:
    return [label if len(label) <= 16 else f"{label[:15]}…" for label in labels]


def _matrix(name: str, caption: str, matrix: Mapping[str, Any], across: str, down: str) -> Plot:
    counts = np.array(matrix["counts"], dtype=float)
    shade = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    rows, columns = _shortened(matrix["rows"]), _shortened(matrix["columns"])

    def draw(axes: Any) -> None:
        axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        slanted = {"rotation": 40, "ha": "right"} if max(map(len, columns)) > 4 else {}
        axes.set_xticks(range(len(columns)), columns, **slanted)
        axes.set_yticks(range(len(rows)), rows)
        axes.set(xlabel=across, ylabel=down)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shade[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:.0f}", ha="center", va="center", color=colour)

    return _plot(name, caption, draw, scale=max(1, len(rows) / 7))


def task_plots(task: str, findings: Mapping[str, Any]) -> Iterator[Plot]:
    if len(findings["confusion"]["rows"]) <= MAX_CLASSES:
        caption = "Confusion matrix: posts with a hard gold, shaded by their share of the row."
        yield _matrix(f"{task}-confusion", caption, findings["confusion"], "Answer", "Gold")

    def draw(axes: Any) -> None:
        scores = [point["score"] for point in findings["calibration"]]
        shares = [point["share"] for point in findings["calibration"]]
        counts = [point["count"] for point in findings["calibration"]]
        axes.plot([0, 1], [0, 1], color="#aab2c0", linestyle="--")
        axes.plot(scores, shares, color=BLUE)
        axes.scatter(scores, shares, s=10 + 110 * np.sqrt(np.array(counts) / max(counts, default=1)), color=BLUE)
        axes.set(xlabel="Predicted share", ylabel="Real share of the votes")

    yield _plot(f"{task}-calibration", "Calibration: on the diagonal, scores match votes. Larger dots hold more.", draw)
    if findings["votes"] and len(findings["votes"]["rows"]) <= MAX_CLASSES:
        caption = "Predicted against real votes: the expected number of posts in each cell."
        yield _matrix(f"{task}-votes", caption, findings["votes"], "Predicted YES votes", "Real YES votes")
    yield from _decision_plots(task, findings["precision_recall"], findings["review_curve"])


def _decision_plots(task: str, flags: Any, reviews: Sequence[Mapping[str, float]]) -> Iterator[Plot]:
    def draw_flags(axes: Any) -> None:
        axes.plot(*([point[key] for point in flags["curve"]] for key in ("recall", "precision")), color=BLUE)
        if flags["answers"]:
            axes.scatter(flags["answers"]["recall"], flags["answers"]["precision"], color=RED, zorder=3)
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))

    def draw_reviews(axes: Any) -> None:
        axes.plot([0, 1], [1, 0], color="#aab2c0", linestyle="--")
        axes.plot(*([point[key] for point in reviews] for key in ("sent", "errors_left")), color=BLUE)
        axes.set(xlabel="Share of the posts reviewed", ylabel="Share of the errors left")

    if flags:
        caption = "Precision against recall, for flagging a post at all. The dot is the model's own threshold."
        yield _plot(f"{task}-precision", caption, draw_flags)
    if reviews:
        caption = "Review curve: people settle the most doubtful posts first. The diagonal is a random order."
        yield _plot(f"{task}-review", caption, draw_reviews)


def training_plots(log: Sequence[Mapping[str, Any]]) -> Iterator[Plot]:
    curves = {
        ("training-loss", "The loss during training.", "Loss"): {"loss": "training", "eval_loss": "validation"},
        ("training-scores", "Validation scores, as means over the tasks.", "Score"): {
            "eval_f1_macro": "macro-F1",
            "eval_icm_norm": "ICM, normalised",
        },
    }
    for (name, caption, unit), titles in curves.items():
        lines = {}
        for key, title in titles.items():
            if points := [(entry["epoch"], entry[key]) for entry in log if entry.get(key) is not None]:
                lines[title] = points

        def draw(axes: Any, lines: dict[str, Any] = lines, unit: str = unit) -> None:
            for (title, points), colour in zip(lines.items(), (BLUE, RED), strict=False):
                axes.plot(*zip(*points, strict=True), marker=".", color=colour, label=title)
            axes.set(xlabel="Epoch", ylabel=unit)
            axes.legend(frameon=False)

        if lines:
            yield _plot(name, caption, draw)
