"""Shows that an exported model acts like its policy."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec

from envs.brain import BatchedStepResult
from envs.spaces import join_actions
from trainers.buffers import SampleBatch
from trainers.errors import ExportError
from trainers.export.unity_model import UnityModel
from trainers.policy.policy import Policy

_TOLERANCE = 1e-3


def check_model(exported: UnityModel, live: Policy, blank: list[np.ndarray], agents: int = 8) -> None:
    """Some steps of random observations and masks, enough to pass through the memory. `blank` shapes the inputs."""
    spec = live.network.spec
    rng = np.random.default_rng(0)
    ids, zeros = np.arange(agents), np.zeros(agents, bool)
    for _ in range(live.feel.reaction_time + 4 if live.feel else 2):
        obs = [_likely_values(live, index, (agents, *sensor.shape[1:]), rng) for index, sensor in enumerate(blank)]
        forbidden = rng.random((agents, sum(spec.branches))) < 0.3
        for branch in spec.branch_slices:
            forbidden[ids, rng.integers(branch.start, branch.stop, agents)] = False
        step = BatchedStepResult(obs, zeros, zeros, zeros, ids, [forbidden])
        found = exported.act(step, ActionSpec(spec.continuous, spec.branches))
        sensors = obs[0] if len(obs) == 1 else tuple(obs)
        columns = {SampleBatch.NEXT_OBS: sensors, SampleBatch.REWARDS: zeros, SampleBatch.DONES: zeros}
        actions, states, _ = live.decide("export", ids, columns, forbidden if spec.branches else None).output
        expected = join_actions(live.action_space, actions, agents)
        scale = np.abs(expected.continuous).max(initial=1)
        _require_close("continuous actions", found.continuous / scale, expected.continuous / scale)
        # Two choices that are tied to within rounding may be ranked either way, so one row may differ.
        if (found.discrete != expected.discrete).any(axis=1).sum() > 1:
            raise ExportError("The exported model picks other discrete actions than the policy, so it is not written.")
        if spec.state_size:
            _require_close("memory", np.concatenate(list(exported.memories.values()))[:, : spec.state_size], states[0])


def _likely_values(live: Policy, index: int, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    values = rng.random(shape) if len(shape) == 4 else rng.standard_normal(shape)
    seen = live.filters.get(f"obs_{index}")
    if seen and seen.count and seen.shape == shape[-1:]:
        values = seen.mean + seen.std * values
    if len(shape) == 3:
        values[rng.random(shape[:2]) < 0.4] = 0  # Unused rows of an entity buffer.
    return values.astype(np.float32)


def _require_close(what: str, exported: np.ndarray, expected: np.ndarray) -> None:
    if not np.allclose(exported, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise ExportError(
            f"The exported model's {what} differ from the policy's by {np.abs(exported - expected).max():.3g}, "
            "so it is not written.\nFix: if one of your connectors has a to_onnx method, check it."
        )
