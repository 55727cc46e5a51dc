"""The record of the posts that a model has seen. It stays local, since it tells whether a post was in the data."""

from dataclasses import dataclass
from pathlib import Path

from ..data_prep.post_set import PostSet
from ..errors import SixvotesError
from ..files import write_json
from .checkpoints import SEEN_FILE, read_object


@dataclass(frozen=True)
class SeenPosts:
    learnt: PostSet = PostSet()  # by this model, its teacher, or the model that it continues
    fitted: PostSet = PostSet()  # they chose an epoch, a calibration, a threshold or a weight
    is_complete: bool = True  # or else a model without a record had a part in it

    def __or__(self, other: "SeenPosts") -> "SeenPosts":
        return SeenPosts(self.learnt | other.learnt, self.fitted | other.fitted, self.is_complete and other.is_complete)

    @staticmethod
    def read(folder: Path) -> "SeenPosts":
        if not (path := folder / SEEN_FILE).is_file():
            return SeenPosts(is_complete=False)
        stored = read_object(path)
        try:
            return SeenPosts(PostSet.decoded(stored["learnt"]), PostSet.decoded(stored["fitted"]), stored["complete"])
        except (KeyError, TypeError, ValueError):
            raise SixvotesError(f"{path} is damaged. Copy it again, or delete it to do without it.") from None

    def write(self, folder: Path) -> None:
        stored = {"learnt": self.learnt.encoded(), "fitted": self.fitted.encoded(), "complete": self.is_complete}
        write_json(folder / SEEN_FILE, stored)
