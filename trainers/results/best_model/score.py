"""A mean return, and how far it can be trusted."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

_CLEAR_DEVIATIONS = 2.3
_ROUNDING = 1e-10


class Played(NamedTuple):
    """An episode. Its `reward` is the agent's own and its group's. Those of one `cluster` share their luck."""

    reward: float
    length: int
    cluster: Hashable = None
    was_cut: bool = False


class Score(NamedTuple):
    """`margin` is half the width of the 95% interval, and infinite if there is only one independent episode.

    It `is_partial` if many of its episodes still run, and count with what they have earned so far.
    """

    episodes: int
    mean_return: float
    margin: float
    mean_length: float
    is_partial: bool = False

    @classmethod
    def of(cls, episodes: Sequence[Played]) -> Score:
        count, mean = len(episodes), float(np.mean([episode.reward for episode in episodes]))
        errors: Any = Counter()
        for index, episode in enumerate(episodes):
            errors[index if episode.cluster is None else (episode.cluster,)] += episode.reward - mean
        freedom, squares = len(errors) - 1, sum(error**2 for error in errors.values())
        margin = t_quantile(freedom) * math.sqrt(squares * (1 + 1 / freedom)) / count if freedom else math.inf
        return cls(count, mean, margin, float(np.mean([episode.length for episode in episodes])))

    @classmethod
    def of_moments(cls, count: int, mean: float, mean_square: float, mean_length: float) -> Score:
        # Rounding must not tell apart two sums of equal values.
        variance = max(mean_square - mean**2, _ROUNDING * mean_square)
        margin = t_quantile(count - 1) * math.sqrt(variance / (count - 1)) if count > 1 else math.inf
        return cls(count, mean, margin, mean_length)

    @property
    def low(self) -> float:
        return self.mean_return - self.margin

    @property
    def high(self) -> float:
        return self.mean_return + self.margin

    def beats(self, other: Score) -> bool:
        """Whether this is higher by more than chance explains."""
        gap, total = self.mean_return - other.mean_return, self.episodes + other.episodes
        if other.is_partial or not gap > math.hypot(self.margin, other.margin):
            return False
        # A few episodes that happen to end alike have no margin. So the gap must also be unusual for two samples
        # that are drawn at random from the episodes of both.
        weight = self.episodes * other.episodes / total
        variance = (self._squares + other._squares + weight * gap**2) / (total - 1)
        return weight * gap**2 > _CLEAR_DEVIATIONS**2 * variance

    @property
    def _squares(self) -> float:
        """The sum of the episodes' squared distances from their mean."""
        return (self.margin / t_quantile(self.episodes - 1)) ** 2 * self.episodes * (self.episodes - 1)

    def to_data(self) -> dict[str, Any]:
        interval = [self.low, self.high] if math.isfinite(self.margin) else [None, None]
        return {
            "episodes": self.episodes,
            "mean_return": self.mean_return,
            "ci95": interval,
            "mean_length": self.mean_length,
        }

    def __str__(self) -> str:
        return Measure().describe(self)


class Measure(NamedTuple):
    """What a Score is the mean of: returns, or the game's statistic of `score_by`, which a minus sign negates.

    `by_decision` is for episodes that do not end. Their parts are scored, and sums are divided by their length.
    """

    score_by: str = ""
    by_decision: bool = False

    @property
    def statistic(self) -> str:
        return self.score_by.removeprefix("-")

    @property
    def sign(self) -> int:
        return -1 if self.score_by.startswith("-") else 1

    def describe(self, score: Score) -> str:
        low, mean, high = sorted(self.sign * value for value in (score.low, score.mean_return, score.high))
        interval = f" (95%: {low:.3f} to {high:.3f})" if math.isfinite(score.margin) else ""
        if score.is_partial:
            return f"{self} {mean:.3f} so far, over {score.episodes} episodes, many of which have not ended"
        noun = "parts of episodes" if self.by_decision else "episodes" if score.episodes > 1 else "episode"
        return f"{self} {mean:.3f}{interval} over {score.episodes} {noun}"

    def __str__(self) -> str:
        return f"mean {self.statistic or ('reward per decision' if self.by_decision else 'return')}"


@functools.lru_cache(4096)
def t_quantile(freedom: int) -> float:
    """Student's, at 97.5%. With t = sqrt(n) tan(a), the density of the angle a goes with cos(a) ** (n - 1)."""
    n = min(freedom, 10_000)
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(n)), 2001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (n - 1))
    return math.sqrt(n) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
