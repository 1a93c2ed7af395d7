"""The limits that a container or a job scheduler sets on Linux. The machine's own figures do not show them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MOUNT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def core_limit() -> float:
    """Infinity where there is none."""
    quotas = [
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        for group in _groups("cpu")
    ]
    return min((quota / period for quota, period in filter(None, quotas) if quota > 0), default=math.inf)


def memory_limit() -> float:
    """In bytes. Infinity where there is none."""
    files = [group / name for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min((limit for file in files for limit in _numbers(file)), default=math.inf)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, which all limit it. Version 2 names no controllers."""
    with contextlib.suppress(OSError):  # Not Linux.
        for line in MEMBERSHIP.read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = PurePosixPath(path.lstrip("/"))
                yield from (MOUNT / controllers / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text(encoding="utf-8").split()]
    except (OSError, ValueError):  # A file of the other version, or "max".
        return []
