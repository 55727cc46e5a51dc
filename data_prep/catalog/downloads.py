"""Data that is fetched: public files with a known hash, and Hub data sets."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import SixvotesError
from ...files import cache_folder, replacing
from ...hub_access import hub_reason
from ..reading.table import MAX_FILE_BYTES

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str
    split: str = ""
    has_posts: bool = True  # or else only the gold for another file

    @property
    def unpacked_name(self) -> str:
        return self.url.rpartition("/")[2].removesuffix(".gz")


def fetch(download: Download, flag: str = "--data") -> Path:
    """Return the file's path in the cache. The file is downloaded only if no intact copy is there."""
    import http.client
    import urllib.request

    from huggingface_hub import constants

    path = cache_folder() / Path(download.url).name
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == download.sha256:
        return path
    remedy = f"Get it from {download.url}, and put it in {path.parent} or pass its path to {flag}."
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


def fetch_hub_dataset(name: str) -> Any:
    """Load a data set from the Hub. `owner/name:config` chooses a configuration."""
    import datasets

    repository, _, configuration = name.partition(":")
    try:
        return datasets.load_dataset(repository, configuration or None)
    except Exception as error:  # datasets has no common base for network, access and parsing errors
        raise SixvotesError(
            f"{name} is no file or folder, and could not be loaded from the Hub: {hub_reason(error)}"
        ) from None
