"""A worker's part in a play-off. A worker imports the module of what it is sent, so this one must not load torch."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from mlagents_envs.base_env import ActionTuple

from envs.game import Game, Steps
from trainers.errors import PlayCoachError
from trainers.evaluation.game_stats import GameStatTotals
from trainers.evaluation.non_finite import ZeroingGame
from trainers.evaluation.worker import EvalWorker, Match
from trainers.results.best_model.score import Played
from trainers.settings.parameters import Sampler
from trainers.workers import RolloutWorker


class StoppedError(PlayCoachError):
    pass


class _TimedGame(ZeroingGame):
    def __init__(self, game: Game, seconds: float) -> None:
        super().__init__(game)
        self._deadline = time.monotonic() + seconds

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        if time.monotonic() > self._deadline:
            raise StoppedError("Its time is up.")
        return super().step(actions)


def play_in_time(
    worker: Any, match: Match, parameters: Mapping[str, Sampler], seconds: float
) -> tuple[list[Played], GameStatTotals]:
    """In the game of a worker of training, or of the evaluation."""
    if isinstance(worker, RolloutWorker):  # Under a ramp, it may have been told to play an easier level.
        worker.set_parameters(parameters)
    own = EvalWorker(_TimedGame(worker.game, seconds), worker.stats)
    return own.play(match)[match.sides[0]], own.game_stats
