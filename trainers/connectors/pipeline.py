"""Pipelines: connectors that run one after another."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

from trainers.connectors.base import (
    ActionConnector,
    ActionConnectorDataType,
    AgentConnector,
    AgentConnectorDataType,
    Connector,
    ConnectorContext,
    as_records,
)
from trainers.connectors.registry import get_connector, register_connector, registered_name
from trainers.errors import ConnectorError, UnsupportedPartError


class _Pipeline(Connector):
    """A list of connectors. Methods that take a `name` accept a class name, a class, or the connector itself."""

    KIND: type[Connector]

    def __init__(self, ctx: ConnectorContext, connectors: Iterable[Any] = ()) -> None:
        super().__init__(ctx)
        self.connectors: list[Any] = []
        for connector in connectors:
            self.append(connector)

    def prepend(self, connector: Connector) -> None:
        self._insert(0, connector)

    def append(self, connector: Connector) -> None:
        self._insert(len(self.connectors), connector)

    def insert_before(self, name: Any, connector: Connector) -> None:
        self._insert(self._index(name), connector)

    def insert_after(self, name: Any, connector: Connector) -> None:
        self._insert(self._index(name) + 1, connector)

    def remove(self, name: Any) -> None:
        del self.connectors[self._index(name)]

    def to_config(self) -> tuple[str, Any]:
        return registered_name(type(self)), [list(connector.to_config()) for connector in self.connectors]

    @classmethod
    def from_config(cls, ctx: ConnectorContext, params: Any) -> Self:
        return cls(ctx, [get_connector(ctx, name, own) for name, own in params or ()])

    def state_dict(self) -> dict[str, Any]:
        return {key: state for key, connector in self._keyed().items() if (state := connector.state_dict())}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, connector in self._keyed().items():
            if key in state:
                connector.load_state_dict(state[key])

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        for connector in self.connectors:
            if (tensors := connector.to_onnx(graph, tensors)) is None:
                raise UnsupportedPartError(
                    f"Unity cannot reproduce the connector {type(connector).__name__}, so no .onnx file is written; "
                    "the checkpoints run from Python.\nFix: for a model that runs in Unity, do that work in the game "
                    "(Stacked Vectors stacks frames), or give the connector a to_onnx method."
                )
        return tensors

    def __str__(self, indentation: int = 0) -> str:
        inner = [connector.__str__(indentation + 4) for connector in self.connectors]
        return "\n".join([super().__str__(indentation), *inner])

    def _keyed(self) -> dict[str, Connector]:
        """By name and occurrence, so that state still finds its connector after another is inserted."""
        names = [type(connector).__name__ for connector in self.connectors]
        return {f"{name}.{names[:i].count(name)}": self.connectors[i] for i, name in enumerate(names)}

    def _insert(self, index: int, connector: Connector) -> None:
        if not isinstance(connector, self.KIND):
            raise ConnectorError(f"{type(self).__name__} takes {self.KIND.__name__} objects, not {connector!r}.")
        self.connectors.insert(index, connector)

    def _index(self, name: Any) -> int:
        for index, each in enumerate(self.connectors):
            if name is each or name in (type(each), type(each).__name__, registered_name(type(each))):
                return index
        raise ConnectorError(f"{name} is not in this pipeline:\n{self}")


@register_connector
class AgentConnectorPipeline(_Pipeline, AgentConnector):
    KIND = AgentConnector

    def __call__(self, ac_data: Any) -> list[AgentConnectorDataType]:
        records = as_records(ac_data)
        for connector in self.connectors:
            records = connector(records)
        return records

    def on_policy_output(self, ac_data: ActionConnectorDataType) -> None:
        for connector in self.connectors:
            connector.on_policy_output(ac_data)

    def reset(self, env_id: Any, agent_id: Any = None) -> None:
        for connector in self.connectors:
            connector.reset(env_id, agent_id)


@register_connector
class ActionConnectorPipeline(_Pipeline, ActionConnector):
    KIND = ActionConnector

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        for connector in self.connectors:
            ac_data = connector(ac_data)
        return ac_data
