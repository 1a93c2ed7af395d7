"""Scores at any moment of a run, from the episodes of its own training.

Episodes are grouped by when they began, which does not depend on how they go. Grouped by their ends, short ones would
come first, and a policy that has learned to last would have none. Time is counted in decisions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trainers.results.best_model.score import Score

FEWEST_FOR_THE_NEWEST = 5  # Episodes. A collapse shows in a few.
_LEAST_SHARE_KNOWN = 0.8
_RECENT_SHARE = 0.25  # Of the timeline. The newest weights are not scored by what is older, unless episodes are few.
_FEWEST_TO_GUESS_BY, _MOST_TO_GUESS_BY = 20, 4096
_STUCK_RATIO, _STUCK_LENGTH = 3, 100
# The columns of a period's totals. A running episode is in `COUNT` with a guess, but only a known one is evidence.
# It is `PARTIAL` if it has outlasted the others, and may yet earn more than any of them.
COUNT, KNOWN, PARTIAL, VALUE, SQUARE, LENGTH, MIDDLE = _COLUMNS = range(7)


class Episodes(NamedTuple):
    """Arrays with an entry for each episode. A running one has its length and value so far, or NaN for no value."""

    began: np.ndarray
    length: np.ndarray
    value: np.ndarray

    @classmethod
    def joined(cls, parts: list[Episodes]) -> Episodes:
        return cls(*np.concatenate([np.empty((3, 0)), *map(np.array, parts)], axis=1))

    def select(self, which: np.ndarray | slice) -> Episodes:
        return Episodes(*(column[which] for column in self))


class Timeline:
    """The totals of episodes, by the period in which they began. Those from before `start` do not count."""

    def __init__(self, start: float) -> None:
        self.now, self.running = start, Episodes.joined([])
        self._edges = [start]
        self._totals = np.zeros((1, len(_COLUMNS)))
        self._ended = Episodes.joined([])  # The latest, in the order of their ends.
        self._highest = -math.inf

    @property
    def start(self) -> float:
        return self._edges[0]

    @property
    def has_ended_episodes(self) -> bool:
        return bool(len(self._ended.began))

    @property
    def is_endless(self) -> bool:
        """Whether most running episodes have lasted longer than those that end."""
        if not (self.has_ended_episodes and len(self.running.length)):
            return not self.has_ended_episodes
        return bool(np.median(self.running.length) > np.quantile(self._reference().length, 0.9))

    @property
    def longest(self) -> int:
        """The length of the longest of the latest episodes that have ended."""
        return int(self._ended.length.max(initial=0))

    def begin_period(self) -> None:
        self._edges.append(self.now)
        self._totals = np.pad(self._totals, ((0, 1), (0, 0)))

    def add(self, ended: Episodes) -> None:
        ended = ended.select((ended.began >= self.start) & np.isfinite(ended.value))
        if len(ended.began):
            self._count(self._totals, ended, ended.value**2, is_known=True, is_partial=False)
            self._ended = Episodes.joined([self._ended, ended]).select(slice(-_MOST_TO_GUESS_BY, None))
            self._highest = max(self._highest, ended.value.max())

    def latest(self, fewest: int, hopeful: bool = False) -> tuple[Score, float] | None:
        """(the score of the newest weights, since when its episodes began), from as far back as the scores agree.

        If `hopeful`, an episode that outlasts the others counts as the best that was seen, not with its value so far.
        """
        totals = self._with_running(hopeful)
        sums = totals[::-1].cumsum(axis=0)
        known, recent = sums[:, KNOWN], self.now - _RECENT_SHARE * (self.now - self.start)
        last = int(np.searchsorted(known, fewest))
        if last == len(known) or not (hopeful or self._is_mostly_known()):
            return None
        while (wider := min(int(np.searchsorted(known, 2 * known[last])), len(known) - 1)) > last:
            if self._edges[-1 - wider] < recent or _differ(sums[last], sums[wider] - sums[last]):
                break
            last = wider
        return _score(sums[last]), self._edges[-1 - last]

    def first(self, fewest: int) -> Score | None:
        sums = self._with_running(hopeful=False).cumsum(axis=0)
        return next((_score(each) for each in sums if _is_enough(each, fewest)), None)

    def around(self, times: list[float], fewest: int) -> Iterator[tuple[Score | None, float]]:
        """For each time, (the score of the weights of that time, how far it is from the middle of their episodes)."""
        totals = self._with_running(hopeful=False)
        totals = totals[totals[:, COUNT] > 0]
        sums, middles = np.pad(totals.cumsum(axis=0), ((1, 0), (0, 0))), totals[:, MIDDLE] / totals[:, LENGTH]
        for time in times:
            if not len(totals):
                yield None, 0
                continue
            center = int(np.abs(middles - time).argmin())
            scores = [_score(window) for window in _windows(sums, center) if _is_enough(window, fewest)]
            yield max(scores, key=lambda score: score.low, default=None), abs(middles[center] - time)

    def _reference(self) -> Episodes:
        return self._ended.select(slice(-max(_FEWEST_TO_GUESS_BY, len(self.running.began)), None))

    def _is_mostly_known(self) -> bool:
        """An episode that outlasts the others and has earned nothing yet may still end in any way."""
        running = self.running.select(self.running.began >= self.start)
        unknown = (running.length >= self._reference().length.max()) & ~(running.value > 0)
        return bool(unknown.sum() <= (1 - _LEAST_SHARE_KNOWN) * self._totals[:, COUNT].sum())

    def _with_running(self, hopeful: bool) -> np.ndarray:
        """The totals, with a guess for each running episode: the mean of the latest ones that lasted longer."""
        totals, running = self._totals.copy(), self.running.select(self.running.began >= self.start)
        if not self.has_ended_episodes:
            return totals
        reference = self._reference()
        longest_first = reference.select(np.argsort(-reference.length))
        longer = np.searchsorted(-longest_first.length, -running.length)
        means = [np.cumsum(longest_first.value**power)[longer - 1] / np.maximum(longer, 1) for power in (1, 2)]
        outlasts, usual = longer == 0, reference.value.mean()
        if hopeful:
            long_enough = max(_STUCK_RATIO * reference.length.max(), _STUCK_LENGTH)
            is_stuck = (running.length > long_enough) & (running.value <= usual)
            own, is_known = np.where(is_stuck, running.value, np.fmax(running.value, self._highest)), outlasts
            is_partial = outlasts & ~is_stuck
        else:
            own, is_known = np.nan_to_num(running.value, nan=usual), outlasts & (running.value > 0)
            is_partial = is_known
        value, square = np.where(outlasts, [own, own**2], means)
        self._count(totals, running._replace(value=value), square, is_known, is_partial)
        return totals

    def _count(
        self, totals: np.ndarray, episodes: Episodes, square: np.ndarray, is_known: ArrayLike, is_partial: ArrayLike
    ) -> None:
        length = np.maximum(episodes.length, 1)
        middle = np.minimum(episodes.began + length * max(len(self.running.began), 1) / 2, self.now)
        rows = np.stack(
            np.broadcast_arrays(1, is_known, is_partial, episodes.value, square, length, length * middle), 1
        )
        np.add.at(totals, np.searchsorted(self._edges, episodes.began, side="right") - 1, rows)


def _windows(sums: np.ndarray, center: int) -> Iterator[np.ndarray]:
    """The totals of ever more periods around one, until those that are added score differently."""
    inner, radius = sums[center + 1] - sums[center], 1
    yield inner
    while radius <= max(center, len(sums) - 2 - center):
        before, after = sums[max(center - radius, 0)], sums[min(center + radius + 1, len(sums) - 1)]
        if _differ(inner, after - before - inner):
            return
        inner, radius = after - before, 2 * radius
        yield inner


def _is_enough(totals: np.ndarray, fewest: int) -> bool:
    return bool(totals[KNOWN] >= max(fewest, _LEAST_SHARE_KNOWN * totals[COUNT]))


def _differ(one: np.ndarray, other: np.ndarray) -> bool:
    if min(one[KNOWN], other[KNOWN]) < 2:
        return False
    first, second = _score(one), _score(other)
    return first.beats(second) or second.beats(first)


def _score(totals: np.ndarray) -> Score:
    count, known, partial, value, square, length, _ = totals.tolist()
    score = Score.of_moments(round(known), value / count, square / count, length / count)
    return score._replace(is_partial=partial > (1 - _LEAST_SHARE_KNOWN) * count)
