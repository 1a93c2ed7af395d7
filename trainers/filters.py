"""Running mean and standard deviation that can be merged across workers."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

__all__ = ["MeanStdFilter"]

_MOST_PENDING_BATCHES = 64
# An outlier is this many deviations from the mean, and also this far: a flag that is seldom set is none.
_OUTLIER_DEVIATIONS, _OUTLIER_DISTANCE = 20, 10
_ROWS_TO_TRUST, _NO_MEASURE = 100, 1e15  # Games write float.MaxValue for "nothing there".


class Moments(NamedTuple):
    """Never changed in place, so filters can share them."""

    n: int
    mean: np.ndarray
    squares: np.ndarray  # The sum of squared distances from the mean.

    @classmethod
    def of(cls, rows: np.ndarray) -> Moments:
        mean = rows.sum(axis=0, dtype=np.float64) / max(len(rows), 1)
        return cls(len(rows), mean, np.square(rows - mean).sum(axis=0))

    def merged(self, other: Moments) -> Moments:
        if not other.n:
            return self
        n, gap = self.n + other.n, other.mean - self.mean
        squares = self.squares + other.squares + np.square(gap) * (self.n * other.n / n)
        return Moments(n, self.mean + gap * (other.n / n), squares)


class MeanStdFilter:
    """Standardises values of one shape, singly or in batches. `std` is that of the population."""

    def __init__(self, shape: Sequence[int] | int = ()) -> None:
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        self.moments = Moments.of(np.empty((0, *self.shape)))
        self._buffer = self.moments
        self._pending: list[np.ndarray] = []

    def __call__(self, value: Any, update: bool = True) -> np.ndarray:
        rows = self._rows(value)
        if update:
            seen = Moments.of(rows)
            self.moments, self._buffer = self.moments.merged(seen), self._buffer.merged(seen)
        std = self.std
        return (np.asarray(value) - self.mean) / np.where(std > 1e-12, std, 1)

    def __repr__(self) -> str:
        return f"MeanStdFilter(shape={self.shape}, count={self.count})"

    @property
    def count(self) -> int:
        return self.moments.n

    @property
    def mean(self) -> np.ndarray:
        return self.moments.mean.copy()

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.moments.squares / max(self.count, 1))

    @property
    def buffer(self) -> Moments:
        """What this filter has seen since `reset_buffer()`."""
        if self._pending:
            rows = self._without_outliers(np.concatenate(self._pending))
            self._buffer, self._pending = self._buffer.merged(Moments.of(rows)), []
        return self._buffer

    def record(self, value: Any) -> None:
        """Add to the buffer only: the statistics in use stay until a merge brings this back. Very cheap.

        An outlier counts as 20 deviations, so one does little harm, and a lasting change of scale is soon followed.
        """
        self._pending.append(self._rows(value).copy())
        if len(self._pending) >= _MOST_PENDING_BATCHES:
            self._buffer = self.buffer

    def reset_buffer(self) -> None:
        self._buffer = Moments.of(np.empty((0, *self.shape)))
        self._pending = []

    def copy(self) -> MeanStdFilter:
        self._buffer = self.buffer
        twin = copy.copy(self)
        twin._pending = []
        return twin

    def flushed(self) -> MeanStdFilter:
        """A copy. This filter's buffer is then reset, so that nothing is reported twice."""
        twin = self.copy()
        self.reset_buffer()
        return twin

    def sync(self, other: MeanStdFilter) -> None:
        """Take over the other's state, buffer included."""
        self._require_shape(other.shape)
        self.moments, self._buffer, self._pending = other.moments, other.buffer, []

    def apply_changes(self, other: MeanStdFilter) -> None:
        """Merge in what the other has seen since its last reset. This filter's buffer stays as it is."""
        self._require_shape(other.shape)
        self.moments = self.moments.merged(other.buffer)

    def state_dict(self) -> dict[str, Any]:
        """Plain numbers and lists."""
        return {"count": self.count, "mean": self.mean.tolist(), "squares": self.moments.squares.tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._require_shape(np.shape(state["mean"]))
        self.moments = Moments(state["count"], np.array(state["mean"], float), np.array(state["squares"], float))
        self.reset_buffer()

    def _without_outliers(self, rows: np.ndarray) -> np.ndarray:
        if self.count >= _ROWS_TO_TRUST or not len(rows):
            centre, spread = self.moments.mean, np.sqrt((self.moments.squares + 1) / (self.count + 1))
        else:
            sound = np.where(np.abs(rows) < _NO_MEASURE, rows, 0)
            centre = np.median(sound, axis=0) if len(rows) > 2 else np.zeros(self.shape)
            spread = np.quantile(np.abs(sound - centre), 0.9, axis=0, method="lower") + 1
        gaps, limit = rows - centre.astype(np.float64), _OUTLIER_DEVIATIONS * spread
        is_outlier = np.abs(gaps) > np.maximum(limit, _OUTLIER_DISTANCE)
        if not is_outlier.any():
            return rows
        return np.where(is_outlier, centre + np.sign(gaps) * limit * (np.abs(gaps) < _NO_MEASURE), rows)

    def _rows(self, value: Any) -> np.ndarray:
        array = np.asarray(value)
        self._require_shape(array.shape[max(array.ndim - len(self.shape), 0) :])
        return array.reshape(-1, *self.shape)

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self.shape:
            raise ValueError(f"This filter is for values of shape {self.shape}, not {shape}.")
