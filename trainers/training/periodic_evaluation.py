"""The `evaluation` block: a game of its own scores the policies while training goes on."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from trainers.errors import USER_ERRORS, PlayCoachError
from trainers.evaluation.players import PolicyPlayer
from trainers.evaluation.worker import Match
from trainers.results.best_model.score import Score
from trainers.settings import RunOptions
from trainers.training.behaviors import Behaviors
from trainers.workers import WorkerSet

logger = logging.getLogger(__name__)
_SOURCE = "The policy in the evaluation"


class PeriodicEvaluation:
    """The evaluations of a run. If one takes longer than the interval, the next starts when it has ended."""

    def __init__(self, workers: WorkerSet, options: RunOptions, behaviors: Behaviors) -> None:
        assert options.evaluation
        self._workers, self._settings, self._seed = workers, options.evaluation, options.env_settings.seed
        self._records, self._self_play = behaviors.records, behaviors.self_play
        self._scored_at: dict[str, int] = {}
        self._has_worked = False
        self._under_way: dict[str, dict[str, Any]] = {}  # The checkpoint of each behavior that is being scored.

    def advance(self) -> None:
        if self._under_way and self._workers.wait(0):
            self._take_result()
        if not self._under_way:
            every, last = self._settings.interval, self._scored_at
            steps = {name: record.trainer.step for name, record in self._records.items() if record.is_learning}
            self._start([name for name, step in steps.items() if step // every > last.get(name, -1) // every])

    def finish(self, should_stop: Callable[[], bool]) -> None:
        """Score the final policies, unless `should_stop()` first."""
        self._wait(should_stop)
        if not should_stop():
            self._start([name for name, r in self._records.items() if r.learned_until != self._scored_at.get(name)])
            self._wait(should_stop)

    def _wait(self, should_stop: Callable[[], bool]) -> None:
        while self._under_way and not should_stop():
            if self._workers.wait(0.25):
                self._take_result()

    def _start(self, names: list[str]) -> None:
        """Under self-play the opponents are the oldest of the pool, as an equal would always give a draw."""
        if not names:
            return
        for name in names:
            self._scored_at[name] = step = self._records[name].learned_until
            self._under_way[name] = self._records[name].checkpoints.state() | {"step": step}
        player = partial(PolicyPlayer, source=_SOURCE, deterministic=self._settings.deterministic)
        players = {name: player(record.trainer.policy) for name, record in self._records.items()}
        rivals = {name: player(pool.oldest()) for name, pool in self._self_play.pools.items()}
        homes = {name: self._self_play.first_team_of(name) for name in names}
        matches = []
        for team in dict.fromkeys(homes.values()):
            sides = [(name, False) for name in names if homes[name] == team]
            seed = self._seed + max(self._scored_at.values())
            matches.append(Match(players, sides, self._settings.episodes, seed, rivals, team))
        self._workers.submit(0, lambda worker: [(worker.play(match), worker.game_stats) for match in matches])

    def _take_result(self) -> None:
        states, self._under_way = self._under_way, {}
        try:
            played = {side[0]: (own[side], stats) for own, stats in self._workers.result(0) for side in own}
        except USER_ERRORS as error:
            if not self._has_worked:  # It would only fail again, and leave the run without a best model.
                raise PlayCoachError(f"The game of the evaluation does not run. {error}") from error
            logger.warning("The evaluation failed: %s\nTraining goes on, and tries again at the next interval.", error)
            self._workers.replace(0)
            return
        self._has_worked = True
        for name, state in states.items():
            record, (episodes, stats) = self._records[name], played[name]
            if episodes:
                score, measure = Score.of(episodes), record.selector.measure
                record.add_evaluation(
                    state, score, stats.score(measure, score.mean_length) if measure.statistic else score
                )
            else:
                logger.warning("No episode of %r ended in the game of the evaluation.", name)
