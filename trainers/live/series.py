"""The folders of the Plays <run-id>-1, -2 and so on."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from trainers.buffers.store_file import FILE_NAME as REPLAY_BUFFER
from trainers.errors import PlayCoachError
from trainers.results.training_status import TrainingStatus
from trainers.settings.run import CheckpointSettings
from trainers.system.files import remove, user_path

_PLAYS_WITH_BUFFERS = 2


def stem_of(series: CheckpointSettings) -> Path:
    return user_path(series.results_dir) / series.run_id


def numbered_runs(series: CheckpointSettings) -> dict[int, Path]:
    """The folders of its Plays, in order. One that failed before its first step has only logs, and does not count."""
    stem = stem_of(series)
    found = {}
    for folder in stem.parent.glob("*-*/"):
        match = re.fullmatch(rf"{re.escape(stem.name)}-([1-9][0-9]*)", folder.name, re.IGNORECASE)
        if match and any(entry.name != "run_logs" for entry in folder.iterdir()):
            found[int(match[1])] = folder
    return dict(sorted(found.items()))


def identity_of(series: CheckpointSettings) -> str:
    """The same for all spellings that give the same `numbered_runs`."""
    return hashlib.sha256(os.fsencode(str(stem_of(series).resolve()).lower())).hexdigest()[:32]


@contextlib.contextmanager
def claimed(series: CheckpointSettings) -> Iterator[None]:
    """Two `learn live` in one series would judge, and carry on from, each other's Plays."""
    lock = filelock.FileLock(Path(tempfile.gettempdir(), f"playcoach-live-{identity_of(series)}.lock"))
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout as error:
        stem = stem_of(series)
        raise PlayCoachError(
            f"Another learn live is writing the runs '{stem}-1', '-2' and so on.\n"
            "Fix: stop it, or give this one another --run-id."
        ) from error
    try:
        yield
    finally:
        lock.release()


def drop_old_buffers(series: CheckpointSettings, source: str | None) -> None:
    """Only a behavior's latest Plays keep its replay buffer, and the `source` that the last one started from.

    A run that plain `learn` has started or resumed is no Play, whatever its name."""
    by_behavior: dict[str, list[Path]] = {}
    for folder in numbered_runs(series).values():
        if (buffers := list(folder.glob(f"*/{REPLAY_BUFFER}"))) and _is_a_play(folder):
            for buffer in buffers:
                by_behavior.setdefault(buffer.parent.name, []).append(buffer)
    for buffers in by_behavior.values():
        for buffer in buffers[:-_PLAYS_WITH_BUFFERS]:
            if not (source and buffer.parent.parent == user_path(series.results_dir) / user_path(source)):
                remove(buffer)


def _is_a_play(folder: Path) -> bool:
    status = TrainingStatus(folder)
    status.read(missing_ok=True)
    return status.is_live()
