"""Drawing rows in proportion to their priority, in logarithmic time."""

from __future__ import annotations

import numpy as np


class SumTree:
    def __init__(self, capacity: int) -> None:
        self._depth = (capacity - 1).bit_length()
        self._first_leaf = 1 << self._depth
        self._sums = np.zeros(2 * self._first_leaf)

    @property
    def total(self) -> float:
        return float(self._sums[1])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._sums[self._first_leaf + rows]

    def __setitem__(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        nodes = self._first_leaf + rows
        self._sums[nodes] = values
        for _ in range(self._depth):
            nodes = nodes // 2
            self._sums[nodes] = self._sums[2 * nodes] + self._sums[2 * nodes + 1]

    def find(self, mass: np.ndarray) -> np.ndarray:
        """The rows at which the running sum passes each `mass` in [0, total)."""
        nodes = np.ones(len(mass), np.int64)
        for _ in range(self._depth):
            left = self._sums[2 * nodes]
            go_right = (mass >= left) & (self._sums[2 * nodes + 1] > 0)
            mass, nodes = mass - left * go_right, 2 * nodes + go_right
        return nodes - self._first_leaf
