"""What has changed from one run of a behavior to the next, in words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from trainers.report.runs import Run
from trainers.report.settings import INITIALIZE_FROM, Difference, differences
from trainers.results.diagnostics.journal import BehaviorData


def changes(before: Run, after: Run, behavior: str) -> list[str]:
    found: list[str] = []
    old, new = before.recorded(behavior), after.recorded(behavior)
    if old.game_sensors and new.game_sensors:
        found += _sensor_changes(_sensors(old), _sensors(new))
        if _actions(old) != _actions(new):
            found.append(f"Actions: {_actions(old)} -> {_actions(new)}")
    found += [f"{'.'.join(key)}: {was} -> {now}" for key, (was, now) in changed_settings(before, after, behavior)]
    if source := after.settings.get(INITIALIZE_FROM):
        found.append(f"It starts from the weights of {source}")
    return found


def changed_settings(before: Run, after: Run, behavior: str) -> list[Difference]:
    """Those that concern this behavior. The keys of its own start below its name."""
    found = []
    for key, values in differences([before.settings, after.settings]) if before.settings and after.settings else ():
        if key[:2] == ("behaviors", behavior):
            found.append(Difference(key[2:], values))
        elif key[0] != "behaviors" and key != INITIALIZE_FROM:
            found.append(Difference(key, values))
    return found


def _sensors(data: BehaviorData) -> dict[str, str]:
    """The shape of each, by name. Old packages send no names."""
    shapes: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for index, sensor in enumerate(data.game_sensors):
        # Unity puts a vector sensor's size into its name, but it stays the same sensor when that changes.
        name = re.sub(r"_size\d+", "", sensor.name) or str(index)
        seen[name] += 1
        shapes[name if seen[name] == 1 else f"{name} ({seen[name]})"] = "x".join(map(str, sensor.shape))
    return shapes


def _sensor_changes(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    for name in old | new:
        if name not in old:
            yield f"Sensor {name} is new, of size {new[name]}"
        elif name not in new:
            yield f"Sensor {name} is gone"
        elif old[name] != new[name]:
            yield f"Sensor {name}: size {old[name]} -> {new[name]}"


def _actions(data: BehaviorData) -> str:
    kinds = [f"{data.continuous_actions} continuous"] if data.continuous_actions else []
    if data.branches:
        kinds.append(f"discrete branches {list(data.branches)}")
    return " and ".join(kinds) or "none"
