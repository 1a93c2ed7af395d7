"""What a WorkerSet expects of a worker."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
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
        return {name: held.flushed() if flush_after else held.copy() for name, held in self.filters.items()}

    def sync_filters(self, filters: Mapping[str, MeanStdFilter]) -> None:
        for name, held in self.filters.items():
            if name in filters:
                held.sync(filters[name])

    def apply(self, fn: Callable[[Self], T]) -> T:
        return fn(self)

    def close(self) -> None:  # noqa: B027 - most workers hold nothing
        pass
