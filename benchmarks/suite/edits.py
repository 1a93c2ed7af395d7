"""A developer's afternoon: a game of rays and a vector, and eight changes to it, each on top of the last."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult, observation_spec
from envs.game import Game, Steps
from envs.unity.rays import ray_layout

# By name: whether the task stays as it was.
CHANGES = {
    "a sensor in front": True,
    "a number at the vector's end": True,
    "more rays and a tag": True,
    "new actions": True,
    "another reward": False,
    "a number in the middle, and a new name": False,  # The first guess is wrong.
    "stacking": True,
    "a harder level": False,
}
_STACKS, _STEP_COST = 3, 0.001


class Edits(NamedTuple):
    """Which of CHANGES have been made."""

    compass: bool
    clock: bool
    rays: bool
    actions: bool
    reward: bool
    middle: bool
    stacking: bool
    harder: bool


class Edited(Game):
    """`game` after the first `count` changes. Before it gets more rays, it lacks about half of them."""

    def __init__(self, game: Any, count: int, parameters: Mapping[str, float]) -> None:
        self._game, self._edits = game, Edits(*(index < count for index in range(len(CHANGES))))
        self.KEY = game.KEY
        game.parameters.draw = lambda key, default, agents: np.full(agents, parameters.get(key, default), float)
        first = game.reset()[game.KEY]
        self._layout = ray_layout("rays", first.obs[0])
        self._ages, self._frames = np.zeros(len(first)), np.zeros((len(first), _STACKS, first.obs[1].shape[1] + 2))
        continuous, branches = game.SPEC.action_spec
        if self._edits.actions:
            continuous, branches = continuous + 1, (*[size + (i == 0) for i, size in enumerate(branches)], 2)
        sensors = [observation_spec(obs.shape[1:], name) for name, obs in self._sensors(first).items()]
        self.behavior_specs = {self.KEY: BehaviorSpec(sensors, ActionSpec(continuous, branches))}

    def reset(self) -> Steps:
        self._ages[:], self._frames[:] = 0, 0
        return self._shown(self._game.reset())

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        """The new continuous action does nothing. The new choice is the first again, and the new branch brakes."""
        continuous, discrete = actions[self.KEY].continuous, actions[self.KEY].discrete
        if self._edits.actions:
            moves = 1 - discrete[:, -1:]
            is_old = discrete[:, :-1] < np.array(self._game.SPEC.action_spec.discrete_branches, int)
            continuous, discrete = continuous[:, :-1] * moves, discrete[:, :-1] * is_old * moves
        self._ages += 1
        return self._shown(self._game.step({self.KEY: ActionTuple(continuous, discrete)}))

    def _shown(self, steps: Steps) -> Steps:
        parts = []
        for part in filter(None, steps[self.KEY].split()):
            is_first = ~part.done & (self._ages[part.agent_id] == 0)
            part.obs = list(self._sensors(part).values())
            if self._edits.reward:
                part.reward = (2 * part.reward - _STEP_COST * ~is_first).astype(np.float32)
            self._ages[part.agent_id[part.done]], self._frames[part.agent_id[part.done]] = 0, 0
            parts.append(part)
        return {self.KEY: BatchedStepResult.concat(parts)}

    def _sensors(self, step: BatchedStepResult) -> dict[str, np.ndarray]:
        assert self._layout
        edits, (rays, vector), ages = self._edits, step.obs, self._ages[step.agent_id, None]
        rays = self._layout.split(rays)[:, 0]
        if edits.rays:
            rays = np.insert(rays, self._layout.tags, 0, axis=2)
        elif (side := self._layout.rays // 2) % 2:
            rays = rays[:, np.abs(self._layout.places) <= side // 2 + 1]
        else:
            rays = rays[:, np.array(self._layout.places) % 2 == 0]
        if edits.clock:
            vector = np.hstack([vector, ages / self._game.STEP_LIMIT])
        if edits.middle:
            vector = np.insert(vector, 1, 50 + 10 * np.cos(ages[:, 0] / 3), axis=1)
        name = f"VectorSensor_size{vector.shape[1]}"
        if edits.stacking:
            self._frames[step.agent_id] = np.hstack([self._frames[step.agent_id, 1:], vector[:, None]])
            name, vector = f"StackingSensor_size{_STACKS}_{name}", self._frames[step.agent_id]
        sensors = {"Eyes" if edits.middle else "RayPerceptionSensor": rays, name: vector}
        if edits.compass:
            sensors["Compass"] = np.hstack([np.sin(ages / 10), np.cos(ages / 10)])
        return {name: sensors[name].reshape(len(step), -1).astype(np.float32) for name in sorted(sensors)}
