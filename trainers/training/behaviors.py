"""The behaviors of a run: how much the games should play for them, and where each part of a result goes."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from functools import cache, partial

from envs.brain import behavior_name, team_of
from envs.game import Behavior
from envs.spaces import BehaviorSpaces
from envs.unity.channels import StatsAggregationMethod
from trainers.algorithms import Trainer
from trainers.buffers import AgentBuffer
from trainers.errors import PlayCoachError
from trainers.results.best_model.matches import match_result
from trainers.results.checkpoints import SELF_PLAY
from trainers.results.run_folder import RunFolder
from trainers.results.stats import ELO
from trainers.settings import RunOptions
from trainers.settings.parameters import Sampler
from trainers.training.behavior_record import BehaviorRecord
from trainers.training.behavior_state import BehaviorState, ExpectedBehaviors
from trainers.training.lessons import Lessons
from trainers.training.rivals import load_rivals
from trainers.training.self_play import SelfPlay
from trainers.training.weight_sync import Assignment, RolloutConfig
from trainers.trajectory import Trajectory
from trainers.workers.base import merge_filter_deltas
from trainers.workers.request import RolloutResult
from trainers.workers.rivals import Player
from trainers.workers.rollout_worker import Rollout, flat_filters

logger = logging.getLogger(__name__)

_STEPS_BETWEEN_LESSON_CHECKS = 256

Record = BehaviorRecord[Trainer]
AddBehavior = Callable[[Mapping[str, Behavior]], list[Record]]


class Behaviors:
    """The records of a run's behaviors, with the curriculum and the self-play that they share."""

    def __init__(self, options: RunOptions, add_behaviors: AddBehavior, run: RunFolder) -> None:
        self.records: dict[str, Record] = {}
        self._add_behaviors, self._timers, self._status = add_behaviors, run.timers, run.status
        self._diagnostics = run.diagnostics
        self._options = options
        self._inference = options.checkpoint_settings.inference
        self._lessons = Lessons(options, run)
        self.self_play = SelfPlay()
        self._keys: set[str] = set()
        self._agents: dict[str, int] = {}  # By behavior, in all games, at its first step.
        self._expected, self._games = ExpectedBehaviors(run), options.env_settings.num_envs
        self._warn_once = cache(logger.warning)

    @property
    def learning(self) -> dict[str, Record]:
        return {name: record for name, record in self.records.items() if record.is_learning}

    @property
    def are_done(self) -> bool:
        """Each behavior is finished or gone, and no other is worth waiting for."""
        if not self.records or self._inference or self.in_state(BehaviorState.LEARNING):
            return False
        return not self._expected.any_may_come(self.records)

    def in_state(self, state: BehaviorState) -> dict[str, Record]:
        return {name: record for name, record in self.records.items() if record.state is state}

    @property
    def parameters(self) -> dict[str, Sampler]:
        """Those of the current lessons."""
        return self._lessons.curriculum.values

    def teams_of(self, name: str) -> list[int]:
        return sorted(team_of(key) for key in self._keys if behavior_name(key) == name)

    def finishing(self) -> list[Record]:
        return [record for record in self.records.values() if record.is_finishing]

    @property
    def are_repeatable(self) -> bool:
        return bool(self.learning) and not any(record.trainer.settings.threaded for record in self.records.values())

    def rollout_config(self) -> RolloutConfig:
        assignments = {}
        for key in sorted(self._keys):
            record = self.records[behavior_name(key)]
            trainer, chance = record.trainer, record.trainer.repeat_chance if record.is_learning else 0.0
            assignments[key] = Assignment(trainer.policy, trainer.step, self.self_play.opponent_for(key), chance)
        return RolloutConfig(assignments, self._lessons.values, self._lessons.version, self._resets)

    @property
    def _resets(self) -> int:
        return self._lessons.resets + self.self_play.changes

    def due(self) -> list[Record]:
        return [record for record in self.learning.values() if not record.trainer.rows_until_update()]

    def quotas(self) -> dict[str, int]:
        """Rows until something is due, as workers count them."""
        quotas = self.self_play.quotas()
        for name, record in self.learning.items():
            trainer, every = record.trainer, record.trainer.settings.checkpoint_interval
            steps_left = trainer.settings.max_steps - trainer.step
            limits = [trainer.rows_until_update(), every - trainer.step % every, steps_left]
            if filters := trainer.policy.filters:
                # Merge often while the statistics are young.
                limits.append(next(iter(filters.values())).count // 4)
            if self._lessons.may_move:
                limits.append(_STEPS_BETWEEN_LESSON_CHECKS)
            quotas[name] = min(*limits, quotas.get(name, limits[0]))
        return {name: max(rows, 1) for name, rows in quotas.items()}

    def allowance(self, due: list[Record]) -> dict[str, int]:
        """Rows that the games may play while these behaviors are updated."""
        allowed = {}
        for name, record in self.learning.items():
            rows = record.trainer.rows_while_updating() if record in due else record.trainer.rows_until_update()
            if record not in due and record.trainer.settings.threaded:  # It need not hold up the others' game.
                rows = max(rows, record.trainer.rows_while_updating())
            allowed[name] = min(rows, record.trainer.settings.max_steps - record.trainer.step)
        return allowed

    def add_result(self, worker: int, result: RolloutResult) -> None:
        if new := {name: each for name, each in result.rollout.first_sights.items() if name not in self.records}:
            self._start_behaviors(new)
        for key, spaces in result.rollout.new_behaviors.items():
            self._add_key(key, spaces)
        self._merge_connector_state(worker, result)
        for trajectory in result.rollout.trajectories:
            self._lessons.mark_if_other(trajectory)
        self._add_stats(worker, result.rollout)
        for index, trajectory in enumerate(result.rollout.trajectories):
            self._add_trajectory(trajectory, is_rated=index not in result.rollout.unrated)
            self._lessons.add_trajectory(trajectory, result.parameters_version)
        self.self_play.count_decisions(result.rollout.decisions)
        self._add_presence(result.rollout)

    def advance(self) -> None:
        """Change the lessons, opponents and teams that are due, once the results at hand have been added."""
        self._lessons.check(self.records, {name: pool.elo for name, pool in self.self_play.pools.items()}, self._agents)
        stage = self._lessons.stage
        for record in self.learning.values():
            record.selector.advance(stage)
            if stage.progress:
                record.trainer.note_later_lesson()
            record.review.follow(self._lessons.curriculum.numbers)
            record.stop_early_if_due()
        self.self_play.advance(self.learning.keys() - self.in_state(BehaviorState.GONE))

    def _add_presence(self, rollout: Rollout) -> None:
        game_steps = rollout.env_steps / self._games
        self._expected.game_steps += game_steps
        decided = set(map(behavior_name, rollout.decisions))
        delivered = {behavior_name(trajectory.behavior_id) for trajectory in rollout.trajectories}
        for name, record in self.records.items():
            record.add_round(game_steps, name in decided, name in delivered, name in rollout.abandoned)

    def _merge_connector_state(self, worker: int, result: RolloutResult) -> None:
        """Filters are merged from all workers. The state of other connectors is that of the first worker."""
        records = {key: self.records[behavior_name(key)] for key in self._keys}
        filters = {key: record.trainer.policy.filters for key, record in records.items() if record.is_learning}
        merge_filter_deltas(flat_filters(filters), result.filter_deltas)
        if worker == 0:
            for name, (agent_state, action_state) in result.connector_states.items():
                self.records[name].trainer.policy.agent_connectors.load_state_dict(agent_state)
                self.records[name].trainer.policy.action_connectors.load_state_dict(action_state)

    def _add_stats(self, worker: int, rollout: Rollout) -> None:
        for part, seconds in rollout.seconds.items():
            self._timers.add(f"workers/{part}", seconds, rollout.env_steps)
        for tag, samples in rollout.game_stats.items():
            for value, method in samples:
                if worker == 0 or method is not StatsAggregationMethod.MOST_RECENT:
                    for record in self.records.values():
                        record.stats.add_from_game(tag, value, method)
        for name, count in rollout.dropped_episodes.items():
            self.records[name].stats.add("Environment/Dropped Episodes", count, StatsAggregationMethod.SUM)
        for record in self.learning.values():
            record.selector.training.add_rollout(worker, rollout)

    def _add_trajectory(self, trajectory: Trajectory, is_rated: bool) -> None:
        record = self.records[behavior_name(trajectory.behavior_id)]
        trainer, versions = record.trainer, trajectory.columns[AgentBuffer.POLICY_VERSION]
        record.stats.add("Policy/Lag", trainer.policy.version - int(versions.sum()) / len(versions))
        if learning := record.is_learning:
            trainer.process_trajectory(trajectory)
        if episode := trajectory.episode:
            if episode.group_reward and learning and not trainer.settings.hyperparameters.SEES_GROUPMATES:
                self._warn_once(
                    f"{record.name} gets group rewards, which {trainer.settings.trainer_type} adds to each agent's "
                    "own. trainer_type poca is made for groups."
                )
            if is_rated and (elo := self.self_play.rate(trajectory)) is not None:
                record.stats.add(ELO, elo)
            self._add_match(record, trajectory)
        record.add_trajectory(trajectory, learning)

    def _add_match(self, record: Record, trajectory: Trajectory) -> None:
        """Where one policy learns on several teams, each win is also a loss. So only the first team counts."""
        key, team = trajectory.behavior_id, team_of(trajectory.behavior_id)
        if len(set(map(team_of, self._keys))) < 2 or (result := match_result(trajectory)) is None:
            return
        if record.trainer.settings.self_play or team == self.teams_of(record.name)[0]:
            record.stats.add_match(result)
        if record.is_learning and (opponent := self.self_play.own_opponent(key)):
            record.selector.add_match(team, None if opponent.elo is None else opponent, result)

    def _add_key(self, key: str, spaces: BehaviorSpaces) -> None:
        name = behavior_name(key)
        trainer = self.records[name].trainer
        # Teams may name their sensors differently, as those of Unity's own soccer example do.
        if (known := trainer.policy.spaces) != spaces._replace(names=known.names):
            raise PlayCoachError(
                f"The agents of {key!r} have other sensors or actions than the other agents of {name!r}:\n"
                f"    {spaces.observation}, {spaces.action}\n    {known.observation}, {known.action}\n"
                "Fix: give them different behavior names."
            )
        self._keys.add(key)
        self.self_play.add_key(key)
        self._find_opponents()
        if not trainer.settings.self_play and sum(behavior_name(other) == name for other in self._keys) > 1:
            self._warn_once(f"{name} has several teams and no self_play; they all act with, and train, one policy.")

    def _find_opponents(self) -> None:
        """A behavior has opponents if another team learns too. Against a frozen one, a return is as good as ever."""
        for name, record in self.records.items():
            record.selector.others = [other.selector for other in self.records.values() if other is not record]
            changing = {
                team_of(key) for key in self._keys if self.records[behavior_name(key)].trainer.settings.max_steps
            }
            record.selector.has_opponents = len(changing.union(self.teams_of(name))) > 1

    def _start_behaviors(self, new: Mapping[str, Behavior]) -> None:
        options, rivals = self._options, {}
        for name, behavior in new.items():
            self._diagnostics.describe(name, behavior)
            self._agents[name] = max(behavior.agents, 1) * self._games
            # Before the records, which write to the run's folder: a rival may be refused, or lie in that folder.
            settings = None if self._inference else options.behaviors.get(name, options.default_settings)
            rivals[name] = load_rivals(settings, name, behavior.spaces)
        for record in self._add_behaviors(new):
            self._start_behavior(record, rivals[record.name])

    def _start_behavior(self, record: Record, rivals: dict[str, Player]) -> None:
        name = record.name
        self.records[name] = record
        record.presence.longest_absence = max(record.presence.longest_absence, self._expected.game_steps)
        record.stats.before_summary.append(partial(self._lessons.add_stats, record))
        record.checkpoints.extra_state["lessons"] = self._lessons.curriculum.numbers.copy
        record.checkpoints.extra_state["lesson_names"] = self._lessons.curriculum.reached
        self._lessons.restore(name, record.inherited)
        record.review.follow(self._lessons.curriculum.numbers)
        if record.trainer.settings.self_play and not self._inference:
            record.checkpoints.extra_state[SELF_PLAY] = partial(self.self_play.state_of, name)
            saved = record.inherited.pop(SELF_PLAY, None)
            self.self_play.add_behavior(name, record.trainer, saved, rivals)
            record.review.on_new_pool = self.self_play.pools[name].load_state_dict
            # Of self-play, mlagents-learn keeps only the rating, and only in the status file.
            if record.resumed and not saved and (elo := self._status.elo(name)) is not None:
                self.self_play.pools[name].elo = self.self_play.pools[name].pool[0].elo = elo
        record.selector.begin(self._lessons.stage)
        if record.is_learning and record.trainer.policy.deterministic:
            logger.warning(
                "%s trains with deterministic actions, so it never explores and will learn little or nothing.\n"
                "Fix: remove --deterministic, or 'deterministic' under network_settings, while training.",
                name,
            )
