"""Whether a buffer will fit in memory."""

from __future__ import annotations

import logging
import math
from pathlib import Path

import psutil

from trainers.errors import SettingsError


def require_room(buffer_size: int, bytes_per_row: float) -> None:
    """Call it with the first trajectory, which shows what a row takes."""
    needed, memory = buffer_size * bytes_per_row, psutil.virtual_memory()
    cause = f"A buffer_size of {buffer_size:,} needs about {needed / 2**30:,.1f} GiB of memory"
    remedy = "Fix: lower buffer_size, or make the observations smaller; a camera takes a quarter with PNG compression."
    if needed > (total := min(memory.total, _container_limit())):
        raise SettingsError(f"{cause}, and there are {total / 2**30:.1f} in all.\n{remedy}")
    if needed > memory.available:
        logging.getLogger(__name__).warning("%s, and only %.1f are free.\n%s", cause, memory.available / 2**30, remedy)


def _container_limit() -> float:
    try:
        return int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="utf-8"))
    except (OSError, ValueError):  # Not Linux, or "max".
        return math.inf
