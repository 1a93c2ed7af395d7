"""How many cores this process may use."""

from __future__ import annotations

import math
import os

import psutil

from trainers.system import cgroups


def usable_cores() -> int:
    """The logical cores that its affinity allows, or fewer if a container limits its share of their time."""
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()  # macOS has none.
    return math.ceil(min(allowed or 1, cgroups.core_limit()))
