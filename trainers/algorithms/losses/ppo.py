"""The advantages and losses of PPO and POCA."""

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.losses.common import masked_mean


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


def clipped_policy_loss(
    log_probs: Tensor, old_log_probs: Tensor, advantage: Tensor, epsilon: float, loss_mask: Tensor | None
) -> Tensor:
    """log_probs, old_log_probs [N, J]; advantage [N, 1].

    Each continuous dimension and each branch has its own ratio, as in mlagents-learn: a joint ratio would
    clip far more often, and tuned values of epsilon would mean something else.
    """
    assert log_probs.shape == old_log_probs.shape and advantage.shape == (len(log_probs), 1)
    log_ratio = log_probs - old_log_probs
    ratio = (log_ratio if loss_mask is None else torch.where(loss_mask[:, None], log_ratio, 0)).exp()
    cost = -advantage
    loss, clipped = ratio * cost, ratio.detach().clamp(1 - epsilon, 1 + epsilon) * cost
    # The same as torch.maximum, with a far cheaper backward pass: the clipped side has no gradient.
    return masked_mean(torch.where(loss < clipped, clipped, loss), loss_mask)


def approx_kl(log_ratio: Tensor, epsilon: float, loss_mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """log_ratio [N, J] is new minus old log-probabilities of the old policy's actions.

    Gives an estimate of the KL divergence of the whole action, and the share of ratios beyond the clipping range.
    """
    log_ratio = log_ratio if loss_mask is None else log_ratio[loss_mask]
    excess = log_ratio.expm1()
    return (excess - log_ratio).sum(1).mean(), (excess.abs() > epsilon).float().mean()


def value_loss(values: Tensor, targets: Tensor, loss_mask: Tensor | None) -> Tensor:
    """values, targets [N, signals]. Not clipped: mlagents-learn's clipping has no effect either."""
    assert values.shape == targets.shape
    if loss_mask is None:
        return torch.nn.functional.mse_loss(values, targets)
    return masked_mean((values - targets).square(), loss_mask)


def clipped_value_loss(
    values: Tensor, old: Tensor, targets: Tensor, epsilon: float, loss_mask: Tensor | None
) -> Tensor:
    """values, old, targets [N, signals]. A value gains nothing by moving more than `epsilon` from the old one."""
    assert values.shape == old.shape == targets.shape
    limited = old + (values - old).clamp(-epsilon, epsilon)
    return masked_mean(torch.maximum((values - targets).square(), (limited - targets).square()), loss_mask)
