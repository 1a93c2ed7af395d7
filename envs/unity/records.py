"""Agent records of the wire and of .demo files, to and from BatchedStepResult."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType
from mlagents_envs.exception import UnityObservationException

from envs.brain import BatchedStepResult, as_float_observation, observation_spec
from envs.unity import images, messages
from envs.unity.limits import MAX_SENSOR_RANK, MAX_SENSOR_VALUES, MAX_STEP_BYTES, in_units


class RecordDecoder:
    """Decodes the records of one behavior. Its sensors are read once, from its first record.

    `image_order` ("hwc" or "chw") overrides the order of uncompressed image floats. With
    `float_images`, PNG images become float32 instead of staying uint8.
    """

    def __init__(
        self,
        key: str,
        first_record: Any,
        action_spec: ActionSpec,
        package_version: str = "",
        image_order: str | None = None,
        float_images: bool = False,
    ) -> None:
        self._key, self._float_images = key, float_images
        self._compressed = [sent.compression == messages.PNG for sent in first_record.observations]
        self._floats_are_chw = []
        sensors = []
        for sent in first_record.observations:
            shape, properties = tuple(sent.shape), tuple(sent.dimension_properties)
            first = len(shape) == 3 and images.shape_is_channels_first(properties, package_version)
            order = image_order or (images.float_order(package_version) if first else "hwc")
            self._floats_are_chw.append(len(shape) == 3 and order == "chw")
            goal = sent.type == ObservationType.GOAL_SIGNAL.value
            sensor = observation_spec((*shape[1:], shape[0]) if first else shape, sent.name, goal)
            if len(shape) == 2 and DimensionProperty.VARIABLE_SIZE not in properties:
                sensor = sensor._replace(dimension_property=(DimensionProperty.NONE,) * 2)
            sensors.append(sensor)
        self.spec = BehaviorSpec(sensors, action_spec)
        self._branch_bounds = list(pairwise(accumulate(action_spec.discrete_branches, initial=0)))
        for index, sensor in enumerate(sensors):
            self._check_shape(index, sensor.shape)
        # What a record grows to, whatever its size on the wire: images, masks, and the action that answers it.
        pixels = sum(math.prod(s.shape) for s, png in zip(sensors, self._compressed, strict=True) if png)
        actions = action_spec.continuous_size + action_spec.discrete_size
        self._record_bytes = pixels * (4 if float_images else 1) + sum(action_spec.discrete_branches) + 4 * actions

    def _check_shape(self, index: int, shape: tuple[int, ...]) -> None:
        if len(shape) > MAX_SENSOR_RANK:
            raise self._unreadable(index, f"it has {len(shape)} dimensions, and the limit is {MAX_SENSOR_RANK}")
        if not shape or min(shape) < 0 or (self._compressed[index] and (len(shape) != 3 or not min(shape))):
            raise self._unreadable(index, f"its shape is {list(shape)}")
        if math.prod(size or 1 for size in shape) > MAX_SENSOR_VALUES:
            raise UnityObservationException(
                f"An observation is too large: its shape is {list(shape)}, and the limit is {MAX_SENSOR_VALUES} values."
                f"\n{self._where(index)}\nFix: use a smaller camera or sensor."
            )

    def decode(self, records: Sequence[Any], most_bytes: int = MAX_STEP_BYTES) -> BatchedStepResult:
        """At least one record, all of this behavior."""
        if (size := len(records) * self._record_bytes) > most_bytes:
            raise UnityObservationException(
                f"The {len(records)} records of behavior {self._key!r} would take {in_units(size)} once decoded, "
                f"and the limit is {in_units(most_bytes)}.\nFix: use smaller cameras, or fewer agents or records."
            )
        rows = [(r.observations, r.reward, r.done, r.max_step, r.id, r.group_id, r.group_reward) for r in records]
        sent, reward, done, max_step, agent_id, group_id, group_reward = zip(*rows, strict=True)
        count = len(self._compressed)
        if set(map(len, sent)) != {count}:
            raise UnityObservationException(
                f"Agents of behavior {self._key!r} do not all have the same number of sensors ({count}).\n"
                "Fix: give every agent of a behavior the same sensors, or give them different behavior names."
            )
        return BatchedStepResult(
            [self._decode_sensor(i, [agent[i] for agent in sent]) for i in range(count)],
            np.array(reward, np.float32),
            np.array(done, bool),
            np.array(max_step, bool),
            np.array(agent_id, np.int32),
            self._decode_masks(records) if self._branch_bounds else None,
            np.array(group_id, np.int32),
            np.array(group_reward, np.float32),
        )

    def _decode_sensor(self, index: int, sent: Sequence[Any]) -> np.ndarray:
        shape = self.spec.observation_specs[index].shape
        if self._compressed[index]:
            try:
                return np.stack([images.decode_png(o.png, shape, o.channel_mapping, self._float_images) for o in sent])
            except ValueError as error:
                raise self._unreadable(index, str(error)) from error
        chunks = [o.floats.data for o in sent]
        size = math.prod(shape)
        if wrong := set(map(len, chunks)) - {4 * size}:
            raise self._unreadable(index, f"an agent sent {wrong.pop() // 4} numbers, not {size}")
        values = np.frombuffer(bytearray().join(chunks), "<f4")
        if self._floats_are_chw[index]:
            return values.reshape(len(sent), shape[2], *shape[:2]).transpose(0, 2, 3, 1)
        return values.reshape(len(sent), *shape)

    def _decode_masks(self, records: Sequence[Any]) -> list[np.ndarray]:
        size = self._branch_bounds[-1][1]
        sent = [record.action_mask for record in records]
        joined = b"".join([mask if len(mask) == size else bytes(size) for mask in sent])
        forbidden = np.frombuffer(joined, np.uint8).reshape(len(sent), size) != 0
        return [forbidden[:, start:end] for start, end in self._branch_bounds]

    def _where(self, index: int) -> str:
        return f"Where: behavior {self._key!r}, sensor {self.spec.observation_specs[index].name or index!r}."

    def _unreadable(self, index: int, cause: str) -> UnityObservationException:
        return UnityObservationException(
            f"An observation cannot be read: {cause}.\n{self._where(index)}\n"
            "Fix: every agent of a behavior needs the same sensors, and each must write what its shape says."
        )


def encode_records(
    step: BatchedStepResult, sensors: Sequence[ObservationSpec], package_version: str, into: Any
) -> None:
    """Append a step to `into`, a repeated Record field, as that version of the package would send it."""
    numbers = zip(step.reward.tolist(), step.done.tolist(), step.max_step.tolist(), strict=True)
    records = [
        into.add(reward=reward, done=done, max_step=max_step, id=agent_id)
        for agent_id, (reward, done, max_step) in zip(step.agent_id.tolist(), numbers, strict=True)
    ]
    for row in np.flatnonzero(step.group_id):
        records[row].group_id, records[row].group_reward = int(step.group_id[row]), step.group_reward[row]
    if step.action_mask:
        for record, mask in zip(records, np.concatenate(step.action_mask, axis=1), strict=True):
            record.action_mask = mask.tobytes()
    for sensor, values in zip(sensors, step.obs, strict=True):
        _encode_sensor(records, sensor, values, package_version)


def _encode_sensor(records: list[Any], sensor: ObservationSpec, values: np.ndarray, version: str) -> None:
    shape, properties = sensor.shape, tuple(map(int, sensor.dimension_property))
    compressed = values.dtype == np.uint8 and len(shape) == 3
    if len(shape) == 3 and images.version_numbers(version) >= (3,):
        shape, properties = (shape[2], *shape[:2]), images.CHANNELS_FIRST
        if not compressed and images.float_order(version) == "chw":
            values = values.transpose(0, 3, 1, 2)
    template = messages.Record().observations.add(shape=shape, compression=int(compressed))
    if images.version_numbers(version) >= (1, 8):
        template.dimension_properties.extend(properties)
        template.name, template.type = sensor.name, sensor.observation_type.value
    for record, value in zip(records, values if compressed else as_float_observation(values), strict=True):
        sent = record.observations.add()
        sent.CopyFrom(template)
        if compressed:
            sent.png = images.encode_png(value)
        else:
            sent.floats.data = value.tobytes()
