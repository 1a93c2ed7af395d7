"""The settings of a launch that goes on from a run: the stored ones, with a file and flags laid over them."""

from __future__ import annotations

import glob
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from trainers.settings.behavior import BASELINE_NAMES, own_spelling
from trainers.settings.fields import WITH_ADDITIONS, plain_data
from trainers.settings.hyperparameters import HYPERPARAMETERS
from trainers.settings.inheritance import inherit, signals_in_our_spelling
from trainers.settings.parameters import Parameter
from trainers.settings.problems import Report
from trainers.settings.run import CheckpointSettings, RunOptions
from trainers.settings.unknown_keys import is_near_miss
from trainers.settings.yaml.blocks import Block, line_of, overlay
from trainers.system.files import user_path

Key = tuple[str, ...]

_FOR_A_BUILD = ("env_args", "num_envs", "ray_address", "timeout_wait")
_NOT_FOR_WATCHING = ("num_envs", "ray_address", "no_graphics", "no_graphics_monitor", "max_time")
_PATHS = ("env_path", "demo_path", "demos", "rivals")
# Unset, these take their value from another key. A stored file has them written out.
_FOLLOWERS = {
    "learning_rate_schedule": ("beta_schedule", "epsilon_schedule"),
    "steps_per_update": ("reward_signal_steps_per_update",),
    "save_steps": ("team_change",),
}


def earlier_run(mode: CheckpointSettings) -> Path | None:
    """The run whose checkpoints a launch goes on with, or plays."""
    if not (mode.resume or mode.inference):
        return None
    name = mode.run_id if mode.resume or not mode.initialize_from else user_path(mode.initialize_from)
    return user_path(mode.results_dir) / name


def over_stored(stored: Block, written: Block, complete: Collection[str], report: Report) -> Block:
    """`written` is what the file and the flags say, and `complete` are its behaviors that inherit nothing.

    Each behavior of `stored` comes out complete."""
    merged = overlay(stored, written)
    _replace_parameters(merged, stored, written)
    if isinstance(merged.get("evaluation"), Block):
        _replace_parameters(merged["evaluation"], _block(stored, "evaluation"), _block(written, "evaluation"))
    defaults, listed = written.get("default_settings"), _block(written, "behaviors")
    if isinstance(defaults, Mapping) and stored.get("default_settings"):
        merged["default_settings"] = _behavior_over(_block(stored, "default_settings"), defaults)
    for name, before in _block(stored, "behaviors").items():
        inherited = None if name in complete else defaults
        own = inherit(listed.get(name) or Block(), inherited, None)
        if isinstance(own, Mapping) and isinstance(merged["behaviors"], Block):
            if isinstance(inherited, Mapping) and not inherited.get("reward_signals") and own.get("reward_signals"):
                own = overlay({"reward_signals": {"extrinsic": {}}}, own)  # Every default_settings has that one.
            merged.child("behaviors", None)[name] = _behavior_over(Block(before), own)
        for other in listed:
            if name not in listed and other not in stored["behaviors"] and is_near_miss(other, name):
                report.error(
                    line_of(listed, other),
                    f"the run has no behavior {other!r}. Did you mean {name!r}? If the game has both, list both.",
                )
    return merged


def changes(before: RunOptions, after: RunOptions, stored: Block | None = None) -> list[str]:
    """A line for each setting, or whole block, that differs.

    `stored` is the file that `before` was read from, without the modules that know the keys of a user's own classes."""
    old, new = (each.model_dump(mode="json", context=WITH_ADDITIONS) for each in (before, after))
    _add_own_keys(old, new, stored)
    for data, options in ((old, before), (new, after)):
        data["checkpoint_settings"] = {"max_time": options.checkpoint_settings.max_time}
        data["environment_parameters"] = {name: _brief(each) for name, each in options.environment_parameters.items()}
        if options.behaviors:  # Each behavior shows what it inherits.
            del data["default_settings"]
        del data["debug"], data["sweep"]
    return list(_differences(old, new, ()))


def _brief(parameter: Parameter) -> Any:
    lessons = parameter.curriculum
    if parameter.ramp:
        return f"a ramp {parameter.ramp}"
    if len(lessons) == 1:
        return str(lessons[0].value)
    return {lesson.name: lesson.model_dump(exclude={"name"}) | {"value": str(lesson.value)} for lesson in lessons}


