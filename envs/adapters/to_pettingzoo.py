"""A Unity game as a PettingZoo ParallelEnv."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gymnasium import Space
from mlagents_envs.base_env import BaseEnv

from envs.adapters.scene import Scene, Seen
from envs.brain import behavior_name

try:
    from pettingzoo import ParallelEnv
except ImportError as error:
    raise ImportError("UnityParallelEnv needs PettingZoo. Fix: pip install pettingzoo") from error


class UnityParallelEnv(ParallelEnv):
    """Takes what UnityGymEnv takes. Agents are named `<behavior>_<n>`, and may join at any step.

    An agent that did not ask for a decision repeats its last observation with `info["deciding"]` false,
    and its action is ignored. One whose episode has ended leaves, and idles in the game until `reset()`.
    """

    metadata = {"name": "unity", "render_modes": []}  # noqa: RUF012 - PettingZoo's own convention
    render_mode = None

    def __init__(self, game: BaseEnv | str | Path | None = None, **arguments: Any) -> None:
        self._scene = Scene(game, arguments)
        self.possible_agents: list[str] = []
        self.observation_spaces: dict[str, Space] = {}
        self.action_spaces: dict[str, Space] = {}
        self.reset()

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        self._names: dict[tuple[str, int], str] = {}
        self._counts = Counter[str]()
        self._latest: dict[str, Seen] = {}
        self._deciding: set[str] = set()
        obs, *_, infos = self._take(self._scene.reset(seed))
        return obs, infos

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        for agent in self._deciding & actions.keys():
            self._scene.act(self._latest[agent], actions[agent])
        return self._take(self._scene.step()) if self.agents else ({}, {}, {}, {}, {})

    def close(self) -> None:
        self._scene.env.close()

    def _take(self, records: list[Seen]) -> tuple[dict[str, Any], ...]:
        shown = {agent: seen._replace(reward=0.0) for agent, seen in self._latest.items()}
        self._deciding = set()
        for seen in records:
            agent = self._names.get((seen.key, seen.agent_id))
            if agent is None and not seen.ended:
                agent = self._join(seen)
                shown[agent] = seen._replace(reward=0.0)  # A first reward follows no action.
            elif agent in shown and not shown[agent].ended:
                shown[agent] = seen
            else:
                continue
            if not seen.ended:
                self._deciding.add(agent)
        self._latest = {agent: seen for agent, seen in shown.items() if not seen.ended}
        self.agents = list(self._latest)
        columns = [
            {a: getattr(seen, field) for a, seen in shown.items()}
            for field in ("obs", "reward", "terminated", "truncated")
        ]
        return *columns, {agent: seen.info | {"deciding": agent in self._deciding} for agent, seen in shown.items()}

    def _join(self, seen: Seen) -> str:
        name = behavior_name(seen.key)
        agent = self._names[seen.key, seen.agent_id] = f"{name}_{self._counts[name]}"
        self._counts[name] += 1
        if agent not in self.possible_agents:
            self.possible_agents.append(agent)
            # Copies, as each agent's spaces are seeded apart.
            self.observation_spaces[agent], self.action_spaces[agent] = copy.deepcopy(self._scene.spaces(seen.key)[:2])
        return agent
