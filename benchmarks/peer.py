"""Train with mlagents-learn and with learn, alternately, on the same game and YAML.

    python benchmarks/peer.py --peer .peer/bin/mlagents-learn

Decisions per second are counted by the game, from its first answered step to its last, so they include
every update but neither trainer's start-up. The final return is that of the exported model. The exit
code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import shutil
import statistics
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import psutil
import yaml

from envs.brain import behavior_name
from envs.games import game_class
from envs.unity import UnityGame
from trainers.policy.unity_model import UnityModel


class Workload(NamedTuple):
    game: str
    agents: int
    steps: int
    target: float
    settings: dict[str, Any]


class Result(NamedTuple):
    rate: float
    final_return: float
    megabytes: float
    seconds: float


WORKLOADS = {
    # The settings of Unity's 3DBall.yaml.
    "ball-12": Workload(
        "ball",
        12,
        120_000,
        3.0,
        {
            "hyperparameters": {"batch_size": 64, "buffer_size": 12000, "beta": 0.001, "lambd": 0.99},
            "network_settings": {"normalize": True},
            "time_horizon": 1000,
        },
    ),
    "ball-256": Workload("ball", 256, 320_000, 6.0, {"network_settings": {"normalize": True}}),
    # The settings of Unity's Walker.yaml.
    "walker": Workload(
        "walker",
        10,
        85_000,
        2.5,
        {
            "hyperparameters": {"batch_size": 2048, "buffer_size": 20480},
            "network_settings": {"normalize": True, "hidden_units": 256, "num_layers": 3},
            "reward_signals": {"extrinsic": {"gamma": 0.995}},
            "time_horizon": 1000,
        },
    ),
}


def script(name: str) -> str:
    return shutil.which(name, path=sysconfig.get_path("scripts")) or sys.exit(f"{name} is not installed.")


def trainer_megabytes(process: psutil.Process) -> float:
    """Resident memory of the trainer and its workers, without the game."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            total += 0 if "--mlagents-port" in member.cmdline() else member.memory_info().rss
    return total / 2**20


def score(model: Path, name: str, episodes: int = 500) -> float:
    """The mean return of an exported model, sampling its actions, over one episode of each of many agents."""
    onnxruntime.set_seed(0)
    game, player = game_class(name)(0, episodes), UnityModel(model)
    step, returns, playing = game.reset()[game.KEY], np.zeros(episodes), np.ones(episodes, bool)
    while playing.any():
        step = game.step({game.KEY: player.act(step, game.SPEC.action_spec)})[game.KEY]
        np.add.at(returns, step.agent_id, step.reward * playing[step.agent_id])
        playing[step.agent_id[step.done]] = False
    return float(returns.mean())


def train(command: str, workload: Workload, seed: int, port: int) -> Result:
    name = behavior_name(game_class(workload.game).KEY)
    length = {"max_steps": workload.steps, "summary_freq": workload.steps // 5, "checkpoint_interval": 10**9}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        settings = {"behaviors": {name: {"trainer_type": "ppo", **workload.settings, **length}}}
        (folder / "config.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        flags = [f"--env={script('playcoach-game')}", f"--seed={seed}", f"--base-port={port}", "--torch-device=cpu"]
        game_args = ["--env-args", workload.game, f"--agents={workload.agents}"]
        started, peak = time.monotonic(), 0.0
        with (folder / "output").open("wb") as log:
            process = psutil.Popen([command, "config.yaml", *flags, *game_args], cwd=folder, stdout=log, stderr=log)
            while process.poll() is None:
                peak = max(peak, trainer_megabytes(process))
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(0.5)
        seconds = time.monotonic() - started
        output = (folder / "output").read_text(encoding="utf-8", errors="replace")
        if process.returncode:
            sys.exit(f"{command} failed:\n{output}")
        game_log = (folder / "results/ppo/run_logs/Player-0.log").read_text(encoding="utf-8")
        final_return = score(folder / f"results/ppo/{name}.onnx", workload.game)
    ((decisions, playing),) = re.findall(r"Answered: (\d+) decisions in ([\d.]+) s", game_log)
    return Result(int(decisions) / float(playing), final_return, peak, seconds)


def rate_without_learning(workload: Workload, seconds: float = 5) -> float:
    """Of a client that decodes every step and answers with zeros."""
    with contextlib.closing(
        UnityGame(f"builtin:{workload.game}", additional_args=[f"--agents={workload.agents}"])
    ) as game:
        ((key, _),) = game.reset().items()
        actions = {key: game.behavior_specs[key].action_spec.empty_action(workload.agents)}
        started, steps = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            game.step(actions)
            steps += 1
        return steps * workload.agents / (time.perf_counter() - started)


def spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{value:,.{digits}f}" for value in (min(values), statistics.median(values), max(values)))
    return middle if len(values) == 1 else f"{middle} ({low} to {high})"


def compare(name: str, peer: str, seeds: int, port: int) -> bool:
    workload, commands = WORKLOADS[name], {"mlagents-learn": peer, "learn": script("learn")}
    results: dict[str, list[Result]] = {label: [] for label in commands}
    ceilings = []
    for seed in range(1, seeds + 1):
        for label, command in commands.items():
            results[label].append(train(command, workload, seed, port))
            print(f"{name}, seed {seed}, {label}: {results[label][-1]}", file=sys.stderr, flush=True)
        ceilings.append(rate_without_learning(workload))
    print(f"\n{name}: {workload.steps:,} steps; median (range) of {seeds} seeds")
    for label, runs in results.items():
        rates, returns, megabytes, seconds = map(list, zip(*runs, strict=True))
        print(
            f"  {label:15} {spread(rates, 0)} decisions/s, final return {spread(returns, 1)}, "
            f"peak memory {spread(megabytes, 0)} MiB, launch to exit {spread(seconds, 0)} s"
        )
    print(f"  {'no learning':15} {spread(ceilings, 0)} decisions/s")
    theirs, ours = results.values()
    ratios = [mine.rate / other.rate for mine, other in zip(ours, theirs, strict=True)]
    fast = statistics.median(ratios) >= workload.target
    learned = statistics.median(run.final_return for run in ours) >= min(run.final_return for run in theirs)
    print(f"  ratio {spread(ratios, 1)}, target {workload.target}: {'met' if fast else 'MISSED'}")
    print(f"  return within or above the peer's range: {'yes' if learned else 'NO'}", flush=True)
    return fast and learned


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", required=True, help="the mlagents-learn 1.1.0 command")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--base-port", type=int, default=5305)
    args = parser.parse_args()
    peer = shutil.which(args.peer) or sys.exit(
        f"{args.peer} was not found; docs/performance.md says how to install it."
    )
    met = [compare(name, str(Path(peer).absolute()), args.seeds, args.base_port) for name in args.workloads]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
