"""Steps of many agents in, trajectories of single agents out."""

from __future__ import annotations

from typing import Any

import numpy as np

from envs.brain import BatchedStepResult
from trainers.buffers import AgentBuffer
from trainers.policy.policy import PolicyStep
from trainers.trajectory import Episode, RunningEpisodes, Trajectory
from trainers.workers.abandoned import AbandonedAgents
from trainers.workers.groups import GroupStep, GroupTracker, Mates

_FIRST_ROWS = 64


class TrajectoryCollector:
    """Holds each agent's unfinished trajectory in a slot of arrays [slots, rows, ...], grown by doubling.

    Row t of a slot has observation t, the decision made on it, and the reward that followed. `abandoned` are the
    agents that the last `add` gave up.
    """

    def __init__(
        self, behavior_id: str, worker_id: int, time_horizon: int, branches: tuple[int, ...], with_mates: bool = False
    ) -> None:
        self._behavior_id, self._worker_id = behavior_id, worker_id
        self._horizon, self._branches = time_horizon, branches
        self._rows = min(time_horizon, _FIRST_ROWS) + 1
        self._frames: dict[int, np.ndarray] = {}
        self._group_frames: dict[str, np.ndarray] = {}
        self._groups = GroupTracker(with_mates)
        self._silences = AbandonedAgents(behavior_id)
        self.abandoned: list[Any] = []
        self._columns: dict[str, np.ndarray] = {}
        self._slot_of: dict[Any, int] = {}
        self._free: list[int] = []
        self._length = np.zeros(0, np.int64)  # Finished transitions; -1 before the first observation.
        self._totals = np.zeros((0, 3))  # Of the episode's earlier trajectories: see `_cut`.
        self._game_returns = np.zeros(0)  # Before any connector changes the rewards.
        self._began, self._decisions = np.zeros(0, np.int64), 0
        self._last_action: dict[int, np.ndarray] = {}
        self._version_of: dict[int, int] = {}  # By slot: that of the parameters that its episode began with.
        self._version = self._next_version = 0

    def change_parameters(self, version: int, at_once: bool = False) -> None:
        """The game has begun the episodes of its next decisions already: new parameters go out with their answers."""
        self._version, self._next_version = version if at_once else self._version, version

    def add(self, step: PolicyStep, policy_version: int = 0) -> list[Trajectory]:
        """The trajectories that this step finishes."""
        finished, group = [], self._groups.advance(step)
        self.abandoned = []
        self._silences.advance()
        if step.ended is not None and step.last_columns is not None:
            finished += self._end_episodes(step.ended, step.last_columns, group)
        if step.deciding is None or step.decision is None:
            return finished
        decision, ids = step.decision, step.deciding.agent_id.tolist()
        if new := [agent for agent in ids if agent not in self._slot_of]:
            self._silences.hear_given_up(new)
            if len(new) > len(self._free):
                finished += self._close_abandoned(set(ids))
            self._add_agents(new)
        self._decisions += len(ids)
        slots, mates = np.array([self._slot_of[agent] for agent in ids]), group.of_deciding if group else None
        rows = self._arrive(slots, step.deciding, decision.for_training, mates, slice(None))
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
        if mates:
            chosen[AgentBuffer.MATES_ACTIONS] = mates.actions
        self._write(self._columns, chosen, slots, rows)
        self._version = self._next_version
        return finished

    def running(self) -> RunningEpisodes:
        slots = np.fromiter(self._slot_of.values(), int)
        _, group_reward, length = self._totals[slots].T
        reward = self._game_returns[slots] + group_reward
        return RunningEpisodes(self._began[slots], length + self._length[slots], reward, self._decisions)

    def clear(self) -> None:
        """Drop the unfinished trajectories, as after a reset."""
        self._free += self._slot_of.values()
        self._slot_of.clear()
        self._version = self._next_version
        self._groups.clear()

    def _end_episodes(
        self, ended: BatchedStepResult, columns: dict[str, Any], group: GroupStep | None
    ) -> list[Trajectory]:
        ids = ended.agent_id.tolist()
        self._silences.hear_given_up(ids)
        # An agent that never decided has no slot, and nothing to learn from.
        slots = {row: self._slot_of.pop(agent) for row, agent in enumerate(ids) if agent in self._slot_of}
        if not slots:
            return []
        mates, goes_on = (group.of_ended, group.goes_on) if group else (None, np.zeros(len(ids), bool))
        self._arrive(np.array(list(slots.values())), ended, columns, mates, np.array(list(slots)))
        self._free += slots.values()
        return [self._cut(slot, ids[row], bool(ended.max_step[row]), goes_on[row]) for row, slot in slots.items()]

    def _close_abandoned(self, deciding: set[Any]) -> list[Trajectory]:
        """End the episodes of agents that have long been silent, as if interrupted at their last observation."""
        silent = {agent: slot for agent, slot in self._slot_of.items() if agent not in deciding}
        self.abandoned = self._silences.give_up(silent)
        self._groups.forget(self.abandoned)
        slots = {agent: self._slot_of.pop(agent) for agent in self.abandoned}
        self._free += slots.values()
        return [self._cut(slot, agent, interrupted=True) for agent, slot in slots.items() if self._length[slot] > 0]

    def _add_agents(self, ids: list[Any]) -> None:
        for agent in dict.fromkeys(ids):
            if not self._free:
                self._grow(max(2 * len(self._length), len(ids)), self._rows)
            self._slot_of[agent] = slot = self._free.pop()
            self._silences.add_agent(slot)
            self._length[slot], self._version_of[slot] = -1, self._version
            self._began[slot] = self._decisions
            self._totals[slot] = self._game_returns[slot] = 0
            self._last_action.pop(slot, None)

    def _arrive(
        self, slots: np.ndarray, step: BatchedStepResult, columns: dict[str, Any], mates: Mates | None, picked: Any
    ) -> np.ndarray:
        """Store the rewards of the previous decisions and the new observations, and give the latter's rows."""
        self._silences.hear(slots)
        previous = self._length[slots]
        self._length[slots] = rows = previous + 1
        if rows.max() == self._rows:
            self._grow(len(self._length), min(2 * self._rows, self._horizon + 1))
        # An episode's first reward follows no action. It lands in row -1, where no reward is ever read.
        self._game_returns[slots] += step.reward[picked] * (previous >= 0)
        rewards = {
            AgentBuffer.REWARDS: np.asarray(columns[AgentBuffer.REWARDS], np.float32).reshape(len(step))[picked],
            AgentBuffer.GROUP_REWARDS: step.group_reward[picked],
        }
        if mates:
            rewards[AgentBuffer.MATES_REWARDS] = mates.rewards[picked]
            self._write(self._group_frames, {name: f[picked] for name, f in mates.frames.items()}, slots, rows)
        self._write(self._columns, rewards, slots, previous)
        self._write(self._frames, {i: s[picked] for i, s in enumerate(columns[AgentBuffer.OBS])}, slots, rows)
        return rows

    def _write(self, store: dict[Any, np.ndarray], values: dict[Any, Any], slots: np.ndarray, rows: np.ndarray) -> None:
        for name, value in values.items():
            if name not in store:
                store[name] = np.zeros((len(self._length), self._rows, *value.shape[1:]), value.dtype)
            if value.shape[1:2] != store[name].shape[2:3]:
                value = self._of_equal_width(store, name, value)
            store[name][slots, rows] = value

    @staticmethod
    def _of_equal_width(store: dict[Any, np.ndarray], name: Any, value: np.ndarray) -> np.ndarray:
        """The number of groupmates changes. The store widens to the most, and a narrower value is padded."""
        width = max(value.shape[1], store[name].shape[2])
        if store[name].shape[2] < width:
            store[name] = _widened(store[name], 2, width)
        return _widened(value, 1, width)

    def _cut(self, slot: int, agent: Any, interrupted: bool | None = None, group_goes_on: bool = False) -> Trajectory:
        """Copy out a slot's transitions. `interrupted` is None when the episode goes on."""
        length = int(self._length[slot])
        frames = [sensor[slot, : length + 1].copy() for sensor in self._frames.values()]
        columns = {name: column[slot, :length].copy() for name, column in self._columns.items()}
        ends = np.zeros((3, length), bool)
        columns[AgentBuffer.DONES], columns[AgentBuffer.MAX_STEP], columns[AgentBuffer.GROUP_GOES_ON] = ends
        actions = columns[AgentBuffer.ACTIONS]
        columns[AgentBuffer.PREV_ACTION] = previous = np.empty_like(actions)
        previous[0], previous[1:] = self._last_action.get(slot, 0), actions[:-1]
        earned = sum(
            columns[name].sum() for name in (AgentBuffer.REWARDS, AgentBuffer.MATES_REWARDS) if name in columns
        )
        self._totals[slot] += (earned, columns[AgentBuffer.GROUP_REWARDS].sum(), length)
        agent_id = f"{self._worker_id}-{agent}"
        trajectory = Trajectory.from_columns(frames, columns, agent_id, self._behavior_id, self._branches)
        trajectory.starts_episode = slot not in self._last_action
        trajectory.group_frames = {name: each[slot, : length + 1].copy() for name, each in self._group_frames.items()}
        if interrupted is None:
            for sensor in (*self._frames.values(), *self._group_frames.values()):
                sensor[slot, 0] = sensor[slot, length]
            self._length[slot], self._last_action[slot] = 0, actions[-1]
        else:
            ends[:, -1] = not interrupted, interrupted, group_goes_on
            learned, group, steps = self._totals[slot].tolist()
            episode = Episode(float(self._game_returns[slot]), learned, group, int(steps))
            trajectory.episode = episode._replace(
                parameters_version=self._version_of[slot], began=int(self._began[slot])
            )
        return trajectory

    def _grow(self, slots: int, rows: int) -> None:
        added = slots - len(self._length)
        self._free += reversed(range(len(self._length), slots))
        self._length, self._game_returns = np.pad(self._length, (0, added)), np.pad(self._game_returns, (0, added))
        self._totals, self._began = np.pad(self._totals, ((0, added), (0, 0))), np.pad(self._began, (0, added))
        stores: list[dict[Any, np.ndarray]] = [self._frames, self._group_frames, self._columns]
        for store in stores:
            for name, old in store.items():
                store[name] = np.zeros((slots, rows, *old.shape[2:]), old.dtype)
                store[name][: len(old), : self._rows] = old
        self._rows = rows


def _widened(array: np.ndarray, axis: int, width: int) -> np.ndarray:
    wide = np.zeros((*array.shape[:axis], width, *array.shape[axis + 1 :]), array.dtype)
    wide[tuple(map(slice, array.shape))] = array
    return wide
