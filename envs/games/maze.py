"""Follow a winding corridor to its far end, where the only reward is: 1. A random walk all but never gets there."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena

_MAP = [
    "S....",
    "####.",
    ".....",
    ".####",
    ".....",
    "####.",
    ".....",
    ".####",
    ".....",
    "####.",
    "G....",
]
_CELLS = np.array([list(row) for row in _MAP])
_IS_FLOOR = np.pad(_CELLS != "#", 1)
_START, _GOAL = (np.argwhere(mark == _CELLS)[0] + 1 for mark in "SG")
_CODES = np.eye(_IS_FLOOR.sum(), dtype=np.float32)
_NUMBERS = _IS_FLOOR.cumsum().reshape(_IS_FLOOR.shape) - 1
MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


class Maze(Arena):
    """Sees which cell it is in, as a one-hot code."""

    KEY = "Maze?team=0"
    SPEC = BehaviorSpec([observation_spec([len(_CODES)], "VectorSensor")], ActionSpec(0, (len(MOVES),)))
    AGENTS = 32
    STEP_LIMIT = 56
    BEST_RETURN = 1.0

    def allocate(self) -> None:
        self.cell = np.zeros((self.count, 2), int)

    def restart(self, agents: np.ndarray) -> None:
        self.cell[agents] = _START

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        wanted = self.cell + MOVES[actions.discrete[:, 0]]
        self.cell = np.where(_IS_FLOOR[tuple(wanted.T)][:, None], wanted, self.cell)
        arrived = (self.cell == _GOAL).all(axis=1)
        return arrived.astype(float), arrived

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [_CODES[_NUMBERS[tuple(self.cell[agents].T)]]]
