"""A game that a trial learns in a moment. Stored sweeps were made on it, so its name and spaces must stay."""

import os

import gymnasium
import psutil
from gymnasium import spaces


class Echo(gymnasium.Env):
    """Say which of two lamps is lit. Chance earns 0.5, and the best return is 1."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, kills_trainer=False):
        if kills_trainer:
            psutil.Process(os.getppid()).kill()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._lamp = int(self.np_random.integers(2))
        return self._lamp, {}

    def step(self, action):
        return self._lamp, float(action == self._lamp), True, False, {}


def broken_writer(options):
    raise RuntimeError("no connection")


gymnasium.register("Echo-v0", Echo, disable_env_checker=True)
