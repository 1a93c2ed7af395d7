"""One round between the training loop and a worker: orders go down, and a report comes up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envs.brain import behavior_name
from trainers.filters import MeanStdFilter
from trainers.policy import Policy
from trainers.policy.spec import Weights
from trainers.settings.parameters import Sampler
from trainers.workers.rollout_worker import Rollout, RolloutWorker


class Report(NamedTuple):
    """`filters` and `connector_states` are by behavior name, and are empty unless they were due."""

    rollout: Rollout
    filters: list[tuple[str, dict[str, MeanStdFilter]]]
    connector_states: dict[str, tuple[dict[str, Any], dict[str, Any]]]


@dataclass
class Orders:
    """Called with the worker. `policies` and `weights` are by behavior key, the rest by name."""

    quotas: dict[str, int]
    seconds: float
    always_report_filters: bool
    policies: dict[str, Policy] = field(default_factory=dict)
    weights: dict[str, tuple[int, Weights]] = field(default_factory=dict)
    filters: dict[str, dict[str, MeanStdFilter]] = field(default_factory=dict)
    parameters: dict[str, Sampler] = field(default_factory=dict)
    reset: bool = False

    def __call__(self, worker: RolloutWorker) -> Report:
        worker.set_parameters(self.parameters)
        if self.reset:
            worker.reset()
        for key, policy in self.policies.items():
            worker.add_policy(key, policy)
        for key, policy in worker.policies.items():
            if key in self.weights:
                policy.version, weights = self.weights[key]
                policy.set_weights(weights)
            for name, merged in self.filters.get(behavior_name(key), {}).items():
                policy.filters[name].sync(merged)
        rollout = worker.sample(self.quotas, self.seconds)
        # A round that the clock ended must leave no trace in the numbers, or a seed would not repeat.
        if not (rollout.met_quota or self.always_report_filters):
            return Report(rollout, [], {})
        filters, states = [], {}
        for key, policy in worker.policies.items():
            filters.append((behavior_name(key), {name: held.copy() for name, held in policy.filters.items()}))
            for held in policy.filters.values():
                held.reset_buffer()
            states[behavior_name(key)] = (policy.agent_connectors.state_dict(), policy.action_connectors.state_dict())
        return Report(rollout, filters, states)
