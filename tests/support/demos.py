"""Demonstration files for tests."""

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.archery import Archery
from envs.games.maze import Maze
from trainers.evaluation.recording import Recorder, record

_RIGHT, _DOWN, _LEFT = 3, 1, 2
_WAY = np.array([[_RIGHT] * 4 + [_DOWN], [_DOWN] * 5, [_DOWN] + [_LEFT] * 4, [_DOWN] * 5] * 3)


def maze_expert(game, obs=None):
    return ActionTuple(discrete=_WAY[tuple((game.cell - 1).T)][:, None])


def recorded(path, game, expert, episodes):
    """`expert(game, the observations of the deciding agents)` plays."""
    name = next(iter(game.behavior_specs)).partition("?")[0]
    actors = {name: lambda step, spec: expert(game, step.select(~step.done).obs)}
    record(game, actors, name, Recorder(episodes), path, lambda: False)
    return str(path)


def maze_demo(folder):
    return recorded(folder / "maze.demo", Maze(0, 5), maze_expert, 5)


def archer(game, obs):
    return ActionTuple(obs[1][:, :2] - obs[1][:, 2:], obs[0].argmax(1)[:, None])


class ChangedArchery(Archery):
    """With a sensor in front, a number in the middle of the vector, a fourth arrow and a second branch."""

    SPEC = BehaviorSpec(
        [
            observation_spec([2], "Altimeter"),
            observation_spec([3], "ColourSensor"),
            observation_spec([5], "VectorSensor_size5"),
        ],
        ActionSpec(2, (4, 2)),
    )

    def _records(self, agents, done):
        step = super()._records(agents, done)
        noise = self._rng.random((len(agents), 3), np.float32)
        step.obs = [noise[:, :2], step.obs[0], np.insert(step.obs[1], 1, 5 + noise[:, 2], axis=1)]
        return step
