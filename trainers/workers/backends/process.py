"""One worker in a process of its own. It is spawned, never forked, so every system behaves alike."""

from __future__ import annotations

import _thread
import contextlib
import logging
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from typing import Any

import cloudpickle

from envs.processes import collect_garbage_seldom, descendants, kill_all
from trainers.errors import WorkerError
from trainers.system.streams import tolerate_closed_output
from trainers.workers.backends.handle import WorkerHandle

if sys.platform == "win32":
    from trainers.workers.backends import windows

STOP_SECONDS = 10.0


class WorkerProcess(WorkerHandle):
    def __init__(self, make_worker: Callable[[], Any], label: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        # Nothing is ever sent on the lifeline. It closes when we stop the worker, or when we die.
        watched, self._lifeline = context.Pipe(duplex=False)
        arguments = (cloudpickle.dumps(make_worker), theirs, watched, logging.getLogger("envs").getEffectiveLevel())
        self._process = context.Process(target=_serve, args=arguments, name=label)
        self._output_copiers = _start_shielded(self._process)
        theirs.close()
        watched.close()
        self._children: list[Any] | None = None
        super().__init__(label, self._kill)

    def submit(self, function: Callable[[Any], Any], patience: float = math.inf) -> None:
        assert not self.busy
        message = cloudpickle.dumps(function)
        self.busy = True
        self._watchdog.expect_within(patience)
        with contextlib.suppress(OSError), self._watchdog.waiting():  # A dead worker is reported by `result`.
            _uninterrupted(self.connection.send_bytes, message)

    def poll(self) -> bool:
        with self._watchdog.waiting():
            self._read()
        return self._outcome is not None

    def _read(self) -> None:
        try:
            while self._outcome is None and _has_message(self.connection, 0):
                kind, value = pickle.loads(_uninterrupted(self.connection.recv_bytes))
                if kind == "log":
                    logging.getLogger(value[0]).log(value[1], "%s", value[2])
                else:
                    self._outcome = kind, value
        except (EOFError, OSError):
            self._process.join(1)
            died = WorkerError(f"{self.label} died (exit code {self._process.exitcode}).")
            self._outcome = "error", self._frozen_error() if self._watchdog.has_fired else died

    def result(self) -> Any:
        if self._children is None:
            # Noted now, as a worker that is killed later can no longer lead us to its game.
            self._children = descendants(self._process.pid or 0)
        return super().result()

    def _kill(self) -> None:
        children = descendants(self._process.pid or 0)
        self._process.kill()
        kill_all(children)

    def ask_to_stop(self) -> None:
        self._watchdog.stop()
        self._lifeline.close()
        self.connection.close()

    def stop(self) -> None:
        self.ask_to_stop()
        children = descendants(self._process.pid or 0) if self._process.is_alive() else []
        self._process.join(STOP_SECONDS)
        self._process.kill()
        kill_all([*children, *(self._children or [])])
        self._process.join()
        for thread in self._output_copiers:
            thread.join(1)


def _has_message(connection: Any, timeout: float) -> bool:
    try:
        return bool(connection.poll(timeout))
    except InterruptedError:  # How Windows reports a Ctrl+C that was handled.
        return False


def _uninterrupted(pipe_call: Callable[..., Any], *arguments: Any) -> Any:
    if sys.platform == "win32":
        return windows.in_another_thread(pipe_call, *arguments)
    return pipe_call(*arguments)


def _start_shielded(process: BaseProcess) -> list[threading.Thread]:
    """Starts it so that Ctrl+C cannot interrupt its imports. Gives the threads, if any, that copy its output."""
    if sys.platform == "win32":
        return windows.start_on_hidden_console(process)
    resource_tracker.ensure_running()  # Or it would start with the worker, and lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return []


class _Stop(BaseException):
    pass


class _Sender(logging.Handler):
    """Everything that goes up the pipe, log lines included, so that the parent alone writes to the console."""

    def __init__(self, connection: Any) -> None:
        super().__init__()
        self._connection, self._sending = connection, threading.Lock()

    def send(self, kind: str, value: Any) -> None:
        message = cloudpickle.dumps((kind, value))
        with self._sending, contextlib.suppress(OSError):
            self._connection.send_bytes(message)

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", (record.name, record.levelno, record.getMessage()))


def _serve(pickled_factory: bytes, connection: Any, lifeline: Any, log_level: int) -> None:
    collect_garbage_seldom()
    if sys.platform == "win32":
        windows.prepare_worker()
    tolerate_closed_output()
    stopping, sender, worker, failure = threading.Event(), _Sender(connection), None, None

    def on_interrupt(*_: Any) -> None:
        # Ctrl+C reaches every process of the terminal, but it is the parent that decides when we stop.
        if stopping.is_set():
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            raise _Stop

    def on_terminate(*_: Any) -> None:
        # The game is in a session of its own, and would outlive a worker that simply died.
        if not stopping.is_set():
            stopping.set()
            on_interrupt()

    signal.signal(signal.SIGINT, on_interrupt)
    signal.signal(signal.SIGTERM, on_terminate)
    if hasattr(signal, "SIGHUP"):  # A closed terminal is also for the parent to answer.
        signal.signal(signal.SIGHUP, lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    for package in ("envs", "trainers"):
        logging.getLogger(package).setLevel(log_level)
        logging.getLogger(package).handlers, logging.getLogger(package).propagate = [sender], False
    with contextlib.suppress(_Stop, EOFError, ConnectionError):
        try:
            threading.Thread(target=_watch, args=(lifeline, stopping), daemon=True).start()
            try:
                worker = pickle.loads(pickled_factory)()
            except Exception as error:
                failure = portable_error(error)
            while True:
                if not _has_message(connection, 1):
                    continue
                message = connection.recv_bytes()
                try:
                    sender.send(*(("error", failure) if failure else ("result", pickle.loads(message)(worker))))
                except Exception as error:
                    sender.send("error", portable_error(error))
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(worker, "close"):
        worker.close()  # type: ignore[union-attr]


def _watch(lifeline: Any, stopping: threading.Event) -> None:
    with contextlib.suppress(EOFError, OSError):
        lifeline.recv_bytes()
    stopping.set()
    _thread.interrupt_main()
    time.sleep(STOP_SECONDS - 1)
    kill_all(descendants(os.getpid()))
    os._exit(1)


def portable_error(error: Exception) -> Exception:
    """The error with its traceback as a note, in a form that survives pickling."""
    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker:\n{trace}")
    return error
