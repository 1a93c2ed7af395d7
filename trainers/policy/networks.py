"""The actor and the critic in torch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.policy.layers import ConvEncoder, EntityEncoder, HyperLayer, Memory, ResNetEncoder, linear
from trainers.policy.spec import ATTENTION_WIDTH, Heads, NetworkSpec, Weights


@contextlib.contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Initialise layers from `rng`, and leave torch's own generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    # torch takes neither read-only arrays nor negative strides.
    usable = array.flags.writeable and array.flags.c_contiguous
    tensor = torch.from_numpy(array if usable else array.copy())
    return tensor if device.type == "cpu" else tensor.to(device)


def get_weights(module: nn.Module) -> Weights:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


class Body(nn.Module):
    """Sensors to features: an encoder for each, dense layers, then the optional LSTM."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        width, kind = spec.hidden_units, spec.vis_encode_type
        self._flat, self._buffers_at, self._goals = spec.of_rank(1, 3), spec.of_rank(2), spec.goals
        self.images = nn.ModuleDict(
            {
                str(i): ResNetEncoder(spec.sensors[i], width)
                if kind == "resnet"
                else ConvEncoder(spec.sensors[i], kind, width)
                for i in spec.of_rank(3)
            }
        )
        sizes = {i: width if str(i) in self.images else spec.sensors[i][0] for i in self._flat}
        size = sum(sizes.values())
        self.entities = None
        if self._buffers_at:
            self.entities = EntityEncoder([spec.sensors[i][1] for i in self._buffers_at], size)
            size += ATTENTION_WIDTH
        inputs = [size] + [width] * (spec.num_layers - 1)
        self.hyper = HyperLayer(inputs.pop(), width, sum(sizes[i] for i in spec.goals)) if spec.goals else None
        self.dense = nn.ModuleList(linear(count, width) for count in inputs)
        self.memory = Memory(width, spec.memory_size) if spec.memory_size else None
        self.size = spec.memory_size // 2 or width

    def encode(self, sensors: Sequence[Tensor]) -> Tensor:
        """Everything before the LSTM."""
        encoded = {i: sensors[i] if sensors[i].ndim == 2 else self.images[str(i)](sensors[i]) for i in self._flat}
        parts = list(encoded.values())
        if self.entities is not None:
            parts.append(self.entities([sensors[i] for i in self._buffers_at], torch.cat(parts, 1) if parts else None))
        x = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        for layer in self.dense:
            x = F.silu(layer(x))
        if self.hyper is not None:
            x = F.silu(self.hyper(x, torch.cat([encoded[i] for i in self._goals], 1)))
        return x

    def forward(self, sensors: Sequence[Tensor], memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """With an LSTM, the rows are `len(memory)` sequences of equal length, end to end."""
        x = self.encode(sensors)
        return (x, None) if self.memory is None else self.memory(x, memory)


class Actor(nn.Module):
    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.body = Body(spec)
        self.mean = linear(self.body.size, spec.continuous, gain=0.2) if spec.continuous else None
        self.log_std = nn.Parameter(torch.zeros(1, spec.continuous)) if spec.continuous else None
        self.logits = linear(self.body.size, sum(spec.branches), gain=0.1) if spec.branches else None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def heads(self, features: Tensor, memory: Tensor | None = None) -> Heads:
        mean, logits = (None if head is None else head(features) for head in (self.mean, self.logits))
        return Heads(mean, self.log_std, logits, memory)

    def forward(self, sensors: Sequence[Tensor], memory: Tensor | None) -> Heads:
        return self.heads(*self.body(sensors, memory))

    @torch.no_grad()
    def infer(self, sensors: list[np.ndarray], memory: np.ndarray | None) -> Heads:
        device = self.device
        heads = self([to_tensor(s, device) for s in sensors], None if memory is None else to_tensor(memory, device))
        arrays: list[Any] = [None if head is None else head.detach().cpu().numpy() for head in heads]
        return Heads(*arrays)

    def get_weights(self) -> Weights:
        return get_weights(self)

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        set_weights(self, weights)


class Critic(nn.Module):
    """One value head per reward signal, on a body of its own or, with `body_size`, on the actor's."""

    def __init__(self, spec: NetworkSpec, signals: Sequence[str], body_size: int | None = None) -> None:
        super().__init__()
        self.body = None if body_size else Body(spec)
        size = self.body.size if self.body else body_size
        assert size
        self.values = nn.ModuleDict({name: linear(size, 1) for name in signals})
        for name, parameter in self.values.named_parameters():
            if name.endswith("weight"):
                nn.init.xavier_uniform_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        """[N, signals]"""
        values = [head(features) for head in self.values.values()]
        return values[0] if len(values) == 1 else torch.cat(values, 1)
