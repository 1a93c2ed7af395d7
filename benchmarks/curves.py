"""Learning curves of mlagents-learn and learn, on the same games and YAML, drawn together.

    python benchmarks/curves.py --peer .peer/bin/mlagents-learn

Each point is the score of a checkpoint's exported model, so it does not depend on how a trainer logs. A
workload is missed, and the exit code is 1, if all our seeds lie below all of the peer's, in the mean of
the curve or at its end.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import OURS, PEER, ROOT, maze_demonstration, parser_for, score, script, shipped, spread, training
from matplotlib.figure import Figure

_POINTS = 8
_COLOURS = {PEER: "#d95f02", OURS: "#1b6ca8"}


class Workload(NamedTuple):
    game: str
    config: str
    steps: int
    measure: str


WORKLOADS = {
    "PPO": Workload("ball", "ppo/ball.yaml", 48_000, "return"),
    "SAC": Workload("ball", "sac/ball.yaml", 16_000, "return"),
    "POCA": Workload("sacrifice", "poca/sacrifice.yaml", 12_000, "group return"),
    "Self-play": Workload("duel", "ppo/duel.yaml", 48_000, "return against a scripted rival"),
    "GAIL": Workload("maze", "imitation/maze.yaml", 96_000, "return"),
}


def curve(command: str, workload: Workload, demo: str, seed: int, port: int) -> list[float]:
    every, settings = workload.steps // _POINTS, shipped(workload.config)
    settings |= {"max_steps": workload.steps, "checkpoint_interval": every, "keep_checkpoints": 100}
    if "gail" in settings["reward_signals"]:
        settings["reward_signals"]["gail"]["demo_path"] = demo
    with training(command, workload.game, settings, seed, port) as run:
        models = run.checkpoints
        nearest = [min(models, key=lambda step: abs(step - every * point)) for point in range(1, _POINTS + 1)]
        return [score(models[step], workload.game, agents=300) for step in nearest]


def report(name: str, curves: dict[str, np.ndarray]) -> bool:
    """`curves` are [seeds, points], by trainer."""
    no_worse = True
    for what, of in (("mean of the curve", np.mean), ("end", lambda points: points[-1])):
        theirs, ours = ([float(of(points)) for points in curves[label]] for label in (PEER, OURS))
        no_worse &= max(ours) >= min(theirs)
        print(f"{name}, {what}: {OURS} {spread(ours, 2)}, {PEER} {spread(theirs, 2)}")
    print(f"{name}: no worse within the spread of the seeds: {'yes' if no_worse else 'NO'}", flush=True)
    return no_worse


def draw(results: dict[str, dict[str, np.ndarray]], path: Path) -> None:
    figure = Figure(figsize=(2.7 * len(results), 3), layout="constrained")
    panels: Any = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (name, curves) in zip(panels, results.items(), strict=True):
        workload = WORKLOADS[name]
        thousands = np.arange(1, _POINTS + 1) * workload.steps / _POINTS / 1000
        for label, seeds in curves.items():
            axes.fill_between(thousands, seeds.min(axis=0), seeds.max(axis=0), color=_COLOURS[label], alpha=0.2, lw=0)
            axes.plot(thousands, np.median(seeds, axis=0), color=_COLOURS[label], label=label)
        axes.set(title=f"{name} on {workload.game}", xlabel="thousand steps", ylabel=workload.measure)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=100)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--picture", type=Path, default=ROOT / "docs/curves.png")
    args = parser.parse_args()
    results, met, seeds = {}, [], range(1, args.seeds + 1)
    with maze_demonstration(args.base_port) as demo:
        for name in args.workloads:
            results[name] = {
                label: np.array([curve(command, WORKLOADS[name], demo, seed, args.base_port) for seed in seeds])
                for label, command in ((PEER, args.peer), (OURS, script(OURS)))
            }
            met.append(report(name, results[name]))
            draw(results, args.picture)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
