"""The record of the posts that a model has learnt from, or was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data_prep.judging import FITTED, LEARNT, STOCK_PHRASE, UNSEEN
from ..data_prep.posts import Posts, PostSet
from ..errors import SixvotesError
from ..files import write_json
from ..metrics.scheme import Ints
from .checkpoints import SEEN_FILE, read_object
from .migrations import upgraded_seen_posts


@dataclass(frozen=True)
class SeenPosts:
    """Hashes of posts, which keep a model from being scored on what it knows.

    A shared copy of the model lacks this record, since it tells whether a post was in the data.
    """

    learnt: PostSet = PostSet()  # by this model, its teacher, or the model that it continues
    fitted: PostSet = PostSet()  # they chose an epoch, a calibration, a threshold or a weight
    is_complete: bool = True  # false if this model, or one that it learnt from, has no record
    stock_phrases: PostSet = PostSet()  # the learnt posts that are short, and that several people wrote

    def __or__(self, other: "SeenPosts") -> "SeenPosts":
        return SeenPosts(
            learnt=self.learnt | other.learnt,
            fitted=self.fitted | other.fitted,
            is_complete=self.is_complete and other.is_complete,
            stock_phrases=self.stock_phrases | other.stock_phrases,
        )

    def familiarity(self, posts: Posts, context_columns: Sequence[str] | None = None) -> Ints:
        """Return [posts]: UNSEEN, FITTED, STOCK_PHRASE or LEARNT. `context_columns` is as in `PostSet.holds`."""
        # The first set that holds a post decides.
        levels = {STOCK_PHRASE: self.stock_phrases, LEARNT: self.learnt, FITTED: self.fitted}
        return np.select([known.holds(posts, context_columns) for known in levels.values()], list(levels), UNSEEN)

    @staticmethod
    def read(folder: Path) -> "SeenPosts":
        """Read a checkpoint's record. A checkpoint without one gives an empty record that is marked as incomplete."""
        path = folder / SEEN_FILE
        if not path.is_file():
            return SeenPosts(is_complete=False)
        stored = upgraded_seen_posts(read_object(path))
        try:
            return SeenPosts(
                learnt=PostSet.decoded(stored["learnt"]),
                fitted=PostSet.decoded(stored["fitted"]),
                is_complete=stored["complete"],
                stock_phrases=PostSet.decoded(stored["stock_phrases"]),
            )
        except (KeyError, TypeError, ValueError):
            raise SixvotesError(f"{path} is damaged. Copy it again, or delete it to do without it.") from None

    def write(self, folder: Path) -> None:
        stored = {
            "learnt": self.learnt.encoded(),
            "fitted": self.fitted.encoded(),
            "complete": self.is_complete,
            "stock_phrases": self.stock_phrases.encoded(),
        }
        write_json(folder / SEEN_FILE, stored)
