"""What an agent with `reaction_time` or `action_change_cost` sees."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from envs.spaces import action_spec_of, is_continuous, join_actions, join_by_space, leaf_spaces, split_by_space
from trainers.buffers import SampleBatch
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
from trainers.connectors.registry import register_connector

OWN_ACTIONS = "its own last actions"  # The name of the sensor that it adds.
_MOST_STARTED = 100_000  # An agent whose episode has ended may never come back.


def feel_of(settings: Mapping[str, Any]) -> dict[str, float]:
    """Those of a behavior's settings that give it a feel. It costs return, so scores compare only under the same."""
    return {key: settings[key] for key in ("reaction_time", "action_change_cost") if settings.get(key)}


@dataclass
class _Past:
    frames: deque[list[np.ndarray]]
    actions: np.ndarray
    has_acted: bool = False


@register_connector
class FeelAgentConnector(AgentConnector):
    """Delays the network's sensors by `reaction_time` decisions, and adds one more: the actions since, newest first.

    With no delay, that is the last action. Until the delay has passed, the agent sees the start of its episode.
    A continuous action keeps the share `smoothing` of its last value.

    With a Decision Period over 1, Unity clears a model's memory and then runs it on the old episode's last record. A
    model cannot tell that from a first decision. So the first record after a reset is answered and then forgotten,
    here as in export/feel.py.
    """

    def __init__(self, ctx: ConnectorContext, reaction_time: int = 0, smoothing: float = 0.0) -> None:
        super().__init__(ctx)
        self.reaction_time, self.smoothing = reaction_time, smoothing
        self._space = ctx.require("action_space", self)
        continuous, branches = action_spec_of(self._space)
        self.action_size = continuous + sum(branches)  # With a one-hot code for each branch.
        self._code_starts = continuous + np.cumsum([0, *branches])[:-1]
        self._no_actions = np.zeros(max(reaction_time, 1) * self.action_size, np.float32)
        self._started: dict[tuple[Any, Any], None] = {}  # The agents that have had only the first record.
        self._pasts: dict[tuple[Any, Any], _Past] = {}

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        for_training, for_action = ac_data.data
        batched = bool(batch_shape(ac_data.agent_id))
        now = [np.array(sensor if batched else sensor[None]) for sensor in for_action[SampleBatch.OBS]]
        keys = agent_keys(ac_data.env_id, ac_data.agent_id)
        rows = [self._seen(key, [sensor[row] for sensor in now]) for row, key in enumerate(keys)]
        seen = {SampleBatch.OBS: tuple(np.array(each) if batched else each[0] for each in zip(*rows, strict=True))}
        return ac_data._replace(data=AgentConnectorsOutput(for_training | seen, seen))

    def smoothed(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        """The last step of the actions on their way to the game."""
        if not self.smoothing:
            return ac_data
        actions, states, fetches = ac_data.output
        pasts = [self._pasts.get(key) for key in agent_keys(ac_data.env_id, ac_data.agent_id)]
        kept = np.array([[self.smoothing if past and past.has_acted else 0] for past in pasts], np.float32)
        last = np.array([past.actions if past else self._no_actions for past in pasts])
        parts, start = split_by_space(self._space, actions), 0
        for index, leaf in enumerate(leaf_spaces(self._space)):
            if is_continuous(leaf):
                wanted, own = parts[index].reshape(len(pasts), -1), slice(start, start := start + leaf.low.size)
                parts[index] = (wanted + (last[:, own] - wanted) * kept).reshape(parts[index].shape)
        return ac_data._replace(output=(join_by_space(self._space, parts), states, fetches))

    def on_policy_output(self, ac_data: ActionConnectorDataType) -> None:
        keys = agent_keys(ac_data.env_id, ac_data.agent_id)
        taken = join_actions(self._space, ac_data.output[0], len(keys))
        codes = np.zeros((len(keys), self.action_size), np.float32)
        codes[:, : taken.continuous.shape[1]] = taken.continuous
        np.put_along_axis(codes, taken.discrete + self._code_starts, 1, axis=1)
        for key, code in zip(keys, codes, strict=True):
            if past := self._pasts.get(key):
                past.actions, past.has_acted = np.concatenate([code, past.actions[: -self.action_size]]), True

    def skip_first_record(self, env_id: Any, agent_id: Any) -> None:
        """Count it as seen, for agents that have just been reset."""
        self._start(agent_keys(env_id, agent_id))

    def reset(self, env_id: Any, agent_id: Any = None) -> None:
        forget(self._started, env_id, agent_id)
        forget(self._pasts, env_id, agent_id)

    def _seen(self, key: tuple[Any, Any], now: list[np.ndarray]) -> list[np.ndarray]:
        if key in self._started:
            del self._started[key]
            self._pasts[key] = _Past(deque(maxlen=self.reaction_time + 1), self._no_actions)
        if past := self._pasts.get(key):
            past.frames.append(now)
            return [*past.frames[0], past.actions]
        self._start([key])
        return [*now, self._no_actions]

    def _start(self, keys: list[tuple[Any, Any]]) -> None:
        self._started.update(dict.fromkeys(keys))
        while len(self._started) > _MOST_STARTED:
            del self._started[next(iter(self._started))]
