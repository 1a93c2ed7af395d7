"""Agent connectors that look back over each agent's own episode."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from envs.nested import leaves, map_leaves, with_leaves
from envs.spaces import join_by_space, leaf_spaces, split_by_space
from trainers.buffers import SampleBatch
from trainers.connectors.agent import flatten_leaf
from trainers.connectors.base import (
    ActionConnectorDataType,
    AgentConnector,
    AgentConnectorDataType,
    AgentConnectorsOutput,
    ConnectorContext,
    agent_keys,
    batch_shape,
    forget,
)
from trainers.connectors.registry import register_connector, registered_name


@dataclass
class ViewRequirement:
    """Column `data_col` (by default the view's own name), `-shift` records ago. A list of shifts stacks."""

    data_col: str | None = None
    shift: int | Sequence[int] = 0
    used_for_training: bool = True
    used_for_compute_actions: bool = True

    def __post_init__(self) -> None:
        shifts = np.asarray(self.shift)
        if shifts.dtype.kind != "i" or shifts.ndim > 1 or (shifts > 0).any():
            raise ValueError(f"shift is {self.shift!r}; give a whole number, or a list of them, of 0 or less.")
        self.shift = shifts.tolist()


class History:
    """The last `depth` values of one column, for each agent."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self.by_agent: dict[tuple[Any, Any], deque[list[np.ndarray]]] = {}

    def look_back(self, record: Any, now: Any, shifts: Sequence[int]) -> list[Any]:
        """One value like `now` for each shift: `now` itself for 0, and zeros before the episode's start."""
        parts = [np.asarray(leaf) for leaf in leaves(now)]
        pasts = [self.by_agent.get(key, ()) for key in agent_keys(record.env_id, record.agent_id)]
        batched = bool(batch_shape(record.agent_id))
        values = []
        for shift in shifts:
            arrays = parts
            if shift:
                zeros = [np.zeros(part.shape[1:] if batched else part.shape, part.dtype) for part in parts]
                rows = [past[shift] if len(past) >= -shift else zeros for past in pasts]
                arrays = [np.array(leaf) if batched else leaf[0] for leaf in zip(*rows, strict=True)]
            values.append(with_leaves(now, arrays))
        return values

    def append(self, record: Any, value: Any) -> None:
        if not self._depth:
            return
        batched = bool(batch_shape(record.agent_id))
        parts = [np.array(leaf) if batched else np.array(leaf)[None] for leaf in leaves(value)]
        for row, key in enumerate(agent_keys(record.env_id, record.agent_id)):
            self.by_agent.setdefault(key, deque(maxlen=self._depth)).append([part[row] for part in parts])

    def forget_ended(self, record: AgentConnectorDataType) -> None:
        keys = agent_keys(record.env_id, record.agent_id)
        for row in np.flatnonzero(record.data.get(SampleBatch.DONES, False)):
            self.by_agent.pop(keys[row], None)


def _join(frames: list[Any], combine: Any) -> Any:
    return with_leaves(frames[0], [combine(parts) for parts in zip(*map(leaves, frames), strict=True)])


def _no_action(space: Any, lead: tuple[int, ...]) -> Any:
    return join_by_space(space, [np.zeros((*lead, *leaf.shape), leaf.dtype) for leaf in leaf_spaces(space)])


@register_connector
class ViewRequirementAgentConnector(AgentConnector):
    """Builds the views of `view_requirements`, by default the context's. `obs` is the latest NEXT_OBS.

    A record that has no ACTIONS gets them afterwards, from the policy. Stacked frames lie on a new axis,
    in the order of the shifts.
    """

    def __init__(self, ctx: ConnectorContext, view_requirements: Mapping[str, Any] | None = None) -> None:
        super().__init__(ctx)
        requirements = {SampleBatch.OBS: None, **(view_requirements or ctx.view_requirements or {})}
        self.view_requirements = {
            name: view if isinstance(view, ViewRequirement) else ViewRequirement(**(view or {}))
            for name, view in requirements.items()
        }
        self._histories = {name: History(-int(np.min(view.shift))) for name, view in self.view_requirements.items()}
        self._awaiting_actions = False

    def to_config(self) -> tuple[str, Any]:
        views = {name: asdict(view) for name, view in self.view_requirements.items()}
        return registered_name(type(self)), {"view_requirements": views}

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        data, lead = dict(ac_data.data), batch_shape(ac_data.agent_id)
        if SampleBatch.NEXT_OBS in data:
            data[SampleBatch.OBS] = data[SampleBatch.NEXT_OBS]
        self._awaiting_actions = SampleBatch.ACTIONS not in data
        for_training, for_action = dict(data), {}
        for name, view in self.view_requirements.items():
            column, history = view.data_col or name, self._histories[name]
            if column == SampleBatch.INFOS:
                value = data.get(column, {})
            else:
                now = data[column] if column in data else self._absent(column, lead)
                frames = history.look_back(ac_data, now, np.atleast_1d(view.shift).tolist())
                stacked = isinstance(view.shift, list)
                value = _join(frames, lambda parts: np.stack(parts, len(lead))) if stacked else frames[0]
                if column != SampleBatch.ACTIONS or not self._awaiting_actions:
                    history.append(ac_data, now)
                history.forget_ended(ac_data)
            if view.used_for_compute_actions:
                for_action[name] = value
            if view.used_for_training:
                for_training[name] = value
            elif name != column:
                for_training.pop(name, None)
        return ac_data._replace(data=AgentConnectorsOutput(for_training, for_action))

    def _absent(self, column: str, lead: tuple[int, ...]) -> Any:
        if column == SampleBatch.ACTIONS and self.ctx.action_space is not None:
            return _no_action(self.ctx.action_space, lead)
        if column in (SampleBatch.ACTIONS, SampleBatch.REWARDS, SampleBatch.DONES):
            return np.zeros(lead, np.float32)
        raise ValueError(f"A view needs the column {column!r}, which the record does not have.")

    def on_policy_output(self, ac_data: ActionConnectorDataType) -> None:
        for name, view in self.view_requirements.items():
            if self._awaiting_actions and (view.data_col or name) == SampleBatch.ACTIONS:
                self._histories[name].append(ac_data, ac_data.output[0])

    def reset(self, env_id: Any, agent_id: Any = None) -> None:
        for history in self._histories.values():
            forget(history.by_agent, env_id, agent_id)

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        seen = {n: (v.data_col or n, v.shift) for n, v in self.view_requirements.items() if v.used_for_compute_actions}
        return tensors if seen == {SampleBatch.OBS: (SampleBatch.OBS, 0)} else None


@register_connector
class FrameStackAgentConnector(AgentConnector):
    """Joins each sensor's last `frames` values on its last axis, oldest first, as Unity's stacking does."""

    def __init__(self, ctx: ConnectorContext, frames: int = 4) -> None:
        super().__init__(ctx)
        if not isinstance(frames, int) or frames < 1:
            raise ValueError("frames must be a whole number, 1 or more.")
        self.frames = frames
        self._history = History(frames - 1)

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        now = map_leaves(np.asarray, ac_data.data[SampleBatch.NEXT_OBS])
        frames = self._history.look_back(ac_data, now, range(1 - self.frames, 1))
        self._history.append(ac_data, now)
        self._history.forget_ended(ac_data)
        stacked = _join(frames, lambda parts: np.concatenate(parts, axis=-1))
        return ac_data._replace(data={**ac_data.data, SampleBatch.NEXT_OBS: stacked})

    def reset(self, env_id: Any, agent_id: Any = None) -> None:
        forget(self._history.by_agent, env_id, agent_id)

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return tensors if self.frames == 1 else None


@register_connector
class PrevActionAgentConnector(AgentConnector):
    """Adds the agent's previous action as a last sensor: one-hot where discrete, zeros at an episode's start."""

    def __init__(self, ctx: ConnectorContext) -> None:
        super().__init__(ctx)
        self._space = ctx.require("action_space", self)
        self._history = History(1)

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        lead = batch_shape(ac_data.agent_id)
        (previous,) = self._history.look_back(ac_data, self._encode(_no_action(self._space, lead), lead), [-1])
        self._history.forget_ended(ac_data)
        sensors = (*leaves(ac_data.data[SampleBatch.NEXT_OBS]), previous)
        return ac_data._replace(data={**ac_data.data, SampleBatch.NEXT_OBS: sensors})

    def on_policy_output(self, ac_data: ActionConnectorDataType) -> None:
        self._history.append(ac_data, self._encode(ac_data.output[0], batch_shape(ac_data.agent_id)))

    def reset(self, env_id: Any, agent_id: Any = None) -> None:
        forget(self._history.by_agent, env_id, agent_id)

    def _encode(self, actions: Any, lead: tuple[int, ...]) -> np.ndarray:
        parts = zip(leaf_spaces(self._space), split_by_space(self._space, actions), strict=True)
        return np.concatenate([flatten_leaf(space, value, lead) for space, value in parts], axis=-1)
