"""Labels that come in files of their own, joined to the posts by id."""

import logging
from collections.abc import Sequence

import numpy as np

from ..errors import SixvotesError
from .corpus import Corpus
from .layouts.items import repeated

logger = logging.getLogger(__name__)


def posts_of(label_files: Sequence[Corpus]) -> Corpus:
    """Items without text, for when only gold files are given."""
    every = Corpus.join([Corpus(part.ids, part.texts, part.languages, part.splits) for part in label_files])
    return every.take(np.sort(np.unique(every.ids, return_index=True)[1]))


def attach_labels(posts: Corpus, label_files: Sequence[Corpus]) -> Corpus:
    """Soft golds give the votes. A hard gold file then has the last word on its items' hard labels."""
    if twice := repeated(posts.ids):
        raise SixvotesError(f"{posts.name}: gold files are joined by id, but the id {twice[0]} occurs twice.")
    known = set(posts.ids)
    for labels in sorted(label_files, key=lambda part: -max(gold.voters.max() for gold in part.gold.values())):
        strangers = [key for key in labels.ids if key not in known]
        if len(strangers) == len(labels):
            raise SixvotesError(f"{labels.name}: none of its ids, such as {strangers[0]}, is in {posts.name}.")
        if strangers:
            logger.warning("%s: left out %d ids with no post, such as %s.", labels.name, len(strangers), strangers[0])
        # Joining gives both sides the same tasks. A post that the file lacks gets the empty row at the end.
        both = Corpus.join([posts, labels, Corpus([""], [""], [""], [""])])
        source = {key: len(posts) + row for row, key in enumerate(labels.ids)}
        rows = np.array([source.get(key, len(both) - 1) for key in posts.ids])
        posts, given = both.take(np.arange(len(posts))), both.take(rows)
        votes = posts.votes
        for name, own in labels.gold.items():
            old, new, listed = posts.gold[name], given.gold[name], rows < len(both) - 1
            beside_votes = own.voters.max() <= 1 < old.voters.max()
            clash = listed & (old.voters > 0) & ~np.isclose(old.soft, new.soft, atol=0.01).all(axis=1)
            if (clash := clash & ((old.voters == 1) | ~beside_votes)).any():
                raise SixvotesError(
                    f"{labels.name} gives the id {posts.ids[clash.argmax()]} other labels for {name} than an earlier "
                    "file does. Give one; annotators' votes belong in one table, with an annotator column."
                )
            votes = votes.plus(given.votes.where((given.votes.task == name) & (old.voters == 0)[given.votes.item]))
            if beside_votes:
                votes = votes.with_verdicts(posts.tasks[name], new.hard, listed & (old.voters > 0))
        posts = posts.with_votes(votes, labels.gold)
    return posts
