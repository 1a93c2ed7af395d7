"""What a WorkerSet expects of the place where its workers run, and the back end of local processes."""

from __future__ import annotations

import contextlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from typing import Any

from trainers.workers.backends.handle import WorkerHandle
from trainers.workers.backends.process import WorkerProcess

_MOST_PIPES_ON_WINDOWS = 63  # In one wait, before Python 3.13.


class Backend(ABC):
    @abstractmethod
    def start(self, make_worker: Callable[[], Any], label: str) -> WorkerHandle: ...

    def require_cpus(self, workers: Sequence[Any]) -> None:  # noqa: B027 - processes share the cores
        """Raise unless all of these get a place soon."""

    @abstractmethod
    def wait(self, busy: Sequence[Any], timeout: float) -> None:
        """Until one of these may have answered."""

    def share(self, value: Any) -> Any:
        """A stand-in for a value that several workers get. Inside a submitted call, it arrives as the value."""
        return value

    def close(self) -> None:  # noqa: B027 - only a cluster has a connection to close
        pass


class ProcessBackend(Backend):
    def start(self, make_worker: Callable[[], Any], label: str) -> WorkerProcess:
        return WorkerProcess(make_worker, label)

    def wait(self, busy: Sequence[WorkerProcess], timeout: float) -> None:
        if sys.platform == "win32" and len(busy) > _MOST_PIPES_ON_WINDOWS:
            # The caller polls every worker after a wait, so a short one serves the others too.
            busy, timeout = busy[:_MOST_PIPES_ON_WINDOWS], min(timeout, 0.01)
        with contextlib.suppress(InterruptedError):  # How Windows reports a Ctrl+C that was handled.
            wait([worker.connection for worker in busy], timeout)
