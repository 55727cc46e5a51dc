"""Ways to a wrong number or to lost work that once passed in silence. The tests use only commands and public names."""

import itertools

import pytest
import transformers

from support import write_csv


def rows(count=40, word="post", labels=("NO", "YES")):
    return [{"id": f"p{n}", "text": f"{word} {n} about women", "label": labels[n % 2]} for n in range(count)]


@pytest.fixture
def table(tmp_path):
    """An invented CSV of `id,text,label`, less the columns in `without`."""

    def write(name="a.csv", without=(), **options):
        records = [{key: cell for key, cell in row.items() if key not in without} for row in rows(**options)]
        return write_csv(tmp_path / name, records)

    return write


@pytest.fixture
def train(cli, quick, table, tmp_path):
    def run(*flags, data=None):
        return cli("train", *quick(), "--data", data or table(), "--output_dir", tmp_path / "run", *flags)

    return run


@pytest.fixture
def interrupted(train, monkeypatch):
    """As `train`, with Ctrl-C in the given step, counted over all members."""

    def run(step, *flags, **options):
        steps, original = itertools.count(1), transformers.Trainer.training_step

        def training_step(*given, **named):
            if next(steps) == step:
                raise KeyboardInterrupt
            return original(*given, **named)

        with monkeypatch.context() as patch:
            patch.setattr(transformers.Trainer, "training_step", training_step)
            assert train(*flags, **options).status == 130

    return run


@pytest.fixture(scope="session")
def model(trained, tmp_path_factory):
    return trained("--data", write_csv(tmp_path_factory.mktemp("data") / "a.csv", rows()))
