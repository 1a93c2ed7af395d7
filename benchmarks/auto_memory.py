"""The peak memory of auto's trainer and worker in a long run, with its replay buffer full and saved.

    python benchmarks/auto_memory.py [--games walker] [--steps 1000000]

Memory follows the steps, and not the updates, so there are many agents and few updates. The exit code is 1 if a
target is missed.
"""

from __future__ import annotations

import sys

import numpy as np
from harness import OURS, parser_for, script, training, verdict
from mlagents_envs.base_env import BehaviorSpec

from envs.brain import observation_spec
from envs.games.grid import Grid

_GIGABYTE_IN_MIB = 10**9 / 2**20
_AGENTS = 100
# (the game, the most gigabytes)
_GAMES = {
    "walker": ("walker", 1),
    "small-camera": ("auto_memory:SmallCamera", 2),
    "large-camera": ("grid", 2),
}


class SmallCamera(Grid):
    """The largest image that auto replays."""

    SPEC = BehaviorSpec([observation_spec([48, 48, 3], "Camera")], Grid.SPEC.action_spec)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [image[:, :48, :48] for image in super().observe(agents)]


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--games", nargs="+", choices=_GAMES, default=list(_GAMES))
    parser.add_argument("--steps", type=int, default=1_000_000)
    args, met = parser.parse_args(), True
    settings = {"trainer_type": "auto", "max_steps": args.steps, "hyperparameters": {"updates_per_step": 0.001}}
    for name in args.games:
        game, most = _GAMES[name]
        with training(script(OURS), game, settings, 1, args.base_port, [f"--agents={_AGENTS}"]) as run:
            is_met = run.megabytes <= most * _GIGABYTE_IN_MIB
            print(f"{name}: {run.megabytes:.0f} MiB, target {most} GB: {verdict(is_met)}", flush=True)
        met &= is_met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
