"""The shape of a network, as plain data. It needs no torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from envs.spaces import BehaviorSpaces, action_spec_of
from trainers.errors import SettingsError
from trainers.networks.size import require_buildable
from trainers.settings import NetworkSettings

Weights = dict[str, np.ndarray]

FORBIDDEN_LOGIT = -1e8
# (channels, kernel, stride) of each convolution.
CONVOLUTIONS = {
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "match3": ((35, 3, 1), (144, 3, 1)),
    "fully_connected": (),
}
_SMALLEST_SIDE = {"fully_connected": 1, "match3": 5, "resnet": 15, "simple": 20, "nature_cnn": 36}


@dataclass(frozen=True)
class NetworkSpec:
    """A sensor's rank is its kind: a vector, an entity buffer, or an image [H, W, C]."""

    sensors: tuple[tuple[int, ...], ...]
    goals: tuple[int, ...]  # The sensors that condition the last layer; empty for no hypernetwork.
    continuous: int
    branches: tuple[int, ...]
    hidden_units: int
    num_layers: int
    vis_encode_type: str
    memory_size: int
    tanh: bool = False  # As SAC acts: the deviation depends on the observation, and samples go through tanh.
    body: str | None = None  # A user's NetworkBody, in place of the encoders and dense layers.

    def __post_init__(self) -> None:
        if not any(np.prod(shape) for shape in self.sensors):
            raise SettingsError("The behavior has no observations.\nFix: give its agent a sensor.")
        if not self.continuous and not self.branches:
            raise SettingsError("The behavior has no actions.\nFix: set them in its Behavior Parameters.")
        if min(self.branches, default=1) < 1:
            raise SettingsError(
                f"The behavior has discrete branches of sizes {list(self.branches)}.\n"
                "Fix: give every branch at least one action in its Behavior Parameters."
            )
        for index in [] if self.body else self.of_rank(3):
            height, width, _ = self.sensors[index]
            fitting = [name for name, side in _SMALLEST_SIDE.items() if side <= min(height, width)]
            if self.vis_encode_type not in fitting:
                raise SettingsError(
                    f"Sensor {index} is an image of {height}x{width}, too small for vis_encode_type "
                    f"{self.vis_encode_type}, which needs {_SMALLEST_SIDE[self.vis_encode_type]} a side.\n"
                    f"Fix: use a larger camera, or set vis_encode_type to {' or '.join(fitting)}."
                )

    @classmethod
    def of(
        cls, sensors: Sequence[tuple[int, ...]], spaces: BehaviorSpaces, settings: NetworkSettings, tanh: bool = False
    ) -> NetworkSpec:
        """`sensors` are the shapes that the connectors give."""
        actions = action_spec_of(spaces.action)
        goals = spaces.goals if settings.goal_conditioning_type == "hyper" and not settings.body else ()
        spec = cls(
            tuple(sensors),
            tuple(i for i in goals if i < len(sensors) and len(sensors[i]) != 2 and min(sensors[i])),
            actions.continuous_size,
            actions.discrete_branches,
            settings.hidden_units,
            max(settings.num_layers, 1),
            settings.vis_encode_type,
            settings.memory.memory_size if settings.memory else 0,
            tanh and actions.continuous_size > 0,
            settings.body,
        )
        require_buildable(spec)
        return spec

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> NetworkSpec:
        lists = {name: tuple(config[name]) for name in ("goals", "branches")}
        return cls(**{**config, **lists, "sensors": tuple(map(tuple, config["sensors"]))})

    def of_rank(self, *ranks: int) -> list[int]:
        """The sensors that are not empty and have one of these ranks."""
        return [index for index, shape in enumerate(self.sensors) if len(shape) in ranks and min(shape)]

    @cached_property
    def branch_slices(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(accumulate(self.branches, initial=0))]


class Heads(NamedTuple):
    """A network's answer, as arrays or as tensors. What the behavior lacks is None."""

    mean: Any  # [N, continuous]
    log_std: Any  # [1 or N, continuous]
    logits: Any  # [N, sum of branches], unmasked
    memory: Any  # [N, memory_size], after the step


class Network(Protocol):
    spec: NetworkSpec

    def infer(self, sensors: list[np.ndarray], memory: np.ndarray | None) -> Heads: ...

    def get_weights(self) -> Weights: ...

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None: ...
