"""The training loop: workers play, each at its own pace, and a trainer learns whenever it has enough."""

from __future__ import annotations

import logging
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

from mlagents_envs.exception import UnityCommunicatorStoppedException, UnityTimeOutException

from envs.brain import behavior_name
from envs.spaces import BehaviorSpaces
from envs.unity.channels import StatsAggregationMethod
from envs.unity.launcher import GameExitedError
from trainers.algorithms import Trainer
from trainers.algorithms.hardware import use_threads_for
from trainers.buffers import AgentBuffer
from trainers.errors import PlayCoachError, WorkerError
from trainers.policy import Policy
from trainers.policy.runtime import OnnxActor
from trainers.results.behavior_record import BehaviorRecord
from trainers.results.lessons import Lessons
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions
from trainers.workers import WorkerSet
from trainers.workers.orders import Orders, Report
from trainers.workers.restarts import RestartLimits

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_STEPS_BETWEEN_LESSON_CHECKS = 256
_LOST_GAME = (WorkerError, GameExitedError, UnityTimeOutException, UnityCommunicatorStoppedException)


@dataclass
class _WorkerView:
    """What the loop knows of one worker."""

    versions: dict[str, int] = field(default_factory=dict)  # Of the weights that it has, by behavior key.
    waiting: list[str] = field(default_factory=list)  # Keys that it needs a policy for.
    quotas: dict[str, int] = field(default_factory=dict)  # What is left of the last ones that it got.
    lessons: tuple[int, int] | None = None  # The version and the resets of the parameters that it has.
    flushed: bool = False  # Its filters hold no news, so they can be overwritten.


