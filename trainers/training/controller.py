"""The training loop: workers play, each at its own pace, and a trainer learns whenever it has enough."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from functools import partial

from mlagents_envs.exception import UnityCommunicatorStoppedException, UnityTimeOutException

from envs.unity.launcher import GameExitedError
from trainers.algorithms.base import merged
from trainers.errors import NodeLostError, PlayCoachError, WorkerError
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions
from trainers.training.background_sampling import Outcome, background_sampling, outcomes, rows_in
from trainers.training.behavior_state import BehaviorState
from trainers.training.behaviors import AddBehavior, Behaviors, Record
from trainers.training.hardware import use_threads_for
from trainers.training.periodic_evaluation import PeriodicEvaluation
from trainers.training.play_off import PlayOff
from trainers.training.restarts import RestartLimits
from trainers.training.weight_sync import WeightSync
from trainers.workers import WorkerSet
from trainers.workers.request import ROUND_SECONDS, RolloutResult

logger = logging.getLogger(__name__)

_LOST_GAME = (WorkerError, GameExitedError, UnityTimeOutException, UnityCommunicatorStoppedException)


class Controller:
    """The training loop. `add_behavior(name, spaces)` makes the record of a behavior that has appeared."""

    def __init__(
        self,
        workers: WorkerSet,
        options: RunOptions,
        add_behavior: AddBehavior,
        run: RunFolder,
        should_stop: Callable[[], bool],
        eval_workers: WorkerSet | None = None,
    ) -> None:
        self._games, self._settings = len(workers), options.env_settings
        self._timers, self._diagnostics = run.timers, run.diagnostics
        self._behaviors = Behaviors(options, add_behavior, run)
        self._weight_sync = WeightSync(workers, options.env_settings)
        self._restarts = RestartLimits(options.env_settings)
        self._should_stop, self._options, self._eval_workers = should_stop, options, eval_workers
        self.has_left_editor = False
        self._evaluation = PeriodicEvaluation(eval_workers, options, self._behaviors) if eval_workers else None
        self._finishing_seconds = 4 * ROUND_SECONDS  # How long the games play alone after an update.

    def run(self) -> None:
        while not (self._behaviors.are_done or self.has_left_editor or self._should_stop()):
            due = self._behaviors.due()
            if due:
                self._update(due)
            elif not self._behaviors.finishing():
                self._send_requests(self._behaviors.quotas(), ROUND_SECONDS)
                with self._timers.timing("wait_for_games"):
                    found = outcomes(self._weight_sync, ROUND_SECONDS)
                self._handle(found)
            for record in self._behaviors.finishing():
                self._final_update(record)
            for record in self._behaviors.records.values():
                # An update that is due comes first: a checkpoint does not hold the experience that waits for it.
                if record.checkpoint_is_due() and (due or record.trainer.rows_until_update()):
                    with self._timers.timing("checkpoint"):
                        record.save_or_warn()
                record.stats.show_progress()
            if self._evaluation:
                self._evaluation.advance()
        if self._behaviors.are_done:
            for record in self._behaviors.in_state(BehaviorState.GONE).values():
                self._final_update(record)
        for record in self._behaviors.records.values():
            record.trainer.finish_learning()

    def evaluate_last(self, should_stop: Callable[[], bool]) -> None:
        if self._evaluation:
            with self._timers.timing("wait_for_evaluation"):
                self._evaluation.finish(should_stop)

    def play_off(self) -> None:
        """In the game of the evaluation, or else in a build of training. The Editor is left alone."""
        workers = self._eval_workers or self._weight_sync.workers
        play_off = PlayOff(workers, self._options, self._behaviors, self._should_stop)
        if (self._eval_workers or self._settings.env_path) and play_off.records:
            with self._timers.timing("play_off"):
                while not (self._eval_workers or 0 in self._weight_sync.idle or self._should_stop()):
                    outcomes(self._weight_sync, ROUND_SECONDS)
                if not self._should_stop():
                    play_off.run()

    def _final_update(self, record: Record) -> None:
        use_threads_for(record.trainer)
        version, started = record.trainer.policy.version, time.perf_counter()
        record.final_update()
        if record.trainer.policy.version != version:
            self._timers.add("update_policy", time.perf_counter() - started)
        if record.state is BehaviorState.FINISHED and not self._behaviors.are_done:
            record.save_or_warn()  # The others may go on for hours.

    def _update(self, due: list[Record]) -> None:
        versions = [record.trainer.policy.version for record in due]
        if all(record.trainer.settings.threaded for record in due):
            self._update_while_playing(due)
        else:
            self._update_between_rounds(due)
        for record, before in zip(due, versions, strict=True):
            if record.trainer.policy.version == before:  # A user's trainer need not count its updates.
                record.trainer.count_updates()

    def _update_between_rounds(self, due: list[Record]) -> None:
        with self._timers.timing("update_policy", len(due)):
            unfinished = []
            for record in due:
                use_threads_for(record.trainer)
                stages = record.trainer.update_in_stages()
                unfinished.append((next(stages, {}), stages))
        if not self._behaviors.due():
            self._send_requests(self._behaviors.quotas(), ROUND_SECONDS + self._finishing_seconds)
        started = time.perf_counter()
        for record, (first, stages) in zip(due, unfinished, strict=True):
            use_threads_for(record.trainer, busy_cores=self._games)
            record.add_update(first | merged(stages))
        self._finishing_seconds = time.perf_counter() - started
        self._timers.add("update_during_play", self._finishing_seconds, len(due))

    def _update_while_playing(self, due: list[Record]) -> None:
        sampling = background_sampling(
            self._weight_sync, self._behaviors.allowance(due), self._behaviors.rollout_config()
        )
        with sampling as found, self._timers.timing("update_during_play", len(due)):
            for record in due:
                use_threads_for(record.trainer, busy_cores=self._games)
                record.trainer.rows_played = partial(rows_in, found, record.name)
                record.add_update(record.trainer.update())
        self._handle(found)

    def _send_requests(self, quotas: dict[str, int], seconds: float) -> None:
        config = self._behaviors.rollout_config()
        repeatable = self._games == 1 and self._behaviors.are_repeatable
        for index in sorted(self._weight_sync.idle):
            self._weight_sync.send(index, quotas, seconds, config, repeatable)

    def _handle(self, found: list[Outcome]) -> None:
        for index, outcome in found:
            if isinstance(outcome, RolloutResult):
                self._behaviors.add_result(index, outcome)
            elif isinstance(outcome, _LOST_GAME):
                self._restart(index, outcome)
            else:
                raise outcome
        if any(isinstance(outcome, RolloutResult) and outcome.filters_flushed for _, outcome in found):
            self._behaviors.advance()

    def _restart(self, index: int, error: Exception) -> None:
        in_editor = self._settings.env_path is None
        self.has_left_editor = in_editor and isinstance(error, UnityCommunicatorStoppedException)
        if self.has_left_editor or self._should_stop():
            logger.info("%s", error)
            return
        if isinstance(error, NodeLostError):  # That is not the game's fault, so it uses up no restart.
            logger.warning("%s It starts again when there is room.", error)
        elif in_editor or not self._behaviors.records:
            raise error  # A game that never got as far as a step is broken, and would only fail again.
        elif flag := self._restarts.refusal(index):
            raise PlayCoachError(f"{error}\nIt is not started again, because of {flag}.") from error
        else:
            logger.warning("%s\nStarting game %d again.", error, index)
        self._diagnostics.add_restart(index, error)
        self._weight_sync.restart(index)
