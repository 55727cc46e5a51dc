"""Tables and predictions as text for a terminal. Text from a user's data must pass through `printable`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from tabulate import tabulate


def printable(value: object) -> str:
    """Write a value on one line: None as a dash, and a float with four decimals.

    Unprintable characters become spaces, so that a post's escape sequences and line breaks do not act on the terminal.
    """
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    text = str(value)
    for char in filterfalse(str.isprintable, set(text)):
        text = text.replace(char, " ")
    return text


def table(rows: Iterable[Iterable[object]], headers: Sequence[str]) -> str:
    """Lay out a table, with each cell as `printable` writes it."""
    cells = [list(map(printable, row)) for row in rows]
    return str(tabulate(cells, list(map(printable, headers)), disable_numparse=True))


def bounds_text(interval: Sequence[float] | None, style: str = ".3f") -> str | None:
    """Write an interval as `0.123 to 0.456`, in the format `style`. No interval gives None, which is a table's dash."""
    return f"{interval[0]:{style}} to {interval[1]:{style}}" if interval else None


def prediction_text(text: str, row: Mapping[str, Any]) -> str:
    """Show a post, and under it a line for each task. `row` is the post's prediction, as `predict` writes it."""
    # Beside a dict for each task, the row may have an id, and switches such as `"truncated": true`.
    marks = [f"[{mark}]" for mark, value in row.items() if value is True]
    lines = [" ".join([text, *marks])]
    for task, answer in row.items():
        if not isinstance(answer, dict):
            continue
        labels = answer["label"] if isinstance(answer["label"], list) else [answer["label"]]
        line = f"  {task}: " + ", ".join(f"{label} {answer['scores'][label]:.2f}" for label in labels)
        if "disagreement" in answer:
            line += f"  (chance of a split panel {answer['disagreement']:.2f})"
        if "action" in answer:
            line += f"  -> {answer['action']}"
        lines.append(line)
        if panel := answer.get("panel"):
            lines.append("    panel: " + ", ".join(f"{key} {chance:.2f}" for key, chance in panel.items()))
    return "\n".join(map(printable, lines))