class Controller:
    """`add_behavior(name, spaces)` makes the record, with its trainer, of a behavior that has appeared."""

    def __init__(
        self,
        workers: WorkerSet,
        options: RunOptions,
        add_behavior: Callable[[str, BehaviorSpaces], BehaviorRecord[Trainer]],
        run: RunFolder,
    ) -> None:
        self._workers, self._options, self._add_behavior, self._timers = workers, options, add_behavior, run.timers
        self._behaviors: dict[str, BehaviorRecord[Trainer]] = {}
        self._views = [_WorkerView() for _ in range(len(workers))]
        self._lessons = Lessons(options, run)
        self._restarts = RestartLimits(options.env_settings)
        self._finishing_seconds = 4 * _ROUND_SECONDS  # How long the games play alone after an update.
        self._warned: set[str] = set()

    def run(self, should_stop: Callable[[], bool]) -> None:
        for index in range(len(self._workers)):
            self._send_orders(index, _ROUND_SECONDS)
        while not (self._all_learned() or should_stop()):
            with self._timers.timing("wait_for_games"):
                ready = self._workers.wait(_ROUND_SECONDS)
            for index in ready:
                try:
                    self._take_report(index, self._workers.result(index))
                except _LOST_GAME as error:
                    in_editor = self._options.env_settings.env_path is None
                    if should_stop() or (in_editor and isinstance(error, UnityCommunicatorStoppedException)):
                        logger.info("%s", error)
                        return
                    self._restart(index, error)
            due = [r for r in self._behaviors.values() if r.is_learning and not r.trainer.rows_until_update()]
            with self._timers.timing("update_policy", len(due)):
                unfinished = [(record, self._start_update(record.trainer)) for record in due]
            for index in ready:
                self._send_orders(index, _ROUND_SECONDS + self._finishing_seconds * bool(due))
            self._finish_updates(unfinished)
            for record in self._behaviors.values():
                if record.checkpoint_is_due():
                    with self._timers.timing("checkpoint"):
                        record.save()
                record.show_progress()

    @staticmethod
    def _start_update(trainer: Trainer) -> Callable[[], dict[str, float]]:
        use_threads_for(trainer)
        return trainer.start_update()

    def _finish_updates(self, unfinished: list[tuple[BehaviorRecord[Trainer], Callable[[], dict[str, float]]]]) -> None:
        started = time.perf_counter()
        for record, finish in unfinished:
            use_threads_for(record.trainer, busy_cores=len(self._workers))
            record.add_update(finish())
        if unfinished:
            self._finishing_seconds = time.perf_counter() - started
            self._timers.add("update_during_play", self._finishing_seconds, len(unfinished))

    def _all_learned(self) -> bool:
        if self._options.checkpoint_settings.inference or not self._behaviors:
            return False
        return not any(record.is_learning for record in self._behaviors.values())

    def _send_orders(self, index: int, seconds: float) -> None:
        view, count = self._views[index], len(self._workers)
        learning = {name: record for name, record in self._behaviors.items() if record.is_learning}
        quotas = {name: -(-self._rows_wanted(record.trainer) // count) for name, record in learning.items()}
        # A lone game finishes its old quotas first, so that where they end never depends on the clock.
        view.quotas = quotas | view.quotas if count == 1 else quotas
        orders = Orders(view.quotas, seconds, always_report_filters=count > 1 or not learning)
        if view.lessons != (lessons := (self._lessons.version, self._lessons.resets)):
            orders.parameters = self._lessons.curriculum.values
            orders.reset, view.lessons = view.lessons is not None and view.lessons[1] != lessons[1], lessons
        for key in [*view.versions, *view.waiting]:
            policy = self._behaviors[behavior_name(key)].trainer.policy
            if key not in view.versions:
                orders.policies[key] = self._acting_copy(key, index)
            elif view.versions[key] != policy.version:
                orders.weights[key] = policy.version, policy.get_weights()
            if view.flushed:
                orders.filters[behavior_name(key)] = policy.filters
            view.versions[key] = policy.version
        view.waiting = []
        self._workers.submit(index, orders)

    def _rows_wanted(self, trainer: Trainer) -> int:
        limits = [
            trainer.rows_until_update(),
            trainer.settings.checkpoint_interval - trainer.step % trainer.settings.checkpoint_interval,
            trainer.settings.max_steps - trainer.step,
        ]
        if filters := trainer.policy.filters:
            # Merge often while the statistics are young.
            limits.append(next(iter(filters.values())).count // 4)
        if self._lessons.curriculum.pending:
            limits.append(_STEPS_BETWEEN_LESSON_CHECKS)
        return max(min(limits), 1)

    def _acting_copy(self, key: str, index: int) -> Policy:
        trainer = self._behaviors[behavior_name(key)].trainer
        seed = [self._options.env_settings.seed, zlib.crc32(key.encode()), index, trainer.step, 1]
        policy = trainer.policy.with_network(OnnxActor(trainer.actor.spec, trainer.policy.get_weights()), seed)
        if policy.normalizer:
            policy.normalizer.mode = "record"
        return policy

    def _take_report(self, index: int, report: Report) -> None:
        view, rollout = self._views[index], report.rollout
        view.flushed, view.waiting = bool(report.filters), list(rollout.new_behaviors)
        view.quotas = {} if rollout.met_quota else {name: n - rollout.rows[name] for name, n in view.quotas.items()}
        for key, spaces in rollout.new_behaviors.items():
            self._meet(key, spaces)
        for part, seconds in rollout.seconds.items():
            self._timers.add(f"workers/{part}", seconds, rollout.env_steps)
        for name, news in report.filters:
            if self._behaviors[name].is_learning:
                for sensor, held in self._behaviors[name].trainer.policy.filters.items():
                    held.apply_changes(news[sensor])
        if index == 0:
            for name, (agent_state, action_state) in report.connector_states.items():
                self._behaviors[name].trainer.policy.agent_connectors.load_state_dict(agent_state)
                self._behaviors[name].trainer.policy.action_connectors.load_state_dict(action_state)
        for tag, samples in rollout.game_stats.items():
            for value, method in samples:
                if index == 0 or method is not StatsAggregationMethod.MOST_RECENT:
                    for record in self._behaviors.values():
                        record.stats.add(tag, value, method)
        for trajectory in rollout.trajectories:
            record = self._behaviors[behavior_name(trajectory.behavior_id)]
            acted_with = trajectory.columns[AgentBuffer.POLICY_VERSION]
            record.stats.add("Policy/Lag", record.trainer.policy.version - int(acted_with.sum()) / len(acted_with))
            if trajectory.episode and trajectory.episode.group_reward:
                self._warn_once(f"{record.name} gets group rewards; PPO adds them to each agent's own reward.")
            if learning := record.is_learning:
                record.trainer.process_trajectory(trajectory)
            else:
                record.trainer.step += len(trajectory)
            if trajectory.episode:
                self._lessons.curriculum.add_return(record.name, trajectory.episode.reward)
            if record.summary_is_due():
                self._lessons.add_stats(record)
            record.add_trajectory(trajectory, learning)
        if view.flushed:
            self._lessons.check(self._behaviors)

    def _meet(self, key: str, spaces: BehaviorSpaces) -> None:
        name = behavior_name(key)
        if name not in self._behaviors:
            self._behaviors[name] = self._add_behavior(name, spaces)
        known = self._behaviors[name].trainer.policy.spaces
        if known != spaces:
            raise PlayCoachError(
                f"The agents of {key!r} have other sensors or actions than the other agents of {name!r}:\n"
                f"    {spaces.observation}, {spaces.action}\n    {known.observation}, {known.action}\n"
                "Fix: give them different behavior names."
            )
        keys = {other for view in self._views for other in [*view.versions, *view.waiting]}
        if any(other != key and behavior_name(other) == name for other in keys):
            self._warn_once(f"{name} has several teams; they all act with, and train, one policy.")

    def _restart(self, index: int, error: Exception) -> None:
        # A game that never got as far as a step is broken, and would only fail again.
        if not self._behaviors or self._options.env_settings.env_path is None:
            raise error
        if flag := self._restarts.refusal(index):
            raise PlayCoachError(f"{error}\nIt is not started again, because of {flag}.") from error
        logger.warning("%s\nStarting game %d again.", error, index)
        self._workers.replace(index)
        self._views[index] = _WorkerView()

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logger.warning("%s", text)
