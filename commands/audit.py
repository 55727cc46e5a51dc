"""Test a model on HateCheck, or on your own posts, and count how many each disguise hides from it."""

from ..analysis.audit.rates import NOTE, audit, audit_posts, audit_tables, audited_task
from ..analysis.terminal import table
from ..data_prep.catalog.hatecheck import read_suites
from ..data_prep.loading import read_posts
from ..data_prep.options import ReadOptions
from ..files import refuse_to_overwrite, to_json, write_json
from ..inference.loading import find_for_backend, load_folders, with_context_of
from .flags import Parser, read_options


def run(flags: list[str]) -> None:
    parser = Parser("audit", __doc__)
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
    parser.add_argument("--input", nargs="+", action="extend", help="Disguise these posts, in place of HateCheck.")
    parser.add_argument("--task", help="Default: the model's first YES / NO task.")
    parser.add_results("audit.json")
    arguments = parser.parse_args(flags)
    if arguments.output_dir:
        refuse_to_overwrite(arguments.output_dir / "audit.json", arguments.overwrite)

    options = read_options(arguments)
    if arguments.input and arguments.data:
        parser.error("give HateCheck's files to --data, or your own posts to --input, but not both")
    if not arguments.input and (arguments.split or options != ReadOptions()):
        parser.error("--split and the flags that name columns go with --input")

    suites = {} if arguments.input else read_suites(arguments.data, "--data")
    folders = find_for_backend(arguments.model, arguments.backend, arguments.revision)
    posts = read_posts(arguments.input, with_context_of(folders, options)) if arguments.input else None
    posts = posts.only_split(arguments.split) if posts and arguments.split else posts
    predictor = load_folders(folders, arguments.backend, arguments.device)
    task, decode = audited_task(predictor, arguments.task), arguments.decode
    report = audit_posts(predictor, task, posts.posts, decode) if posts else audit(predictor, task, suites, decode)
    if arguments.output_dir:
        write_json(arguments.output_dir / "audit.json", report)
    tables = (f"{title}\n{table(rows, headers)}" for title, headers, rows in audit_tables(report))
    print(to_json(report) if arguments.json else "\n\n".join([*tables, *[NOTE] * bool(suites)]))
