"""The built-in action connectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from envs.nested import leaves, map_leaves, with_leaves
from envs.spaces import is_continuous, join_by_space, leaf_spaces, split_by_space
from trainers.connectors.base import ActionConnector, ActionConnectorDataType, ConnectorContext
from trainers.connectors.registry import register_connector

SIGMAS = 3.0
_LEAST_SQUARE = 1e-6  # The tanh of a large sample rounds to 1.


@register_connector
class ConvertToNumpyConnector(ActionConnector):
    """Tensors in actions and states become arrays."""

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        converted = map_leaves(lambda v: v.detach().cpu().numpy() if hasattr(v, "detach") else v, (actions, states))
        return ac_data._replace(output=(*converted, fetches))

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return tensors


@register_connector
class ImmutableActionsConnector(ActionConnector):
    """Gives read-only views of the arrays in actions and states."""

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        return ac_data._replace(output=(*map_leaves(_read_only, (actions, states)), fetches))

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return tensors


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


@register_connector
class UnbatchActionsConnector(ActionConnector):
    """A structure of batches becomes a list of structures."""

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        each = [with_leaves(actions, list(row)) for row in zip(*leaves(actions), strict=True)]
        return ac_data._replace(output=(each, states, fetches))


def bounds_of(box: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(low, high, where both are real bounds). Environments often write the largest float for "no bound"."""
    low, high = box.low.astype(np.float64), box.high.astype(np.float64)
    return low, high, (low > -1e30) & (high < 1e30)


class _BoxConnector(ActionConnector):
    """Applies `clip(a, low, high) * scale + shift` to each Box of the action space, and leaves the rest."""

    def __init__(self, ctx: ConnectorContext) -> None:
        super().__init__(ctx)
        self._space = ctx.require("action_space", self)
        self._terms = {
            index: [np.full(leaf.shape, term, np.float32) for term in self.terms(*bounds_of(leaf))]
            for index, leaf in enumerate(leaf_spaces(self._space))
            if is_continuous(leaf)
        }

    def terms(self, low: np.ndarray, high: np.ndarray, bounded: np.ndarray) -> tuple[Any, Any, Any, Any]:
        """(low, high, scale, shift) for a Box with these bounds."""
        raise NotImplementedError

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        parts = split_by_space(self._space, actions)
        for index, (low, high, scale, shift) in self._terms.items():
            parts[index] = np.minimum(np.maximum(parts[index], low), high) * scale + shift
        output = (join_by_space(self._space, parts), states, fetches)
        return ActionConnectorDataType(ac_data.env_id, ac_data.agent_id, output)

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        boxes = [[term.ravel() for term in terms] for terms in self._terms.values()]
        if not boxes:
            return tensors
        low, high, scale, shift = map(np.concatenate, zip(*boxes, strict=True))
        scaled = graph.clip(tensors, low, high)
        scaled = scaled if (scale == 1).all() else scaled * scale
        return scaled + shift if shift.any() else scaled


@register_connector
class SquashActionsConnector(_BoxConnector):
    """clip(a, -3, 3) / 3, which is how ML-Agents brings a Gaussian sample into [-1, 1]. Unbounded actions pass."""

    def terms(self, low: np.ndarray, high: np.ndarray, bounded: np.ndarray) -> tuple[Any, Any, Any, Any]:
        limit = np.where(bounded, SIGMAS, np.inf)
        return -limit, limit, np.where(bounded, 1 / SIGMAS, 1), 0


@register_connector
class TanhActionsConnector(ActionConnector):
    """How SAC brings a Gaussian sample into [-1, 1]."""

    def __init__(self, ctx: ConnectorContext) -> None:
        super().__init__(ctx)
        self._space = ctx.require("action_space", self)
        self._continuous = [is_continuous(leaf) for leaf in leaf_spaces(self._space)]

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        parts = zip(split_by_space(self._space, actions), self._continuous, strict=True)
        squashed = join_by_space(self._space, [np.tanh(part) if continuous else part for part, continuous in parts])
        return ActionConnectorDataType(ac_data.env_id, ac_data.agent_id, (squashed, states, fetches))

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        return graph.op("Tanh", tensors)


@register_connector
class NormalizeActionsConnector(_BoxConnector):
    """Maps [-1, 1] onto the action space's bounds, clipping what lies outside. Unbounded actions pass."""

    def terms(self, low: np.ndarray, high: np.ndarray, bounded: np.ndarray) -> tuple[Any, Any, Any, Any]:
        limit = np.where(bounded, 1, np.inf)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        return -limit, limit, (high - low) / 2, (high + low) / 2


@register_connector
class UnboundedActionsConnector(ActionConnector):
    """Lets an action with an infinite bound reach its whole range. Other actions pass.

    After a `tanh`, a becomes a / sqrt(1 - a²), the sinh of the sample, which reaches ±1000. Then the allowed value
    that is nearest to 0 is added, so that a new policy's actions are not all clipped to the bound.
    """

    def __init__(self, ctx: ConnectorContext, tanh: bool = False) -> None:
        super().__init__(ctx)
        self.tanh, self._space = tanh, ctx.require("action_space", self)
        boxes = [bounds_of(leaf) for leaf in leaf_spaces(self._space) if is_continuous(leaf)]
        low, high, bounded = (np.hstack([box[part].ravel() for box in boxes] or [np.zeros(0)]) for part in range(3))
        self._stretched = np.float32(tanh) * np.logical_not(bounded)
        self._origin = np.where(bounded, 0, np.clip(0, low, high)).astype(np.float32)

    @property
    def is_needed(self) -> bool:
        return bool(self._stretched.any() or self._origin.any())

    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        parts, start = split_by_space(self._space, actions), 0
        for index, leaf in enumerate(leaf_spaces(self._space)):
            if is_continuous(leaf):
                own = slice(start, start := start + leaf.low.size)
                stretched, origin = (terms[own].reshape(leaf.shape) for terms in (self._stretched, self._origin))
                divisor = np.sqrt(np.maximum(1 - stretched * parts[index] * parts[index], _LEAST_SQUARE))
                parts[index] = parts[index] / divisor + origin
        return ac_data._replace(output=(join_by_space(self._space, parts), states, fetches))

    def undo(self, continuous: np.ndarray) -> np.ndarray:
        """The values [N, continuous] that this connector turns into these."""
        offset = continuous - self._origin
        return offset / np.sqrt(1 + self._stretched * offset * offset)

    def to_onnx(self, graph: Any, tensors: Any) -> Any:
        if not self.is_needed:
            return tensors
        ones = np.ones_like(self._origin)
        square = graph.clip(tensors * -self._stretched * tensors + ones, ones * _LEAST_SQUARE, ones)
        return tensors / graph.op("Sqrt", square) + self._origin


@register_connector
class ClipActionsConnector(_BoxConnector):
    """Clips to the action space's bounds."""

    def terms(self, low: np.ndarray, high: np.ndarray, bounded: np.ndarray) -> tuple[Any, Any, Any, Any]:
        return low, high, 1, 0
