"""FeelAgentConnector inside a model, which keeps the delayed sensors and its own last actions in its memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from trainers.connectors import AgentConnectorPipeline
from trainers.networks.graph import FLOAT, Graph, Value
from trainers.networks.spec import Heads
from trainers.policy.policy import Policy


class FeelGraph:
    """The part of a model's graph around a network with `reaction_time` or `action_change_cost`.

    A model is not told whether the game takes its deterministic or its sampled actions. So if they differ, the network
    runs once for each, in that order, and each run remembers its own. The memory holds the network's state and the last
    actions of each run; whether there has been one record, and two; and the delayed sensors, newest first.
    """

    def __init__(self, graph: Graph, policy: Policy, sampled: bool) -> None:
        assert policy.feel is not None
        self._graph, self._policy, self._feel, self._runs = graph, policy, policy.feel, 1 + sampled
        *sensors, own_actions = map(math.prod, policy.network.spec.sensors)
        frames = [sum(sensors)] * self._feel.reaction_time
        self._sizes = [*[policy.network.spec.state_size, own_actions] * self._runs, 1, 1, *frames]
        self.memory_size = sum(self._sizes)

    def run(self, sensors: list[Value], memory: Value) -> list[Heads]:
        """Adds the agent connectors and the network. It comes before the other methods."""
        actor: Any = self._policy.network
        graph, connectors, end = self._graph, self._policy.agent_connectors.connectors, 2 * self._runs
        parts = _split(graph, graph.flatten(memory), self._sizes)
        self._actions, (self._started, self._has_past, *frames) = parts[1:end:2], parts[end:]
        self._shared_after = [self._started * 0 + 1, self._started]
        place = connectors.index(self._feel)
        sensors = AgentConnectorPipeline(self._feel.ctx, connectors[:place]).to_onnx(graph, sensors)
        sensors = self._delayed(sensors, frames) if frames else sensors
        later = AgentConnectorPipeline(self._feel.ctx, connectors[place + 1 :])
        states = [graph.reshape(state, [1, *state.shape]) if state else None for state in parts[:end:2]]
        return [
            actor.to_onnx(graph, later.to_onnx(graph, [*sensors, actions]), state)
            for state, actions in zip(states, self._actions, strict=True)
        ]

    def smoothed(self, wanted: Value, run: int) -> Value:
        """The continuous actions of one run."""
        if not self._feel.smoothing:
            return wanted
        last = self._graph.slice(self._actions[run], 0, wanted.shape[0])
        return wanted + (last - wanted) * (self._has_past * self._feel.smoothing)

    def memory_after(self, heads: Sequence[Heads], continuous: Sequence[Value], discrete: Sequence[Value]) -> Value:
        """Each kind of action is (deterministic, sampled), or empty."""
        graph, parts = self._graph, []
        for run, actions in enumerate(self._actions):
            newest = [*continuous[run : run + 1], *map(self._one_hot, discrete[run : run + 1])]
            older = [graph.slice(actions, 0, kept)] if (kept := actions.shape[0] - self._feel.action_size) else []
            parts += [graph.flatten(heads[run].memory)] if heads[run].memory else []
            parts.append(graph.concat([*newest, *older]) * self._started)
        return graph.reshape(graph.concat([*parts, *self._shared_after]), [1, self.memory_size])

    def _delayed(self, sensors: list[Value], frames: list[Value]) -> list[Value]:
        graph, sizes = self._graph, [math.prod(sensor.shape) for sensor in sensors]
        now = graph.concat([s if len(s.shape) == 1 else graph.flatten(s) for s in sensors if math.prod(s.shape)])
        filling = now * (self._has_past * -1 + 1)
        *newer, oldest = [frame * self._has_past + filling for frame in frames]
        self._shared_after += [now, *newer]
        return [
            sensor if part is None else part if len(sensor.shape) == 1 else graph.reshape(part, sensor.shape)
            for sensor, part in zip(sensors, _split(graph, oldest, sizes), strict=True)
        ]

    def _one_hot(self, choices: Value) -> Value:
        """Each column gets the distance from its branch's choice to its own index, and is 1 where that is 0."""
        graph, branches = self._graph, self._policy.network.spec.branches
        branch_of, indices = np.repeat(np.eye(len(branches)), branches, axis=0), np.hstack([*map(np.arange, branches)])
        floats = graph.op("Cast", choices, to=FLOAT)
        distances = graph.op("Gemm", floats, branch_of, -indices, transB=1, shape=[sum(branches)])
        return graph.op("Relu", distances * distances * -1 + 1)


def _split(graph: Graph, vector: Value, sizes: Sequence[int]) -> list[Any]:
    """An empty part is None."""
    bounds = pairwise(accumulate(sizes, initial=0))
    return [graph.slice(vector, start, end) if end > start else None for start, end in bounds]
