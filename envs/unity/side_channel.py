"""Side-channel framing, and the classes that users' own channels build on.

The names are those of `mlagents_envs.side_channel`, which cannot be imported under a current protobuf.
"""

from __future__ import annotations

import logging
import struct
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from mlagents_envs.exception import UnitySideChannelException

from envs.unity.limits import MAX_UNKNOWN_CHANNELS

__all__ = ["IncomingMessage", "OutgoingMessage", "SideChannel"]

logger = logging.getLogger(__name__)
_FRAME_HEADER = struct.Struct("<16si")


def _pack(layout: str, *numbers: float) -> bytes:
    try:
        return struct.pack(layout, *numbers)
    except (struct.error, OverflowError) as error:
        raise UnitySideChannelException(
            f"A side channel cannot send this value: {error}. Give a number that fits in 32 bits."
        ) from error


class OutgoingMessage:
    def __init__(self) -> None:
        self.buffer = bytearray()

    def write_bool(self, b: bool) -> None:
        self.buffer += struct.pack("<?", b)

    def write_int32(self, i: int) -> None:
        self.buffer += _pack("<i", i)

    def write_float32(self, f: float) -> None:
        self.buffer += _pack("<f", f)

    def write_float32_list(self, float_list: Sequence[float]) -> None:
        self.buffer += _pack(f"<i{len(float_list)}f", len(float_list), *float_list)

    def write_string(self, s: str) -> None:
        if not s.isascii():
            raise UnitySideChannelException(
                f"Unity reads side-channel text as ASCII, and {s!r} is not. Use ASCII characters only."
            )
        self.write_int32(len(s))
        self.buffer += s.encode("ascii")

    def set_raw_bytes(self, buffer: bytes | bytearray) -> None:
        self.buffer = bytearray(buffer)


class IncomingMessage:
    """Reading at the end of the message gives the default, so either side can add fields."""

    def __init__(self, buffer: bytes | bytearray, offset: int = 0) -> None:
        self.buffer, self.offset = buffer, offset

    def read_bool(self, default_value: bool = False) -> bool:
        return self._read("<?", default_value)

    def read_int32(self, default_value: int = 0) -> int:
        return self._read("<i", default_value)

    def read_float32(self, default_value: float = 0.0) -> float:
        return self._read("<f", default_value)

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        if self._exhausted():
            return default_value or []
        return [value for (value,) in struct.iter_unpack("<f", self._take(4 * self.read_int32()))]

    def read_string(self, default_value: str = "") -> str:
        if self._exhausted():
            return default_value
        return self._take(self.read_int32()).decode("utf-8", "replace")

    def get_raw_bytes(self) -> bytes:
        return bytes(self.buffer)

    def _exhausted(self) -> bool:
        return self.offset >= len(self.buffer)

    def _read(self, layout: str, default: Any) -> Any:
        return default if self._exhausted() else struct.unpack(layout, self._take(struct.calcsize(layout)))[0]

    def _take(self, size: int) -> bytes:
        left = len(self.buffer) - self.offset
        if not 0 <= size <= left:
            raise UnitySideChannelException(
                f"A side-channel message has {left} bytes left where {size} are needed. "
                "Read its fields in the order and with the types in which the game writes them."
            )
        self.offset += size
        return bytes(self.buffer[self.offset - size : self.offset])


class SideChannel(ABC):
    """Subclass this, with the id that the C# channel has, and pass it in `side_channels=`."""

    def __init__(self, channel_id: uuid.UUID) -> None:
        self._channel_id = channel_id
        self.message_queue: list[bytearray] = []

    @property
    def channel_id(self) -> uuid.UUID:
        return self._channel_id

    def queue_message_to_send(self, msg: OutgoingMessage) -> None:
        """The message leaves with the next `step` or `reset`."""
        self.message_queue.append(msg.buffer)

    @abstractmethod
    def on_message_received(self, msg: IncomingMessage) -> None: ...


class SideChannelRouter:
    def __init__(self, channels: Iterable[SideChannel]) -> None:
        self._channels: dict[bytes, SideChannel] = {}
        self._unknown: set[bytes] = set()
        for channel in channels:
            if self._channels.setdefault(channel.channel_id.bytes_le, channel) is not channel:
                raise UnitySideChannelException(
                    f"Two side channels have the id {channel.channel_id}. Give each channel its own."
                )

    def outgoing(self) -> bytes:
        """Drain every channel's queue into frames."""
        frames = b""
        for channel_id, channel in self._channels.items():
            if channel.message_queue:
                frames += b"".join(_FRAME_HEADER.pack(channel_id, len(m)) + m for m in channel.message_queue)
                channel.message_queue.clear()
        return frames

    def deliver(self, frames: bytes) -> None:
        offset = 0
        while offset < len(frames):
            start = offset + _FRAME_HEADER.size
            channel_id, size = _FRAME_HEADER.unpack_from(frames, offset) if start <= len(frames) else (b"", -1)
            offset = start + size
            if size < 0 or offset > len(frames):
                raise UnitySideChannelException(
                    "The game's side-channel data is cut short. Check the game's own side channels."
                )
            if channel := self._channels.get(channel_id):
                channel.on_message_received(IncomingMessage(frames[start:offset]))
            elif channel_id not in self._unknown and len(self._unknown) < MAX_UNKNOWN_CHANNELS:
                self._unknown.add(channel_id)
                logger.warning("Nothing here reads side channel %s.", uuid.UUID(bytes_le=channel_id))
