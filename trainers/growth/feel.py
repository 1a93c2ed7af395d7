"""Growth under `reaction_time` and `action_change_cost`. With either, the last sensor is the agent's own actions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.mapping import GONE, BehaviorMapping, Placement, match_behaviors
from trainers.connectors.feel import OWN_ACTIONS, feel_of

Observations = Sequence[np.ndarray | None] | None


class Feel(NamedTuple):
    reaction_time: int = 0
    action_change_cost: float = 0

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Feel:
        return cls(**feel_of(settings))  # type: ignore[arg-type]

    def changes_to(self, new: Feel) -> list[str]:
        each = zip(self._fields, self, new, strict=True)
        return [f"{name} is {now:g}, not {was:g}" for name, was, now in each if was != now]

    def steps_hold_for(self, new: Feel, continuous: int) -> bool:
        """Stored steps are charged at today's cost, if their changes were counted. But a cost also smooths actions."""
        is_recharged = bool(self.action_change_cost) and not continuous
        return self == new or (self.reaction_time == new.reaction_time and is_recharged)


def match_inputs(old: BehaviorSpec, new: BehaviorSpec, old_obs: Observations, new_obs: Observations) -> BehaviorMapping:
    """The game's sensors are matched among themselves. The agent's own actions go wherever its actions have gone."""
    of_game = match_behaviors(_of_game(old), _of_game(new), old_obs, new_obs)
    mapping = replace(of_game, old=old, new=new)
    if not _has_own_actions(old):
        return mapping
    own = Placement(GONE, np.full(old.observation_specs[-1].shape[0], GONE), "is gone")
    if _has_own_actions(new) and of_game.kept():
        own = Placement(len(new.observation_specs) - 1, _own_places(mapping))
    return replace(mapping, sensors=(*mapping.sensors, own), alternatives=(*mapping.alternatives, [own]))


def _has_own_actions(spec: BehaviorSpec) -> bool:
    return bool(spec.observation_specs[-1].name == OWN_ACTIONS)


def _of_game(spec: BehaviorSpec) -> BehaviorSpec:
    return spec._replace(observation_specs=spec.observation_specs[:-1]) if _has_own_actions(spec) else spec


def _own_places(mapping: BehaviorMapping) -> np.ndarray:
    """The sensor has a code for each of the last decisions, newest first."""
    was = _code(mapping.old.action_spec, mapping.branches)
    now = _code(mapping.new.action_spec, range(len(mapping.new.action_spec.discrete_branches)))
    before, after = (spec.observation_specs[-1].shape[0] for spec in (mapping.old, mapping.new))
    places = {(place // len(now), now[place % len(now)]): place for place in range(after)}
    return np.array([places.get((place // len(was), was[place % len(was)]), GONE) for place in range(before)])


def _code(actions: ActionSpec, branches: Sequence[int]) -> list[tuple[int | None, int]]:
    """(the branch, or None for a continuous action; the index in it) of each element."""
    sizes = zip([None, *branches], [actions.continuous_size, *actions.discrete_branches], strict=True)
    return [(branch, index) for branch, size in sizes for index in range(size)]
