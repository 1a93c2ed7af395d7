"""Uploading and downloading a run, through huggingface_hub."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from trainers import __version__
from trainers.errors import PlayCoachError
from trainers.system.files import remove

logger = logging.getLogger(__name__)

_DOWNLOAD_RECORDS = ".cache"  # Where huggingface_hub notes what it has downloaded into a folder.


def push(run: Path, repo_id: str, commit_message: str, config_name: str, private: bool = False) -> str:
    """Gives the address of the repository, which is made if need be."""
    hub, repo_id = _import_hub(), _checked_id(repo_id)
    from trainers.hub.contents import behavior_folders, contents

    files = contents(run, repo_id, config_name)
    api = hub.HfApi(library_name="playcoach", library_version=__version__)
    with _explained(repo_id):
        url = api.create_repo(repo_id, private=private or None, exist_ok=True)
        is_too_open = private and not api.repo_info(repo_id).private
    if is_too_open:
        raise PlayCoachError(
            f"The repository {repo_id} exists and is public, so nothing is uploaded with --private.\n"
            "Fix: make it private in its settings on the Hub, or give another --repo-id."
        )
    with _explained(repo_id):
        # Events and checkpoints of an earlier upload would mix with these, in curves and in a resume.
        earlier = _written_by_training(api.list_repo_files(repo_id), [each.name for each in behavior_folders(run)])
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


def _written_by_training(names: Iterable[str], stems: Iterable[str]) -> list[str]:
    """Those of these paths that a run gives to its behaviors' files. A user's own files have other names."""
    model = r"\.(pt|onnx)"
    patterns = [
        rf"{stem}(-best)?{model}|{stem}/({stem}-\d+{model}|levels/{stem}-level\d+{model}"
        r"|checkpoint-previous\.pt|last_replay_buffer\.\w+|events\.out\.tfevents\.[^/]*)"
        for stem in map(re.escape, stems)
    ]
    return [name for name in names if any(re.fullmatch(pattern, name) for pattern in patterns)]


def pull(repo_id: str, parent: Path, force: bool = False) -> Path:
    """Gives the run's folder, which lies in `parent` and has the repository's name."""
    hub, repo_id = _import_hub(), _checked_id(repo_id)
    folder = parent / repo_id.rpartition("/")[2]
    changed = _changed_since_download(folder)
    if changed and not force:
        raise PlayCoachError(
            f"'{folder}' has files of your own, such as '{changed[0].name}', which the download may replace.\n"
            "Fix: move that folder, download to another, or add --force."
        )
    with _explained(repo_id):
        # Asked first, as snapshot_download passes over any failure if the folder is there already.
        info = hub.HfApi().repo_info(repo_id)
        hub.snapshot_download(repo_id, revision=info.sha, local_dir=folder, force_download=force)
    _remove_withdrawn(folder, {file.rfilename for file in info.siblings}, changed)
    return folder


def _remove_withdrawn(folder: Path, in_repository: set[str], changed: list[Path]) -> None:
    """Files of an earlier download that a push has since removed would pass for this run's. A user's own stay."""
    records = folder / _DOWNLOAD_RECORDS / "huggingface" / "download"
    for record in list(records.rglob("*.metadata")):
        name = record.relative_to(records).as_posix().removesuffix(".metadata")
        if name not in in_repository:
            record.unlink()
            if (file := folder / name).is_file() and file not in changed:
                remove(file)
                logger.info("Removed %s, which the repository no longer has.", file)


def _changed_since_download(folder: Path) -> list[Path]:
    records = folder / _DOWNLOAD_RECORDS
    downloaded_at = max((file.stat().st_mtime for file in records.rglob("*")), default=0)
    files = [file for file in folder.rglob("*") if file.is_file() and records not in file.parents]
    return [file for file in files if file.stat().st_mtime > downloaded_at]


def _checked_id(given: str) -> str:
    """Also takes the address of the repository's page."""
    repo_id = re.sub(r"^https?://[^/]+/", "", given.strip()).strip("/")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo_id, re.ASCII):
        raise PlayCoachError(
            f"{given!r} is not the id of a repository.\nFix: write it as USER/NAME, with letters, digits, '-', '_' "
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
    except Exception as error:  # The library lets through those of its HTTP client, which changes between releases.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise PlayCoachError(
                f"The Hub has no repository {repo_id} that you may use (HTTP {status}).\n"
                "Fix: check the id, which starts with the owner's user name, and log in with `hf auth login` or "
                "notebook_login(). An upload needs a token that may write."
            ) from error
        raise PlayCoachError(
            f"The transfer of {repo_id} failed ({type(error).__name__}: {error}).\n"
            "Fix: check the connection and the free disk space, and try again."
        ) from error
