"""A game's build, brought to the nodes that lack it."""

from __future__ import annotations

import contextlib
import hashlib
import io
import logging
import os
import shutil
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from trainers.errors import ClusterError

logger = logging.getLogger(__name__)

_PLAYER_PARTS = ("*.so", "*.so.*", "*.dll", "MonoBleedingEdge", "D3D12", "UnityCrashHandler*")


class Shipment(NamedTuple):
    """`files` lie below `root` where it was packed; the first is the executable. `archive` is in the object store."""

    root: str
    files: list[str]
    digest: str
    archive: Any


def pack(executable: Path, put: Callable[[bytes], Any]) -> Shipment:
    root, parts = _parts_of(executable)
    paths = [
        file for part in parts for file in ([part] if part.is_file() else sorted(part.rglob("*"))) if file.is_file()
    ]
    visible = [path for path in paths if not any(part.startswith(".") for part in path.relative_to(root).parts)]
    files = [path.relative_to(root).as_posix() for path in dict.fromkeys([executable, *visible])]
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        for name in files:
            archive.add(root / name, name)
    return Shipment(str(root), files, _digest(root, files), put(data.getvalue()))


def executable_here(shipment: Shipment, get: Callable[[Any], bytes]) -> Path:
    """At its own path if this node has the very same files there; or else in a cache, unpacked once."""
    with contextlib.suppress(OSError):
        executable = Path(shipment.root, shipment.files[0])
        if os.access(executable, os.X_OK) and _digest(Path(shipment.root), shipment.files) == shipment.digest:
            return executable
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "playcoach", "builds", shipment.digest)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                _unpack(get(shipment.archive), shipment.files, folder)
    except OSError as error:
        raise ClusterError(
            f"The build cannot be unpacked into '{folder}' on a node: {error.strerror}.\n"
            f"Fix: free some space there, or copy the build to '{shipment.root}' on that node."
        ) from error
    return folder / shipment.files[0]


def _unpack(data: bytes, files: list[str], folder: Path) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for name in files:  # By name, as extractall has no safety filter before Python 3.11.4.
            member, source = archive.getmember(name), archive.extractfile(name)
            assert source
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(source.read())
            (partial / name).chmod(0o755 if name == files[0] or member.mode & 0o100 else 0o644)
    partial.rename(folder)
    logger.info("The build has been copied to '%s' on a node that lacked it.", folder)


def _parts_of(executable: Path) -> tuple[Path, list[Path]]:
    """(a folder, what belongs to the build in it). That folder may also hold a whole project, with its secrets."""
    if executable.parent.name == "MacOS" and executable.parents[2].suffix == ".app":
        return executable.parents[3], [executable.parents[2]]
    root, data = executable.parent, executable.with_name(f"{executable.stem}_Data")
    if not data.is_dir():
        return root, []
    return root, sorted([data, *(path for pattern in _PLAYER_PARTS for path in root.glob(pattern))])


def _digest(root: Path, files: list[str]) -> str:
    whole = hashlib.sha256()
    for name in files:
        with (root / name).open("rb") as file:
            whole.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]
