"""Many trajectories as a few arrays, for the way to the trainer. Pickling costs by the array, not by the byte."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from trainers.trajectory import Trajectory

_ARRAYS = ("frames", "group_frames", "columns")


class Pack(NamedTuple):
    """Trajectories of one layout, end to end. `others` has what else each of them holds."""

    places: list[int]
    lengths: list[int]
    others: list[dict[str, Any]]
    frames: list[np.ndarray]
    group_frames: dict[str, np.ndarray]
    columns: dict[str, np.ndarray]


def pack(trajectories: Sequence[Trajectory]) -> list[Pack]:
    alike = defaultdict(list)
    for place, each in enumerate(trajectories):
        arrays = [*each.frames, *each.group_frames.values(), *each.columns.values()]
        alike[*each.group_frames, *each.columns, *[(array.dtype, array.shape[1:]) for array in arrays]].append(place)
    return [_joined(places, [trajectories[place] for place in places]) for places in alike.values()]


def _joined(places: list[int], each: list[Trajectory]) -> Pack:
    return Pack(
        places,
        list(map(len, each)),
        [{name: value for name, value in vars(t).items() if name not in _ARRAYS} for t in each],
        [np.concatenate(sensor) for sensor in zip(*(t.frames for t in each), strict=True)],
        {name: np.concatenate([t.group_frames[name] for t in each]) for name in each[0].group_frames},
        {name: np.concatenate([t.columns[name] for t in each]) for name in each[0].columns},
    )


def unpack(packs: Sequence[Pack]) -> list[Trajectory]:
    """Their arrays are views of the packs'."""
    found = {}
    for places, lengths, others, frames, group_frames, columns in packs:
        for index, end in enumerate(accumulate(lengths)):
            start = end - lengths[index]
            seen = slice(start + index, end + index + 1)  # Each has a frame more than it has rows.
            found[places[index]] = trajectory = Trajectory.__new__(Trajectory)
            vars(trajectory).update(others[index])
            trajectory.frames = [sensor[seen] for sensor in frames]
            trajectory.group_frames = {name: held[seen] for name, held in group_frames.items()}
            trajectory.columns = {name: column[start:end] for name, column in columns.items()}
    return [found[place] for place in range(len(found))]
