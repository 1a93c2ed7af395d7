"""The policy in a checkpoint of mlagents-learn, which holds weights but neither settings nor observation shapes."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.spaces import BehaviorSpaces
from trainers.compat.weight_names import renamed, take_normalizers
from trainers.connectors import ConnectorContext, get_action_connectors_from_config, get_agent_connectors_from_config
from trainers.errors import CheckpointError, SettingsError
from trainers.networks.onnx_messages import ModelProto
from trainers.networks.spec import CONVOLUTIONS, NetworkSpec, Weights
from trainers.policy.checkpoint import policy_state, shapes_of
from trainers.policy.policy import Policy
from trainers.settings import TrainerSettings
from trainers.settings.hyperparameters import samples_with_tanh

logger = logging.getLogger(__name__)

_ACTOR_PARTS = ("body.", "mean.", "log_std", "logits.")


class Sensors(NamedTuple):
    shapes: tuple[tuple[int, ...], ...]
    goals: tuple[int, ...]


def trainer_type_of(checkpoint: Mapping[str, Any]) -> str:
    parts = checkpoint["parts"]
    return "sac" if "Optimizer:q_network" in parts else "poca" if "Optimizer:adam" in parts else "ppo"


def stored_policy(checkpoint: Mapping[str, Any], in_game: Sensors | None = None) -> Mapping[str, Any]:
    """The policy's state, in the form of `policy_state`, from a checkpoint of ours or of mlagents-learn.

    mlagents-learn stores no sensor shapes. They are read from a model beside the checkpoint, taken from the game, or
    guessed from the weights. If none fit, the game's are used, so that `differences` can tell what is wrong.
    """
    if "policy" in checkpoint:
        return dict(checkpoint["policy"])
    path, theirs = checkpoint["path"], checkpoint["parts"]["Policy"]
    try:
        weights = renamed(theirs)
        moments = take_normalizers(weights)
        weights = {name: array for name, array in weights.items() if name.startswith(_ACTOR_PARTS)}
        branches = [len(w) for name, w in theirs.items() if re.search(r"\.branches\.\d+\.bias", name)]
        actions = ActionSpec(len(weights.get("mean.bias", ())), tuple(branches))
        settings = _settings(checkpoint, weights, bool(moments))
    except (LookupError, StopIteration, ValueError, AttributeError) as error:
        raise CheckpointError(
            f"The checkpoint '{path}' is of an mlagents-learn whose network is not known here.\n"
            "Fix: use its .onnx file, or a checkpoint of release 0.27 or later."
        ) from error
    first_layer = weights.get("body.dense.0.weight", np.zeros((0, 0)))
    guess = Sensors(tuple(m.mean.shape for m in moments.values()) or (first_layer.shape[1:],), ())
    for sensors in [*_in_models_beside(path), *filter(None, [in_game]), guess]:
        policy = _blank_policy(sensors, actions, settings)
        if policy and shapes_of(policy.get_weights()) == shapes_of(weights):
            if sensors is guess and not (moments or in_game):
                logger.warning("No .onnx file beside %s tells its sensors, so it is taken to have one vector.", path)
            break
    else:
        policy = in_game and _blank_policy(in_game, actions, settings)
    if not policy:
        raise CheckpointError(
            f"The checkpoint '{path}' is of mlagents-learn, and does not tell the shapes of its sensors.\n"
            "Fix: put one of that run's .onnx files beside it."
        )
    if normalizer := policy.normalizer:
        for sensor, found in moments.items():
            if found.mean.size:
                normalizer.filter(f"obs_{sensor}", found.mean.shape).moments = found
    return policy_state(policy) | {"weights": weights}


def _settings(checkpoint: Mapping[str, Any], weights: Weights, normalize: bool) -> TrainerSettings:
    layers = [w for name, w in weights.items() if re.fullmatch(r"body\.(dense\.\d+|hyper)\.bias", name)]
    convolutions = [len(w) for name, w in weights.items() if re.search(r"\.convs\.0\.bias", name)]
    network: dict[str, Any] = {"normalize": normalize, "num_layers": len(layers), "hidden_units": len(layers[0])}
    network["goal_conditioning_type"] = "hyper" if "body.hyper.bias" in weights else "none"
    if any(".stages." in name for name in weights):
        network["vis_encode_type"] = "resnet"
    elif any(".images." in name for name in weights):
        kinds = (kind for kind, each in CONVOLUTIONS.items() if [c for c, *_ in each[:1]] == convolutions[:1])
        network["vis_encode_type"] = next(kinds)
    if (recurrent := weights.get("body.memory.lstm.weight_hh_l0")) is not None:
        network["memory"] = {"memory_size": 2 * recurrent.shape[1]}
    return TrainerSettings.of({"trainer_type": trainer_type_of(checkpoint), "network_settings": network})


def _blank_policy(sensors: Sensors, actions: ActionSpec, settings: TrainerSettings) -> Policy | None:
    from trainers.networks.actor import blank_actor  # It loads torch.

    specs = [observation_spec(shape, goal=index in sensors.goals) for index, shape in enumerate(sensors.shapes)]
    spaces = BehaviorSpaces.of(BehaviorSpec(specs, actions))
    try:
        spec = NetworkSpec.of(
            sensors.shapes, spaces, settings.network_settings, samples_with_tanh(settings.hyperparameters)
        )
    except SettingsError:
        return None
    policy = Policy(spaces, settings, network=blank_actor(spec))
    ctx = ConnectorContext.from_policy(policy)
    policy.agent_connectors = get_agent_connectors_from_config(
        ctx, settings, entities=spaces.entities, preprocess=False
    )
    policy.action_connectors = get_action_connectors_from_config(ctx, settings)
    return policy


def _in_models_beside(checkpoint: Path) -> Iterator[Sensors]:
    folder = checkpoint.absolute().parent
    newest = sorted(folder.glob("*.onnx"), key=lambda path: path.stat().st_mtime)[-3:]
    for path in [checkpoint.with_suffix(".onnx"), *reversed(newest), folder.with_name(f"{folder.name or '_'}.onnx")]:
        if sensors := _in_model(path):
            yield sensors


def _in_model(path: Path) -> Sensors | None:
    try:
        graph = ModelProto.FromString(path.read_bytes()).graph
    except (OSError, DecodeError):
        return None
    shapes = {}
    for tensor in graph.input:
        if found := re.fullmatch(r"obs_(\d{1,3})", tensor.name):
            shape = tuple(axis.dim_value for axis in tensor.type.tensor_type.shape.dim[1:])
            shapes[int(found[1])] = (*shape[1:], shape[0]) if len(shape) == 3 else shape
    # The goals are the inputs that the hypernetwork's first layer depends on.
    needed = {node.input[0] for node in graph.node if any(name.endswith("hypernet.0.weight") for name in node.input)}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
    # An empty sensor is left out of a model.
    every = tuple(shapes.get(index, (0,)) for index in range(max(shapes, default=-1) + 1))
    return Sensors(every, tuple(index for index in sorted(shapes) if f"obs_{index}" in needed)) if shapes else None
