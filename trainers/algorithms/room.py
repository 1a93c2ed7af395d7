"""Whether the buffers will fit in memory."""

from __future__ import annotations

import gc
import logging
import weakref

import psutil

from trainers.errors import SettingsError
from trainers.system.memory import in_gib, total_memory

# The bytes that each buffer of this process will grow to, for as long as its owner lives.
_planned: weakref.WeakKeyDictionary[object, float] = weakref.WeakKeyDictionary()


def require_room(owner: object, buffer_size: int, bytes_per_row: float) -> None:
    """Call it with the first trajectory, which shows what a row takes. A later call replaces the owner's figure."""
    _planned.pop(owner, None)
    own, free = buffer_size * bytes_per_row, psutil.virtual_memory().available
    if _planned and own + sum(_planned.values()) > min(free, total_memory()):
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
