"""What mlagents-learn left in a run folder, none of which may be lost."""

from __future__ import annotations

import contextlib
import itertools
import logging
import zipfile
from pathlib import Path

from trainers.errors import WriteError
from trainers.policy.checkpoint import LATEST, MLAGENTS_STEP
from trainers.system.files import write_atomically

logger = logging.getLogger(__name__)

BACKUP = "run_logs/mlagents-learn"


def is_by_mlagents(path: Path) -> bool:
    """Whether mlagents-learn wrote this checkpoint, model, YAML or JSON file. Neither torch nor onnx is loaded."""
    with contextlib.suppress(OSError, zipfile.BadZipFile, EOFError):
        if path.suffix == ".pt":
            with zipfile.ZipFile(path) as archive:
                pickles = [name for name in archive.namelist() if name.endswith("data.pkl")]
                return any(MLAGENTS_STEP.encode() in archive.read(name) for name in pickles)
        if path.suffix == ".onnx":
            with path.open("rb") as file:
                return b"pytorch" in file.read(16)  # Its producer.
        return not any(mark in path.read_bytes() for mark in (b"# PlayCoach settings", b'"playcoach_version"'))
    return False


def back_up(run: Path, is_forced: bool) -> None:
    """Copy those of its files that a run of ours would replace. Only --force touches its curves and numbered files."""
    if not any(map(is_by_mlagents, run.glob("*/*.pt"))):
        return
    patterns = [f"*/{LATEST}", "*.onnx", "configuration.yaml", "run_logs/timers.json", "run_logs/training_status.json"]
    files = [path for pattern in patterns for path in run.glob(pattern) if is_by_mlagents(path)]
    files += [] if (run / BACKUP).exists() else run.glob("run_logs/Player-*.log")
    if is_forced:
        files += filter(is_by_mlagents, [*run.glob("*/*-*.pt"), *run.glob("*/*-*.onnx")])
        files += [events for path in files if path.name == LATEST for events in path.parent.glob("events.out.*")]
    if copied := [path for path in files if _copy_once(path, run / BACKUP / path.relative_to(run))]:
        logger.info("Copied %d files of mlagents-learn to %s before replacing them.", len(copied), run / BACKUP)


def _copy_once(source: Path, copy: Path) -> bool:
    """If mlagents-learn has written the file anew since an earlier copy, both are kept."""
    try:
        data = source.read_bytes()
        for path in (copy.with_stem(f"{copy.stem} ({n})") if n > 1 else copy for n in itertools.count(1)):
            if not path.exists():
                write_atomically(path, data)
                return True
            if path.read_bytes() == data:
                break
    except OSError as error:
        raise WriteError(
            f"'{source}' cannot be backed up: {error.strerror}.\nFix: make it readable, or move it away."
        ) from error
    return False
