"""What the Trainer is shown: data sets of tokens beside the losses' columns, each epoch's disguises, and batches."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
from .augmentation import Disguiser, Showing
from .objective import NO_TARGET, Columns, padded
from .run_data import RunData
from .teacher import fragments, teacher_columns
from .training_arguments import SixvotesArguments

logger = logging.getLogger(__name__)

BATCHES_SORTED_TOGETHER = 50
_NO_ITEM = [-1, -1]


def corpus_key(fingerprint: str) -> int:
    """Turn a corpus's fingerprint into a number that fits into a tensor."""
    return int(fingerprint[:15], 16)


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
        further = _texts_for_the_teacher(data, arguments)
        teacher = data.teacher.predictor(str(arguments.device))
        with torch.autocast(arguments.device.type, torch.bfloat16, enabled=arguments.bf16):
            taught = teacher_columns(teacher, [*posts, *further], heads, bool(arguments.disable_tqdm))
        blank = _row_without_votes(labels)
        columns = {name: column + [blank[name]] * len(further) for name, column in columns.items()}
        # A post keeps this forecast when it is disguised, so no disguise has fooled it.
        columns |= _take(taught, [*shown_rows, *range(len(posts), len(posts) + len(further))])
        examples += further
    return datasets.Dataset.from_dict(_token_columns(examples, batcher) | columns)


def validation_set(corpus: Corpus, labels: Columns, batcher: Batcher, key: int) -> datasets.Dataset:
    """Build the validation set, sorted by length so that its batches need little padding."""
    columns = _token_columns(corpus.posts, batcher) | _item_column(key, len(corpus)) | labels
    return datasets.Dataset.from_dict(_take(columns, np.argsort(columns["length"], kind="stable").tolist()))


def rows_that_teach(columns: Columns) -> list[int]:
    weight_columns = [column for name, column in columns.items() if name.endswith(":weights")]
    return [row for row, weights in enumerate(zip(*weight_columns, strict=True)) if any(map(np.any, weights))]


def repeated_for_children(columns: Columns, heads: dict[str, Head], repeats: int) -> tuple[Columns, list[int]]:
    """Return the reweighted columns, and the rows to show again because they teach a child task.

    A row's showings share its weight in the other heads, so that the model does not take flagged posts for more
    common than they are.
    """
    if not repeats:
        return columns, []
    children = {f"{name}:weights" for name, head in heads.items() if head.parent}
    rows = rows_that_teach({name: columns[name] for name in children})
    reweighted = {name: list(column) for name, column in columns.items()}
    for name, column in reweighted.items():
        if name.endswith(":weights") and name not in children:
            for row in rows:
                column[row] = column[row] / (1 + repeats)
    return reweighted, rows * repeats


def _texts_for_the_teacher(data: RunData, arguments: SixvotesArguments) -> list[Post]:
    """Return the texts that only the teacher labels: the unlabelled posts, and fragments of all posts."""
    posts, further = data.training.posts, data.unlabelled_posts()
    if left_out := len(data.unlabelled or ()) - len(further):
        logger.info("Leaving out %d unlabelled posts that are empty, or repeat a validation or test post.", left_out)
    further += fragments([*posts, *further], arguments.fragments, arguments.seed)
    logger.info("The teacher labels the %d training posts, and %d further texts.", len(posts), len(further))
    return further


def _row_without_votes(labels: Columns) -> dict[str, Any]:
    """Make a row that teaches nothing. It borrows the first row's values, since a loss takes their logarithm."""
    row: dict[str, Any] = {"item": _NO_ITEM}
    for name, column in labels.items():
        if name.endswith(":weights"):
            row[name] = column[0] * 0
        else:
            row[name] = column[0] if ":" in name else NO_TARGET
    return row


def _token_columns(posts: Posts, batcher: Batcher) -> Columns:
    """Tokenize all that the model reads of each post. The network splits a long one, and joins its pieces' answers."""
    encodings, unread = batcher.encode_whole(posts)
    for part, count in Counter(chain(*unread)).items():
        logger.info("In %d of %d texts, the %s goes unread.", count, len(posts), part)
    return {
        "input_ids": [encoding.ids for encoding in encodings],
        "attention_mask": [encoding.attention_mask for encoding in encodings],
        "length": list(map(len, encodings)),
    }


def _item_column(key: int, count: int) -> Columns:
    """Say where each example's gold is, by the key of its corpus and its row there."""
    return {"item": [[key, row] for row in range(count)]}


def _take(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [column[row] for row in rows] for name, column in columns.items()}


def collate(collate_tokens: Callable[[list[Any]], Any], examples: list[dict[str, Any]]) -> Any:
    """Pad the heads' ragged columns, and leave the rest of the batch to `collate_tokens`."""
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


class DisguisedExamples(Dataset[dict[str, Any]]):
    """The training set as the current epoch shows it. `key` names the corpus that the disguiser knows."""

    def __init__(self, plain: Any, disguiser: Disguiser, key: int, clock: EpochClock) -> None:
        self.plain, self.disguiser, self.key, self.epoch = plain, disguiser, key, clock.epoch
        self._showings: dict[int, Showing] = {}
        self._showings_epoch = -1

    def __len__(self) -> int:
        return len(self.plain)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = dict(self.plain[index])
        key, row = example["item"]
        if key != self.key:
            return example
        showing = self._showing(row)
        for name, values in example.items():
            if name.endswith(":weights"):
                example[name] = [showing.weight * value for value in values]
        if tokens := showing.tokens:
            example |= {"input_ids": tokens, "attention_mask": [1] * len(tokens), "length": len(tokens)}
        return example

    def lengths(self) -> list[int]:
        lengths = []
        for (key, row), plain in zip(self.plain["item"][:], self.plain["input_ids"][:], strict=True):
            disguised = self._showing(row).tokens if key == self.key else None
            lengths.append(len(disguised or plain))
        return lengths

    def _showing(self, row: int) -> Showing:
        if self._showings_epoch != int(self.epoch):
            self._showings, self._showings_epoch = {}, int(self.epoch)
        if row not in self._showings:
            self._showings[row] = self.disguiser.showing(row, self._showings_epoch)
        return self._showings[row]


class ShuffledLengthGroups(Sampler[int]):
    """Yields batches of similar length in random order. `lengths` gives the examples' lengths in the current epoch.

    transformers' own grouping runs from long texts to short ones, and where length goes with the label, the
    model drifts with it.
    """

    def __init__(self, count: int, lengths: Callable[[], Sequence[int]], batch_size: int, seed: int) -> None:
        self.count, self.lengths, self.batch_size, self.seed = count, lengths, batch_size, seed
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        order = random.permutation(len(self))
        grouped, left_over = np.split(order, [len(self) - len(self) % self.batch_size])
        pools = np.arange(len(grouped)) // (self.batch_size * BATCHES_SORTED_TOGETHER)
        lengths = np.array(self.lengths())[grouped]
        batches = grouped[np.lexsort([lengths, pools])].reshape(-1, self.batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *left_over.tolist()])
