"""Test a model, by default the detector, on HateCheck or your own posts, and count how many each disguise hides."""

import argparse
import logging
from pathlib import Path

from ..analysis.auditing import NOTE, audit, audit_posts, audit_tables, audited_task, read_suites, unseen_cases
from ..analysis.terminal import table
from ..data_prep.loading import read_posts
from ..data_prep.options import ReadOptions
from ..files import to_json, write_json
from .flags import SEVERAL, Parser, named_model, read_options, writing

logger = logging.getLogger(__name__)


def _parse(flags: list[str]) -> argparse.Namespace:
    parser = Parser("audit", __doc__)
    parser.add_model(required=False)
    parser.add_hardware()
    parser.add_decode()
    parser.add_argument(
        "--data", "--hatecheck", **SEVERAL, default=[], help="HateCheck's files or folder. Default: download them."
    )
    parser.add_argument("--input", **SEVERAL, help="Disguise these posts, in place of HateCheck.")
    parser.add_argument("--task", help="Default: the model's first YES / NO task.")
    parser.add_argument("--output_dir", type=Path, help="Also write audit.json here.")
    parser.add_json()
    arguments = parser.parse_args(flags)
    options = read_options(arguments)
    if arguments.input and arguments.data:
        parser.error("give HateCheck's files to --data, or your own posts to --input, but not both")
    # HateCheck's columns are fixed. --positive_label still applies, since it says which of the model's labels is harm.
    if not arguments.input and (arguments.split or options != ReadOptions(positive_label=options.positive_label)):
        parser.error("--split and the flags that name columns go with --input")
    return arguments


def run(flags: list[str]) -> None:
    arguments = _parse(flags)
    model = named_model(arguments)
    files = [arguments.output_dir / "audit.json"] if arguments.output_dir else []
    with writing(arguments, files, model):
        task = audited_task(model, arguments.task)
        if arguments.input:
            corpus = read_posts(arguments.input, model.reading(read_options(arguments)))
            posts = corpus.only_split(arguments.split).posts
            report = audit_posts(model.predictor(arguments.device), task, posts, arguments.decode)
        else:
            suites, notes = unseen_cases(model, read_suites(arguments.data, "--data"))
            report = audit(model.predictor(arguments.device, out_of_fold=True), task, suites, arguments.decode)
            report["notes"] = notes
            for note in notes:
                logger.warning(note)
        for path in files:
            write_json(path, report)
    if arguments.json:
        print(to_json(report))
        return
    blocks = [f"{title}\n{table(rows, headers)}" for title, headers, rows in audit_tables(report)]
    if not arguments.input:
        blocks += [*report["notes"], NOTE]
    print("\n\n".join(blocks))
    for path in files:
        logger.info("Wrote %s", path)
