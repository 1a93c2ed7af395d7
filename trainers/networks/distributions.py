"""Log-probabilities and entropy with gradients: the torch counterpart of sampling.py."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.networks.sampling import LOG_SQRT_2PI
from trainers.networks.spec import Heads, NetworkSpec, mask_logits


def branch_log_probs(logits: Tensor, spec: NetworkSpec, forbidden: Tensor | None) -> list[Tensor]:
    """[N, choices] for each branch, of logits and forbidden [N, sum of branches]."""
    return [branch.log_softmax(1) for branch in mask_logits(logits, forbidden).split(spec.branches, 1)]


def evaluate_actions(
    heads: Heads, spec: NetworkSpec, actions: Tensor, forbidden: Tensor | None
) -> tuple[Tensor, Tensor]:
    """(log-probabilities [N, continuous + branches], entropy [N] or [1]) of actions [N, continuous + branches].

    Entropy is the mean over continuous dimensions plus the sum over branches.
    """
    log_probs, entropies = [], []
    if spec.continuous:
        noise = (actions[:, : spec.continuous] - heads.mean) / heads.log_std.exp()
        log_probs.append(torch.addcmul(-LOG_SQRT_2PI - heads.log_std, noise, noise, value=-0.5))
        entropies.append(heads.log_std.mean(1) + (0.5 + LOG_SQRT_2PI))
    if spec.branches:
        choices = actions[:, spec.continuous :].long()
        for column, log_p in enumerate(branch_log_probs(heads.logits, spec, forbidden)):
            log_probs.append(log_p.gather(1, choices[:, column, None]))
            entropies.append(-(log_p.exp() * log_p).sum(1))
    return log_probs[0] if len(log_probs) == 1 else torch.cat(log_probs, 1), sum(entropies[1:], entropies[0])


class SoftPolicy(NamedTuple):
    """What the policy would do now. Entropies have a column for the continuous actions, then one per branch."""

    continuous: Tensor | None  # [N, continuous], a sample after the tanh
    probabilities: Tensor | None  # [N, sum of branches]
    log_probs: Tensor | None  # Their logarithms.
    entropies: Tensor  # [N, 1 + branches]; the first is -log π of that sample


def soft_policy(heads: Heads, spec: NetworkSpec, noise: Tensor, forbidden: Tensor | None) -> SoftPolicy:
    """noise [N, continuous] is standard normal."""
    continuous = probabilities = log_p = None
    entropies = [noise.new_zeros(len(noise))]
    if spec.continuous:
        raw = torch.addcmul(heads.mean, heads.log_std.exp(), noise)
        log_slope = 2 * (math.log(2) - raw - F.softplus(-2 * raw))  # Of tanh, in a form that cannot reach log 0.
        continuous, entropies = raw.tanh(), [(heads.log_std + log_slope + (0.5 * noise.square() + LOG_SQRT_2PI)).sum(1)]
    if spec.branches:
        log_p = torch.cat(branch_log_probs(heads.logits, spec, forbidden), 1)
        probabilities = log_p.exp()
        entropies += [branch.sum(1) for branch in (-probabilities * log_p).split(spec.branches, 1)]
    return SoftPolicy(continuous, probabilities, log_p, torch.stack(entropies, 1))
