"""The actor on onnxruntime: what workers act with. It is faster than torch on small batches, and far smaller."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime

from envs.brain import as_float_observation
from trainers.policy.actor_graph import add_actor
from trainers.policy.graph import Graph
from trainers.policy.spec import Heads, NetworkSpec, Weights


def open_session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The other cores belong to the games and the other workers.
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxActor:
    """A Network. Its session is built at the first step after new weights."""

    def __init__(self, spec: NetworkSpec, weights: Mapping[str, np.ndarray]) -> None:
        self.spec = spec
        self._outputs = ["mean"] * bool(spec.continuous) + ["logits"] * bool(spec.branches)
        self._outputs += ["next_memory"] * bool(spec.memory_size)
        self.set_weights(weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self._weights)

    def get_weights(self) -> Weights:
        return {name: array.copy() for name, array in self._weights.items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights = dict(weights)
        self._session: Any = None

    def infer(self, sensors: list[np.ndarray], memory: np.ndarray | None) -> Heads:
        if self._session is None:
            self._session = open_session(self._model())
        feed = {f"obs_{index}": as_float_observation(sensor) for index, sensor in enumerate(sensors)}
        if memory is not None:
            feed["memory"] = memory[:, None]
        found = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        after = None if memory is None else found["next_memory"][:, 0]
        return Heads(found.get("mean"), self._weights.get("log_std"), found.get("logits"), after)

    def _model(self) -> bytes:
        graph, spec = Graph(), self.spec
        sensors = [graph.input(f"obs_{index}", shape) for index, shape in enumerate(spec.sensors)]
        sensors = [graph.transpose(sensor, 3, 1, 2) if len(sensor.shape) == 3 else sensor for sensor in sensors]
        memory = graph.input("memory", [1, spec.memory_size]) if spec.memory_size else None
        heads = add_actor(graph, spec, self._weights, sensors, memory)
        for name, tensor in (("mean", heads.mean), ("logits", heads.logits), ("next_memory", heads.memory)):
            if tensor is not None:
                graph.output(name, tensor)
        return graph.to_bytes()
