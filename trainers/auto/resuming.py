"""Auto in a run. It chooses once for each behavior, and every later launch goes on with that choice."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from envs.game import Behavior
from trainers.auto.choice import AUTO, choose, explain, is_ignored
from trainers.errors import SettingsError
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.run_folder import RunFolder
from trainers.results.training_status import TrainingStatus
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.fields import WITH_ADDITIONS
from trainers.settings.hyperparameters import HYPERPARAMETERS
from trainers.settings.resuming import earlier_run
from trainers.system.files import behavior_folder_in

logger = logging.getLogger(__name__)

_GOES_ON_FROM = ("ppo", "sac", "poca", "fast_ppo", "fast_sac", "fast_poca")


def keep_stored_choices(options: RunOptions, stored: RunOptions, status: TrainingStatus) -> None:
    """A command that started a run with auto may be repeated with --resume, and so may its file without --auto."""
    for name, before in stored.behaviors.items():
        if before.trainer_type == AUTO or not (settings := options.behaviors.get(name, options.default_settings)):
            continue
        if settings.trainer_type == AUTO or (status.is_by_auto(name) and settings.trainer_type != before.trainer_type):
            options.behaviors[name] = _with_trainer_of(before, settings, name)


def settings_by_auto(name: str, behavior: Behavior, settings: TrainerSettings, run: RunFolder) -> TrainerSettings:
    """For a behavior that is left to auto, and that the run's configuration.yaml has no choice for."""
    from trainers.results.checkpoints import newest_sound  # It loads torch.
    from trainers.results.starting import place_to_start_from

    earlier = earlier_run(run.options.checkpoint_settings)
    if earlier and (found := newest_sound(run, behavior_folder_in(earlier, name))) and "policy" in found[1]:
        return _with_trainer_of(TrainerSettings.from_stored(found[1]["policy"]["settings"]), settings, name)
    place = place_to_start_from(name, settings, run)
    policy = read_checkpoint(place.checkpoint).get("policy") if place else None
    before = TrainerSettings.from_stored(policy["settings"]) if policy else None
    choice = choose(behavior, settings, before if before and before.trainer_type in _GOES_ON_FROM else None)
    logger.info("%s", explain(name, behavior, choice))
    run.status.set_auto(name, choice.settings.trainer_type)
    return choice.settings


def _with_trainer_of(before: TrainerSettings, settings: TrainerSettings, name: str) -> TrainerSettings:
    """`settings`, with all that auto would decide as it was `before`."""
    if (trainer := before.trainer_type) not in HYPERPARAMETERS:
        raise SettingsError(f"{name!r} was trained with {trainer}, and goes on with it.\nFix: leave out auto.")
    logger.log(
        logging.INFO if settings.trainer_type == AUTO else logging.WARNING,
        "%s goes on with %s and its stored settings, not with %s. To change those, write trainer_type: %s beside them. "
        "For another trainer, use --initialize-from under a new --run-id.",
        *(name, trainer, "a new choice of auto" if settings.trainer_type == AUTO else settings.trainer_type, trainer),
    )
    data, stored = (each.model_dump(context=WITH_ADDITIONS) for each in (settings, before))
    for block, key, value in _decided(data, stored, ""):
        block[key] = value
    if settings.summary_freq == TrainerSettings().summary_freq:
        data["summary_freq"] = before.summary_freq
    return TrainerSettings.of(data | {key: stored[key] for key in ("trainer_type", "hyperparameters")})


def _decided(data: dict[str, Any], stored: Mapping[str, Any], prefix: str) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """(block of `data`, key, stored value) for each setting that auto decides."""
    for key, value in stored.items():
        if is_ignored(prefix + key):
            yield data, key, value
        elif isinstance(value, Mapping) and isinstance(data.get(key), dict):
            yield from _decided(data[key], value, f"{prefix}{key}.")
