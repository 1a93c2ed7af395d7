"""Which episodes count, so that short ones are not favoured for ending first."""

from __future__ import annotations

import heapq
from collections.abc import Hashable
from dataclasses import dataclass

from envs.brain import BatchedStepResult
from trainers.results.score import Played

_LEAST_WAIT_FOR_A_RESPAWN = 100

Agent = tuple[str, int]


@dataclass
class _Running:
    rank: tuple[int, int]  # (round, lane)
    cluster: Hashable
    began: int
    last_seen: int
    reward: float = 0.0
    length: int = 0


class Tally:
    """Episodes that follow each other form a lane, whatever the agents' ids. The `wanted` episodes are every lane's
    first, then every lane's second, and so on. So whether one counts never depends on how it goes.

    An episode is cut after `patience` decisions, and forgotten after as many steps of the game without its agent.
    """

    def __init__(self, wanted: int, patience: int) -> None:
        self._wanted, self._patience = wanted, patience
        self._running: dict[Agent, _Running] = {}
        self._rounds: list[int] = []  # By lane, the episodes that it has started.
        self._free: dict[Agent, tuple[int, int]] = {}  # (lane, since when) by its last agent, oldest first.
        self._kept: list[tuple[int, int, Played]] = []  # A heap of negated ranks, so the last in rank is on top.
        self._wait, self._last_seen = _LEAST_WAIT_FOR_A_RESPAWN, 0

    @property
    def episodes(self) -> list[Played]:
        return [episode for *_, episode in sorted(self._kept, reverse=True)]

    def add(self, key: str, step: BatchedStepResult, now: int) -> None:
        """`now` counts the steps of the game."""
        self._last_seen, starting = now, {}
        rewards = (step.reward.astype(float) + step.group_reward).tolist()
        rows = zip(step.done.tolist(), step.agent_id.tolist(), rewards, step.group_id.tolist(), strict=True)
        for done, number, reward, group in sorted(rows, key=lambda row: not row[0]):
            if episode := self._running.get(agent := (key, number)):
                episode.reward, episode.length, episode.last_seen = episode.reward + reward, episode.length + 1, now
                if done or episode.length >= self._patience:
                    self._end(agent, now, was_cut=not done)
            if not done and agent not in self._running:
                starting[agent] = (key, group, now) if group else None
        for agent in sorted(starting, key=lambda agent: agent not in self._free):
            lane = self._lane_for(agent)
            self._running[agent] = _Running((self._rounds[lane], lane), starting[agent], now, now)
            self._rounds[lane] += 1

    def is_complete(self, now: int) -> bool:
        """Also when the behavior has left the game for good."""
        if now - self._last_seen > self._patience:
            return True
        if len(self._kept) < self._wanted:
            return False
        last = -self._kept[0][0], -self._kept[0][1]
        awaited = [episode.rank for episode in self._running.values() if now - episode.last_seen <= self._patience]
        awaited += [(self._rounds[lane], lane) for lane, since in self._free.values() if now - since <= self._wait]
        return all(rank > last for rank in awaited)

    def _lane_for(self, agent: Agent) -> int:
        if self._free:
            return self._free.pop(agent if agent in self._free else next(iter(self._free)))[0]
        self._rounds.append(0)
        return len(self._rounds) - 1

    def _end(self, agent: Agent, now: int, was_cut: bool) -> None:
        episode = self._running.pop(agent)
        turn, lane = episode.rank
        self._free[agent], self._wait = (lane, now), max(self._wait, now - episode.began)
        keep = heapq.heappush if len(self._kept) < self._wanted else heapq.heappushpop
        keep(self._kept, (-turn, -lane, Played(episode.reward, episode.length, episode.cluster, was_cut)))
