"""Standard output and error that outlive their reader, as after `| head` or when the terminal has closed."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

_NO_READER = (errno.EPIPE, errno.EIO, errno.EINVAL)  # A pipe, a terminal, and a pipe on Windows.


class _LastingStream:
    """A text stream that goes to the null device once nobody reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._dropped_without_reader():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropped_without_reader():
            self._stream.flush()

    @contextlib.contextmanager
    def _dropped_without_reader(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _NO_READER:
                raise
            # At the level of the descriptor, so that it also holds for libraries and for later child processes.
            with open(os.devnull, "wb") as null:
                os.dup2(null.fileno(), self._stream.fileno())


def tolerate_closed_output() -> None:
    """For our own processes. Python flushes both streams before it starts a process, and when it exits."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115 - open until the exit
        if not isinstance(stream, _LastingStream):
            setattr(sys, name, _LastingStream(stream))
