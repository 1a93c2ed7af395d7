"""Steps of many agents in, trajectories of single agents out."""

from __future__ import annotations

from typing import Any

import numpy as np

from envs.brain import BatchedStepResult
from trainers.buffers import AgentBuffer
from trainers.policy.policy import PolicyStep
from trainers.trajectory import Episode, Trajectory

_FIRST_ROWS = 64


class TrajectoryCollector:
    """Holds each agent's unfinished trajectory in a slot of arrays [slots, rows, ...], grown by doubling.

    Row t of a slot has observation t, the decision made on it, and the reward that followed.
    """

    def __init__(self, behavior_id: str, worker_id: int, time_horizon: int, branches: tuple[int, ...]) -> None:
        self._behavior_id, self._worker_id = behavior_id, worker_id
        self._horizon, self._branches = time_horizon, branches
        self._rows = min(time_horizon, _FIRST_ROWS) + 1
        self._frames: dict[int, np.ndarray] = {}
        self._columns: dict[str, np.ndarray] = {}
        self._slot_of: dict[Any, int] = {}
        self._free: list[int] = []
        self._length = np.zeros(0, np.int64)  # Finished transitions; -1 before the first observation.
        self._totals = np.zeros((0, 3))  # Of the episode's earlier trajectories: see `_cut`.
        self._paid = np.zeros(0)  # The episode's reward as the game paid it.
        self._last_action: dict[int, np.ndarray] = {}

    def add(self, step: PolicyStep, policy_version: int = 0) -> list[Trajectory]:
        """The trajectories that this step finishes."""
        finished = []
        if step.ended is not None and step.last_columns is not None:
            finished += self._end_episodes(step.ended, step.last_columns)
        if step.deciding is None or step.decision is None:
            return finished
        decision, ids = step.decision, step.deciding.agent_id.tolist()
        slots = self._slots(ids)
        rows = self._arrive(slots, step.deciding, decision.for_training, slice(None))
        if rows.max() == self._horizon:
            for index in np.flatnonzero(rows == self._horizon):
                finished.append(self._cut(slots[index], ids[index]))
            rows = self._length[slots]
        actions = step.actions
        chosen = {
            AgentBuffer.ACTIONS: np.concatenate([actions.continuous, actions.discrete], axis=1, dtype=np.float32),
            AgentBuffer.ACTIONS_PRE: decision.sample.values,
            AgentBuffer.ACTION_PROBS: decision.sample.log_probs,
            AgentBuffer.ENTROPY: decision.sample.entropy,
            AgentBuffer.POLICY_VERSION: np.array([policy_version]),
        }
        if self._branches:
            open_to_all = np.zeros((1, sum(self._branches)), bool)
            chosen[AgentBuffer.ACTION_MASK] = open_to_all if decision.forbidden is None else decision.forbidden
        if decision.memory is not None:
            chosen[AgentBuffer.MEMORY] = decision.memory
        self._write(self._columns, chosen, slots, rows)
        return finished

    def clear(self) -> None:
        """Drop the unfinished trajectories, as after a reset."""
        self._free += self._slot_of.values()
        self._slot_of.clear()

    def _end_episodes(self, ended: BatchedStepResult, columns: dict[str, Any]) -> list[Trajectory]:
        ids = ended.agent_id.tolist()
        # An agent that never decided has no slot, and nothing to learn from.
        slots = {row: self._slot_of.pop(agent) for row, agent in enumerate(ids) if agent in self._slot_of}
        if not slots:
            return []
        self._arrive(np.array(list(slots.values())), ended, columns, np.array(list(slots)))
        self._free += slots.values()
        return [self._cut(slot, ids[row], bool(ended.max_step[row])) for row, slot in slots.items()]

    def _slots(self, ids: list[Any]) -> np.ndarray:
        slot_of = self._slot_of
        for agent in (agent for agent in ids if agent not in slot_of):
            if not self._free:
                self._grow(max(2 * len(self._length), len(ids)), self._rows)
            slot_of[agent] = slot = self._free.pop()
            self._length[slot] = -1
            self._totals[slot] = self._paid[slot] = 0
            self._last_action.pop(slot, None)
        return np.array([slot_of[agent] for agent in ids])

    def _arrive(self, slots: np.ndarray, step: BatchedStepResult, columns: dict[str, Any], picked: Any) -> np.ndarray:
        """Store the rewards of the previous decisions and the new observations, and give the latter's rows."""
        previous = self._length[slots]
        self._length[slots] = rows = previous + 1
        if rows.max() == self._rows:
            self._grow(len(self._length), min(2 * self._rows, self._horizon + 1))
        # An episode's first reward follows no action. It lands in row -1, where no reward is ever read.
        self._paid[slots] += step.reward[picked] * (previous >= 0)
        rewards = {
            AgentBuffer.REWARDS: np.asarray(columns[AgentBuffer.REWARDS], np.float32).reshape(len(step))[picked],
            AgentBuffer.GROUP_REWARDS: step.group_reward[picked],
        }
        self._write(self._columns, rewards, slots, previous)
        self._write(self._frames, {i: s[picked] for i, s in enumerate(columns[AgentBuffer.OBS])}, slots, rows)
        return rows

    def _write(self, store: dict[Any, np.ndarray], values: dict[Any, Any], slots: np.ndarray, rows: np.ndarray) -> None:
        for name, value in values.items():
            if name not in store:
                store[name] = np.zeros((len(self._length), self._rows, *value.shape[1:]), value.dtype)
            store[name][slots, rows] = value

    def _cut(self, slot: int, agent: Any, interrupted: bool | None = None) -> Trajectory:
        """Copy out a slot's transitions. `interrupted` is None when the episode goes on."""
        length = int(self._length[slot])
        frames = [sensor[slot, : length + 1].copy() for sensor in self._frames.values()]
        columns = {name: column[slot, :length].copy() for name, column in self._columns.items()}
        columns[AgentBuffer.DONES], columns[AgentBuffer.MAX_STEP] = ends = np.zeros((2, length), bool)
        actions = columns[AgentBuffer.ACTIONS]
        columns[AgentBuffer.PREV_ACTION] = previous = np.empty_like(actions)
        previous[0], previous[1:] = self._last_action.get(slot, 0), actions[:-1]
        self._totals[slot] += (columns[AgentBuffer.REWARDS].sum(), columns[AgentBuffer.GROUP_REWARDS].sum(), length)
        agent_id = f"{self._worker_id}-{agent}"
        trajectory = Trajectory.from_columns(frames, columns, agent_id, self._behavior_id, self._branches)
        if interrupted is None:
            for sensor in self._frames.values():
                sensor[slot, 0] = sensor[slot, length]
            self._length[slot], self._last_action[slot] = 0, actions[-1]
        else:
            ends[int(interrupted), -1] = True
            learned, group, steps = self._totals[slot].tolist()
            trajectory.episode = Episode(float(self._paid[slot]), learned, group, int(steps))
        return trajectory

    def _grow(self, slots: int, rows: int) -> None:
        added = slots - len(self._length)
        self._free += reversed(range(len(self._length), slots))
        self._length, self._paid = np.pad(self._length, (0, added)), np.pad(self._paid, (0, added))
        self._totals = np.pad(self._totals, ((0, added), (0, 0)))
        stores: list[dict[Any, np.ndarray]] = [self._frames, self._columns]
        for store in stores:
            for name, old in store.items():
                store[name] = np.zeros((slots, rows, *old.shape[2:]), old.dtype)
                store[name][: len(old), : self._rows] = old
        self._rows = rows
