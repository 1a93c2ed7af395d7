"""Keeps the warnings that the terminal has shown, until a run stores them for its page."""

import logging
from collections import deque

MOST_WARNINGS, _MOST_CHARACTERS = 50, 2000
_waiting: deque[str] = deque(maxlen=MOST_WARNINGS)


def keep_warning(record: logging.LogRecord) -> None:
    if record.levelno >= logging.WARNING:
        _waiting.append(record.getMessage()[:_MOST_CHARACTERS])


def take_warnings() -> list[str]:
    """Those since the last call."""
    return [_waiting.popleft() for _ in range(len(_waiting))]
