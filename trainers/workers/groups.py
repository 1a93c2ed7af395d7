"""Who is in a group with whom, and what an agent's groupmates see, do and earn."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from trainers.buffers import AgentBuffer
from trainers.policy.policy import PolicyStep


class Mates(NamedTuple):
    """For some records of a step. Axis 1 of `frames` and `actions` is the groupmates, padded with zeros."""

    rewards: np.ndarray  # What they have earned since the agent's last decision.
    frames: dict[str, np.ndarray]
    actions: np.ndarray


class GroupStep(NamedTuple):
    goes_on: np.ndarray  # For each ended record: a groupmate's episode has not ended.
    of_ended: Mates | None
    of_deciding: Mates | None


class _Members(NamedTuple):
    agent_id: np.ndarray
    group_id: np.ndarray
    shown: list[np.ndarray]  # The latest action, then the latest observation of each sensor.

    def select(self, rows: np.ndarray) -> _Members:
        return _Members(self.agent_id[rows], self.group_id[rows], [array[rows] for array in self.shown])


class GroupTracker:
    """Follows the agents of one behavior key. Without `describes_mates`, it only tells whether groups go on.

    Groupmates that do not decide in a step count with their latest observation and action.
    """

    def __init__(self, describes_mates: bool) -> None:
        self._describes_mates = describes_mates
        self.clear()

    def clear(self) -> None:
        self._live: _Members | None = None
        self._pending = np.zeros(0, np.float32)

    def forget(self, agents: list[Any]) -> None:
        """These have left with no end to their episode."""
        if agents and self._live is not None:
            staying = np.flatnonzero(~np.isin(self._live.agent_id, agents))
            self._live, self._pending = self._live.select(staying), self._pending[staying]

    def advance(self, step: PolicyStep) -> GroupStep | None:
        """Take in one step. Gives None as long as no agent has been in a group."""
        in_groups = step.deciding is not None and np.count_nonzero(step.deciding.group_id)
        if self._live is None and not self._describes_mates and not in_groups:
            return None
        deciding = None
        if step.deciding and step.decision:
            shown = self._shown(step.decision.sample.values, step.decision.for_training)
            deciding = _Members(step.deciding.agent_id, step.deciding.group_id, shown)
        if self._live is None:
            if deciding is None:
                return None
            self._live = deciding.select(np.arange(0))
        before = self._live
        row_of = {agent: row for row, agent in enumerate(before.agent_id.tolist())}
        # An agent with no open episode gets row -1, for which the arrays below have an extra entry.
        ended_rows = np.array([row_of.pop(agent, -1) for agent in _ids(step.ended)], int)
        deciding_rows = np.array([row_of.pop(agent, -1) for agent in _ids(step.deciding)], int)
        silent, groups = np.array(list(row_of.values()), int), np.append(before.group_id, 0)
        rewards, survives = np.zeros(len(groups), np.float32), np.ones(len(groups))
        survives[ended_rows] = 0
        if step.ended and step.last_columns:
            rewards[ended_rows] = step.last_columns[AgentBuffer.REWARDS]
        if step.decision:
            rewards[deciding_rows] = step.decision.for_training[AgentBuffer.REWARDS]
        pending = np.append(self._pending, 0) + _sum_of_others(groups, rewards)
        goes_on = _sum_of_others(groups, survives)[ended_rows] > 0
        self._live = live = _joined([deciding, before.select(silent)])
        self._pending = np.concatenate([np.zeros(len(deciding_rows)), pending[silent]])
        if not self._describes_mates:
            return GroupStep(goes_on, None, None)
        of_ended = of_deciding = None
        if step.ended and step.last_columns:
            no_actions = np.zeros((len(ended_rows), *live.shown[0].shape[1:]), np.float32)
            # Negative ids keep a group that has ended apart from the same agents' next episode.
            ended = _Members(step.ended.agent_id, -groups[ended_rows], self._shown(no_actions, step.last_columns))
            # The group of an agent that died is whoever plays on, which can be that agent again.
            died = goes_on & ~step.ended.max_step
            wanted = np.where(goes_on, -ended.group_id, ended.group_id)
            of_ended = _mates(_joined([live, ended]), wanted, ended.agent_id, pending[ended_rows], also_itself=died)
        if deciding:
            of_deciding = _mates(live, deciding.group_id, deciding.agent_id, pending[deciding_rows])
        return GroupStep(goes_on, of_ended, of_deciding)

    def _shown(self, actions: np.ndarray, columns: dict[str, Any]) -> list[np.ndarray]:
        return [actions, *columns[AgentBuffer.OBS]] if self._describes_mates else []


def _ids(records: Any) -> list[Any]:
    return [] if records is None else records.agent_id.tolist()


def _joined(parts: list[_Members | None]) -> _Members:
    present = [part for part in parts if part is not None]
    ids, groups, shown = zip(*present, strict=True)
    return _Members(np.concatenate(ids), np.concatenate(groups), [np.concatenate(a) for a in zip(*shown, strict=True)])


def _sum_of_others(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each member, the sum over the rest of its group. Group 0 is no group."""
    index = np.unique(groups, return_inverse=True)[1]
    return np.where(groups != 0, np.bincount(index, values)[index] - values, 0)


def _mates(
    members: _Members, groups: np.ndarray, agents: np.ndarray, rewards: np.ndarray, also_itself: Any = False
) -> Mates:
    """For each of `agents`, the members of its entry of `groups`."""
    order = np.argsort(members.group_id, kind="stable")
    first, last = (np.searchsorted(members.group_id[order], groups, side) for side in ("left", "right"))
    sizes = np.where(groups != 0, last - first, 0)
    places = np.arange(sizes.max())
    rows = order[np.minimum(first[:, None] + places, len(order) - 1)]
    present = (places < sizes[:, None]) & (
        (members.agent_id[rows] != agents[:, None]) | np.reshape(also_itself, (-1, 1))
    )
    packed = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]
    rows, present = np.take_along_axis(rows, packed, 1), np.take_along_axis(present, packed, 1)
    actions, *sensors = shown = [array[rows] for array in members.shown]
    for array in shown:
        array[~present] = 0
    frames = {AgentBuffer.mates_obs_key(index): sensor for index, sensor in enumerate(sensors)}
    return Mates(rewards.astype(np.float32), frames | {AgentBuffer.MATES_PRESENT: present}, actions)
