"""Data sets of tokens and targets, each epoch's augmentation of them, and their batches.

A row of a data set has these columns:

- `input_ids`, `attention_mask` and `length`: the post's tokens, without padding.
- `item`: the `corpus_key` of the post's corpus, and its row there. The metrics and the disguises find the post by it.
- `HEAD:TARGET`, such as `task1:values` and `task1:weights`, and `vote_class`: what `targets.target_columns` gives.
- `teacher/PART/HEAD`, only in the training set of a run with a teacher: what `teacher.teacher_columns` gives.

The code here knows a head's targets by the colon, so no other column may have one in its name.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import datasets
import numpy as np
import torch
from torch.utils.data import Dataset, Sampler
from transformers import TrainerCallback

from ..data_prep.corpus import Corpus
from ..data_prep.posts import Post, Posts
from ..inference.backends.batching import Batcher
from ..modeling.heads import Head
from ..modeling.losses import NO_CLASS
from .augmentation import Augmented, Disguiser
from .run_data import RunData
from .targets import Columns, padded
from .teacher import fragments, teacher_columns
from .training_arguments import SixvotesArguments

logger = logging.getLogger(__name__)

BATCHES_SORTED_TOGETHER = 50
_NO_ITEM = [-1, -1]  # the `item` of a text that is in no corpus, since only the teacher labels it


def corpus_key(fingerprint: str) -> int:
    """Turn a corpus's fingerprint into a number that fits into a tensor."""
    return int(fingerprint[:15], 16)


def training_set(
    data: RunData, labels: Columns, heads: dict[str, Head], batcher: Batcher, key: int, arguments: SixvotesArguments
) -> datasets.Dataset:
    """Build the training set.

    Args:
        data: The run's data, with any teacher and unlabelled posts.
        labels: The `target_columns` of the training posts.
        heads: The model's heads, by name.
        batcher: It tokenizes the posts.
        key: The `corpus_key` of the training posts.
        arguments: The Trainer's arguments.

    Returns:
        A row for each post that has a label, then any --child_repeats, then the texts that only a teacher labels.
    """
    posts = data.training.posts
    rows = labelled_rows(labels)
    if without_label := len(posts) - len(rows):
        logger.info("Leaving out %d items that have no label for these heads, such as tied votes.", without_label)
    reweighted, repeated_rows = repeated_for_children(labels, heads, arguments.child_repeats)
    if arguments.child_repeats and not repeated_rows:
        logger.warning("warning: --child_repeats has no effect, since no head learns a task under a parent.")
    all_rows = [*rows, *repeated_rows]
    examples = [posts[row] for row in all_rows]
    columns = _take(reweighted | _item_column(key, len(posts)), all_rows)
    if data.teacher:
        further = _texts_for_the_teacher(data, arguments)
        teacher = data.teacher.predictor(str(arguments.device))
        with torch.autocast(arguments.device.type, torch.bfloat16, enabled=arguments.bf16):
            taught = teacher_columns(teacher, [*posts, *further], heads, bool(arguments.disable_tqdm))
        blank = _row_without_votes(labels)
        columns = {name: column + [blank[name]] * len(further) for name, column in columns.items()}
        # The teacher saw the plain posts. A disguised post keeps that forecast, so it cannot fool the teacher.
        columns |= _take(taught, [*all_rows, *range(len(posts), len(posts) + len(further))])
        examples += further
    return datasets.Dataset.from_dict(_token_columns(examples, batcher) | columns)


def validation_set(corpus: Corpus, labels: Columns, batcher: Batcher, key: int) -> datasets.Dataset:
    """Build the validation set, sorted by length so that its batches need little padding."""
    columns = _token_columns(corpus.posts, batcher) | _item_column(key, len(corpus)) | labels
    return datasets.Dataset.from_dict(_take(columns, np.argsort(columns["length"], kind="stable").tolist()))


def labelled_rows(columns: Columns) -> list[int]:
    """Return the rows whose weight is above zero for some head."""
    weight_columns = [column for name, column in columns.items() if name.endswith(":weights")]
    return [row for row, weights in enumerate(zip(*weight_columns, strict=True)) if any(map(np.any, weights))]


def repeated_for_children(columns: Columns, heads: dict[str, Head], repeats: int) -> tuple[Columns, list[int]]:
    """Return the reweighted columns, and the rows to repeat because they have a label in a child task.

    A row's repeats share its weight in the other heads, so that the model does not take flagged posts for more
    common than they are.
    """
    if not repeats:
        return columns, []
    children = {f"{name}:weights" for name, head in heads.items() if head.parent}
    rows = labelled_rows({name: columns[name] for name in children})
    reweighted = {name: list(column) for name, column in columns.items()}
    for name, column in reweighted.items():
        if name.endswith(":weights") and name not in children:
            for row in rows:
                column[row] = column[row] / (1 + repeats)
    return reweighted, rows * repeats