def _add_own_keys(old: Any, new: Any, stored: Any) -> None:
    if all(isinstance(each, dict) for each in (old, new, stored)):
        for key in new.keys() & stored.keys():
            _add_own_keys(old.setdefault(key, plain_data(stored[key])), new[key], stored[key])


def _differences(old: Any, new: Any, key: Key) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            # Another trainer has other hyperparameters.
            if key[-1:] != ("hyperparameters",) or (name in old and name in new):
                yield from _differences(old.get(name), new.get(name), (*key, name))
    elif old != new:
        was, now = ("unset" if each is None else "set" if isinstance(each, dict) else each for each in (old, new))
        yield f"{'.'.join(key)}: was {was}, is now {now}"


def _block(data: Mapping[str, Any], key: str) -> Block:
    return value if isinstance(value := data.get(key), Block) else Block(value if isinstance(value, Mapping) else None)


def for_launch(stored: Block, written: Block, run: Path, plays_only: bool) -> Block:
    """`stored`, without what described only the launch that stored it."""
    mode, env = stored.child("checkpoint_settings", None), stored.child("env_settings", None)
    if folder := _working_folder(run, mode):
        _find_paths_in(folder, stored)
    for key in mode.keys() - {"max_time"}:
        del mode[key]
    stored.pop("debug", None)
    if _block(written, "env_settings").get("env_path", "unsaid") is None and env.get("env_path"):
        for key in _FOR_A_BUILD:
            env.pop(key, None)
    for key in _NOT_FOR_WATCHING if plays_only else ():
        for block in (mode, env, stored.child("engine_settings", None)):
            block.pop(key, None)
    return stored


def _working_folder(run: Path, mode: Block) -> Path | None:
    """Where the run was launched, if that shows, and is not here."""
    if not all(isinstance(mode.get(key), str) for key in ("results_dir", "run_id")):
        return None
    tail, parts = (user_path(mode["results_dir"]) / mode["run_id"]).parts, run.resolve().parts
    folder = Path(*parts[: -len(tail)]) if parts[-len(tail) :] == tail != parts else None
    return None if folder == Path.cwd().resolve() else folder


def _find_paths_in(folder: Path, data: Block) -> None:
    for key, value in data.items():
        if isinstance(value, Block):
            _find_paths_in(folder, value)
        elif key in _PATHS:
            data[key] = (
                [_found_in(folder, each) for each in value] if isinstance(value, list) else _found_in(folder, value)
            )


def _found_in(folder: Path, value: Any) -> Any:
    if not isinstance(value, str) or value in BASELINE_NAMES:
        return value
    path = folder / user_path(value)
    return (
        str(path) if any(path.parent.glob(f"{glob.escape(path.name)}*")) else value
    )  # A build's suffix may be left out.


def _replace_parameters(merged: Block, stored: Block, written: Block) -> None:
    """Each is replaced as a whole, and null removes it."""
    key = "environment_parameters"
    if isinstance(written.get(key), Mapping):
        parameters = merged.child(key, None)
        for name, value in written[key].items():
            parameters[name] = value
            if value is None and name in _block(stored, key):
                del parameters[name]


def _behavior_over(stored: Block, written: Mapping[str, Any]) -> Block:
    stored, written = Block(stored), signals_in_our_spelling(written)
    if own_spelling(written.get("trainer_type") or stored.get("trainer_type"), HYPERPARAMETERS) not in (
        stored.get("trainer_type"),
        "auto",
    ):
        stored.pop("hyperparameters", None)
    if isinstance(signals := written.get("reward_signals"), Mapping) and signals:  # It lists all that there are.
        kept = stored.child("reward_signals", None)
        for name in kept.keys() - signals.keys():
            del kept[name]
    for name in ("hyperparameters", "self_play"):
        for key, value in _block(written, name).items():
            if stored.get(name) and plain_data(value) != plain_data(stored[name].get(key)):
                for follower in _FOLLOWERS.get(key, ()):
                    stored.child(name, None).pop(follower, None)
    return overlay(stored, written)
