"""Shows that an exported model acts like its policy."""

from __future__ import annotations

import numpy as np

from envs.spaces import join_actions
from trainers.buffers import SampleBatch
from trainers.errors import ExportError
from trainers.policy.policy import Policy
from trainers.policy.runtime import open_session

_TOLERANCE = 1e-3


def check_model(model: bytes, live: Policy, blank: list[np.ndarray], agents: int = 8) -> None:
    """Two steps of random observations and masks, so that memory is carried once. `blank` shapes the inputs."""
    session, spec, rng = open_session(model), live.network.spec, np.random.default_rng(0)
    names = [output.name for output in session.get_outputs()]
    ids, memory = np.arange(agents), np.zeros((agents, 1, spec.memory_size), np.float32)
    for _ in range(2):
        obs = [_likely_values(live, index, (agents, *sensor.shape[1:]), rng) for index, sensor in enumerate(blank)]
        feed = {f"obs_{i}": o.transpose(0, 3, 1, 2).copy() if o.ndim == 4 else o.copy() for i, o in enumerate(obs)}
        forbidden = rng.random((agents, sum(spec.branches))) < 0.3
        for branch in spec.branch_slices:
            forbidden[ids, rng.integers(branch.start, branch.stop, agents)] = False
        if spec.branches:
            feed["action_masks"] = (~forbidden).astype(np.float32)
        if spec.memory_size:
            feed["recurrent_in"] = memory
        found = dict(zip(names, session.run(names, feed), strict=True))
        columns = {
            SampleBatch.NEXT_OBS: obs[0] if len(obs) == 1 else tuple(obs),
            SampleBatch.REWARDS: np.zeros(agents, np.float32),
            SampleBatch.DONES: np.zeros(agents, bool),
        }
        actions, states, _ = live.decide("export", ids, columns, forbidden if spec.branches else None).output
        expected = join_actions(live.action_space, actions, agents)
        if spec.continuous:
            scale = max(np.abs(expected.continuous).max(), 1)
            _require_close(
                "continuous actions", found["deterministic_continuous_actions"] / scale, expected.continuous / scale
            )
        # Two choices that are tied to within rounding may be ranked either way, so one row may differ.
        if spec.branches and (found["deterministic_discrete_actions"] != expected.discrete).any(axis=1).sum() > 1:
            raise ExportError("The exported model picks other discrete actions than the policy, so it is not written.")
        if spec.memory_size:
            memory = found["recurrent_out"]
            _require_close("memory", memory[:, 0], states[0])


def _likely_values(live: Policy, index: int, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    values = rng.random(shape) if len(shape) == 4 else rng.standard_normal(shape)
    held = live.filters.get(f"obs_{index}")
    if held and held.count and held.shape == shape[1:]:
        values = held.mean + held.std * values
    if len(shape) == 3:
        values[rng.random(shape[:2]) < 0.4] = 0  # Unused rows of an entity buffer.
    return values.astype(np.float32)


def _require_close(what: str, exported: np.ndarray, expected: np.ndarray) -> None:
    if not np.allclose(exported, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise ExportError(
            f"The exported model's {what} differ from the policy's by {np.abs(exported - expected).max():.3g}, "
            "so it is not written.\nFix: if one of your connectors has a to_onnx method, check it."
        )
