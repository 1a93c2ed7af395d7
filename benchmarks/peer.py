"""Train with mlagents-learn and with learn, alternately, on the same game and YAML.

    python benchmarks/peer.py --peer .peer/bin/mlagents-learn

Decisions per second are counted by the game, from its first answered step to its last, so they include
every update but neither trainer's start-up. The final return is that of the exported model. The exit
code is 1 if a target is missed.
"""

from __future__ import annotations

import statistics
import sys
from typing import Any, NamedTuple

from harness import (
    OFFICIAL_BALL,
    OURS,
    PEER,
    difference,
    parser_for,
    rate_without_learning,
    score,
    script,
    spread,
    training,
    verdict,
)


class Workload(NamedTuple):
    game: str
    agents: int
    steps: int
    target: float
    settings: dict[str, Any]

    @property
    def arguments(self) -> list[str]:
        return [f"--agents={self.agents}"]


class Result(NamedTuple):
    rate: float
    final_return: float
    megabytes: float
    seconds: float


_THREADED, _THREADED_SHARE = "ball-256", 0.7
_EPISODES = 2000
_SMALL_BUFFER = {"batch_size": 128, "buffer_size": 1024}
WORKLOADS = {
    "ball-12": Workload("ball", 12, 50_000, 4.5, OFFICIAL_BALL),
    "ball-256": Workload("ball", 256, 170_000, 9.0, {"network_settings": {"normalize": True}}),
    # The settings of Unity's Walker.yaml.
    "walker": Workload(
        "walker",
        10,
        64_000,
        3.5,
        {
            "hyperparameters": {"batch_size": 2048, "buffer_size": 20480},
            "network_settings": {"normalize": True, "hidden_units": 256, "num_layers": 3},
            "reward_signals": {"extrinsic": {"gamma": 0.995}},
            "time_horizon": 1000,
        },
    ),
    "memory": Workload(
        "memory",
        16,
        20_000,
        3.0,
        {
            "hyperparameters": _SMALL_BUFFER,
            "network_settings": {
                "hidden_units": 64,
                "num_layers": 1,
                "memory": {"memory_size": 64, "sequence_length": 16},
            },
        },
    ),
    # The settings of Unity's sac/3DBall.yaml.
    "sac": Workload(
        "ball",
        12,
        16_000,
        3.0,
        {
            "trainer_type": "sac",
            "hyperparameters": {
                "batch_size": 64,
                "buffer_size": 200_000,
                "steps_per_update": 10,
                "init_entcoef": 0.5,
            },
            "network_settings": {"normalize": True, "hidden_units": 64},
            "time_horizon": 1000,
        },
    ),
    "poca": Workload("sacrifice", 24, 16_000, 3.0, {"trainer_type": "poca", "hyperparameters": _SMALL_BUFFER}),
    # The settings of Unity's GridWorld.yaml.
    "grid": Workload(
        "grid",
        9,
        8_000,
        2.0,
        {
            "hyperparameters": {"batch_size": 32, "buffer_size": 256},
            "network_settings": {"num_layers": 1},
            "reward_signals": {"extrinsic": {"gamma": 0.9}},
            "time_horizon": 5,
        },
    ),
}


def train(command: str, workload: Workload, seed: int, port: int, threaded: bool = False) -> Result:
    length = {"max_steps": workload.steps, "summary_freq": workload.steps // 5, "checkpoint_interval": 10**9}
    settings = {"trainer_type": "ppo", **workload.settings, **length, "threaded": threaded}
    with training(command, workload.game, settings, seed, port, workload.arguments) as run:
        return Result(run.rate, score(run.model, workload.game, _EPISODES), run.megabytes, run.seconds)


def threaded_share(seeds: int, port: int) -> bool:
    workload = WORKLOADS[_THREADED]
    shares = [
        train(script(OURS), workload, seed, port, threaded=True).rate
        / rate_without_learning(workload.game, workload.arguments)
        for seed in range(1, seeds + 1)
    ]
    is_met = statistics.median(shares) >= _THREADED_SHARE
    print(f"  threaded: {spread(shares, 2)} of no learning, target {_THREADED_SHARE}: {verdict(is_met)}", flush=True)
    return is_met


def compare(name: str, peer: str, seeds: int, port: int) -> bool:
    workload, commands = WORKLOADS[name], {PEER: peer, OURS: script(OURS)}
    results: dict[str, list[Result]] = {label: [] for label in commands}
    ceilings = []
    for seed in range(1, seeds + 1):
        for label, command in commands.items():
            results[label].append(train(command, workload, seed, port))
            print(f"{name}, seed {seed}, {label}: {results[label][-1]}", file=sys.stderr, flush=True)
        ceilings.append(rate_without_learning(workload.game, workload.arguments))
    print(f"\n{name}: {workload.steps:,} steps; median (range) of {seeds} seeds")
    for label, runs in results.items():
        rates, finals, megabytes, seconds = map(list, zip(*runs, strict=True))
        print(
            f"  {label:15} {spread(rates, 0)} decisions/s, final return {spread(finals, 2)}, "
            f"peak memory {spread(megabytes, 0)} MiB, launch to exit {spread(seconds, 0)} s"
        )
    print(f"  {'no learning':15} {spread(ceilings, 0)} decisions/s")
    theirs, ours = results.values()
    ratios = [mine.rate / other.rate for mine, other in zip(ours, theirs, strict=True)]
    fast = statistics.median(ratios) >= workload.target
    returns, their_returns = ([run.final_return for run in runs] for runs in (ours, theirs))
    learned = statistics.median(returns) >= min(their_returns)
    if seeds > 1:
        print(
            "  our return less theirs: {1:.3f} (95% interval {0:.3f} to {2:.3f})".format(
                *difference(returns, their_returns)
            )
        )
    print(f"  ratio {spread(ratios, 1)}, target {workload.target}: {verdict(fast)}")
    print(f"  return within or above the peer's range: {'yes' if learned else 'NO'}", flush=True)
    return (name != _THREADED or threaded_share(seeds, port)) and fast and learned


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    met = [compare(name, args.peer, args.seeds, args.base_port) for name in args.workloads]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
