"""How training scales from 1 to 8 games that are bound by their own simulation, with processes and on Ray.

    python benchmarks/scaling.py

The game is the ball, with 12 agents and a sleep of 20 ms in each frame. The trainer is PPO with its default
settings, or also with an LSTM. Steps are timed over whole rounds of play and update, from the first update on. The
exit code is 1 if a target is missed.
"""

from __future__ import annotations

import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from harness import parser_for, spread

from envs.games.ball import Ball
from trainers.algorithms import PPOTrainer
from trainers.results.stats import STEP, StatsSummary, StatsWriter
from trainers.run import train
from trainers.settings import load_options
from trainers.workers import RolloutWorker

_GAMES, _BUFFER = 8, 10_240
_LEAST_SCALING, _MOST_RAY_LOSS = 0.8, 0.15


class Result(NamedTuple):
    rate: float
    trainer_seconds_per_step: float


class Updates(StatsWriter):
    """(step, clock, the trainer's CPU time) at the first summary after each update."""

    def __init__(self) -> None:
        self.marks: list[tuple[float, float, float]] = []

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        if "Losses/Value Loss" in values:
            self.marks.append((values[STEP].mean, time.perf_counter(), time.process_time()))


def measure(backend: str, games: int, port: int, behavior: Mapping[str, Any]) -> Result:
    updates, wanted = Updates(), 2 if games == 1 else 9
    with tempfile.TemporaryDirectory() as folder:
        where = {"env_path": "builtin:ball", "env_args": ["--frame-ms=20"], "num_envs": games, "base_port": port}
        settings = {
            "env_settings": where | {"seed": 1, "ray_address": "local" if backend == "ray" else None},
            "checkpoint_settings": {"results_dir": folder},
            "default_settings": {"summary_freq": _BUFFER // 4, "max_steps": 10**9, **behavior},
        }
        train(load_options(None, settings), [updates], lambda: len(updates.marks) >= wanted)
    steps, seconds, cpu = (last - first for first, last in zip(updates.marks[0], updates.marks[-1], strict=True))
    return Result(steps / seconds, cpu / steps)


def bytes_per_step() -> float:
    """Of what a worker sends up in a round of a quarter of a second."""
    worker = RolloutWorker(Ball(), PPOTrainer)
    rollouts = [worker.sample(150) for _ in range(100)]
    return sum(len(pickle.dumps(rollout)) for rollout in rollouts) / sum(rollout.count for rollout in rollouts)


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="with the default LSTM")
    parser.add_argument("--threaded", action="store_true")
    parser.add_argument("--no-ray", action="store_true")
    args = parser.parse_args()
    behavior = {"threaded": args.threaded, "network_settings": {"memory": {} if args.memory else None}}
    backends = ["process"] if args.no_ray else ["process", "ray"]
    results: dict[tuple[str, int], list[Result]] = {(b, games): [] for games in (1, _GAMES) for b in backends}
    for _ in range(args.repeats):
        for (backend, games), runs in results.items():
            runs.append(measure(backend, games, args.base_port, behavior))
    rates, met = {key: statistics.median(run.rate for run in runs) for key, runs in results.items()}, True
    for (backend, games), runs in results.items():
        print(f"{backend}, {games} games: {spread([run.rate for run in runs], 0)} steps/s")
    for backend in backends:
        scaling = rates[backend, _GAMES] / rates[backend, 1] / _GAMES
        cost = statistics.median(run.trainer_seconds_per_step for run in results[backend, _GAMES])
        met &= scaling >= _LEAST_SCALING
        print(
            f"{backend}: {scaling:.0%} of linear (target {_LEAST_SCALING:.0%}); {1e6 * cost:.0f} microseconds "
            f"of the trainer's CPU a step, so it saturates at an estimated {1 / cost / rates[backend, 1]:.0f} games"
        )
    if args.no_ray:
        return 0 if met else 1
    share = rates["ray", _GAMES] / rates["process", _GAMES]
    print(f"Ray gives {share:.0%} of processes (target {1 - _MOST_RAY_LOSS:.0%}); {bytes_per_step():.0f} bytes a step")
    return 0 if met and share >= 1 - _MOST_RAY_LOSS else 1


if __name__ == "__main__":
    sys.exit(main())
