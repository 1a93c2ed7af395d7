"""What the Gymnasium and PettingZoo wrappers of a Unity game share."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces as gym_spaces
from mlagents_envs.base_env import BaseEnv

from envs.spaces import BehaviorSpaces, join_actions, join_by_space
from envs.unity import UnityEnvironment
from envs.unity.seeding import reset_with_seed


class Seen(NamedTuple):
    """One record of one agent. `reward` includes the group's."""

    key: str
    agent_id: int
    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


class Scene:
    """A BaseEnv, agent by agent. `game` is one, or what UnityEnvironment starts with `arguments`."""

    def __init__(self, game: BaseEnv | str | Path | None, arguments: dict[str, Any]) -> None:
        self.env = game if isinstance(game, BaseEnv) else UnityEnvironment(game, **arguments)
        self._spaces: dict[str, BehaviorSpaces] = {}

    def spaces(self, key: str) -> BehaviorSpaces:
        if key not in self._spaces:
            self._spaces[key] = BehaviorSpaces.of(self.env.behavior_specs[key])
        return self._spaces[key]

    def reset(self, seed: int | None) -> list[Seen]:
        """The first decisions after a reset."""
        reset_with_seed(self.env, seed)
        while not (deciding := [seen for seen in self._records() if not seen.ended]):
            self.env.step()
        return deciding

    def act(self, seen: Seen, action: Any) -> None:
        self.env.set_action_for_agent(seen.key, seen.agent_id, join_actions(self.spaces(seen.key).action, action, 1))

    def step(self) -> list[Seen]:
        """Each behavior's terminal records come before its decisions."""
        self.env.step()
        return list(self._records())

    def _records(self) -> Iterator[Seen]:
        for key in self.env.behavior_specs:
            decisions, terminals = self.env.get_steps(key)
            for steps in (terminals, decisions):
                for row, agent_id in enumerate(steps.agent_id.tolist()):
                    obs = join_by_space(self.spaces(key).observation, [sensor[row].copy() for sensor in steps.obs])
                    reward = float(steps.reward[row] + steps.group_reward[row])
                    if steps is terminals:
                        interrupted = bool(steps.interrupted[row])
                        yield Seen(key, agent_id, obs, reward, not interrupted, interrupted, {})
                    else:
                        yield Seen(key, agent_id, obs, reward, False, False, self._info(key, steps.action_mask, row))

    def _info(self, key: str, forbidden: list[np.ndarray] | None, row: int) -> dict[str, Any]:
        """The mask is 1 where allowed, in the form that the action space's `sample(mask=)` takes."""
        if not forbidden:
            return {}
        branches = tuple((~branch[row]).astype(np.int8) for branch in forbidden)
        mask = branches[0] if len(branches) == 1 else branches
        return {"action_mask": (None, mask) if isinstance(self.spaces(key).action, gym_spaces.Tuple) else mask}
