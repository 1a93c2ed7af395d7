"""Games, environments and connectors that tests need and users do not."""

import os
import sys
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from envs.brain import BatchedStepResult, behavior_name
from envs.games.archery import Archery
from envs.games.ball import Ball
from envs.games.memory import Memory
from envs.games.player import Player
from envs.unity.channels import STATS_ID, RawBytesChannel, message_of
from trainers.connectors import AgentConnector


def serve(make_game, channels=()):
    player = Player(int(sys.argv[sys.argv.index("--mlagents-port") + 1]))
    player.serve(make_game(player.seed), channels)


class TwoBehaviors:
    """Archery from the start, and the memory task from step 50, which also reports statistics."""

    def __init__(self, seed, stats=None):
        self._games, self._stats, self._steps = [Archery(seed), Memory(seed)], stats, 0
        self.behavior_specs = self._games[0].behavior_specs | self._games[1].behavior_specs

    def reset(self):
        return self._games[0].reset()

    def step(self, actions):
        self._steps += 1
        for key, value, kind in [("mean", self._steps % 2, 0), ("latest", 7, 1), ("sum", 1, 2), ("spread", 3, 3)]:
            self._stats.queue_message_to_send(message_of(f"Game/{key}", float(value), kind))
        late = {} if self._steps < 50 else self._games[1].reset() if self._steps == 50 else self._games[1].step(actions)
        return self._games[0].step(actions) | late


def serve_two_behaviors():
    stats = RawBytesChannel(STATS_ID)
    serve(lambda seed: TwoBehaviors(seed, stats), [stats])


class Noise:
    """Agents that see noise, and whose episodes last five steps. `groups` has their number by behavior name."""

    def __init__(self, specs, groups=None):
        self.behavior_specs, self._groups = specs, groups or {}
        self.KEY, self.SPEC = next(iter(specs.items()))
        self._rng, self._age = np.random.default_rng(0), 0

    def reset(self):
        self._age = 0
        return {key: self._records(key, done=False) for key in self.behavior_specs}

    def step(self, actions):
        self._age += 1
        ends = [True, False] if self._age % 5 == 0 else [False]
        return {key: BatchedStepResult.concat([self._records(key, e) for e in ends]) for key in self.behavior_specs}

    def _records(self, key, done):
        size = self._groups.get(behavior_name(key), 0)
        count, rng = size or 2, self._rng
        obs = [rng.random((count, *s.shape), np.float32) for s in self.behavior_specs[key].observation_specs]
        (own, shared), ids, groups = rng.normal(size=(2, count)), np.arange(count), np.full(count, bool(size))
        return BatchedStepResult(obs, own, np.full(count, done), np.zeros(count), ids, None, groups, groups * shared)


class CrashingBall(Ball):
    """Dies after 200 steps, the first `--crashes=N` times that it is started."""

    steps = 0

    def step(self, actions):
        self.steps += 1
        if self.steps == 200 and len(list(Path().glob("crash-*"))) < int(sys.argv[-1].partition("=")[2]):
            Path(f"crash-{os.getpid()}").touch()
            print("NullReferenceException in Ball.cs", flush=True)
            os._exit(7)
        return super().step(actions)


class LoggedBall(Ball):
    """Logs its resets in `resets-<seed>`."""

    def __init__(self, seed):
        super().__init__(seed)
        self._log = Path(f"resets-{seed}")

    def reset(self):
        with self._log.open("a", encoding="utf-8") as log:
            log.write(f"{os.getpid()}\n")
        return super().reset()


class SpoiledBall(Ball):
    """Agent 3 decides on NaN in these `frames`. An episode that it ends in such a frame stays whole."""

    def __init__(self, seed, frames):
        super().__init__(seed)
        self._frames, self._steps = frames, 0

    def step(self, actions):
        assert np.isfinite(actions[self.KEY].continuous).all()
        self._steps += 1
        step = super().step(actions)[self.KEY]
        if self._steps in self._frames:
            step.obs[0][(step.agent_id == 3) & ~step.done, 2] = np.nan
        return {self.KEY: step}


