"""A curriculum with no thresholds: how far along its way from easy to hard the agent plays."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from trainers.settings.ramp import RAMP_LEVELS

_FEWEST_EPISODES, _WINDOW, _WINDOW_AN_AGENT, _LONG_WINDOW = 10, 30, 3, 300
_MARGIN = 1 / 3  # A good episode is within this share of the way from the best results to the worst.
# Shares of good episodes. One that stops rising needs to be less and less, since luck may allow no more.
_TO_MOVE_ON, _TO_MOVE_ON_AT_LAST, _TO_STAY = 0.6, 0.25, 0.15
_PATIENCE, _PATIENCE_OF_THE_RUN = 20_000, 0.2  # The steps in which it falls from the first to the second.
_RECOVERY = 0.05  # By this much it rises again at each move.
_STEPS_TO_ADAPT = 2000
_FIRST_STRIDE, _LONGEST_STRIDE = 2, 8
_SHARE_ELSEWHERE = 0.2


class Outcome(NamedTuple):
    result: float  # An episode's return, or its statistic. Higher is better.
    timed_out: bool


class Ramp:
    """`level` runs from 0 to `RAMP_LEVELS`. New episodes are to be played at `playing`, which is mostly the same.

    The size of the rewards is unknown, so an episode is good if it is near the best results of this level and of the
    last that was passed, as against the worst of the run. Until a level has been passed, some episodes are played at
    the hard end, to show what failure looks like.
    """

    def __init__(self, level: int, seed: int) -> None:
        self._rng, self._stride = random.Random(seed), _FIRST_STRIDE
        self._worst, self._needed, self._has_news = math.inf, _TO_MOVE_ON, False
        self._by_ending = [deque[float](maxlen=_LONG_WINDOW) for _ in range(2)]  # Ended by the game, and timed out.
        self._best_of_passed: dict[int, float] = {}  # By level.
        self._elsewhere = deque[Outcome](maxlen=_WINDOW)
        self._owed_elsewhere, self._steps = 0.0, 0
        self.was_mastered, self._may_look_ahead = False, True
        self.go_to(level)

    def go_to(self, level: int) -> None:
        self.level = self.playing = level
        self.is_mastered = False  # It keeps up at the hard end.
        self._best_of_passed = {lower: best for lower, best in self._best_of_passed.items() if lower < level}
        self._outcomes: list[Outcome] = []
        self._is_quick, self._highest_share = True, 0.0  # Quick until a whole window has been judged.
        self._arrived_at = self._improved_at = self._steps

    def add_steps(self, count: int) -> None:
        self._steps += count

    @property
    def steps_here(self) -> int:
        return self._steps - self._arrived_at

    def add_episode(self, level: int, outcome: Outcome, next_level: int) -> None:
        """One that began at `level`. The agent's next one has begun at `next_level`."""
        self._owed_elsewhere = min(self._owed_elsewhere + _SHARE_ELSEWHERE - (next_level != self.level), _WINDOW)
        self._by_ending[outcome.timed_out].append(outcome.result)
        self._has_news = True
        if level == self.level:
            self._outcomes.append(outcome)
        else:
            self._elsewhere.append(outcome)

    def advance(self, agents: int) -> None:
        """Moves if that is due, and chooses what is played next. `agents` play at once."""
        window = max(_WINDOW, _WINDOW_AN_AGENT * agents)
        del self._outcomes[:-window]
        if self._has_news and len(self._outcomes) >= _FEWEST_EPISODES:
            self._has_news = False
            # Short episodes end first, so at first those that are still running could turn the verdict either way.
            self._judge(running=min(agents, window - len(self._outcomes)))
            self._is_quick &= len(self._outcomes) < window
        if self.is_mastered or self._owed_elsewhere < 1:
            self.playing = self.level
        elif self.playing == self.level:
            is_curious = self._may_look_ahead and not self._best_of_passed
            looks_ahead = is_curious and (self.level == 0 or self._rng.random() < 0.5)
            self.playing = RAMP_LEVELS if looks_ahead else self._rng.randrange(max(self.level, 1))

    def give_up(self) -> None:
        """Episodes have stopped ending, at this level or at the hard end."""
        self._may_look_ahead = False
        self._step_back()

    def _step_back(self) -> None:
        self._stride, self._needed = max(self._stride // 2, 1), _TO_MOVE_ON
        self.go_to(max(self.level - self._stride, 0))

    def _judge(self, running: int) -> None:
        best = _decile(self._outcomes, 9)
        good, count = self._count_good(best), len(self._outcomes) + running
        if good / count > self._highest_share:
            self._highest_share, self._improved_at = good / count, self._steps
        waited = (self._steps - self._improved_at) / max(_PATIENCE, _PATIENCE_OF_THE_RUN * self._steps)
        needed = max(self._needed - waited * (_TO_MOVE_ON - _TO_MOVE_ON_AT_LAST), _TO_MOVE_ON_AT_LAST)
        if good / count >= needed:
            self.is_mastered = self.level == RAMP_LEVELS
            self.was_mastered |= self.is_mastered
            if not self.is_mastered:
                self._best_of_passed[self.level], self._needed = best, min(needed + _RECOVERY, _TO_MOVE_ON)
                if self._is_quick or needed < _TO_MOVE_ON - 2 * _RECOVERY:  # There was little to learn at this level.
                    self._stride = min(2 * self._stride, _LONGEST_STRIDE)
                self.go_to(min(self.level + self._stride, RAMP_LEVELS))
        elif (good + running) / count < _TO_STAY and self.level and self.steps_here >= _STEPS_TO_ADAPT:
            self._step_back()

    def _count_good(self, best: float) -> int:
        groups = [group for group in (self._outcomes, self._elsewhere) if len(group) >= _FEWEST_EPISODES]
        self._worst = min(self._worst, *(_decile(group, 1) for group in groups))
        if self._best_of_passed:
            best = max(best, self._best_of_passed[max(self._best_of_passed)])
        if math.isclose(best, self._worst, rel_tol=1e-4):  # Nearly all go alike: either all are won, or none.
            survives = max(self._by_ending[False], default=best) < best
            return len(self._outcomes) * ((best > 0 or survives) and best == max(self._outcomes).result)
        # Where the game can be won, waiting for the time to run out is no success, even if most episodes are worse.
        ended, timed_out = (max(results, default=self._worst) for results in self._by_ending)
        can_be_won = timed_out < self._bar(ended)
        return sum(each.result >= self._bar(best) and not (can_be_won and each.timed_out) for each in self._outcomes)

    def _bar(self, best: float) -> float:
        return best - _MARGIN * (best - self._worst)


def _decile(outcomes: Collection[Outcome], number: int) -> float:
    """The first and the ninth stand for the worst and the best results, so that one odd episode does not."""
    return sorted(outcomes)[round(number / 10 * (len(outcomes) - 1))].result
