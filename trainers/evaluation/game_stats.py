"""What a game gave to its StatsRecorder while models were being scored."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from envs.unity.channels import GameStats, StatsAggregationMethod
from trainers.results.best_model.score import Measure, Score


@dataclass
class _Total:
    method: StatsAggregationMethod
    total: float = 0.0
    count: int = 0
    squares: float = 0.0


@dataclass
class GameStatTotals:
    """Running totals by tag. They are of the whole scene, as are the `episodes` that ended meanwhile."""

    episodes: int = 0
    _totals: dict[str, _Total] = field(default_factory=dict)

    def add(self, stats: GameStats, ended_episodes: int) -> None:
        self.episodes += ended_episodes
        for tag, samples in stats.items():
            for value, method in samples:
                if math.isfinite(value):
                    self._add(tag, _Total(method, value, 1, value**2))

    def merge(self, other: GameStatTotals) -> None:
        self.episodes += other.episodes
        for tag, total in other._totals.items():
            self._add(tag, total)

    def values(self) -> dict[str, float]:
        """Means, or the latest value. A sum is given per episode, since models play for different lengths of time."""
        return {
            tag: own.total / (max(self.episodes, 1) if own.method is StatsAggregationMethod.SUM else own.count)
            for tag, own in sorted(self._totals.items())
        }

    def score(self, measure: Measure, mean_length: float) -> Score | None:
        """That of the measure's statistic, if the game has reported it."""
        if not (own := self._totals.get(measure.statistic)):
            return None
        mean, episodes = measure.sign * self.values()[measure.statistic], max(self.episodes, 1)
        if own.method is StatsAggregationMethod.SUM:  # As if each amount came by a chance of its own.
            return Score.of_moments(episodes, mean, mean**2 + own.squares / episodes, mean_length)
        return Score.of_moments(min(own.count, episodes), mean, own.squares / own.count, mean_length)

    def _add(self, tag: str, more: _Total) -> None:
        if tag not in self._totals or more.method is StatsAggregationMethod.MOST_RECENT:
            self._totals[tag] = _Total(more.method)
        self._totals[tag].total += more.total
        self._totals[tag].count += more.count
        self._totals[tag].squares += more.squares
