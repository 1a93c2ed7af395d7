"""The PettingZoo wrappers of `mlagents_envs.envs`, with the conventions of PettingZoo 1.15."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BaseEnv, DecisionSteps, TerminalSteps

from envs.compat.gym_library import gym
from envs.unity.seeding import reset_with_seed

try:
    from pettingzoo import AECEnv, ParallelEnv
except ImportError:  # An extra of ours. Its classes are needed only for isinstance.
    AECEnv = ParallelEnv = object

_ID_MARK = "?agent_id="


class _Record(NamedTuple):
    obs: Any
    reward: float
    done: bool
    info: dict[str, Any]


class UnityPettingzooBaseEnv:
    """The agents of one step of a game, each named `<behavior key>?agent_id=<id>`. `seed` is for the action spaces.

    In Unity an agent usually ends an episode and starts the next in one step, and so has two records in it.
    """

    def __init__(self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None) -> None:
        self._env, self._seed, self.metadata = env, seed, metadata
        self.side_channel = {type(channel).__name__: channel for channel in getattr(env, "side_channels", ())}
        self._spaces: dict[str, tuple[Any, Any]] = {}  # By behavior: those of observations and of actions.
        self._ever_seen: set[str] = set()
        self._live: list[str] = []  # Those of this step that have not been taken out as done.
        if not env.behavior_specs:
            env.step()
        self._read_step()

    @property
    def agents(self) -> list[str]:
        return sorted(self._live)

    @property
    def possible_agents(self) -> list[str]:
        return sorted(self._ever_seen)

    @property
    def num_agents(self) -> int:
        return len(self._live)

    @property
    def max_num_agents(self) -> int:
        return len(self._ever_seen)

    @property
    def unwrapped(self) -> UnityPettingzooBaseEnv:
        return self

    @property
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self.possible_agents}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self.possible_agents}

    def observation_space(self, agent: str) -> Any:
        return self._spaces[agent.rpartition(_ID_MARK)[0] or agent][0]

    def action_space(self, agent: str) -> Any:
        return self._spaces[agent.rpartition(_ID_MARK)[0] or agent][1]

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        reset_with_seed(self._env, seed)
        self._ever_seen = set()
        self._read_step(with_endings=False)
        self.rewards = dict.fromkeys(self._live, 0.0)
        self._cumulative_rewards = dict(self.rewards)

    def seed(self, seed: int | None = None) -> None:
        self._seed = seed

    def render(self, mode: str = "human") -> None:
        """The game draws its own window."""

    def state(self) -> None:
        """A game has no global state to give."""

    def close(self) -> None:
        self._env.close()

    def _read_step(self, with_endings: bool = True) -> None:
        self._order: list[str] = []  # In which they take their turns: one for each record.
        self._turn = 0
        self._later: dict[str, list[_Record]] = {}  # Each agent's records that have not been shown, oldest first.
        self._observations: dict[str, Any] = {}
        self.dones: dict[str, bool] = {}
        self.rewards = {}
        self._cumulative_rewards = {}
        self.infos: dict[str, dict[str, Any]] = {}
        for key, spec in self._env.behavior_specs.items():
            if key not in self._spaces:
                boxes = [gym.spaces.Box(-np.inf, np.inf, each.shape, np.float32) for each in spec.observation_specs]
                self._spaces[key] = _one_or_tuple(boxes), _action_space(spec.action_spec, self._seed)
            decisions, terminals = self._env.get_steps(key)
            self._read_behavior(key, decisions, terminals if with_endings else TerminalSteps.empty(spec))
        for agent in self._later:
            self._show_next(agent)
        self._live = list(self._later)
        self._ever_seen.update(self._live)

    def _read_behavior(self, key: str, decisions: DecisionSteps, terminals: TerminalSteps) -> None:
        self._order += [f"{key}{_ID_MARK}{number}" for number in (*decisions.agent_id, *terminals.agent_id)]
        for steps in (terminals, decisions):
            for row, number in enumerate(steps.agent_id):
                info = {"behavior_name": key, "group_id": steps.group_id[row], "group_reward": steps.group_reward[row]}
                if steps is terminals:
                    info["interrupted"] = steps.interrupted[row]
                record = _Record(_observation(steps, row), steps.reward[row], steps is terminals, info)
                self._later.setdefault(f"{key}{_ID_MARK}{number}", []).append(record)

    def _show_next(self, agent: str) -> None:
        record = self._later[agent].pop(0)
        self._observations[agent], self.rewards[agent], self.dones[agent], self.infos[agent] = record
        self._cumulative_rewards[agent] = record.reward

    def _set_action(self, agent: str, action: Any) -> None:
        key, _, number = agent.rpartition(_ID_MARK)
        space = self.action_space(agent)
        is_hybrid = isinstance(space, gym.spaces.Tuple)
        parts, values = (space.spaces, action) if is_hybrid else ([space], [action])
        rows = {}
        try:
            for part, value in zip(parts, values, strict=True):
                array = np.asarray(value, part.dtype).reshape(part.shape)
                if not part.contains(array):
                    raise ValueError("it is out of range")
                rows["continuous" if isinstance(part, gym.spaces.Box) else "discrete"] = array.reshape(1, -1)
        except (TypeError, ValueError) as error:
            raise gym.error.Error(f"The action {action!r} of {agent} is not in its space {space}.") from error
        self._env.set_action_for_agent(key, int(number), ActionTuple(**rows))


class UnityParallelEnv(UnityPettingzooBaseEnv, ParallelEnv):
    """A parallel environment whose `reset` gives observations, and whose `step` gives (obs, rewards, dones, infos).

    An agent that has restarted is done, with its last reward, and stays in `agents`. As in vector environments, its
    observation is the new episode's first, and the old one's last is `terminal_observation` in its info.
    """

    def __init__(self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None) -> None:
        self._first_rewards: dict[str, float] = {}  # Of new episodes. They are added to the agent's next reward.
        super().__init__(env, seed, metadata)

    def reset(self, seed: int | None = None, options: Any = None) -> dict[str, Any]:
        self._first_rewards = {}
        super().reset(seed)
        return self._observations

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        if actions and not self._live:
            raise gym.error.Error("No agent is left to take these actions.\nFix: call reset().")
        deciding = set(self._live)
        for agent, action in actions.items():
            if not self.dones[agent] or (agent in deciding and action is not None):
                self._set_action(agent, action)
        self._env.step()
        self._read_step()
        return self._observations, self.rewards, self.dones, self.infos

    def _read_step(self, with_endings: bool = True) -> None:
        super()._read_step(with_endings)
        self._live = [agent for agent in self._live if not self.dones[agent]]
        for agent, later in self._later.items():
            self.rewards[agent] += self._first_rewards.pop(agent, 0) + sum(each.reward for each in later if each.done)
            if later and not (first := later[-1]).done:
                self.infos[agent]["terminal_observation"] = self._observations[agent]
                self._observations[agent], self._first_rewards[agent] = first.obs, first.reward
                self._live.append(agent)


class UnityAECEnv(UnityPettingzooBaseEnv, AECEnv):
    """An environment whose agents act in turn. The game steps once all have, and `last` gives four values.

    An agent that has restarted gets two turns: one in which it is done, and then the first of its new episode.
    """

    @property
    def agent_selection(self) -> str:
        return self._order[self._turn if self._live else 0]

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[str]:
        while self._live and max_iter > 0:
            max_iter -= 1
            yield self.agent_selection

    def observe(self, agent_id: str) -> tuple[Any, float, bool, dict[str, Any]]:
        return (
            self._observations[agent_id],
            self._cumulative_rewards[agent_id],
            self.dones[agent_id],
            self.infos[agent_id],
        )

    def last(self, observe: bool = True) -> tuple[Any, float, bool, dict[str, Any]]:
        obs, reward, done, info = self.observe(self.agent_selection)
        return obs if observe else None, reward, done, info

    def step(self, action: Any) -> None:
        if not self._live:
            raise gym.error.Error("No agent is left to take this action.\nFix: call reset().")
        agent = self.agent_selection
        if self._later[agent]:
            self._show_next(agent)
        elif self.dones[agent]:
            self._live.remove(agent)
            for by_agent in (self._observations, self._cumulative_rewards, self.rewards, self.dones, self.infos):
                del by_agent[agent]
        else:
            self._set_action(agent, action)
        self._turn += 1
        self.rewards = dict.fromkeys(self.rewards, 0.0)
        if self._live and self._turn == len(self._order):
            self._env.step()
            self._read_step()


def _observation(steps: DecisionSteps | TerminalSteps, row: int) -> Any:
    """A decision among discrete actions comes with its mask, which is True where forbidden."""
    sensors = [sensor[row] for sensor in steps.obs]
    if masks := getattr(steps, "action_mask", None):
        return {"observation": sensors, "action_mask": [branch[row] for branch in masks]}
    return sensors[0] if len(sensors) == 1 else sensors


def _action_space(spec: ActionSpec, seed: int | None) -> Any:
    parts = [gym.spaces.Box(-1, 1, (spec.continuous_size,), np.float32)] if spec.continuous_size else []
    if spec.discrete_size == 1:
        parts.append(gym.spaces.Discrete(spec.discrete_branches[0]))
    elif spec.discrete_size:
        parts.append(gym.spaces.MultiDiscrete(spec.discrete_branches))
    if seed is not None:
        for part in parts:
            part.seed(seed)
    return _one_or_tuple(parts)


def _one_or_tuple(spaces: list[Any]) -> Any:
    return spaces[0] if len(spaces) == 1 else gym.spaces.Tuple(spaces)
