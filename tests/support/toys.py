"""Tiny games whose returns are known."""

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena


class Echo(Arena):
    """Pays 1 for repeating the sign that it shows, in episodes of one step."""

    KEY, AGENTS, STEP_LIMIT, BEST_RETURN = "Echo?team=0", 32, 1, 1.0
    SPEC = BehaviorSpec([observation_spec([2])], ActionSpec(0, (2,)))

    def allocate(self):
        self.shown, self.frames = np.zeros((self.count, 2), np.float32), 0

    def restart(self, agents):
        self.shown[agents] = self.rng.uniform(-1, 1, (len(agents), 2))
        self.shown[agents, 0] += np.sign(self.shown[agents, 0])

    def advance(self, actions):
        self.frames += 1
        return self.pay(1.0 * (actions.discrete[:, 0] == (self.shown[:, 0] > 0))), np.ones(self.count, bool)

    def pay(self, right):
        return right * self.parameters.draw("prize", 1.0, self.count)

    def observe(self, agents):
        return [self.shown[agents]]


ECHO = {
    "hyperparameters": {
        "batch_size": 128,
        "buffer_size": 255,
        "learning_rate": 0.01,
        "learning_rate_schedule": "constant",
    },
    "network_settings": {"hidden_units": 16, "num_layers": 1},
    "max_steps": 5000,
    "summary_freq": 500,
}


class Lottery(Arena):
    """Half of the episodes last 2 steps and pay 0; the others last 200 and pay 10. With `by_seat`, it goes by agent."""

    KEY, AGENTS, STEP_LIMIT, BEST_RETURN = "Echo?team=0", 8, 1000, 5.0
    SPEC = Echo.SPEC
    by_seat = False

    def allocate(self):
        self.is_long = np.zeros(self.count, bool)

    def restart(self, agents):
        self.is_long[agents] = agents % 2 if self.by_seat else self.rng.random(len(agents)) < 0.5

    def advance(self, actions):
        over = self.age + 1 == np.where(self.is_long, 200, 2)
        return 10.0 * (over & self.is_long), over

    def observe(self, agents):
        return [self.rng.random((len(agents), 2), np.float32)]
