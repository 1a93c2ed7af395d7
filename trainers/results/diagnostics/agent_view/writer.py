"""Keeps the view of each behavior up to date, in agent.json and for TensorBoard."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainers.results.diagnostics.agent_view.builder import view_of
from trainers.results.diagnostics.agent_view.format import FILE_NAME, AgentView, read_agent_view
from trainers.results.diagnostics.journal import Advice
from trainers.results.diagnostics.monitors.episodes import EpisodeMonitor
from trainers.results.diagnostics.throttle import Throttle
from trainers.results.stats import StatsSummary
from trainers.system.files import write_atomically

if TYPE_CHECKING:
    from trainers.algorithms.base import Learner

logger = logging.getLogger(__name__)

_SHARE_OF_TIME = 0.007
_GROWTH_BETWEEN_EVENTS = 1.5  # An event file only grows, so it gets the whole view ever more rarely.
_MOST_GAME_STATS = 200


@dataclass
class _Source:
    trainer: Learner
    monitor: EpisodeMonitor
    steps_seen: int  # When its view was made.
    step_in_events: int  # Of the last view that TensorBoard got.
    game_stats: dict[str, float] = field(default_factory=dict)


class AgentViewWriter:
    """The writer of agent.json. Whatever fails here costs a warning, and not the run."""

    def __init__(self, logs: Path, resumed: bool) -> None:
        self._path, self._resumed = logs / FILE_NAME, resumed
        self._behaviors: dict[str, _Source] = {}
        self._refreshes = Throttle(_SHARE_OF_TIME)
        self._has_warned, self._is_written = False, False

    def add_behavior(self, name: str, trainer: Learner, monitor: EpisodeMonitor) -> None:
        self._behaviors[name] = _Source(trainer, monitor, monitor.data.steps_seen, monitor.data.step)

    def add_summary(self, name: str, values: Mapping[str, StatsSummary]) -> None:
        if source := self._behaviors.get(name):
            for tag, summary in values.items():
                fits = tag in source.game_stats or len(source.game_stats) < _MOST_GAME_STATS
                if summary.from_game and fits and math.isfinite(summary.aggregated_value):
                    source.game_stats[tag], self._is_written = summary.aggregated_value, False

    def refresh_if_due(self) -> None:
        if self._refreshes.is_due():
            with self._refreshes.running():
                self.refresh()

    def refresh(self) -> None:
        try:
            for name, source in self._behaviors.items():
                if source.steps_seen != source.monitor.data.steps_seen:
                    source.steps_seen, self._is_written = source.monitor.data.steps_seen, False
                    self._view.behaviors[name] = view_of(source.trainer, source.monitor)
                    self._view.behaviors[name].game_stats = source.game_stats
            if self._behaviors and not self._is_written:
                write_atomically(self._path, self._view.to_json())
                self._is_written = True
        except Exception as error:  # A user's network or trainer can raise anything.
            if not self._has_warned:
                logger.warning(
                    "What the agent sees and does could not be recorded (%s: %s). Training goes on.",
                    *(type(error).__name__, str(error).partition("\n")[0]),
                    exc_info=logger.isEnabledFor(logging.DEBUG),
                )
            self._has_warned = True

    def summaries(self, name: str, advice: Sequence[Advice], is_last: bool) -> list[Any]:
        from trainers.results.diagnostics.agent_view.tensorboard import (  # It loads torch.
            ending_summaries,
            view_summaries,
        )

        if not (source := self._behaviors.get(name)):
            return []
        if is_last:
            self.refresh()
        found = [] if is_last else list(ending_summaries(source.monitor.endings()))
        view = self._view.behaviors.get(name)
        if view and view.step > source.step_in_events * (1 if is_last else _GROWTH_BETWEEN_EVENTS):
            source.step_in_events = view.step
            found += view_summaries(view, advice)
        return found

    @cached_property
    def _view(self) -> AgentView:
        """A resumed run shows what it showed before, until there is something new."""
        if self._resumed:
            with contextlib.suppress(OSError, ValueError):
                return read_agent_view(self._path)
        return AgentView()
