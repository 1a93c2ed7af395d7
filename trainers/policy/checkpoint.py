"""The checkpoint file: tensors and plain data only, so that loading it can never run code."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from envs.git_lfs import LFS_POINTER, is_lfs_pointer
from envs.spaces import BehaviorSpaces, is_continuous, leaf_spaces, space_from_config
from trainers import __version__
from trainers.errors import CheckpointError, ConnectorError
from trainers.networks.spec import NetworkSpec, Weights
from trainers.policy.policy import Policy, restore_connectors_for_policy
from trainers.settings import TrainerSettings

FORMAT, FORMAT_VERSION = "playcoach-checkpoint", 2
LATEST = "checkpoint.pt"
MLAGENTS_STEP = "_GlobalSteps__global_step"


class DamagedCheckpointError(CheckpointError):
    pass


def _convert(value: Any, leaf: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {_convert(key, leaf): _convert(item, leaf) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert(item, leaf) for item in value]
    return leaf(value)


def encode_checkpoint(state: Mapping[str, Any]) -> bytes:
    import torch

    def storable(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return torch.from_numpy(value.copy())
        if isinstance(value, np.generic | np.ndarray):
            return _convert(value.tolist(), storable)
        if isinstance(value, str):
            return str.__str__(value)
        if value is None or type(value) in (bool, int, float, torch.Tensor):
            return value
        raise ConnectorError(
            f"A checkpoint cannot hold the {type(value).__name__} {value!r}.\n"
            "Fix: give only numbers, text, lists, dicts and arrays from to_config() and state_dict()."
        )

    file = io.BytesIO()
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "playcoach_version": __version__}
    torch.save({**header, **_convert(state, storable)}, file)
    return file.getvalue()


def decode_checkpoint(data: bytes, source: str) -> dict[str, Any]:
    """Tensors come back as arrays, and tuples as lists. One of mlagents-learn gives only `step` and its `parts`."""
    if is_lfs_pointer(data):
        raise CheckpointError(f"{source} {LFS_POINTER}")
    import torch

    try:
        # torch does not look at the checksums that it writes.
        if zipfile.is_zipfile(io.BytesIO(data)) and zipfile.ZipFile(io.BytesIO(data)).testzip():
            raise ValueError("a checksum does not match")
        state = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises a dozen kinds for a damaged file.
        raise DamagedCheckpointError(
            f"{source} is damaged, or is not a checkpoint.\nFix: use an earlier .pt file of the same run."
        ) from error
    state = _convert(state, lambda value: value.detach().numpy() if isinstance(value, torch.Tensor) else value)
    if isinstance(state, dict) and all(isinstance(state.get(key), dict) for key in ("Policy", "global_step")):
        return {"step": int(np.sum(state["global_step"].get(MLAGENTS_STEP, 0))), "parts": state}
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise CheckpointError(
            f"{source} is a checkpoint of neither PlayCoach nor mlagents-learn.\nFix: give a .pt file of a run."
        )
    if state.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise CheckpointError(
            f"{source} has checkpoint format {state.get('format_version')}, and this PlayCoach reads up to "
            f"{FORMAT_VERSION}.\nFix: upgrade PlayCoach."
        )
    return state


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise CheckpointError(
            f"The checkpoint '{path}' cannot be read: {error.strerror}.\nFix: check the path and the run id."
        ) from error
    state = decode_checkpoint(data, f"'{path}'")
    if "parts" in state:
        name = path.absolute().parent.name if path.name == LATEST else behavior_in(path)
        state |= {"behavior": name, "path": path}
    return state


def behavior_in(file: Path) -> str:
    """The behavior's name in the name of a checkpoint or a model: Ball for Ball-500.pt."""
    return unquote(re.sub(r"-(\d+|best(-\d+-earlier)?|level\d+)$", "", file.stem))


