"""Upload a run to the Hub in one commit, so that a repository never holds half a model.

`upload_folder` would not do: it splits a large ensemble over several commits, and needs a copy of the weights on disk.
"""

import logging
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from ..errors import SixvotesError, http_status, hub_reason
from ..storage.checkpoints import CARD_FILE, MODEL_FILES
from ..storage.run_folder import FOREIGN
from .bundle import bundle, sparing_card

logger = logging.getLogger(__name__)


def _is_model_file(name: str) -> bool:
    """Tell whether a repository's file belongs to a model, and so must go when another model is uploaded."""
    within_member = re.sub(r"^member-\d+/", "", name)
    return any(fnmatch(within_member, pattern) for pattern in (*MODEL_FILES, *FOREIGN))


def _require_write_access(api: HfApi, name: str) -> None:
    """Raise the Hub's error if the token may not write. `create_repo` accepts any token for an existing repository."""
    try:
        api.auth_check(name, write=True)
    except HfHubHTTPError as error:
        if http_status(error) != 404:  # not every mirror has this route
            raise


@dataclass
class Repository:
    """A model repository on the Hub. Call `prepare` before any slow work, and `upload` after it."""

    name: str  # OWNER/NAME
    private: bool = True  # for a new repository. An existing one keeps its visibility.
    branch: str | None = None  # None is the default branch

    def prepare(self) -> None:
        """Create the repository and the branch if need be, which proves the name and the token before any work is done.

        A public repository is refused if a private one was asked for.
        """
        try:
            # The client accepts a name without an owner, so such a name is replaced with one that it refuses.
            validate_repo_id(self.name if "/" in self.name else "")
        except HFValidationError:
            raise SixvotesError(
                f"--hub_model_id must be OWNER/NAME, in letters, digits and -_., not {self.name!r}."
            ) from None
        api = HfApi()
        try:
            api.create_repo(self.name, private=self.private, exist_ok=True)
            _require_write_access(api, self.name)
            is_private = api.model_info(self.name).private
            if self.branch:
                api.create_branch(self.name, branch=self.branch, exist_ok=True)
        except Exception as error:  # the client's network, access and naming errors share no base class
            if http_status(error) in (401, 403):
                raise SixvotesError(
                    f"The Hub refused the token for {self.name} ({hub_reason(error)}). Run `hf auth login`, or set "
                    f"HF_TOKEN, with a token that may write to {self.name.partition('/')[0]}."
                ) from None
            advice = "" if http_status(error) else " Check the connection."
            raise SixvotesError(f"{self.name} could not be created on the Hub: {hub_reason(error)}.{advice}") from None
        if is_private and not self.private:
            logger.warning("warning: %s exists and stays private. Change that in its settings on the Hub.", self.name)
        if is_private is False and self.private:  # None means that the Hub did not say
            raise SixvotesError(f"{self.name} exists and is public. To publish there, pass --hub_private_repo false.")

    def upload(
        self, folder: Path, included: Sequence[str] = (), is_scratch: bool = False, copy: Path | None = None
    ) -> str:
        """Replace the repository's model, and return the commit's URL. If that fails, say how to try again.

        Args:
            folder: The model to upload.
            included: Which of the `PRIVATE_PARTS` go too.
            is_scratch: `folder` is about to be deleted, so a second try cannot name it.
            copy: A lasting copy of a scratch folder, which a second try can name, or None if there is none.
        """
        files = bundle(folder, self.name, included)
        api = HfApi()
        logger.info("Uploading %d files to %s.", len(files), self.name)
        try:
            present = api.list_repo_files(self.name, revision=self.branch)
            if CARD_FILE in present:
                card = api.hf_hub_download(self.name, CARD_FILE, revision=self.branch)
                files = sparing_card(files, Path(card), self.name)
            stale = [CommitOperationDelete(name) for name in present if name not in files and _is_model_file(name)]
            added = [CommitOperationAdd(name, content) for name, content in files.items()]
            commit = api.create_commit(
                self.name, [*stale, *added], commit_message="Upload a sixvotes model", revision=self.branch
            )
        except Exception as error:  # as in `prepare`
            lasting = copy if is_scratch else folder
            retry = f":\n  {self._retry_command(lasting, included)}" if lasting else ", repeat the command."
            raise SixvotesError(
                f"The upload to {self.name} failed: {hub_reason(error)}. The local model is whole. To try again{retry}"
            ) from None
        return str(commit.commit_url)

    def _retry_command(self, folder: Path, included: Sequence[str]) -> str:
        """Return the command that uploads `folder` with the same choices."""
        words = ["sixvotes", "export", "--model", str(folder), "--hub_model_id", self.name]
        if not self.private:
            words += ["--hub_private_repo", "false"]
        if self.branch:
            words += ["--hub_revision", self.branch]
        if included:
            words += ["--include", *included]
        return shlex.join(words)
