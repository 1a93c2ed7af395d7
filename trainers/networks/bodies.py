"""The part of a network that turns sensors into features."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.networks.custom_body import body_to_onnx, make_body, run_body
from trainers.networks.graph import Graph, Value
from trainers.networks.history import History
from trainers.networks.layers import EntityEncoder, HyperLayer, Memory, image_encoder, linear
from trainers.networks.pooling import EntityPooling
from trainers.networks.recurrent import prepare_for_cudnn
from trainers.networks.spec import NetworkSpec

_STEPS_AT_ONCE = 4  # torch builds an LSTM kernel for each length, so there should be few.


class Perception(NamedTuple):
    """What a body's encoders make of the sensors."""

    parts: list[Tensor]
    goal: Tensor | None
    recalled: Tensor | None = None  # By the History, if it is in use.


def detached(perception: Perception) -> Perception:
    parts, goal, recalled = perception
    return Perception([part.detach() for part in parts], None if goal is None else goal.detach(), recalled)


class Body(nn.Module):
    """Sensors to features: an encoder for each, dense layers, then the optional LSTM.

    `extra_inputs` numbers, such as an action, join the encodings before the dense layers.
    """

    def __init__(self, spec: NetworkSpec, extra_inputs: int = 0) -> None:
        super().__init__()
        self.spec, width = spec, spec.hidden_units
        self.images: Any = nn.ModuleDict()
        self.entities: EntityEncoder | EntityPooling | None = None
        self.custom = self.hyper = None
        if spec.body:
            self.custom, size = make_body(spec)
            layers = 1 if extra_inputs else 0
        else:
            self._flat, self._buffers_at = spec.of_rank(1, 3), spec.of_rank(2)
            for i in spec.of_rank(3):
                self.images[str(i)] = image_encoder(spec.sensors[i], spec.vis_encode_type, width)
            sizes = {i: width if str(i) in self.images else spec.sensors[i][0] for i in self._flat}
            size, layers = sum(sizes.values()), spec.num_layers
            if features := [spec.sensors[i][1] for i in self._buffers_at]:
                self.entities = (EntityPooling if spec.entity_encode_type == "pooling" else EntityEncoder)(
                    features, size
                )
                size += self.entities.size
        self.perceived_size = size
        inputs = [width if layer else size + extra_inputs for layer in range(layers)]
        if spec.goals:  # It takes the place of the last dense layer.
            self.hyper = HyperLayer(inputs.pop(), width, sum(sizes[i] for i in spec.goals))
        self.dense: Any = nn.ModuleList(linear(count, width) for count in inputs)
        self.encoded_size = width if layers else size
        self.memory = Memory(self.encoded_size, spec.memory_size) if spec.memory_size else None
        self.size = spec.memory_size // 2 if self.memory else self.encoded_size
        self.history = History(spec.vector_size, spec.history, width) if spec.history else None
        prepare_for_cudnn(self)

    def encoder_parameters(self) -> list[nn.Parameter]:
        """Those that `perceive` uses."""
        return [p for encoder in (self.images, self.entities, self.custom) if encoder for p in encoder.parameters()]

    def start_blank_encoders(self, draw_sensors: Callable[[], Sequence[Tensor]]) -> None:
        """Those that take their first weights from a sample of the game."""
        if isinstance(self.entities, EntityPooling):
            for index, selection in zip(self._buffers_at, self.entities.select, strict=True):
                if selection.is_blank:
                    selection.start_from(draw_sensors()[index])

    def perceive(self, sensors: Sequence[Tensor]) -> Perception:
        if self.custom is not None:
            return Perception([run_body(self.custom, sensors)], None)
        encoded = {i: sensors[i] if sensors[i].ndim == 2 else self.images[str(i)](sensors[i]) for i in self._flat}
        parts = list(encoded.values())
        if self.entities is not None:
            parts.append(self.entities([sensors[i] for i in self._buffers_at], torch.cat(parts, 1) if parts else None))
        return Perception(parts, torch.cat([encoded[i] for i in self.spec.goals], 1) if self.spec.goals else None)

    def combine(self, perception: Perception, extra: Tensor | None = None) -> Tensor:
        """The dense layers."""
        parts, goal, recalled = perception
        parts = parts if extra is None else [*parts, extra]
        x = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        for layer in self.dense:
            x = layer(x) if self.history is None or recalled is None else layer(x) + self.history.project(recalled)
            x, recalled = F.silu(x), None
        return x if self.hyper is None else F.silu(self.hyper(x, goal))

    def encode(self, sensors: Sequence[Tensor], extra: Tensor | None = None) -> Tensor:
        """Everything before the LSTM."""
        return self.combine(self.perceive(sensors), extra)

    def remember(self, encoded: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """With an LSTM, the rows are `len(memory)` sequences of equal length, end to end."""
        return (encoded, None) if self.memory is None else self.memory(encoded, memory)

    def forward(self, sensors: Sequence[Tensor], memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if self.history is None or memory is None:
            return self.remember(self.encode(sensors), memory)
        recalled, memory = self.history(torch.cat([sensors[i] for i in self.spec.of_rank(1)], 1), memory)
        return self.combine(self.perceive(sensors)._replace(recalled=recalled)), memory

    def features(self, sensors: Sequence[Tensor], memory: Tensor | None, is_real: Tensor | None) -> Tensor:
        """Those of `forward` on the rows that are real. The others pad the ends of sequences, and get any value.

        Short episodes leave most rows to padding, so a CPU passes over it. A GPU would have to wait to learn its size.
        """
        if memory is None or is_real is None or not is_real.is_cpu or is_real.all():
            return self.remember(self.encode(sensors), memory)[0]
        real = is_real.view(len(memory), -1)
        longest = math.ceil(int(real.sum(1).max()) / _STEPS_AT_ONCE) * _STEPS_AT_ONCE
        kept = real[:, :longest]
        encoded = self.encode([sensor[is_real] for sensor in sensors])
        inputs = encoded.new_zeros(kept.numel(), self.encoded_size).index_put((kept.flatten(),), encoded)
        outputs = self.remember(inputs, memory)[0].unflatten(0, kept.shape)
        return F.pad(outputs, (0, 0, 0, real.shape[1] - kept.shape[1])).flatten(0, 1)

    def to_onnx(self, graph: Graph, sensors: Sequence[Value], memory: Value | None) -> tuple[Value, Value | None]:
        if self.custom is not None:
            x = body_to_onnx(self.custom, graph, sensors, self.encoded_size)
        else:
            encoded = {i: sensors[i] for i in self._flat}
            encoded |= {int(i): encoder.to_onnx(graph, sensors[int(i)]) for i, encoder in self.images.items()}
            parts = list(encoded.values())
            if self.entities is not None:
                own = graph.concat(parts) if parts else None
                parts.append(self.entities.to_onnx(graph, [sensors[i] for i in self._buffers_at], own))
            x = graph.concat(parts)
        for layer in self.dense:
            x = layer.to_onnx(graph, x)
            if self.history and memory and layer is self.dense[0]:
                vectors = graph.concat([sensors[i] for i in self.spec.of_rank(1)])
                recalled, memory = self.history.to_onnx(graph, vectors, memory)
                x = x + self.history.project.to_onnx(graph, recalled)
            x = graph.silu(x)
        if self.hyper is not None:
            x = graph.silu(self.hyper.to_onnx(graph, x, graph.concat([encoded[i] for i in self.spec.goals])))
        return self.memory.to_onnx(graph, x, memory) if self.memory and memory else (x, memory)