def read_checkpoints(path: Path) -> dict[str, dict[str, Any]]:
    """By behavior name, from a run folder, a behavior's folder or a .pt file."""
    files = sorted([*path.glob(LATEST), *path.glob(f"*/{LATEST}")]) if path.is_dir() else [path]
    if not files:
        raise CheckpointError(
            f"There is no {LATEST} in '{path}' or the folders in it.\n"
            "Fix: give a run's folder, such as results/first, or a .pt file."
        )
    return {state["behavior"]: state for state in map(read_checkpoint, files)}


def policy_state(policy: Policy) -> dict[str, Any]:
    """Everything that `policy_from_state` needs, with neither the game nor the YAML."""
    pipelines = {"agent": policy.agent_connectors, "action": policy.action_connectors}
    return {
        "spaces": policy.spaces.to_config(),
        "settings": policy.config.model_dump(mode="json"),
        "network": asdict(policy.network.spec),
        "weights": policy.get_weights(),
        "version": policy.version,
        "unity_package": policy.unity_package,
        "connectors": {kind: pipeline.to_config() for kind, pipeline in pipelines.items()},
        "connector_states": {kind: pipeline.state_dict() for kind, pipeline in pipelines.items()},
        "filters": {name: statistics.state_dict() for name, statistics in policy.filters.items()},
    }


def policy_from_state(state: Mapping[str, Any], seed: int | None = None) -> Policy:
    """A policy for acting: its filters are frozen."""
    from trainers.networks.actor import blank_actor

    spaces = BehaviorSpaces.from_config(state["spaces"])
    network = blank_actor(NetworkSpec.from_config(state["network"]))
    policy = Policy(spaces, TrainerSettings.from_stored(state["settings"]), seed, network=network)
    policy.agent_connectors = restore_connectors_for_policy(policy, state["connectors"]["agent"])
    policy.action_connectors = restore_connectors_for_policy(policy, state["connectors"]["action"])
    load_policy_state(policy, state)
    policy.freeze_filters()
    return policy


def load_policy_state(policy: Policy, state: Mapping[str, Any]) -> None:
    """Load a `policy_state` into a policy of the same shape."""
    policy.set_weights(state["weights"])
    policy.version = state["version"]
    policy.unity_package = policy.unity_package or state.get("unity_package", "")  # Today's game comes first.
    policy.agent_connectors.load_state_dict(state["connector_states"]["agent"])
    policy.action_connectors.load_state_dict(state["connector_states"]["action"])
    for name, statistics in policy.filters.items():
        statistics.load_state_dict(state["filters"][name])


def differences(policy: Policy, state: Mapping[str, Any]) -> list[str]:
    """What keeps a saved policy from being loaded into this one, in the user's words."""
    words = {"sensors": "observation shapes", "continuous": "continuous actions", "branches": "discrete branches"}
    words["tanh"] = "acting as SAC does"
    saved = asdict(NetworkSpec.from_config(state["network"])) | {"normalize": bool(state["filters"])}
    now = asdict(policy.network.spec) | {"normalize": bool(policy.filters)}
    bounds = [_bounds(space) for space in (space_from_config(state["spaces"]["action"]), policy.action_space)]
    if saved["continuous"] == now["continuous"]:
        saved["action bounds"], now["action bounds"] = bounds
    if not policy.network.spec.of_rank(3):
        saved["vis_encode_type"] = now["vis_encode_type"]
    changes = [f"{words.get(key, key)}: was {saved[key]}, is now {now[key]}" for key in now if saved[key] != now[key]]
    misfits = sorted(name for name, _ in shapes_of(state["weights"]) ^ shapes_of(policy.get_weights()))
    if misfits and not changes:
        return [f"observations: the weights {misfits[0]} were for others than {now['sensors']}"]
    return changes


def shapes_of(weights: Weights) -> set[tuple[str, tuple[int, ...]]]:
    return {(name, array.shape) for name, array in weights.items()}


def _bounds(space: Any) -> list[tuple[float, float]]:
    boxes = filter(is_continuous, leaf_spaces(space))
    return [pair for box in boxes for pair in zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True)]
