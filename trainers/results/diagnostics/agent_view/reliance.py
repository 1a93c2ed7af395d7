"""Which inputs a policy relies on: their permutation importance for its actions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainers.networks.spec import Network, mask_logits

_MOST_NUMBERS = 2**23  # That the network is fed to tell the elements of one vector apart.
_ROWS_AT_ONCE = 1024
_PPO_ACTION_LIMIT = 3


class Reliance(NamedTuple):
    """An input's share of the total, and for a vector the parts of that share by element."""

    share: float
    elements: list[float]


def measure_reliance(network: Network, inputs: Sequence[np.ndarray], forbidden: np.ndarray | None) -> list[Reliance]:
    """One for each of `inputs`: the sensors as the network takes them, and last the memory, if it has one.

    The rows are steps in random order, so an input is swapped for another step's by rolling it.
    """
    probe = _Probe(network, inputs, forbidden)
    moved = [probe.moved_by(index, np.roll(own, 1, axis=0)[None])[0] for index, own in enumerate(inputs)]
    shares = _shares(np.array(moved))
    numbers = sum(own.size for own in inputs)
    found = []
    for index, share in enumerate(shares.tolist()):
        own, elements = inputs[index], []
        if index in network.spec.of_rank(1) and own.shape[1] * numbers <= _MOST_NUMBERS:
            elements = (share * _shares(probe.moved_by_each_element(index))).tolist()
        found.append(Reliance(share, elements))
    return found


class _Probe:
    """A network's actions on some steps, to compare with those on changed copies of the steps."""

    def __init__(self, network: Network, inputs: Sequence[np.ndarray], forbidden: np.ndarray | None) -> None:
        self._network, self._inputs, self._forbidden = network, inputs, forbidden
        self._rows = len(inputs[0])
        self._actions = self._act(list(inputs))

    def moved_by(self, index: int, variants: np.ndarray) -> np.ndarray:
        """[variants]: the mean change of the actions when variants [variants, rows, ...] replace one input."""
        inputs = [
            np.concatenate(variants if i == index else [own] * len(variants)) for i, own in enumerate(self._inputs)
        ]
        return np.abs(self._act(inputs) - self._actions).sum(axis=2).mean(axis=1)

    def moved_by_each_element(self, index: int) -> np.ndarray:
        vector = self._inputs[index]
        is_swapped = np.eye(vector.shape[1], dtype=bool)[:, None]
        count, others = max(_ROWS_AT_ONCE // self._rows, 1), np.roll(vector, 1, axis=0)
        parts = [is_swapped[start : start + count] for start in range(0, len(is_swapped), count)]
        return np.concatenate([self.moved_by(index, np.where(part, others, vector)) for part in parts])

    def _act(self, inputs: list[np.ndarray]) -> np.ndarray:
        """[variants, rows, any]: the mean continuous actions in -1..1, and the probability of each choice."""
        spec = self._network.spec
        heads = self._network.infer(inputs[: len(spec.sensors)], inputs[-1] if spec.memory_size else None)
        parts = []
        if spec.continuous:
            mean = heads.mean.reshape(-1, self._rows, spec.continuous)
            parts.append(np.tanh(mean) if spec.tanh else np.clip(mean / _PPO_ACTION_LIMIT, -1, 1))
        if spec.branches:
            logits = mask_logits(heads.logits.reshape(-1, self._rows, sum(spec.branches)), self._forbidden)
            for branch in spec.branch_slices:
                odds = np.exp(logits[..., branch] - logits[..., branch].max(axis=2, keepdims=True))
                parts.append(odds / odds.sum(axis=2, keepdims=True))
        return np.concatenate(parts, axis=2)


def _shares(moved: np.ndarray) -> np.ndarray:
    moved = np.where(moved > 1e-6, moved, 0)  # Less is the rounding of another batch size.
    return moved / (moved.sum() or 1)
