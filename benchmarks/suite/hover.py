"""Keep a drone at a marker in gusts of wind: up to 0.1 a step, the nearer the more, and -1 for drifting 3 m away.

Its author forgot to observe the velocity.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    around,
    points,
    scatter,
    stick,
    vector,
    vector_spec,
)

_FARTHEST, _THRUST, _GUST = 3, 0.05, 0.015


class Hover(Arena):
    """Sees its place and the marker's."""

    KEY = "Hover?team=0"
    SPEC = BehaviorSpec([vector_spec(4)], ActionSpec(2, ()))
    AGENTS = 10
    STEP_LIMIT = 500

    def allocate(self) -> None:
        self.place, self.velocity, self.marker = np.zeros((3, self.count), complex)

    def restart(self, agents: np.ndarray) -> None:
        self.marker[agents] = 5j + scatter(self.rng, 2 + 1j, len(agents))
        self.place[agents] = self.marker[agents] + around(self.rng, 0, 1.5, len(agents))
        self.velocity[agents] = around(self.rng, 0, 0.15, len(agents))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        push = _THRUST * stick(actions.continuous) + points(self.rng.normal(0, _GUST, (self.count, 2)))[0]
        self.place, self.velocity = self.place + self.velocity + push / 2, self.velocity + push
        share = np.abs(self.place - self.marker) / _FARTHEST
        return np.where(share > 1, -1, 0.1 * (1 - share)), share > 1

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [vector(self.place[agents], self.marker[agents])]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Takes its velocity from the last two places."""
        offset = obs[0][:, 2:] - obs[0][:, :2]
        change = (offset - memory[:, :2]) * memory[:, 2:3]
        memory[:, :2], memory[:, 2] = offset, 1
        return ActionTuple((2 * offset + 9 * change).clip(-1, 1))


class StackedHover(Hover):
    """For the baseline: with Stacked Vectors at 9, as in ML-Agents' 3DBallHard."""

    SPEC = BehaviorSpec([vector_spec(9 * 4)], Hover.SPEC.action_spec)

    def allocate(self) -> None:
        super().allocate()
        self.earlier = np.zeros((self.count, 8 * 4), np.float32)

    def restart(self, agents: np.ndarray) -> None:
        super().restart(agents)
        self.earlier[agents] = 0

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.earlier = self.observe(np.arange(self.count))[0][:, 4:]
        return super().advance(actions)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [np.hstack([self.earlier[agents], *super().observe(agents)])]
