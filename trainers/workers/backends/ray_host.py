"""The inside of a Ray actor: it holds one worker, and answers calls as a worker's process does."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from envs.processes import Identities, descendants, identities
from trainers.system.imports import search_working_folder
from trainers.workers.backends.process import portable_error


class Reply(NamedTuple):
    outcome: bytes  # A pickled ("result" or "error", value).
    log_lines: list[tuple[str, int, str]]
    files: dict[str, tuple[int, bytes]]  # What is new in `log_folder()`, by name: (where it starts, its bytes).
    children: Identities | None  # Only in the first reply.


@cache
def log_folder() -> Path:
    """What a worker or its game writes here is copied to the run's folder."""
    return Path(tempfile.mkdtemp(prefix="playcoach-logs-"))


class Host:
    def __init__(self, working_folder: str, log_level: int) -> None:
        with contextlib.suppress(OSError):  # Another machine may not have it.
            os.chdir(working_folder)
        search_working_folder()
        self._log = BufferingHandler(capacity=sys.maxsize)
        self._sent: dict[str, int] = {}  # Bytes, by the name of a log file.
        self._worker: Any = None
        self._failure: Exception | None = None
        self._has_replied = False
        for package in ("envs", "trainers"):
            logging.getLogger(package).setLevel(log_level)
            logging.getLogger(package).handlers, logging.getLogger(package).propagate = [self._log], False

    def node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    def make(self, factory: bytes, refs: list[Any]) -> None:
        """What the factory shares is fetched only if it asks for it."""
        try:
            self._worker = _loads(factory, refs.__getitem__)()
        except Exception as error:
            self._failure = portable_error(error)

    def call(self, function: bytes, *shared: bytes) -> Reply:
        try:
            if self._failure:
                return self._reply(cloudpickle.dumps(("error", self._failure)))
            result = _loads(function, lambda index: pickle.loads(shared[index]))(self._worker)
            return self._reply(cloudpickle.dumps(("result", result)))
        except Exception as error:
            return self._reply(cloudpickle.dumps(("error", portable_error(error))))

    def close(self) -> Reply:
        if hasattr(self._worker, "close"):
            self._worker.close()
        reply = self._reply(b"")
        shutil.rmtree(log_folder(), ignore_errors=True)
        return reply

    def _reply(self, outcome: bytes) -> Reply:
        records, self._log.buffer = self._log.buffer, []
        lines = [(record.name, record.levelno, record.getMessage()) for record in records]
        files, children = {}, None
        for path in log_folder().iterdir():
            if path.is_file() and path.stat().st_size > (start := self._sent.get(path.name, 0)):
                with path.open("rb") as file:
                    file.seek(start)
                    files[path.name] = start, file.read()
                    self._sent[path.name] = file.tell()
        if not self._has_replied:
            self._has_replied, children = True, identities(descendants(os.getpid()))
        return Reply(outcome, lines, files, children)


def _loads(data: bytes, shared: Callable[[int], Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: Any) -> Any:
            return shared(index)

    return Unpickler(io.BytesIO(data)).load()
