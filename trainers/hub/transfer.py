"""Uploading and downloading a run, through huggingface_hub."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainers import __version__
from trainers.errors import PlayCoachError
from trainers.hub.local_copy import update_from

logger = logging.getLogger(__name__)


def push(run: Path, repo_id: str, commit_message: str, config_name: str, public: bool = False) -> str:
    """Gives the address of the repository, which is made if need be."""
    hub, repo_id = _import_hub(), _checked_id(repo_id)
    from trainers.hub.contents import contents
    from trainers.hub.files import written_by_training

    files = contents(run, repo_id, config_name)
    api = hub.HfApi(library_name="playcoach", library_version=__version__)
    with _explained(repo_id):
        url = api.create_repo(repo_id, private=not public, exist_ok=True)
        is_public = not api.repo_info(repo_id).private
    if is_public and not public:
        raise PlayCoachError(
            f"The repository {repo_id} exists and is public, so nothing is uploaded.\n"
            "Fix: add --public to let anyone see this run. Or make the repository private in its settings on the Hub, "
            "or give another --repo-id."
        )
    if is_public:
        logger.info("%s is public: anyone can see this run.", repo_id)
    else:
        logger.info("%s is private. Its settings on the Hub can make it public.", repo_id)
    with _explained(repo_id):
        # Events and checkpoints of an earlier upload would mix with these, in curves and in a resume.
        earlier = written_by_training(api.list_repo_files(repo_id), run)
        outdated = [name for name in earlier if name not in files]
        operations = [hub.CommitOperationAdd(name, content) for name, content in files.items()]
        operations += [hub.CommitOperationDelete(name) for name in outdated]
        logger.info("Uploading %d files of %s to %s.", len(files), run, repo_id)
        api.create_commit(repo_id, operations, commit_message=commit_message)
    if outdated:
        logger.info(
            "%d files of an earlier upload were removed, which the repository's history still has: %s.",
            *(len(outdated), ", ".join(outdated)),
        )
    return str(url)


def pull(repo_id: str, parent: Path, force: bool = False) -> Path:
    """Gives the run's folder, which lies in `parent` and has the repository's name."""
    hub, repo_id = _import_hub(), _checked_id(repo_id)
    folder = parent / repo_id.rpartition("/")[2]
    with _explained(repo_id):
        info = hub.HfApi().repo_info(repo_id)
        parent.mkdir(parents=True, exist_ok=True)
        # Where a file is there already, the library passes over a failure. So it gets an empty folder.
        with tempfile.TemporaryDirectory(prefix=".pull-", dir=parent, ignore_cleanup_errors=True) as download:
            for file in info.siblings:
                hub.hf_hub_download(repo_id, file.rfilename, revision=info.sha, local_dir=download, force_download=True)
            update_from(Path(download), folder, force)
    return folder


def _checked_id(text: str) -> str:
    """Also takes the address of the repository's page."""
    repo_id = re.sub(r"^https?://[^/]+/", "", text.strip()).strip("/")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo_id, re.ASCII):
        raise PlayCoachError(
            f"{text!r} is not the id of a repository.\nFix: write it as USER/NAME, with letters, digits, '-', '_' "
            "and '.' only; for example your-name/ppo-Huggy."
        )
    return repo_id


def _import_hub() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import huggingface_hub
    except ImportError as error:
        raise PlayCoachError("The Hugging Face Hub needs its library.\nFix: pip install huggingface_hub") from error
    return huggingface_hub


@contextlib.contextmanager
def _explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except PlayCoachError:
        raise
    except Exception as error:  # The library lets through those of its HTTP client, which changes between releases.
        cause = error if hasattr(error, "response") else error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise PlayCoachError(
                f"The Hub has no repository {repo_id} that you may use (HTTP {status}).\n"
                "Fix: check the id, which starts with the owner's user name, and log in with `hf auth login` or "
                "notebook_login(). An upload needs a token that may write."
            ) from error
        raise PlayCoachError(
            f"The transfer of {repo_id} failed ({type(cause).__name__}: {cause}).\n"
            "Fix: check the connection and the free disk space, and try again."
        ) from error
