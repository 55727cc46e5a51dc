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


def _token_columns(posts: Posts, batcher: Batcher) -> Columns:
    encodings, cut = batcher.encode(posts)
    if any(cut):
        logger.info("%d of %d texts are cut to %d tokens.", sum(cut), len(posts), batcher.max_length)
    return {
        "input_ids": [encoding.ids for encoding in encodings],
        "attention_mask": [encoding.attention_mask for encoding in encodings],
        "length": list(map(len, encodings)),
    }


def corpus_key(fingerprint: str) -> int:
    """Turn a corpus's fingerprint into a number that fits into a tensor."""
    return int(fingerprint[:15], 16)


def _item_column(key: int, count: int) -> Columns:
    """Say where each example's gold is, by the key of its corpus and its row there."""
    return {"item": [[key, row] for row in range(count)]}


def _take(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [column[row] for row in rows] for name, column in columns.items()}


def training_set(
    data: RunData, labels: Columns, heads: dict[str, Head], batcher: Batcher, key: int, arguments: SixvotesArguments
) -> datasets.Dataset:
    posts, rows = data.training.posts, rows_that_teach(labels)
    if without_label := len(posts) - len(rows):
        logger.info("Leaving out %d items that have no label for these heads, such as tied votes.", without_label)
    reweighted, repeated_rows = repeated_for_children(labels, heads, arguments.child_repeats)
    if arguments.child_repeats and not repeated_rows:
        logger.warning("warning: --child_repeats has no effect, since no head learns a task under a parent.")
    shown_rows = [*rows, *repeated_rows]
    examples = [posts[row] for row in shown_rows]
    columns = _take(reweighted | _item_column(key, len(posts)), shown_rows)
    if data.teacher:
        further = data.unlabelled_posts()
        if left_out := len(data.unlabelled or ()) - len(further):
            logger.info(
                "Leaving out %d unlabelled posts that are empty, or repeat a validation or test post.", left_out
            )
        further += fragments([*posts, *further], arguments.fragments, arguments.seed)
        logger.info("The teacher labels the %d training posts, and %d further texts.", len(posts), len(further))
        teacher = data.teacher.predictor(str(arguments.device))
        with torch.autocast(arguments.device.type, torch.bfloat16, enabled=arguments.bf16):
            taught = teacher_columns(teacher, [*posts, *further], heads, bool(arguments.disable_tqdm))
        blank = without_votes(labels, len(further)) | {"item": [_NO_ITEM] * len(further)}
        columns = {name: column + blank[name] for name, column in columns.items()}
        # A post keeps this forecast when it is disguised, so no disguise has fooled it.
        columns |= _take(taught, [*shown_rows, *range(len(posts), len(posts) + len(further))])
        examples += further
    return datasets.Dataset.from_dict(_token_columns(examples, batcher) | columns)


def validation_set(corpus: Corpus, labels: Columns, batcher: Batcher, key: int) -> datasets.Dataset:
    """Build the validation set, sorted by length so that its batches need little padding."""
    columns = _token_columns(corpus.posts, batcher) | _item_column(key, len(corpus)) | labels
    return datasets.Dataset.from_dict(_take(columns, np.argsort(columns["length"], kind="stable").tolist()))
