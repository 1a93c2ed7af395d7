"""Which model plays which behavior of the game, and whether it fits."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from envs.game import Behavior, Game, spaces_of, survey
from trainers.errors import CheckpointError, PlayCoachError
from trainers.evaluation.players import Model
from trainers.evaluation.worker import Lineup
from trainers.export.metadata import ModelMetadata
from trainers.policy.checkpoint import behavior_in
from trainers.system.files import behavior_file_name

logger = logging.getLogger(__name__)


class Scene(NamedTuple):
    """What a game has, by behavior name. Each team of a behavior may have `sensor_names` of its own."""

    behaviors: dict[str, Behavior]
    sensor_names: dict[str, list[tuple[str, ...]]]


class Choice(NamedTuple):
    """What the user has said. `behavior` is the one to score, which a model of one behavior plays whatever its name."""

    behavior: str | None = None
    ignores_sensor_names: bool = False


def scene_finder(models: Sequence[Model], chosen: str | None, repeatable: bool) -> Callable[[Game], Scene]:
    """It looks for longer while a behavior of the models is missing. It goes to workers, so it holds only names."""
    awaited = [names for model in models for names in _awaited(model) if not chosen or len(model.names) > 1]
    awaited += [[chosen]] if chosen else []

    def find(game: Game) -> Scene:
        behaviors = survey(game, lambda found: all(_first_of(names, found) for names in awaited), repeatable)
        names = {name: [spaces_of(game, key).names for key in each.keys] for name, each in behaviors.items()}
        return Scene(behaviors, names)

    return find


def cast(models: Sequence[Model], scene: Scene, choice: Choice) -> dict[str, Lineup]:
    """By label. Models that are all of different behaviors play together, as one."""
    lineups = {str(model.path): _lineup(model, scene, choice) for model in models}
    names = [name for lineup in lineups.values() for name in lineup]
    if len(set(names)) == len(names):
        lineups = {" + ".join(lineups): {name: player for each in lineups.values() for name, player in each.items()}}
    scored = {choice.behavior} if choice.behavior else set(names)
    for label, lineup in lineups.items():
        if not scored <= lineup.keys():
            raise PlayCoachError(
                f"The models cannot be compared: {label} plays {list(lineup)}, but together they play "
                f"{sorted(scored)}.\nFix: give models of the same behaviors, or one model for each behavior."
            )
    return lineups


def _lineup(model: Model, scene: Scene, choice: Choice) -> Lineup:
    parts = parts_of(model, scene.behaviors, choice.behavior)
    model.warn_of_faults(scene.behaviors[next(iter(parts))].package_version)
    if unused := [own for own in model.names if own not in parts.values()]:
        logger.warning("%s of '%s' did not appear in the game.", ", ".join(map(repr, unused)), model.path)
    if not choice.ignores_sensor_names:
        for name, own in parts.items():
            _require_same_sensors(model.path, model.metadata(own), name, scene)
    return {name: model.player(own, scene.behaviors[name].spaces) for name, own in parts.items()}


def parts_of(model: Model, behaviors: Collection[str], chosen: str | None) -> dict[str, str]:
    """The model's own name for each behavior of the game that it plays."""
    if len(model.names) > 1:
        parts = {name: name for name in model.names if name in behaviors}
        if parts and (chosen is None or chosen in parts):
            return parts
    elif name := _first_of([chosen], behaviors) if chosen else _sole_part(model, behaviors):
        return {name: model.names[0]}
    raise PlayCoachError(
        f"The model '{model.path}' is of {model.names}, and the game has the behaviors {list(behaviors)}.\n"
        "Fix: name the one that it plays with --behavior."
    )


def _sole_part(model: Model, behaviors: Collection[str]) -> str | None:
    """The only behavior of a game will do under any name, unless the model is known to be its numbered twin's."""
    likely, unlikely = _names_of(model)
    if name := _first_of([*likely, *unlikely], behaviors):
        return name
    if len(behaviors) == 1 and re.sub(r"-\d+$", "", likely[0]) not in behaviors:
        return next(iter(behaviors))
    return None


def _awaited(model: Model) -> list[list[str]]:
    """For each of the model's behaviors, the names of which one should appear."""
    return [[name] for name in model.names] if len(model.names) > 1 else [_names_of(model)[0]]


def _names_of(model: Model) -> tuple[list[str], list[str]]:
    """The behaviors that a model of one may be for: (those worth waiting for, those to take if none of them comes).

    A file's name comes first, unless a run gave it. Player-2.onnx may be Player-2's, or Player's at step 2.
    """
    if model.path.suffix.lower() != ".onnx":
        return model.names, []
    stem, bare, stored = unquote(model.path.stem), behavior_in(model.path), model.metadata(model.names[0])
    is_numbered = re.search(r"-\d+$", stem)
    if stem in (stored.behavior, f"{stored.behavior}-{stored.step}"):
        return [stored.behavior], []
    if model.path.with_suffix("").is_dir():  # A run's final model lies beside its behavior's folder.
        return [stem, stored.behavior], []
    if is_numbered and stored.behavior in ("", bare):
        return [stem], [bare]
    return [stem, bare, stored.behavior], []


def _first_of(wanted: Sequence[str], names: Collection[str]) -> str | None:
    """A behavior's name in that of a file may be shortened."""
    known = {unquote(behavior_file_name(name)): name for name in names} | {name: name for name in names}
    return next((known[name] for name in wanted if name in known), None)


def _require_same_sensors(path: Path, stored: ModelMetadata, name: str, scene: Scene) -> None:
    """Sensors of other shapes are refused by the player itself."""
    in_game = [names for names in scene.sensor_names[name] if len(names) == len(stored.sensor_names)]
    if stored.sensor_names and in_game and stored.sensor_names not in in_game:
        is_swap = sorted(stored.sensor_names) == sorted(in_game[0])
        raise CheckpointError(
            f"The model '{path}' does not fit the game: it was trained on the sensors {list(stored.sensor_names)}, "
            f"and {name!r} now has {list(in_game[0])}{', in another order' if is_swap else ''}. Unity feeds sensors "
            "in the order of their names, so the model may take one for another.\n"
            "Fix: restore the names, or train again. If each still has its place, add --ignore-sensor-names."
        )
