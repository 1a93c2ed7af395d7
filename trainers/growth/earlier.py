"""A behavior as it was when a checkpoint was written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.mapping.demos import DemoTarget
from envs.spaces import BehaviorSpaces, leaf_spaces
from trainers.algorithms import trainer_class
from trainers.algorithms.base import Learner
from trainers.algorithms.bc.dataset import ExperienceDataset
from trainers.connectors.feel import OWN_ACTIONS
from trainers.growth.feel import Feel
from trainers.networks.spec import NetworkSpec


def stored_inputs(policy: Mapping[str, Any], sensors: Sequence[tuple[str, list[int]]]) -> BehaviorSpec:
    """`network_inputs` of a stored policy. One that has no sensor names gets those of `sensors`."""
    spaces = BehaviorSpaces.from_config(policy["spaces"])
    shapes = [list(leaf.shape) for leaf in leaf_spaces(spaces.observation)]
    if not spaces.names and shapes == [shape for _, shape in sensors]:
        spaces = spaces._replace(names=tuple(name for name, _ in sensors))
    return network_inputs(NetworkSpec.from_config(policy["network"]), spaces, Feel.of(policy["settings"]))


def network_inputs(spec: NetworkSpec, spaces: BehaviorSpaces, feel: Feel) -> BehaviorSpec:
    """The behavior as its network meets it: after the connectors, with the names of the game's sensors."""
    sizes = [leaf.shape[-1] if leaf.shape else 0 for leaf in leaf_spaces(spaces.observation)]
    sensors = []
    for index, shape in enumerate(spec.sensors):
        name = spaces.names[index] if index < len(spaces.names) else ""
        if spaces.are_sensors and index < len(sizes) and 0 < sizes[index] < shape[-1] and shape[-1] % sizes[index] == 0:
            name = f"StackingSensor_size{shape[-1] // sizes[index]}_{name}"  # A connector stacks it.
        if any(feel) and index == len(spec.sensors) - 1:
            name = OWN_ACTIONS
        sensors.append(observation_spec(shape, name, index in spec.goals))
    return BehaviorSpec(sensors, ActionSpec(spec.continuous, spec.branches))


def as_it_was(trainer: Learner, inputs: BehaviorSpec, policy: Mapping[str, Any]) -> Learner:
    """An untrained trainer like this one, for the `inputs` of a stored `policy`.

    It never plays, and has no connectors: `inputs` are what those gave.
    """
    spec = NetworkSpec.from_config(policy["network"])
    action = BehaviorSpaces.from_config(policy["spaces"]).action
    spaces = BehaviorSpaces.of(inputs)._replace(action=action, entities=tuple(spec.of_rank(2)))
    plain = {"behavioral_cloning": None, "connectors": [], **Feel()._asdict()}
    settings = trainer.settings.model_copy(deep=True, update=plain)
    settings.network_settings.normalize = trainer.policy.normalizer is not None
    settings.network_settings.history = spec.history
    if path := getattr(settings.reward_signals.get("gail"), "demo_path", None):  # GAIL loads them as it is built.
        target = settings.game.demo_target
        names = target.names if target else [ExperienceDataset(path).behavior]
        settings._game = settings.game._replace(demo_target=DemoTarget(names, inputs, is_quiet=True))
    if spec.of_rank(3):
        settings.network_settings.vis_encode_type = policy["network"]["vis_encode_type"]
    if hasattr(trainer, "critic"):
        return type(trainer)(spaces, settings)
    kind = Learner if settings.trainer_type == "bc" else trainer_class(settings.trainer_type)
    return Learner(spaces, settings, acts_like=kind)
