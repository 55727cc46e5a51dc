"""Train a small, fast model on a teacher's forecasts and the real votes. Every flag of `train` applies too."""

from typing import Any

from ..analysis.terminal import table
from .flags import Parser
from .train import train


def run(flags: list[str]) -> None:
    parser = Parser("distill", __doc__, reads_data=False)
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--teacher", **several, required=True, help="A model, an ensemble or a blend; or several.")
    parser.add_argument("--data", **several, required=True, help="Labelled posts, usually those of the teacher.")
    parser.add_argument("--unlabelled", **several, help="Files of further posts, which only the teacher labels.")
    parser.add_argument("--student", help="The encoder to start from. Default: that of the default recipe.")
    parser.add_argument("--layers", help="How many of its layers to keep; 0 keeps all. Default: 4.")
    parser.add_argument("--output_dir", help="Where the student goes. Default: runs/student.")
    arguments, others = parser.parse_known_args(flags)
    train_flags = ["--config", "student", *others]
    for name, value in vars(arguments).items():
        if value:
            train_flags.append("--model_name_or_path" if name == "student" else f"--{name}")
            train_flags += value if isinstance(value, list) else [value]
    comparison = train(train_flags).get("distilled")
    if not comparison:
        return
    tasks = list(comparison["student"]["f1_macro"])
    rows = []
    for role in ("teacher", "student"):
        figures = comparison[role]
        f1_cells = ["-" if f1 is None else f"{f1:.3f}" for f1 in map(figures["f1_macro"].get, tasks)]
        rows.append([role, f"{figures['posts_a_second']:.0f}", f"{figures['megabytes']:.0f}", *f1_cells])
    print(table(rows, ["", "posts a second, torch", "MB", *(f"macro-F1 {task}" for task in tasks)]))
