"""How many copies of a build auto starts."""

from __future__ import annotations

import psutil

from envs.adapters import is_adapter_path
from envs.games import BUILTIN_PREFIX
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.hyperparameters import AutoHyperparameters

# A game with its worker needs about this much, and so does the trainer.
_CORES_EACH, _BYTES_EACH = 2, 2**30
_MOST_GAMES = 8  # More would leave the trainer too few updates for each step.


def games_to_start(options: RunOptions) -> int:
    """As many as the cores and the memory pay for, if that is left to auto."""
    env = options.env_settings
    everyone = options.all_settings()
    is_build = env.env_path and not (env.env_path.startswith(BUILTIN_PREFIX) or is_adapter_path(env.env_path))
    is_decided = "num_envs" in env.model_fields_set or env.ray_address or options.checkpoint_settings.inference
    if is_decided or not (is_build and everyone and all(map(_follows_the_clock, everyone))):
        return env.num_envs
    room = min((psutil.cpu_count() or 1) // _CORES_EACH, psutil.virtual_memory().available // _BYTES_EACH)
    return int(max(1, min(room - 1, _MOST_GAMES)))


def _follows_the_clock(settings: TrainerSettings) -> bool:
    """With `updates_per_step` a seed must repeat, which takes a single game."""
    return isinstance(settings.hyperparameters, AutoHyperparameters) and not settings.hyperparameters.updates_per_step
