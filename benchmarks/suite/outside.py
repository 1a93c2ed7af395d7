"""Tasks by other people, from their own packages, with a copy for each agent. Their rules are unchanged."""

from __future__ import annotations

import importlib
from abc import abstractmethod
from typing import Any

import gymnasium
import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import NO_MAX_STEP, Arena
from envs.games.plane import (
    vector_spec,
)


class _Copies(Arena):
    """Each copy has Gymnasium's `reset` and `step`. `STEP_LIMIT` is the task's own."""

    AGENTS = 10

    @abstractmethod
    def make(self) -> Any: ...

    def sensor(self, obs: Any) -> np.ndarray:
        return np.asarray(obs, np.float32)

    def allocate(self) -> None:
        self.copies = [self.make() for _ in range(self.count)]
        self.seen: list[Any] = [None] * self.count

    def restart(self, agents: np.ndarray) -> None:
        for agent in agents:
            self.seen[agent], _ = self.copies[agent].reset(seed=int(self.rng.integers(2**31)))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        steps = [copy.step(action) for copy, action in zip(self.copies, actions.discrete[:, 0].tolist(), strict=True)]
        self.seen = [step[0] for step in steps]
        return np.array([step[1] for step in steps], float), np.array([step[2] for step in steps], bool)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [np.stack([self.sensor(self.seen[agent]) for agent in agents])]


class Breakout(_Copies):
    """MinAtar's Breakout-v1, with its sticky actions, as a grid sensor."""

    KEY = "Breakout?team=0"
    SPEC = BehaviorSpec([observation_spec([10, 10, 4], "GridSensor")], ActionSpec(0, (3,)))
    STEP_LIMIT = NO_MAX_STEP

    def make(self) -> Any:
        return importlib.import_module("minatar.gym").BaseEnv("breakout", use_minimal_action_set=True)

    def sensor(self, obs: Any) -> np.ndarray:
        return np.uint8(255) * obs


class DoorKey(_Copies):
    """MiniGrid's DoorKey-8x8. Its view is a grid sensor with the tags wall, door, key, goal and open door."""

    KEY = "DoorKey?team=0"
    SPEC = BehaviorSpec([observation_spec([7, 7, 5], "GridSensor")], ActionSpec(0, (7,)))
    STEP_LIMIT = 640

    def make(self) -> Any:
        return gymnasium.make("minigrid:MiniGrid-DoorKey-8x8-v0").unwrapped

    def sensor(self, obs: Any) -> np.ndarray:
        kind, _, state = np.split(obs["image"], 3, axis=2)
        return np.uint8(255) * np.concatenate([kind == [2, 4, 5, 8], (kind == 4) & (state == 0)], axis=2)


class BlindPole(_Copies):
    """POPGym's PositionOnlyCartPoleEasy."""

    KEY = "BlindPole?team=0"
    SPEC = BehaviorSpec([vector_spec(2)], ActionSpec(0, (2,)))
    STEP_LIMIT = 200

    def make(self) -> Any:
        return gymnasium.make("popgym:popgym-PositionOnlyCartPoleEasy-v0").unwrapped
