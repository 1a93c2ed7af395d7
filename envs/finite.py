"""NaN and infinity from a game."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from mlagents_envs.base_env import BehaviorSpec
from mlagents_envs.exception import UnityObservationException

from envs.brain import BatchedStepResult

NO_LIMIT, LARGEST_INPUT = (
    np.float32(np.inf),
    np.float32(1e15),
)  # A network that does not normalize overflows beyond that.


class NonFiniteError(UnityObservationException):
    """The game can still be answered: `steps` is all that it sent."""

    steps: dict[str, BatchedStepResult]


def require_finite(
    steps: dict[str, BatchedStepResult], specs: Mapping[str, BehaviorSpec], limit: np.float32 = NO_LIMIT
) -> dict[str, BatchedStepResult]:
    """A value of the size of `limit` counts as infinite."""
    for key, step in steps.items():
        for index, values in enumerate([*step.obs, step.reward, step.group_reward]):
            if values.dtype.kind != "f" or np.count_nonzero(_is_within(values, limit)) == values.size:
                continue
            row, *element = np.argwhere(~_is_within(values, limit))[0].tolist()
            what, place, sensors = "a reward", "", specs[key].observation_specs
            if index < len(sensors):
                what, place = "an observation", f"sensor {sensors[index].name or index!r}, element {element}, "
            error = NonFiniteError(
                f"The game sent {values[(row, *element)]} as {what}, which would corrupt the policy.\n"
                f"Where: behavior {key!r}, {place}agent {step.agent_id[row]}.\n"
                "Fix: check the code that computes this value, often a division by zero."
            )
            error.steps = steps
            raise error
    return steps


def zero_non_finite(step: BatchedStepResult, limit: np.float32 = NO_LIMIT) -> np.ndarray:
    """Replace NaN and infinity in the step by zero, and give which records had any."""
    spoiled = np.zeros(len(step), bool)

    def cleaned(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind != "f":
            return values
        finite = _is_within(values, limit)
        spoiled[~finite.all(axis=tuple(range(1, values.ndim)))] = True
        return np.where(finite, values, 0)

    *step.obs, step.reward, step.group_reward = map(cleaned, [*step.obs, step.reward, step.group_reward])
    return spoiled


def _is_within(values: np.ndarray, limit: np.float32) -> np.ndarray:
    return np.isfinite(values) if limit is NO_LIMIT else np.abs(values) < limit
