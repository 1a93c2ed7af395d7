"""Every figure of docs/performance.md, one benchmark after another.

    python benchmarks/everything.py --peer .peer/bin/mlagents-learn

The exit code is 1 if any target is missed.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from harness import parser_for

_NEEDS_PEER = {
    "games auto --games all": False,
    "games report": False,
    "good_agent": False,
    "fast_game": False,
    "peer": True,
    "waiting": True,
    "growth": False,
    "auto_memory": False,
    "scaling": False,
    "replay_memory": True,
    "demonstrations": False,
    "demonstrations --alone": False,
    "features": False,
    "afternoon": False,
    "ramp": False,
    "playtest": False,
    "feel": False,
    "recording_cost": False,
    "regret": False,
    "curves": True,
}
_NEED_NO_PORT = ("afternoon", "playtest", "feel", "regret")


def main() -> int:
    args, missed = parser_for(__doc__).parse_args(), []
    for name, needs_peer in _NEEDS_PEER.items():
        print(f"\n== {name}", flush=True)
        flags = [f"--base-port={args.base_port}"] * (name not in _NEED_NO_PORT) + [f"--peer={args.peer}"] * needs_peer
        script, *arguments = name.split()
        if subprocess.call([sys.executable, str(Path(__file__).with_name(f"{script}.py")), *arguments, *flags]):
            missed.append(name)
    print(f"\nMissed or failed: {', '.join(missed) or 'nothing'}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
