"""Among a changing number of fruits, point to the side on which the wanted kind lies: 0.2 if right, five times.

The fruits come in any order, and only the goal signal says which kind is wanted. Blind to either, an agent
can do little better than guess.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena

KINDS, SIDES = 6, 4
_DIRECTIONS = np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])


class Pick(Arena):
    """Sees a buffer of fruits, each a one-hot kind and a position, and the wanted kind as a goal signal."""

    KEY = "Pick?team=0"
    SPEC = BehaviorSpec(
        [observation_spec([KINDS, KINDS + 2], "BufferSensor"), observation_spec([KINDS], "GoalSensor", goal=True)],
        ActionSpec(0, (SIDES,)),
    )
    AGENTS = 32
    STEP_LIMIT = 5
    BEST_RETURN = 1.0

    def allocate(self) -> None:
        self.fruits = np.zeros((self.count, KINDS, KINDS + 2), np.float32)
        self.wanted, self.side = np.zeros((2, self.count), int)

    def restart(self, agents: np.ndarray) -> None:
        count, rows = len(agents), np.arange(len(agents))
        most = self.parameters.draw("most_fruits", KINDS, count).clip(1, KINDS).astype(int)
        number = self.rng.integers(np.minimum(most, 2), most + 1)
        kinds, sides = self.rng.random((count, KINDS)).argsort(axis=1), self.rng.integers(SIDES, size=(count, KINDS))
        places = _DIRECTIONS[sides] + self.rng.uniform(-0.3, 0.3, (count, KINDS, 2))
        is_there = np.arange(KINDS) < number[:, None]
        self.fruits[agents] = np.concatenate([np.eye(KINDS)[kinds], places], axis=2) * is_there[:, :, None]
        chosen = self.rng.integers(number)
        self.wanted[agents], self.side[agents] = kinds[rows, chosen], sides[rows, chosen]

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        reward = (actions.discrete[:, 0] == self.side) / self.STEP_LIMIT
        self.restart(np.arange(self.count))
        return reward, self.age + 1 == self.STEP_LIMIT

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [self.fruits[agents], np.eye(KINDS, dtype=np.float32)[self.wanted[agents]]]
