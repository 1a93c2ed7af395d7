"""One round between the training loop and a worker: a request goes down, and its result comes up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envs.brain import behavior_name
from trainers.filters import MeanStdFilter
from trainers.policy import Policy
from trainers.settings.parameters import Sampler
from trainers.workers.base import Sync
from trainers.workers.rivals import Rival
from trainers.workers.rollout_worker import Rollout, RolloutWorker

ROUND_SECONDS = 0.25


class RolloutResult(NamedTuple):
    """What a worker sends back. The last two fields are empty unless `filters_flushed`."""

    rollout: Rollout
    parameters_version: int  # That of the request.
    filters_flushed: bool
    filter_deltas: dict[str, MeanStdFilter]
    connector_states: dict[str, tuple[dict[str, Any], dict[str, Any]]]  # (agent, action) by behavior name.


@dataclass
class RolloutRequest:
    """One round's work, which is called with the worker. `quotas` and `seconds` are as `sample` takes them."""

    quotas: dict[str, int]
    seconds: float
    always_flush: bool
    parameters_version: int
    parameters: dict[str, Sampler] = field(default_factory=dict)
    reset: bool = False
    opponents: list[str] = field(default_factory=list)  # Behavior keys, as in the next three.
    new_policies: dict[str, Policy] = field(default_factory=dict)
    rivals: dict[str, tuple[Rival | None, int]] = field(default_factory=dict)  # Those that change, with a seed.
    policy_versions: dict[str, int] = field(default_factory=dict)
    repeat_chances: dict[str, float] = field(default_factory=dict)
    sync: Sync = field(default_factory=lambda: Sync(weights={}, filters={}))

    def __call__(self, worker: RolloutWorker) -> RolloutResult:
        worker.set_parameters(self.parameters, self.parameters_version)
        if self.reset:
            worker.reset()
        for key, policy in self.new_policies.items():
            worker.add_policy(key, policy)
        worker.set_opponents(self.opponents)
        for key, (rival, seed) in self.rivals.items():
            worker.set_rival(key, rival, seed)
        for key, version in self.policy_versions.items():
            worker.policies[key].version = version
        for key, chance in self.repeat_chances.items():
            worker.policies[key].repeat_chance = chance
        self.sync(worker)
        rollout = worker.sample(self.quotas, self.seconds)
        # If filters were merged wherever the clock ends a round, a seed would not repeat.
        if not (rollout.met_quota or self.always_flush):
            return RolloutResult(rollout, self.parameters_version, False, {}, {})
        states = {
            behavior_name(key): (policy.agent_connectors.state_dict(), policy.action_connectors.state_dict())
            for key, policy in worker.policies.items()
            if key not in self.opponents
        }
        return RolloutResult(rollout, self.parameters_version, True, worker.get_filters(flush_after=True), states)
