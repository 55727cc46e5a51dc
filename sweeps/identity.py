"""What a cell's result depends on: its settings and the content of its data, not how either was spelt."""

import hashlib
import json
from dataclasses import fields
from functools import cache
from typing import Any

from ..data_prep.corpus import Corpus
from ..data_prep.loading import read_corpus
from ..data_prep.options import ReadOptions
from ..data_prep.splits import share_or_none
from ..training.settings.recipes import resolve


class Identities:
    def __init__(self) -> None:
        self._digests = cache(_digests)  # most cells share their data
        self._defaults = resolve(None)

    def of(self, flags: list[str], stored: dict[str, Any]) -> dict[str, Any]:
        """Resolve a cell's settings, with digests in place of its data. Raise for what `train` would refuse.

        A `stored` digest stays if the data still has it.
        """
        settings = resolve(flags)
        options = [option.name for option in fields(ReadOptions)]
        reading = json.dumps({name: settings[name] for name in options if name in settings})
        for key in ("data", "validation"):
            if key in settings and (key == "data" or not share_or_none(settings[key])):
                digests = self._digests(tuple(settings[key]), reading, tuple(settings.get("annotator_groups", ())))
                settings[key] = stored[key] if stored.get(key) in digests else digests[0]
        return settings

    def difference(self, stored: dict[str, Any], current: dict[str, Any]) -> str | None:
        """Name a setting that differs, if any does. One that an earlier release lacked counts as its default."""
        before, now = self._defaults | stored, self._defaults | current
        return next((key for key in before | now if before.get(key) != now.get(key)), None)


def _digests(sources: tuple[str, ...], reading: str, groups: tuple[str, ...]) -> tuple[str, str]:
    corpus = read_corpus(sources, ReadOptions(**json.loads(reading)), annotator_groups=groups)
    return corpus.fingerprint(), _digest_of_the_first_release(corpus)


def _digest_of_the_first_release(corpus: Corpus) -> str:
    labels = {name: corpus.tasks[name].classes for name in corpus.gold}
    digest = hashlib.sha256(json.dumps([corpus.texts, corpus.splits, labels]).encode())
    for gold in corpus.gold.values():
        digest.update(gold.counts.tobytes())
    return digest.hexdigest()
