"""How long each trainer keeps its user waiting, and the memory that it holds meanwhile.

    python benchmarks/waiting.py --peer .peer/bin/mlagents-learn

The ball game is solved when a checkpoint is written whose model earns 95 of 100. mlagents-learn has Unity's
3DBall settings for that, and learn the ones that it ships. Memory is measured with Unity's in both. The exit
code is 1 if a target is missed.
"""

from __future__ import annotations

import math
import re
import statistics
import sys
from typing import Any

from harness import OFFICIAL_BALL, OURS, PEER, parser_for, score, script, shipped_file, spread, training, verdict

_SOLVED, _TIMES_SOONER, _FIRST_ACTION_SHARE = 95, 10, 0.5
OFFICIAL = {"trainer_type": "ppo", **OFFICIAL_BALL, "summary_freq": 12_000}


def seconds_until(command: str, config: dict[str, Any], seed: int, port: int, agents: int = 12) -> tuple[float, float]:
    """(the first action, the solved game). Models are scored afterwards, so that scoring slows no run."""

    def is_surely_solved(output: str) -> bool:
        return any(float(mean) >= _SOLVED + 2 for mean in re.findall(r"Mean Reward: (\d+\.\d+)", output))

    settings = config["behaviors"]["3DBall"] | {"checkpoint_interval": max(3000, 50 * agents), "keep_checkpoints": 1000}
    with training(
        command, "ball", settings, seed, port, [f"--agents={agents}"], top_level=config, until=is_surely_solved
    ) as run:
        (first_action,) = re.findall(r"First action at (\d+\.\d+)", run.game_log)
        # A few episodes rule out most models.
        good = (m for m in run.checkpoints.values() if score(m, "ball", 30) > 80 and score(m, "ball", 300) >= _SOLVED)
        # A run that was stopped too soon counts in mlagents-learn's favour.
        unsolved = math.inf if command == script(OURS) else run.launched_at + run.seconds
        solved = next((model.stat().st_mtime for model in good), unsolved)
        return float(first_action) - run.launched_at, solved - run.launched_at


def waits(commands: dict[str, str], seeds: int, port: int) -> bool:
    configs = {PEER: {"behaviors": {"3DBall": OFFICIAL}}, OURS: shipped_file("ppo/ball.yaml")}
    found: dict[str, list[tuple[float, float]]] = {label: [] for label in commands}
    for seed in range(1, seeds + 1):
        for label, command in commands.items():
            found[label].append(seconds_until(command, configs[label], seed, port))
            print(f"seed {seed}, {label}: {found[label][-1]}", file=sys.stderr, flush=True)
    medians = {}
    for label, runs in found.items():
        first, solved = zip(*runs, strict=True)
        medians[label] = statistics.median(first), statistics.median(solved)
        print(f"{label}: first action after {spread(first, 2)} s, solved after {spread(solved, 1)} s")
    share, times = medians[OURS][0] / medians[PEER][0], medians[PEER][1] / medians[OURS][1]
    is_prompt = share <= _FIRST_ACTION_SHARE
    print(f"first action: {share:.2f} of the time, target {_FIRST_ACTION_SHARE}: {verdict(is_prompt)}")
    print(f"solved {times:.1f} times sooner, target {_TIMES_SOONER}: {verdict(times >= _TIMES_SOONER)}", flush=True)
    return is_prompt and times >= _TIMES_SOONER


def memory(commands: dict[str, str], games: int, port: int) -> bool:
    peaks = {}
    for label, command in commands.items():
        settings = OFFICIAL | {"max_steps": 14_000}
        with training(command, "ball", settings, 1, port, games=games, count_shared_once=True) as run:
            peaks[label] = run.megabytes, run.own_megabytes
        print(f"{games} games, {label}: {peaks[label][0]:,.0f} MiB resident, {peaks[label][1]:,.0f} MiB proportional")
    is_met = all(ours <= theirs for ours, theirs in zip(peaks[OURS], peaks[PEER], strict=True))
    print(f"{games} games, no more memory by either count: {verdict(is_met)}", flush=True)
    return is_met


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="0 measures only memory")
    args = parser.parse_args()
    commands = {PEER: args.peer, OURS: script(OURS)}
    met = [memory(commands, games, args.base_port) for games in (1, 8)]
    return 0 if (not args.seeds or waits(commands, args.seeds, args.base_port)) and all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
