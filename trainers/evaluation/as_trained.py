"""The game as a model was trained in it: the environment parameters in their current lessons, and the engine."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from envs.adapters import is_adapter_path
from trainers.errors import PlayCoachError, SettingsError
from trainers.evaluation.players import Model
from trainers.results.training_status import TrainingStatus
from trainers.settings import RunOptions
from trainers.settings.parameters import Lesson, Parameter, current_lessons
from trainers.settings.stored import CONFIGURATION, read_run_settings

logger = logging.getLogger(__name__)

_DEEPEST = 3  # A model lies at most in run/behavior/levels.
_ENGINE_KEYS = ("time_scale", "capture_frame_rate", "quality_level")  # These can change what an agent meets.


def run_of(path: Path) -> Path | None:
    """The run folder that `path` is, or lies in."""
    for folder in [path, *path.resolve().parents[:_DEEPEST]]:
        if (folder / CONFIGURATION).is_file() and (any(folder.glob("*/checkpoint.pt")) or any(folder.glob("run_logs"))):
            return folder
    return None


def as_trained(options: RunOptions, models: Sequence[Model]) -> RunOptions:
    """`options`, with what they leave open as the models were trained."""
    options = options.model_copy(deep=True)
    by_model: dict[Path, Mapping[str, Lesson]] = {}
    for model in models:
        if (run := run_of(model.path)) and (stored := _stored_settings(run)):
            status = TrainingStatus(run)
            status.read(missing_ok=True)
            by_model[model.path] = current_lessons(stored.environment_parameters, status.lessons())
            _take_game_settings(options, stored)
        # A file may be from an earlier lesson. But those of one run can only be compared in one lesson, the run's.
        is_by_itself = model.path not in by_model or (model.path.is_file() and len(models) == 1)
        if is_by_itself and (own := model.metadata(model.names[0]).parameters) is not None:
            by_model[model.path] = {name: Lesson(name=name, value=value) for name, value in own.items()}
    if is_adapter_path(options.env_settings.env_path or ""):
        return options
    decided = set(options.environment_parameters)
    taken = []
    for name in dict.fromkeys(name for lessons in by_model.values() for name in lessons if name not in decided):
        lesson = _common_lesson(name, by_model)
        options.environment_parameters[name] = Parameter(curriculum=[Lesson(name=name, value=lesson.value)])
        taken.append(f"{name}={lesson.value.brief()}" + (f" (lesson {lesson.name!r})" if lesson.name != name else ""))
    if taken:
        logger.info("Playing as it was trained, with %s. --parameter changes one.", ", ".join(taken))
    return options


def _stored_settings(run: Path) -> RunOptions | None:
    try:
        return read_run_settings(run)
    except SettingsError as error:
        raise SettingsError(
            f"The run '{run}' cannot be played as it was trained. {error}\nOr add --game-defaults."
        ) from error


def _take_game_settings(options: RunOptions, stored: RunOptions) -> None:
    """What is taken counts as set, so the first model's run decides."""
    env, engine = options.env_settings, options.engine_settings
    wanted: list[tuple[BaseModel, BaseModel, str]] = [(engine, stored.engine_settings, key) for key in _ENGINE_KEYS]
    wanted.append((env, stored.env_settings, "image_order"))
    if env.env_path and Path(env.env_path).resolve() == Path(stored.env_settings.env_path or "").resolve():
        wanted.append((env, stored.env_settings, "env_args"))
    for own, theirs, key in wanted:
        if key not in own.model_fields_set and (value := getattr(theirs, key)) != getattr(own, key):
            setattr(own, key, value)
            logger.info("Playing as it was trained, with %s: %s.", key, value)


def _common_lesson(name: str, by_model: Mapping[Path, Mapping[str, Lesson]]) -> Lesson:
    values = {path: own[name].value.brief() if name in own else "no value" for path, own in by_model.items()}
    if len(set(values.values())) > 1:
        listed = "".join(f"    {path}: {value}\n" for path, value in values.items())
        raise PlayCoachError(
            f"The models were trained with different values of {name!r}, and must play the same game:\n{listed}"
            f"Fix: choose a value with --parameter {name}=VALUE, or leave it to the game with --game-defaults."
        )
    return next(iter(by_model.values()))[name]
