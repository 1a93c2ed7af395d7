"""A cheap encoder of entity buffers, for learning from few steps: what there is, and the rows that matter most."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from trainers.networks.graph import Graph, Value
from trainers.networks.layers import EMPTY_ENTITY, EMPTY_ENTITY_SCORE, linear

HEADS = 12
_POOLED, _SELECTED, _EPSILON = 32, 64, 1e-6
# A head's weights are multiplied by the gain, so that Adam's small steps can make it sharp.
_GAIN, _NEARNESS, _LIKING_FOR_A_FLAG = 4.0, 4.0, 16.0
_BLANK = -0.5


class RowSelection(nn.Module):
    """Each head attends to the rows by a quadratic score, and passes on their weighted mean.

    So one head can give the nearest coin, and another the nearest enemy. The agent's own state adds to the linear
    term, which serves where positions are not relative to it, or where a goal names the kind.
    """

    def __init__(self, features: int, own_size: int) -> None:
        super().__init__()
        self.linear, self.square = linear(features, HEADS, std=0.3), linear(features, HEADS)
        nn.init.constant_(self.square.weight, _BLANK)
        self.query = linear(own_size, HEADS * features) if own_size else None
        if self.query:
            nn.init.zeros_(self.query.weight)
        self.out = linear(HEADS * features, _SELECTED)

    @property
    def is_blank(self) -> bool:
        return bool((self.square.weight == _BLANK).all())

    @torch.no_grad()
    def start_from(self, rows: Tensor) -> None:
        """Set each head on the nearest entity of some kind. Rare rewards would take long to teach that.

        A feature with two values is a flag. Of the others, a game usually lists the position first.
        """
        rows = rows[rows.square().sum(2) >= EMPTY_ENTITY]
        if not len(rows):
            return
        is_flag = ((rows == rows.amin(0)) | (rows == rows.amax(0))).all(0)
        heads = torch.arange(HEADS, device=rows.device)[:, None]
        is_measured = ~is_flag & ((~is_flag).cumsum(0) <= torch.tensor([2, 3, rows.shape[1]]).to(heads)[heads % 3])
        self.square.weight.copy_(is_measured * -_NEARNESS / _GAIN)
        # Each head likes the flags of one kind, however rare that is.
        kinds = rows[:, is_flag].unique(dim=0) if is_flag.any() else rows[:1, :0]
        low, high = kinds.amin(0), kinds.amax(0)
        liked = (2 * kinds[heads[:, 0] // 3 % len(kinds)] - low - high) / (high - low + _EPSILON).square()
        self.linear.weight.zero_()[:, is_flag] = liked * _LIKING_FOR_A_FLAG / _GAIN

    def forward(self, rows: Tensor, is_empty: Tensor, own: Tensor | None) -> Tensor:
        scores = ((self.linear(rows) + self.square(rows.square())) * _GAIN + is_empty * EMPTY_ENTITY_SCORE).mT
        if self.query is not None:
            scores = scores + self.query(own).unflatten(1, (HEADS, -1)) @ rows.mT
        return self.out((scores.softmax(2) @ rows).flatten(1))

    def to_onnx(self, graph: Graph, rows: Value, is_empty: Value, own: Value | None) -> Value:
        """Products and the softmax have four axes, as those of ML-Agents' own attention."""
        count, features = rows.shape
        scores = (self.linear.to_onnx(graph, rows) + self.square.to_onnx(graph, rows * rows)) * _GAIN
        scores = graph.transpose(graph.reshape(scores, [1, count, HEADS]), 1, 3, 2)
        scores = scores + graph.reshape(is_empty, [1, 1, count]) * EMPTY_ENTITY_SCORE
        rows = graph.reshape(rows, [1, count, features])
        if self.query and own:
            query = graph.reshape(self.query.to_onnx(graph, own), [1, HEADS, features])
            scores = scores + graph.op("MatMul", query, graph.transpose(rows, 1, 3, 2), shape=scores.shape)
        selected = graph.op("MatMul", graph.op("Softmax", scores, axis=3), rows, shape=[1, HEADS, features])
        return self.out.to_onnx(graph, graph.flatten(selected))


class EntityPooling(nn.Module):
    """For each buffer, a RowSelection, and the 4-norm over the rows of two layers on a row and the agent's own state.

    That norm is close to the largest value, for which no model of ML-Agents has an operator.
    """

    def __init__(self, features: Sequence[int], own_size: int) -> None:
        super().__init__()
        self.size = (_POOLED + _SELECTED) * len(features)
        self.own = linear(own_size, _POOLED, gain=0.5) if own_size else None
        self.embed: Any = nn.ModuleList(linear(size, _POOLED, gain=1.41) for size in features)
        self.second = linear(_POOLED, _POOLED, gain=0.3)
        self.select: Any = nn.ModuleList(RowSelection(size, own_size) for size in features)

    def forward(self, buffers: Sequence[Tensor], own: Tensor | None) -> Tensor:
        shift, parts = 0 if self.own is None else self.own(own)[:, None], []
        for embed, select, rows in zip(self.embed, self.select, buffers, strict=True):
            is_empty = rows.square().sum(2, keepdim=True) < EMPTY_ENTITY
            total = (self.second((embed(rows) + shift).relu()).relu() * ~is_empty).square().square().sum(1)
            parts += [(total + _EPSILON).sqrt().sqrt(), select(rows, is_empty, own)]
        return torch.cat(parts, 1)

    def to_onnx(self, graph: Graph, buffers: Sequence[Value], own: Value | None) -> Value:
        shift = graph.reshape(self.own.to_onnx(graph, own), [1, _POOLED]) if self.own and own else None
        parts = []
        for embed, select, rows in zip(self.embed, self.select, buffers, strict=True):
            x, is_empty = embed.to_onnx(graph, rows), graph.is_empty(rows, EMPTY_ENTITY)
            x = graph.op("Relu", self.second.to_onnx(graph, graph.op("Relu", x + shift if shift else x)))
            x = x * graph.reshape(is_empty * -1 + 1, [*is_empty.shape, 1])
            squares = x * x
            total = graph.op("ReduceSum", squares * squares, axes=[1], keepdims=0, shape=[_POOLED])
            parts += [graph.op("Sqrt", graph.op("Sqrt", total + _EPSILON)), select.to_onnx(graph, rows, is_empty, own)]
        return graph.concat(parts)
