"""What a WorkerSet expects of a worker, and how weights and filters travel between the two."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from trainers.filters import MeanStdFilter

T = TypeVar("T")


class Worker(ABC):
    @abstractmethod
    def sample(self) -> Any: ...

    @abstractmethod
    def compute_gradients(self, samples: Any) -> tuple[Any, dict[str, Any]]:
        """(gradients, info). The weights stay as they are."""

    @abstractmethod
    def apply_gradients(self, gradients: Any) -> None: ...

    @abstractmethod
    def get_weights(self) -> Any: ...

    @abstractmethod
    def set_weights(self, weights: Any) -> None: ...

    @property
    def filters(self) -> dict[str, MeanStdFilter]:
        """The live filters, by name."""
        return {}

    def get_filters(self, flush_after: bool = False) -> dict[str, MeanStdFilter]:
        """Copies. `flush_after` resets the live filters' buffers, so that nothing is reported twice."""
        return {name: own.flushed() if flush_after else own.copy() for name, own in self.filters.items()}

    def sync_filters(self, filters: Mapping[str, MeanStdFilter]) -> None:
        for name, own in self.filters.items():
            if name in filters:
                own.sync(filters[name])

    def apply(self, fn: Callable[[Self], T]) -> T:
        return fn(self)

    def close(self) -> None:  # noqa: B027 - most workers hold nothing
        pass


@dataclass
class Sync:
    """New weights and filters for a worker. A WorkerSet's syncs and the training loop's requests all carry one."""

    weights: Any = None
    filters: Any = None  # By name.

    def __call__(self, worker: Worker) -> None:
        if self.weights is not None:
            worker.set_weights(self.weights)
        if self.filters is not None:
            worker.sync_filters(self.filters)


def merge_filter_deltas(filters: Mapping[str, MeanStdFilter], deltas: Mapping[str, MeanStdFilter]) -> None:
    """Add to `filters` what a worker has seen. `deltas` are from its `get_filters(flush_after=True)`."""
    for name, delta in deltas.items():
        if name in filters:
            filters[name].apply_changes(delta)
