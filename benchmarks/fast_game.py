"""Whether `auto` also suits a game that costs nothing: the ball with 256 agents, beside PPO with Unity's settings.

    python benchmarks/fast_game.py

The time is from the launch to the first checkpoint whose model earns 95 of 100. The exit code is 1 if auto is later.
"""

from __future__ import annotations

import statistics
import sys
from typing import Any

from harness import OURS, parser_for, script, spread, verdict
from waiting import OFFICIAL, seconds_until

_AGENTS, _STEPS = 256, 400_000
_SETTINGS: dict[str, dict[str, Any]] = {"ppo": OFFICIAL, "auto": {"trainer_type": "auto"}}


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    seconds: dict[str, list[float]] = {label: [] for label in _SETTINGS}
    for seed in range(1, args.seeds + 1):
        for label, settings in _SETTINGS.items():
            config = {"behaviors": {"3DBall": {"max_steps": _STEPS, **settings}}}
            seconds[label].append(seconds_until(script(OURS), config, seed, args.base_port, _AGENTS)[1])
    for label, found in seconds.items():
        print(f"{label}: solved after {spread(found, 1)} s")
    is_met = statistics.median(seconds["auto"]) <= statistics.median(seconds["ppo"])
    print(f"auto is no later: {verdict(is_met)}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
