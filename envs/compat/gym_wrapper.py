"""`mlagents_envs.envs.unity_gym_env`: a game of one agent, with the conventions of Gym before 0.26."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple, BaseEnv, DecisionSteps, TerminalSteps

from envs.compat.gym_library import gym
from envs.unity.seeding import reset_with_seed

logger = logging.getLogger(__name__)

GymStepResult = tuple[Any, float, bool, dict[str, Any]]


class UnityGymException(gym.error.Error):
    """The game does not fit the wrapper, or the wrapper is used out of order."""


class ActionFlattener:
    """A numbering of all combinations of discrete branches. The last branch changes fastest."""

    def __init__(self, branched_action_space: Sequence[int]) -> None:
        combinations = itertools.product(*map(range, branched_action_space))
        self.action_lookup = dict(enumerate(map(list, combinations)))
        self.action_space = gym.spaces.Discrete(len(self.action_lookup))

    def lookup_action(self, action: int) -> list[int]:
        return self.action_lookup[int(action)]


class UnityToGymWrapper(gym.Env):
    """A Gym environment whose `reset` gives the observation, and whose `step` gives (obs, reward, done, info).

    The observation is the first image or, without one, all vectors joined. With `allow_multiple_obs` it is a
    list of every image and then that vector.
    """

    metadata = {"render.modes": ["rgb_array"]}  # noqa: RUF012 - Gym's own convention
    reward_range = (-np.inf, np.inf)

    def __init__(
        self,
        unity_env: BaseEnv,
        uint8_visual: bool = False,
        flatten_branched: bool = False,
        allow_multiple_obs: bool = False,
        action_space_seed: int | None = None,
    ) -> None:
        self._env, self.uint8_visual, self._gives_all = unity_env, uint8_visual, allow_multiple_obs
        self.visual_obs: np.ndarray | None = None
        # mlagents_envs resets twice here, and a seed gives the same episodes only if we do.
        if not unity_env.behavior_specs:
            unity_env.step()
        if len(unity_env.behavior_specs) != 1:
            raise UnityGymException(
                f"A Gym environment has one behavior, and this game has {list(unity_env.behavior_specs)}.\n"
                "Fix: use UnityParallelEnv or UnityEnvironment for it."
            )
        ((self.name, self.group_spec),) = unity_env.behavior_specs.items()
        self.observation_space = self._make_observation_space()
        self._flattener: ActionFlattener | None = None
        self.action_space = self._make_action_space(flatten_branched)
        if action_space_seed is not None:
            self.action_space.seed(action_space_seed)
        self.reset()

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:
        """Takes the arguments of Gym 0.22 to 0.25. A seed starts a build again."""
        reset_with_seed(self._env, seed)
        self.game_over = False
        record = self._next_record(may_end=False)
        return (self._observe(record), {"step": record}) if return_info else self._observe(record)

    def step(self, action: Any) -> GymStepResult:
        if self.game_over:
            raise UnityGymException("The episode has ended.\nFix: call reset() after a step that gives done.")
        row = np.reshape(self._flattener.lookup_action(action) if self._flattener else action, (1, self.action_size))
        is_continuous = self.group_spec.action_spec.is_continuous()
        self._env.set_actions(self.name, ActionTuple(continuous=row) if is_continuous else ActionTuple(discrete=row))
        self._env.step()
        record = self._next_record(may_end=True)
        self.game_over = isinstance(record, TerminalSteps)
        return self._observe(record), record.reward[0], self.game_over, {"step": record}

    def render(self, mode: str = "rgb_array") -> np.ndarray | None:
        """The latest image that the agent saw."""
        return self.visual_obs

    def seed(self, seed: Any = None) -> None:
        logger.warning("%s cannot be seeded now. Give the seed to reset(), or to UnityEnvironment.", self.name)

    def close(self) -> None:
        self._env.close()

    def _next_record(self, may_end: bool) -> DecisionSteps | TerminalSteps:
        """Plays on through steps in which the agent has nothing to report."""
        while True:
            decisions, terminals = self._env.get_steps(self.name)
            if (agents := max(len(decisions), len(terminals))) > 1:
                raise UnityGymException(
                    f"A Gym environment has one agent, and this game has {agents}.\n"
                    "Fix: leave one agent in the scene, or use UnityParallelEnv."
                )
            if may_end and len(terminals):
                return terminals
            if len(decisions):
                return decisions
            self._env.step()

    def _observe(self, record: DecisionSteps | TerminalSteps) -> Any:
        images = [sensor[0] for sensor in record.obs if sensor.ndim == 4]
        if self.uint8_visual:
            images = [(255.0 * image).astype(np.uint8) for image in images]
        if images:
            self.visual_obs = images[0]
        vectors = [sensor[0] for sensor in record.obs if sensor.ndim == 2 and sensor.size]
        parts = [*images, np.concatenate(vectors)] if vectors else images
        return parts if self._gives_all else parts[0]

    def _make_observation_space(self) -> Any:
        shapes = [sensor.shape for sensor in self.group_spec.observation_specs]
        high, dtype = (255, np.uint8) if self.uint8_visual else (1, np.float32)
        boxes = [gym.spaces.Box(0, high, shape, dtype) for shape in shapes if len(shape) == 3]
        if size := sum(shape[0] for shape in shapes if len(shape) == 1):
            boxes.append(gym.spaces.Box(-np.inf, np.inf, (size,), np.float32))
        if not boxes:
            raise UnityGymException(f"{self.name} observes no image and no vector.\nFix: give its agent a sensor.")
        if len(boxes) > 1 and not self._gives_all:
            logger.warning("Only the first image of %s is observed. For all, give allow_multiple_obs=True.", self.name)
        return gym.spaces.Tuple(boxes) if self._gives_all else boxes[0]

    def _make_action_space(self, flatten: bool) -> Any:
        continuous, branches = self.group_spec.action_spec
        if bool(continuous) == bool(branches):
            raise UnityGymException(
                f"UnityToGymWrapper needs either continuous or discrete actions, and {self.name} has "
                f"{'both' if branches else 'neither'}.\nFix: use envs.adapters.UnityGymEnv for it."
            )
        self.action_size = continuous or len(branches)
        if continuous:
            return gym.spaces.Box(-1, 1, (continuous,), np.float32)
        if len(branches) == 1:
            return gym.spaces.Discrete(branches[0])
        if not flatten:
            return gym.spaces.MultiDiscrete(branches)
        self._flattener = ActionFlattener(branches)
        return self._flattener.action_space
