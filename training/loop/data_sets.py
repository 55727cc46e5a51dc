"""The Trainer's data sets: tokens beside the columns that the losses read."""

import logging
from collections.abc import Sequence

import datasets
import numpy as np
import torch

from ...data_prep.corpus import Corpus
from ...data_prep.posts import Posts
from ...inference.backends.batching import Batcher
from ...modeling.heads import Head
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


def corpus_key(fingerprint: str) -> int:
    """A number for a corpus that fits into a tensor."""
    return int(fingerprint[:15], 16)


def _items(key: int, count: int) -> Columns:
    """Where each example's gold is: its corpus's key, and its row there."""
    return {"item": [[key, row] for row in range(count)]}


def _take(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [own[row] for row in rows] for name, own in columns.items()}


def training_set(
    data: RunData, labels: Columns, heads: dict[str, Head], batcher: Batcher, key: int, arguments: SixvotesArguments
) -> datasets.Dataset:
    corpus, rows, posts = data.training, rows_that_teach(labels), data.training.posts
    if idle := len(corpus) - len(rows):
        logger.info("Leaving out %d items that have no label for these heads, such as tied votes.", idle)
    shared, repeats = repeated_for_children(labels, heads, arguments.child_repeats)
    if arguments.child_repeats and not repeats:
        logger.warning("warning: --child_repeats has no effect, since no head learns a task under a parent.")
    sources = [*rows, *repeats]
    examples, columns = [posts[row] for row in sources], _take(shared | _items(key, len(corpus)), sources)
    if data.teacher:
        more = data.unlabelled_posts()
        if left_out := len(data.unlabelled or ()) - len(more):
            logger.info(
                "Leaving out %d unlabelled posts that are empty, or repeat a validation or test post.", left_out
            )
        more += fragments([*posts, *more], arguments.fragments, arguments.seed)
        logger.info("The teacher labels the %d training posts, and %d further texts.", len(posts), len(more))
        teacher = data.teacher.predictor(str(arguments.device))
        with torch.autocast(arguments.device.type, torch.bfloat16, enabled=arguments.bf16):
            taught = teacher_columns(teacher, [*posts, *more], heads, bool(arguments.disable_tqdm))
        blank = without_votes(labels, len(more)) | {"item": [_NO_ITEM] * len(more)}
        columns = {name: own + blank[name] for name, own in columns.items()}
        # A post keeps this forecast when it is disguised, so no disguise has fooled it.
        columns |= _take(taught, [*sources, *range(len(posts), len(posts) + len(more))])
        examples += more
    return datasets.Dataset.from_dict(_tokens(examples, batcher) | columns)


def validation_set(corpus: Corpus, labels: Columns, batcher: Batcher, key: int) -> datasets.Dataset:
    """Sorted by length, for little padding."""
    columns = _tokens(corpus.posts, batcher) | _items(key, len(corpus)) | labels
    return datasets.Dataset.from_dict(_take(columns, np.argsort(columns["length"], kind="stable").tolist()))
