"""Key paths: where a setting stands in a file, and which ones a short or dotted name in a sweep means."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from trainers.settings.behavior import CloningSettings, SelfPlaySettings, TrainerSettings
from trainers.settings.fields import WITH_ADDITIONS
from trainers.settings.network import MemorySettings
from trainers.settings.rewards import REWARD_SIGNALS
from trainers.settings.run import RunOptions
from trainers.settings.unknown_keys import nearest
from trainers.settings.yaml.blocks import Block, Line

KeyPath = tuple[str, ...]  # Keys from the top of the file. An item of a list has its number as its key.

_PARAMETERS = "environment_parameters"
_SWITCHED_OFF = {
    "network_settings": {"memory": dict.fromkeys(MemorySettings.model_fields)},
    "self_play": dict.fromkeys(SelfPlaySettings.model_fields),
    "behavioral_cloning": dict.fromkeys(CloningSettings.model_fields),
    "reward_signals": {name: dict.fromkeys(kind.model_fields) for name, kind in REWARD_SIGNALS.items()},
}


def all_key_paths(options: RunOptions, written: Block) -> dict[KeyPath, bool]:
    """Every setting that a trial may change, and whether its block is in use."""
    dump = full_dump(options)
    owners: list[KeyPath] = [("behaviors", name) for name in options.behaviors]
    if options.default_settings or not owners:
        owners.append(("default_settings",))
    paths = [path for key in ("env_settings", "engine_settings", "torch_settings") for path in _below(dump, (key,))]
    paths += _below(written, (_PARAMETERS,))
    unused: list[KeyPath] = []
    for owner in owners:
        # Connectors have several written forms, so their parameters are looked for as they were written.
        own = value_at(dump, owner) | {"connectors": value_at(written, (*owner, "connectors"))}
        paths += [(*owner, *path) for path in _below(own, ())]
        unused += [(*owner, *path) for path in _below(_SWITCHED_OFF, ())]
    return dict.fromkeys(unused, False) | dict.fromkeys(paths, True)


def full_dump(options: RunOptions) -> dict[str, Any]:
    complete = options.model_copy(update={"default_settings": options.default_settings or TrainerSettings()})
    return complete.model_dump(mode="json", context=WITH_ADDITIONS, exclude={"sweep"})


def find_key_paths(name: str, paths: Mapping[KeyPath, bool]) -> tuple[str, list[KeyPath]]:
    """(its full name, its paths). Any key but the last may be left out; with no behavior named, all are meant."""
    name = name.replace("*.", "")
    found = [path for path in paths if name.endswith(path[-1]) and _is_short_for(name, path)]
    if not found and name.startswith(f"{_PARAMETERS}.") and name.count(".") == 1:
        return name, [tuple(name.split("."))]  # Only the game knows its parameters.
    if not found:
        guess = nearest(name.rpartition(".")[2], {path[-1] for path in paths})
        if any(name.endswith(f".{path[-1]}") for path in paths):
            guess = " Check the names of the behavior and blocks before its last key."
        raise ValueError(f"it is not a setting that a sweep of this file can vary.{guess}")
    # A setting wins if its block is in use, then if it is nested less deeply, then if it is a hyperparameter.
    rank = {path: (not paths[path], len(_within_behavior(path)), "hyperparameters" not in path) for path in found}
    first = min(rank.values())
    meant, *others = sorted({_within_behavior(path) for path in found if rank[path] == first})
    if others:
        raise ValueError(f"it may mean {' or '.join('.'.join(own) for own in [meant, *others])}; write which")
    found = [path for path in found if _within_behavior(path) == meant]
    means_all = len(found) == sum(_within_behavior(path) == meant for path in paths)
    return ".".join(meant if means_all or len(found) > 1 else found[0]), found


def _is_short_for(name: str, path: KeyPath) -> bool:
    return bool(re.fullmatch("".join(f"({re.escape(key)}\\.)?" for key in path[:-1]) + re.escape(path[-1]), name))


def _within_behavior(path: KeyPath) -> KeyPath:
    """Without the leading `behaviors` and name, or `default_settings`."""
    return path[{"behaviors": 2, "default_settings": 1}.get(path[0], 0) :]


def _children(data: Any) -> Mapping[str, Any]:
    if isinstance(data, list):
        return {str(index): item for index, item in enumerate(data)}
    return data if isinstance(data, Mapping) else {}


def _below(data: Any, path: KeyPath) -> Iterator[KeyPath]:
    for key in _children(value_at(data, path)):
        yield (*path, key)
        yield from _below(data, (*path, key))


def value_at(data: Any, path: KeyPath) -> Any:
    for key in path:
        data = _children(data).get(key)
    return data


def with_value(data: Any, path: KeyPath, value: Any, line: Line | None) -> Any:
    """A copy of `data`, with `value` at `path` as if it stood on `line`."""
    key = path[0]
    changed = Block(_children(data))
    if len(path) == 1:
        changed.put(key, value, line)
    else:
        # A file that lists no signals has the game's reward, and must not lose it to the signal that is added.
        section = changed.get(key) or ({"extrinsic": {}} if key == "reward_signals" else None)
        changed[key] = with_value(section, path[1:], value, line)
    return list(changed.values()) if isinstance(data, list) else changed
