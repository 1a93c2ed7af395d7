"""The modules of `mlagents_envs` that we stand in for, and where each of their names comes from."""

from __future__ import annotations

import importlib
import importlib.abc
from importlib.machinery import ModuleSpec
from types import ModuleType

_BASE_ENV, _EXCEPTION = "mlagents_envs.base_env", "mlagents_envs.exception"
_FRAMING, _CHANNELS, _OWN_CHANNELS = "envs.unity.side_channel", "envs.unity.channels", "envs.compat.channels"
_MESSAGES = ["IncomingMessage", "OutgoingMessage", "SideChannel"]

# By module of mlagents_envs: the names that it takes from each source.
MODULES: dict[str, dict[str, list[str]]] = {
    "environment": {
        "envs.compat.environment": ["UnityEnvironment"],
        _FRAMING: ["SideChannel"],
        _BASE_ENV: [
            "ActionTuple",
            "AgentId",
            "BaseEnv",
            "BehaviorMapping",
            "BehaviorName",
            "BehaviorSpec",
            "DecisionSteps",
            "TerminalSteps",
        ],
        _EXCEPTION: [
            "UnityActionException",
            "UnityCommunicatorStoppedException",
            "UnityEnvironmentException",
            "UnityTimeOutException",
        ],
    },
    "side_channel": {_FRAMING: _MESSAGES, _OWN_CHANNELS: ["DefaultTrainingAnalyticsSideChannel"]},
    "side_channel.default_training_analytics_side_channel": {_OWN_CHANNELS: ["DefaultTrainingAnalyticsSideChannel"]},
    "side_channel.engine_configuration_channel": {
        _CHANNELS: ["EngineConfigurationChannel"],
        _OWN_CHANNELS: ["EngineConfig"],
    },
    "side_channel.environment_parameters_channel": {_CHANNELS: ["EnvironmentParametersChannel"]},
    "side_channel.float_properties_channel": {_CHANNELS: ["FloatPropertiesChannel"]},
    "side_channel.incoming_message": {_FRAMING: ["IncomingMessage"]},
    "side_channel.outgoing_message": {_FRAMING: ["OutgoingMessage"]},
    "side_channel.raw_bytes_channel": {_CHANNELS: ["RawBytesChannel"]},
    "side_channel.side_channel": {_FRAMING: _MESSAGES},
    "side_channel.side_channel_manager": {_OWN_CHANNELS: ["SideChannelManager"]},
    "side_channel.stats_side_channel": {
        _CHANNELS: ["StatsAggregationMethod"],
        _OWN_CHANNELS: ["EnvironmentStats", "StatList", "StatsSideChannel"],
    },
    "envs": {},
    "envs.unity_gym_env": {
        "envs.compat.gym_wrapper": ["ActionFlattener", "GymStepResult", "UnityGymException", "UnityToGymWrapper"]
    },
    "envs.unity_aec_env": {"envs.compat.pettingzoo_wrappers": ["UnityAECEnv"]},
    "envs.unity_parallel_env": {"envs.compat.pettingzoo_wrappers": ["UnityParallelEnv"]},
    "envs.unity_pettingzoo_base_env": {"envs.compat.pettingzoo_wrappers": ["UnityPettingzooBaseEnv"]},
}
_PACKAGES = ("side_channel", "envs")

_NO_REGISTRY = (
    "PlayCoach leaves out the registry of mlagents_envs, which downloads games.\n"
    "Fix: give UnityEnvironment the path of a build, or a built-in game such as 'builtin:ball'."
)


def spec_for(name: str) -> ModuleSpec:
    """Raises ModuleNotFoundError, with the reason, for a module that is left out."""
    part = name.removeprefix("mlagents_envs.")
    if part in MODULES:
        return ModuleSpec(name, _Loader(), origin="PlayCoach", is_package=part in _PACKAGES)
    if part in ("registry", "envs.pettingzoo_env_factory"):
        raise ModuleNotFoundError(f"{name} is not available. {_NO_REGISTRY}", name=name)
    if part.startswith("envs.") and part[len("envs.")].isupper():
        # As in `from mlagents_envs.envs import ThreeDBall`. That statement would swallow a ModuleNotFoundError.
        raise ImportError(f"{name} is not available. {_NO_REGISTRY}")
    raise ModuleNotFoundError(
        f"{name} is not available. PlayCoach stands in for mlagents_envs, whose protobuf classes no longer load, "
        "and leaves out its internal modules.\n"
        "Fix: use mlagents_envs.environment, its side channels or its wrappers; see docs/from-ml-agents.md.",
        name=name,
    )


class _Loader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        for source, names in MODULES[module.__name__.removeprefix("mlagents_envs.")].items():
            imported = importlib.import_module(source)
            for name in names:
                setattr(module, name, getattr(imported, name))
