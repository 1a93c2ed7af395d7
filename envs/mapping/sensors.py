"""Which sensor of a changed behavior is which, and where its elements have gone.

An element is a place on a sensor's last axis: a number of a vector, a feature of an entity, a channel of an image.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ObservationSpec

from envs.unity.rays import RayLayout, ray_layout, ray_layouts

GONE = -1
_STACKED = re.compile(r"StackingSensor_size(\d{1,3})_")
_SIMILAR_NAMES = 0.7


class Placement(NamedTuple):
    """Where an old sensor stands now. `change` says so in words, and `guess` is what the game does not confirm."""

    sensor: int  # Or GONE.
    elements: np.ndarray  # The new place of each old element, or GONE.
    change: str = ""
    guess: str = ""


class Sensor(NamedTuple):
    """A sensor without Unity's stacking. `values` [steps, size] are of its newest frame, if any are known."""

    name: str
    shape: tuple[int, ...]
    stacks: int
    values: np.ndarray | None

    @classmethod
    def of(cls, spec: ObservationSpec, values: np.ndarray | None) -> Sensor:
        name = "" if re.fullmatch(r"obs_\d+", spec.name) else spec.name  # That is only a position.
        sensor = cls(name, tuple(spec.shape), 1, values if len(spec.shape) == 1 else None)
        if (stacked := _STACKED.match(name)) and int(stacked[1]) and sensor.size % int(stacked[1]) == 0:
            return sensor._replace(name=name[stacked.end() :]).unstacked(int(stacked[1]))
        return sensor

    @property
    def size(self) -> int:
        return self.shape[-1]

    @property
    def stem(self) -> str:
        """Unity puts a vector's size into its name."""
        return re.sub(r"_size\d+", "", self.name)

    @property
    def kind(self) -> tuple[int, ...]:
        """Weights carry over between sensors of one kind. The number of entities is free, an image's sides are not."""
        return (len(self.shape), *self.shape[:-1]) if len(self.shape) > 2 else (len(self.shape),)

    def unstacked(self, stacks: int) -> Sensor:
        size = self.size // stacks
        values = None if self.values is None else self.values[:, self.size - size :]
        return Sensor(self.name, (*self.shape[:-1], size), stacks, values)


def place_sensors(old: Sequence[Sensor], new: Sequence[Sensor]) -> list[list[Placement]]:
    """For each old sensor, all the placements that could be right, the likeliest first."""
    partners = _pair(old, new)
    found = []
    for index, sensor in enumerate(old):
        gone = Placement(GONE, np.full(sensor.size * sensor.stacks, GONE), "is gone")
        if (partner := partners.get(index)) is None:
            found.append([gone])
        elif sensor.name and sensor.stem == new[partner].stem:
            found.append(list(_placements(sensor, new[partner], partner)))
        else:
            free = [i for i, other in enumerate(new) if i not in partners.values() and other.kind == sensor.kind]
            is_renamed = bool(sensor.name and new[partner].name)
            options = [
                each._replace(guess=each.guess or f"it is {'renamed to' if is_renamed else 'now'} {label(new, i)}")
                if is_renamed or free
                else each
                for i in [partner, *free]
                for each in _placements(sensor, new[i], i)
            ]
            found.append([*options, gone] if is_renamed else options)
    return found


def label(sensors: Sequence[Sensor], index: int) -> str:
    return repr(sensors[index].name) if sensors[index].name else f"sensor {index}"


def _pair(old: Sequence[Sensor], new: Sequence[Sensor]) -> dict[int, int]:
    """The new index of each old sensor that has one. Each rule pairs what the surer rules before it have left."""

    def likeness(a: Sensor, b: Sensor) -> float:
        return SequenceMatcher(None, a.stem, b.stem).ratio()

    rules: list[Callable[[Sensor, Sensor], object]] = [
        lambda a, b: a.name and a.name == b.name,
        lambda a, b: a.stem and a.stem == b.stem,
        lambda a, b: a.shape == b.shape or a.size * a.stacks == b.size * b.stacks,
        lambda a, b: not (a.name and b.name) or likeness(a, b) > _SIMILAR_NAMES,
    ]
    pairs = [(i, j) for i, a in enumerate(old) for j, b in enumerate(new) if a.kind == b.kind]
    pairs.sort(key=lambda pair: (-likeness(old[pair[0]], new[pair[1]]), abs(old[pair[0]].size - new[pair[1]].size)))
    partners: dict[int, int] = {}
    for rule in rules:
        for i, j in pairs:
            if i not in partners and j not in partners.values() and rule(old[i], new[j]):
                partners[i] = j
    return partners


