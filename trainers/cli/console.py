"""Log lines in the form that mlagents-learn prints them."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import re
import sys
from collections.abc import Iterator

from trainers.system.printed_warnings import keep_warning

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Names and logs come from games, and must not be able to steer the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        keep_warning(record)
        # The streams are looked up for each line, as the progress display replaces them while it runs.
        stream = sys.stderr if record.levelno >= logging.ERROR else sys.stdout
        # A message may have several lines, but a name or a log within it must not start what looks like another.
        text = printable(self.format(record)).replace("\n[", "\\n[")
        try:
            print(f"[{record.levelname}] {text}", file=stream, flush=True)
        except OSError:  # A closed pipe or terminal is no reason to lose the run.
            return


def start_logging(level: int = logging.INFO) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for package in ("envs", "trainers"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_Console()], False
        logger.setLevel(level)


@contextlib.contextmanager
def output_to_stderr() -> Iterator[None]:
    """Sends standard output to standard error, also that of libraries, and of processes that start meanwhile."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
