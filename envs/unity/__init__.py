"""Unity builds and the Unity Editor, over ML-Agents' gRPC protocol."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envs.unity.environment import UnityEnvironment
    from envs.unity.game import UnityGame

__all__ = ["UnityEnvironment", "UnityGame"]

_MODULES = {"UnityEnvironment": "environment", "UnityGame": "game"}


def __getattr__(name: str) -> Any:
    # On demand, so that finding a build or reading a .demo file does not load gRPC.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
