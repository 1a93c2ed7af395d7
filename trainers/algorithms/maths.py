"""Schedules, advantages and losses, as pure functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

FINAL_LEARNING_RATE = 1e-10


def scheduled(schedule: str | None, start: float, end: float, step: int, max_steps: int) -> float:
    return end + (start - end) * (1 - min(step, max_steps) / max_steps) if schedule == "linear" else start


def gae(
    reward: np.ndarray, value: np.ndarray, last_value: np.ndarray, lengths: np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """Advantages [N] of B trajectories that lie end to end.

    reward, value [N]; lengths [B], each at least 1; last_value [B] is what follows each trajectory:
    the value of its final observation, or 0 if it terminated.
    """
    assert reward.shape == value.shape == (lengths.sum(),) and last_value.shape == lengths.shape
    ends = lengths.cumsum() - 1
    next_value = np.roll(value, -1).astype(np.float64)
    next_value[ends] = last_value
    advantage = reward + gamma * next_value - value
    for back in range(1, lengths.max()):
        rows = ends[lengths > back] - back
        advantage[rows] += gamma * lam * advantage[rows + 1]
    return advantage.astype(np.float32)


def masked_mean(values: Tensor, real: Tensor | None) -> Tensor:
    """The mean of values [N, ...] over the rows where real [N] is true. One row stands for all."""
    if real is None or len(values) == 1:
        return values.mean()
    rows = values.flatten(1).mean(1) if values.ndim > 1 else values
    return torch.where(real, rows, 0).sum() / real.sum()


def clipped_policy_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantage: Tensor, epsilon: float, real: Tensor | None
) -> Tensor:
    """log_probs, old_log_probs [N, J]; advantage [N, 1].

    Each continuous dimension and each branch has its own ratio, as in mlagents-learn: a joint ratio would
    clip far more often, and tuned values of epsilon would mean something else.
    """
    assert log_probs.shape == old_log_probs.shape and advantage.shape == (len(log_probs), 1)
    change = log_probs - old_log_probs
    ratio = (change if real is None else torch.where(real[:, None], change, 0)).exp()
    cost = -advantage
    loss, clipped = ratio * cost, ratio.detach().clamp(1 - epsilon, 1 + epsilon) * cost
    # The same as torch.maximum, with a far cheaper backward pass: the clipped side has no gradient.
    return masked_mean(torch.where(loss < clipped, clipped, loss), real)


def policy_drift(change: Tensor, epsilon: float, real: Tensor | None) -> tuple[Tensor, Tensor]:
    """change [N, J] is new minus old log-probabilities of the old policy's actions.

    Gives an estimate of the KL divergence of the whole action, and the share of ratios beyond the clipping range.
    """
    change = change if real is None else change[real]
    gain = change.expm1()
    return (gain - change).sum(1).mean(), (gain.abs() > epsilon).float().mean()


def value_loss(values: Tensor, targets: Tensor, real: Tensor | None) -> Tensor:
    """values, targets [N, signals]. Not clipped: mlagents-learn's clipping has no effect either."""
    assert values.shape == targets.shape
    if real is None:
        return torch.nn.functional.mse_loss(values, targets)
    return masked_mean((values - targets).square(), real)


def clipped_value_loss(values: Tensor, old: Tensor, targets: Tensor, epsilon: float, real: Tensor | None) -> Tensor:
    """values, old, targets [N, signals]. A value gains nothing by moving more than `epsilon` from the old one."""
    assert values.shape == old.shape == targets.shape
    held = old + (values - old).clamp(-epsilon, epsilon)
    return masked_mean(torch.maximum((values - targets).square(), (held - targets).square()), real)


def action_features(actions: Tensor, continuous: int, branches: Sequence[int]) -> Tensor:
    """actions [..., continuous + branches] as the continuous values, then a one-hot code for each branch."""
    choices = actions[..., continuous:].long()
    codes = [torch.nn.functional.one_hot(choices[..., i], size).to(actions.dtype) for i, size in enumerate(branches)]
    return torch.cat([actions[..., :continuous], *codes], -1)


def mean_of_each(terms: Sequence[Mapping[str, Tensor]]) -> dict[str, float]:
    """The mean by name, over minibatches, fetched from the device at once."""
    if not terms or not terms[0]:
        return {}
    table = torch.stack([torch.stack(list(each.values())) for each in terms]).detach()
    return dict(zip(terms[0], table.mean(0).tolist(), strict=True))
