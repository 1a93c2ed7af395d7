"""The losses of soft actor-critic with a state-value network, for continuous, discrete and hybrid actions."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from trainers.networks.distributions import SoftPolicy
from trainers.networks.spec import NetworkSpec

_DISCRETE_TARGET_SHARE = 0.2


def target_entropies(spec: NetworkSpec) -> list[float]:
    return [-spec.continuous, *(_DISCRETE_TARGET_SHARE * math.log(size) for size in spec.branches)]


def taken_q(q: Tensor, choices: Tensor, spec: NetworkSpec) -> Tensor:
    """[N, signals] of q [N, signals, outputs]: the mean over branches of the entries chosen in [N, branches]."""
    if not spec.branches:
        return q[:, :, 0]
    entries = choices.long() + choices.new_tensor([branch.start for branch in spec.branch_slices], dtype=torch.long)
    return q.gather(2, entries[:, None].expand(-1, q.shape[1], -1)).mean(2)


def expected_q(q: Tensor, policy: SoftPolicy) -> Tensor:
    """[N, signals] of q [N, signals, outputs]: the expectation under the policy, summed over branches."""
    return q[:, :, 0] if policy.probabilities is None else (q * policy.probabilities[:, None]).sum(2)


def value_target(q1: Tensor, q2: Tensor, policy: SoftPolicy, alpha: Tensor) -> Tensor:
    """[N, signals]. q1, q2 are those of the policy's sample; alpha is [1 + branches]. Branches are averaged."""
    branches, bonus = max(len(alpha) - 1, 1), policy.entropies * alpha
    worth = torch.minimum(expected_q(q1, policy), expected_q(q2, policy))
    return (worth + bonus[:, 1:].sum(1, keepdim=True)) / branches + bonus[:, :1]


def policy_loss(q1: Tensor, policy: SoftPolicy, alpha: Tensor) -> Tensor:
    """[N]. As in mlagents-learn, only the first Q counts, and it counts once for each kind of action."""
    kinds = (policy.continuous is not None) + (policy.probabilities is not None)
    return -(policy.entropies @ alpha).add(expected_q(q1, policy).mean(1), alpha=kinds)


def entropy_loss(log_alpha: Tensor, entropies: Tensor, targets: Tensor) -> Tensor:
    """[N]. Its gradient lowers a coefficient whose entropy is above its target. Branches are averaged."""
    terms = log_alpha * (entropies.detach() - targets)
    return terms[:, 0] + terms[:, 1:].mean(1) if len(targets) > 1 else terms[:, 0]
