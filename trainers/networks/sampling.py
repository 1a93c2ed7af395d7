"""Actions drawn from a network's answer, in NumPy."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from trainers.networks.spec import Heads, NetworkSpec, mask_logits

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
# The game waits for all of this, and on a few agents the methods `sum` and `max` cost twice as much as these.
_sum, _max = np.add.reduce, np.maximum.reduce


class Sample(NamedTuple):
    values: np.ndarray  # [N, continuous + branches]: raw continuous values, then choice indices.
    log_probs: np.ndarray  # Of each of those.
    entropy: np.ndarray  # [N]: the mean over continuous dimensions plus the sum over branches.


def sample_actions(
    heads: Heads, spec: NetworkSpec, forbidden: np.ndarray | None, rng: np.random.Generator | None
) -> Sample:
    """`forbidden` is [N, sum of branches]. With no `rng`, the most likely action is taken."""
    parts = [_sample_gaussian(heads.mean, heads.log_std, rng)] if spec.continuous else []
    if spec.branches:
        logits = mask_logits(heads.logits, forbidden)
        parts += [_sample_choice(logits[:, branch], rng) for branch in spec.branch_slices]
    if len(parts) == 1:
        return parts[0]
    values, log_probs, entropies = zip(*parts, strict=True)
    return Sample(np.concatenate(values, axis=1), np.concatenate(log_probs, axis=1), _sum(entropies))


def _sample_gaussian(mean: np.ndarray, log_std: np.ndarray, rng: np.random.Generator | None) -> Sample:
    noise = rng.standard_normal(mean.shape, np.float32) if rng else np.zeros(mean.shape, np.float32)
    entropy = _sum(log_std, 1) / mean.shape[1] + (0.5 + LOG_SQRT_2PI)
    return Sample(
        mean + np.exp(log_std) * noise,
        -0.5 * noise * noise - (log_std + LOG_SQRT_2PI),
        entropy if len(entropy) == len(mean) else entropy.repeat(len(mean)),
    )


def _sample_choice(logits: np.ndarray, rng: np.random.Generator | None) -> Sample:
    shifted = logits - _max(logits, 1, keepdims=True)
    log_p = shifted - np.log(_sum(np.exp(shifted), 1, keepdims=True))
    # The largest of log-probability plus Gumbel noise is a draw from the distribution.
    choice = (log_p + rng.gumbel(size=log_p.shape) if rng else log_p).argmax(1)
    chosen = log_p[np.arange(len(choice)), choice]
    return Sample(choice.astype(np.float32)[:, None], chosen[:, None], -_sum(np.exp(log_p) * log_p, 1))
