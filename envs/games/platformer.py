"""Run through a new level each time, over gaps, spikes and steps: 0.02 a metre, 1 at the flag, and -1 for dying."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    KEYS,
    vector,
    vector_spec,
)
from envs.games.rays import Rays, to_boxes

_RAYS = Rays(5, 90, 8, tags=3)  # Ground, spike, flag.
_FLAG, _TILES = 40, 60
_JUMP, _GRAVITY, _EYE, _SPIKE, _ABYSS = 0.9, 0.18, 0.8, 0.5, -50.0
_IN_SIGHT = np.arange(9)


class Platformer(Arena):
    """Sees rays to its right, its velocity and whether it stands. One branch runs, and the other jumps."""

    KEY = "Platformer?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(3)], ActionSpec(0, (3, 2)))
    AGENTS = 10
    STEP_LIMIT = 500
    BEST_RETURN = 1 + 0.02 * (_FLAG - 1)

    def allocate(self) -> None:
        self.ground, self.spiked = np.zeros((self.count, _TILES)), np.zeros((self.count, _TILES), bool)
        self.x, self.y, self.run, self.rise, self.farthest = np.zeros((5, self.count))
        self.stands = np.ones(self.count, bool)

    def restart(self, agents: np.ndarray) -> None:
        for agent in agents:
            ground, spiked, tile = self.ground[agent], self.spiked[agent], 5
            ground[:], spiked[:] = 0, False
            while tile < _FLAG - 3:
                obstacle = self.rng.choice(["gap", "spike", "step"])
                width = self.rng.integers(2, 4) if obstacle == "gap" else 1
                if obstacle == "gap":
                    ground[tile : tile + width] = _ABYSS
                elif obstacle == "spike":
                    spiked[tile] = True
                else:
                    ground[tile:] += -1 if ground[tile] > self.rng.integers(2) else 1
                tile += int(width + self.rng.integers(4, 7))
        self.x[agents] = self.farthest[agents] = 1
        self.y[agents] = self.run[agents] = self.rise[agents] = 0
        self.stands[agents] = True

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        (direction, jump), everyone = KEYS[actions.discrete.T], np.arange(self.count)
        self.run = 0.5 * self.run + 0.25 * direction
        self.rise = np.where(self.stands & (jump == 1), _JUMP, self.rise) - _GRAVITY
        wanted = np.maximum(self.x + self.run, 0)
        self.run[self.ground[everyone, wanted.astype(int)] > np.maximum(self.y, self.y + self.rise)] = 0
        self.x = np.maximum(self.x + self.run, 0)
        tile = everyone, self.x.astype(int)
        self.stands = self.y + self.rise <= self.ground[tile]
        self.y = np.maximum(self.y + self.rise, self.ground[tile])
        self.rise[self.stands] = 0
        died = (self.y < -3) | (self.spiked[tile] & (self.y < self.ground[tile] + _SPIKE))
        gained = (np.minimum(self.x, _FLAG) - self.farthest).clip(min=0)
        self.farthest += gained
        return 0.02 * gained + (self.x >= _FLAG) - died, died | (self.x >= _FLAG)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        eye, rays = self.x[agents] + 1j * (self.y[agents] + _EYE), _RAYS.directions(np.zeros(len(agents)))
        tiles = self.x[agents, None].astype(int) + _IN_SIGHT
        tops = tiles + 1j * self.ground[agents[:, None], tiles]
        spikes = np.where(self.spiked[agents[:, None], tiles], tops, np.nan)
        flag = _FLAG + 1j * self.ground[agents, _FLAG : _FLAG + 1]
        seen = _RAYS.encode(
            to_boxes(eye, rays, tops + 1j * _ABYSS, tops + 1),
            to_boxes(eye, rays, spikes, spikes + 1 + 1j * _SPIKE),
            to_boxes(eye, rays, flag, flag + 0.5 + 4j),
        )
        return [seen, vector(10 * self.run[agents], 10 * self.rise[agents], self.stands[agents])]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Runs right, and jumps at an edge, a wall or a spike."""
        ground, spike, flag = _RAYS.decode(obs[0])
        at_edge = np.minimum(np.minimum(ground, spike), flag)[:, 5] > 3
        jump = at_edge | (ground[:, 0] < 1) | (spike.min(axis=1) < 1.8)
        return ActionTuple(discrete=np.stack([np.ones(len(jump)), jump], axis=1))
