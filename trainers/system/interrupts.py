"""Keeps Ctrl+C, other signals and a closed console window from cutting a save short."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import functools
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ClassVar, Self, cast

# SIGHUP comes when a terminal closes. SIGBREAK is Ctrl+Break, on Windows.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
SECONDS_TO_REACH_A_SAFE_POINT = 2.0

_CLOSING_EVENTS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT and CTRL_SHUTDOWN_EVENT.
_on_console_close: list[Callable[[], None]] = []


class SignalGuard:
    """A block of code that signals ask to stop, but do not end.

    The program's own handlers still run at once. What they raise, such as KeyboardInterrupt, is raised when the
    block ends, and a signal that would have ended the process then raises SystemExit.

    Only the outermost guard handles signals. One inside it gives that guard, and makes it not interruptible.
    """

    _outermost: ClassVar[SignalGuard | None] = None

    def __init__(self) -> None:
        self._pending: BaseException | None = None
        self._first_signal_at = math.inf
        self._is_interruptible = self._has_interrupted = self._console_is_closing = False
        self._previous: dict[int, Any] = {}
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        guard = self
        if threading.current_thread() is threading.main_thread():  # No other thread is ever interrupted.
            if SignalGuard._outermost:
                guard = cast(Self, SignalGuard._outermost)
                self._stack.enter_context(guard.interruptible(False))
            else:
                self._install()
        # An interruptible guard is a command's, which has nothing of its own to save.
        self._stack.enter_context(_console_close_delayed(functools.partial(guard._hurry, not self._is_interruptible)))
        return guard

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool | None:
        self._stack.close()
        if self._pending and kind is None:
            raise self._pending
        return None

    def is_set(self) -> bool:
        return self._pending is not None

    @contextlib.contextmanager
    def interruptible(self, allowed: bool = True) -> Iterator[None]:
        """For work that may hang. If it has not stopped soon after a signal, another one raises in it, once."""
        before, self._is_interruptible = self._is_interruptible, allowed
        try:
            yield
        finally:
            self._is_interruptible = before

    def _install(self) -> None:
        SignalGuard._outermost = self
        self._stack.callback(setattr, SignalGuard, "_outermost", None)
        for number in filter(self._handles, STOP_SIGNALS):
            self._previous[number] = signal.getsignal(number)
            self._stack.callback(signal.signal, number, signal.signal(number, self._handle))

    def _handles(self, number: signal.Signals) -> bool:
        return signal.getsignal(number) not in (signal.SIG_IGN, None)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._first_signal_at = min(self._first_signal_at, time.monotonic())
        try:
            if self._console_is_closing:
                raise KeyboardInterrupt
            self._respond(number, frame)
        except BaseException as error:
            self._pending = error
            is_overdue = time.monotonic() - self._first_signal_at >= SECONDS_TO_REACH_A_SAFE_POINT
            if is_overdue and self._is_interruptible and not self._has_interrupted:
                self._has_interrupted = True
                raise

    def _respond(self, number: int, frame: FrameType | None) -> None:
        """What the signal would do without a guard."""
        if not callable(handler := self._previous[number]):
            raise SystemExit(128 + number)
        handler(number, frame)

    def _hurry(self, interrupt: bool) -> None:
        """Windows leaves about five seconds, which is too little to wait for an update."""
        self._pending, self._console_is_closing, self._first_signal_at = KeyboardInterrupt(), True, -math.inf
        if interrupt and signal.SIGINT in self._previous:
            _thread.interrupt_main()


@contextlib.contextmanager
def _console_close_delayed(on_close: Callable[[], None]) -> Iterator[None]:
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
