"""What each epoch shows: some posts in disguise, and batches of similar length in random order."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler
from transformers import TrainerCallback

from ..objective.disguising import Disguiser, Showing

BATCHES_SORTED_TOGETHER = 50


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
