"""Dense networks whose gradients are written out by hand.

On networks this small, autograd's bookkeeping costs as much as the arithmetic, so this doubles the gradient
steps that a core can take. Tests hold every gradient equal to autograd's.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.networks.actor import Actor

_layer_norm_backward = torch.ops.aten.native_layer_norm_backward.default
_relu_backward = torch.ops.aten.threshold_backward.default
_silu_backward = torch.ops.aten.silu_backward.default
_ONLY_INPUT = [True, False, False]

Gradients = Mapping[Tensor, Tensor]  # Where to write the gradient of each parameter.


class _NormalizedLayer(NamedTuple):
    """What a layer's backward pass needs of its forward pass."""

    inputs: Tensor
    before_norm: Tensor
    mean: Tensor
    inverse_std: Tensor
    outputs: Tensor


class QEnsemble(nn.Module):
    """Several Q networks run as one batched product. A hidden layer is linear, layer normalisation, ReLU."""

    ones: Tensor
    zeros: Tensor

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, *hidden]))
        self.weights = nn.ParameterList(_uniform(1 / math.sqrt(i), members, i, o) for i, o in sizes)
        self.biases = nn.ParameterList(_uniform(1 / math.sqrt(i), members, 1, o) for i, o in sizes)
        self.head_weight = nn.Parameter(_uniform(0.1 / math.sqrt(hidden[-1]), members, outputs, hidden[-1]))
        self.head_bias = nn.Parameter(torch.zeros(members, outputs, 1))
        # torch normalises almost twice as fast with a gain and a shift as without.
        self.register_buffer("ones", torch.ones(max(hidden)), persistent=False)
        self.register_buffer("zeros", torch.zeros(max(hidden)), persistent=False)
        self._members, self._layers = members, list(zip(self.weights, self.biases, strict=True))

    def run(self, inputs: Tensor) -> tuple[Tensor, list[_NormalizedLayer]]:
        """(values [members, outputs, N], what `backward` needs) of inputs [N, size]. Call it without gradients."""
        x, layers = inputs.expand(self._members, -1, -1), []
        for weight, bias in self._layers:
            z = torch.baddbmm(bias, x, weight)
            size = z.shape[-1]
            normalized, mean, inverse_std = torch.native_layer_norm(
                z, [size], self.ones[:size], self.zeros[:size], 1e-5
            )
            layers.append(_NormalizedLayer(x, z, mean, inverse_std, normalized.relu_()))
            x = normalized
        return torch.baddbmm(self.head_bias, self.head_weight, x.mT), layers

    def backward(self, d_values: Tensor, layers: list[_NormalizedLayer], gradients: Gradients) -> None:
        """Write the gradients of the parameters, given that of the values."""
        torch.bmm(d_values, layers[-1].outputs, out=gradients[self.head_weight])
        torch.sum(d_values, 2, keepdim=True, out=gradients[self.head_bias])
        for (weight, bias), layer, d_z in zip(self._layers, layers, self._before_norms(d_values, layers), strict=True):
            torch.bmm(layer.inputs.mT, d_z, out=gradients[weight])
            torch.sum(d_z, 1, keepdim=True, out=gradients[bias])

    def input_gradient(self, d_values: Tensor, layers: list[_NormalizedLayer], last: int) -> Tensor:
        """[members, N, last]: the gradient of the last inputs."""
        first_weight, _ = self._layers[0]
        return torch.bmm(self._before_norms(d_values, layers)[0], first_weight[:, -last:].mT)

    def _before_norms(self, d_values: Tensor, layers: list[_NormalizedLayer]) -> list[Tensor]:
        """The gradient of each layer's linear output."""
        found: list[Tensor] = []
        for index in reversed(range(len(layers))):
            if found:
                d_outputs = torch.bmm(found[0], self._layers[index + 1][0].mT)
            elif d_values.shape[1] == 1:  # A product over one element is slow as a matrix product.
                d_outputs = d_values.mT * self.head_weight
            else:
                d_outputs = torch.bmm(d_values.mT, self.head_weight)
            _, z, mean, inverse_std, outputs = layers[index]
            d_outputs = _relu_backward(d_outputs, outputs, 0)
            d_z, _, _ = _layer_norm_backward(d_outputs, z, z.shape[-1:], mean, inverse_std, None, None, _ONLY_INPUT)
            found.insert(0, d_z)
        return found


class DenseActor:
    """The weights of an Actor that sees only vectors, with a backward pass by hand.

    Its outputs are those of the heads that it has, of mean, log_std (not clamped) and logits, side by side.
    """

    def __init__(self, actor: Actor) -> None:
        heads = [head for head in (actor.mean, actor.log_std_head, actor.logits) if head is not None]
        self._layers = [(layer.weight, layer.bias) for layer in actor.body.dense]
        self._heads = [(head.weight, head.bias) for head in heads]
        self._head_sizes = [head.out_features for head in heads]

    def run(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """(outputs, what `backward` needs). Call it without gradients."""
        trace = [inputs]
        for weight, bias in self._layers:
            z = F.linear(trace[-1], weight, bias)
            trace += [z, F.silu(z)]
        return torch.cat([F.linear(trace[-1], weight, bias) for weight, bias in self._heads], 1), trace

    def backward(self, d_outputs: Tensor, trace: list[Tensor], gradients: Gradients) -> None:
        for parameters, d_head in zip(self._heads, d_outputs.split(self._head_sizes, 1), strict=True):
            _write_linear(parameters, d_head, trace[-1], gradients)
        d_z, above = d_outputs, torch.cat([weight for weight, _ in self._heads])
        for index in reversed(range(len(self._layers))):
            d_z = _silu_backward(d_z @ above, trace[2 * index + 1])
            _write_linear(self._layers[index], d_z, trace[2 * index], gradients)
            above = self._layers[index][0]


def _write_linear(parameters: tuple[Tensor, Tensor], d_z: Tensor, inputs: Tensor, gradients: Gradients) -> None:
    weight, bias = parameters
    torch.mm(d_z.T, inputs, out=gradients[weight])
    torch.sum(d_z, 0, out=gradients[bias])


def _uniform(bound: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-bound, bound)
