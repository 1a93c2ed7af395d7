"""Whether a difference between two sets of episodes is more than noise."""

from __future__ import annotations

import math

import numpy as np

_MANY = 50  # With as many samples on each side, the normal curve stands in for the shuffles.
_SHUFFLES, _AT_ONCE = 20_000, 500
_ROUNDING = 1e-5


def is_lower(these: np.ndarray, those: np.ndarray, risk: float) -> bool:
    """Whether the mean of `these` is lower than that of `those`. Luck alone says so with the probability `risk`.

    It is a permutation test, as returns are often far from normal: all equal but for a rare loss, say.
    """
    both, gap = np.concatenate([these, those]), those.mean() - these.mean()
    if gap <= _ROUNDING * np.abs(both).mean():
        return False
    z = gap / (both.std(ddof=1) * math.sqrt(1 / len(these) + 1 / len(those)))
    if z < 1 or min(len(these), len(those)) >= _MANY:
        return math.erfc(z / math.sqrt(2)) / 2 < risk
    rng, as_low = np.random.default_rng(0), 0
    for _ in range(_SHUFFLES // _AT_ONCE):
        means = rng.permuted(np.tile(both, (_AT_ONCE, 1)), axis=1)[:, : len(these)].mean(axis=1)
        if (as_low := as_low + int(np.sum(means <= these.mean() + 1e-6 * gap))) >= risk * _SHUFFLES:
            return False
    return True
