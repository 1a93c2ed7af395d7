"""The size of a game's rewards and the length of its episodes, so that neither needs a setting."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from trainers.algorithms.per_agent import PerAgent
from trainers.filters import Moments
from trainers.settings.hyperparameters import caution_for

_LARGEST_SCALED_RETURN = 5
_HORIZON_IN_EPISODES, _HORIZON_IN_FIXED_EPISODES, _LEAST_HORIZON = 2, 0.5, 2
_FIRST_HORIZON, _NEAR_HORIZON, _STEPS_TO_SEE_ONE_FURTHER = 100, 50, 250
_BEGINNERS_HORIZON, _STEPS_TO_DOUBLE, _MOST_DOUBLINGS = 20, 40_000, 30
_STEPS_TO_FORGET, _RISK_OF_AN_EARLY_END = 10_000, 0.25
_PAYS_ALWAYS, _STILL_PAYS_ALWAYS = 0.9, 0.8  # Shares of the steps. With one, the horizon could jump to and fro.
_LARGEST_SCALED_REWARD, _TIMES_TO_BE_REAL = 10, 3


class ReturnStatistics:
    """Running statistics of the discounted return that each agent has gathered in its episode so far."""

    def __init__(
        self, gamma: float, adaptive_gamma: bool, continuous_actions: int = 0, is_beginner: bool = False
    ) -> None:
        self._gamma, self._adaptive_gamma, self._continuous_actions = gamma, adaptive_gamma, continuous_actions
        self.is_beginner, self._steps = is_beginner, 0
        self.forget()

    def forget(self) -> None:
        """The rewards have changed. The agent keeps its experience, and so its horizon."""
        self._moments = Moments.of(np.empty(0))
        self._largest, self._longest = 0.0, 1
        self.ends_early = False  # Whether the game, and not Max Step, has ended an episode sooner than another.
        self._risk, self._paid_share = 1.0, 0.0  # From 0 to 1: whether early ends go on, and how many steps pay.
        self._pays_always = False
        self._open: PerAgent[tuple[float, int]] = PerAgent(100_000)  # (return, length)
        self._largest_rewards = [0.0] * _TIMES_TO_BE_REAL  # Their sizes, rising.

    @property
    def gamma(self) -> float:
        """The horizon, 1 / (1 - gamma), is limited by the episodes and by the experience so far.

        Looking further than an episode lasts mostly adds noise. But if one can end early, looking less far is a trap:
        an agent that fails at once would see no gain in lasting longer. A far horizon prevents rare failures, and
        slows the start. It also blurs what a continuous action does. So with many of those, it starts nearer and grows
        more slowly. And it draws near again while the agent no longer fails, if every step says how well it does.

        A beginner starts much nearer (Schwarzer et al., 2023): from afar, a step towards a reward and one away from it
        look almost alike. That is not for a game that pays at every step, where the task is to last.
        """
        if not self._adaptive_gamma:
            return self._gamma
        by_experience = max(_FIRST_HORIZON, self._steps / _STEPS_TO_SEE_ONE_FURTHER)
        by_experience = max(by_experience / caution_for(self._continuous_actions) ** 2, _NEAR_HORIZON)
        if self.is_beginner and not self._pays_always:
            doublings = min(self._steps / _STEPS_TO_DOUBLE, _MOST_DOUBLINGS)
            by_experience = min(by_experience, _BEGINNERS_HORIZON * 2**doublings)
        by_episodes = self._longest * (_HORIZON_IN_EPISODES if self.ends_early else _HORIZON_IN_FIXED_EPISODES)
        gamma = min(self._gamma, 1 - 1 / max(min(by_episodes, by_experience), _LEAST_HORIZON))
        if self._continuous_actions and self.ends_early and self._pays_always:
            spare = max(1 / (1 - gamma) - _NEAR_HORIZON, 0)
            return min(gamma, 1 - 1 / (_NEAR_HORIZON + self._risk * spare))
        return gamma

    @property
    def scale(self) -> float:
        """What to divide rewards by: the deviation of the returns, or more if a rare return would be huge."""
        return self._measured_scale or 1.0

    @property
    def _measured_scale(self) -> float:
        deviation = math.sqrt(self._moments.squares / max(self._moments.n, 1))
        return max(deviation, self._largest / _LARGEST_SCALED_RETURN)

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        return self._limited(rewards) / np.float32(self.scale)

    def _limited(self, rewards: np.ndarray) -> np.ndarray:
        """A huge reward may be a fault of the game, so it counts in full only once its like has come three times."""
        real = self._largest_rewards[0]
        limit = max(_LARGEST_SCALED_REWARD * (self._measured_scale or real or 1.0), real)
        return rewards.clip(-limit, limit)

    def add(
        self, agent: str | None, rewards: np.ndarray, starts_episode: bool, ends_episode: bool, terminated: bool = False
    ) -> None:
        """`rewards` are those of one trajectory."""
        before = self._open.pop(agent, None)
        earlier, length = (0.0, 0) if starts_episode or before is None else before
        length += len(rewards)
        is_early, kept = terminated and length < self._longest, math.exp(-len(rewards) / _STEPS_TO_FORGET)
        self.ends_early |= is_early
        self._risk = min(kept * self._risk + _RISK_OF_AN_EARLY_END * is_early, 1)
        weight = max(1 - kept, len(rewards) / (self._moments.n + len(rewards)))  # A plain mean, at first.
        self._paid_share += weight * (float((rewards > 0).mean()) - self._paid_share)
        self._pays_always = self._paid_share > (_STILL_PAYS_ALWAYS if self._pays_always else _PAYS_ALWAYS)
        self._steps += len(rewards)
        self._longest = max(self._longest, length)
        sizes = np.sort(np.abs(rewards))[-_TIMES_TO_BE_REAL:].tolist()
        self._largest_rewards = sorted([*self._largest_rewards, *sizes])[-_TIMES_TO_BE_REAL:]
        gamma, rewards = self.gamma, self._limited(rewards)
        returns = list(accumulate(rewards.tolist(), lambda total, reward: gamma * total + reward, initial=earlier))[1:]
        self._moments = self._moments.merged(Moments.of(np.array(returns)))
        self._largest = max(self._largest, max(returns), -min(returns))
        if not ends_episode:
            self._open[agent] = returns[-1], length

    def statistics(self) -> dict[str, float]:
        return {"Policy/Gamma": self.gamma, "Policy/Reward Scale": self.scale}

    def state_dict(self) -> dict[str, Any]:
        count, mean, squares = self._moments
        moments: dict[str, Any] = {"count": count, "mean": float(mean), "squares": float(squares)}
        moments["largest_rewards"] = list(self._largest_rewards)
        moments |= {"risk": self._risk, "paid_share": self._paid_share, "pays_always": self._pays_always}
        moments |= {"steps": self._steps, "is_beginner": self.is_beginner}
        return moments | {"largest": self._largest, "longest": self._longest, "terminated": self.ends_early}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The checkpoint of another trainer has no such state, and its agent is no beginner."""
        self.is_beginner &= state.get("is_beginner", False)
        if not state:
            return
        self._moments = Moments(state["count"], np.array(state["mean"]), np.array(state["squares"]))
        self._largest, self._longest = state["largest"], state["longest"]
        self.ends_early = state.get("terminated", False)
        self._risk, self._paid_share = state.get("risk", 1.0), state.get("paid_share", 0.0)
        self._steps, self._pays_always = state.get("steps", state["count"]), state.get("pays_always", False)
        self._largest_rewards = list(state.get("largest_rewards", self._largest_rewards))
