"""PettingZoo parallel environments as a Game."""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from mlagents_envs.base_env import ActionTuple, BehaviorSpec
from mlagents_envs.exception import UnityEnvironmentException

from envs.adapters.python_game import Record, RecordBatcher, explained
from envs.finite import require_finite
from envs.game import Steps
from envs.spaces import BehaviorSpaces, action_of


class PettingZooGame:
    """Agents share a behavior when they have the same spaces, and names that differ only in a final number.

    So `adversary_0` and `adversary_1` are the behavior `adversary`.
    """

    def __init__(self, envs: Sequence[Any], seed: int | None = None) -> None:
        self._envs = envs
        self._seeds = [None if seed is None else seed * len(envs) + index for index in range(len(envs))]
        self.behavior_spaces: dict[str, BehaviorSpaces] = {}
        self.behavior_specs: dict[str, BehaviorSpec] = {}
        self._batchers: dict[str, RecordBatcher] = {}
        self._known: dict[Any, tuple[str, int]] = {}  # By agent name: its behavior and its number.
        self._records: dict[str, list[Record]] = {}
        self._waiting: dict[str, list[tuple[int, Any]]] = {}  # By behavior: (environment, agent) of each decision.

    @classmethod
    def named(cls, path: str, seed: int | None, copies: int, arguments: Mapping[str, Any]) -> Self:
        """`path` is a module that has `parallel_env`, or `module:function`."""
        module_name, _, function = path.partition(":")
        advice = "check the module's name, and install what it needs (pip install pettingzoo)"
        with explained(f"The PettingZoo environment {path!r}", advice):
            make = getattr(importlib.import_module(module_name), function or "parallel_env", None)
            envs = [make(**arguments) for _ in range(copies)] if make else []
        if not envs or hasattr(envs[0], "agent_iter"):
            raise UnityEnvironmentException(
                f"{path!r} has no parallel environment; turn-based (AEC) ones are not supported.\n"
                "Fix: name a module that has parallel_env(), or give module:function."
            )
        return cls(envs, seed)

    def reset(self) -> Steps:
        self._records, self._waiting = {}, {}
        for index in range(len(self._envs)):
            self._restart(index)
        return self._steps()

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        chosen: list[dict[Any, Any]] = [{} for _ in self._envs]
        for key, agents in self._waiting.items():
            for row, (index, agent) in enumerate(agents):
                chosen[index][agent] = action_of(self.behavior_spaces[key].action, actions[key], row)
        self._records, self._waiting = {}, {}
        for index, env in enumerate(self._envs):
            obs, rewards, terminated, truncated, infos = env.step(chosen[index])
            for agent in obs:
                over = bool(terminated.get(agent))
                cut = bool(truncated.get(agent)) or agent not in env.agents
                self._add(index, agent, obs[agent], infos.get(agent, {}), float(rewards.get(agent, 0)), over, cut)
            if not env.agents:
                self._restart(index)
        return self._steps()

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _restart(self, index: int) -> None:
        seed, self._seeds[index] = self._seeds[index], None
        obs, infos = self._envs[index].reset(seed=seed)
        for agent in self._envs[index].agents:
            self._add(index, agent, obs[agent], infos.get(agent, {}))

    def _add(self, index: int, agent: Any, *fields: Any) -> None:
        if agent not in self._known:
            self._known[agent] = self._behavior_of(agent), len(self._known)
        key, number = self._known[agent]
        record = Record(number * len(self._envs) + index, *fields)
        self._records.setdefault(key, []).append(self._batchers[key].freeze(record))
        if not (record.terminated or record.truncated):
            self._waiting.setdefault(key, []).append((index, agent))

    def _behavior_of(self, agent: Any) -> str:
        spaces = BehaviorSpaces(self._envs[0].observation_space(agent), self._envs[0].action_space(agent))
        key = re.sub(r"[_ -]?\d+$", "", str(agent)) or "agent"
        if self.behavior_spaces.get(key, spaces) != spaces:
            key = str(agent)
        if key not in self.behavior_spaces:
            self.behavior_spaces[key], self._batchers[key] = spaces, RecordBatcher(key, spaces)
            self.behavior_specs[key] = self._batchers[key].spec
        return key

    def _steps(self) -> Steps:
        steps = {key: self._batchers[key].batch(records) for key, records in self._records.items()}
        return require_finite(steps, self.behavior_specs)