class Mixed(gymnasium.Env):
    """Every kind of space at once. Each part of the action must echo a part of the observation; best return 4."""

    observation_space = spaces.Dict(
        {
            "camera": spaces.Box(0, 255, (1, 20, 24), np.uint8),
            "parts": spaces.Tuple([spaces.Discrete(2, start=5), spaces.MultiDiscrete([2, 3])]),
            "place": spaces.Box(-1, 1, (1,), np.float64),
        }
    )
    action_space = spaces.Dict(
        {"aim": spaces.Box(10, 20, (1,)), "bright": spaces.Discrete(2, start=-1), "echo": spaces.MultiDiscrete([2, 3])}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draw = self.np_random
        self._obs = {
            "camera": np.full((1, 20, 24), 255 * draw.integers(2), np.uint8),
            "parts": (5 + int(draw.integers(2)), draw.integers([2, 3])),
            "place": draw.uniform(-0.5, 0.5, 1),
        }
        return self._obs, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        obs = self._obs
        reward = 1 - abs((action["aim"][0] - 15) / 5 - obs["place"][0])
        reward += int(action["bright"] + 1 == obs["camera"].any())
        reward += int(action["echo"][0] == obs["parts"][0] - 5) + int(action["echo"][1] == obs["parts"][1][1])
        return obs, reward, True, False, {}


class Recall(gymnasium.Env):
    """Pays 1 for naming the previous observation, and 1 for changing one's second choice. Best return 9 + 9."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._seen, self._last = [int(self.np_random.integers(2))], None
        return np.float32([2 * self._seen[-1] - 1]), {}

    def step(self, action):
        reward = 0 if self._last is None else int(action[0] == self._seen[-2]) + int(action[1] != self._last)
        self._last = action[1]
        self._seen.append(int(self.np_random.integers(2)))
        return np.float32([2 * self._seen[-1] - 1]), reward, len(self._seen) > 10, False, {}


gymnasium.register("Mixed-v0", Mixed)
gymnasium.register("Recall-v0", Recall)


class Signals(ParallelEnv):
    """Two guessers and an aimer, paid 1 a step for answering their signal. guesser_1 leaves after two steps."""

    metadata = {"name": "signals"}  # noqa: RUF012
    possible_agents = ("guesser_0", "guesser_1", "aimer")

    def __init__(self, steps=4):
        self._steps = steps

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Box(0, 2, (1,)) if agent == "aimer" else spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self._rng = getattr(self, "_rng", None) or np.random.default_rng(seed)
        self.agents, self._age = list(self.possible_agents), 0
        return self._observe()

    def _observe(self):
        self._signals = {agent: int(self._rng.integers(3)) for agent in self.agents}
        return self._signals, {agent: {"action_mask": np.int8([1, 1, 1, 0])} for agent in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents) and 3 not in actions.values()
        rewards = {agent: 1 - min(float(np.abs(actions[agent] - self._signals[agent]).sum()), 1) for agent in actions}
        self._age += 1
        obs, infos = self._observe()
        terminated = {agent: agent == "guesser_1" and self._age == 2 for agent in obs}
        truncated = dict.fromkeys(obs, self._age == self._steps)
        self.agents = [agent for agent in obs if not (terminated[agent] or truncated[agent])]
        return obs, rewards, terminated, truncated, infos


parallel_env = Signals


class CountingConnector(AgentConnector):
    """Scales observations, and counts the rows and calls that it has seen."""

    def __init__(self, ctx, scale=1.0):
        super().__init__(ctx)
        self.scale, self.rows, self.calls = scale, 0, 0

    def transform(self, ac_data):
        self.rows, self.calls = self.rows + np.size(ac_data.agent_id), self.calls + 1
        return ac_data._replace(data={**ac_data.data, "next_obs": ac_data.data["next_obs"] * self.scale})

    def state_dict(self):
        return {"rows": self.rows, "calls": self.calls}

    def load_state_dict(self, state):
        self.rows, self.calls = state["rows"], state["calls"]

    def to_onnx(self, graph, tensors):
        return [tensor * self.scale for tensor in tensors]
