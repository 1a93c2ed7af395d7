"""Keeps Ctrl+C, other signals and a closed console window from cutting a save short."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Self

# SIGHUP comes when a terminal closes. SIGBREAK is Ctrl+Break, on Windows.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
SECONDS_TO_REACH_A_SAFE_POINT = 2.0

_CLOSING_EVENTS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT and CTRL_SHUTDOWN_EVENT.
_on_console_close: list[Callable[[], None]] = []


class SignalGuard:
    """A block of code that signals ask to stop, but do not end.

    The program's own handlers still run at once. What they raise, such as KeyboardInterrupt, is raised when the
    block ends, and a signal that would have ended the process then raises SystemExit.
    """

    def __init__(self) -> None:
        self._held: BaseException | None = None
        self._first_signal_at: float | None = None
        self._is_interruptible = self._console_is_closing = False
        self._previous: dict[int, Any] = {}
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # No other thread is ever interrupted.
            for number in STOP_SIGNALS:
                if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                    self._previous[number] = handler
                    signal.signal(number, self._handle)
                    self._stack.callback(signal.signal, number, handler)
        self._stack.enter_context(console_close_held(self._hurry))
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._stack.close()
        if self._held and kind is None:
            raise self._held

    def is_set(self) -> bool:
        return self._held is not None

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that may hang. If it has not stopped soon after a signal, another one raises in it, once."""
        self._is_interruptible = True
        try:
            yield
        finally:
            self._is_interruptible = False

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._first_signal_at is None:
            self._first_signal_at = time.monotonic()
        try:
            if self._console_is_closing:
                raise KeyboardInterrupt
            if not callable(handler := self._previous[number]):
                raise SystemExit(128 + number)
            handler(number, frame)
        except BaseException as error:
            self._held = error
            if self._is_interruptible and time.monotonic() - self._first_signal_at >= SECONDS_TO_REACH_A_SAFE_POINT:
                self._is_interruptible = False
                raise

    def _hurry(self) -> None:
        """Windows leaves about five seconds, which is too little to wait for an update."""
        self._held, self._console_is_closing = KeyboardInterrupt(), True
        self._first_signal_at = time.monotonic() - SECONDS_TO_REACH_A_SAFE_POINT
        if signal.SIGINT in self._previous:
            _thread.interrupt_main()


@contextlib.contextmanager
def console_close_held(on_close: Callable[[], None]) -> Iterator[None]:
    """On Windows, closing the console calls `on_close` in another thread, and waits for this block to end."""
    _install_console_handler()
    _on_console_close.append(on_close)
    try:
        yield
    finally:
        _on_console_close.remove(on_close)


def handle_console_event(event: int) -> bool:
    """Windows ends the process as soon as this returns from a closing event, before any handler of Python's runs."""
    if event in _CLOSING_EVENTS:
        for on_close in list(_on_console_close):
            on_close()
        while _on_console_close:
            time.sleep(0.02)
    return False  # The next handler gets the event too.


@functools.cache  # The cache also keeps the callback alive.
def _install_console_handler() -> Any:
    handler = None
    if sys.platform == "win32":
        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(handle_console_event)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    return handler
