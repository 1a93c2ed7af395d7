"""One agent's consecutive decisions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from trainers.buffers import AgentBuffer

__all__ = ["AgentExperience", "Episode", "Trajectory"]


class AgentExperience(NamedTuple):
    """One decision of one agent, and the reward that followed it.

    `done` means terminated and `max_step` interrupted; either ends the episode. `action_pre` is the
    action before the action connectors, and `action_probs` its log-probabilities. `action_mask` is True
    where forbidden, as one array or one per branch.
    """

    obs: list[np.ndarray]
    reward: float
    done: bool
    action: np.ndarray
    action_probs: np.ndarray | None
    action_pre: np.ndarray | None
    action_mask: Any
    prev_action: np.ndarray | None
    max_step: bool
    memory: np.ndarray | None


class Episode(NamedTuple):
    """A whole episode. `reward` is as the game paid it; `learned_reward` is after the connectors."""

    reward: float
    learned_reward: float
    group_reward: float
    length: int


_COLUMNS = {
    "reward": (AgentBuffer.REWARDS, np.float32),
    "done": (AgentBuffer.DONES, bool),
    "action": (AgentBuffer.ACTIONS, np.float32),
    "action_probs": (AgentBuffer.ACTION_PROBS, np.float32),
    "action_pre": (AgentBuffer.ACTIONS_PRE, np.float32),
    "action_mask": (AgentBuffer.ACTION_MASK, bool),
    "prev_action": (AgentBuffer.PREV_ACTION, np.float32),
    "max_step": (AgentBuffer.MAX_STEP, bool),
    "memory": (AgentBuffer.MEMORY, np.float32),
}


class Trajectory:
    """Stored as columns; `steps` makes AgentExperiences when it is read.

    `frames` has one array per sensor with a row more than there are steps: the last is `next_obs`.
    `group_frames` are like them, by column name, for the groupmates. `episode` is set on a collected
    trajectory that ends one.
    """

    episode: Episode | None = None
    starts_episode = True
    group_frames: Mapping[str, np.ndarray] = MappingProxyType({})

    def __init__(
        self, steps: Sequence[AgentExperience], next_obs: Sequence[np.ndarray], agent_id: str, behavior_id: str
    ) -> None:
        if not steps:
            raise ValueError("A Trajectory needs at least one step.")
        self.agent_id, self.behavior_id = agent_id, behavior_id
        self.frames = [np.stack(sensor) for sensor in zip(*(step.obs for step in steps), next_obs, strict=True)]
        self.columns: dict[str, np.ndarray] = {}
        self._branches: tuple[int, ...] = ()
        for field, (name, dtype) in _COLUMNS.items():
            values = [getattr(step, field) for step in steps]
            if field == "action_mask":
                values = [self._flat_mask(mask) for mask in values]
            if (given := next((value for value in values if value is not None), None)) is not None:
                self.columns[name] = np.array([np.zeros_like(given) if v is None else v for v in values], dtype)

    @classmethod
    def from_columns(
        cls,
        frames: list[np.ndarray],
        columns: dict[str, np.ndarray],
        agent_id: str,
        behavior_id: str,
        branches: tuple[int, ...] = (),
    ) -> Trajectory:
        """Keeps the arrays, uncopied. `columns` have the names of AgentBuffer."""
        trajectory = cls.__new__(cls)
        trajectory.frames, trajectory.columns, trajectory._branches = frames, columns, branches
        trajectory.agent_id, trajectory.behavior_id = agent_id, behavior_id
        return trajectory

    def __len__(self) -> int:
        return len(self.columns[AgentBuffer.REWARDS])

    def __repr__(self) -> str:
        return f"Trajectory({len(self)} steps of agent {self.agent_id!r}, behavior {self.behavior_id!r})"

    @property
    def next_obs(self) -> list[np.ndarray]:
        return [sensor[-1] for sensor in self.frames]

    @property
    def done_reached(self) -> bool:
        return bool(self.columns[AgentBuffer.DONES][-1])

    @property
    def max_step_reached(self) -> bool:
        return bool(self.columns[AgentBuffer.MAX_STEP][-1])

    @property
    def bytes_per_step(self) -> int:
        return sum(array[0].nbytes for array in [*self.frames, *self.group_frames.values(), *self.columns.values()])

    @property
    def steps(self) -> list[AgentExperience]:
        return [self._experience(row) for row in range(len(self))]

    def to_agentbuffer(self) -> AgentBuffer:
        """One row per step, sharing this trajectory's arrays. A field that no step has gets no column."""
        columns = dict(self.columns)
        for index, sensor in enumerate(self.frames):
            columns[AgentBuffer.obs_key(index)] = sensor[:-1]
            columns[AgentBuffer.next_obs_key(index)] = sensor[1:]
        for name, frames in self.group_frames.items():
            columns[name], columns[f"next_{name}"] = frames[:-1], frames[1:]
        buffer = AgentBuffer(columns)
        buffer.agent_id, buffer.starts_episode = self.agent_id, self.starts_episode
        return buffer

    def _flat_mask(self, mask: Any) -> Any:
        if mask is None or not len(mask) or np.ndim(mask[0]) == 0:
            return mask
        self._branches = tuple(map(len, mask))
        return np.concatenate(mask)

    def _experience(self, row: int) -> AgentExperience:
        fields: dict[str, Any] = {}
        for field, (name, _) in _COLUMNS.items():
            value = self.columns[name][row] if name in self.columns else None
            fields[field] = value.item() if isinstance(value, np.generic) else value
        if self._branches and fields["action_mask"] is not None:
            fields["action_mask"] = np.split(fields["action_mask"], np.cumsum(self._branches)[:-1])
        return AgentExperience(obs=[sensor[row] for sensor in self.frames], **fields)
