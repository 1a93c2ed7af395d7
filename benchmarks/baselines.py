"""Adds to baselines.json the curves that good_agent.py compares auto with.

    python benchmarks/baselines.py ppo --peer .peer/bin/mlagents-learn --tasks Hopper

`ppo` and `sac` are ML-Agents' defaults with `normalize`, and `tuned` is a built-in game's own file. A curve by steps
does not depend on the machine, so the game runs as fast as it can. Without --peer, our trainer of the same name and
settings stands in, which is several times quicker. The file says which it was.

With --pace, it measures instead how many steps a second that trainer makes on the typical game.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from harness import OURS, PEER, score, script, training
from tasks import TASKS, Curve, Task, typical_game

FILE = Path(__file__).with_name("baselines.json")
_DEFAULT_STEPS = 500_000
_STEPS_FOR_A_PACE = {"ppo": 21_000, "sac": 3000}  # Two whole updates of PPO.


def read(path: Path) -> list[dict[str, Any]]:
    return list(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else []


def add(path: Path, key: dict[str, Any], measured: dict[str, Any]) -> None:
    """Replaces an earlier entry of that key."""
    entries = [entry for entry in read(path) if not key.items() <= entry.items()] + [key | measured]
    path.parent.mkdir(exist_ok=True)
    path.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n", encoding="utf-8")


def settings_of(kind: str, task: Task, steps: int) -> dict[str, Any]:
    if kind == "tuned":
        (settings,) = task.file["behaviors"].values()
        return dict(settings, summary_freq=task.steps // 40)
    defaults = {"trainer_type": kind, "network_settings": {"normalize": True}}
    return defaults | {"max_steps": steps, "summary_freq": steps // 50}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["ppo", "sac", "tuned"])
    parser.add_argument("--tasks", nargs="+", choices=TASKS, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int, default=_DEFAULT_STEPS)
    parser.add_argument("--agents", type=int, help="more agents make the same curve by steps sooner")
    parser.add_argument("--peer", type=Path, help="the mlagents-learn 1.1.0 command")
    parser.add_argument("--pace", action="store_true")
    parser.add_argument("--base-port", type=int, default=5305)
    args = parser.parse_args()
    command, trainer = (str(args.peer.absolute()), PEER) if args.peer else (script(OURS), OURS)
    for name in args.tasks:
        task = TASKS[name]._replace(agents=args.agents or TASKS[name].agents)
        for seed in args.seeds:
            settings = settings_of(args.kind, task, _STEPS_FOR_A_PACE[args.kind] if args.pace else args.steps)
            top_level = task.file if args.kind == "tuned" else None
            arguments = typical_game(task)[0] if args.pace else task.arguments()
            with training(command, task.game, settings, seed, args.base_port, arguments, top_level=top_level) as run:
                measured: dict[str, Any] = (
                    {"pace": round(run.rate)} if args.pace else {"curve": Curve.of(run)._replace(seconds=[])}
                )
                if "self_play" in settings:
                    measured["score"] = score(run.model, task.game)
            key = {
                "task": name,
                "kind": f"{args.kind} pace" if args.pace else args.kind,
                "trainer": trainer,
                "seed": seed,
            }
            add(FILE, key, {"agents": task.agents, "steps": settings["max_steps"], **measured})


if __name__ == "__main__":
    main()
