"""What a cell's result depends on: its settings and the content of its data, not how either was spelt."""

import hashlib
import json
from dataclasses import fields
from functools import cache
from typing import Any

from ..data_prep.loading import read_corpus
from ..data_prep.options import ReadOptions
from ..training.settings.recipes import resolve, resolved_defaults


class Identities:
    def __init__(self) -> None:
        self._digest = cache(_data_digest)  # most cells share their data
        self._defaults = resolved_defaults()

    def of(self, flags: list[str]) -> dict[str, Any]:
        """Raises for settings or data that `train` would refuse."""
        settings = resolve(flags)
        reading = json.dumps({own.name: settings[own.name] for own in fields(ReadOptions) if own.name in settings})
        validation = settings.get("validation", [])
        if validation and not validation[0].replace(".", "", 1).isdigit() and validation != ["none"]:
            settings["validation"] = self._digest(tuple(validation), reading)
        return settings | {"data": self._digest(tuple(settings["data"]), reading)}

    def difference(self, stored: dict[str, Any], current: dict[str, Any]) -> str | None:
        """A setting that differs. One that an earlier release lacked counts as its default."""
        before, now = self._defaults | stored, self._defaults | current
        return next((key for key in before | now if before.get(key) != now.get(key)), None)


def _data_digest(sources: tuple[str, ...], reading: str) -> str:
    corpus = read_corpus(sources, ReadOptions(**json.loads(reading)))
    labels = {name: corpus.tasks[name].classes for name in corpus.gold}
    digest = hashlib.sha256(json.dumps([corpus.texts, corpus.splits, labels]).encode())
    for gold in corpus.gold.values():
        digest.update(gold.counts.astype(float).tobytes())
    return digest.hexdigest()
