"""The cost of changing an action, in units that follow the game's rewards."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.spaces import is_continuous, leaf_spaces
from trainers.algorithms.signals.combined import game_rewards
from trainers.buffers import AgentBuffer
from trainers.connectors.actions import bounds_of
from trainers.policy import Policy
from trainers.trajectory import TrajectoryBatch

EXCESS_CHANGES = "excess_changes"  # A column of the store.
_AVERAGED_STEPS = 4000
_USUAL_COST, _USUAL_EPISODE, _LONG_EPISODE = 2, 100, 400  # In decisions.


class ChangeCost:
    """A change costs `action_change_cost` times the average reward of two decisions: nothing until rewards come.

    In a short episode, one decision earns much of the return, and in a long one too little for a critic to notice. So
    the cost also grows with the square root of the episodes' length.

    Only what a step changes beyond the average is charged. Otherwise it could pay to end an episode early.
    """

    def __init__(self, policy: Policy) -> None:
        self.weight = policy.config.action_change_cost
        boxes = [bounds_of(leaf) for leaf in leaf_spaces(policy.action_space) if is_continuous(leaf)]
        ranges = [np.where(bounded & (high > low), high - low, 2).ravel() for low, high, bounded in boxes]
        self._ranges = np.concatenate([[], *ranges])
        self._sums = dict.fromkeys(("steps", "episodes", "reward", "change"), 0.0)  # Older steps fade in them.

    @property
    def per_change(self) -> float:
        """In the game's reward."""
        length = 1 / max(self._mean("episodes"), 1 / _LONG_EPISODE)
        return self.weight * _USUAL_COST * self._mean("reward") * math.sqrt(length / _USUAL_EPISODE)

    def excess_changes(self, trajectories: TrajectoryBatch) -> np.ndarray:
        """[rows] of new experience, which it also takes into its averages."""
        changes, fading = self._changes(trajectories), math.exp(-len(trajectories) / _AVERAGED_STEPS)
        # Summed first, so that rewards which cancel out, as those for coming nearer do, count for little.
        reward = np.abs(trajectories.sums(game_rewards(trajectories))).sum()
        episodes = trajectories.last(AgentBuffer.DONES, AgentBuffer.MAX_STEP).sum()
        new = {"steps": len(changes), "episodes": episodes, "reward": reward, "change": changes.sum()}
        self._sums = {name: fading * total + float(new[name]) for name, total in self._sums.items()}
        return (changes - self._mean("change")).astype(np.float32)

    def statistics(self) -> dict[str, float]:
        stats = {"Policy/Action Change": self._mean("change"), "Policy/Action Change Cost": self.per_change}
        return stats if self.weight else {}

    def state_dict(self) -> dict[str, Any]:
        return dict(self._sums)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._sums |= state

    def _mean(self, name: str) -> float:
        return self._sums[name] / (self._sums["steps"] or 1)

    def _changes(self, trajectories: TrajectoryBatch) -> np.ndarray:
        """1 for each branch with another choice, and for continuous actions that all cross their whole range."""
        moves = np.abs(trajectories.column(AgentBuffer.ACTIONS) - trajectories.column(AgentBuffer.PREV_ACTION))
        size = len(self._ranges)
        changes = np.hstack([moves[:, :size] / (size * self._ranges), moves[:, size:] > 0]).sum(axis=1)
        firsts = trajectories.lengths.cumsum() - trajectories.lengths
        changes[firsts[[bool(each["starts_episode"]) for each in trajectories.attributes]]] = 0
        return np.asarray(changes)
