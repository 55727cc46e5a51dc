"""Batches of similar length, in random order."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler

BATCHES_SORTED_TOGETHER = 50


class ShuffledLengthGroups(Sampler[int]):
    """transformers' own grouping runs from long texts to short ones, and where length goes with the label, the
    model drifts with it."""

    def __init__(self, lengths: Sequence[int], batch_size: int, seed: int) -> None:
        self.lengths, self.batch_size, self.seed, self.epoch = np.array(lengths), batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        order = random.permutation(len(self))
        grouped, left_over = np.split(order, [len(self) - len(self) % self.batch_size])
        pools = np.arange(len(grouped)) // (self.batch_size * BATCHES_SORTED_TOGETHER)
        batches = grouped[np.lexsort([self.lengths[grouped], pools])].reshape(-1, self.batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *left_over.tolist()])
