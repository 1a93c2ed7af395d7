"""The one interface through which trainers see a game."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult, behavior_name
from envs.spaces import BehaviorSpaces, require_choices

__all__ = ["Game"]

Steps = dict[str, BatchedStepResult]

# Behaviors may first appear in mid-play. The longer look is for those that are expected.
_FEWEST_STEPS, _MOST_STEPS, _MOST_SECONDS = 100, 1000, 10.0
_FIRST_AGENTS = 32


class Game(Protocol):
    """Steps are keyed by behavior key, and hold only the behaviors that have records.

    A key is in `behavior_specs` by the time its first record is returned. A game that is described
    by Gymnasium spaces also has `behavior_spaces`, a dict from key to `BehaviorSpaces`. One in another
    process may have `send`, `seconds_waited`, `seconds_paused` and `package_version`, as UnityGame has.
    """

    behavior_specs: dict[str, BehaviorSpec]

    def reset(self) -> Steps:
        """Restart every agent. Open episodes get no terminal record."""

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        """Row i of a key's actions goes to the i-th record of that key that was not `done`."""

    def close(self) -> None:
        return None  # The default, for a game that holds nothing.


def spaces_of(game: Game, key: str) -> BehaviorSpaces:
    require_choices(game.behavior_specs[key].action_spec, f"The behavior {behavior_name(key)!r}")
    return BehaviorSpaces.of(getattr(game, "behavior_spaces", game.behavior_specs)[key])


def idle_actions(game: Game, steps: Steps) -> dict[str, ActionTuple]:
    """For every agent that waits for an action."""
    specs = game.behavior_specs
    return {key: idle_action(step, specs[key].action_spec) for key, step in steps.items() if not step.done.all()}


def idle_action(step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
    """Continuous actions of zero, and in each branch the first choice that is allowed."""
    actions = spec.empty_action(int((~step.done).sum()))
    for branch, forbidden in enumerate(step.action_mask or ()):
        actions.discrete[:, branch] = forbidden[~step.done].argmin(axis=1)
    return actions


class Behavior(NamedTuple):
    """A behavior as the game first shows it."""

    spec: BehaviorSpec
    spaces: BehaviorSpaces
    keys: list[str]  # One for each team.
    agents: int = 1
    in_groups: bool = False
    package_version: str = ""  # Of the game's Unity package; empty for any other game.
    obs: Sequence[np.ndarray] = ()  # What the agents of one team saw first, [agents, ...] for each sensor.


def first_sight(game: Game, name: str, steps: Steps) -> Behavior:
    """The behavior of this name, from the steps in which it appears."""
    keys = [key for key in steps if behavior_name(key) == name]
    agents = sum(len(set(steps[key].agent_id.tolist())) for key in keys)
    in_groups = any(steps[key].group_id.any() for key in keys)
    key, package_version = keys[0], getattr(game, "package_version", "")
    obs = [sensor[:_FIRST_AGENTS].copy() for sensor in steps[key].obs]
    return Behavior(game.behavior_specs[key], spaces_of(game, key), keys, agents, in_groups, package_version, obs)


def survey(
    game: Game, has_expected: Callable[[Collection[str]], bool] = lambda names: True, repeatable: bool = False
) -> dict[str, Behavior]:
    """The behaviors, by name, that appear while the game is played for a moment with idle actions.

    It looks for longer while `has_expected` is false of the names so far.
    With `repeatable` it has no time limit, so the state in which it leaves the game does not depend on the clock.
    """
    behaviors: dict[str, Behavior] = {}
    steps, deadline = game.reset(), math.inf if repeatable else time.monotonic() + _MOST_SECONDS
    for count in range(_MOST_STEPS):
        for key in steps:
            if (name := behavior_name(key)) not in behaviors:
                behaviors[name] = first_sight(game, name, steps)
            if key not in behaviors[name].keys:
                behaviors[name].keys.append(key)
        if (count >= _FEWEST_STEPS and has_expected(behaviors)) or time.monotonic() > deadline:
            break
        steps = game.step(idle_actions(game, steps))
    return behaviors
