"""File names made from untrusted text, and writes that never leave half a file."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

from trainers.errors import PlayCoachError, WriteError

T = TypeVar("T")

LOCKED_FILE_SECONDS = 5.0
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*%]|^\.|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|run_logs|configuration\.yaml", re.IGNORECASE)
_OUR_SUFFIX = re.compile(r"\.(onnx|pt|partial)$", re.IGNORECASE)
_MOST_STEM_BYTES = 200  # Of a file name's 255. The rest is for endings such as -best-500000-earlier.onnx.partial.
_IN_THE_WAY = "move the file or folder that is in the way, or choose another place"
_REMEDIES: dict[int | None, str] = {
    errno.ENAMETOOLONG: "choose a shorter name",
    errno.EISDIR: _IN_THE_WAY,
    errno.ENOTDIR: _IN_THE_WAY,
    errno.EEXIST: _IN_THE_WAY,
    errno.EACCES: "choose a folder that you can write to",
    errno.EROFS: "choose a folder that you can write to",
}


def safe_file_name(text: str) -> str:
    """One path component, valid on every system. Characters that are not become %XX."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)
    return f"%{ord(name[0]):02X}{name[1:]}" if _RESERVED.fullmatch(name) else name or "%"


def behavior_file_name(name: str) -> str:
    """The name of a behavior's folder, with which the names of its files begin."""
    # The folder of "X.onnx" must not be the model of "X".
    safe = _OUR_SUFFIX.sub(r"%2E\1", safe_file_name(name))
    if len(encoded := safe.encode("utf-8")) <= _MOST_STEM_BYTES:
        return safe
    start = encoded[: _MOST_STEM_BYTES - 9].decode("utf-8", "ignore")
    return f"{start}~{zlib.crc32(encoded):08x}"


def behavior_folder_in(run: Path, name: str) -> Path:
    """A run of the first release keeps its folder, whose name was only made safe."""
    as_released = run / safe_file_name(name)
    return as_released if os.path.isdir(as_released) else run / behavior_file_name(name)


def write_atomically(path: Path, data: bytes | str, suffix: str = ".partial") -> None:
    with atomic_file(path, suffix) as file:
        file.write(data.encode("utf-8") if isinstance(data, str) else data)


@contextlib.contextmanager
def atomic_file(path: Path, suffix: str = ".partial") -> Iterator[BinaryIO]:
    """`path` holds either what it held before or all that is written here, whenever the process dies.

    Until it is whole, the file has `suffix` after its name."""
    partial = path.with_name(path.name + suffix)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with when_released(lambda: partial.open("wb")) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            when_released(lambda: os.replace(partial, path))
        finally:
            with contextlib.suppress(OSError):  # The next write replaces what is left.
                partial.unlink(missing_ok=True)
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "free some disk space, or choose a folder that you can write to")
        if _may_be_locked(error):
            remedy = "close the program that has it open. If there is none, choose a folder that you can write to"
        reason = str(error.strerror).removesuffix(".")
        raise WriteError(
            f"Could not write '{path}': {reason}. Files written earlier are intact.\nFix: {remedy}."
        ) from error


def when_released(operation: Callable[[], T]) -> T:
    """Repeats `operation` for a few seconds while Windows refuses it because another program has the file open.

    Virus scanners, indexers and cloud folders briefly open every new file.
    """
    deadline = time.monotonic() + LOCKED_FILE_SECONDS
    while True:
        try:
            return operation()
        except OSError as error:
            if not _may_be_locked(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def _may_be_locked(error: OSError) -> bool:
    """Windows reports an open file just as it does a read-only one."""
    return sys.platform == "win32" and isinstance(error, PermissionError)


def user_path(text: str) -> Path:
    """A path from a settings file, which may have been written on Windows."""
    expanded = os.path.expanduser(text)
    return Path(expanded if os.path.lexists(expanded) else expanded.replace("\\", "/"))


def remove(path: Path) -> None:
    """Windows does not delete a file that another program has open, and that is no reason to stop a run."""
    try:
        when_released(lambda: path.unlink(missing_ok=True))
    except OSError as error:
        logging.getLogger(__name__).warning("%s could not be deleted: %s.", path, error.strerror)


def require_unused(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise PlayCoachError(f"'{path}' already exists.\nFix: choose another name, or add --force.")


def require_ours(path: Path, mark: str, force: bool) -> None:
    """A command may replace an empty file, or one that it wrote itself, which has `mark` near its start."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(1000)
        force = force or not start or mark.encode() in start
    require_unused(path, force)
