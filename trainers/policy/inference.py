"""Running a trained policy from Python, with neither the game nor the YAML."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from envs.nested import leaves
from envs.spaces import leaf_spaces
from trainers.buffers import SampleBatch
from trainers.errors import CheckpointError, ConnectorError
from trainers.policy.checkpoint import policy_from_state
from trainers.policy.policy import Policy


def load_policies_from_checkpoint(
    path: str | Path, policy_ids: Iterable[str] | None = None, *, seed: int | None = None
) -> dict[str, Policy]:
    """Policies by behavior name, from a run folder, a behavior's folder or a .pt file, ours or mlagents-learn's.

    A folder stands for its best model.
    No code is run or imported from the file: register your own connectors first. `seed` is for sampling.
    """
    from trainers.compat.policy import stored_policy  # These import this package.
    from trainers.results.best_model.stored import best_checkpoints

    states = best_checkpoints(Path(path))
    if isinstance(policy_ids, str):
        policy_ids = [policy_ids]
    wanted = list(states if policy_ids is None else policy_ids)
    if missing := [name for name in wanted if name not in states]:
        raise CheckpointError(f"'{path}' has no behavior {missing[0]!r}. Its behaviors: {list(states)}.")
    try:
        return {name: policy_from_state(stored_policy(states[name]), seed) for name in wanted}
    except ConnectorError as error:
        raise ConnectorError(f"The policy in '{path}' cannot be loaded. {error}") from error


def local_policy_inference(
    policy: Policy, env_id: Any, agent_id: Any, obs: Any, *, reward: float = 0.0, action_mask: Any = None
) -> list[tuple[Any, Any, Any]]:
    """One raw observation through connectors and network, as `[(action, states, fetches)]`.

    The agent's memory is kept until `policy.reset(env_id, agent_id)`. `action_mask` is True where
    forbidden, as one array or one per branch. A Dict observation's own `action_mask` is obeyed, as in training.
    """
    if action_mask is None and isinstance(obs, Mapping) and "action_mask" in obs and policy.network.spec.branches:
        action_mask = np.hstack(obs["action_mask"]) == 0
    forbidden = None if action_mask is None else np.hstack(action_mask).astype(bool).reshape(1, -1)
    data = {SampleBatch.NEXT_OBS: obs, SampleBatch.REWARDS: reward, SampleBatch.DONES: False}
    branches = policy.network.spec.branches
    if branches and forbidden is not None and forbidden.size != sum(branches):
        raise ConnectorError(
            f"action_mask has {forbidden.size} values, but the policy's branches have the sizes {list(branches)}.\n"
            "Fix: give one value for each action of each branch."
        )
    try:
        return [policy.decide(env_id, agent_id, data, forbidden).output]
    except ConnectorError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        # Not checked beforehand, as a connector may have been prepended to take other observations.
        if _shapes(obs) == [leaf.shape for leaf in leaf_spaces(policy.observation_space)]:
            raise
        raise ConnectorError(
            f"The policy takes an observation of {policy.observation_space}, but got the shapes {_shapes(obs)}.\n"
            "Fix: give one agent's observation, with no batch axis: an array, or a tuple of one for each sensor."
        ) from error


def _shapes(obs: Any) -> list[tuple[int, ...]] | str:
    try:
        return [np.shape(leaf) for leaf in leaves(obs)]
    except ValueError:
        return "of rows with unequal lengths"
