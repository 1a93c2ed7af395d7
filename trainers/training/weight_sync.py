"""Sends workers their requests, each with only the weights, filters and parameters that the worker lacks."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from trainers.filters import MeanStdFilter
from trainers.networks.spec import Weights
from trainers.policy import Policy
from trainers.settings.parameters import Sampler
from trainers.settings.run import EnvSettings
from trainers.workers.request import RolloutRequest, RolloutResult
from trainers.workers.rivals import Rival
from trainers.workers.rollout_worker import flat_filters
from trainers.workers.worker_set import WorkerSet

_SPARE_SECONDS, _SECONDS_TO_START = 10, 60


class Snapshot(NamedTuple):
    """An earlier state of a policy. Each snapshot has a `number` of its own."""

    number: int
    weights: Weights
    filters: dict[str, MeanStdFilter]


class Assignment(NamedTuple):
    """What a behavior key plays with: the policy that is being trained or, as an opponent, a snapshot or a rival."""

    policy: Policy
    step: int
    opponent: Snapshot | Rival | None
    repeat_chance: float = 0.0


class RolloutConfig(NamedTuple):
    """What all games play with. `parameters_version` counts changes of `parameters`, and `resets` calls to reset."""

    assignments: dict[str, Assignment]  # By behavior key.
    parameters: dict[str, Sampler]
    parameters_version: int
    resets: int


@dataclass
class _WorkerState:
    weights: dict[str, tuple[bool, int]] = field(default_factory=dict)  # (is an opponent, its number) by key.
    rival_keys: set[str] = field(default_factory=set)  # Those for which a rival acts.
    new_keys: list[str] = field(default_factory=list)  # Those that it needs a policy for.
    quotas: dict[str, int] = field(default_factory=dict)  # What is left of the last ones.
    config: RolloutConfig | None = None  # That of the last request.
    filters_flushed: bool = False  # Its filters hold nothing unreported, so they can be overwritten.


class WeightSync:
    """The training loop's link to its workers. `idle` are those that wait for a request."""

    def __init__(self, workers: WorkerSet, settings: EnvSettings) -> None:
        self.workers, self._settings = workers, settings
        self._states = [_WorkerState() for _ in range(len(workers))]
        self._shared: dict[str, tuple[tuple[bool, int], Any]] = {}
        self.idle = set(range(len(workers)))

    def send(
        self, index: int, quotas: Mapping[str, int], seconds: float, config: RolloutConfig, repeatable: bool
    ) -> None:
        """`quotas` are for all workers together. With `repeatable`, where they end never depends on the clock."""
        state = self._states[index]
        shares = {name: math.ceil(rows / len(self.workers)) for name, rows in quotas.items()}
        mid_quota = repeatable and bool(state.quotas)  # The clock ended its last round, so new weights must wait.
        state.quotas = shares | state.quotas if repeatable else shares
        request = RolloutRequest(state.quotas, seconds, not repeatable, config.parameters_version)
        if state.config is None or state.config.parameters_version != config.parameters_version:
            request.parameters = config.parameters
        request.reset = state.config is not None and state.config.resets != config.resets
        for key in [*state.weights, *state.new_keys]:
            if not mid_quota or key in state.new_keys or config.assignments[key].opponent:
                self._add_assignment(request, index, key, config.assignments[key])
        state.config, state.new_keys = config, []
        self._submit(index, request)

    def receive(self, index: int) -> RolloutResult:
        """Raises what the worker raised."""
        self.idle.add(index)
        result: RolloutResult = self.workers.result(index)
        state, rollout = self._states[index], result.rollout
        state.filters_flushed, state.new_keys = result.filters_flushed, list(rollout.new_behaviors)
        state.quotas = {} if rollout.met_quota else {name: n - rollout.rows[name] for name, n in state.quotas.items()}
        return result

    def restart(self, index: int) -> None:
        self.workers.replace(index)
        self._states[index] = _WorkerState()

    def _add_assignment(self, request: RolloutRequest, index: int, key: str, assignment: Assignment) -> None:
        policy, step, opponent, repeat_chance = assignment
        request.repeat_chances[key] = 0.0 if opponent else repeat_chance
        snapshot, rival = (None, opponent) if isinstance(opponent, Rival) else (opponent, None)
        state, seed = self._states[index], [self._settings.seed, zlib.crc32(key.encode()), index, step, 1]
        sent = state.weights.get(key)
        state.weights[key] = wanted = (True, opponent.number) if opponent else (False, policy.version)
        if sent is None:
            request.new_policies[key] = policy.acting_copy(snapshot.weights if snapshot else None, seed, record=True)
        elif sent != wanted and not rival:
            request.policy_versions[key] = policy.version
            request.sync.weights[key] = self._shared_weights(key, policy, snapshot, wanted)
        if sent != wanted and (rival or key in state.rival_keys):
            request.rivals[key] = rival, zlib.crc32(str(seed).encode()) % 2**31
            (state.rival_keys.add if rival else state.rival_keys.remove)(key)
        was_opponent = sent is not None and sent[0]
        if opponent:
            request.opponents.append(key)
            if snapshot and sent != wanted:
                request.sync.filters.update(flat_filters({key: snapshot.filters}))
        elif state.filters_flushed or was_opponent:
            request.sync.filters.update(flat_filters({key: policy.filters}))

    def _shared_weights(self, key: str, policy: Policy, snapshot: Snapshot | None, version: tuple[bool, int]) -> Any:
        """Fetched from the trainer, and put in the object store, once for all workers."""
        if key not in self._shared or self._shared[key][0] != version:
            self._shared[key] = version, self.workers.share(snapshot.weights if snapshot else policy.get_weights())
        return self._shared[key][1]

    def _submit(self, index: int, request: RolloutRequest) -> None:
        # A game has its own timeout, with a better message. This one is for a worker that hangs.
        patience = request.seconds + self._settings.seconds_to_wait + _SPARE_SECONDS
        if request.new_policies or not self._states[index].weights:
            patience += 2 * self._settings.seconds_to_wait + _SECONDS_TO_START
        self.idle.remove(index)
        self.workers.submit(index, request, patience)
