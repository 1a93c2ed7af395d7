"""`stop_at_reward` and `stop_after_no_improvement`, by the scores that the best model is chosen by."""

from __future__ import annotations

import math

from trainers.results.best_model.rule import Stage
from trainers.results.best_model.score import Measure, Score
from trainers.settings import TrainerSettings

_CLEAR_DEVIATIONS = 2.5


class EarlyStop:
    """`reason` is set once a setting says to stop. Missing evidence never does."""

    def __init__(self, settings: TrainerSettings, step: int) -> None:
        self._settings = settings
        self.reason: str | None = None
        self.start_over(step)

    def start_over(self, step: int) -> None:
        self._improved_at = step
        self._reached: tuple[Score, Measure] | None = None
        self._wins = self._losses = 0

    def compare_with_target(self, score: Score, measure: Measure) -> None:
        target = self._settings.stop_at_reward
        is_comparable = measure.statistic or not measure.by_decision
        if target is not None and is_comparable and score.mean_return >= measure.sign * target:
            self.reason = f"it has reached stop_at_reward ({target:g}), with a {measure.describe(score)}"

    def add_score(self, step: int, score: Score, measure: Measure, stage: Stage) -> None:
        """A slow rise counts once it has added up to a clear one."""
        if self._reached is None or measure != self._reached[1] or score.beats(self._reached[0]):
            # Episodes that go on earning are progress too.
            self._reached, self._improved_at = (score._replace(is_partial=False), measure), step
        self._check_patience(step, stage)

    def add_match(self, step: int, result: int, stage: Stage) -> None:
        """Against its past selves, a policy improves as long as it clearly wins more often than it loses."""
        self._wins, self._losses = self._wins + (result > 0), self._losses + (result < 0)
        if self._wins - self._losses > _CLEAR_DEVIATIONS * math.sqrt(self._wins + self._losses):
            self.start_over(step)
        self._check_patience(step, stage)

    def _check_patience(self, step: int, stage: Stage) -> None:
        patience = self._settings.stop_after_no_improvement
        if patience and not stage.moves_on_by_itself and step - self._improved_at >= patience:
            self.reason = f"it has not improved since step {self._improved_at} (stop_after_no_improvement)"
