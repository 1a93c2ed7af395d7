"""The last agent connectors: they shape and standardise what the network sees."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from envs.nested import leaves, with_leaves
from trainers.buffers import AgentBuffer, SampleBatch
from trainers.connectors.base import (
    AgentConnector,
    AgentConnectorDataType,
    AgentConnectorsOutput,
    ConnectorContext,
    batch_shape,
)
from trainers.connectors.registry import register_connector, registered_name
from trainers.errors import ConnectorError
from trainers.filters import MeanStdFilter, Moments

CLIP = 5.0


class Scale(NamedTuple):
    mean: np.ndarray
    spread: np.ndarray


@register_connector
class NetworkInputAgentConnector(AgentConnector):
    """Turns the observation, and any other views for acting, into OBS: a tuple of the network's sensors.

    Images keep three axes, with stacked frames as channels. The sensors listed in `entities` keep two.
    Everything else becomes a float32 vector.
    """

    def __init__(self, ctx: ConnectorContext, entities: Sequence[int] = ()) -> None:
        super().__init__(ctx)
        self.entities = list(entities)

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        data, lead = ac_data.data, batch_shape(ac_data.agent_id)
        if isinstance(data, AgentConnectorsOutput):
            data, views = data
            seen = tuple(views.values())
        else:
            seen = data[SampleBatch.NEXT_OBS]
        sensors = tuple([self._sensor(i, np.asarray(leaf), lead) for i, leaf in enumerate(leaves(seen))])
        output = AgentConnectorsOutput({**data, SampleBatch.OBS: sensors}, {SampleBatch.OBS: sensors})
        return AgentConnectorDataType(ac_data.env_id, ac_data.agent_id, output)

    def _sensor(self, index: int, value: np.ndarray, lead: tuple[int, ...]) -> np.ndarray:
        rank = value.ndim - len(lead)
        kept = 2 if index in self.entities else 3
        if rank == kept + 1:  # Stacked frames.
            value = np.concatenate(np.moveaxis(value, len(lead), 0), axis=-1)
        elif rank not in (1, kept):
            value = value.reshape(*lead, math.prod(value.shape[len(lead) :]))
        is_picture = value.dtype == np.uint8 and value.ndim - len(lead) == 3
        return value if is_picture else value.astype(np.float32, copy=False)

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return [
            graph.flatten(tensor) if len(tensor.shape) not in (1, 3) and index not in self.entities else tensor
            for index, tensor in enumerate(tensors)
        ]


@register_connector
class MeanStdFilterAgentConnector(AgentConnector):
    """Standardises vector observations, clipped to ±5. Of an AgentConnectorsOutput it touches `for_action`.

    `mode` is "update" (learn from each record at once), "record" (keep what is seen for the next merge,
    as workers do) or "frozen". `filters` has one MeanStdFilter per vector sensor, named `obs_<index>`.
    The entity buffers listed in `entities` get one too, for the rows that are in use.
    """

    def __init__(
        self,
        ctx: ConnectorContext,
        mode: str = "update",
        statistics: Mapping[str, Any] | None = None,
        entities: Sequence[int] = (),
    ) -> None:
        super().__init__(ctx)
        if mode not in ("update", "record", "frozen"):
            raise ValueError("mode must be update, record or frozen.")
        self.mode, self.entities = mode, list(entities)
        self.filters: dict[str, MeanStdFilter] = {}
        self._scales: dict[str, tuple[Moments, Scale]] = {}
        for name, state in (statistics or {}).items():
            self.filter(name, np.shape(state["mean"])).load_state_dict(state)

    def to_config(self) -> tuple[str, Any]:
        statistics = {name: own.state_dict() for name, own in self.filters.items()}
        entities = {"entities": self.entities} if self.entities else {}
        return registered_name(type(self)), {"mode": self.mode, "statistics": statistics, **entities}

    def filter(self, name: str, shape: Sequence[int]) -> MeanStdFilter:
        if name not in self.filters:
            self.filters[name] = MeanStdFilter(shape)
        return self.filters[name]

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        data = ac_data.data
        rank = len(batch_shape(ac_data.agent_id)) + 1
        viewed = isinstance(data, AgentConnectorsOutput)
        columns = dict(data.for_action if viewed else data)
        mode = self.mode
        for column in (SampleBatch.NEXT_OBS, SampleBatch.OBS):
            if column in columns:
                sensors = self.standardise(leaves(columns[column]), rank, mode)
                columns[column] = with_leaves(columns[column], sensors)
                mode = "frozen"  # A record that has both columns is counted once.
        output = AgentConnectorsOutput(data.for_training, columns) if viewed else columns
        return AgentConnectorDataType(ac_data.env_id, ac_data.agent_id, output)

    def standardise(self, sensors: Sequence[Any], rank: int = 2, mode: str = "frozen") -> list[Any]:
        """Sensors of `rank` axes are vectors, and are standardised. The others pass."""
        result = list(sensors)
        for index, sensor in enumerate(sensors):
            value = np.asarray(sensor)
            if value.ndim != rank + (index in self.entities) or not value.shape[-1]:
                continue
            is_used = np.asarray(value.any(axis=-1)) if value.ndim > rank else None
            rows = value if is_used is None or mode == "frozen" else value[is_used]
            name = AgentBuffer.obs_key(index)
            own = self.filter(name, value.shape[-1:])
            if own.shape != value.shape[-1:]:  # NumPy would stretch a single value to fit.
                raise ConnectorError(
                    f"Sensor {index} was normalized with {own.shape[0]} values, but now has {value.shape[-1]}.\n"
                    "Fix: give observations like those of training, or prepend an agent connector that restores them."
                )
            if mode == "record":
                own.record(rows)
            elif mode == "update":
                own(rows)
            mean, spread = self.scale(name)
            with np.errstate(over="ignore"):  # Infinity is clipped like any other number.
                scaled = np.maximum(np.minimum((value.astype(np.float32, copy=False) - mean) / spread, CLIP), -CLIP)
            result[index] = scaled if is_used is None else scaled * is_used[..., None]
        return result

    def scale(self, name: str) -> Scale:
        moments = self.filters[name].moments
        if name not in self._scales or self._scales[name][0] is not moments:
            # As in mlagents-learn, one imagined sample of variance 1 keeps the spread away from zero.
            spread = np.sqrt((moments.squares + 1) / (moments.n + 1))
            self._scales[name] = moments, Scale(moments.mean.astype(np.float32), spread.astype(np.float32))
        return self._scales[name][1]

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        result = list(tensors)
        for index, tensor in enumerate(tensors):
            if (name := AgentBuffer.obs_key(index)) in self.filters:
                mean, spread = self.scale(name)
                result[index] = graph.clip((tensor - mean) / spread, -CLIP, CLIP)
                if index in self.entities:
                    is_used = graph.is_empty(tensor, 1e-30) * -1 + 1
                    result[index] = result[index] * graph.reshape(is_used, [*is_used.shape, 1])
        return result
