"""The benchmark of games: what `learn --auto` ships after 100,000 steps, from random play (0) to a good player (1).

    python benchmarks/games.py auto [--games vault lava] [--seeds 1 2 3] [--updates-per-step 0.25]
    python benchmarks/games.py report [--picture docs/games.png]
    python benchmarks/games.py scales

`auto` plays at the typical pace, and needs two free cores. With --updates-per-step it is unpaced, and its score does
not depend on the load. It appends to --results. `report` compares those with game_baselines.json, and exits with 1 if a
target is missed. Where a baseline ends higher than auto, run that game again with more --steps. `scales` measures
random and scripted play again.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from harness import OURS, ROOT, script, training
from suite import ENTRIES, FOR_TUNING, SET_ASIDE
from suite.scoring import game_for_scoring, mean_return, model_return, random_player, scripted_player
from tasks import Curve, Task, typical_game

_STEPS = 100_000
_GROUPS = {"tuning": FOR_TUNING, "set-aside": SET_ASIDE, "all": list(ENTRIES)}
_SUMMARIES = 50


def measure(name: str, seed: int, args: argparse.Namespace) -> dict[str, Any]:
    entry, steps = ENTRIES[name], args.steps
    task = Task(f"{entry.game.__module__}:{entry.game.__name__}", entry.game.AGENTS, steps, None)
    settings: dict[str, Any] = {"trainer_type": "auto", "max_steps": steps, "summary_freq": steps // _SUMMARIES}
    if args.updates_per_step:
        settings["hyperparameters"] = {"updates_per_step": args.updates_per_step}
    arguments = task.arguments() if args.updates_per_step else typical_game(task)[0]
    with training(script(OURS), task.game, settings, seed, args.base_port, arguments) as run:
        earned = model_return(entry, run.shipped_model)
        return {
            "version": 1,
            "game": name,
            "seed": seed,
            "steps": steps,
            "updates_per_step": args.updates_per_step,
            "score": round(entry.scaled(earned), 3),
            "return": round(earned, 3),
            "pace": round(run.rate),
            "seconds": round(run.seconds, 1),
            "megabytes": round(run.megabytes),
            "curve": Curve.of(run),
        }


def print_scales(names: list[str]) -> None:
    for name in names:
        entry = ENTRIES[name]
        episodes = 10 * entry.episodes
        line = f"{name}: random {mean_return(game_for_scoring(entry, 0, episodes), random_player(0)):.3f}"
        if hasattr(entry.game, "script"):
            line += f", script {mean_return(game_for_scoring(entry, 0, episodes), scripted_player(entry.game)):.3f}"
        print(f"{line}; stored {entry.zero} and {entry.one}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["auto", "report", "scales"])
    parser.add_argument("--games", nargs="+", choices=[*_GROUPS, *ENTRIES], default=["tuning"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int, default=_STEPS)
    parser.add_argument("--updates-per-step", type=float)
    parser.add_argument("--results", type=Path, default=ROOT / "build/games.jsonl")
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--base-port", type=int, default=5305)
    args = parser.parse_args()
    names = [name for typed in args.games for name in _GROUPS.get(typed, [typed])]
    if args.job == "scales":
        print_scales(names)
        return 0
    if args.job == "report":
        from games_report import report

        return 0 if report(args.results, args.updates_per_step, args.steps, args.picture) else 1
    args.results.parent.mkdir(parents=True, exist_ok=True)
    for seed in args.seeds:
        for name in names:
            result = measure(name, seed, args)
            with args.results.open("a", encoding="utf-8") as file:
                file.write(json.dumps(result) + "\n")
            print(f"{name}, seed {seed}: {result['score']:.2f}, at {result['pace']} steps a second", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
