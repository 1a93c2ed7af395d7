"""Agent connectors that keep no state."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from envs.brain import as_float_observation
from envs.nested import leaves, map_leaves
from envs.spaces import choice_counts, leaf_spaces, split_by_space
from trainers.buffers import SampleBatch
from trainers.connectors.base import (
    AgentConnector,
    AgentConnectorDataType,
    AgentConnectorsOutput,
    ConnectorContext,
    as_records,
    batch_shape,
)
from trainers.connectors.registry import register_connector

_SMALLEST_IMAGE_SIDE = 20


@register_connector
class EnvToAgentDataConnector(AgentConnector):
    """Splits an environment's [obs, rewards, dones, infos, extra], each a dict by agent, into records."""

    def __call__(self, ac_data: Any) -> list[AgentConnectorDataType]:
        views = self.ctx.view_requirements or {}
        keep_infos = any((view.data_col or name) == SampleBatch.INFOS for name, view in views.items())
        records = []
        for record in as_records(ac_data):
            if isinstance(record.data, Mapping):  # Already one agent's columns, or a batch's.
                records.append(record)
                continue
            obs, rewards, dones, infos, extra = record.data
            for agent in obs:
                data = {
                    SampleBatch.NEXT_OBS: obs[agent],
                    SampleBatch.REWARDS: rewards.get(agent, 0.0),
                    SampleBatch.DONES: dones.get(agent, False) or dones.get("__all__", False),
                }
                if keep_infos:
                    data[SampleBatch.INFOS] = infos.get(agent, {})
                records.append(AgentConnectorDataType(record.env_id, agent, data | (extra or {}).get(agent, {})))
        return records

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return tensors


def flatten_leaf(space: Any, value: Any, lead: tuple[int, ...]) -> np.ndarray:
    """float32 [*lead, n], with one-hot codes for Discrete and MultiDiscrete."""
    flat = (*lead, math.prod(space.shape))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return np.asarray(value, np.float32).reshape(flat)
    chosen = (np.asarray(value) - space.start).reshape(flat)
    codes = [chosen[..., i, None] == np.arange(count) for i, count in enumerate(choice_counts(space))]
    return np.concatenate(codes, axis=-1, dtype=np.float32)


def image_axes(space: Any) -> tuple[int, ...] | None:
    """Where the height, width and channels of an image space are; None if it is no image."""
    shape = space.shape
    if not isinstance(space, spaces.Box) or not (len(shape) == 3 or (len(shape) == 2 and space.dtype == np.uint8)):
        return None
    axes = (1, 2, 0) if len(shape) == 3 and shape[0] < min(shape[1:]) else tuple(range(len(shape)))
    return axes if min(shape[axes[0]], shape[axes[1]]) >= _SMALLEST_IMAGE_SIDE else None


@register_connector
class ObsPreprocessorConnector(AgentConnector):
    """Flattens OBS and NEXT_OBS by the observation space, with one-hot codes for discrete parts.

    With `keep_images`, images stay apart as height x width x channels. If that leaves several parts, the
    result is a tuple of the images and then the vector.
    """

    def __init__(self, ctx: ConnectorContext, keep_images: bool = False) -> None:
        super().__init__(ctx)
        self.keep_images = keep_images
        self._space = ctx.require("observation_space", self)
        self._leaves = [(leaf, image_axes(leaf) if keep_images else None) for leaf in leaf_spaces(self._space)]

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        data = dict(ac_data.data)
        for column in data.keys() & {SampleBatch.OBS, SampleBatch.NEXT_OBS}:
            data[column] = self._sensors(data[column], batch_shape(ac_data.agent_id))
        return ac_data._replace(data=data)

    def _sensors(self, obs: Any, lead: tuple[int, ...]) -> Any:
        sensors, vectors = [], []
        for (space, axes), value in zip(self._leaves, split_by_space(self._space, obs), strict=True):
            if axes is None:
                vectors.append(flatten_leaf(space, value, lead))
                continue
            image = np.asarray(value, np.uint8 if space.dtype == np.uint8 else np.float32)
            image = image.transpose(*range(len(lead)), *(len(lead) + axis for axis in axes))
            sensors.append(image if len(axes) == 3 else image[..., None])
        if vectors:
            sensors.append(np.concatenate(vectors, axis=-1))
        return sensors[0] if len(sensors) == 1 else tuple(sensors)

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        if not all(isinstance(space, spaces.Box) and len(space.shape) < 3 for space, _ in self._leaves):
            return None
        return [graph.concat([graph.flatten(tensor) for tensor in tensors])]


@register_connector
class FloatImagesAgentConnector(AgentConnector):
    """Turns `uint8` images into floats in [0, 1], as Unity gives them to a model."""

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        obs = map_leaves(lambda leaf: as_float_observation(np.asarray(leaf)), ac_data.data[SampleBatch.NEXT_OBS])
        return ac_data._replace(data={**ac_data.data, SampleBatch.NEXT_OBS: obs})

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return tensors


@register_connector
class FlattenDataAgentConnector(AgentConnector):
    """Flattens each column but actions and infos to one vector. Dicts go in the order of their sorted keys."""

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        data, lead = ac_data.data, batch_shape(ac_data.agent_id)
        if isinstance(data, AgentConnectorsOutput):
            return ac_data._replace(data=data._replace(for_action=self._flatten(data.for_action, lead)))
        return ac_data._replace(data=self._flatten(data, lead))

    @staticmethod
    def _flatten(columns: Mapping[str, Any], lead: tuple[int, ...]) -> dict[str, Any]:
        return {
            name: value
            if name in (SampleBatch.ACTIONS, SampleBatch.INFOS)
            else np.concatenate([np.reshape(leaf, (*lead, -1)) for leaf in leaves(value)], -1)
            for name, value in columns.items()
        }


@register_connector
class ClipRewardAgentConnector(AgentConnector):
    """Clips the reward to ±limit, or keeps only its sign. Reported returns stay those of the game."""

    def __init__(self, ctx: ConnectorContext, sign: bool = False, limit: float | None = None) -> None:
        super().__init__(ctx)
        if limit is not None and (sign or not isinstance(limit, int | float | np.number) or not limit > 0):
            raise ValueError("give either sign=True, or a limit above 0.")
        self.sign, self.limit = sign, limit

    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        data = ac_data.data
        if isinstance(data, AgentConnectorsOutput):
            return ac_data._replace(data=data._replace(for_training=self._clip(data.for_training)))
        return ac_data._replace(data=self._clip(data))

    def _clip(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        reward = columns.get(SampleBatch.REWARDS)
        if reward is None or not (self.sign or self.limit):
            return dict(columns)
        clipped = np.clip(reward, -self.limit, self.limit) if self.limit else np.sign(reward)
        return {**columns, SampleBatch.REWARDS: clipped}

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return tensors
