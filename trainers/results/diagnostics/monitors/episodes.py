"""Measures how a behavior's episodes go: their returns, their ends, and what their rewards are made of."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from trainers.buffers import AgentBuffer
from trainers.results.diagnostics.agent_view.format import ENDINGS
from trainers.results.diagnostics.journal import SHORT_EPISODE, BehaviorData, CurvePoint, Outcome, RepeatedReward
from trainers.results.diagnostics.monitors.rewards import RewardMonitor
from trainers.results.diagnostics.monitors.sample import EpisodeSample, SampledEpisode
from trainers.trajectory import Trajectory

_KEPT_EPISODES, _KEPT_GAINS, _MOST_CURVE_POINTS = 100, 30, 200
_LONG_STREAK, _MOST_AGENTS, _TOO_FEW_TO_LEARN = 30, 4096, 5
_FEWEST_PAYMENTS, _NEARLY_ALL, _FEWEST_TIMEOUTS, _MOST_TIMEOUTS = 20, 0.9, 3, 10


@dataclass(slots=True)
class _History:
    """One agent's episodes: the streak of short ones that it is in, and those before it."""

    streak: int = 0
    episodes: int = 0
    short_episodes: int = 0
    long_steps: int = 0


class EpisodeMonitor:
    """The monitor of one behavior's episodes. It adds to `data`, which is up to date only after `flush()`."""

    def __init__(self, data: BehaviorData) -> None:
        self.data, self.sample = data, EpisodeSample()
        self.seconds = 0.0  # Of training, over all launches.
        self._returns = deque(data.latest_returns, _KEPT_EPISODES)
        # A resumed game may have been corrected, so what its rewards are like is found out afresh.
        self._outcomes: deque[Outcome] = deque(maxlen=_KEPT_EPISODES)
        self._gains: deque[Outcome] = deque(maxlen=_KEPT_GAINS)
        data.shrank_from, data.repeated_payment, data.largest_reward = None, None, 0.0
        self._histories: dict[str, _History] = {}
        self._rewards, self._is_usual_unknown = RewardMonitor(data), True

    def add(self, trajectory: Trajectory, steps: int) -> None:
        columns, outcome = trajectory.columns, None
        rewards = (columns[AgentBuffer.REWARDS] + columns[AgentBuffer.GROUP_REWARDS]).tolist()
        if self._is_usual_unknown and len(rewards) > 1:  # Endings are told by it, so it cannot wait for a flush.
            self.data.usual_reward, self._is_usual_unknown = median(rewards[:-1]), False
        if episode := trajectory.episode:
            interrupted = columns[AgentBuffer.MAX_STEP].item(-1)
            outcome = Outcome(episode.reward + episode.group_reward, episode.length, rewards[-1], interrupted)
            self._add_outcome(outcome)
            # An agent that ends before its group never sees what the group earns.
            if not columns[AgentBuffer.GROUP_GOES_ON].item(-1):
                self._add_to_curve(outcome, episode.statistic)
            self._watch_length(trajectory.agent_id, outcome)
        self.sample.add(trajectory, steps, outcome)
        self._rewards.add(rewards, trajectory.starts_episode, bool(outcome and not outcome.interrupted))

    def endings(self) -> dict[str, int]:
        """How many of the latest episodes ended in each way."""
        counts = Counter(outcome.ending(self.data.usual_reward) for outcome in self._outcomes)
        return {ending: counts[ending] for ending in ENDINGS}

    def flush(self) -> None:
        data = self.data
        self._rewards.flush()
        data.latest_returns, data.latest_outcomes = list(self._returns), list(self._outcomes)
        data.latest_gains = list(self._gains)
        episodes = self.sample.episodes
        if not episodes:
            return
        rewards = [episode.rewards() for episode in episodes]
        last_rewards = [outcome.last_reward for outcome in self._outcomes]
        data.largest_reward = float(np.abs(np.concatenate([*rewards, last_rewards])).max())
        on_the_way = np.concatenate([own[:-1] for own in rewards])
        if len(on_the_way):
            data.usual_reward, data.mean_reward = float(np.median(on_the_way)), float(on_the_way.mean())
            data.penalised_share = float((on_the_way < 0).mean())
        data.repeated_payment = _repeated_payment(episodes) if self._gains else None

    def _add_outcome(self, outcome: Outcome) -> None:
        data = self.data
        data.episodes += 1
        self._returns.append(outcome.total_reward)
        self._outcomes.append(outcome)
        if len(data.first_returns) < _KEPT_EPISODES and data.collapsed_at is None:
            data.first_returns.append(outcome.total_reward)
        if outcome.ending(data.usual_reward) == "gain":
            self._gains.append(outcome)

    def _add_to_curve(self, outcome: Outcome, statistic: float | None) -> None:
        data, curve = self.data, self.data.curve
        if not curve or (data.step - 1) // data.curve_width > (curve[-1].step - 1) // data.curve_width:
            if len(curve) >= _MOST_CURVE_POINTS:
                curve[:] = [CurvePoint.merged(curve[index : index + 2]) for index in range(0, len(curve), 2)]
                data.curve_width *= 2
            curve.append(CurvePoint(data.step, self.seconds))
        point = curve[-1]
        point.step, point.seconds = max(point.step, data.step), self.seconds
        point.episodes += 1
        point.total += outcome.total_reward
        point.squares += outcome.total_reward * outcome.total_reward
        point.length += outcome.length
        point.scored += statistic is not None
        point.statistic += statistic or 0
        ending = outcome.ending(data.usual_reward)
        point.endings[ending] = point.endings.get(ending, 0) + 1

    def _watch_length(self, agent: str, outcome: Outcome) -> None:
        """Notes an agent whose episodes turn short from one to the next, and stay so. Learning is gradual."""
        history = self._histories.get(agent)
        if history is None:
            if len(self._histories) == _MOST_AGENTS:  # An agent that is spawned again has a new id.
                self._histories.clear()
            history = self._histories[agent] = _History()
        if outcome.length > SHORT_EPISODE:
            history.episodes += history.streak + 1
            history.short_episodes += history.streak
            history.long_steps += outcome.length
            history.streak = 0
            return
        history.streak += 1
        if history.streak == _LONG_STREAK and 3 * history.short_episodes < history.episodes:
            may_have_learned = history.episodes > _TOO_FEW_TO_LEARN and outcome.last_reward > 0
            if not may_have_learned:
                self.data.shrank_from = history.long_steps / (history.episodes - history.short_episodes)


def _repeated_payment(episodes: Sequence[SampledEpisode]) -> RepeatedReward | None:
    """The payment from which most of the latest episodes that reached Max Step had nearly all their gains."""
    timeouts = [(each.outcome, each) for each in episodes if each.outcome and each.outcome.interrupted]
    timeouts = timeouts[-_MOST_TIMEOUTS:]
    found = []
    for outcome, episode in timeouts:
        rewards = episode.rewards()
        gains = rewards[rewards > 0]
        if len(gains) >= _FEWEST_PAYMENTS:
            size = float(np.median(gains))
            alike = gains[np.abs(gains - size) <= size / 2]
            if alike.sum() >= _NEARLY_ALL * gains.sum():
                found.append((size, outcome.total_reward))
    if len(found) < max(_FEWEST_TIMEOUTS, len(timeouts) / 2):
        return None
    return RepeatedReward(fmean(size for size, _ in found), fmean(earned for _, earned in found))
