"""A behavior's latest steps, which are kept beside its checkpoint to compare the next launch's game with."""

from __future__ import annotations

import logging
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from trainers.algorithms.signals.combined import game_rewards
from trainers.buffers import AgentBuffer
from trainers.buffers.store import AHEAD, SOURCE, Source
from trainers.buffers.store_file import UNREADABLE
from trainers.networks.spec import NetworkSpec
from trainers.system.files import atomic_file, remove
from trainers.trajectory import Trajectory, TrajectoryBatch

logger = logging.getLogger(__name__)

FILE_NAME, FORMAT_VERSION = "recent_steps.npz", 1
# The observations are all the vector sensors, side by side, with NaN for an element that did not exist yet. AGE is a
# step's place in its episode, and RETURN what the episode has earned by its last step, or NaN before it.
OBS, NEXT_OBS, EPISODE, AGE, RETURN = "obs", "next_obs", "episode", "age", "return"
_COLUMNS = (OBS, NEXT_OBS, AgentBuffer.ACTIONS, AgentBuffer.REWARDS, AgentBuffer.DONES, EPISODE, AGE, RETURN)
_REWARDS = {AgentBuffer.REWARDS, AgentBuffer.GROUP_REWARDS, AgentBuffer.MATES_REWARDS}
_MOST_NUMBERS, _FEWEST_ROWS, _MOST_ROWS = 2**19, 500, 3000
_EVENTS, _ROWS_FOR_EVENTS = 300, 8  # The second is a multiple of the rows.


class RecentSteps:
    """The last steps, and from before those the last events: ends of episodes, and unusual rewards."""

    def __init__(self, spec: NetworkSpec) -> None:
        self._vectors, self._capacity = spec.of_rank(1), _capacity(spec)
        self._episodes = 0
        self.clear()

    def clear(self) -> None:
        self.ended = self._rows = 0
        self._trajectories: deque[tuple[Trajectory, int, int]] = deque()  # With its episode and its first age.
        self._open: dict[str, tuple[int, int]] = {}  # By agent: (episode, age).

    def add(self, trajectory: Trajectory) -> None:
        known = self._open.pop(trajectory.agent_id, None)
        if known is None or trajectory.starts_episode:
            self._episodes += 1
            known = self._episodes, 0
        if trajectory.episode is None:
            self._open[trajectory.agent_id] = known[0], known[1] + len(trajectory)
            if len(self._open) > 10 * _MOST_ROWS:  # Agents can leave without ending their episode.
                del self._open[next(iter(self._open))]
        names = trajectory.columns.keys() & {AgentBuffer.ACTIONS, AgentBuffer.DONES, *_REWARDS}
        columns = {name: trajectory.columns[name] for name in names}
        light = Trajectory.from_columns([trajectory.frames[index] for index in self._vectors], columns, "", "")
        light.episode = trajectory.episode
        self._trajectories.append((light, *known))
        self._rows += len(trajectory)
        self.ended += trajectory.episode is not None
        most = _ROWS_FOR_EVENTS * self._capacity
        while self._rows - len(self._trajectories[0][0]) > most or len(self._trajectories) > _MOST_ROWS:
            self._rows -= len(self._trajectories.popleft()[0])

    def steps(self) -> AgentBuffer:
        if not self._trajectories:
            return AgentBuffer()
        each, episodes, ages = zip(*self._trajectories, strict=True)
        batch = TrajectoryBatch.of(each)
        frames = np.hstack([np.zeros((len(batch) + len(each), 0), np.float32), *batch.frames], dtype=np.float32)
        ends = batch.lengths.cumsum()
        returns = np.full(len(batch), np.nan, np.float32)
        returns[ends - 1] = [t.episode.reward + t.episode.group_reward if t.episode else np.nan for t in each]
        steps = {
            OBS: frames[batch.row_frames],
            NEXT_OBS: frames[batch.row_frames + 1],
            AgentBuffer.ACTIONS: batch.column(AgentBuffer.ACTIONS).astype(np.float32),
            AgentBuffer.REWARDS: game_rewards(batch),
            AgentBuffer.DONES: batch.column(AgentBuffer.DONES),
            EPISODE: np.repeat(episodes, batch.lengths),
            AGE: np.arange(len(batch)) + np.repeat(ages - (ends - batch.lengths), batch.lengths),
            RETURN: returns,
        }
        return _latest(AgentBuffer(steps), self._capacity)


