"""Data that is fetched: public files with a known hash, and Hub data sets."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from ...errors import SixvotesError
from ...files import replacing
from ..reading.table import MAX_FILE_BYTES, Table, check_size

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str


DOWNLOADS = {
    "edos": Download(
        "https://raw.githubusercontent.com/rewire-online/edos/b1f1fbcca9d42de0395432ada8fcfb5c35f68c77"
        "/data/edos_labelled_aggregated.csv",
        "607bdbb766e1803a28f0eb8fc21c14b6b9dfa20039f726ba6767438584b47f9b",
    )
}


def fetch(download: Download, flag: str = "--data") -> Path:
    """The file's path in the cache. It is downloaded only if no intact copy is there."""
    import http.client
    import urllib.request

    from huggingface_hub import constants

    path = Path(os.environ.get("SIXVOTES_CACHE") or Path(constants.HF_HOME) / "sixvotes") / Path(download.url).name
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == download.sha256:
        return path
    remedy = f"Get it from {download.url} and pass its path instead, as in {flag} {path.name}."
    if constants.HF_HUB_OFFLINE:
        raise SixvotesError(f"{path.name} is not in the cache, and HF_HUB_OFFLINE is set. {remedy}")
    logger.info("Downloading %s", download.url)
    try:
        with urllib.request.urlopen(download.url, timeout=30) as response:
            content = response.read(MAX_FILE_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise SixvotesError(f"Could not download {path.name} ({error}). {remedy}") from None
    if hashlib.sha256(content).hexdigest() != download.sha256:
        raise SixvotesError(f"The download of {path.name} does not have the expected SHA-256 hash. {remedy}")
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path


def read_hub_dataset(name: str) -> dict[str, Table]:
    """A table per split. `owner/name:config` chooses a configuration."""
    import datasets

    repository, _, configuration = name.partition(":")
    try:
        splits = datasets.load_dataset(repository, configuration or None)
    except Exception as error:  # datasets has no common base for network, access and parsing errors
        cause = str(error).strip().partition("\n")[0]
        raise SixvotesError(f"{name} is no file or folder, and could not be loaded from the Hub: {cause}") from None
    tables = {}
    for split, dataset in splits.items():
        columns = dataset.to_dict()
        for title, feature in dataset.features.items():
            if isinstance(labels := getattr(feature, "feature", feature), datasets.ClassLabel):
                names = dict(enumerate(labels.names))  # -1, for an unlabelled row, has no name
                columns[title] = [
                    [names.get(index) for index in cell] if isinstance(cell, list) else names.get(cell)
                    for cell in columns[title]
                ]
        table = Table(f"{name}, split {split}", columns, range(1, len(dataset) + 1), read_as={"format": "Hub data set"})
        check_size(table)
        tables[str(split)] = table
    return tables
