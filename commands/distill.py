"""Train a small, fast model on a teacher's forecasts and the real votes. Every flag of `train` applies too."""

from .flags import SEVERAL, Parser
from .train import train


def run(flags: list[str]) -> None:
    """Run `train` with the recipe `student`.

    The flags below are `train`'s own, and `--student` is its `--model_name_or_path`. They are declared here for the
    help and to require two of them. Their values stay text, and are handed back to `train` with all other flags.
    """
    parser = Parser("distill", __doc__, reads_data=False)
    parser.add_argument("--teacher", **SEVERAL, required=True, help="A model, an ensemble or a blend; or several.")
    parser.add_argument("--data", **SEVERAL, required=True, help="Labelled posts, usually those of the teacher.")
    parser.add_argument("--unlabelled", **SEVERAL, help="Files of further posts, which only the teacher labels.")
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