def _placements(old: Sensor, new: Sensor, index: int) -> Iterator[Placement]:
    if not old.name and new.name and new.size and old.size % new.size == 0 and new.stacks > 1:
        old = old.unstacked(old.size // new.size)
    elif not new.name and _looks_stacked(new, old.size):
        new = new.unstacked(new.size // old.size)
    frames = np.arange(old.stacks)[:, None] + new.stacks - old.stacks  # The newest frame is the last.
    stacking = f"is stacked {new.stacks} deep, not {old.stacks}" if new.stacks != old.stacks else ""
    for elements, change, guess in _within_a_frame(old, new):
        stacked = np.where((frames >= 0) & (elements != GONE), frames * new.size + elements, GONE)
        yield Placement(index, stacked.ravel(), " and ".join(filter(None, [change, stacking])), guess)


def _looks_stacked(sensor: Sensor, size: int) -> bool:
    """At an episode's start, all frames but the newest are zeros."""
    if sensor.values is None or not 0 < size < sensor.size or sensor.size % size:
        return False
    return bool((~sensor.values[:, :-size].any(axis=1) & sensor.values[:, -size:].any(axis=1)).any())


def _within_a_frame(old: Sensor, new: Sensor) -> Iterator[tuple[np.ndarray, str, str]]:
    """(elements, change, guess) of each way in which the sensor may have changed."""
    elements, added = np.arange(old.size), new.size - old.size
    if (layouts := _ray_layouts(old, new)) and layouts[0] != layouts[1]:
        yield from _moved_rays(*layouts)
    elif not added:
        yield elements, "", ""
    else:
        unit = {1: "numbers", 2: "numbers for each entity"}.get(len(old.shape), "channels")
        shared = min(old.size, new.size)
        for start in range(shared, -1, -1):
            moved = np.where(elements < start, elements, np.where(elements + added < start, GONE, elements + added))
            where = "at its end" if start == shared else f"at index {start}"
            guess = f"the {abs(added)} {'new' if added > 0 else 'removed'} {'is' if abs(added) == 1 else 'are'} {where}"
            yield moved, f"has {new.size} {unit}, not {old.size}", guess


def _ray_layouts(old: Sensor, new: Sensor) -> tuple[RayLayout, RayLayout] | None:
    """The likeliest pair. Of rays and tags, people seldom change both at once."""

    def is_rays(sensor: Sensor) -> bool:
        return "ray" in sensor.name.lower() if sensor.values is None else bool(ray_layout(sensor.name, sensor.values))

    if len(old.shape) != 1 or not (all if old.size == new.size else any)(map(is_rays, (old, new))):
        return None
    before, after = ([each for each in ray_layouts(s.size, s.values) if each.stacks == 1] for s in (old, new))
    pairs = [(a, b) for b in after for a in before]
    return min(pairs, key=lambda p: (p[0].rays != p[1].rays) + (p[0].tags != p[1].tags), default=None)


def _moved_rays(old: RayLayout, new: RayLayout) -> Iterator[tuple[np.ndarray, str, str]]:
    counts = [(old.rays, new.rays, "rays"), (old.tags, new.tags, "tags")]
    change = "has " + " and ".join(f"{now} {what}, not {was}" for was, now, what in counts if was != now)
    fans = [(np.arange(old.rays), "")] if old.rays == new.rays else list(_fans(old, new))
    tags, added = np.arange(old.tags + 2), new.tags - old.tags
    shared = min(old.tags, new.tags)
    for rays, fan in fans:
        for start in range(shared, -1, -1) if added else [shared]:
            within = np.where(tags < start, tags, np.where(tags + added < start, GONE, tags + added))
            elements = np.where(
                (rays[:, None] == GONE) | (within == GONE), GONE, rays[:, None] * (new.tags + 2) + within
            )
            where = "at its end" if start == shared else f"at index {start}"
            guesses = [fan, f"the list of tags changed {where}" if added else ""]
            yield elements.ravel(), change, " and ".join(filter(None, guesses))


def _fans(old: RayLayout, new: RayLayout) -> Iterator[tuple[np.ndarray, str]]:
    """The new index of each old ray. The wire tells neither the angles nor the order."""
    same_width = (new.rays // 2) / max(old.rays // 2, 1)
    for order, sort in (("", list), (", from left to right", sorted)):
        places = sort(new.places)
        for stretch, guess in ((same_width, "Max Ray Degrees is as it was"), (1, "the new rays widen the fan")):
            angles = np.array(sort(old.places)) * stretch
            rays = np.full(old.rays, GONE)
            for ray in np.argsort(-np.abs(angles - angles.round()), kind="stable"):  # The nearest comes last, and wins.
                if (place := round(angles[ray])) in places:
                    rays[rays == places.index(place)] = GONE
                    rays[ray] = places.index(place)
            yield rays, guess + order
