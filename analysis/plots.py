"""The report's plots, each as a PNG for the page and a PDF for a paper.

`findings` is one task's entry in the report. `diagnostics.py` describes the curves and matrices in it. The figures are
made without pyplot, so they need no display and leave matplotlib's global state as it was.
"""

import base64
import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..metrics.scheme import Floats
from .diagnostics import Matrix

# Every plot's name must end in a hyphen and one of these. By that, a new report finds an earlier one's plots to delete.
PLOT_KINDS = ("confusion", "calibration", "votes", "precision", "review", "loss", "scores")
MAX_CLASSES = 30  # a larger matrix cannot be read
BLUE = "#23569b"
RED = "#c8452f"
GREY = "#aab2c0"
# A decorator for each function that draws. Labels are users' text, in which a dollar sign must start no formula.
# Font type 42 is TrueType, which publishers ask for.
_styled = matplotlib.rc_context(
    {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)


@dataclass
class Plot:
    """A finished plot, in memory."""

    name: str  # of its files, without the suffix
    caption: str  # empty for a plot that the page does not show
    files: dict[str, bytes]  # the content of the `png` and the `pdf`

    @property
    def source(self) -> str:
        """Return the PNG as an address that a page can embed."""
        return f"data:image/png;base64,{base64.b64encode(self.files['png']).decode()}"


def _axes(xlabel: str, ylabel: str, inches: tuple[float, float] = (3.6, 3.2)) -> Axes:
    return Figure(inches, layout="constrained").add_subplot(xlabel=xlabel, ylabel=ylabel)


def _saved(axes: Axes, name: str, caption: str = "") -> Plot:
    """Render the figure that holds these axes. Nothing is written to disk."""
    assert isinstance(axes.figure, Figure)
    files = {}
    for suffix in ("png", "pdf"):
        content = io.BytesIO()
        axes.figure.savefig(content, format=suffix, dpi=180)
        files[suffix] = content.getvalue()
    return Plot(name, caption, files)


def _tick_labels(labels: Sequence[str]) -> list[str]:
    """Wrap each label. One in a script that the font lacks would be empty boxes, so it goes by its number."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    code_points = font.get_charmap()
    ticks = []
    for number, label in enumerate(labels, 1):
        is_drawable = all(ord(character) in code_points for character in label)
        ticks.append(textwrap.fill(label, 30) if is_drawable else f"class {number}")
    return ticks


def shades(matrix: Matrix) -> Floats:
    """Return how dark each cell of a matrix is, from 0 to 1: its share of its row.

    A multi-label task's last column counts the posts that rightly lack a label. They are most posts, and stay white.
    """
    counts = np.array(matrix["counts"], dtype=float)
    is_multi_label = matrix["rows"] != matrix["columns"]
    if is_multi_label:
        counts[:, -1] = 0
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9))


@_styled
def matrix_plots(task: str, findings: Mapping[str, Any]) -> list[Plot]:
    """Draw the matrices for a paper. The page has them as tables, which a browser shows in any script and size."""
    plots = []
    for kind, across, down in (("confusion", "Answer", "Gold"), ("votes", "Predicted YES votes", "Real YES votes")):
        matrix = findings[kind]
        if not matrix or len(matrix["rows"]) > MAX_CLASSES:
            continue
        rows = _tick_labels(matrix["rows"])
        columns = _tick_labels(matrix["columns"])
        shade = shades(matrix)
        longest = min(max(map(len, rows + columns)), 30)
        side = max(3.2, 0.8 + 0.07 * longest + 0.45 * len(rows))  # in inches
        axes = _axes(across, down, (side + 0.4, side))
        axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(columns)), columns, rotation=90 if longest > 4 else 0)
        axes.set_yticks(range(len(rows)), rows)
        for (row, column), count in np.ndenumerate(matrix["counts"]):
            colour = "white" if shade[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:.0f}", ha="center", va="center", color=colour)
        plots.append(_saved(axes, f"{task}-{kind}"))
    return plots


def _columns(points: Sequence[Mapping[str, float]], *keys: str) -> Iterator[list[float]]:
    """Yield, for each key, the list of its values in all the points."""
    for key in keys:
        yield [point[key] for point in points]


@_styled
def task_plots(task: str, findings: Mapping[str, Any]) -> list[Plot]:
    """Draw the calibration, precision against recall, and the review curve, from a task's entry in the report."""
    scores, shares, counts = _columns(findings["calibration"], "score", "share", "count")
    axes = _axes("Predicted share", "Real share of the votes")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--")
    axes.plot(scores, shares, color=BLUE)
    axes.scatter(scores, shares, s=10 + 110 * np.sqrt(np.array(counts) / max(counts, default=1)), color=BLUE)
    caption = "Calibration: on the diagonal, scores match votes. Larger dots hold more."
    plots = [_saved(axes, f"{task}-calibration", caption)]
    if flags := findings["precision_recall"]:
        axes = _axes("Recall", "Precision")
        axes.plot(*_columns(flags["curve"], "recall", "precision"), color=BLUE)
        if flags["answers"]:
            axes.scatter(flags["answers"]["recall"], flags["answers"]["precision"], color=RED, zorder=3)
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
        caption = (
            "Precision against recall, for flagging a post at all. A post counts by its share of harmful votes. "
            "The dot is the model's own threshold."
        )
        plots.append(_saved(axes, f"{task}-precision", caption))
    if reviews := findings["review_curve"]:
        axes = _axes("Share of the posts reviewed", "Share of the errors left")
        axes.plot([0, 1], [1, 0], color=GREY, linestyle="--")
        axes.plot(*_columns(reviews, "sent", "errors_left"), color=BLUE)
        caption = "Review curve: people settle the most doubtful posts first. The diagonal is a random order."
        plots.append(_saved(axes, f"{task}-review", caption))
    return plots


@_styled
def training_plots(log: Sequence[Mapping[str, Any]]) -> list[Plot]:
    """Draw the losses and the validation scores by epoch, as far as the Trainer's log has them."""
    losses = {"loss": "training", "eval_loss": "validation"}
    scores = {"eval_f1_macro": "macro-F1", "eval_icm_norm": "ICM, normalised"}
    plots = []
    for name, unit, titles, caption in (
        ("training-loss", "Loss", losses, "The loss during training."),
        ("training-scores", "Score", scores, "Validation scores, as means over the tasks."),
    ):
        axes = _axes("Epoch", unit)
        for (key, title), colour in zip(titles.items(), (BLUE, RED), strict=True):
            entries = [entry for entry in log if entry.get(key) is not None]
            if entries:
                axes.plot(*_columns(entries, "epoch", key), marker=".", color=colour, label=title)
        if axes.lines:
            # Inside the axes, or with the lines' dots, its samples would pass for data.
            axes.figure.legend(loc="outside upper center", ncols=2, frameon=False, markerscale=0)
            plots.append(_saved(axes, name, caption))
    return plots
