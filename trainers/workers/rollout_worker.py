"""The worker that plays a game."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.exception import UnityException

from envs.brain import BatchedStepResult, behavior_name
from envs.finite import LARGEST_INPUT, NO_LIMIT, NonFiniteError, require_finite, zero_non_finite
from envs.game import Behavior, Game, Steps, first_sight, spaces_of
from envs.spaces import BehaviorSpaces
from envs.unity.channels import EnvironmentParametersChannel, GameStats, StatsSideChannel
from trainers.errors import PlayCoachError
from trainers.filters import MeanStdFilter
from trainers.networks.spec import Weights
from trainers.policy import Policy
from trainers.policy.policy import PolicyStep
from trainers.settings.parameters import Constant, Sampler
from trainers.trajectory import RunningEpisodes, Trajectory
from trainers.workers.base import Worker
from trainers.workers.collector import TrajectoryCollector
from trainers.workers.non_finite import NonFiniteEpisodeFilter
from trainers.workers.packing import pack, unpack
from trainers.workers.rivals import Rival, RivalsInPlay


@dataclass(kw_only=True)
class Rollout:
    """What one `sample()` brought. `count` is the number of agent steps in its trajectories."""

    trajectories: list[Trajectory] = field(default_factory=list)
    unrated: set[int] = field(default_factory=set)  # Which `trajectories` end a game against an unrated rival.
    new_behaviors: dict[str, BehaviorSpaces] = field(default_factory=dict)  # Keys that wait for a policy.
    first_sights: dict[str, Behavior] = field(default_factory=dict)  # By name, of the `new_behaviors`.
    env_steps: int = 0
    met_quota: bool = False
    rows: Counter[str] = field(default_factory=Counter)  # As quotas count them: by name, and opponents by key.
    decisions: Counter[str] = field(default_factory=Counter)  # By behavior key.
    dropped_episodes: Counter[str] = field(default_factory=Counter)  # For NaN or infinity, by behavior name.
    abandoned: Counter[str] = field(default_factory=Counter)  # Agents that were given up, by behavior name.
    game_stats: GameStats = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    running: dict[str, RunningEpisodes] = field(default_factory=dict)  # By behavior key, but for the opponents.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"trajectories": pack(self.trajectories)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, trajectories=unpack(state["trajectories"]))

    @property
    def count(self) -> int:
        return sum(map(len, self.trajectories))


class RolloutWorker(Worker):
    """A worker that plays `game` with a policy for each behavior key. Weights and gradients are dicts by key.

    Policies come from `add_policy`, or from `make_trainer(spaces)` when a behavior appears. Only a worker
    with its own trainers can compute and apply gradients. `stats` and `parameters` are the game's channels.
    """

    def __init__(
        self,
        game: Game,
        make_trainer: Callable[[BehaviorSpaces], Any] | None = None,
        worker_id: int = 0,
        stats: StatsSideChannel | None = None,
        parameters: EnvironmentParametersChannel | None = None,
    ) -> None:
        self.game, self.worker_id = game, worker_id
        self.policies: dict[str, Policy] = {}
        self.trainers: dict[str, Any] = {}
        self._make_trainer, self.stats, self._parameters = make_trainer, stats, parameters
        self._collectors: dict[str, TrajectoryCollector] = {}
        self._episode_filters: dict[str, NonFiniteEpisodeFilter] = {}
        self._parameters_version = 0
        self._opponents: set[str] = set()
        self._rivals = RivalsInPlay(worker_id)
        self._not_finite: NonFiniteError | None = None  # Set if the unanswered steps hold NaN or infinity.
        self._early_weights: dict[str, Weights] = {}  # For behaviors that this game has not shown yet.
        self._early_filters: dict[str, MeanStdFilter] = {}
        self._failure: Exception | None = None
        self._unanswered: Steps | None = None
        self._actions: dict[str, ActionTuple] | None = None

    def add_policy(self, key: str, policy: Policy) -> None:
        self.policies[key] = policy
        if key in self._early_weights:
            policy.set_weights(self._early_weights.pop(key))
        self.sync_filters({name: self._early_filters.pop(name) for name in self.filters.keys() & self._early_filters})
        horizon, branches = policy.config.time_horizon, policy.network.spec.branches
        self._collectors[key] = TrajectoryCollector(
            key, self.worker_id, horizon, branches, policy.config.hyperparameters.SEES_GROUPMATES
        )
        self._collectors[key].change_parameters(self._parameters_version, at_once=True)
        self._episode_filters[key] = NonFiniteEpisodeFilter(self.worker_id)

    def set_opponents(self, keys: Collection[str]) -> None:
        """These behavior keys only act. Their decisions are counted, in `rows`, but not collected."""
        for key in self._opponents.symmetric_difference(keys):
            self._drop_unfinished(key)
        self._opponents = set(keys)

    def set_rival(self, key: str, rival: Rival | None, seed: int) -> None:
        """A rival acts for this opponent key in place of its policy; with None, the policy does again."""
        self._rivals.seat(key, rival, seed)
        self.policies[key].reset(self.worker_id)

    def set_parameters(self, samplers: Mapping[str, Sampler], version: int = 0) -> None:
        """Each episode notes the `version` that it began with."""
        self._parameters_version = version
        for collector in self._collectors.values():
            collector.change_parameters(version)
        if self._parameters is not None:
            send_parameters(self._parameters, samplers)
        elif samplers:
            raise PlayCoachError("This worker cannot reach its game's parameters. Make it with parameters=.")

    def reset(self) -> None:
        """Restart the game at the next `sample()`, dropping the unfinished trajectories."""
        self._unanswered = self._actions = None
        self._rivals.reset()
        for key, policy in self.policies.items():
            policy.reset(self.worker_id)
            self._drop_unfinished(key)

    def sample(self, quotas: Mapping[str, int] | int = 256, seconds: float = 60) -> Rollout:
        """Play until a behavior has its quota of rows in finished trajectories, or `seconds` have passed.

        `quotas` is by behavior name, or one for all. An LSTM's padding counts. Returns early, with
        `new_behaviors`, when a behavior has no policy.
        """
        if self._failure:
            raise self._failure
        rollout, send = Rollout(), getattr(self.game, "send", None)
        started = now = time.perf_counter()
        in_game, waited_before = 0.0, getattr(self.game, "seconds_waited", None)
        paused_before = getattr(self.game, "seconds_paused", 0.0)
        while not rollout.met_quota and (now - started < seconds or not rollout.env_steps):
            if self._unanswered is None:
                try:
                    self._unanswered = self._next_steps()
                except UnityException as error:
                    if not rollout.trajectories:
                        raise
                    self._failure = error  # What was finished before it is delivered first.
                    break
                in_game += time.perf_counter() - now
            if not self._unanswered.keys() <= self.policies.keys() and not self._find_policies(rollout):
                break
            answers = {key: self._answer(key, step) for key, step in self._unanswered.items()}
            self._actions = {key: each.actions for key, (each, _) in answers.items() if each.deciding is not None}
            if send:  # The game then simulates while this step is stored.
                in_game -= time.perf_counter()
                send(self._actions)
                in_game += time.perf_counter()
            for key, step in self._unanswered.items():
                name = self._collect(key, step, *answers[key], rollout)
                quota = quotas if isinstance(quotas, int) else quotas.get(name)
                rollout.met_quota |= quota is not None and rollout.rows[name] >= max(quota, 1)
            self._unanswered = None
            rollout.env_steps += 1
            now = time.perf_counter()
        waited = in_game if waited_before is None else getattr(self.game, "seconds_waited", 0) - waited_before
        paused, acting = (
            getattr(self.game, "seconds_paused", 0.0) - paused_before,
            time.perf_counter() - started - in_game,
        )
        rollout.seconds = {"game": waited, "wire": in_game - waited - paused, "policy": acting, "paused": paused}
        rollout.game_stats = self.stats.get_and_reset_stats() if self.stats else {}
        rollout.running = {key: each.running() for key, each in self._collectors.items() if key not in self._opponents}
        return rollout

    def _next_steps(self) -> Steps:
        self._not_finite = None
        try:
            return self.game.reset() if self._actions is None else self.game.step(self._actions)
        except NonFiniteError as error:
            self._not_finite = error
            return error.steps

    def _answer(self, key: str, step: BatchedStepResult) -> tuple[PolicyStep, np.ndarray | None]:
        """Also gives which records held NaN or infinity, if any did."""
        policy = self.policies[key]
        limit = NO_LIMIT if policy.normalizer else LARGEST_INPUT
        if limit is not NO_LIMIT:
            try:
                require_finite({key: step}, self.game.behavior_specs, limit)
            except NonFiniteError as error:
                self._not_finite = error
        bad = zero_non_finite(step, limit) if self._not_finite else None
        if bad is not None and not bad.any():
            bad = None
        if key in self._rivals:
            return self._rivals.act(key, step, self.game.behavior_specs[key].action_spec), bad
        if bad is None and key not in self._opponents:
            return policy.act(step, self.worker_id), None
        with policy.filters_paused():
            return policy.act(step, self.worker_id), bad

    def _collect(
        self, key: str, step: BatchedStepResult, answer: PolicyStep, bad: np.ndarray | None, rollout: Rollout
    ) -> str:
        """Gives the name under which `rollout.rows` counts this key."""
        if answer.deciding is not None:
            rollout.decisions[key] += len(answer.deciding)
        if key in self._opponents:
            if bad is not None:
                self._episode_filters[key].warn_of_opponent(self._not_finite)
            rollout.rows[key] = rollout.decisions[key]
            return key
        policy, episode_filter, name = self.policies[key], self._episode_filters[key], behavior_name(key)
        dropped, length = episode_filter.count, policy.config.network_settings.sequence_length
        finished = self._collectors[key].add(answer, policy.version)
        if abandoned := self._collectors[key].abandoned:
            rollout.abandoned[name] += len(abandoned)
            policy.reset(self.worker_id, np.array(abandoned))
        for trajectory in episode_filter.keep_finite(finished, step, bad, self._not_finite):
            rollout.rows[name] += math.ceil(len(trajectory) / length) * length
            if self._rivals.is_unrated(trajectory):
                rollout.unrated.add(len(rollout.trajectories))
            rollout.trajectories.append(trajectory)
        self._rivals.note_decisions(key, answer.deciding)
        if episode_filter.count > dropped:
            rollout.dropped_episodes[name] += episode_filter.count - dropped
        return name

    def _drop_unfinished(self, key: str) -> None:
        self._collectors[key].clear()
        self._episode_filters[key].clear()

    def _find_policies(self, rollout: Rollout) -> bool:
        for key in [key for key in self._unanswered or () if key not in self.policies]:
            if self._make_trainer is None:
                rollout.new_behaviors[key] = spaces_of(self.game, key)
                name = behavior_name(key)
                rollout.first_sights[name] = first_sight(self.game, name, self._unanswered or {})
            else:
                self.trainers[key] = self._make_trainer(spaces_of(self.game, key))
                self.add_policy(key, self.trainers[key].policy)
        return not rollout.new_behaviors

    def compute_gradients(self, samples: Rollout) -> tuple[dict[str, Any], dict[str, Any]]:
        gradients, info = {}, {}
        for key in dict.fromkeys(trajectory.behavior_id for trajectory in samples.trajectories):
            buffers = [t.to_agentbuffer() for t in samples.trajectories if t.behavior_id == key]
            gradients[key], info[key] = self._trainer(key).compute_gradients(buffers)
        return gradients, info

    def apply_gradients(self, gradients: Mapping[str, Any]) -> None:
        for key, gradient in gradients.items():
            self._trainer(key).apply_gradients(gradient)

    def get_weights(self) -> dict[str, Weights]:
        return {key: policy.get_weights() for key, policy in self.policies.items()}

    def set_weights(self, weights: Mapping[str, Weights]) -> None:
        for key, own in weights.items():
            if key in self.policies:
                self.policies[key].set_weights(own)
            else:
                self._early_weights[key] = own

    @property
    def filters(self) -> dict[str, MeanStdFilter]:
        return flat_filters({key: policy.filters for key, policy in self.policies.items()})

    def sync_filters(self, filters: Mapping[str, MeanStdFilter]) -> None:
        super().sync_filters(filters)
        self._early_filters |= {name: filters[name].copy() for name in filters.keys() - self.filters}

    def close(self) -> None:
        self.game.close()

    def _trainer(self, key: str) -> Any:
        if key not in self.trainers:
            raise PlayCoachError(f"This worker has no trainer for {key!r}. Make it with make_trainer=.")
        return self.trainers[key]


def flat_filters(by_key: Mapping[str, Mapping[str, MeanStdFilter]]) -> dict[str, MeanStdFilter]:
    """The filters of several policies under the names that a worker uses: `<behavior key>/obs_<sensor>`."""
    return {f"{key}/{name}": each for key, filters in by_key.items() for name, each in filters.items()}


def send_parameters(channel: EnvironmentParametersChannel, samplers: Mapping[str, Sampler]) -> None:
    for name, sampler in samplers.items():
        parameters = sampler.sampler_parameters
        if isinstance(parameters, Constant):
            channel.set_float_parameter(name, parameters.value)
        else:
            getattr(channel, f"set_{sampler.sampler_type}_sampler_parameters")(name, **parameters.model_dump())
