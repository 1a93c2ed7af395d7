"""A reset that takes a seed, as Gym and PettingZoo have had since 2022."""

from __future__ import annotations

import logging

from mlagents_envs.base_env import BaseEnv

from envs.unity.environment import UnityEnvironment

logger = logging.getLogger(__name__)


def reset_with_seed(env: BaseEnv, seed: int | None) -> None:
    """Unity takes a seed only at launch, so a seed starts the build again."""
    if seed is not None and not (isinstance(env, UnityEnvironment) and env.restart(seed)):
        logger.warning(
            "This game cannot be started again from here, so it keeps its seed. Give one to UnityEnvironment."
        )
    env.reset()
