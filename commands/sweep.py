"""Train a grid of settings and seeds, and tabulate the validation scores. Other flags go to each `train`."""

import logging
from pathlib import Path

from ..analysis.latex import METRIC_HEADERS
from ..files import sole_writer
from ..storage.checkpoints import RECIPE_FILE
from ..sweeps.plan import plan_cells
from ..sweeps.running import best_cells, run_sweep, weights_in
from ..sweeps.tables import write_sweep_tables
from .flags import SEVERAL, Parser, print_next_step

logger = logging.getLogger(__name__)


def run(flags: list[str]) -> None:
    """Train each cell that is not finished yet. A cell is one run: one point of the grid, with one seed."""
    parser = Parser("sweep", __doc__, reads_data=False)
    parser.add_argument("--config", required=True, help="A sweep's name, or a YAML file.")
    parser.add_argument("--output_dir", type=Path, help="Default: runs/sweep-NAME.")
    parser.add_argument("--seeds", type=int, **SEVERAL, default=[], help="In place of the file's.")
    parser.add_argument("--only", **SEVERAL, default=[], metavar="AXIS=VALUE", help="Part of the grid.")
    parser.add_argument(
        "--keep_weights",
        choices=("all", "best", "none"),
        default="all",
        help="`best` deletes all weights but those of the best run for each set of tasks.",
    )
    parser.add_argument("--metric", choices=METRIC_HEADERS, default="f1_macro", help="What `best` means.")
    parser.add_argument("--overwrite", action="store_true", help="Train every cell again.")
    arguments, train_flags = parser.parse_known_args(flags)

    cells = plan_cells(arguments.config, train_flags, arguments.seeds, arguments.only)
    output = arguments.output_dir or Path(f"runs/sweep-{Path(arguments.config).stem}")
    with sole_writer(output):
        records = run_sweep(cells, output, arguments.keep_weights, arguments.metric, arguments.overwrite)
        print(write_sweep_tables(list(records.values()), output, arguments.metric), end="")
    if any("note" in record for record in records.values()):
        logger.info("\nThe notes on these figures stand under the table in %s.", output / "results.md")
    best = best_cells(records, arguments.metric)[0]  # there is one for each set of tasks, and the hint names one
    if weights_in(best):  # or else --keep_weights has deleted them
        print_next_step(output, "predict", "--model", best, "--text", "A post to try")
    else:
        print_next_step(output, "train", "--config", best / RECIPE_FILE, "--output_dir", "runs/best")
