"""The networks that estimate values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.networks.bodies import Body
from trainers.networks.layers import xavier_linear
from trainers.networks.spec import NetworkSpec


class ValueHeads(nn.ModuleDict):
    """Features to [N, signals * outputs], with a layer for each reward signal."""

    def __init__(self, inputs: int, signals: Sequence[str], outputs: int = 1) -> None:
        # A signal may be named by its import path, and torch allows no dot in a name.
        super().__init__({name.replace(".", "/"): xavier_linear(inputs, outputs) for name in signals})

    def forward(self, features: Tensor) -> Tensor:
        values = [head(features) for head in self.values()]
        return values[0] if len(values) == 1 else torch.cat(values, 1)


class Critic(nn.Module):
    """One value head per reward signal, on a body of its own or, with `body_size`, on the actor's."""

    def __init__(self, spec: NetworkSpec, signals: Sequence[str], body_size: int | None = None) -> None:
        super().__init__()
        self.body = None if body_size else Body(spec)
        size = self.body.size if self.body else body_size
        assert size
        self.values = ValueHeads(size, signals)

    def forward(self, features: Tensor) -> Tensor:
        """[N, signals]"""
        return self.values(features)


class QEnsemble(nn.Module):
    """Several Q networks run as one batched product. A hidden layer is linear, layer normalisation, ReLU."""

    ones: Tensor
    zeros: Tensor

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], outputs: int, recalled: int = 0) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, *hidden]))
        self.weights = nn.ParameterList(_uniform(1 / math.sqrt(i), members, i, o) for i, o in sizes)
        self.biases = nn.ParameterList(_uniform(1 / math.sqrt(i), members, 1, o) for i, o in sizes)
        self.head_weight = nn.Parameter(_uniform(0.1 / math.sqrt(hidden[-1]), members, outputs, hidden[-1]))
        self.head_bias = nn.Parameter(torch.zeros(members, outputs, 1))
        self.recall_weight = nn.Parameter(torch.zeros(members, recalled, hidden[0])) if recalled else None
        # torch normalises almost twice as fast with a gain and a shift as without.
        self.register_buffer("ones", torch.ones(hidden[0]), persistent=False)
        self.register_buffer("zeros", torch.zeros(hidden[0]), persistent=False)
        self._members, self._layers = members, list(zip(self.weights, self.biases, strict=True))

    def forward(self, encodings: Sequence[Tensor], actions: Tensor | None, recalled: Tensor | None = None) -> Tensor:
        """[members, N, outputs] of encodings [N, any], and actions [N, any] or one such for each member."""
        parts = [part for part in (*encodings, actions) if part is not None]
        if parts[-1].ndim == 3:
            parts = [part.expand(self._members, -1, -1) for part in parts]
        x = (parts[0] if len(parts) == 1 else torch.cat(parts, -1)).expand(self._members, -1, -1)
        for weight, bias in self._layers:
            x = torch.baddbmm(bias, x, weight)
            if recalled is not None and self.recall_weight is not None:
                x, recalled = torch.baddbmm(x, recalled.expand(self._members, -1, -1), self.recall_weight), None
            x = F.layer_norm(x, self.ones.shape, self.ones, self.zeros).relu_()
        if x.requires_grad:  # The other order is faster, but its transposed gradient slows the layers before it.
            return torch.baddbmm(self.head_bias.mT, x, self.head_weight.mT)
        return torch.baddbmm(self.head_bias, self.head_weight, x.mT).mT


def _uniform(bound: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound)
