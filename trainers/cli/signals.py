"""Ctrl+C, other signals and a closed terminal, turned into a command's request to stop."""

from __future__ import annotations

import atexit
import contextlib
import logging
import signal
import time
from typing import Any, Self

from trainers.system.interrupts import SECONDS_TO_REACH_A_SAFE_POINT, STOP_SIGNALS, console_close_held

logger = logging.getLogger(__name__)


class StopRequest:
    """A block of code that asks `is_set()` when to stop.

    If it has not stopped after a moment, another Ctrl+C raises KeyboardInterrupt, once. Code that saves keeps that
    away with a SignalGuard.
    """

    def __init__(self) -> None:
        self._received: signal.Signals | None = None
        self._received_at = 0.0
        self._announced = self._has_raised = False
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        for number in STOP_SIGNALS:
            is_under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
            if not is_under_nohup:
                self._stack.callback(signal.signal, number, signal.signal(number, self._handle))
        self._stack.enter_context(console_close_held(lambda: self._receive(signal.SIGINT)))
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        if self._received:  # Further presses would only add a traceback to the exit.
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
        self._stack.close()
        return kind is KeyboardInterrupt and self._received is not None

    def is_set(self) -> bool:
        if self._received and not self._announced:
            self._announced = True
            logger.info("Stopping and saving.")
        return self._received is not None

    @property
    def exit_code(self) -> int:
        """The keyboard is how a run is meant to be ended early, so that is no failure."""
        return 128 + self._received if self._received and self._received.name in ("SIGTERM", "SIGHUP") else 0

    def _receive(self, number: int) -> None:
        if not self._received:
            self._received, self._received_at = signal.Signals(number), time.monotonic()

    def _handle(self, number: int, frame: Any) -> None:
        self._receive(number)
        is_overdue = time.monotonic() - self._received_at >= SECONDS_TO_REACH_A_SAFE_POINT
        if number == signal.SIGINT and is_overdue and not self._has_raised:
            self._has_raised = True
            raise KeyboardInterrupt
