"""A weaker player, made from a good one inside its model.

A weak player misjudges, and keeps to that for a while. So the error here drifts slowly: it lives in the model's
memory, one number for each continuous action and for each choice. Fresh noise at each decision would twitch.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from trainers.networks.graph import Graph, Value
from trainers.networks.spec import Heads, NetworkSpec, mask_logits

_PERSISTENCE = 0.95  # From one decision to the next, so an error lasts for about twenty.
_LARGEST_MEAN = 3  # Beyond this an action is at its limit, where no error would move it.
_LEAST_PROBABILITY = 1e-4  # Likewise for a choice of which the policy is sure.
_ERROR_OF_A_MEAN, _ERROR_OF_A_LOGIT = 1.5, 8


class Mistakes(NamedTuple):
    """An `amount` of 0 is the policy, 0.5 is the error alone, and 1 does the opposite of the policy.

    Aimless drifting does better than random play in some games, which is why the scale goes on past it.
    `skill` is what that amount is known to leave.
    """

    amount: float
    skill: float

    def added_to(self, heads: Heads, errors: Value, spec: NetworkSpec, forbidden: Value | None) -> Heads:
        graph = errors.graph
        if spec.continuous:
            mean = graph.clip(heads.mean, -_LARGEST_MEAN, _LARGEST_MEAN)
            heads = heads._replace(mean=self._mixed(mean, graph.slice(errors, 0, spec.continuous), _ERROR_OF_A_MEAN))
        if spec.branches:
            masked = mask_logits(heads.logits, forbidden)
            branches = [graph.op("Softmax", graph.slice(masked, b.start, b.stop), axis=1) for b in spec.branch_slices]
            log_p = graph.op("Log", graph.concat(branches) + _LEAST_PROBABILITY)
            own_errors = graph.slice(errors, spec.continuous, errors.shape[0])
            heads = heads._replace(logits=self._mixed(log_p, own_errors, _ERROR_OF_A_LOGIT))
        return heads

    def _mixed(self, judgement: Value, error: Value, size: float) -> Value:
        angle = math.pi * self.amount
        return judgement * math.cos(angle) + error * (size * math.sin(min(angle, math.pi / 2)))


class Errors:
    """The errors of one decision, in the model's graph. Each is standard normal at every decision, the first too.

    It adds the input `recurrent_in`, whose first `own_size` numbers are the policy's `own_memory`, whatever that holds.
    """

    def __init__(self, graph: Graph, spec: NetworkSpec, own_size: int) -> None:
        count = spec.continuous + sum(spec.branches)
        self._graph, self.memory_size = graph, own_size + count + 1
        memory = graph.flatten(graph.input("recurrent_in", [1, self.memory_size]))
        self.own_memory = graph.reshape(graph.slice(memory, 0, own_size), [1, own_size]) if own_size else None
        before = graph.slice(memory, own_size, own_size + count)
        has_begun = graph.slice(memory, own_size + count, self.memory_size)
        fresh_share = has_begun * (math.sqrt(1 - _PERSISTENCE**2) - 1) + 1
        self.values = before * _PERSISTENCE + graph.op("RandomNormalLike", before, dtype=1) * fresh_share
        self._after = [self.values, graph.clip(has_begun + 1, 0, 1)]

    def memory_after(self, own: Value | None) -> Value:
        """`own` is what the policy has made of its memory."""
        parts = [self._graph.flatten(own), *self._after] if self.own_memory and own else self._after
        return self._graph.reshape(self._graph.concat(parts), [1, self.memory_size])
