"""An experience store on disk."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trainers.buffers.agent_buffer import AgentBuffer
from trainers.buffers.store import AHEAD, IS_START, SOURCE, ExperienceStore, Source
from trainers.system.files import atomic_file

FILE_NAME, FORMAT_VERSION = "last_replay_buffer.npz", 2
UNREADABLE = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
_PART_BYTES = 2**25


def write_store(store: ExperienceStore, path: Path) -> None:
    """The rows, oldest first, in parts that can be read one at a time. Priorities are left out."""
    ring = store.ring
    size = max(_PART_BYTES * ring.capacity // store.nbytes, 1)
    oldest = (ring.added - len(ring)) % ring.capacity
    spans = [(oldest, len(ring)), (0, oldest)]
    parts = [slice(row, min(row + size, end)) for start, end in spans for row in range(start, end, size)]
    arrays: dict[str, Any] = {
        f"{part}/{name}": column[rows] for part, rows in enumerate(parts) for name, column in ring.columns.items()
    }
    with atomic_file(path) as file:
        np.savez(file, format_version=FORMAT_VERSION, parts=len(parts), sequence_length=store.sequence_length, **arrays)


def stored_rows(path: Path, sequence_length: int) -> Iterator[AgentBuffer]:
    """Parts for `ExperienceStore.append`, oldest first. Raises one of UNREADABLE."""
    with np.load(path, allow_pickle=False) as arrays:
        if arrays["format_version"] > FORMAT_VERSION:
            raise ValueError("it is from a newer PlayCoach")
        if arrays["sequence_length"] != sequence_length:
            raise ValueError(f"it has sequences of {arrays['sequence_length']}, not {sequence_length}")
        names = [name.removeprefix("0/") for name in arrays if name.startswith("0/")]
        parts = (AgentBuffer({name: arrays[f"{part}/{name}"] for name in names}) for part in range(arrays["parts"]))
        yield from _from_version_1(parts, arrays) if arrays["format_version"] == 1 else parts


def _from_version_1(parts: Iterator[AgentBuffer], arrays: Mapping[str, np.ndarray]) -> Iterator[AgentBuffer]:
    """It kept the observations that trajectories ended on apart. Each now gets a row after the step that led to it."""
    final_rows, start = arrays["final_rows"], 0
    finals = [arrays[name] for name in arrays if name.startswith("finals/")]
    for old in parts:
        numbers, ahead = start + np.arange(len(old)), old[AHEAD]
        inserted = np.searchsorted(final_rows, numbers + ahead.clip(0)) - np.searchsorted(final_rows, numbers)
        old[AHEAD] = np.where(ahead < 0, 1, ahead + inserted).astype(np.int32)
        old[IS_START], old[SOURCE] = old.pop("run") > 0, np.full(len(old), Source.PLAY, np.uint8)
        own = slice(*np.searchsorted(final_rows, [start, start + len(old)]))
        sensors = {old.obs_key(index): sensor[own] for index, sensor in enumerate(finals)}
        places = final_rows[own] - start + 1
        yield AgentBuffer({name: np.insert(c, places, sensors.get(name, 0), axis=0) for name, c in old.items()})
        start += len(old)
