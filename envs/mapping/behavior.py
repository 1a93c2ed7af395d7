"""The mapping of a whole behavior, and old observations and actions in their new form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from envs.mapping.sensors import GONE, Placement, Sensor, label, place_sensors


@dataclass(frozen=True, eq=False)
class BehaviorMapping:
    """Where each sensor element and action of `old` stands in `new`.

    Continuous actions, and the choices of a branch, keep their places: Unity's code reads them by index.
    """

    old: BehaviorSpec
    new: BehaviorSpec
    sensors: tuple[Placement, ...]  # One for each old sensor.
    branches: tuple[int, ...]  # The new index of each old branch, or GONE.
    alternatives: tuple[Sequence[Placement], ...]  # For each old sensor, all that could be right.

    @property
    def is_identity(self) -> bool:
        """Whether arrays of the old form are right as they are. Names may differ."""
        before, after = ([tuple(s.shape) for s in spec.observation_specs] for spec in (self.old, self.new))
        in_place = all(
            each.sensor == index and (each.elements == np.arange(len(each.elements))).all()
            for index, each in enumerate(self.sensors)
        )
        return before == after and in_place and _actions(self.old) == _actions(self.new)

    def source(self, sensor: int) -> tuple[int, np.ndarray]:
        """Of a new sensor: (the old one, the old place of each of its elements), with GONE for what is new."""
        sources = np.full(self.new.observation_specs[sensor].shape[-1], GONE)
        for index, placement in enumerate(self.sensors):
            if placement.sensor == sensor:
                kept = placement.elements != GONE
                sources[placement.elements[kept]] = np.flatnonzero(kept)
                return index, sources
        return GONE, sources

    def observations(self, old: Sequence[np.ndarray], fills: Sequence[np.ndarray] | None = None) -> list[np.ndarray]:
        """One array [N, ...] for each new sensor. New elements are zero, or come from `fills`, one for each sensor."""
        result = []
        for sensor, spec in enumerate(self.new.observation_specs):
            index, sources = self.source(sensor)
            fill = None if fills is None else fills[sensor]
            dtype = old[index].dtype if index != GONE else np.float32 if fill is None else fill.dtype
            values = np.full((len(old[0]), *spec.shape), 0 if fill is None else fill, dtype)
            if index != GONE:
                rows = (slice(None), slice(min(spec.shape[0], old[index].shape[1]))) if len(spec.shape) == 2 else ()
                values[rows][..., sources != GONE] = old[index][rows][..., sources[sources != GONE]]
            result.append(values)
        return result

    def actions(self, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions [N, continuous + branches] in their new form, and whether each row's choices still exist.

        A new continuous action is 0, and a new branch has its first choice, which in Unity's games does nothing.
        """
        (was, _), (now, sizes) = _actions(self.old), _actions(self.new)
        actions = np.zeros((len(old), now + len(sizes)), old.dtype)
        actions[:, : min(was, now)] = old[:, : min(was, now)]
        for before, after in enumerate(self.branches):
            if after != GONE:
                actions[:, now + after] = old[:, was + before]
        exists = actions[:, now:] < np.array(sizes, int)
        actions[:, now:] *= exists
        return actions, np.asarray(exists.all(axis=1))

    def masks(self, old: np.ndarray) -> np.ndarray:
        """Forbidden choices [N, sum of branches]. New ones are forbidden, as the old steps could not take them."""
        before, after = _actions(self.old)[1], _actions(self.new)[1]
        masks = [np.tile(np.arange(size) > 0, (len(old), 1)) for size in after]
        for mask, branch in zip(np.split(old, np.cumsum(before), axis=1), self.branches, strict=False):
            if branch != GONE:
                masks[branch][:, : mask.shape[1]] = mask[:, : after[branch]]
        return np.concatenate([np.zeros((len(old), 0), bool), *masks], axis=1)

    def changes(self) -> list[str]:
        """What differs, in words."""
        old, new = _sensors(self.old), _sensors(self.new)
        lines = [f"{label(old, index)} {each.change}" for index, each in enumerate(self.sensors) if each.change]
        lines += [f"{label(new, index)} is new" for index in range(len(new)) if self.source(index)[0] == GONE]
        (was, before), (now, after) = _actions(self.old), _actions(self.new)
        if was != now:
            lines.append(f"it has {now} continuous action{'s' * (now != 1)}, not {was}")
        for index, branch in enumerate(self.branches):
            if branch == GONE:
                lines.append(f"branch {index} is gone")
            elif before[index] != after[branch]:
                lines.append(f"branch {branch} has {after[branch]} choices, not {before[index]}")
        return lines + [f"branch {index} is new" for index in range(len(after)) if index not in self.branches]

    def guesses(self) -> list[str]:
        """What had to be assumed, in words."""
        old = _sensors(self.old)
        lines = [f"of {label(old, index)}, {each.guess}" for index, each in enumerate(self.sensors) if each.guess]
        moved = [f"branch {was} is now branch {now}" for was, now in enumerate(self.branches) if now not in (was, GONE)]
        if _actions(self.old) != _actions(self.new):
            lines += moved or ["the earlier actions have kept their indices"]
        return lines

    def kept(self) -> list[str]:
        """The sensors that carry over, by their new names."""
        new = _sensors(self.new)
        return [label(new, each.sensor) for each in self.sensors if each.sensor != GONE]


def match_behaviors(
    old: BehaviorSpec,
    new: BehaviorSpec,
    old_obs: Sequence[np.ndarray | None] | None = None,
    new_obs: Sequence[np.ndarray | None] | None = None,
) -> BehaviorMapping:
    """Sensors are matched by name, and failing that by shape.

    Some observations [steps, ...] of each sensor, even of one step, tell how many rays and tags a ray sensor has.
    """
    options = place_sensors(_sensors(old, old_obs), _sensors(new, new_obs))
    branches = _place_branches(_actions(old)[1], _actions(new)[1])
    return BehaviorMapping(old, new, tuple(each[0] for each in options), branches, tuple(options))


def _sensors(spec: BehaviorSpec, obs: Sequence[np.ndarray | None] | None = None) -> list[Sensor]:
    return [Sensor.of(each, obs[index] if obs else None) for index, each in enumerate(spec.observation_specs)]


def _actions(spec: BehaviorSpec) -> tuple[int, tuple[int, ...]]:
    return spec.action_spec.continuous_size, tuple(spec.action_spec.discrete_branches)


def _place_branches(old: Sequence[int], new: Sequence[int]) -> tuple[int, ...]:
    """By index, unless the sizes show that a branch was put in or taken out before the end."""
    shorter, longer = sorted([old, new], key=len)
    rest = iter(enumerate(longer))
    found = [next((index for index, other in rest if other == size), GONE) for size in shorter]
    has_only_grown = len(old) < len(new) and all(was <= now for was, now in zip(old, new, strict=False))
    if GONE in found or has_only_grown:
        found = list(range(len(shorter)))
    if len(old) <= len(new):
        return tuple(found)
    return tuple(found.index(index) if index in found else GONE for index in range(len(old)))
