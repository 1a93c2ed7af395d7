"""What the live page shows: some run folders as they are now, and what the trainer is doing."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from trainers.report.curves import EVENT_FILES
from trainers.report.page import Status, content
from trainers.report.runs import Run, RunReader
from trainers.results.stats import StatsSummary, StatsWriter

MOST_RUNS = 10
_STALLED_SECONDS = 15
_POLL_SECONDS = 3  # A little more than the pause between two requests of page.js.


class LiveView(StatsWriter):
    """The live page's content. The trainer's thread says what it does, and the server's thread reads.

    `folders()` gives the runs to show, with the one in focus last.
    """

    def __init__(self, folders: Callable[[], Sequence[Path]]) -> None:
        self._folders = folders
        self._readers: dict[Path, RunReader] = {}
        self._numbers: dict[str, int] = {}  # By name, in the order in which they were first seen.
        self._reading = threading.RLock()
        self._status, self._run_id = Status("Starting."), ""
        self._steps: dict[str, int] = {}
        self._stepped_at = self._seen_at = -float("inf")
        self._seen = threading.Event()
        self._shown: tuple[list[Run], Status | None, str] = ([], None, "")

    def show_waiting(self, text: str, error: str = "") -> None:
        self._status = Status(text, error=error)

    def show_run(self, run_id: str) -> None:
        self._run_id, self._steps = run_id, {}
        self._status = Status(f"{run_id} is waiting for the game's first step.")

    def on_progress(self, category: str, step: int, reward: float | None) -> None:
        now = time.monotonic()
        if self._steps.get(category) != step:
            self._steps[category], self._stepped_at = step, now
        where = f"{self._run_id}, at {max(self._steps.values()):,} steps"
        if now - self._stepped_at > _STALLED_SECONDS:
            self._status = Status(f"{where}, is waiting for the game. Is it paused?")
        else:
            self._status = Status(f"Running {where}.", is_training=True)

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        """The curves are read from the run's folder."""

    def runs(self) -> list[Run]:
        with self._reading:
            folders = [folder for folder in self._folders() if behaviors_in(folder)]
            for folder in folders:
                self._numbers.setdefault(folder.name, len(self._numbers))
            folders = folders[-MOST_RUNS:]
            self._readers = {each: self._readers.get(each) or RunReader(each, each.name) for each in folders}
            return [reader.read(warn=False) for reader in self._readers.values()]

    def content(self) -> str:
        with self._reading:
            status, runs = self._status, self.runs()
            if (runs, status) != self._shown[:2]:
                self._shown = runs, status, content(runs, status, self._numbers)
            self._seen_at = time.monotonic()
            self._seen.set()
            return self._shown[2]

    def wait_until_seen(self) -> None:
        """Gives a page that is open the time to fetch the last state."""
        with self._reading:
            self._seen.clear()
        self._seen.wait(max(self._seen_at + _POLL_SECONDS - time.monotonic(), 0))


def behaviors_in(folder: Path) -> set[str]:
    """The names of the folders that have curves."""
    return {file.parent.name for file in folder.glob(f"*/{EVENT_FILES}")}


def with_earlier_runs(folder: Path) -> list[Path]:
    """The runs beside `folder` that share a behavior with it, the oldest first, and then `folder`."""
    written: dict[Path, str] = {}
    behaviors = behaviors_in(folder)
    for file in folder.parent.glob(f"*/*/{EVENT_FILES}"):
        if file.parent.name in behaviors and (run := file.parent.parent) != folder:
            written[run] = max(written.get(run, ""), file.name)  # The name starts with the time.
    return [*sorted(written, key=written.__getitem__), folder]
