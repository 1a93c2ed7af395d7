"""How many copies of a build auto starts."""

from __future__ import annotations

from envs.adapters import is_adapter_path
from envs.games import BUILTIN_PREFIX
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.hyperparameters import AutoHyperparameters
from trainers.system.cores import usable_cores
from trainers.system.memory import free_memory

# A game with its worker needs about this much, and so does the trainer.
_CORES_EACH, _BYTES_EACH = 2, 2**30
_MOST_GAMES = 8  # More would leave the trainer too few updates for each step.


def games_to_start(options: RunOptions) -> int:
    """As many as the cores and the memory allow, if that is left to auto."""
    env = options.env_settings
    everyone = options.all_settings()
    is_build = env.env_path and not (env.env_path.startswith(BUILTIN_PREFIX) or is_adapter_path(env.env_path))
    is_decided = "num_envs" in env.model_fields_set or env.ray_address or options.checkpoint_settings.inference
    if is_decided or not (is_build and everyone and all(map(_follows_the_clock, everyone))):
        return env.num_envs
    capacity = min(usable_cores() // _CORES_EACH, free_memory() // _BYTES_EACH)
    return int(max(1, min(capacity - 1, _MOST_GAMES)))


def _follows_the_clock(settings: TrainerSettings) -> bool:
    """With `updates_per_step` a seed must repeat, which takes a single game."""
    return isinstance(settings.hyperparameters, AutoHyperparameters) and not settings.hyperparameters.updates_per_step
