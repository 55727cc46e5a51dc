"""Flags that several commands share."""

import argparse
from dataclasses import MISSING, fields
from typing import NoReturn

from ..data_prep.options import ReadOptions
from ..data_prep.reading.sources import SPLITS
from ..errors import SixvotesError


class Parser(argparse.ArgumentParser):
    """Every command that uses this reads data, so it has the reading flags."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"sixvotes {command}", description=description, allow_abbrev=False)
        reading = self.add_argument_group("reading the data", ReadOptions.__doc__)
        reading.add_argument("--split", choices=list(SPLITS), help="Use only this split.")
        for field in fields(ReadOptions):
            if field.default is MISSING:
                reading.add_argument(f"--{field.name}", nargs="+", action="extend", default=[], **field.metadata)
            else:
                reading.add_argument(f"--{field.name}", **field.metadata)

    def error(self, message: str) -> NoReturn:
        raise SixvotesError(f"{message}. See `{self.prog} --help`.")

    def add_model(self, required: bool, decode: str | None) -> None:
        self.add_argument(
            "--model", required=required, help="A folder or Hub id; several are averaged.", nargs="+", action="extend"
        )
        self.add_argument("--tasks", nargs="+", default=[], help="Answer only these tasks.")
        self.add_argument(
            "--decode",
            choices=("probability", "icm", "top"),
            default=decode,
            help=f"Default: {decode or 'as the model was trained'}. The scores of `icm` are not probabilities.",
        )
        self.add_argument("--backend", default="torch", help="What runs the model.")
        self.add_argument("--device", help="Such as cpu or cuda:1. Default: an accelerator if there is one.")
        self.add_argument("--overwrite", action="store_true", help="Replace existing output.")


def read_options(arguments: argparse.Namespace) -> ReadOptions:
    return ReadOptions(**{field.name: getattr(arguments, field.name) for field in fields(ReadOptions)})
