"""The network that chooses actions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainers.networks.bodies import Body
from trainers.networks.graph import Graph, Value
from trainers.networks.layers import linear
from trainers.networks.spec import Heads, Network, NetworkSpec, Weights, uses_history
from trainers.networks.weights import get_weights, seeded, set_weights, to_tensor

_LOG_STD_RANGE = (-20.0, 2.0)  # Of a deviation that depends on the observation.


class Actor(nn.Module):
    """A body, and heads for the parameters of the action distribution."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.body = Body(spec)
        self.mean = linear(self.body.size, spec.continuous, gain=0.2) if spec.continuous else None
        self.log_std = nn.Parameter(torch.zeros(1, spec.continuous)) if spec.continuous and not spec.tanh else None
        self.log_std_head = linear(self.body.size, spec.continuous, gain=0.2) if spec.tanh else None
        self.logits = linear(self.body.size, sum(spec.branches), gain=0.1) if spec.branches else None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def heads(self, features: Tensor, memory: Tensor | None = None) -> Heads:
        mean, logits = (None if head is None else head(features) for head in (self.mean, self.logits))
        log_std = self.log_std if self.log_std_head is None else self.log_std_head(features).clamp(*_LOG_STD_RANGE)
        return Heads(mean, log_std, logits, memory)

    def forward(self, sensors: Sequence[Tensor], memory: Tensor | None) -> Heads:
        return self.heads(*self.body(sensors, memory))

    def to_onnx(self, graph: Graph, sensors: Sequence[Value], memory: Value | None) -> Heads:
        """A `log_std` that does not depend on the observation is left out: it is the weight of that name."""
        features, memory = self.body.to_onnx(graph, sensors, memory)
        mean, logits = (head.to_onnx(graph, features) if head else None for head in (self.mean, self.logits))
        log_std = graph.clip(self.log_std_head.to_onnx(graph, features), *_LOG_STD_RANGE) if self.log_std_head else None
        return Heads(mean, log_std, logits, memory)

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


def blank_actor(spec: NetworkSpec) -> Actor:
    """One whose weights are to be replaced. Making it draws nothing from torch's generator."""
    with seeded(np.random.default_rng(0)):
        return Actor(spec)


def without_unused_history(spec: NetworkSpec, weights: Weights) -> tuple[NetworkSpec, Weights]:
    """Those of an actor that acts the same, and needs no memory if it uses none."""
    if not spec.history or uses_history(weights):
        return spec, weights
    return replace(spec, history=0), {name: array for name, array in weights.items() if ".history." not in name}


def as_actor(network: Network) -> Actor:
    """The network itself if it is in torch, or else a copy that is."""
    if isinstance(network, Actor):
        return network
    actor = blank_actor(network.spec)
    actor.set_weights(network.get_weights())
    return actor
