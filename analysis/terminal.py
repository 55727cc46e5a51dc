"""Reports as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tabulate import tabulate


def printable(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    # A post's escape sequences and line breaks must not act on the terminal.
    return "-" if value is None else "".join(char if char.isprintable() else " " for char in str(value))


def table(rows: Iterable[Iterable[Any]], headers: Sequence[str]) -> str:
    cells = [[printable(value) for value in row] for row in rows]
    return str(tabulate(cells, [printable(header) for header in headers], disable_numparse=True))


def bounds_text(interval: Sequence[float] | None, style: str = ".3f") -> str | None:
    return f"{interval[0]:{style}} to {interval[1]:{style}}" if interval else None


def prediction_text(text: str, row: Mapping[str, Any]) -> str:
    lines = [printable(text) + "".join(f" [{mark}]" for mark, value in row.items() if value is True)]
    for task, answer in row.items():
        if isinstance(answer, dict):
            labels = answer["label"] if isinstance(answer["label"], list) else [answer["label"]]
            line = f"  {task}: " + ", ".join(f"{label} {answer['scores'][label]:.2f}" for label in labels)
            if "disagreement" in answer:
                line += f"  (chance of a split panel {answer['disagreement']:.2f})"
            if "action" in answer:
                line += f"  -> {answer['action']}"
            lines.append(printable(line))
            if panel := answer.get("panel"):
                lines.append("    panel: " + ", ".join(f"{key} {chance:.2f}" for key, chance in panel.items()))
    return "\n".join(lines)