def steps_in_store(rows: AgentBuffer, spec: NetworkSpec) -> AgentBuffer:
    """The same from rows of a replay buffer, which is all that an earlier release has left.

    It lacks the observation after a termination, and does not tell Max Step from the end of a launch.
    """
    rows = rows[-_ROWS_FOR_EVENTS * _capacity(spec) :]
    numbers, rewards = np.arange(len(rows)), rows[AgentBuffer.REWARDS]
    following, is_step = numbers + rows[AHEAD], rows[SOURCE] == Source.PLAY
    episodes, ages, earned = numbers.copy(), 0 * numbers, rewards.copy()
    for row in np.flatnonzero(is_step & (rows[AHEAD] > 0)).tolist():
        after = following[row]
        episodes[after], ages[after], earned[after] = episodes[row], ages[row] + 1, earned[row] + rewards[after]
    has_ended = rows[AgentBuffer.DONES] | (~is_step[following] & (ages == ages[is_step].max()))
    obs = np.hstack([np.zeros((len(rows), 0)), *(rows.obs[index] for index in spec.of_rank(1))], dtype=np.float32)
    steps = {name: rows[name] for name in (AgentBuffer.ACTIONS, AgentBuffer.REWARDS, AgentBuffer.DONES)}
    steps |= {OBS: obs, NEXT_OBS: obs[following], EPISODE: episodes, AGE: ages}
    return _latest(AgentBuffer(steps | {RETURN: np.where(has_ended, earned, np.nan)})[is_step], _capacity(spec))


def is_event(steps: AgentBuffer) -> np.ndarray:
    rewards = steps[AgentBuffer.REWARDS]
    is_unusual = rewards != np.partition(rewards, len(rewards) // 2)[len(rewards) // 2]
    return np.asarray(~np.isnan(steps[RETURN]) | (is_unusual & (is_unusual.mean() < 0.5)))


def vector_columns(spec: NetworkSpec) -> np.ndarray:
    """The sensor of each column of OBS."""
    return np.repeat(spec.of_rank(1), np.array([spec.sensors[i][0] for i in spec.of_rank(1)], int)).astype(int)


def by_sensor(obs: np.ndarray, spec: NetworkSpec) -> list[np.ndarray | None]:
    """None for a sensor that is no vector."""
    columns = vector_columns(spec)
    return [obs[:, columns == index] if index in columns else None for index in range(len(spec.sensors))]


def write_steps(steps: AgentBuffer, spec: NetworkSpec, folder: Path) -> None:
    if not len(steps):
        remove(folder / FILE_NAME)  # It is of another game, or of a run that --force has replaced.
        return
    arrays: dict[str, Any] = {name: steps[name] for name in _COLUMNS}
    with atomic_file(folder / FILE_NAME) as file:
        np.savez(file, format_version=FORMAT_VERSION, behavior=_signature(spec), **arrays)


def read_steps(folder: Path, spec: NetworkSpec) -> AgentBuffer:
    """Empty if there are none for these sensors and actions."""
    try:
        with np.load(folder / FILE_NAME, allow_pickle=False) as arrays:
            if arrays["format_version"] == FORMAT_VERSION and arrays["behavior"] == _signature(spec):
                return AgentBuffer({name: arrays[name] for name in _COLUMNS})
    except UNREADABLE as error:
        logger.debug("%s is not used: %s", folder / FILE_NAME, error)
    return AgentBuffer()


def _capacity(spec: NetworkSpec) -> int:
    return int(np.clip(_MOST_NUMBERS // max(len(vector_columns(spec)), 1), _FEWEST_ROWS, _MOST_ROWS))


def _latest(steps: AgentBuffer, count: int) -> AgentBuffer:
    earlier = max(len(steps) - count, 0)
    events = np.flatnonzero(is_event(steps)[:earlier])[-_EVENTS:]
    return steps[np.concatenate([events, np.arange(earlier, len(steps))])]


def _signature(spec: NetworkSpec) -> str:
    return str([[list(map(int, each)) for each in (*spec.sensors, spec.branches)], int(spec.continuous)])
