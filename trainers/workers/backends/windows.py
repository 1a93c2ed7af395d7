"""What a worker's process needs on Windows: to be out of the console's reach, and pipes that survive Ctrl+C."""

from __future__ import annotations

import contextlib
import io
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

assert sys.platform == "win32" or not TYPE_CHECKING  # For other systems, mypy reads no further.

if sys.platform == "win32":
    import _winapi
    import msvcrt

    from envs.job_object import JobObject

T = TypeVar("T")

_starting = threading.Lock()


def start_on_hidden_console(process: BaseProcess) -> list[threading.Thread]:
    """Gives the threads that copy what the process prints to our own output.

    Ctrl+C, Ctrl+Break and a closed window reach every process of a console, the newest first, and would end a
    worker before the trainer has saved. multiprocessing takes no creation flags, so its one call is wrapped.
    The supported ways fall short: a worker that leaves the console by itself is exposed while Python starts, and
    `set_executable` with pythonw.exe would change every process of the user's program, and lose their output.
    """
    caller = threading.current_thread()

    def create_hidden(*arguments: Any) -> Any:
        if threading.current_thread() is not caller:
            return create_process(*arguments)
        program, command, _, _, _, flags, environment, folder, _ = arguments
        startup = subprocess.STARTUPINFO(
            dwFlags=subprocess.STARTF_USESTDHANDLES,
            hStdOutput=output,
            hStdError=errors,
            lpAttributeList={"handle_list": [output, errors]},
        )
        flags |= subprocess.CREATE_NO_WINDOW
        return create_process(program, command, None, None, True, flags, environment, folder, startup)

    with _starting, _pipe_to(sys.stdout) as (output, first), _pipe_to(sys.stderr) as (errors, second):
        create_process = _winapi.CreateProcess
        _winapi.CreateProcess = create_hidden
        try:
            process.start()
        finally:
            _winapi.CreateProcess = create_process
    return [first, second]


@contextlib.contextmanager
def _pipe_to(stream: TextIO) -> Iterator[tuple[int, threading.Thread]]:
    """(a handle for a new process to inherit, the thread that copies from it to `stream`)"""
    reading, writing = os.pipe()
    thread = threading.Thread(target=_copy_lines, args=(reading, stream), daemon=True)
    thread.start()
    try:
        os.set_inheritable(writing, True)
        yield msvcrt.get_osfhandle(writing), thread
    finally:
        os.close(writing)


def _copy_lines(descriptor: int, stream: TextIO) -> None:
    with open(descriptor, encoding="utf-8", errors="replace") as lines:
        for line in lines:
            with contextlib.suppress(OSError, ValueError):  # Keep reading, or the worker would block.
                print(line, end="", file=stream, flush=True)


def prepare_worker() -> None:
    """Called in the worker's own process."""
    JobObject(os.getpid())  # Never closed, so whatever this process starts ends with it.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)


def in_another_thread(function: Callable[..., T], *arguments: Any) -> T:
    """In the main thread, Ctrl+C cancels a pipe's read or write even if it is handled, and the message is lost."""
    outcome: futures.Future[T] = futures.Future()

    def call() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    while not outcome.done():
        futures.wait([outcome], 0.1)  # Signal handlers run between the waits.
    return outcome.result()
