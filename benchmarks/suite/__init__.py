"""The benchmark's games, and the scale of each: 0 is random play, and 1 its scripted player or a published result.

`ENTRIES[name].game(seed)` is a Game with ten agents. A game's `script(obs, memory)` sees only the agent's observations,
and a few numbers of its own that are zero when an episode starts.
"""

from __future__ import annotations

import random
from typing import Any, NamedTuple

from envs.games.lava import Lava
from envs.games.platformer import Platformer
from envs.games.vault import Vault

from .asteroids import Asteroids
from .barrel import Barrel
from .connect import Connect
from .forager import Forager
from .hover import Hover
from .labyrinth import Labyrinth
from .lander import Lander
from .outside import BlindPole, Breakout, DoorKey
from .parking import Parking
from .race import Race
from .shooter import Shooter
from .signpost import Signpost
from .soccer import Soccer


class Entry(NamedTuple):
    game: Any
    zero: float  # The returns at the two ends of the scale. `python benchmarks/games.py scales` measures them.
    one: float
    example: str  # The nearest of ML-Agents' examples, whose settings the baseline takes.
    episodes: int = 200  # In a score.

    def scaled(self, mean_return: float) -> float:
        return (mean_return - self.zero) / (self.one - self.zero)


ENTRIES = {
    "vault": Entry(Vault, 0, 1, "Pyramids"),
    "platformer": Entry(Platformer, -0.566, 1.78, "WallJump"),
    "labyrinth": Entry(Labyrinth, 0.022, 1, "Pyramids"),
    "hover": Entry(Hover, 0.34, 48.74, "3DBallHard"),
    "lava": Entry(Lava, -0.972, 0.988, "Pyramids"),
    "shooter": Entry(Shooter, -1.134, 2.992, "FoodCollector"),
    "race": Entry(Race, -0.79, 27.15, "3DBall", 40),
    "forager": Entry(Forager, -0.1, 104.8, "FoodCollector", 20),
    "barrel": Entry(Barrel, -0.991, 1.254, "PushBlock", 100),
    "signpost": Entry(Signpost, -0.998, 0.932, "Hallway"),
    "connect": Entry(Connect, -0.763, 0.876, "GridWorld", 1000),
    "soccer": Entry(Soccer, -1.142, 0, "SoccerTwos", 400),  # The script earns 0 against itself.
    "asteroids": Entry(Asteroids, -0.989, 1.963, "Sorter", 100),
    "lander": Entry(Lander, -1.659, 1.577, "3DBall"),
    "parking": Entry(Parking, -1.341, 1.331, "PushBlock", 100),
    # No result at about 100,000 steps was found. This is a user's report of MinAtar's own DQN after 500,000, over ten
    # episodes, so it is an easy mark.
    "breakout": Entry(Breakout, 0.34, 5.8, "GridWorld", 100),
    # DEIR at 106,496 steps, one run, in the README of github.com/swan-utokyo/deir.
    "doorkey": Entry(DoorKey, 0.015, 0.845, "Pyramids", 30),
    # No result at about 100,000 steps was found for POPGym's version. On CartPoleNoVel-v1, which hides the same speeds,
    # PPO with an LSTM lasts every episode by then (benchmark.md of github.com/DLR-RM/rl-baselines3-zoo).
    "blindpole": Entry(BlindPole, 0.112, 1, "Hallway", 100),
}

# The first five are the kinds that the learner was built for. A third of all games are drawn from the rest, and have
# no part in choosing its settings.
SET_ASIDE = sorted(random.Random(0).sample(list(ENTRIES)[5:], len(ENTRIES) // 3))
FOR_TUNING = [name for name in ENTRIES if name not in SET_ASIDE]
