"""A demonstration in the form that its behavior has today, after sensors or actions have changed."""

from __future__ import annotations

import copy
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from envs.brain import as_float_observation, behavior_name
from envs.game import Behavior
from envs.mapping.behavior import BehaviorMapping, match_behaviors
from envs.mapping.sensors import GONE, Placement
from envs.unity.demos import Demonstration

logger = logging.getLogger(__name__)

_CLEAR_MISFIT = 0.25  # One element that is out of its range for a quarter of the agents.
_FEWEST_STARTS = 3


@dataclass(frozen=True, eq=False)
class DemoTarget:
    """A behavior of a Unity game. `names` are its own and any earlier one; `obs` is what its agents first saw."""

    names: Collection[str]
    spec: BehaviorSpec
    obs: Sequence[np.ndarray] = ()
    is_quiet: bool = False  # It does not say how a recording was fitted.

    @classmethod
    def of(cls, names: Collection[str], behavior: Behavior) -> DemoTarget | None:
        """None for a behavior of Gymnasium's spaces, whose parts have no names to match them by."""
        return cls(names, behavior.spec, behavior.obs) if behavior.spaces.are_sensors else None

    def mapping(self, demo: Demonstration) -> BehaviorMapping:
        """Where a sensor may have changed in several ways, the likeliest one that the observations allow."""
        mapping = match_behaviors(demo.spec, self.spec, demo.steps.obs, self.obs)
        if not self.obs:
            return mapping
        starts, placements = np.append(True, demo.steps.done[:-1]), list(mapping.sensors)
        for index, (likeliest, recorded) in enumerate(zip(mapping.sensors, demo.steps.obs, strict=True)):
            options = [each for each in mapping.alternatives[index] if each.sensor == likeliest.sensor]
            if len(options) > 1 and recorded.ndim == 2:
                misfits = _misfits(recorded, starts, self.obs[likeliest.sensor], options)
                placements[index] = options[int(np.argmax(misfits < misfits.min() + _CLEAR_MISFIT))]
        return replace(mapping, sensors=tuple(placements))

    def fitted(self, demo: Demonstration) -> Demonstration:
        """One that is of another behavior, or has no sensor in common with this one, stays as it is."""
        if behavior_name(demo.behavior_key) not in self.names:
            return demo
        mapping = self.mapping(demo)
        if mapping.is_identity or not mapping.kept():
            return demo
        actions, exists = mapping.actions(np.hstack([demo.actions.continuous, demo.actions.discrete]))
        steps, (continuous, branches) = copy.copy(demo.steps), self.spec.action_spec
        steps.obs = self._observations(mapping, steps.obs)
        forbidden = mapping.masks(np.hstack([np.zeros((len(steps), 0), bool), *(steps.action_mask or [])]))
        steps.action_mask = np.split(forbidden, np.cumsum(branches)[:-1], axis=1) if branches else None
        notes = [
            f"{demo.path.name} is fitted to the agent as it is now: {'; '.join(mapping.changes()) or 'reordered'}."
        ]
        notes += [f"It is assumed that {guess}." for guess in mapping.guesses()]
        if lost := np.count_nonzero(demo.acted & ~exists):
            notes.append(f"{lost} steps are left out, as their choices are gone.")
        logger.log(logging.DEBUG if self.is_quiet else logging.INFO, "%s", " ".join(notes))
        taken = ActionTuple(actions[:, :continuous], actions[:, continuous:])
        return replace(demo, spec=self.spec, steps=steps, actions=taken, acted=demo.acted & exists)

    def _observations(self, mapping: BehaviorMapping, old: Sequence[np.ndarray]) -> list[np.ndarray]:
        """What was not recorded is drawn from what agents really see. Zeros would set the demonstration apart."""
        if not self.obs:
            return mapping.observations(old)
        rows = np.random.default_rng(0).integers(len(self.obs[0]), size=len(old[0]))
        fills, old = [sensor[rows] for sensor in self.obs], list(old)
        for index, placement in enumerate(mapping.sensors):
            if (
                placement.sensor != GONE and old[index].dtype != fills[placement.sensor].dtype
            ):  # Its compression changed.
                old[index], fills[placement.sensor] = map(as_float_observation, (old[index], fills[placement.sensor]))
        return mapping.observations(old, fills)


def _misfits(recorded: np.ndarray, starts: np.ndarray, seen: np.ndarray, options: Sequence[Placement]) -> np.ndarray:
    """For each placement, how many elements of an agent's first observation lie outside their recorded range.

    recorded [steps, old size]; starts [steps], bool; seen [agents, new size]. What was the same at the start of every
    episode, as a velocity is, has only that value as its range."""
    first = recorded[starts]
    is_fixed = (np.ptp(first, axis=0) == 0) & (len(first) >= _FEWEST_STARTS)
    low, high = (np.where(is_fixed, first[0], bound) for bound in (recorded.min(axis=0), recorded.max(axis=0)))
    margin = (high - low) / 2 + 1e-4
    outside = ((seen[:, None] < (low - margin)[:, None]) | (seen[:, None] > (high + margin)[:, None])).mean(axis=0)
    kept = [np.flatnonzero(each.elements != GONE) for each in options]
    return np.array([outside[old, each.elements[old]].sum() for old, each in zip(kept, options, strict=True)])
