"""Random actions that are repeated for a while (Dabney et al., 2021). One random step seldom leads anywhere new."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainers.networks.spec import NetworkSpec

_ZETA, _LONGEST = 2.0, 50  # The durations have a heavy tail: most are one step, and a few are very long.

Repeats = dict[tuple[Any, Any], tuple[int, np.ndarray]]  # By agent: for how many more decisions, and which action.


def repeat_random_actions(
    values: np.ndarray,
    forbidden: np.ndarray | None,
    keys: list[tuple[Any, Any]],
    repeats: Repeats,
    chance: float,
    spec: NetworkSpec,
    rng: np.random.Generator,
) -> None:
    """Change some of the samples `values` [N, continuous + branches] in place. Each agent starts with `chance`."""
    for row, (key, draw) in enumerate(zip(keys, rng.random(len(keys)).tolist(), strict=True)):
        if key in repeats:
            left, action = repeats.pop(key)
        elif draw < chance:
            continuous = np.arctanh(rng.uniform(-0.99, 0.99, spec.continuous))
            left, action = min(rng.zipf(_ZETA), _LONGEST), np.append(continuous, rng.integers(spec.branches))
        else:
            continue
        if left > 1:
            repeats[key] = left - 1, action
        values[row, : spec.continuous] = action[: spec.continuous]
        for column, branch in enumerate(spec.branch_slices, spec.continuous):
            if forbidden is None or not forbidden[row, branch.start + int(action[column])]:
                values[row, column] = action[column]
