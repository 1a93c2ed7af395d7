"""What ten times the agents, the buffer or the demonstrations costs, from launch to exit.

    python benchmarks/growth.py

Each larger run does ten times the work: the same number of frames, of updates or of passes over the data.
The exit code is 1 if time or memory grows more than tenfold.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import OURS, parser_for, script, training, verdict

from envs.games.ball import Ball
from trainers.evaluation.recording import Recorder, record

_AGENTS, _FRAMES, _BUFFER, _RECORDS = 256, 250, 50_000, 20_000


def demonstration(path: Path, records: int) -> str:
    game, recorder = Ball(0, 500), Recorder(10**9)
    actors = {"3DBall": lambda step, spec: spec.random_action(int((~step.done).sum()))}
    record(game, actors, "3DBall", recorder, path, lambda: recorder.records >= records)
    return str(path)


def cases(times: int, folder: Path) -> dict[str, tuple[int, dict[str, Any]]]:
    """(agents, settings)"""
    cloning = {"demo_path": demonstration(folder / f"{times}.demo", times * _RECORDS)}
    return {
        "agents": (times * _AGENTS, {"max_steps": times * _AGENTS * _FRAMES}),
        "buffer": (
            _AGENTS,
            {"max_steps": times * _BUFFER * 11 // 10, "hyperparameters": {"buffer_size": times * _BUFFER}},
        ),
        "demonstrations": (
            1,
            {"trainer_type": "bc", "behavioral_cloning": cloning, "max_steps": 10 * times * _RECORDS},
        ),
    }


def main() -> int:
    args, met = parser_for(__doc__, with_peer=False).parse_args(), True
    with tempfile.TemporaryDirectory() as folder:
        small, large = (cases(times, Path(folder)) for times in (1, 10))
        for name in small:
            runs = []
            for agents, settings in (small[name], large[name]):
                with training(script(OURS), "ball", settings, 1, args.base_port, [f"--agents={agents}"]) as run:
                    runs.append(run)
            time, memory = runs[1].seconds / runs[0].seconds, runs[1].megabytes / runs[0].megabytes
            seconds, held = (
                " to ".join(f"{r.seconds:.1f}" for r in runs),
                " to ".join(f"{r.megabytes:.0f}" for r in runs),
            )
            is_met = max(time, memory) <= 10
            met &= is_met
            print(f"{name}: {seconds} s ({time:.1f}x), {held} MiB ({memory:.1f}x): {verdict(is_met)}", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
