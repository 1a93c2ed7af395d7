"""The shape of a network, as plain data. It needs no torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from envs.spaces import BehaviorSpaces, action_spec_of
from trainers.errors import SettingsError
from trainers.settings import NetworkSettings
from trainers.system.memory import in_gib, total_memory

Weights = dict[str, np.ndarray]

_FORBIDDEN_LOGIT = np.float32(-1e8)
# (channels, kernel, stride) of each convolution.
CONVOLUTIONS = {
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "match3": ((35, 3, 1), (144, 3, 1)),
    "fully_connected": (),
}
SMALLEST_SIDE = {"fully_connected": 1, "match3": 5, "resnet": 15, "simple": 20, "nature_cnn": 36}
_COPIES_IN_TRAINING = 4  # The weights, their gradients, and Adam's two averages.
_BYTES_PER_LAYER = 2000  # Of the Python objects, however narrow it is.
_LARGEST_ONNX_FILE = 2**31  # Protobuf's limit. Workers act through ONNX too.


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
    entity_encode_type: str = "attention"
    history: int = 0  # The past observations in a History, which also has their average. 0 is no History.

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
            fitting = [name for name, side in SMALLEST_SIDE.items() if side <= min(height, width)]
            if self.vis_encode_type not in fitting:
                raise SettingsError(
                    f"Sensor {index} is an image of {height}x{width}, too small for vis_encode_type "
                    f"{self.vis_encode_type}, which needs {SMALLEST_SIDE[self.vis_encode_type]} a side.\n"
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
            settings.entity_encode_type,
        )
        if spec.vector_size and not (spec.body or spec.memory_size) and spec.num_layers > bool(spec.goals):
            spec = replace(spec, history=settings.history)  # It feeds the first dense layer.
        _require_buildable(spec)
        return spec

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> NetworkSpec:
        lists = {name: tuple(config[name]) for name in ("goals", "branches")}
        return cls(**{**config, **lists, "sensors": tuple(map(tuple, config["sensors"]))})

    def of_rank(self, *ranks: int) -> list[int]:
        """The sensors that are not empty and have one of these ranks."""
        return [index for index, shape in enumerate(self.sensors) if len(shape) in ranks and min(shape)]

    @cached_property
    def vector_size(self) -> int:
        return sum(self.sensors[index][0] for index in self.of_rank(1))

    @cached_property
    def state_size(self) -> int:
        """Of the memory that an agent carries from one decision to the next: the LSTM's, or the History's."""
        return (self.history + 1) * (self.vector_size + 1) if self.history else self.memory_size

    @cached_property
    def branch_slices(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(accumulate(self.branches, initial=0))]


class Heads(NamedTuple):
    """A network's answer, as arrays or as tensors. What the behavior lacks is None."""

    mean: Any  # [N, continuous]
    log_std: Any  # [1 or N, continuous]
    logits: Any  # [N, sum of branches], unmasked
    memory: Any  # [N, state_size], after the step


class Network(Protocol):
    spec: NetworkSpec

    def infer(self, sensors: list[np.ndarray], memory: np.ndarray | None) -> Heads: ...

    def get_weights(self) -> Weights: ...

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None: ...


def mask_logits(logits: Any, forbidden: Any) -> Any:
    """Arrays, tensors or a graph's values of one shape. `forbidden` is true or 1 where a choice is, or None."""
    return logits if forbidden is None else logits - logits * forbidden + forbidden * _FORBIDDEN_LOGIT


def _least_weights(spec: NetworkSpec) -> int:
    """The weights of the dense layers, the hypernetwork and the LSTM. Encoders and heads come on top."""
    width, units = spec.hidden_units, spec.memory_size // 2
    if spec.body:
        return 4 * units * units
    inputs = spec.vector_size + width * len(spec.of_rank(3))
    dense = width * (inputs + width * (spec.num_layers - 1))
    hyper = width * width * (width if spec.num_layers > 1 else inputs) if spec.goals else 0
    return dense + hyper + 4 * units * (width + units)


def _require_buildable(spec: NetworkSpec) -> None:
    """Trying to build one that is too large would end in a crash, or in the system killing the process."""
    size = 4 * _least_weights(spec)
    needed = _COPIES_IN_TRAINING * size + (0 if spec.body else _BYTES_PER_LAYER * spec.num_layers)
    if needed > total_memory():
        cause = f"it needs over {in_gib(needed)} GiB of memory to train, and there are {in_gib(total_memory())}"
    elif size > _LARGEST_ONNX_FILE and not spec.body:
        cause = f"its weights take {in_gib(size)} GiB, and an .onnx file holds 2 at most"
    else:
        return
    keys = {"hidden_units": spec.hidden_units, "num_layers": spec.num_layers, "memory_size": spec.memory_size}
    sizes = ", ".join(f"{key} {value:,}" for key, value in keys.items() if value)
    goals = " With goal signals, goal_conditioning_type: none takes far less." if spec.goals else ""
    raise SettingsError(
        f"The network is too large ({sizes}): {cause}.\n"
        f"Fix: lower those under network_settings; few games need more than 3 layers of 512 units.{goals}"
    )


def uses_history(weights: Mapping[str, np.ndarray]) -> bool:
    """Whether an actor of these weights has a History, and has found a need for it."""
    return bool(np.any(weights.get("body.history.gain", 0)))
