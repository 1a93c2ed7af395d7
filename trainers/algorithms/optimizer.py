"""Adam on one flat vector."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from trainers.errors import PlayCoachError

_ADAM = {"fused": True, "amsgrad": False, "weight_decay": 0.0, "eps": 1e-8, "maximize": False}


def flatten(parameters: Sequence[nn.Parameter]) -> Tensor:
    """One vector, of which the parameters become views."""
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector


def paired_weights(target: nn.Module, source: nn.Module) -> tuple[Tensor, Tensor]:
    """The weights of a target network, and those that it follows, as a vector each. A FlatAdam holds `source`."""
    pairs = [pair for pair in zip(target.parameters(), source.parameters(), strict=True) if pair[1].requires_grad]
    followers, followed = zip(*pairs, strict=True)
    if any(a.data_ptr() + a.nbytes != b.data_ptr() for a, b in pairwise(followed)):
        raise PlayCoachError("A target network's source is not in one optimizer.\nFix: give one all its parameters.")
    vector = flatten(followers)
    return vector, followed[0].detach().as_strided(vector.shape, (1,))


class FlatAdam:
    """Adam on parameters that it makes views of one vector, so that a step is a single fused kernel.

    torch.optim.Adam computes the same, but costs several times as much on small networks, and imports
    torch's compiler at its first use. `weight_decay` is AdamW's, and `max_grad_norm` clips the whole gradient.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
    ) -> None:
        self._betas, self._weight_decay, self._max_grad_norm = betas, weight_decay, max_grad_norm
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.vector = flatten(self.parameters)
        self._state = {
            "mean": torch.zeros_like(self.vector),
            "square": torch.zeros_like(self.vector),
            "steps": self.vector.new_zeros(()),
        }

    def twin(self) -> FlatAdam:
        """A second optimizer of the same parameters, with moments of its own."""
        other = copy.copy(self)
        other._state = {name: torch.zeros_like(tensor) for name, tensor in self._state.items()}
        return other

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts])

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        if self._max_grad_norm is not None:
            gradient = gradient * (self._max_grad_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        if self._weight_decay:
            self.vector.mul_(1 - learning_rate * self._weight_decay)
        mean, square, steps = self._state.values()
        options: dict[str, Any] = _ADAM | {"lr": learning_rate, "beta1": self._betas[0], "beta2": self._betas[1]}
        adam([self.vector], [gradient], [mean], [square], [], [steps], **options)

    @property
    def tensors(self) -> list[Tensor]:
        """All that a step changes."""
        return [self.vector, *self._state.values()]

    def state_dict(self) -> dict[str, Any]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self._state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, tensor in self._state.items():
            tensor.copy_(torch.tensor(state[name]))


@contextlib.contextmanager
def undone_if_not_finite(tensors: Sequence[Tensor], step: int) -> Iterator[None]:
    """An update that ends in NaN is taken back, so that what is then saved is sound."""
    before = [tensor.clone() for tensor in tensors]
    yield
    if not torch.stack([tensor.sum() for tensor in tensors]).isfinite().all():
        for tensor, old in zip(tensors, before, strict=True):
            tensor.copy_(old)
        raise PlayCoachError(
            f"The update at step {step} gave NaN weights, and was undone.\n"
            "Fix: lower learning_rate, set normalize: true, or scale down the rewards."
        )
