"""Ctrl+C and SIGTERM, turned into a request to stop at a moment when everything can be saved."""

from __future__ import annotations

import logging
import signal
from typing import Any, Self

logger = logging.getLogger(__name__)

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


class StopRequest:
    """A second Ctrl+C does not wait for that moment."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._announced = False

    def __enter__(self) -> Self:
        self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}
        return self

    def __exit__(self, *exc_info: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def is_set(self) -> bool:
        if self._received and not self._announced:
            self._announced = True
            logger.info("Stopping and saving.")
        return self._received is not None

    @property
    def exit_code(self) -> int:
        """Ctrl+C is how a run is meant to be ended early, so it is no failure."""
        return 128 + signal.SIGTERM if self._received == signal.SIGTERM else 0

    def _handle(self, number: int, frame: Any) -> None:
        if self._received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = number
