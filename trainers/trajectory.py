"""One agent's consecutive decisions, and a batch of such trajectories."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from trainers.buffers import AgentBuffer
from trainers.errors import PlayCoachError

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
    began_earlier: bool = False  # Than the current lessons, or at another level than a ramp's. The loop sets it.
    parameters_version: int = 0  # Of the environment parameters that it began with.
    began: int = 0  # How many decisions its team had made in that game by then.
    statistic: float | None = None  # Its share of the values of `score_by`, negated if lower is better.


class RunningEpisodes(NamedTuple):
    """One team's unfinished episodes in one game. `began` and `decisions` count as an Episode's `began` does."""

    began: np.ndarray
    length: np.ndarray
    reward: np.ndarray  # So far, with the group's.
    decisions: int


_ARRAYS = ("frames", "group_frames", "columns")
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
        self.starts_episode = not np.any(steps[0].memory)  # Guessed from zero memory, as steps do not record it.
        self.frames = [np.stack(sensor) for sensor in zip(*(step.obs for step in steps), next_obs, strict=True)]
        self.columns: dict[str, np.ndarray] = {}
        self._branches: tuple[int, ...] = ()
        for field, (name, dtype) in _COLUMNS.items():
            values = [getattr(step, field) for step in steps]
            if field == "action_mask":
                values = [self._flat_mask(mask) for mask in values]
            if (first := next((value for value in values if value is not None), None)) is not None:
                self.columns[name] = np.array([np.zeros_like(first) if v is None else v for v in values], dtype)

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
        trajectory.agent_id, trajectory.behavior_id, trajectory.starts_episode = agent_id, behavior_id, True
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


@dataclass(eq=False)
class TrajectoryBatch:
    """Trajectories joined end to end. As in a Trajectory, each has one more frame than it has rows."""

    lengths: np.ndarray
    frames: list[np.ndarray]
    group_frames: dict[str, np.ndarray]
    columns: dict[str, np.ndarray]
    attributes: list[dict[str, Any]]  # What else each trajectory holds, such as `agent_id` and `starts_episode`.

    @classmethod
    def of(cls, each: Sequence[Trajectory]) -> TrajectoryBatch:
        return cls(
            np.array([len(t) for t in each]),
            [_joined(sensor) for sensor in zip(*(t.frames for t in each), strict=True)],
            {name: _joined([t.group_frames[name] for t in each]) for name in each[0].group_frames},
            {name: _joined([t.columns[name] for t in each]) for name in each[0].columns},
            [{name: value for name, value in vars(t).items() if name not in _ARRAYS} for t in each],
        )

    @classmethod
    def of_buffers(cls, each: Sequence[AgentBuffer]) -> TrajectoryBatch:
        """Each buffer is one trajectory. The batch has the columns that all of them have."""
        common = set(each[0]).intersection(*each)
        framed = {name for name in common if f"next_{name}" in common}
        plain = common - framed - {f"next_{name}" for name in framed}
        frames = {name: _joined([part for b in each for part in (b[name], b[f"next_{name}"][-1:])]) for name in framed}
        sensors = [frames.pop(AgentBuffer.obs_key(index)) for index in range(len(each[0].obs))]
        columns = {name: _joined([buffer[name] for buffer in each]) for name in plain}
        attributes = [{"agent_id": buffer.agent_id, "starts_episode": buffer.starts_episode} for buffer in each]
        return cls(np.array([len(buffer) for buffer in each]), sensors, frames, columns, attributes)

    def __len__(self) -> int:
        return int(self.lengths.sum())

    def split(self) -> Iterator[Trajectory]:
        """The trajectories that were given to `of`, as views of this batch."""
        start = 0
        for index, end in enumerate(self.lengths.cumsum().tolist()):
            frames = slice(start + index, end + index + 1)
            trajectory = Trajectory.__new__(Trajectory)
            vars(trajectory).update(self.attributes[index])
            trajectory.frames = [sensor[frames] for sensor in self.frames]
            trajectory.group_frames = {name: mates[frames] for name, mates in self.group_frames.items()}
            trajectory.columns = {name: column[start:end] for name, column in self.columns.items()}
            yield trajectory
            start = end

    @cached_property
    def final_frames(self) -> np.ndarray:
        """The index of each trajectory's final observation."""
        return (self.lengths + 1).cumsum() - 1

    @cached_property
    def row_frames(self) -> np.ndarray:
        """The index of the frame on which each row's decision was made."""
        return np.delete(np.arange(self.final_frames[-1] + 1), self.final_frames)

    def column(self, name: str) -> np.ndarray:
        if name == AgentBuffer.ACTIONS_PRE and name not in self.columns:
            name = AgentBuffer.ACTIONS
        if name not in self.columns:
            raise PlayCoachError(f"This trainer needs the column {name!r}, which the experience does not have.")
        return self.columns[name]

    def last(self, *flags: str) -> np.ndarray:
        """For each trajectory, whether any of these columns is true in its last row. A missing one is not."""
        ends = self.lengths.cumsum() - 1
        found = [self.columns[name][ends] for name in flags if name in self.columns]
        return np.any(found, axis=0) if found else np.zeros(len(ends), bool)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """values [rows, ...] summed over each trajectory."""
        return np.add.reduceat(values, self.lengths.cumsum() - self.lengths)

    def transitions(self, rows: np.ndarray) -> AgentBuffer:
        """Some rows, as reward signals take them."""
        names = (AgentBuffer.ACTIONS, AgentBuffer.ACTIONS_PRE, AgentBuffer.REWARDS, AgentBuffer.DONES)
        columns, frames = {name: self.column(name)[rows] for name in names}, self.row_frames[rows]
        for index, sensor in enumerate(self.frames):
            columns[AgentBuffer.obs_key(index)] = sensor[frames]
            columns[AgentBuffer.next_obs_key(index)] = sensor[frames + 1]
        return AgentBuffer(columns)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    try:
        return np.concatenate(parts) if len(parts) > 1 else parts[0]
    except ValueError:  # They differ in axis 1, which counts groupmates. The narrower ones get zeros.
        shape = (sum(map(len, parts)), max(part.shape[1] for part in parts), *parts[0].shape[2:])
        whole, row = np.zeros(shape, parts[0].dtype), 0
        for part in parts:
            whole[row : row + len(part), : part.shape[1]] = part
            row += len(part)
        return whole
