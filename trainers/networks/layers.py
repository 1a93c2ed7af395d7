"""The layers that networks are built from, initialised as in mlagents-learn.

Each `to_onnx` writes what the `forward` above it computes, for workers and for Unity. It keeps to the operators of
official ML-Agents models, and takes images as [C, H, W].
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.networks.graph import Graph, Value
from trainers.networks.spec import CONVOLUTIONS

ATTENTION_WIDTH = 128
_ATTENTION_HEADS = 4
EMPTY_ENTITY = 0.01  # A row of an entity buffer is unused if the sum of its squares is below this.
EMPTY_ENTITY_SCORE = -1e6
_LEAKY_SLOPE = 0.01


class Linear(nn.Linear):
    def to_onnx(self, graph: Graph, x: Value, columns: slice = slice(None), with_bias: bool = True) -> Value:
        """With `columns`, x is only that part of the layer's input."""
        shape = (*x.shape[:-1], self.out_features)
        bias = graph.weight(self.bias) if with_bias else np.zeros(self.out_features)
        weight = graph.weight(self.weight, index=np.s_[:, columns], transposed=len(x.shape) > 1)
        if len(x.shape) > 1:
            return graph.op("MatMul", x, weight, shape=shape) + bias
        return graph.op("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transB=1, shape=shape)


class Conv(nn.Conv2d):
    def to_onnx(self, graph: Graph, x: Value) -> Value:
        kernel, stride, pad = self.kernel_size[0], self.stride[0], int(self.padding[0])
        shape = (self.out_channels, *((side + 2 * pad - kernel) // stride + 1 for side in x.shape[1:]))
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4, "dilations": [1, 1]}
        return graph.op("Conv", x, graph.weight(self.weight), graph.weight(self.bias), group=1, shape=shape, **window)


def linear(inputs: int, outputs: int, gain: float = 1.0, std: float | None = None) -> Linear:
    """Normal weights of deviation `std`, or else gain / sqrt(inputs); zero biases."""
    layer = Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std or gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def xavier_linear(inputs: int, outputs: int, gain: float = 1.0) -> Linear:
    layer = linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain)
    return layer


def layer_norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def _as_nchw(image: Tensor) -> Tensor:
    return (image.float().div_(255) if image.dtype == torch.uint8 else image).permute(0, 3, 1, 2)


class ConvEncoder(nn.Module):
    def __init__(self, shape: Sequence[int], kind: str, width: int) -> None:
        super().__init__()
        rows, columns, channels = shape
        self.convs: Any = nn.ModuleList()
        for outputs, kernel, stride in CONVOLUTIONS[kind]:
            self.convs.append(Conv(channels, outputs, kernel, stride))
            rows, columns, channels = (rows - kernel) // stride + 1, (columns - kernel) // stride + 1, outputs
        self.dense = linear(rows * columns * channels, width, gain=1.41)

    def forward(self, image: Tensor) -> Tensor:
        x = _as_nchw(image)
        for conv in self.convs:
            x = F.leaky_relu(conv(x), _LEAKY_SLOPE)
        return F.leaky_relu(self.dense(x.flatten(1)), _LEAKY_SLOPE)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        for conv in self.convs:
            x = graph.op("LeakyRelu", conv.to_onnx(graph, x), alpha=_LEAKY_SLOPE)
        return graph.op("LeakyRelu", self.dense.to_onnx(graph, graph.flatten(x)), alpha=_LEAKY_SLOPE)


class ResNetEncoder(nn.Module):
    def __init__(self, shape: Sequence[int], width: int) -> None:
        super().__init__()
        rows, columns, channels = shape
        self.stages: Any = nn.ModuleList()
        for outputs in (16, 32, 32):
            inputs = [channels, outputs, outputs, outputs, outputs]  # An entry, then two residual blocks of two.
            self.stages.append(nn.ModuleList(Conv(size, outputs, 3, padding=1) for size in inputs))
            rows, columns, channels = (rows - 1) // 2, (columns - 1) // 2, outputs
        self.dense = linear(rows * columns * channels, width, gain=1.41)

    def forward(self, image: Tensor) -> Tensor:
        x = _as_nchw(image)
        for entry, *convs in self.stages:
            x = F.max_pool2d(entry(x), 3, 2)
            for first, second in zip(convs[::2], convs[1::2], strict=True):
                x = x + second(F.silu(first(F.silu(x))))
        return F.relu(self.dense(F.silu(x).flatten(1)))

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        for entry, *convs in self.stages:
            x = entry.to_onnx(graph, x)
            pooled = (x.shape[0], *((side - 1) // 2 for side in x.shape[1:]))
            x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[0] * 4, shape=pooled)
            for first, second in zip(convs[::2], convs[1::2], strict=True):
                x = x + second.to_onnx(graph, graph.silu(first.to_onnx(graph, graph.silu(x))))
        return graph.op("Relu", self.dense.to_onnx(graph, graph.flatten(graph.silu(x))))


def image_encoder(shape: Sequence[int], kind: str, width: int) -> nn.Module:
    return ResNetEncoder(shape, width) if kind == "resnet" else ConvEncoder(shape, kind, width)


class SelfAttention(nn.Module):
    """Rows [N, E, width] and which of them are empty [N, E], to one summary [N, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (
            linear(width, width, std=math.sqrt(0.125 / width)) for _ in range(4)
        )

    def forward(self, rows: Tensor, empty: Tensor) -> Tensor:
        x = layer_norm(rows)
        query, key, value = (
            layer(x).unflatten(2, (_ATTENTION_HEADS, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = query @ key.transpose(2, 3) / math.sqrt(x.shape[2])
        weights = scores.masked_fill(empty[:, None, None], EMPTY_ENTITY_SCORE).softmax(3)
        y = layer_norm(self.out((weights @ value).transpose(1, 2).flatten(2)) + x)
        used = (~empty)[:, :, None].to(y.dtype)
        return (y * used).sum(1) / (used.sum(1) + 1e-7)

    def to_onnx(self, graph: Graph, rows: Value, empty: Value) -> Value:
        count, width = rows.shape
        x = graph.layer_norm(rows)
        used = empty * -1 + 1
        query, key, value = (
            graph.reshape(layer.to_onnx(graph, x), [count, _ATTENTION_HEADS, width // _ATTENTION_HEADS])
            for layer in (self.query, self.key, self.value)
        )
        pairs = (_ATTENTION_HEADS, count, count)
        scores = graph.op("MatMul", graph.transpose(query, 2, 1, 3), graph.transpose(key, 2, 3, 1), shape=pairs)
        scores = scores / math.sqrt(width) * graph.reshape(used, [1, 1, count])
        scores = scores + graph.reshape(empty, [1, 1, count]) * EMPTY_ENTITY_SCORE
        value = graph.transpose(value, 2, 1, 3)
        mixed = graph.op("MatMul", graph.op("Softmax", scores, axis=3), value, shape=value.shape)
        y = self.out.to_onnx(graph, graph.reshape(graph.transpose(mixed, 2, 1, 3), rows.shape))
        y = graph.layer_norm(y + x) * graph.reshape(used, [count, 1])
        total = graph.op("ReduceSum", y, axes=[1], keepdims=0, shape=[width])
        return total / (graph.op("ReduceSum", used, axes=[1], keepdims=1, shape=[1]) + 1e-7)


class EntityEncoder(nn.Module):
    """Attention over the rows of all entity buffers, each embedded together with the agent's own state."""

    size = ATTENTION_WIDTH

    def __init__(self, features: Sequence[int], own_size: int) -> None:
        super().__init__()
        std = math.sqrt(0.125 / ATTENTION_WIDTH)
        self.own = linear(own_size, ATTENTION_WIDTH, std=std) if own_size else None
        prefix_size = ATTENTION_WIDTH if own_size else 0
        self.embed: Any = nn.ModuleList(linear(prefix_size + size, ATTENTION_WIDTH, std=std) for size in features)
        self.attention = SelfAttention(ATTENTION_WIDTH)

    def forward(self, buffers: Sequence[Tensor], own: Tensor | None) -> Tensor:
        empty = torch.cat([rows.square().sum(2) < EMPTY_ENTITY for rows in buffers], 1)
        if self.own is not None:
            prefix = F.silu(self.own(own))[:, None]
            buffers = [torch.cat([prefix.expand(-1, rows.shape[1], -1), rows], 2) for rows in buffers]
        embedded = [F.silu(embed(rows)) for embed, rows in zip(self.embed, buffers, strict=True)]
        return self.attention(torch.cat(embedded, 1), empty)

    def to_onnx(self, graph: Graph, buffers: Sequence[Value], own: Value | None) -> Value:
        prefix = graph.silu(self.own.to_onnx(graph, own)) if self.own and own else None
        embedded, empty = [], []
        for embed, rows in zip(self.embed, buffers, strict=True):
            x = embed.to_onnx(graph, rows, slice(-rows.shape[1], None))
            if prefix:  # It is the same for every row, so its share is computed once and broadcast.
                share = embed.to_onnx(graph, prefix, slice(ATTENTION_WIDTH), with_bias=False)
                x = x + graph.reshape(share, [1, ATTENTION_WIDTH])
            embedded.append(graph.silu(x))
            empty.append(graph.is_empty(rows, EMPTY_ENTITY))
        return self.attention.to_onnx(graph, graph.concat(embedded), graph.concat(empty))


class HyperLayer(nn.Module):
    """A dense layer whose weights are computed from the goal."""

    def __init__(self, inputs: int, outputs: int, goal_size: int) -> None:
        super().__init__()
        self.first, self.second = linear(goal_size, outputs), linear(outputs, outputs)
        self.weights = linear(outputs, inputs * outputs)
        bound = 1 / math.sqrt(inputs * outputs)
        nn.init.uniform_(self.weights.weight, -bound, bound)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        code = layer_norm(F.silu(self.second(F.silu(self.first(goal)))))
        return (x[:, None] @ self.weights(code).unflatten(1, (x.shape[1], -1)))[:, 0] + self.bias

    def to_onnx(self, graph: Graph, x: Value, goal: Value) -> Value:
        code = graph.layer_norm(graph.silu(self.second.to_onnx(graph, graph.silu(self.first.to_onnx(graph, goal)))))
        matrix = graph.reshape(self.weights.to_onnx(graph, code), [*x.shape, len(self.bias)])
        product = graph.op("MatMul", graph.reshape(x, [1, *x.shape]), matrix)
        return graph.reshape(product, [len(self.bias)]) + graph.weight(self.bias)


class Memory(nn.Module):
    """An LSTM whose memory is one vector: its hidden state, then its cell state."""

    def __init__(self, inputs: int, memory_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, memory_size // 2, batch_first=True)
        for name, parameter in self.lstm.named_parameters():
            for gate, block in enumerate(parameter.data.chunk(4)):
                if name.startswith("weight"):
                    nn.init.xavier_uniform_(block)
                else:
                    block.fill_(gate == 1)  # The forget gate starts open.

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """x [S * T, inputs] is S sequences end to end; memory [S, size] is what each starts from."""
        hidden, cell = (half.contiguous() for half in memory[None].chunk(2, dim=2))
        output, state = self.lstm(x.unflatten(0, (len(memory), -1)), (hidden, cell))
        return output.flatten(0, 1), torch.cat(state, 2)[0]

    def to_onnx(self, graph: Graph, x: Value, memory: Value) -> tuple[Value, Value]:
        """One step, with memory [1, size]. Laid out as in the official models: Unity's importers are particular."""
        lstm, units = self.lstm, self.lstm.hidden_size
        # torch has the gates in the order input, forget, cell, output; ONNX has input, output, forget, cell.
        gates = np.arange(4 * units).reshape(4, units)[[0, 3, 1, 2]].reshape(1, -1)

        def time_first(value: Value) -> Value:
            return graph.op("Transpose", value, perm=[1, 0, 2])

        state = time_first(memory)
        inputs = [
            time_first(graph.reshape(x, [1, *x.shape])),
            graph.weight(lstm.weight_ih_l0, index=gates),
            graph.weight(lstm.weight_hh_l0, index=gates),
            graph.weight(lstm.bias_ih_l0, lstm.bias_hh_l0, index=gates),
            "",  # No sequence lengths.
            graph.slice(state, 0, units),
            graph.slice(state, units, 2 * units),
        ]
        output, hidden, cell = graph.node("LSTM", inputs, 3, hidden_size=units)
        features = graph.reshape(time_first(graph.op("Squeeze", output, axes=[1], shape=[1, units])), [units])
        return features, time_first(graph.op("Concat", hidden, cell, axis=2, shape=memory.shape))
