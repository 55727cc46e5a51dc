"""What `blend`, `tune` and `review` share: labelled posts to fit on, and a folder for the new model."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus
from ..data_prep.reviews import ANSWER
from ..errors import SixvotesError
from ..inference.checkpoints import LOG_FILE, read_config
from ..inference.loading import read_rules, with_context_of
from .flags import read_options

logger = logging.getLogger(__name__)


def check_output(arguments: argparse.Namespace, sources: Sequence[Path]) -> None:
    folder = arguments.output_dir
    for own in sources:
        if own.resolve().is_relative_to(folder.resolve()):
            raise SixvotesError(f"The new model would replace {own}. Choose another --output_dir.")
    if (folder / LOG_FILE).exists() or any(folder.glob(f"member-*/{LOG_FILE}")):
        raise SixvotesError(f"{folder} holds a training run, which only `train` replaces. Choose another folder.")
    if folder.exists() and (not folder.is_dir() or (any(folder.iterdir()) and not arguments.overwrite)):
        raise SixvotesError(f"{folder} already exists. Choose another --output_dir, or pass --overwrite.")


def labelled_posts(arguments: argparse.Namespace, folders: Sequence[Path], usual_split: str) -> Corpus:
    """Under the models' own definitions of the tasks."""
    tasks = [rule.task for rule in read_rules(folders).values()]
    corpus = read_corpus(arguments.data, with_context_of(folders, read_options(arguments)), like=tasks)
    if arguments.split or len(set(corpus.splits)) > 1:
        corpus = corpus.only_split(arguments.split or usual_split)
    corpus = corpus.take(corpus.labelled)
    if usual_split != "train" and any(
        read_config(own).get("fingerprints", [""])[0] == corpus.fingerprint() for own in folders
    ):
        raise SixvotesError("The model was trained on these very items. Give --data that it never saw.")
    if usual_split != "train" and "train" in corpus.splits:
        logger.warning("warning: %s is a train split. If a model learnt from it, the result will mislead.", corpus.name)
    if usual_split != "train" and all(ANSWER in file["columns"].values() for file in corpus.files):
        raise SixvotesError("`review` picks unusual posts, so its lists are no sample to fit on. Label random posts.")
    if "test" in corpus.splits:
        raise SixvotesError("Nothing is fitted on a test split. Give --data that has a dev split, or no splits.")
    if not len(corpus) or not any(task.name in corpus.gold for task in tasks):
        names = ", ".join(task.name for task in tasks)
        raise SixvotesError(f"{corpus.name} has no labels for {names}. Name them with --label_column TASK=COLUMN.")
    corpus = corpus.with_parents()
    for task in tasks:
        corpus = corpus.with_task(task)
    return corpus
