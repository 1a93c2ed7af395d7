"""Connect Four against the game's own opponent: 1 for a win, and -1 for a loss. There is no Max Step.

The opponent takes a win when it has one, blocks every other threat, and otherwise drops its piece anywhere.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import NO_MAX_STEP, Arena
from envs.games.plane import (
    vector_spec,
)

_ROWS, _COLUMNS = 6, 7


def _lines() -> np.ndarray:
    """[lines, cells]: every four cells in a row."""
    starts = [(row, column) for row in range(_ROWS) for column in range(_COLUMNS)]
    return np.array(
        [
            np.isin(np.arange(_ROWS * _COLUMNS), [(row + i * up) * _COLUMNS + column + i * right for i in range(4)])
            for row, column in starts
            for up, right in ((0, 1), (1, 0), (1, 1), (1, -1))
            if row + 3 * up < _ROWS and 0 <= column + 3 * right < _COLUMNS
        ],
        np.float32,
    )


_LINES = _lines()


def _heights(board: np.ndarray) -> np.ndarray:
    return (board != 0).reshape(-1, _ROWS, _COLUMNS).sum(axis=1)


def _at(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The value in each column at its row, or 0 above the board."""
    return np.take_along_axis(cells, rows.clip(max=_ROWS - 1) * _COLUMNS + np.arange(_COLUMNS), 1) * (rows < _ROWS)


def _winning_cells(board: np.ndarray, side: int) -> np.ndarray:
    return (board @ _LINES.T == 3 * side) @ _LINES > 0


class Connect(Arena):
    """Sees each cell as 1, -1 or 0. Full columns are masked."""

    KEY = "Connect?team=0"
    SPEC = BehaviorSpec([vector_spec(_ROWS * _COLUMNS)], ActionSpec(0, (_COLUMNS,)))
    AGENTS = 10
    STEP_LIMIT = NO_MAX_STEP

    def allocate(self) -> None:
        self.board = np.zeros((self.count, _ROWS * _COLUMNS), np.float32)

    def restart(self, agents: np.ndarray) -> None:
        self.board[agents] = 0
        second = agents[self.rng.random(len(agents)) < 0.5]
        self.board[second, self.rng.integers(_COLUMNS, size=len(second))] = -1

    def forbidden(self, agents: np.ndarray) -> list[np.ndarray]:
        return [self.board[agents, -_COLUMNS:] != 0]

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        won = self._drop(np.arange(self.count), actions.discrete[:, 0], 1)
        heights = _heights(self.board)
        wins, blocks = (_at(_winning_cells(self.board, side), heights) for side in (-1, 1))
        liking = 4 * wins + 2 * blocks * (self.rng.random((self.count, 1)) < 0.5) + self.rng.random(heights.shape)
        playing = np.flatnonzero(~won & ~self.board.all(axis=1))
        lost = self._drop(playing, np.where(heights < _ROWS, liking, -1).argmax(axis=1)[playing], -1)
        return 1.0 * won - lost, won | lost | self.board.all(axis=1)

    def _drop(self, boards: np.ndarray, columns: np.ndarray, side: int) -> np.ndarray:
        """Gives the boards that this side has won. A full column is an IndexError, as a check on trainers."""
        self.board[boards, _heights(self.board)[boards, columns] * _COLUMNS + columns] = side
        return (self.board @ _LINES.T == 4 * side).any(axis=1)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [self.board[agents]]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Wins, or blocks, or builds on its open lines without giving the opponent a win."""
        board, heights = obs[0], _heights(obs[0])
        threats = _winning_cells(board, -1)
        promise = (3 ** ((board > 0) @ _LINES.T) * ((board < 0) @ _LINES.T == 0)) @ _LINES
        liking = _at(1e5 * _winning_cells(board, 1) + 1e4 * threats + promise, heights) - 1e3 * _at(
            threats, heights + 1
        )
        return ActionTuple(discrete=np.where(heights < _ROWS, liking, -np.inf).argmax(axis=1)[:, None])
