"""What is known of a behavior's earlier weights and of its newest, from training or from the evaluation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envs.brain import behavior_name
from trainers.buffers import AgentBuffer
from trainers.results.best_model.rule import Candidate, State, ranked
from trainers.results.best_model.score import Measure, Score
from trainers.results.best_model.statistic import StatisticValues
from trainers.results.best_model.timeline import FEWEST_FOR_THE_NEWEST, Episodes, Timeline
from trainers.trajectory import Trajectory
from trainers.workers.rollout_worker import Rollout

_MOST_SNAPSHOTS, _KEPT_FOR_THEIR_SCORE = 14, 4
_PERIODS, _SHORTEST_PERIOD, _LONGEST_PERIOD = 64, 200, 10_000  # A period is that share of the time so far.


class Comparison(NamedTuple):
    """`earlier` weights, and the score that they must beat."""

    earlier: list[Candidate]
    newest: Score | None
    measure: Measure


class EvaluationEvidence:
    """The scores of the `evaluation` block. The last one speaks for the newest weights."""

    def __init__(self, measure: Measure) -> None:
        self._measure = measure
        self._earlier: list[Candidate] = []
        self._last: Candidate | None = None
        self.first: Score | None = None

    def add(self, state: State, score: Score) -> None:
        self._earlier = ranked([*filter(None, [self._last]), *self._earlier])[:_KEPT_FOR_THEIR_SCORE]
        self._last, self.first = Candidate(state, score), self.first or score

    def latest(self, fewest: int = 0) -> tuple[Score | None, Measure]:
        return self._last and self._last.score, self._measure

    def comparisons(self) -> list[Comparison]:
        return [Comparison(self._earlier, *self.latest())]

    def candidates(self) -> list[Candidate]:
        return self._earlier


@dataclass(eq=False)
class Snapshot:
    """Weights that played from `since` until `until`, and what the other behaviors then scored."""

    state: State
    since: float
    until: float
    others: Mapping[str, Score]

    @property
    def time(self) -> float:
        return (self.since + self.until) / 2


class TrainingEvidence:
    """Snapshots of a behavior's weights, scored by training's own episodes, with at least `fewest` of them.

    While episodes do not end, parts of them are scored instead, by the decision. `others()` gives the latest score of
    each other behavior: once one of those has clearly risen, the game is no longer the one that a snapshot played.
    """

    def __init__(self, name: str, measure: Measure, fewest: int, others: Callable[[], Mapping[str, Score]]) -> None:
        self._name, self._measure, self._fewest, self._others = name, measure, fewest, others
        self._episodes, self._parts = Timeline(0), Timeline(0)
        self._running: dict[tuple[int, str], Episodes] = {}  # By worker and behavior key.
        self.statistic = StatisticValues(name, measure) if measure.statistic else None
        self._snapshots: list[Snapshot] = []
        self._period_began = self._looked_at = self._version_since = 0.0
        self._version = -1
        self.began_exploring = False  # Its `first` score is then too low.

    @property
    def has_episodes(self) -> bool:
        return self._episodes.has_ended_episodes

    @property
    def agents(self) -> int:
        """In one game, on one team."""
        return max((len(each.began) for each in self._running.values()), default=0)

    @property
    def longest_episode(self) -> int:
        return self._episodes.longest

    @property
    def first(self) -> Score | None:
        return (self._episodes if self.has_episodes else self._parts).first(self._fewest)

    def start_over(self) -> None:
        """The game has changed."""
        now = self._period_began = self._version_since = self._episodes.now
        self._episodes, self._parts, self._snapshots = Timeline(now), Timeline(now), []

    def add_rollout(self, worker: int, rollout: Rollout) -> None:
        running = {key: each for key, each in rollout.running.items() if behavior_name(key) == self._name}
        decisions = sum(rollout.decisions[key] for key in running)
        now = self._episodes.now + decisions
        self._running = {place: each for place, each in self._running.items() if place[0] != worker}
        games = len(self._running) + len(running)  # Each has a clock of its own, and they run about alike.
        for key, each in running.items():
            so_far = np.full(len(each.began), np.nan) if self._measure.statistic else each.reward
            self._running[worker, key] = Episodes(now - games * (each.decisions - each.began), each.length, so_far)
        self._episodes.now = self._parts.now = now
        self._episodes.running = Episodes.joined(list(self._running.values()))
        if self.statistic and running:
            self.statistic.add(rollout.game_stats, decisions)
        own = [trajectory for trajectory in rollout.trajectories if trajectory.behavior_id in running]
        if ended := [each for each in own if each.episode]:
            self._add_episodes(ended, {key: now - games * each.decisions for key, each in running.items()}, games)
        elif own and self._episodes.is_endless:
            self._add_parts(own)

    def advance(self, version: int, state_of: Callable[[], State], is_exploring: bool = False) -> bool:
        """Takes a snapshot if one is due. Gives whether a new period has begun."""
        self.began_exploring |= is_exploring and not self._snapshots
        now, last = self._episodes.now, self._snapshots[-1] if self._snapshots else None
        if version != self._version:
            self._version, self._version_since = version, max(self._looked_at, self._episodes.start)
        self._looked_at = now
        is_kept = last is not None and last.state["policy"]["version"] == version
        if last and is_kept:
            last.until = now
        length = min(max((now - self._episodes.start) / _PERIODS, _SHORTEST_PERIOD), _LONGEST_PERIOD)
        if now - self._period_began < length:
            return False
        self._period_began = now
        if not self._episodes.is_endless:
            self._parts = Timeline(now)
        self._episodes.begin_period()
        self._parts.begin_period()
        if not is_kept:
            self._snapshots.append(Snapshot(state_of(), self._version_since, now, self._others()))
        if len(self._snapshots) > _MOST_SNAPSHOTS:
            self._drop_a_snapshot()
        return True

    def latest(self, fewest: int = FEWEST_FOR_THE_NEWEST) -> tuple[Score | None, Measure]:
        timeline, measure = self._main()
        found = timeline.latest(max(fewest, self._fewest)) or timeline.latest(fewest)
        return found and found[0], measure

    def comparisons(self) -> list[Comparison]:
        found = [self._comparison(self._episodes, self._measure)]
        if self._episodes.is_endless:
            parts = self._comparison(self._parts, self._by_decision)
            if not self.has_episodes:  # Rewards may just run out as an episode goes on, so only a gain counts.
                first = self._parts.first(self._fewest)
                gained = [each for each in parts.earlier if first and each.score and each.score.beats(first)]
                return [parts._replace(earlier=gained)]
            found.append(parts)
        return found

    def candidates(self) -> list[Candidate]:
        """All snapshots, the oldest first."""
        scores = self._main()[0].around([each.time for each in self._snapshots], self._fewest)
        return [Candidate(each.state, score) for each, (score, _) in zip(self._snapshots, scores, strict=True)]

    def _main(self) -> tuple[Timeline, Measure]:
        return (self._episodes, self._measure) if self.has_episodes else (self._parts, self._by_decision)

    @property
    def _by_decision(self) -> Measure:
        return self._measure._replace(by_decision=True)

    def _comparison(self, timeline: Timeline, measure: Measure) -> Comparison:
        if not (found := timeline.latest(FEWEST_FOR_THE_NEWEST, hopeful=True)):
            return Comparison([], None, measure)
        others = self._others()
        earlier = [
            each
            for each in self._snapshots
            if timeline.start <= each.time < found[1]
            and not any(name in others and others[name].beats(then) for name, then in each.others.items())
        ]
        return Comparison(self._scored(timeline, earlier), found[0], measure)

    def _scored(self, timeline: Timeline, snapshots: Sequence[Snapshot]) -> list[Candidate]:
        """Long episodes give several snapshots one score. The one in their middle then comes first."""
        scores = timeline.around([each.time for each in snapshots], self._fewest)
        pairs = sorted(zip(snapshots, scores, strict=True), key=lambda pair: pair[1][1])
        return ranked(Candidate(each.state, score) for each, (score, _) in pairs)

    def _drop_a_snapshot(self) -> None:
        """Beside the highest scores, snapshots are kept ever more thinly into the past."""
        snapshots, now = self._snapshots, self._episodes.now
        highest = self._scored(self._episodes, snapshots)[:_KEPT_FOR_THEIR_SCORE]
        highest += self._scored(self._parts, [each for each in snapshots if each.time >= self._parts.start])[:2]
        times = [self._episodes.start, *(each.time for each in snapshots)]
        gaps = {
            index: (times[index + 2] - times[index]) / (now - each.time)
            for index, each in enumerate(snapshots[:-1])
            if not any(each.state is kept.state for kept in highest)
        }
        del snapshots[min(gaps, key=gaps.__getitem__)]

    def _add_episodes(self, ended: list[Trajectory], clock_starts: Mapping[str, float], games: int) -> None:
        """Also gives each its `statistic`."""
        episodes = [each.episode for each in ended if each.episode]
        values, began = self._values([each.reward + each.group_reward for each in episodes]), []
        for trajectory, episode, value in zip(ended, episodes, values.tolist(), strict=True):
            began.append(-1 if episode.began_earlier else clock_starts[trajectory.behavior_id] + games * episode.began)
            if self._measure.statistic and math.isfinite(value):
                trajectory.episode = episode._replace(statistic=value)
        self._episodes.add(Episodes(np.array(began), np.array([each.length for each in episodes]), values))

    def _add_parts(self, trajectories: list[Trajectory]) -> None:
        columns = [each.columns for each in trajectories]
        values = self._values([(c[AgentBuffer.REWARDS] + c[AgentBuffer.GROUP_REWARDS]).sum() for c in columns])
        lengths = np.array([len(each) for each in trajectories])
        if not self.statistic or self.statistic.is_summed:
            values = values / lengths
        agents = max(len(self._episodes.running.began), 1)
        self._parts.add(Episodes(np.maximum(self._parts.now - agents * lengths / 2, 0), lengths, values))

    def _values(self, rewards: list[float]) -> np.ndarray:
        return self.statistic.share_out(len(rewards)) if self.statistic else np.array(rewards, float)
