"""A network's weights, and Adam's moments of them, carried over to its grown version."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import nn

from envs.mapping import GONE
from trainers.growth.layouts import Axis, Labels, Layout, layouts_in
from trainers.networks.spec import Weights
from trainers.networks.weights import get_weights


class Transfer:
    """Where each weight of a new network comes from in the old one. `misfits` names those that cannot follow."""

    def __init__(self, old: nn.Module, new: nn.Module, old_labels: Labels, new_labels: Labels) -> None:
        self._layouts = layouts_in(new, new_labels)
        self._sources = {layout.key: (name, layout) for name, layout in layouts_in(old, old_labels).items()}
        # With none of the old actions left, there is no play that rare new ones would preserve.
        self._keeps_actions = bool(set(old_labels.actions) & set(new_labels.actions))
        self._actions = set(new_labels.actions)
        self._first = get_weights(new)
        self.misfits: set[str] = set()

    def weights(self, old: Mapping[str, np.ndarray]) -> Weights:
        weights = {name: array.copy() for name, array in self._first.items()}
        for name, layout in self._layouts.items():
            is_new = self._copy(old, name, weights[name], 0)
            if layout.start and is_new.any() and (self._keeps_actions or not self._actions & set(layout.outputs or ())):
                layout.start(layout.view(weights[name]), is_new)
        return weights

    def moments(self, old: Mapping[str, np.ndarray], of_new_weights: float) -> Weights:
        moments = {name: np.full_like(array, of_new_weights) for name, array in self._first.items()}
        for name, array in moments.items():
            self._copy(old, name, array, of_new_weights)
        return moments

    def _copy(self, old: Mapping[str, np.ndarray], name: str, array: np.ndarray, new_inputs: float) -> np.ndarray:
        """Write what carries over into `array`. Gives which of its outputs are new."""
        layout = self._layouts[name]
        target = np.atleast_1d(layout.view(array))
        is_new = np.ones(len(target), bool)
        old_name, old_layout = self._sources.get(layout.key, ("", Layout()))
        if old_name not in old:
            return is_new
        source = np.atleast_1d(old_layout.view(old[old_name]))
        axes = [(layout.outputs, old_layout.outputs), (layout.inputs, old_layout.inputs)]
        axes = (axes + [(None, None)] * target.ndim)[: target.ndim]
        sizes = zip(axes, target.shape, source.shape, strict=False)
        if source.ndim != target.ndim or any(now != was for (labels, _), now, was in sizes if labels is None):
            self.misfits.add(name)
            return is_new
        places = [_places(*pair, size) for pair, size in zip(axes, target.shape, strict=True)]
        kept = [np.flatnonzero(each != GONE) for each in places]
        is_new[kept[0]] = False
        target[kept[0]] = new_inputs
        target[np.ix_(*kept)] = source[np.ix_(*(each[each != GONE] for each in places))]
        return is_new


def _places(new: Axis | None, old: Axis | None, size: int) -> np.ndarray:
    """The old index of each new one."""
    if new is None or old is None:
        return np.arange(size)
    index = {label: place for place, label in enumerate(old)}
    return np.array([index.get(label, GONE) for label in new], int)
