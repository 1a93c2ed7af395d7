"""Which episodes count, so that short ones are not favoured for ending first."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult
from trainers.results.best_model.score import Played

_LEAST_WAIT_FOR_A_RESPAWN = 100

Agent = tuple[str, int]


class Tape(Protocol):
    """Is shown each record of one episode, with the action taken there, and then describes that episode."""

    def add(self, step: BatchedStepResult, row: int, action: np.ndarray) -> None: ...

    def finish(self, played: Played) -> Any: ...


NewTape = Callable[[str, ActionSpec, BatchedStepResult], Tape]  # From the behavior's key, its actions and a step.


@dataclass
class _Running:
    rank: tuple[int, int]  # (round, lane)
    cluster: Hashable
    began: int
    last_seen: int
    reward: float = 0.0
    length: int = 0
    tape: Tape | None = None


class EpisodeCounter:
    """Episodes that follow each other form a lane, whatever the agents' ids. The `wanted` episodes are every lane's
    first, then every lane's second, and so on. So whether one counts never depends on how it goes.

    An episode is cut after `patience` decisions, and its lane waits until it really ends or the game is reset. It is
    forgotten after as many steps of the game without its agent.
    """

    def __init__(self, wanted: int, patience: int, new_tape: NewTape | None = None) -> None:
        self._wanted, self._patience, self._new_tape = wanted, patience, new_tape
        self._running: dict[Agent, _Running] = {}
        self._rounds: list[int] = []  # By lane, the episodes that it has started.
        self._free: dict[Agent, tuple[int, int]] = {}  # (lane, since when) by its last agent, oldest first.
        self._cut: dict[Agent, int] = {}  # The lanes that wait.
        self._kept: list[tuple[int, int, Any]] = []  # A heap of negated ranks, so the last in rank is on top.
        self._wait, self._last_seen = _LEAST_WAIT_FOR_A_RESPAWN, 0

    @property
    def episodes(self) -> list[Any]:
        """Each is a Played, or what its tape has made of that."""
        return [episode for *_, episode in sorted(self._kept, reverse=True)]

    def add(
        self, key: str, step: BatchedStepResult, now: int, taken: tuple[ActionSpec, ActionTuple] | None = None
    ) -> None:
        """`now` counts the steps of the game. Tapes need the actions that are `taken` in this step."""
        self._last_seen, starting = now, {}
        if self._new_tape and taken:
            step = step.select(np.arange(len(step)))  # A copy, as a game may use its arrays again.
            actions = np.zeros((len(step), taken[0].continuous_size + taken[0].discrete_size), np.float32)
            actions[~step.done] = np.hstack([taken[1].continuous, taken[1].discrete])
        rewards = (step.reward.astype(float) + step.group_reward).tolist()
        rows = zip(
            step.done.tolist(), step.agent_id.tolist(), rewards, step.group_id.tolist(), range(len(step)), strict=True
        )
        for done, number, reward, group, row in sorted(rows, key=lambda row: not row[0]):
            if episode := self._running.get(agent := (key, number)):
                episode.reward, episode.length, episode.last_seen = episode.reward + reward, episode.length + 1, now
                if episode.tape:
                    episode.tape.add(step, row, actions[row])
                if done or episode.length >= self._patience:
                    self._end(agent, now, was_cut=not done)
            elif done and agent in self._cut:
                self._free[agent] = self._cut.pop(agent), now
            if not (done or agent in self._running or agent in self._cut):
                starting[agent] = (key, group, now) if group else None, row
        for agent in sorted(starting, key=lambda agent: agent not in self._free):
            lane = self._lane_for(agent)
            cluster, row = starting[agent]
            self._running[agent] = episode = _Running((self._rounds[lane], lane), cluster, now, now)
            self._rounds[lane] += 1
            if self._new_tape and taken and self._is_wanted(episode.rank):
                episode.tape = self._new_tape(key, taken[0], step)
                episode.tape.add(step, row, actions[row])

    def is_complete(self, now: int) -> bool:
        """Also when the behavior has left the game for good."""
        waits_for_a_reset = any(self._is_wanted((self._rounds[lane], lane)) for lane in self._cut.values())
        return now - self._last_seen > self._patience or not (self.is_busy(now) or waits_for_a_reset)

    def is_busy(self, now: int) -> bool:
        """Whether playing on, with no reset, brings an episode that counts."""
        if len(self._kept) < self._wanted and not self._cut:
            return now - self._last_seen <= self._patience
        coming = [episode.rank for episode in self._running.values() if now - episode.last_seen <= self._patience]
        coming += [(self._rounds[lane], lane) for lane, since in self._free.values() if now - since <= self._wait]
        return any(map(self._is_wanted, coming))

    def after_reset(self, now: int) -> None:
        lanes = self._cut | {agent: episode.rank[1] for agent, episode in self._running.items()}
        self._free |= {agent: (lane, now) for agent, lane in lanes.items()}
        self._cut, self._running = {}, {}

    def _is_wanted(self, rank: tuple[int, int]) -> bool:
        return len(self._kept) < self._wanted or rank < (-self._kept[0][0], -self._kept[0][1])

    def _lane_for(self, agent: Agent) -> int:
        if self._free:
            return self._free.pop(agent if agent in self._free else next(iter(self._free)))[0]
        self._rounds.append(0)
        return len(self._rounds) - 1

    def _end(self, agent: Agent, now: int, was_cut: bool) -> None:
        episode = self._running.pop(agent)
        turn, lane = episode.rank
        self._wait = max(self._wait, now - episode.began)
        if was_cut:
            self._cut[agent] = lane
        else:
            self._free[agent] = lane, now
        if self._is_wanted(episode.rank):
            played = Played(episode.reward, episode.length, episode.cluster, was_cut)
            keep = heapq.heappush if len(self._kept) < self._wanted else heapq.heapreplace
            keep(self._kept, (-turn, -lane, episode.tape.finish(played) if episode.tape else played))
