"""The networks that workers act with. onnxruntime is faster than torch on small batches, and far smaller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from envs.brain import as_float_observation
from trainers.networks.graph import Graph
from trainers.networks.spec import Heads, Network, NetworkSpec, Weights, uses_history
from trainers.system.extensions import BODY, load_extension


def open_session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The other cores belong to the games and the other workers.
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class ActingGraphs(NamedTuple):
    whole: Graph
    without_history: Graph | None  # Most games never need the History, which takes a third of a step's time.


def acting_graphs(network: Network) -> ActingGraphs:
    """Those of an OnnxActor. Only the trainer writes them, since that takes torch."""
    if isinstance(network, OnnxActor):
        return network.graphs
    from trainers.networks.actor import as_actor

    actor, spec = as_actor(network), network.spec

    def written(state_size: int) -> Graph:
        graph = Graph(actor.named_parameters())
        sensors = [graph.input(f"obs_{index}", shape) for index, shape in enumerate(spec.sensors)]
        sensors = [graph.transpose(sensor, 3, 1, 2) if len(sensor.shape) == 3 else sensor for sensor in sensors]
        memory = graph.input("memory_before", [1, state_size]) if state_size else None
        for name, head in actor.to_onnx(graph, sensors, memory)._asdict().items():
            if head is not None:
                graph.output(name, head)
        return graph

    return ActingGraphs(written(spec.state_size), written(0) if spec.history else None)


class OnnxActor:
    """A Network on onnxruntime. Its session is built at the first step after new weights.

    With `often_updated`, one session lasts and the weights are its inputs: a step is a little slower, but
    new weights cost almost nothing. A History that is not in use leaves the memory as it is.
    """

    def __init__(
        self, spec: NetworkSpec, graphs: ActingGraphs, weights: Mapping[str, np.ndarray], often_updated: bool
    ) -> None:
        self.spec, self.graphs, self._often_updated = spec, graphs, often_updated
        self._graph: Graph | None = None  # That of the session.
        self.set_weights(weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.graphs, self._weights, self._often_updated)

    def get_weights(self) -> Weights:
        return {name: array.copy() for name, array in self._weights.items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = dict(weights)
        self._fed: dict[str, np.ndarray] | None = None

    def infer(self, sensors: list[np.ndarray], memory: np.ndarray | None) -> Heads:
        if self._fed is None:
            self._fed = self._prepare()
        feed = {f"obs_{index}": as_float_observation(sensor) for index, sensor in enumerate(sensors)} | self._fed
        if memory is not None and self._graph is self.graphs.whole:
            feed["memory_before"] = memory[:, None]
        found = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        after = found["memory"][:, 0] if "memory" in found else memory
        return Heads(found.get("mean"), found.get("log_std", self._weights.get("log_std")), found.get("logits"), after)

    def _prepare(self) -> dict[str, np.ndarray]:
        """Gives the weights that the session must be fed."""
        whole, without_history = self.graphs
        graph = whole if uses_history(self._weights) else without_history or whole
        if graph is not self._graph or not self._often_updated:
            self._graph, self._session = graph, open_session(graph.to_bytes(self._weights, self._often_updated))
            self._outputs = [output.name for output in self._session.get_outputs()]
        return graph.arrays(self._weights) if self._often_updated else {}


class TorchActor:
    """A Network for a user's body, which only torch can run. It travels to a worker as its spec and weights."""

    def __init__(self, spec: NetworkSpec, weights: Mapping[str, np.ndarray]) -> None:
        self.spec, self._weights = spec, dict(weights)
        self._actor: Network | None = None

    def get_weights(self) -> Weights:
        return {name: array.copy() for name, array in self._weights.items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = dict(weights)
        if self._actor is not None:
            self._actor.set_weights(weights)

    def infer(self, sensors: list[np.ndarray], memory: np.ndarray | None) -> Heads:
        if self._actor is None:
            import torch

            from trainers.networks.actor import as_actor

            torch.set_num_threads(1)
            load_extension(BODY, str(self.spec.body))
            self._actor = as_actor(self)
        return self._actor.infer(sensors, memory)
