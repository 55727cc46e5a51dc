"""Test a model on HateCheck, and count how often a typo, letter case, a URL or a mention flips its answer."""

from ..analysis.audit.rates import NOTE, audit, audit_tables, audited_task
from ..analysis.terminal import table
from ..data_prep.catalog.hatecheck import read_suites
from ..files import refuse_to_overwrite, to_json, write_json
from ..inference.loading import load_predictor
from .flags import Parser


def run(flags: list[str]) -> None:
    parser = Parser("audit", __doc__, reads_data=False)
    parser.add_checkpoint(several=True)
    parser.add_hardware()
    parser.add_decode(None)
    parser.add_argument(
        "--data",
        "--hatecheck",
        nargs="+",
        action="extend",
        default=[],
        help="HateCheck's files or folder. Default: download them.",
    )
    parser.add_argument("--task", help="Default: the model's first YES / NO task.")
    parser.add_results("audit.json")
    arguments = parser.parse_args(flags)
    if arguments.output_dir:
        refuse_to_overwrite(arguments.output_dir / "audit.json", arguments.overwrite)

    suites = read_suites(arguments.data, "--data")
    predictor = load_predictor(arguments.model, arguments.backend, arguments.device, arguments.revision)
    report = audit(predictor, audited_task(predictor, arguments.task), suites, arguments.decode)
    if arguments.output_dir:
        write_json(arguments.output_dir / "audit.json", report)
    tables = (f"{title}\n{table(rows, headers)}" for title, headers, rows in audit_tables(report))
    print(to_json(report) if arguments.json else "\n\n".join([*tables, NOTE]))
