"""A buffer's trajectories, laid end to end for an update."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from trainers.buffers import AgentBuffer
from trainers.errors import PlayCoachError

_FOR_SIGNALS = (AgentBuffer.ACTIONS, AgentBuffer.ACTIONS_PRE, AgentBuffer.REWARDS, AgentBuffer.DONES)


class Pieces:
    """Columns have a row per decision. Frames have, after each trajectory's rows, one for its final observation.

    `ends` are the trajectories' last rows, `finals` their final frames, and `acted` the frame of each row.
    """

    def __init__(self, each: Sequence[AgentBuffer]) -> None:
        self.each = each
        self.lengths = np.array([len(piece) for piece in each])
        self.ends, self.finals = self.lengths.cumsum() - 1, (self.lengths + 1).cumsum() - 1
        self.acted = np.delete(np.arange(self.finals[-1] + 1), self.finals)

    def __len__(self) -> int:
        return len(self.acted)

    def __contains__(self, name: str) -> bool:
        return name in self.each[0]

    def column(self, name: str, default: Any = None) -> Any:
        if name == AgentBuffer.ACTIONS_PRE and name not in self:
            name = AgentBuffer.ACTIONS
        if name in self:
            return _joined([piece[name] for piece in self.each])
        if default is None:
            raise PlayCoachError(f"This trainer needs the column {name!r}, which the experience does not have.")
        return np.full(len(self), default)

    def frames(self, name: str) -> np.ndarray:
        return _joined([part for piece in self.each for part in (piece[name], piece[f"next_{name}"][-1:])])

    @cached_property
    def sensors(self) -> list[np.ndarray]:
        """The frames of each sensor, not normalised."""
        return [self.frames(AgentBuffer.obs_key(index)) for index in range(len(self.each[0].obs))]

    def transitions(self, rows: np.ndarray) -> AgentBuffer:
        """Some rows, as reward signals take them."""
        columns, frames = {name: column[rows] for name, column in self._signal_columns.items()}, self.acted[rows]
        for index, sensor in enumerate(self.sensors):
            columns[AgentBuffer.obs_key(index)] = sensor[frames]
            columns[AgentBuffer.next_obs_key(index)] = sensor[frames + 1]
        return AgentBuffer(columns)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """values [rows, ...] summed over each trajectory."""
        return np.add.reduceat(values, self.ends + 1 - self.lengths)

    @cached_property
    def _signal_columns(self) -> dict[str, np.ndarray]:
        return {name: self.column(name) for name in _FOR_SIGNALS}


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """Trajectories can differ in axis 1, where it counts groupmates. The narrower ones get zeros."""
    if len({part.shape[1:2] for part in parts}) == 1:
        return np.concatenate(parts)
    shape = (sum(map(len, parts)), max(part.shape[1] for part in parts), *parts[0].shape[2:])
    whole, row = np.zeros(shape, parts[0].dtype), 0
    for part in parts:
        whole[row : row + len(part), : part.shape[1]] = part
        row += len(part)
    return whole
