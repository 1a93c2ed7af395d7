"""Find the exit of a new maze each time, seen through a grid sensor. The only reward is 1, at the exit."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena

_ROOMS, _SIGHT, _SHORTCUTS = 5, 4, 3
_SIDE = 2 * _ROOMS + 1
_MOVES = np.array([[0, 0], [-1, 0], [0, 1], [1, 0], [0, -1]])  # None, then clockwise from north.
_WINDOW = np.arange(2 * _SIGHT + 1)


def _walls(rng: np.random.Generator) -> np.ndarray:
    """A maze that is dug depth first, with a few more walls taken out."""
    walls, path = np.ones((_SIDE, _SIDE), bool), [(1, 1)]
    walls[1, 1] = False
    while path:
        row, column = path[-1]
        near = [(row - 2, column), (row + 2, column), (row, column - 2), (row, column + 2)]
        if fresh := [cell for cell in near if 0 < min(cell) <= max(cell) < _SIDE and walls[cell]]:
            path.append(cell := fresh[rng.integers(len(fresh))])
            walls[cell] = walls[(row + cell[0]) // 2, (column + cell[1]) // 2] = False
        else:
            path.pop()
    inner = np.argwhere(walls[1:-1, 1:-1]) + 1
    walls[tuple(rng.permutation(inner[inner.sum(axis=1) % 2 == 1])[:_SHORTCUTS].T)] = False
    return walls


class Labyrinth(Arena):
    """Sees the 9x9 cells around it, with a channel for walls and one for the exit, which is in the far corner."""

    KEY = "Labyrinth?team=0"
    SPEC = BehaviorSpec([observation_spec([len(_WINDOW), len(_WINDOW), 2], "GridSensor")], ActionSpec(0, (5,)))
    AGENTS = 10
    STEP_LIMIT = 150

    def allocate(self) -> None:
        self.map = np.zeros((self.count, _SIDE + 2 * _SIGHT, _SIDE + 2 * _SIGHT, 2), np.uint8)
        self.maze = self.map[:, _SIGHT:-_SIGHT, _SIGHT:-_SIGHT]
        self.maze[:, -2, -2, 1] = 255
        self.cell = np.zeros((self.count, 2), int)

    def restart(self, agents: np.ndarray) -> None:
        self.maze[agents, :, :, 0] = [255 * _walls(self.rng) for _ in agents]
        self.cell[agents] = 1

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        wanted = self.cell + _MOVES[actions.discrete[:, 0]]
        is_wall, is_exit = self.maze[np.arange(self.count), *wanted.T].T > 0
        self.cell = np.where(is_wall[:, None], self.cell, wanted)
        return is_exit.astype(float), is_exit

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        rows, columns = self.cell[agents].T[:, :, None] + _WINDOW
        return [self.map[agents[:, None, None], rows[:, :, None], columns[:, None]]]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Keeps its left hand on the wall."""
        ways = (memory[:, :1].astype(int) + np.array([-1, 0, 1, 2])) % 4
        is_wall = obs[0][:, *(_SIGHT + _MOVES[1:]).T, 0]
        way = np.take_along_axis(ways, np.take_along_axis(is_wall, ways, 1).argmin(axis=1, keepdims=True), 1)
        memory[:, :1] = way
        return ActionTuple(discrete=way + 1)
