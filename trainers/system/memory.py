"""How much memory there is, and a plain error when it runs out. It needs no torch, which a run loads late."""

from __future__ import annotations

import contextlib
import gc
import logging
import re
import weakref
from collections.abc import Iterator

import psutil

from trainers.errors import PlayCoachError, SettingsError
from trainers.system import cgroups

# torch, cuBLAS and cuDNN each have their own words, and torch has others on Windows.
_GPU_IS_FULL = re.compile(r"(CUDA|MPS).{0,20}out of memory|CU\w+_ALLOC\w*_FAILED")
_MACHINE_IS_FULL = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory")
# The bytes that each buffer of this process will grow to, for as long as its owner lives.
_planned: weakref.WeakKeyDictionary[object, float] = weakref.WeakKeyDictionary()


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


def reserve_memory(owner: object, buffer_size: int, bytes_per_row: float) -> None:
    """Refuses a buffer that cannot fit beside the others. A later call replaces the owner's figure."""
    _planned.pop(owner, None)
    own, free = buffer_size * bytes_per_row, free_memory()
    if _planned and own + sum(_planned.values()) > free:
        gc.collect()  # The trainers of an earlier run in this process may be waiting for it.
    others = sum(_planned.values())
    cause = f"A buffer_size of {buffer_size:,} needs about {in_gib(own)} GiB of memory"
    if others:
        cause += f" beside the {in_gib(others)} of other behaviors' buffers"
    remedy = "Fix: lower buffer_size, or make the observations smaller; a camera takes a quarter with PNG compression."
    if own + others > total_memory():
        raise SettingsError(f"{cause}, and there are {in_gib(total_memory())} in all.\n{remedy}")
    if own + others > free:
        logging.getLogger(__name__).warning("%s, and only %s are free.\n%s", cause, in_gib(free), remedy)
    _planned[owner] = own
