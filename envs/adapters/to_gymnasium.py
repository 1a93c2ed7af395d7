"""A Unity game as a Gymnasium Env or VectorEnv.

Both take a build, `builtin:NAME` or None for the Editor, with UnityEnvironment's keyword arguments; or a BaseEnv.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from mlagents_envs.base_env import BaseEnv
from mlagents_envs.exception import UnityEnvironmentException

from envs.adapters.scene import Scene, Seen


class _Lockstep:
    """A fixed number of agents of one behavior, which all decide in the same steps."""

    def __init__(self, game: BaseEnv | str | Path | None, arguments: dict[str, Any]) -> None:
        self.scene = Scene(game, arguments)
        self.deciding: list[Seen] = []
        try:
            self.reset(None)
        except BaseException:
            self.scene.env.close()
            raise
        self.spaces = self.scene.spaces(self.deciding[0].key)

    def reset(self, seed: int | None) -> None:
        self._seat(self.scene.reset(seed))

    def step(self, actions: Any) -> tuple[np.ndarray, list[Seen | None]]:
        """(rewards, each agent's terminal record or None). `deciding` then has the next decisions."""
        for seen, action in zip(self.deciding, actions, strict=True):
            self.scene.act(seen, action)
        seats = {seen.agent_id: seat for seat, seen in enumerate(self.deciding)}
        endings: list[Seen | None] = [None] * len(seats)
        deciding: list[Seen] = []
        while not deciding:
            records = self.scene.step()
            deciding = [seen for seen in records if not seen.ended]
            for seen in records:
                if seen.ended and seen.agent_id in seats:
                    endings[seats[seen.agent_id]] = seen
        self._seat(deciding)
        return np.array([(end or seen).reward for end, seen in zip(endings, self.deciding, strict=True)]), endings

    def _seat(self, deciding: list[Seen]) -> None:
        """An agent keeps its seat, and a new id takes that of one that has gone."""
        before = self.deciding or deciding
        if len(deciding) != len(before) or {seen.key for seen in deciding} != {before[0].key}:
            raise UnityEnvironmentException(
                "This game has several behaviors, or agents that do not all decide in the same steps.\n"
                "Fix: use UnityParallelEnv or UnityEnvironment for it."
            )
        by_id = {seen.agent_id: seen for seen in deciding}
        stayed = [by_id.pop(seen.agent_id, None) for seen in before]
        newcomers = iter(by_id.values())
        self.deciding = [seen or next(newcomers) for seen in stayed]


class UnityGymEnv(gymnasium.Env):
    """For a scene with one agent. `reset(seed=...)` starts a build again."""

    def __init__(self, game: BaseEnv | str | Path | None = None, **arguments: Any) -> None:
        self._agent = _Lockstep(game, arguments)
        if len(self._agent.deciding) != 1:
            self.close()
            raise UnityEnvironmentException(
                f"This game has {len(self._agent.deciding)} agents, and a Gymnasium Env has one.\n"
                "Fix: use UnityVectorEnv for it."
            )
        self.observation_space, self.action_space = self._agent.spaces[:2]
        self._restarted = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._restarted:
            self._agent.reset(seed)
        self._restarted = False
        return self._agent.deciding[0].obs, self._agent.deciding[0].info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (ending,) = self._agent.step([action])[1]
        self._restarted = ending is not None  # The game begins the next episode by itself.
        seen = ending or self._agent.deciding[0]
        return seen.obs, seen.reward, seen.terminated, seen.truncated, seen.info

    def close(self) -> None:
        self._agent.scene.env.close()


class UnityVectorEnv(VectorEnv):
    """One sub-environment for each agent. An agent restarts in the step that ends its episode, and its last
    observation is in `info["final_obs"]`. `reset(seed=...)` starts a build again."""

    def __init__(self, game: BaseEnv | str | Path | None = None, **arguments: Any) -> None:
        self._agents = _Lockstep(game, arguments)
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs = len(self._agents.deciding)
        self.single_observation_space, self.single_action_space = self._agents.spaces[:2]
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._agents.reset(seed)
        return self._observations(), self._infos([None] * self.num_envs)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        rewards, endings = self._agents.step(iterate(self.action_space, actions))
        terminated = np.array([bool(end and end.terminated) for end in endings])
        truncated = np.array([bool(end and end.truncated) for end in endings])
        return self._observations(), rewards, terminated, truncated, self._infos(endings)

    def close_extras(self, **kwargs: Any) -> None:
        self._agents.scene.env.close()

    def _observations(self) -> Any:
        space = self.single_observation_space
        batch: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, [seen.obs for seen in self._agents.deciding], batch)

    def _infos(self, endings: list[Seen | None]) -> dict[str, Any]:
        infos: dict[str, Any] = {}
        for seat, (seen, end) in enumerate(zip(self._agents.deciding, endings, strict=True)):
            infos = self._add_info(infos, seen.info | ({"final_obs": end.obs, "final_info": {}} if end else {}), seat)
        return infos
