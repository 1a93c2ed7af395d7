"""A memory that is not learned: the last few observations, and a fading average of all before.

As it depends on the observations alone, a trainer can keep it with each step and replay single steps.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from trainers.networks.graph import Graph, Value
from trainers.networks.layers import linear

DECAY = 0.97  # Of the average, at each decision.
_CLIP = 5.0


class History(nn.Module):
    """The memory has a slot for each past observation, newest first, and then one for the average.

    A slot ends with how full it is, so that a blank memory recalls nothing. What is recalled of a slot is its
    difference from now, which shows a speed at once, times `gain`. While that is zero, the memory is not in use.
    """

    def __init__(self, size: int, frames: int, outputs: int) -> None:
        super().__init__()
        self._size, self._slots = size, frames + 1
        self.gain = nn.Parameter(torch.zeros(self._slots * size), requires_grad=False)
        self.project = linear(self._slots * size, outputs, gain=0)

    def scaled(self, differences: Tensor) -> Tensor:
        return (differences * self.gain).clamp(-_CLIP, _CLIP)

    def forward(self, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """(what is recalled [N, slots * size], the next memory) of x [N, size]."""
        slots = memory.unflatten(1, (self._slots, -1))
        differences = slots[:, :, :-1] - x[:, None] * slots[:, :, -1:]
        now = nn.functional.pad(x, (0, 1), value=1)[:, None]
        after = torch.cat([now, slots[:, :-2], slots[:, -1:] * DECAY + now * (1 - DECAY)], 1)
        return self.scaled(differences.flatten(1)), after.flatten(1)

    def to_onnx(self, graph: Graph, x: Value, memory: Value) -> tuple[Value, Value]:
        size, flat = self._size, graph.flatten(memory)
        slots = [graph.slice(flat, slot * (size + 1), (slot + 1) * (size + 1)) for slot in range(self._slots)]
        differences = [graph.slice(slot, 0, size) - x * graph.slice(slot, size, size + 1) for slot in slots]
        now = graph.concat([x, graph.slice(x, 0, 1) * 0 + 1])
        after = graph.concat([now, *slots[:-2], slots[-1] * DECAY + now * (1 - DECAY)])
        recalled = graph.clip(graph.concat(differences) * graph.weight(self.gain), -_CLIP, _CLIP)
        return recalled, graph.reshape(after, memory.shape)
