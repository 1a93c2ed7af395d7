"""A bounded sample of a behavior's recent episodes, kept step by step."""

from __future__ import annotations

from collections import deque

import numpy as np

from trainers.buffers import AgentBuffer
from trainers.results.diagnostics.journal import Outcome
from trainers.trajectory import Trajectory, TrajectoryBatch

_MOST_STEPS, _MOST_BYTES = 1000, 2**20  # Of one episode.
_MOST_RUNNING = 12
_FEWEST_ENDED, _MOST_ENDED, _MOST_ENDED_STEPS, _MOST_ENDED_BYTES = 10, 200, 20_000, 2**24
_MOST_STEPS_BETWEEN_STARTS = 200
_LEAST_PATIENCE = 20_000  # Steps of other agents, after which one that has not been heard from counts as gone.


class SampledEpisode:
    """The end of one episode. It holds the observations of fewer steps than the rewards, where those are large."""

    def __init__(self, observed_steps: int) -> None:
        self.outcome: Outcome | None = None
        self.last_seen = 0
        self.tail: deque[Trajectory] = deque()
        self._observed_steps = observed_steps
        self._rewards: deque[np.ndarray] = deque()
        self._actions: deque[np.ndarray] = deque()
        self.steps = self.tail_steps = 0  # How many are kept.

    def add(self, trajectory: Trajectory) -> None:
        columns = trajectory.columns
        rewards = columns[AgentBuffer.REWARDS][-_MOST_STEPS:] + columns[AgentBuffer.GROUP_REWARDS][-_MOST_STEPS:]
        self._rewards.append(rewards)
        self._actions.append(columns[AgentBuffer.ACTIONS][-_MOST_STEPS:].copy())
        self.steps += len(rewards)
        while self.steps - len(self._rewards[0]) >= _MOST_STEPS:
            self.steps -= len(self._rewards.popleft())
            self._actions.popleft()
        self.tail.append(_copy_of_last(trajectory, self._observed_steps))
        self.tail_steps += len(self.tail[-1])
        while self.tail_steps - len(self.tail[0]) >= self._observed_steps:
            self.tail_steps -= len(self.tail.popleft())

    def rewards(self) -> np.ndarray:
        """The agent's own and its group's."""
        return np.concatenate(self._rewards)[-_MOST_STEPS:]

    def actions(self) -> np.ndarray:
        return np.concatenate(self._actions)[-_MOST_STEPS:]

    def joined_tail(self) -> Trajectory:
        batch, last = TrajectoryBatch.of(self.tail), self.tail[-1]
        rows = np.append(batch.row_frames, batch.final_frames[-1])
        joined = Trajectory.from_columns([f[rows] for f in batch.frames], batch.columns, "", last.behavior_id)
        joined.group_frames = {name: frames[rows] for name, frames in batch.group_frames.items()}
        return joined


class EpisodeSample:
    """Recent episodes, chosen when they start, so that how they go has no say. Early in a run it takes them all."""

    def __init__(self) -> None:
        self.ended: deque[SampledEpisode] = deque()
        self._running: dict[str, SampledEpisode] = {}
        self._steps = self._next_start = self._ended_steps = self._ended_tail_steps = 0
        self._bytes_per_step = 0

    @property
    def episodes(self) -> list[SampledEpisode]:
        """Those that have ended, oldest first, and then those that have not."""
        return [*self.ended, *self._running.values()]

    def add(self, trajectory: Trajectory, steps: int, outcome: Outcome | None) -> None:
        """`steps` is the trajectory's length, and `outcome` that of the episode that it ends."""
        agent = trajectory.agent_id
        if trajectory.starts_episode:
            self._running.pop(agent, None)  # A reset of the game leaves an episode without an end.
            if self._steps >= self._next_start:
                self._start(trajectory)
        self._steps += steps
        if episode := self._running.get(agent):
            episode.add(trajectory)
            episode.last_seen, episode.outcome = self._steps, outcome
            if outcome:
                self._keep(self._running.pop(agent))

    def _start(self, trajectory: Trajectory) -> None:
        self._next_start = self._steps + min(self._steps // 100, _MOST_STEPS_BETWEEN_STARTS)
        if len(self._running) == _MOST_RUNNING:
            # With thousands of agents, each is heard from rarely. So the patience grows with the run.
            since = self._steps - max(_LEAST_PATIENCE, self._steps // 10)
            self._running = {agent: each for agent, each in self._running.items() if each.last_seen > since}
        if len(self._running) < _MOST_RUNNING:
            self._bytes_per_step = self._bytes_per_step or trajectory.bytes_per_step
            observed_steps = min(max(_MOST_BYTES // self._bytes_per_step, 1), _MOST_STEPS)
            self._running[trajectory.agent_id] = SampledEpisode(observed_steps)

    def _keep(self, episode: SampledEpisode) -> None:
        self.ended.append(episode)
        self._ended_steps += episode.steps
        self._ended_tail_steps += episode.tail_steps
        while len(self.ended) > _FEWEST_ENDED and self._is_too_large():
            oldest = self.ended.popleft()
            self._ended_steps -= oldest.steps
            self._ended_tail_steps -= oldest.tail_steps

    def _is_too_large(self) -> bool:
        size = (self._ended_tail_steps + len(self.ended)) * self._bytes_per_step
        return len(self.ended) > _MOST_ENDED or self._ended_steps > _MOST_ENDED_STEPS or size > _MOST_ENDED_BYTES


def _copy_of_last(trajectory: Trajectory, steps: int) -> Trajectory:
    """A trajectory is a view, which would keep its whole batch in memory."""
    frames = [sensor[-steps - 1 :].copy() for sensor in trajectory.frames]
    columns = {name: column[-steps:].copy() for name, column in trajectory.columns.items()}
    copy = Trajectory.from_columns(frames, columns, trajectory.agent_id, trajectory.behavior_id)
    copy.group_frames = {name: own[-steps - 1 :].copy() for name, own in trajectory.group_frames.items()}
    return copy