def _texts_for_the_teacher(data: RunData, arguments: SixvotesArguments) -> list[Post]:
    """Return the texts that only the teacher labels: the unlabelled posts, and fragments of all posts."""
    posts = data.training.posts
    further = data.unlabelled_posts()
    if left_out := len(data.unlabelled or ()) - len(further):
        logger.info("Leaving out %d unlabelled posts that are empty, or repeat a validation or test post.", left_out)
    further += fragments([*posts, *further], arguments.fragments, arguments.seed)
    logger.info("The teacher labels the %d training posts, and %d further texts.", len(posts), len(further))
    return further


def _row_without_votes(labels: Columns) -> dict[str, Any]:
    """Return the `item` and the targets of a text that nobody voted on. Its weights are zero, so they teach nothing.

    Its other targets are those of the first post. Zeros would not do, since a loss takes their logarithm.
    """
    row: dict[str, Any] = {"item": _NO_ITEM}
    for name, column in labels.items():
        if name.endswith(":weights"):
            row[name] = column[0] * 0
        else:
            row[name] = NO_CLASS if name == "vote_class" else column[0]
    return row


def _token_columns(posts: Posts, batcher: Batcher) -> Columns:
    """Tokenize all that the model reads of each post. The network splits a long one, and joins its pieces' answers."""
    encodings, unread = batcher.encode_whole(posts)
    for part, count in Counter(chain(*unread)).items():
        logger.info("In %d of %d texts, the %s goes unread.", count, len(posts), part)
    ids = [encoding.ids for encoding in encodings]
    masks = [encoding.attention_mask for encoding in encodings]
    return {"input_ids": ids, "attention_mask": masks, "length": list(map(len, ids))}


def _item_column(key: int, count: int) -> Columns:
    """Say where each example's gold is, by the key of its corpus and its row there."""
    return {"item": [[key, row] for row in range(count)]}


def _take(columns: Columns, rows: Sequence[int]) -> Columns:
    taken = {}
    for name, column in columns.items():
        taken[name] = [column[row] for row in rows]
    return taken


def collate(collate_tokens: Callable[[list[Any]], Any], examples: list[dict[str, Any]]) -> Any:
    """Pad the heads' targets, whose length varies for annotator groups, and leave the rest to `collate_tokens`."""
    padded_examples = [dict(example) for example in examples]
    for name in examples[0]:
        if ":" in name:
            rows = padded([example[name] for example in examples])
            for example, row in zip(padded_examples, rows, strict=True):
                example[name] = row
    return collate_tokens(padded_examples)


class EpochClock(TrainerCallback):
    """Keeps the current epoch in memory that a loader's workers share."""

    def __init__(self) -> None:
        self.epoch = torch.tensor(0).share_memory_()

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.epoch.fill_(int(state.epoch or 0))


class AugmentedDataset(Dataset[dict[str, Any]]):
    """The training set with the current epoch's disguises and their weights.

    `key` is the `corpus_key` of the posts that the disguiser knows. Any other row of `plain` stays as it is.
    """

    def __init__(self, plain: Any, disguiser: Disguiser, key: int, clock: EpochClock) -> None:
        self.plain = plain
        self.disguiser = disguiser
        self.key = key
        self.epoch = clock.epoch
        self._cache: dict[int, Augmented] = {}  # by row, since both the sampler and the loader ask for each draw
        self._cached_epoch = -1

    def __len__(self) -> int:
        return len(self.plain)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = dict(self.plain[index])
        key, row = example["item"]
        if key != self.key:
            return example
        augmented = self._augmented(row)
        for name, values in example.items():
            if name.endswith(":weights"):
                example[name] = [augmented.weight * value for value in values]
        if tokens := augmented.tokens:
            example |= {"input_ids": tokens, "attention_mask": [1] * len(tokens), "length": len(tokens)}
        return example

    def lengths(self) -> list[int]:
        """Return each example's number of tokens in the current epoch."""
        lengths = []
        for (key, row), plain in zip(self.plain["item"][:], self.plain["input_ids"][:], strict=True):
            disguised = self._augmented(row).tokens if key == self.key else None
            lengths.append(len(disguised or plain))
        return lengths

    def _augmented(self, row: int) -> Augmented:
        if self._cached_epoch != int(self.epoch):
            self._cache = {}
            self._cached_epoch = int(self.epoch)
        if row not in self._cache:
            self._cache[row] = self.disguiser.augment(row, self._cached_epoch)
        return self._cache[row]


@dataclass
class ShuffledLengthGroups(Sampler[int]):
    """Yields batches of similar length in random order. `lengths` gives the examples' lengths in the current epoch.

    transformers' own grouping runs from long texts to short ones, and where length goes with the label, the
    model drifts with it.
    """

    count: int
    lengths: Callable[[], Sequence[int]]
    batch_size: int
    seed: int
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        order = random.permutation(self.count)
        # The examples that fill no whole batch come last, so that every other batch starts in its place.
        grouped, left_over = np.split(order, [self.count - self.count % self.batch_size])
        # Sorting only within pools of a few batches lets a post meet other posts in each epoch.
        pools = np.arange(len(grouped)) // (self.batch_size * BATCHES_SORTED_TOGETHER)
        lengths = np.array(self.lengths())[grouped]
        batches = grouped[np.lexsort([lengths, pools])].reshape(-1, self.batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *left_over.tolist()])
