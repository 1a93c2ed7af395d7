"""Ctrl+C, other signals and a closed terminal, turned into a command's request to stop."""

from __future__ import annotations

import atexit
import logging
import signal
from types import FrameType

from trainers.system.interrupts import SignalGuard

logger = logging.getLogger(__name__)


class StopRequest(SignalGuard):
    """The guard around a whole command, which asks `is_set()` when to stop and then ends without an exception.

    It is interruptible, except inside the guards of code that saves.
    """

    def __init__(self) -> None:
        super().__init__()
        self.exit_code = 0  # The keyboard is how a run is meant to be ended early, so that is no failure.
        self._is_interruptible, self._announced = True, False

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        if was_asked := super().is_set():  # Further presses would only add a traceback to the exit.
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
        self._stack.close()
        return kind is KeyboardInterrupt and was_asked

    def is_set(self) -> bool:
        if super().is_set() and not self._announced:
            self._announced = True
            logger.info("Stopping and saving.")
        return super().is_set()

    def _handles(self, number: signal.Signals) -> bool:
        """A shell's background job starts with Ctrl+C ignored, and must still stop. Under nohup, SIGHUP must not."""
        return number.name != "SIGHUP" or super()._handles(number)

    def _respond(self, number: int, frame: FrameType | None) -> None:
        if self._pending is None and signal.Signals(number).name in ("SIGTERM", "SIGHUP"):
            self.exit_code = 128 + number
        raise KeyboardInterrupt
