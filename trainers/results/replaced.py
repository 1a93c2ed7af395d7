"""What --force replaces. It is moved to run_logs/replaced/<number>, where every command takes it as a run."""

from __future__ import annotations

import contextlib
import glob
import itertools
import logging
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from trainers.buffers.store_file import FILE_NAME as REPLAY_BUFFER
from trainers.settings.stored import CONFIGURATION
from trainers.system.files import remove, user_path, when_released

logger = logging.getLogger(__name__)

REPLACED = "run_logs/replaced"


def files_of_run(run: Path) -> list[Path]:
    """What training has written there. The user's own files stay where they are."""
    found = []
    for folder in sorted({checkpoint.parent for checkpoint in run.glob("*/checkpoint.pt")}):
        stem = glob.escape(folder.name)
        patterns = [f"{stem}.onnx", f"{stem}/checkpoint*.pt", f"{stem}/{REPLAY_BUFFER}", f"{stem}/events.out.*"]
        patterns.append(f"{stem}/recent_steps.npz")  # The module that has this name loads torch.
        for model in (f"{stem}-best*", f"{stem}-replaced*", f"{stem}/{stem}-*", f"{stem}/levels/{stem}-level*"):
            patterns += [f"{model}.pt", f"{model}.onnx"]
        found += [file for pattern in patterns for file in run.glob(pattern)]
    return [*dict.fromkeys(found), *run.glob(CONFIGURATION), *run.glob("run_logs/*.json")] if found else []


def after_move(entry: str, run: Path, replaced: Path) -> str:
    """Where a path of the settings leads, now that `run` has been set aside as `replaced`."""
    path, run = user_path(entry).resolve(), run.resolve()
    if path.is_relative_to(run) and (moved := replaced / path.relative_to(run)).exists():
        return moved.as_posix()
    return entry


def set_aside(run: Path, paths: Iterable[Path]) -> Path | None:
    """Gives the folder that these files and folders are now in, if there were any."""
    if not (paths := list(paths)):
        return None
    for buffer in list(run.glob(f"{REPLACED}/**/{REPLAY_BUFFER}")):  # They are large, so only the last are kept.
        remove(buffer)
    folder = next(each for number in itertools.count(1) if not (each := run / REPLACED / str(number)).exists())
    for path in paths:
        target = folder / path.relative_to(run)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            when_released(partial(shutil.move, path, target))
        except OSError as error:
            logger.warning("%s could not be moved to %s: %s.", path, target, error.strerror)
        with contextlib.suppress(OSError):
            path.parent.rmdir()  # Only if it is empty.
    logger.info("What --force replaces is kept in %s. Delete that folder once you no longer need it.", folder)
    return folder
