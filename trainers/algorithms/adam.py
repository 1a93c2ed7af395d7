"""Adam on one flat vector."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class FlatAdam:
    """Makes the parameters views of one vector, so that a step is a single fused kernel.

    torch.optim.Adam computes the same, but costs several times as much on small networks, and imports
    torch's compiler at its first use.
    """

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._parameters = list(parameters)
        self.vector = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.vector, self._parameters)
        self._state = {
            "mean": torch.zeros_like(self.vector),
            "square": torch.zeros_like(self.vector),
            "steps": self.vector.new_zeros(()),
        }

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        mean, square, steps = self._state.values()
        adam(
            [self.vector],
            [gradient],
            [mean],
            [square],
            [],
            [steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self._state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(state[name]))
