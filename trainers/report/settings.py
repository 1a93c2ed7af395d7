"""The settings that runs really had, and where they differ."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.fields import WITH_ADDITIONS

Key = tuple[str, ...]
Settings = dict[Key, str]

SEED, ENV_PATH = ("env_settings", "seed"), ("env_settings", "env_path")
INITIALIZE_FROM = ("checkpoint_settings", "initialize_from")
# These change nothing that is learned.
_BOOKKEEPING = re.compile(
    r"checkpoint_settings\.(?!initialize_from)|debug$|stats_writers|.*sampler_parameters\.seed$"
    r"|env_settings\.(seed|base_port|editor_port|timeout_wait|listen_host)$|behaviors\..*\.labels\."
)


class Difference(NamedTuple):
    """A setting, or a whole block of them, and its value in each run: '' where the run has no such thing."""

    key: Key
    values: list[str]


def resolve(stored: Any, behaviors: Collection[str]) -> Settings:
    """From a configuration.yaml, with what it leaves to `default_settings` and to the defaults filled in."""
    if not isinstance(stored, Mapping):
        return {}
    data = dict(stored)
    listed, defaults = data.pop("behaviors", None), data.pop("default_settings", None)
    listed = listed if isinstance(listed, Mapping) else {}
    if isinstance(parameters := data.get("environment_parameters"), Mapping):
        data["environment_parameters"] = {name: _parameter(value) for name, value in parameters.items()}
    settings = dict(_flat(RunOptions().model_dump(mode="json", context=WITH_ADDITIONS))) | dict(_flat(data))
    for name in behaviors:
        own = listed.get(name, defaults) or {}
        settings |= _flat(_with_defaults(own), ("behaviors", name))
        settings |= _flat(own, ("behaviors", name))  # It may hold keys that only a user's extension knows.
    return settings


def _with_defaults(behavior: Any) -> Any:
    try:
        return TrainerSettings.from_stored(behavior).model_dump(mode="json", context=WITH_ADDITIONS)
    except ValueError:
        return {}


def _parameter(stored: Any) -> Any:
    """A constant is stored as a curriculum of one lesson, but written as a number."""
    match stored:
        case {"curriculum": [{"value": {"sampler_type": "constant", "sampler_parameters": {"value": value}}}]}:
            return value
        case {"ramp": {"easy": float() | int() as easy, "hard": float() | int() as hard}}:
            return f"a ramp from {easy:g} to {hard:g}"
    return stored


def _flat(data: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    if isinstance(data, list) and any(isinstance(item, Mapping) for item in data):
        data = dict(enumerate(data))
    if isinstance(data, Mapping):
        for name, item in data.items():
            yield from _flat(item, (*key, str(name)))
    elif isinstance(data, float):
        yield key, f"{data:.15g}"
    elif isinstance(data, str):
        yield key, data
    elif data is not None and data != []:
        yield key, json.dumps(data, default=str)


def without_bookkeeping(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if not _BOOKKEEPING.match(".".join(key))}


def differences(runs: Sequence[Settings]) -> list[Difference]:
    runs = [without_bookkeeping(settings) for settings in runs]
    blocks = [{key[:length] for key in settings for length in range(1, len(key))} for settings in runs]
    found: dict[Key, list[str]] = {}
    for key in dict.fromkeys(key for settings in runs for key in settings):
        concerned = [_applies(key, settings, runs) for settings in runs]
        values = [
            settings.get(key, "none") if applies else "" for settings, applies in zip(runs, concerned, strict=True)
        ]
        if len(set(values) - {""}) < 2:
            continue
        block = _missing_block(key, [own for own, applies in zip(blocks, concerned, strict=True) if applies])
        if block and len({settings[key] for settings in runs if key in settings}) == 1:
            # One row says that curiosity is on, rather than one for each of its settings.
            states = ["on" if block in own else "off" for own in blocks]
            found[block] = [state if applies else "" for state, applies in zip(states, concerned, strict=True)]
        else:
            found[key] = values
    return [Difference(key, values) for key, values in found.items()]


def _applies(key: Key, settings: Settings, runs: Sequence[Settings]) -> bool:
    """False for a behavior that the run does not have, and for a hyperparameter of another trainer."""
    if key[0] != "behaviors" or key in settings:
        return True
    type_key = (*key[:2], "trainer_type")
    if type_key not in settings:
        return False
    if key[2:3] != ("hyperparameters",):
        return True
    return any(key in other and other.get(type_key) == settings[type_key] for other in runs)


def _missing_block(key: Key, blocks: Sequence[set[Key]]) -> Key | None:
    """The outermost block around `key` that one of the runs lacks."""
    outermost = 1 if key[0] == "evaluation" else 2  # The other blocks at the top are never switched off.
    around = (key[:length] for length in range(outermost, len(key)))
    return next((block for block in around if any(block not in own for own in blocks)), None)
