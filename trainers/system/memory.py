"""How much memory there is, and a plain error when it runs out. It needs no torch, which a run loads late."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import psutil

from trainers.errors import PlayCoachError
from trainers.system import cgroups

# torch, cuBLAS and cuDNN each have their own words, and torch has others on Windows.
_GPU_IS_FULL = re.compile(r"(CUDA|MPS).{0,20}out of memory|CU\w+_ALLOC\w*_FAILED")
_MACHINE_IS_FULL = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory")


def total_memory() -> float:
    """In bytes: the machine's, or the limit of the container."""
    return min(psutil.virtual_memory().total, cgroups.memory_limit())


def free_memory() -> float:
    """In bytes: what the machine has free, and no more than the container may take."""
    return min(psutil.virtual_memory().available, cgroups.memory_limit())


def in_gib(size: float) -> str:
    return f"{size / 2**30:,.1f}"


@contextlib.contextmanager
def out_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if _GPU_IS_FULL.search(str(error)):
            raise PlayCoachError(
                "The GPU has run out of memory.\nFix: lower batch_size or buffer_size, close other programs that use "
                "the GPU, or add --torch-device=cpu. With --resume, training goes on from its last checkpoint."
            ) from error
        if isinstance(error, MemoryError) or _MACHINE_IS_FULL.search(str(error)):
            raise PlayCoachError(
                "The machine has run out of memory.\nFix: lower batch_size, buffer_size, hidden_units or --num-envs, "
                "or close other programs."
            ) from error
        raise
