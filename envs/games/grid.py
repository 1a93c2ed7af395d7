"""Walk to the green cell of a 4x4 grid, seen only by camera: +1 there, -1 on the red cell, -0.01 a step."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena

SIDE = 4
MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
_CELL_HEIGHT, _CELL_WIDTH = 16, 21
_COLOURS = np.array([[60, 120, 255], [40, 220, 60], [240, 40, 40]], np.uint8)


class Grid(Arena):
    """Moves that would leave the grid are masked. Taking one anyway is an error, as a check on trainers."""

    KEY = "GridWorld?team=0"
    SPEC = BehaviorSpec([observation_spec([64, 84, 3], "CameraSensor")], ActionSpec(0, (len(MOVES),)))
    AGENTS = 9
    STEP_LIMIT = 50
    # Over all layouts, the shortest path that avoids the red cell takes 284/105 steps.
    BEST_RETURN = 1 - 0.01 * 284 / 105

    def allocate(self) -> None:
        self.cells = np.zeros((self.count, 3, 2), int)  # Row and column of the agent, the goal and the pit.

    def restart(self, agents: np.ndarray) -> None:
        chosen = self.rng.random((len(agents), SIDE * SIDE)).argsort(axis=1)[:, :3]
        self.cells[agents] = np.stack(np.divmod(chosen, SIDE), axis=2)

    def forbidden(self, agents: np.ndarray) -> list[np.ndarray]:
        reached = self.cells[agents, :1] + MOVES
        return [((reached < 0) | (reached >= SIDE)).any(axis=2)]

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.cells[:, 0] += MOVES[actions.discrete[:, 0]]
        if self.cells.min() < 0 or self.cells.max() >= SIDE:
            raise ValueError("An agent took a masked action and left the grid.")
        won, lost = (self.cells[:, :1] == self.cells[:, 1:]).all(axis=2).T
        return -0.01 + won - lost, won | lost

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        board = np.zeros((len(agents), SIDE, SIDE, 3), np.uint8)
        cells = self.cells[agents]
        board[np.arange(len(agents))[:, None], cells[:, :, 0], cells[:, :, 1]] = _COLOURS
        return [board.repeat(_CELL_HEIGHT, axis=1).repeat(_CELL_WIDTH, axis=2)]
