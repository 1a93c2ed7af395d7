"""Room for a run's last files: some that is kept free in its own folder, or else another place."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from trainers.errors import WriteError
from trainers.system.files import remove, write_atomically

_CHECKPOINTS_IN_A_LAST_SAVE = 4  # The latest, the numbered and the best one; and their models, which are smaller.
_MOST_BYTES_RESERVED = 128 * 2**20  # For each behavior.


class ReservedSpace:
    """A file of zeros that is deleted just before the last save, which then fits on a disk that has filled up."""

    def __init__(self, logs: Path) -> None:
        self._path = logs / "reserved-space"

    def reserve_for(self, checkpoint: Path) -> None:
        with contextlib.suppress(OSError), self._path.open("ab") as file:
            file.write(bytes(min(_CHECKPOINTS_IN_A_LAST_SAVE * checkpoint.stat().st_size, _MOST_BYTES_RESERVED)))

    def release(self) -> None:
        remove(self._path)


def spare_places() -> list[Path]:
    """Any of them may be on another disk than the results."""
    temporary = [os.environ.get(name) for name in ("TMPDIR", "TEMP")]
    return [Path(place) for place in [*temporary, "/tmp", os.path.expanduser("~"), ".", "/dev/shm"] if place]


def rescue(files: Mapping[Path, bytes]) -> Path | None:
    """Write files, given by relative paths, into a new folder in the first place that takes them all."""
    for place in spare_places():
        folder = place.absolute() / f"playcoach-rescued-{secrets.token_hex(4)}"
        try:
            folder.mkdir(mode=0o700)
        except OSError:
            continue
        try:
            for path, data in files.items():
                write_atomically(folder / path, data)
            return folder
        except WriteError:
            shutil.rmtree(folder, ignore_errors=True)
    return None
