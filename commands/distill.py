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
    given = {"model_name_or_path" if name == "student" else name: own for name, own in vars(arguments).items() if own}
    words = [word for name, own in given.items() for word in (f"--{name}", *(own if isinstance(own, list) else [own]))]
    if not (both := train(["--config", "student", *others, *words]).get("distilled")):
        return
    tasks = list(both["student"]["f1_macro"])
    rows = [
        [who, f"{both[who]['posts_a_second']:.0f}", f"{both[who]['megabytes']:.0f}"]
        + ["-" if (f1 := both[who]["f1_macro"].get(task)) is None else f"{f1:.3f}" for task in tasks]
        for who in ("teacher", "student")
    ]
    print(table(rows, ["", "posts a second, torch", "MB", *(f"macro-F1 {task}" for task in tasks)]))
