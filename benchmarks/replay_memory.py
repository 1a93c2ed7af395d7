"""The memory of a full SAC buffer of camera frames, in mlagents-learn and in learn.

    python benchmarks/replay_memory.py --peer .peer/bin/mlagents-learn

Each trainer plays the grid game twice without learning: briefly, and until its buffer is full. The buffer's
memory is the difference of the two peaks. The exit code is 1 if ours is more than a quarter.
"""

from __future__ import annotations

import sys

from harness import OURS, PEER, parser_for, script, training, verdict

_BUFFER, _BRIEF = 20_000, 500


def peak_megabytes(command: str, steps: int, port: int) -> float:
    settings = {
        "trainer_type": "sac",
        "hyperparameters": {"buffer_size": _BUFFER, "buffer_init_steps": 10 * _BUFFER},
        "time_horizon": 5,  # As in Unity's sac/GridWorld.yaml.
        "max_steps": steps,
    }
    with training(command, "grid", settings, 1, port) as run:
        return run.megabytes


def main() -> int:
    args, held = parser_for(__doc__).parse_args(), {}
    for label, command in ((PEER, args.peer), (OURS, script(OURS))):
        held[label] = peak_megabytes(command, _BUFFER, args.base_port) - peak_megabytes(command, _BRIEF, args.base_port)
        print(f"{label}: {held[label]:,.0f} MiB for {_BUFFER - _BRIEF:,} steps", flush=True)
    share = held[OURS] / held[PEER]
    print(f"share {share:.3f}, target 0.25: {verdict(share <= 0.25)}")
    return 0 if share <= 0.25 else 1


if __name__ == "__main__":
    sys.exit(main())
