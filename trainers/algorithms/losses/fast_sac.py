"""The losses of fast_sac. A critic's outputs are a value, then what each choice of each branch adds to it."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from trainers.networks.distributions import SoftPolicy, branch_log_probs
from trainers.networks.spec import NetworkSpec
from trainers.settings.hyperparameters import caution_for

_CROSS_ENTROPY_WEIGHT, _EXPLORING_CROSS_ENTROPY_WEIGHT = 0.0005, 0.3
_TEACHERS_DEVIATION = 0.4
# Two critics' gradients differ by 0 if they are equal, and by 1 if they are unrelated.
_DISAGREEMENT_RANGE, _ACTION_PENALTY, _ACTION_PENALTY_STEPS = (0.75, 0.95), 8.0, 30_000


def q_of(outputs: Tensor, choices: Tensor | None) -> Tensor:
    """Q [critics, N] of outputs [critics, N, 1 + sum of branches]. choices [N, sum of branches] are probabilities."""
    return outputs[:, :, 0] if choices is None else outputs[:, :, 0] + (outputs[:, :, 1:] * choices).sum(2)


def td_target(
    rewards: Tensor, discounts: Tensor, next_outputs: Tensor, next_policy: SoftPolicy, exploring: float = 0
) -> Tensor:
    """[N]. `next_outputs` are for the policy's continuous sample. Entropy does not count.

    The lower critic counts. That slows the spread of a rare reward, so an agent that is `exploring` moves to the mean,
    unless it has continuous actions, which seek out a critic's errors.
    """
    q = q_of(next_outputs, next_policy.probabilities)
    hope = min(exploring, 1) if next_policy.continuous is None else 0
    return torch.addcmul(rewards, discounts, q.amin(0).lerp(q.mean(0), hope))


def critic_loss(q: Tensor, targets: Tensor) -> Tensor:
    """Half the mean squared error of each critic, summed. q is [critics, N], and targets [N]."""
    return torch.nn.functional.mse_loss(q, targets.expand_as(q), reduction="sum") / (2 * len(targets))


def continuous_loss(actions: Tensor, slopes: Tensor, gradient_steps: int) -> Tensor:
    """Has the gradient of -Q + penalty * action² / 2. slopes [critics, N, actions] are those of Q at `actions`."""
    pull = action_penalty(slopes, gradient_steps) * actions.detach() - slopes.mean(0)
    return (pull * actions).sum() / len(actions)


def action_penalty(slopes: Tensor, gradient_steps: int) -> Tensor:
    """How hard to pull continuous actions towards 0.

    Among many observations, a young critic's gradient is mostly noise, and following it drives the actions to their
    ends. Such noise shows as disagreement, so the pull is as strong as that, and absent where the critics agree.
    """
    first, second = slopes / 2
    gap, total = (first - second).square().mean().sqrt(), (first + second).square().mean().sqrt()
    low, high = _DISAGREEMENT_RANGE
    excess = (gap / (total + 1e-12)).clamp(low, high) - low
    strength = _ACTION_PENALTY * caution_for(slopes.shape[-1]) * math.exp(-gradient_steps / _ACTION_PENALTY_STEPS)
    return strength * excess * gap


def discrete_loss(
    policy: SoftPolicy, advantages: Tensor, alpha: Tensor, spec: NetworkSpec, forbidden: Tensor | None, exploring: float
) -> Tensor:
    """Minus the expected advantage [N, sum of branches], and `alpha` times the entropy.

    That has no gradient once the policy is sure, so a little of the cross-entropy to softmax(Q / alpha) is added. An
    agent that is `exploring` gets much more: if it lags behind its critics, it walks in circles once it is exported.
    """
    assert policy.probabilities is not None and policy.log_probs is not None
    best = torch.cat(branch_log_probs(advantages / alpha, spec, forbidden), 1).exp()
    weight = _CROSS_ENTROPY_WEIGHT + _EXPLORING_CROSS_ENTROPY_WEIGHT * exploring**2
    costs = policy.log_probs * (alpha * policy.probabilities - weight * best)
    return (costs - policy.probabilities * advantages).sum() / len(advantages)


def following_loss(actions: Tensor, advised: Tensor) -> Tensor:
    """Minus the log-probability, less a constant, of actions [N, continuous] under a Gaussian around `advised`."""
    return (actions - advised).square().sum() / (2 * _TEACHERS_DEVIATION**2 * len(actions))
