"""A running average of a network's weights (Polyak and Juditsky, 1992), which plays better than the last of them."""

from __future__ import annotations

import torch
from torch import Tensor, nn

_LONGEST_WINDOW, _SHARE_OF_THE_STEPS = 1500, 0.1


class WeightAverage:
    """It covers about the last tenth of the gradient steps that it has been told of, so it never lags far behind."""

    def __init__(self, network: nn.Module) -> None:
        self._weights = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._averages: list[Tensor] = []
        self._steps = 0

    @torch.no_grad()
    def add(self, steps: int) -> None:
        """The weights have had this many more gradient steps."""
        self._averages = self._averages or [weight.clone() for weight in self._weights]
        self._steps += steps
        share = min(steps / min(_SHARE_OF_THE_STEPS * self._steps, _LONGEST_WINDOW), 1)
        for average, weight in zip(self._averages, self._weights, strict=True):
            average.lerp_(weight, share)

    @torch.no_grad()
    def apply(self) -> bool:
        """Put the average in place of the weights, and start anew. Gives whether there was one."""
        averages, self._averages, self._steps = self._averages, [], 0
        for average, weight in zip(averages, self._weights, strict=False):
            weight.copy_(average)
        return bool(averages)
