"""Named columns of equal length."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, Self

import numpy as np


class SampleBatch:
    """`batch[name]` is a column; `batch[rows]`, with a slice or an index array, is a batch.

    Arrays are kept as they are given, uncopied. `count` and `len()` are the number of rows.
    """

    OBS = "obs"
    NEXT_OBS = "next_obs"
    ACTIONS = "actions"
    REWARDS = "rewards"
    DONES = "dones"
    INFOS = "infos"
    WEIGHTS = "weights"

    def __init__(self, mapping: Mapping[str, Any] | SampleBatch | None = None, **columns: Any) -> None:
        named = columns if mapping is None else {**mapping, **columns}
        self._columns = {name: np.asarray(values) for name, values in named.items()}
        lengths = {column.shape[:1] for column in self._columns.values()}
        if len(lengths) > 1 or () in lengths:
            shapes = {name: column.shape for name, column in self._columns.items()}
            raise ValueError(f"Columns must have the same number of rows, but their shapes are {shapes}.")

    @property
    def count(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __len__(self) -> int:
        return self.count

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        rows: Any = [key] if isinstance(key, int | np.integer) else key
        return type(self)({name: column[rows] for name, column in self._columns.items()})

    def __setitem__(self, name: str, values: Any) -> None:
        column = np.asarray(values)
        if column.ndim == 0 or (self._columns and len(column) != self.count):
            raise ValueError(f"Column {name!r} has shape {column.shape}, but the batch has {self.count} rows.")
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.count} rows: {', '.join(self._columns)})"

    def keys(self) -> KeysView[str]:
        return self._columns.keys()

    def values(self) -> ValuesView[np.ndarray]:
        return self._columns.values()

    def items(self) -> ItemsView[str, np.ndarray]:
        return self._columns.items()

    def get(self, name: str, default: Any = None) -> Any:
        return self._columns.get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        return self._columns.pop(name, *default)

    def slice(self, start: int, end: int) -> Self:
        return self[start:end]

    def copy(self) -> Self:
        return type(self)({name: column.copy() for name, column in self.items()})

    def concat(self, other: SampleBatch) -> Self:
        return self.concat_samples([self, other])

    __add__ = concat

    @classmethod
    def concat_samples(cls, batches: Sequence[SampleBatch], names: Sequence[str] | None = None) -> Self:
        """One batch of all their rows; with `names`, of those columns only."""
        batches = [batch for batch in batches if batch.keys()]
        if names is None:
            names = list(batches[0]) if batches else []
            if odd := next((batch for batch in batches if batch.keys() != batches[0].keys()), None):
                raise ValueError(f"Batches differ in their columns: {sorted(odd.keys() ^ set(names))}.")
        return cls({name: np.concatenate([batch._columns[name] for batch in batches]) for name in names})


class MultiAgentBatch:
    """One batch for each behavior. `count` and `len()` are the steps of the game that they cover."""

    def __init__(self, batches_by_behavior: Mapping[str, SampleBatch], env_steps: int) -> None:
        self.batches_by_behavior = dict(batches_by_behavior)
        self.count = env_steps

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, behavior: str) -> SampleBatch:
        return self.batches_by_behavior[behavior]

    def env_steps(self) -> int:
        return self.count
