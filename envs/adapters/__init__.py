"""Gymnasium and PettingZoo, in both directions. PettingZoo is imported only when it is used."""

from __future__ import annotations

import importlib
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlagents_envs.exception import UnityEnvironmentException

if TYPE_CHECKING:
    from envs.adapters.from_gymnasium import GymnasiumGame
    from envs.adapters.from_pettingzoo import PettingZooGame
    from envs.adapters.to_gymnasium import UnityGymEnv, UnityVectorEnv
    from envs.adapters.to_pettingzoo import UnityParallelEnv
    from envs.game import Game

__all__ = ["GymnasiumGame", "PettingZooGame", "UnityGymEnv", "UnityParallelEnv", "UnityVectorEnv"]

_MODULES = {
    "GymnasiumGame": "from_gymnasium",
    "PettingZooGame": "from_pettingzoo",
    "UnityGymEnv": "to_gymnasium",
    "UnityVectorEnv": "to_gymnasium",
    "UnityParallelEnv": "to_pettingzoo",
}
_PREFIXES = {"gym": "GymnasiumGame", "pettingzoo": "PettingZooGame"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def is_adapter_path(path: str) -> bool:
    return path.startswith(tuple(f"{prefix}:" for prefix in _PREFIXES))


def open_adapter(path: str, seed: int, copies: int, args: Sequence[str]) -> Game:
    """`gym:ID` or `pettingzoo:MODULE`. Each of `args` is `name=value`, for the environment's constructor."""
    prefix, _, name = path.partition(":")
    return __getattr__(_PREFIXES[prefix]).named(name, seed, copies, dict(map(_keyword, args)))


def _keyword(argument: str) -> tuple[str, Any]:
    name, equals, text = argument.lstrip("-").partition("=")
    if not equals:
        raise UnityEnvironmentException(
            f"{argument!r} cannot be passed to a Python environment.\nFix: write --env-args name=value."
        )
    try:
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return name, text
