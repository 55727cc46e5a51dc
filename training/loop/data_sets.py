"""The Trainer's data sets: tokens beside the columns that the losses read."""

import logging
from collections.abc import Sequence

import datasets
import numpy as np
import torch

from ...data_prep.corpus import Corpus
from ...data_prep.posts import Post, Posts
from ...inference.backends.batching import Batcher
from ...modeling.heads import Head
from ..objective.copies import disguised_copies
from ..objective.examples import Columns, repeated_for_children, rows_that_teach, without_votes
from ..objective.teaching import fragments, teacher_columns
from ..run_data import RunData
from ..settings.arguments import SixvotesArguments

logger = logging.getLogger(__name__)

_NO_ITEM = [-1, -1]


def _tokens(posts: Posts, batcher: Batcher) -> Columns:
    encodings, cut = batcher.encode(posts)
    if any(cut):
        logger.info("%d of %d texts are cut to %d tokens.", sum(cut), len(posts), batcher.max_length)
    return {
        "input_ids": [own.ids for own in encodings],
        "attention_mask": [own.attention_mask for own in encodings],
        "length": list(map(len, encodings)),
    }


def _items(key: int, count: int) -> Columns:
    """Where each example's gold is: its corpus's key, and its row there."""
    return {"item": [[key, row] for row in range(count)]}


def _take(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [own[row] for row in rows] for name, own in columns.items()}


def training_set(
    data: RunData, labels: Columns, heads: dict[str, Head], batcher: Batcher, key: int, arguments: SixvotesArguments
) -> datasets.Dataset:
    def whole_tokens(post: Post) -> list[int] | None:
        [encoding], _ = batcher.encode([post])
        return None if encoding.overflowing else encoding.ids

    corpus, rows, posts = data.training, rows_that_teach(labels), data.training.posts
    if idle := len(corpus) - len(rows):
        logger.info("Leaving out %d items that have no label for these heads, such as tied votes.", idle)
    if copies := disguised_copies(corpus, rows, arguments.disguised_copies, whole_tokens, arguments.seed):
        logger.info("Adding %d disguised copies.", len(copies))
    shared, repeats = repeated_for_children(labels, heads, arguments.child_repeats)
    if arguments.child_repeats and not repeats:
        logger.warning("warning: --child_repeats has no effect, since no head learns a task under a parent.")
    plain, items = [*rows, *repeats], _items(key, len(corpus))
    sources, examples = zip(*((row, posts[row]) for row in plain), *copies, strict=True)
    of_copies = _take(labels | items, sources[len(plain) :])
    columns = {name: own + of_copies[name] for name, own in _take(shared | items, plain).items()}
    if data.teacher:
        more = data.unlabelled_posts()
        more += fragments([*posts, *more], arguments.fragments, arguments.seed)
        logger.info("The teacher labels the %d training posts, and %d further texts.", len(posts), len(more))
        teacher = data.teacher.load(str(arguments.device))
        with torch.autocast(arguments.device.type, torch.bfloat16, enabled=arguments.bf16):
            taught = teacher_columns(teacher, [*posts, *more], heads, bool(arguments.disable_tqdm))
        blank = without_votes(labels, len(more)) | {"item": [_NO_ITEM] * len(more)}
        columns = {name: own + blank[name] for name, own in columns.items()}
        # A disguised copy gets the forecast for its original, which no disguise has fooled.
        columns |= _take(taught, [*sources, *range(len(posts), len(posts) + len(more))])
        examples += tuple(more)
    return datasets.Dataset.from_dict(_tokens(examples, batcher) | columns)


def validation_set(corpus: Corpus, labels: Columns, batcher: Batcher, key: int) -> datasets.Dataset:
    """Sorted by length, for little padding."""
    columns = _tokens(corpus.posts, batcher) | _items(key, len(corpus)) | labels
    return datasets.Dataset.from_dict(_take(columns, np.argsort(columns["length"], kind="stable").tolist()))
