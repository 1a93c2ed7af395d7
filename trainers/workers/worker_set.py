"""Several workers, driven together or each at its own pace."""

from __future__ import annotations

import atexit
import inspect
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import methodcaller
from typing import Any, Self

from trainers.errors import ClusterError, PlayCoachError, WorkerError
from trainers.filters import MeanStdFilter
from trainers.workers.backends.base import Backend, ProcessBackend
from trainers.workers.backends.handle import WorkerHandle
from trainers.workers.base import Sync, merge_filter_deltas

logger = logging.getLogger(__name__)


class WorkerSet:
    """A set of workers, each made in its own process by `make_worker()`, which gets the worker's index if it
    needs an argument. As with any use of multiprocessing, a script needs an `if __name__ == "__main__":` guard.

    With `backend="ray"` they are actors, on the cluster that the program has joined or else on a private one.
    """

    def __init__(self, make_worker: Callable[..., Any], num_workers: int, backend: str | Backend = "process") -> None:
        self._make_worker, self._backend = make_worker, _named(backend) if isinstance(backend, str) else backend
        self._workers: list[WorkerHandle] = []
        self._last_syncs: dict[str, Sync] = {}  # For workers that start later.
        self._closed = False
        try:
            self.add_workers(num_workers)
        except BaseException:
            self.close()
            raise

    def __len__(self) -> int:
        return len(self._workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def add_workers(self, n: int) -> None:
        """They start with the weights and filters of the last sync."""
        self._require_open()
        added = range(len(self), len(self) + n)
        for index in added:
            self._workers.append(self._start(index))
            # Registered after a process exists, so it runs before multiprocessing's own wait for children.
            atexit.unregister(self.close)
            atexit.register(self.close)
        try:
            self._backend.require_cpus(self._workers)
        except ClusterError:
            for _ in added:
                self._workers.pop().stop()
            raise
        for index in added:
            self._bring_up_to_date(index)

    def foreach_worker(self, fn: Callable[[Any], Any]) -> list[Any]:
        """`fn(worker)` in every worker at once. One that dies is replaced, and the call tried once more."""
        self._require_open()
        outcomes = self._call(range(len(self)), fn)
        for last_try in (False, True):
            for index in [index for index, (error, _) in outcomes.items() if isinstance(error, WorkerError)]:
                logger.warning("%s Starting another.", outcomes[index][0])
                self.replace(index)
                if not last_try:
                    outcomes |= self._call([index], fn)
        for error, _ in outcomes.values():
            if error:
                raise error
        return [outcomes[index][1] for index in range(len(self))]

    def sync_weights(self, weights: Any) -> None:
        self._sync("weights", Sync(weights=self.share(weights)))

    def sync_filters(self, filters: Mapping[str, MeanStdFilter]) -> None:
        """Merge into `filters` what every worker has seen since the last sync, and give all workers the result."""
        for deltas in self.foreach_worker(methodcaller("get_filters", flush_after=True)):
            merge_filter_deltas(filters, deltas)
        merged = {name: each.copy() for name, each in filters.items()}
        for each in merged.values():
            each.reset_buffer()
        self._sync("filters", Sync(filters=self.share(merged)))

    def share(self, value: Any) -> Any:
        """A stand-in that arrives as `value` inside a call. On Ray it is sent once, through the object store."""
        return self._backend.share(value)

    def submit(self, index: int, fn: Callable[[Any], Any], patience: float = math.inf) -> None:
        """Start `fn(worker)` in one idle worker. Follow with `wait` and `result`.

        A worker that has been waited on for more than `patience` seconds is taken for frozen, and killed.
        """
        self._workers[index].submit(fn, patience)

    def wait(self, timeout: float) -> list[int]:
        """The workers whose call has ended; empty if none has within `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            busy = {index: worker for index, worker in enumerate(self._workers) if worker.busy}
            ready = [index for index, worker in busy.items() if worker.poll()]
            left = deadline - time.monotonic()
            if ready or left <= 0 or not busy:
                return ready
            self._backend.wait(list(busy.values()), min(left, 0.5))

    def result(self, index: int) -> Any:
        """Raises what the call raised, or WorkerError if the worker died."""
        return self._workers[index].result()

    def replace(self, index: int) -> None:
        self._workers[index].stop()
        self._workers[index] = self._start(index)
        self._bring_up_to_date(index)

    def close(self) -> None:
        self._closed = True
        atexit.unregister(self.close)
        for worker in self._workers:
            worker.ask_to_stop()
        while self._workers:
            self._workers.pop().stop()
        self._backend.close()

    def _start(self, index: int) -> WorkerHandle:
        make = self._make_worker
        try:
            inspect.signature(make).bind()
        except TypeError:
            make = partial(make, index)
        return self._backend.start(make, f"Worker {index}")

    def _sync(self, kind: str, sync: Sync) -> None:
        self.foreach_worker(sync)
        self._last_syncs[kind] = sync

    def _bring_up_to_date(self, index: int) -> None:
        for sync in self._last_syncs.values():
            if error := self._call([index], sync)[index][0]:
                raise error

    def _call(self, indexes: Iterable[int], fn: Callable[[Any], Any]) -> dict[int, tuple[Exception | None, Any]]:
        """Every answer is collected before any error is raised, so the set stays usable."""
        waiting = set(indexes)
        outcomes: dict[int, tuple[Exception | None, Any]] = {}
        for index in sorted(waiting):
            if self._workers[index].busy:  # An interrupted call must not answer this one.
                self.replace(index)
            self.submit(index, fn)
        while waiting:
            for index in waiting & set(self.wait(1)):
                waiting.remove(index)
                try:
                    outcomes[index] = None, self.result(index)
                except Exception as error:
                    outcomes[index] = error, None
        return outcomes

    def _require_open(self) -> None:
        if self._closed:
            raise PlayCoachError("This WorkerSet has been closed. Make a new one.")


def _named(backend: str) -> Backend:
    if backend == "ray":
        from trainers.workers.backends.ray_actors import RayBackend

        return RayBackend()
    if backend != "process":
        raise PlayCoachError(f"There is no back end {backend!r}.\nFix: give 'process' or 'ray'.")
    return ProcessBackend()
