"""What a run notes about itself, for advice and for reports."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from trainers.policy import Policy
from trainers.results.stats import StatsSummary, StatsWriter
from trainers.results.timers import Timers
from trainers.settings import RunOptions
from trainers.trajectory import Trajectory


class Journal(StatsWriter):
    def __init__(self, logs: Path, options: RunOptions, timers: Timers) -> None:
        self._logs, self._options, self._timers = logs, options, timers

    def meet(self, name: str, policy: Policy) -> None:
        pass

    def add_trajectory(self, name: str, trajectory: Trajectory) -> None:
        pass

    def add_restart(self, game: int, error: Exception) -> None:
        pass

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        pass

    def save(self) -> None:
        pass

    def conclude(self) -> None:
        pass
