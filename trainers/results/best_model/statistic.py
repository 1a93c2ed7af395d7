"""The values of the game's statistic that `score_by` names, shared out among a behavior's episodes."""

from __future__ import annotations

import logging
import math

import numpy as np

from envs.unity.channels import GameStats, StatsAggregationMethod
from trainers.results.best_model.score import Measure

logger = logging.getLogger(__name__)

_DECISIONS_TO_WAIT, _MOST_KEYS_SHOWN = 20_000, 20


class StatisticValues:
    """Holds the values that wait for an episode's end."""

    def __init__(self, behavior: str, measure: Measure) -> None:
        self._behavior, self._measure = behavior, measure
        self._waiting: list[float] = []
        self._keys: set[str] = set()
        self._decisions, self._has_warned = 0, False
        self.is_summed = False

    def add(self, stats: GameStats, decisions: int) -> None:
        for value, method in stats.get(self._measure.statistic, ()):
            self._waiting += [value] * math.isfinite(value)
            self.is_summed |= method is StatsAggregationMethod.SUM
        self._keys.update(stats)
        self._decisions += decisions
        if self._decisions > _DECISIONS_TO_WAIT:
            self.warn_if_missing()

    def share_out(self, count: int) -> np.ndarray:
        """The game does not say whose a value is. They are shared out in order, which keeps their mean."""
        values, self._waiting = np.array(self._waiting), []
        if self.is_summed:
            shares = np.bincount(np.arange(len(values)) * count // max(len(values), 1), values, count)
        elif len(values) >= count:
            shares = np.array([part.mean() for part in np.array_split(values, count)])
        else:
            shares = values[np.arange(count) * len(values) // count] if len(values) else np.full(count, np.nan)
        return self._measure.sign * shares

    def warn_if_missing(self) -> None:
        if self._decisions and not self._has_warned and self._measure.statistic not in self._keys:
            self._has_warned, others = True, ", ".join(map(repr, sorted(self._keys)[:_MOST_KEYS_SHOWN]))
            logger.warning(
                "The game has not reported %r, the score_by of %s. Until it does, the newest weights count as the "
                "best.\nFix: give score_by a key that the game adds to its StatsRecorder. So far it has added %s.",
                *(self._measure.statistic, self._behavior, others or "none"),
            )
