"""Buffers that keep the newest rows and sample them with replacement."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from trainers.buffers.agent_buffer import AgentBuffer
from trainers.buffers.sample_batch import MultiAgentBatch, SampleBatch
from trainers.buffers.sum_tree import SumTree

_LEAST_PRIORITY = 1e-6


class ReplayBuffer:
    """A ring of `capacity` rows, allocated at the first `add`.

    A sample has two more columns: `weights`, and `batch_indexes` for `update_priorities`.
    """

    INDEXES = "batch_indexes"

    def __init__(self, capacity: int = 10_000, *, seed: int | None = None) -> None:
        if capacity < 1:
            raise ValueError(f"capacity is {capacity}; it must be at least 1.")
        self.capacity = int(capacity)
        self.rng = np.random.default_rng(seed)
        self._columns: dict[str, np.ndarray] = {}
        self.added = self._sampled = 0  # In rows, since the start.

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def columns(self) -> Mapping[str, np.ndarray]:
        """The ring itself. The k-th row ever added is row k % capacity."""
        return self._columns

    def add(self, batch: SampleBatch | MultiAgentBatch) -> None:
        if isinstance(batch, MultiAgentBatch):  # Its behaviors' rows are pooled, and so must be alike.
            batch = SampleBatch.concat_samples(list(batch.batches_by_behavior.values()))
        columns = {name: c for name, c in batch.items() if name not in (SampleBatch.WEIGHTS, self.INDEXES)}
        if not len(batch):
            return
        if not self._columns:
            self.keep_columns_of(SampleBatch(columns))
        new, own = ({name: c.shape[1:] for name, c in each.items()} for each in (columns, self._columns))
        if new != own:
            raise ValueError(f"This batch has rows of {new}, but the buffer holds rows of {own}.")
        rows = (self.added + np.arange(len(batch)))[-self.capacity :] % self.capacity
        self.overwrite(rows, SampleBatch(columns)[-self.capacity :])
        self.added += len(batch)

    def overwrite(self, rows: np.ndarray, batch: SampleBatch) -> None:
        """Put a batch in these rows of `columns`."""
        for name, column in batch.items():
            if not np.can_cast(column.dtype, self._columns[name].dtype, "same_kind"):
                # A first batch of whole-number rewards must not round all the later ones.
                self._columns[name] = self._columns[name].astype(np.result_type(column, self._columns[name]))
            self._columns[name][rows] = column

    def keep_columns_of(self, batch: SampleBatch) -> None:
        """Drop the columns that this batch lacks. Those that it adds, or has in another shape, start as zeros."""
        own, self._columns = self._columns, {}
        for name, column in batch.items():
            fits = name in own and own[name].shape[1:] == column.shape[1:]
            self._columns[name] = own[name] if fits else np.zeros((self.capacity, *column.shape[1:]), column.dtype)

    def sample(self, n: int, beta: float | None = None) -> AgentBuffer:
        """`n` rows; none if the buffer is empty. `beta` overrides that of a prioritized buffer."""
        if not len(self):
            return AgentBuffer()
        rows, weights = self.draw(n, beta)
        self._sampled += n
        columns = {name: column[rows] for name, column in self._columns.items()}
        return AgentBuffer({**columns, SampleBatch.WEIGHTS: weights, self.INDEXES: rows})

    def update_priorities(self, indexes: Any, priorities: Any) -> None:
        pass

    def stats(self, debug: bool = False) -> dict[str, Any]:
        stats = {"num_entries": len(self), "added_count": self.added, "sampled_count": self._sampled}
        if debug:
            stats["size_bytes"] = sum(column.nbytes for column in self._columns.values())
        return stats

    def get_state(self) -> dict[str, Any]:
        """A copy of the rows, oldest first, with the counts and the random state."""
        rows = self._oldest_first()
        columns = {name: column[rows] for name, column in self._columns.items()}
        rng = self.rng.bit_generator.state
        return {"version": 1, "columns": columns, "added": self.added, "sampled": self._sampled, "rng": rng}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """The capacity may differ from the saved buffer's; the newest rows are kept."""
        batch = SampleBatch(state["columns"])
        self._columns, self._sampled = {}, state["sampled"]
        self.added = state["added"] - len(batch) if len(batch) >= self.capacity else 0
        self.add(batch)
        self.rng.bit_generator.state = state["rng"]

    def _oldest_first(self) -> np.ndarray:
        return np.arange(self.added - len(self), self.added) % self.capacity

    def draw(self, n: int, beta: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """(the rows of `columns` that a sample would have, their weights)."""
        return self.rng.integers(len(self), size=n), np.ones(n, np.float32)


class PrioritizedReplayBuffer(ReplayBuffer):
    """Draws rows in proportion to priority ** `alpha`. New rows get the highest priority seen.

    `weights` undo that bias to the degree `beta`, and are scaled so that a sample's largest is 1.
    """

    def __init__(
        self, capacity: int = 10_000, alpha: float = 0.6, *, beta: float = 0.4, seed: int | None = None
    ) -> None:
        super().__init__(capacity, seed=seed)
        if alpha < 0:
            raise ValueError(f"alpha is {alpha}; it must be 0 or more.")
        self.alpha, self.beta = alpha, beta
        self._tree, self._highest = SumTree(self.capacity), 1.0

    def update_priorities(self, indexes: Any, priorities: Any) -> None:
        """`indexes` are a sample's `batch_indexes`. The sign of a priority is ignored."""
        rows, sizes = np.asarray(indexes, np.int64), np.abs(np.asarray(priorities, float))
        if rows.shape != sizes.shape or not np.isfinite(sizes).all() or ((rows < 0) | (rows >= len(self))).any():
            raise ValueError("Give one finite priority for each of a sample's batch_indexes.")
        self._tree[rows] = mass = np.maximum(sizes, _LEAST_PRIORITY) ** self.alpha
        self._highest = float(mass.max(initial=self._highest))

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "priorities": self._tree[self._oldest_first()], "highest": self._highest}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._tree, self._highest = SumTree(self.capacity), state.get("highest", 1.0)
        super().set_state(state)
        if "priorities" in state:
            self._tree[self._oldest_first()] = state["priorities"][-self.capacity :]

    def overwrite(self, rows: np.ndarray, batch: SampleBatch) -> None:
        super().overwrite(rows, batch)
        self._tree[rows] = self._highest

    def draw(self, n: int, beta: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        rows = self._tree.find(self.rng.random(n) * self._tree.total)
        weights = self._tree[rows] ** -(self.beta if beta is None else beta)
        return rows, (weights / weights.max(initial=0)).astype(np.float32)
