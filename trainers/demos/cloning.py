"""The `behavioral_cloning` block that `--demo` stands for."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlagents_envs.base_env import BehaviorSpec

from trainers.algorithms.base import Learner
from trainers.demos.assignment import Recording
from trainers.errors import SettingsError
from trainers.settings import TrainerSettings
from trainers.settings.behavior import DemoCloning
from trainers.settings.hyperparameters import FastSACHyperparameters, OffPolicyHyperparameters

logger = logging.getLogger(__name__)

_KEY = "demos"  # In a checkpoint.
_RATE, _BATCH_SIZE, _MOST_SAMPLES = 1e-3, 128, 4096
_STEPS_PER_MINIBATCH = 50  # Of the agent, for each one of cloning.
_FIRST_MINIBATCHES, _FIRST_MINIBATCHES_OF_IMAGES = 500, 100
# Cloning lasts until the trainer has learned enough to go on alone, and then leaves it to beat its teacher.
_FADE_STEPS, _FADE_UPDATES, _FADE_GRADIENT_STEPS = 50_000, 10, 20_000


def with_demos(name: str, settings: TrainerSettings, recordings: Sequence[Recording]) -> TrainerSettings:
    """A block that the user wrote keeps all but its path."""
    if not (recordings and settings.max_steps):
        return settings
    steps, written = sum(each.steps for each in recordings), settings.behavioral_cloning
    sources = ", ".join(
        each.path.name + ("" if each.behavior == name else f" (recorded for {each.behavior!r})") for each in recordings
    )
    logger.info("%s learns from %d demonstrated steps, in %s.", name, steps, sources)
    block = DemoCloning(
        demo_path=[str(each.path) for each in recordings],
        checksums=[each.checksum for each in recordings],
        written=written,
        **(written.model_dump(exclude={"demo_path"}) if written else _schedule(settings, steps, recordings[0].spec)),
    )
    return settings.model_copy(update={"behavioral_cloning": block})


def _schedule(settings: TrainerSettings, demonstrated: int, spec: BehaviorSpec) -> dict[str, Any]:
    own = settings.hyperparameters
    if isinstance(own, FastSACHyperparameters):
        return {}  # It replays them beside its own steps.
    size = max(_BATCH_SIZE, settings.network_settings.sequence_length)
    if isinstance(own, OffPolicyHyperparameters):  # It clones after every gradient step.
        samples, between_rounds, rounds = size, own.steps_per_update, _FADE_GRADIENT_STEPS
    else:
        samples, between_rounds, rounds = _MOST_SAMPLES, getattr(own, "buffer_size", 0), _FADE_UPDATES
    minibatches = max(min(demonstrated, samples) // size, 1)
    has_images = any(len(sensor.shape) > 2 for sensor in spec.observation_specs)
    return {
        "strength": _RATE / (own.learning_rate or _RATE),
        "steps": max(int(rounds * between_rounds), _FADE_STEPS),
        "batch_size": size,
        "samples_per_update": samples,
        "num_epoch": max(math.ceil(between_rounds / _STEPS_PER_MINIBATCH / minibatches), 1),
        "first_epochs": math.ceil((_FIRST_MINIBATCHES_OF_IMAGES if has_images else _FIRST_MINIBATCHES) / minibatches),
    }


def start_cloning(trainer: Learner, checkpoint: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """Gives what later checkpoints must hold, by key. `checkpoint` is the one that the run goes on from, or empty.

    Only a new recording starts the fading anew. Otherwise every Play would pull a good agent back to its teacher."""
    if not isinstance(block := trainer.settings.behavioral_cloning, DemoCloning):
        return {}
    if not hasattr(trainer, "demonstrator"):
        raise SettingsError(f"{type(trainer).__name__} does not learn from demonstrations.\nFix: leave out --demo.")
    block.first_step = trainer.step
    if (before := checkpoint.get(_KEY)) and before["steps"] and set(block.checksums) <= set(before["checksums"]):
        block.first_step, block.first_epochs = trainer.step - before["steps"], 0
    return {_KEY: lambda: {"checksums": block.checksums, "steps": block.steps_done(trainer.step)}}
