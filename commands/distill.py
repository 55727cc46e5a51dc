"""Train a small, fast model on a teacher's forecasts and the real votes. Every flag of `train` applies too."""

from typing import Any

from .flags import Parser
from .train import train


def run(flags: list[str]) -> None:
    parser = Parser("distill", __doc__, reads_data=False)
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    parser.add_argument("--teacher", **several, required=True, help="A model, an ensemble or a blend; or several.")
    parser.add_argument("--data", **several, required=True, help="Labelled posts, usually those of the teacher.")
    parser.add_argument("--unlabelled", **several, help="Files of further posts, which only the teacher labels.")
    parser.add_argument(
        "--student", dest="model_name_or_path", help="The encoder to start from. Default: that of the default recipe."
    )
    parser.add_argument("--layers", help="How many of its layers to keep; 0 keeps all. Default: 4.")
    parser.add_argument("--output_dir", help="Where the student goes. Default: runs/student.")
    arguments, train_flags = parser.parse_known_args(flags)
    for name, value in vars(arguments).items():
        if value:
            train_flags += [f"--{name}", *value] if isinstance(value, list) else [f"--{name}={value}"]
    train(["--config", "student", *train_flags], shows_teacher=True)
