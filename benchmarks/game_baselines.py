"""Adds to game_baselines.json what PPO learns in the benchmark's games, with the settings of the nearest example.

    python benchmarks/game_baselines.py [--games vault lava]
    python benchmarks/game_baselines.py --games barrel --peer .peer/bin/mlagents-learn --stop-at 240000

A curve by steps does not depend on the machine, so each is drawn once, unpaced. Our ppo stands in for mlagents-learn,
and plays in this process. With --peer the original trains, so that `games.py report` can compare the two.
"""

from __future__ import annotations

import argparse
import math
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import baselines
from harness import OURS, PEER, ROOT, Run, training
from suite import ENTRIES, Entry
from suite.examples import example_settings
from suite.hover import Hover, StackedHover
from suite.scoring import model_return
from tasks import Curve

from envs.brain import behavior_name

sys.path.insert(0, str(ROOT))
from tests.support.inline import Summaries, run_inline

FILE = Path(__file__).with_name("game_baselines.json")
STEPS, _SUMMARIES = 2_000_000, 50
# These games pay little more than this score to any player, and are slow to train. So a baseline ends once it has it.
_SOLVED = {"vault": 0.97, "lava": 0.97, "signpost": 0.97, "blindpole": 0.97, "doorkey": 1.1}


def steps_counted(baseline: dict[str, Any]) -> int:
    """Those that it played. If it had solved its game, more would have changed nothing, so they count too."""
    name, curve = baseline["game"], Curve(*baseline["curve"])
    return STEPS if ENTRIES[name].scaled(max(curve.returns)) >= _SOLVED.get(name, math.inf) else curve.steps[-1]


def stand_in(entry: Entry, settings: dict[str, Any], args: argparse.Namespace, solved: float) -> dict[str, Any]:
    behavior, started, summaries = behavior_name(entry.game.KEY), time.time(), Summaries()

    def is_over() -> bool:
        returns = summaries.logged.get((behavior, "Environment/Cumulative Reward"), [])
        is_far_enough = args.stop_at < STEPS and len(returns) * settings["summary_freq"] >= args.stop_at
        return is_far_enough or (bool(returns) and entry.scaled(returns[-1]) >= solved)

    with tempfile.TemporaryDirectory() as temporary:
        game = entry.game(args.seed)
        folder, _ = run_inline(Path(temporary), game, {behavior: settings}, is_over, args.seed, summaries)
        run = Run(folder, behavior, 0, 0, started, 0)
        return {
            "score": round(entry.scaled(model_return(entry, run.model)), 3),
            "curve": Curve.of(run)._replace(seconds=[]),
        }


def original(entry: Entry, settings: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    def is_far_enough(output: str) -> bool:
        return any(int(step) >= args.stop_at for step in re.findall(r"Step: (\d+)", output))

    game, agents = f"{entry.game.__module__}:{entry.game.__name__}", [f"--agents={entry.game.AGENTS}"]
    command = str(args.peer.absolute())
    with training(command, game, settings, args.seed, args.base_port, agents, until=is_far_enough) as run:
        return {"curve": Curve.of(run)._replace(seconds=[])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", nargs="+", choices=ENTRIES, default=list(ENTRIES))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peer", type=Path, help="the mlagents-learn 1.1.0 command")
    parser.add_argument("--stop-at", type=int, default=STEPS, help="end at this step, with a whole run's schedules")
    parser.add_argument("--base-port", type=int, default=5305)
    args = parser.parse_args()
    for name in args.games:
        entry = ENTRIES[name]._replace(game=StackedHover) if ENTRIES[name].game is Hover else ENTRIES[name]
        settings = example_settings(entry) | {"max_steps": STEPS, "summary_freq": STEPS // _SUMMARIES}
        solved = _SOLVED.get(name, math.inf)
        measured = original(entry, settings, args) if args.peer else stand_in(entry, settings, args, solved)
        baselines.add(FILE, {"game": name, "trainer": PEER if args.peer else OURS, "seed": args.seed}, measured)


if __name__ == "__main__":
    main()
