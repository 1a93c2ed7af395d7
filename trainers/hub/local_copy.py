"""Putting a download in its folder, without losing work that was done there."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from functools import partial
from pathlib import Path

from trainers.errors import PlayCoachError
from trainers.results.replaced import files_of_run, set_aside
from trainers.settings.stored import PULL_RECORD
from trainers.system.files import remove, when_released, write_atomically

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_CACHE = ".cache"  # huggingface_hub keeps its own notes there.


def update_from(download: Path, folder: Path, force: bool) -> None:
    """Moves the files of `download` into `folder`. Contents tell which files there are the user's own."""
    new, present, pulled = _checksums(download), _checksums(folder), _pulled(folder)
    own = [name for name, checksum in present.items() if checksum not in (pulled.get(name), new.get(name))]
    if own and not force:
        raise PlayCoachError(
            f"'{folder}' has files of your own, such as '{own[0]}', which the download may replace.\n"
            "Fix: move that folder, download to another, or add --force."
        )
    _record(folder, pulled)  # It also marks the run as a stranger's, so it comes before any file.
    # A replay buffer or a best model of the training here would pass for that of the download.
    in_the_way = {*files_of_run(folder), *(folder / name for name in new)}
    set_aside(folder, [folder / name for name in own if folder / name in in_the_way])
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        when_released(partial(os.replace, download / name, folder / name))
    for name in sorted(present.keys() - {*new, *own}):  # They would pass for this run's.
        remove(folder / name)
        logger.info("Removed %s, which the repository no longer has.", folder / name)
    _record(folder, new)


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file() and folder / _CACHE not in path.parents:
            with path.open("rb") as file:
                checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def _pulled(folder: Path) -> dict[str, str]:
    """The checksum of each file, as it was pulled."""
    try:
        return dict(json.loads((folder / PULL_RECORD).read_text(encoding="utf-8"))["sha256"])
    except (OSError, ValueError, KeyError, TypeError):  # Then every file that differs counts as the user's.
        return {}


def _record(folder: Path, checksums: dict[str, str]) -> None:
    write_atomically(folder / PULL_RECORD, json.dumps({"format_version": FORMAT_VERSION, "sha256": checksums}))
