"""The game's side of the channels for environment parameters and for the engine's settings."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from envs.unity.channels import ENGINE_ID, PARAMETERS_ID
from envs.unity.side_channel import IncomingMessage, SideChannel


class Engine(SideChannel):
    """Of the engine's settings, only the time scale means anything here."""

    def __init__(self) -> None:
        super().__init__(ENGINE_ID)
        self.time_scale = 1.0

    def on_message_received(self, msg: IncomingMessage) -> None:
        if msg.read_int32() == 2:
            self.time_scale = max(msg.read_float32(), 1.0)


class Parameters(SideChannel):
    """As in Unity, a sampler draws anew at every read, and starts over when it is sent again."""

    def __init__(self) -> None:
        super().__init__(PARAMETERS_ID)
        self._samplers: dict[str, Callable[[int], np.ndarray]] = {}

    def draw(self, key: str, default: float, count: int) -> np.ndarray:
        return self._samplers[key](count) if key in self._samplers else np.full(count, default)

    def on_message_received(self, msg: IncomingMessage) -> None:
        key = msg.read_string()
        if msg.read_int32() == 0:
            value = msg.read_float32()
            self._samplers[key] = lambda count: np.full(count, value)
            return
        rng, kind = np.random.default_rng(abs(msg.read_int32())), msg.read_int32()
        if kind < 2:
            first, second = msg.read_float32(), msg.read_float32()
            self._samplers[key] = lambda count: (rng.normal if kind else rng.uniform)(first, second, count)
            return
        low, high = np.reshape(msg.read_float32_list(), (-1, 2)).T
        lengths = high - low + 1e-12

        def from_ranges(count: int) -> np.ndarray:
            chosen = rng.choice(len(low), count, p=lengths / lengths.sum())
            return rng.uniform(low[chosen], high[chosen])

        self._samplers[key] = from_ranges
