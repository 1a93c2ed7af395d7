"""The best model from before a resume. It competes for as long as the game seems to be the same."""

from __future__ import annotations

import json
import math

from trainers.results.best_model.rule import Candidate, Stage
from trainers.results.best_model.score import Measure, Score
from trainers.results.best_model.stored import BestModel
from trainers.settings import RunOptions

_UNSCORED_SHARE = 0.1  # The stored scores hold until there are new ones, for this share of more steps at most.
_SMALL_DROP = 0.1  # As a share of the best model's lead.


class ResumedBest:
    """`challenger` is that model, once its score is known to hold."""

    def __init__(self, best: BestModel, first_step: int) -> None:
        self.best, self._first_step = best, first_step
        self.challenger: Candidate | None = None

    def is_of(self, stage: Stage) -> bool:
        record = self.best.record
        return record.progress == stage.progress and record.parameters in (None, stage.parameters)

    def is_current(self, step: int) -> bool:
        """Whether the weights are still nearly those that the stored scores are of."""
        return step <= (1 + _UNSCORED_SHARE) * self._first_step

    def test_game(self, first: Score | None, measure: Measure) -> str:
        """The `first` score after a resume is of nearly the same weights as the last before it. Gives what differs."""
        score, last = self.best.score, self.best.record.newest_score
        if not (score and last and first) or first.is_partial or measure != self.best.measure:
            return ""
        drop, lead = last.mean_return - first.mean_return, score.mean_return - last.mean_return
        if last.beats(first) and drop > _SMALL_DROP * lead:
            return f"it had a {measure.describe(last)}, and now has a {measure.describe(first)}"
        # A change that is too small to show could still have lowered the old score by this much.
        margin, episodes = math.hypot(score.margin, last.margin, first.margin), min(score.episodes, first.episodes)
        self.challenger = Candidate(self.best.state, score._replace(margin=margin, episodes=episodes))
        return ""


def conditions_of(options: RunOptions) -> str:
    """The settings that must be the same for two scores to compare. Stored runs hold this text."""
    parameters = options.environment_parameters
    how: object = "training"
    if own := options.evaluation:
        parameters, how = parameters | own.environment_parameters, [own.deterministic, own.env_path, own.env_args]
    values = {name: [str(lesson.value) for lesson in each.curriculum] for name, each in parameters.items()}
    return json.dumps([how, values], sort_keys=True)
