"""The side channels that Unity's package has built in."""

from __future__ import annotations

import enum
import uuid
from collections.abc import Sequence
from typing import NamedTuple

from mlagents_envs.exception import UnitySideChannelException

from envs.unity.side_channel import IncomingMessage, OutgoingMessage, SideChannel

__all__ = [
    "EngineConfig",
    "EngineConfigurationChannel",
    "EnvironmentParametersChannel",
    "FloatPropertiesChannel",
    "RawBytesChannel",
    "StatsAggregationMethod",
    "StatsSideChannel",
]

ENGINE_ID = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS_ID = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS_ID = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
PROPERTIES_ID = uuid.UUID("60ccf7d0-4f7e-11ea-b238-784f4387d1f7")


def message_of(*fields: str | int | float | list[float]) -> OutgoingMessage:
    """Each field is written by its Python type."""
    message = OutgoingMessage()
    for field in fields:
        if isinstance(field, str):
            message.write_string(field)
        elif isinstance(field, int):
            message.write_int32(field)
        elif isinstance(field, float):
            message.write_float32(field)
        else:
            message.write_float32_list(field)
    return message


class SettingsChannel(SideChannel):
    """Sends settings to the game. The first field of a message says which setting it is."""

    def __init__(self, channel_id: uuid.UUID) -> None:
        super().__init__(channel_id)
        self._latest: dict[object, OutgoingMessage] = {}

    def send_again(self) -> None:
        """Queue the latest value of every setting, for a game that has been started anew."""
        self.message_queue = [message.buffer for message in self._latest.values()]

    def on_message_received(self, msg: IncomingMessage) -> None:
        raise UnitySideChannelException(
            f"The game sent data on {type(self).__name__}, which only goes to the game. "
            "Give the game's own side channel another id."
        )

    def _send(self, *fields: str | int | float | list[float]) -> None:
        self._latest[fields[0]] = message_of(*fields)
        self.queue_message_to_send(self._latest[fields[0]])


class EngineConfig(NamedTuple):
    width: int | None
    height: int | None
    quality_level: int | None
    time_scale: float | None
    target_frame_rate: int | None
    capture_frame_rate: int | None

    @staticmethod
    def default_config() -> EngineConfig:
        return EngineConfig(84, 84, 5, 20.0, -1, 60)


class EngineConfigurationChannel(SettingsChannel):
    def __init__(self) -> None:
        super().__init__(ENGINE_ID)

    def set_configuration_parameters(
        self,
        width: int | None = None,
        height: int | None = None,
        quality_level: int | None = None,
        time_scale: float | None = None,
        target_frame_rate: int | None = None,
        capture_frame_rate: int | None = None,
    ) -> None:
        """Send the values that are given, and leave the others as they are."""
        if width is not None and height is not None:
            self._send(0, int(width), int(height))
        elif width is not None or height is not None:
            raise UnitySideChannelException("The window size needs both values: give width and height.")
        if quality_level is not None:
            self._send(1, int(quality_level))
        if time_scale is not None:
            self._send(2, float(time_scale))
        if target_frame_rate is not None:
            self._send(3, int(target_frame_rate))
        if capture_frame_rate is not None:
            self._send(4, int(capture_frame_rate))

    def set_configuration(self, config: EngineConfig) -> None:
        self.set_configuration_parameters(*config)


class EnvironmentParametersChannel(SettingsChannel):
    """Samplers run in the game, which draws anew at every read."""

    def __init__(self) -> None:
        super().__init__(PARAMETERS_ID)

    def set_float_parameter(self, key: str, value: float) -> None:
        self._send(key, 0, float(value))

    def set_uniform_sampler_parameters(self, key: str, min_value: float, max_value: float, seed: int) -> None:
        self._send(key, 1, int(seed), 0, float(min_value), float(max_value))

    def set_gaussian_sampler_parameters(self, key: str, mean: float, st_dev: float, seed: int) -> None:
        self._send(key, 1, int(seed), 1, float(mean), float(st_dev))

    def set_multirangeuniform_sampler_parameters(
        self, key: str, intervals: Sequence[Sequence[float]], seed: int
    ) -> None:
        self._send(key, 1, int(seed), 2, [float(bound) for interval in intervals for bound in interval])


class StatsAggregationMethod(enum.Enum):
    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


GameStats = dict[str, list[tuple[float, StatsAggregationMethod]]]


class StatsSideChannel(SideChannel):
    """Receives what the game gives to its `StatsRecorder`."""

    def __init__(self) -> None:
        super().__init__(STATS_ID)
        self.stats: GameStats = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        key, value, kind = msg.read_string(), msg.read_float32(), msg.read_int32()
        method = StatsAggregationMethod(kind if 0 <= kind < len(StatsAggregationMethod) else 0)
        self.stats.setdefault(key, []).append((value, method))

    def get_and_reset_stats(self) -> GameStats:
        stats, self.stats = self.stats, {}
        return stats


class FloatPropertiesChannel(SideChannel):
    def __init__(self, channel_id: uuid.UUID | None = None) -> None:
        super().__init__(channel_id or PROPERTIES_ID)
        self._properties: dict[str, float] = {}

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        self._properties[key] = msg.read_float32()

    def set_property(self, key: str, value: float) -> None:
        self.queue_message_to_send(message_of(key, float(value)))
        self._properties[key] = value

    def get_property(self, key: str) -> float | None:
        return self._properties.get(key)

    def list_properties(self) -> list[str]:
        return list(self._properties)

    def get_property_dict_copy(self) -> dict[str, float]:
        return dict(self._properties)


class RawBytesChannel(SideChannel):
    def __init__(self, channel_id: uuid.UUID) -> None:
        super().__init__(channel_id)
        self._received: list[bytes] = []

    def on_message_received(self, msg: IncomingMessage) -> None:
        self._received.append(msg.get_raw_bytes())

    def get_and_clear_received_messages(self) -> list[bytes]:
        received, self._received = self._received, []
        return received

    def send_raw_data(self, data: bytes | bytearray) -> None:
        self.message_queue.append(bytearray(data))
