import gc
import itertools
import logging
import os
import pickle
import platform
import shutil
from functools import cache
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import settings

from sixvotes.commands.main import main
from sixvotes.data_prep import loading, posts
from sixvotes.machine import collect_garbage_rarely
from support import DEV, TRAINING, Result, write_csv

if platform.machine() == "x86_64":  # so that the default is fp32 on every machine, in subprocesses too
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"

collect_garbage_rarely()  # as most commands do, but before the test files import their libraries

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _forget_captured_streams():
    yield
    logger = logging.getLogger("sixvotes")
    logger.handlers, logger.propagate = [], True


@pytest.fixture(autouse=True)
def _spare_the_collector():
    """Each Trainer collects garbage, and would walk through all that the libraries have imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _interpret_the_sample_once():
    """Finding the votes in the sample's tables is a third of a tiny run. Any other table is interpreted every time."""
    interpret, known = loading._corpus_of, {}

    def remembering(tables, *given, **named):
        if [Path(table.name) for table in tables] not in ([TRAINING], [DEV], [TRAINING, DEV]):
            return interpret(tables, *given, **named)
        if (key := repr((tables, given, named))) not in known:
            known[key] = pickle.dumps(interpret(tables, *given, **named))
        return pickle.loads(known[key])  # a copy, which the test may change

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "_corpus_of", remembering)
        patch.setattr(posts, "_wording", cache(posts._wording))
        yield


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from tiny_encoders import save_encoder

    return cache(lambda family="bert": save_encoder(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="session")
def quick(encoder):
    """Flags for a few steps with a tiny encoder, without the slower defences that test_disguises turns on."""
    flags = "--max_steps 4 --disable_tqdm 1 --add_emoji false --disguised_copies 0"
    with pytest.MonkeyPatch.context() as patch:
        # `datasets` pickles each new table to name its cache files, and a run's tables have none.
        patch.setattr("datasets.arrow_dataset.generate_fingerprint", lambda _: uuid4().hex)
        yield lambda family="bert": ["--model_name_or_path", str(encoder(family)), *flags.split()]


@pytest.fixture(scope="session")
def trained(quick, tmp_path_factory):
    """A finished run for these flags, shared between the tests that only read it."""

    @cache
    def train(family, *flags):
        folder = tmp_path_factory.mktemp("run")
        assert main(["train", *quick(family), "--output_dir", str(folder), *flags]) == 0
        return folder

    return lambda *flags, family="bert": train(family, *map(str, flags))


@pytest.fixture(scope="session")
def with_graph(trained, tmp_path_factory):
    """The plain run and its ONNX graph, which is slow to trace."""
    folder = shutil.copytree(trained(), tmp_path_factory.mktemp("graph") / "model")
    assert main(["export", "--model", str(folder), "--onnx"]) == 0
    return folder


@pytest.fixture
def make_trainer(quick, tmp_path):
    """A Trainer on the sample, as `train` builds it."""
    from sixvotes.training.run_data import load_data
    from sixvotes.training.settings import parse_settings
    from sixvotes.training.trainer_setup import create_trainer

    def make(*flags, family="bert"):
        parsed = parse_settings([*quick(family), "--output_dir", str(tmp_path / "run"), *map(str, flags)])
        return create_trainer(parsed, load_data(parsed))

    return make


def plain_rows(count=40, word="post", labels=("NO", "YES")):
    return [{"id": f"p{n}", "text": f"{word} {n} about women", "label": labels[n % 2]} for n in range(count)]


@pytest.fixture
def table(tmp_path):
    """An invented CSV of `id,text,label`, less the columns in `without`."""

    def write(name="a.csv", without=(), **options):
        records = [{key: cell for key, cell in row.items() if key not in without} for row in plain_rows(**options)]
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

    import transformers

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
    return trained("--data", write_csv(tmp_path_factory.mktemp("data") / "a.csv", plain_rows()))
