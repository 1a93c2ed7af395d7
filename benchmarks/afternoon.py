"""A developer's afternoon: train a game, change it eight times, and carry on each time, against starting afresh.

    python benchmarks/afternoon.py [--games lava vault] [--seeds 1 2 3] [--updates-per-step 0.25]

It counts steps, so the machine's load does not matter. Results are appended to --results, and a fresh run that is found
there is not repeated. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from harness import ROOT, verdict
from suite import ENTRIES
from suite.edits import CHANGES, Edited

from envs.brain import behavior_name

sys.path.insert(0, str(ROOT))
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Before torch loads. Results then do not depend on the cores.
from tests.support.inline import run_inline
from trainers.training.behavior_record import BehaviorRecord

# By game: its parameters before and after it is made harder, and the steps of a fresh run at each.
_LEVELS = {
    "lava": [({"path_length": 9}, 20_000), ({"path_length": 12}, 30_000)],
    "vault": [({"room_size": 6}, 20_000), ({"room_size": 9}, 30_000)],
}
_WINDOW, _FIRST_STEPS = 30, 2000  # Episodes, and steps.

Curve = list[tuple[int, float]]  # The step at which each episode ended, and its return.


def play(
    folder: Path, name: str, changes: int, seed: int, args: argparse.Namespace, goal: float | None = None
) -> Curve:
    """A fresh run. With a `goal`, it carries on from the run before, until that return and --least-steps."""
    parameters, steps = _LEVELS[name][changes == len(CHANGES)]
    game, curve = Edited(ENTRIES[name].game(100 * seed + changes), changes, parameters), []
    add_trajectory = BehaviorRecord.add_trajectory

    def spy(record: Any, trajectory: Any, *rest: Any) -> None:
        if trajectory.episode:
            curve.append((record.trainer.step, round(trajectory.episode.reward, 3)))
        add_trajectory(record, trajectory, *rest)

    def is_done() -> bool:
        return goal is not None and bool(curve) and curve[-1][0] > args.least_steps and steps_to(goal, curve) < np.inf

    settings = {"trainer_type": "auto", "max_steps": steps}
    settings["hyperparameters"] = {"updates_per_step": args.updates_per_step}
    source = {} if goal is None else {"initialize_from": str(changes - 1), "carry_on": True}
    with mock.patch.object(BehaviorRecord, "add_trajectory", spy):
        run_inline(folder, game, {behavior_name(game.KEY): settings}, is_done, seed, run_id=str(changes), **source)
    return curve


def final_return(curve: Curve) -> float:
    return float(np.mean([earned for _, earned in curve[-3 * _WINDOW :]]))


def steps_to(goal: float, curve: Curve) -> float:
    """The middle of the first window of episodes that reaches it."""
    steps, returns = np.transpose(curve)
    reached = np.flatnonzero(np.convolve(returns, np.ones(_WINDOW) / _WINDOW, "valid") >= goal)
    return float(steps[reached[0] + _WINDOW // 2]) if len(curve) >= _WINDOW and len(reached) else np.inf


def afternoon(folder: Path, name: str, seed: int, args: argparse.Namespace) -> list[dict[str, Any]]:
    conditions = {"game": name, "seed": seed, "updates_per_step": args.updates_per_step}
    lines = args.results.read_text(encoding="utf-8").splitlines() if args.results.exists() else []
    same = {key: value for key, value in conditions.items() if key != "seed" or not args.share_fresh}
    known = {each["change"]: each["fresh"] for each in map(json.loads, lines) if same.items() <= each.items()}
    rows, earlier = [], play(folder, name, 0, seed, args)
    for count, (change, keeps_task) in enumerate(CHANGES.items(), 1):
        with tempfile.TemporaryDirectory() as other:
            fresh = known.get(change) or play(Path(other), name, count, seed, args)
        goal = final_return(fresh) - 0.1 * abs(final_return(fresh))
        carried = play(folder, name, count, seed, args, goal)
        row = {"change": change, "goal": round(goal, 3), "before": round(final_return(earlier), 3)}
        row |= {"fresh_steps": steps_to(goal, fresh), "carried_steps": min(steps_to(goal, carried), carried[-1][0])}
        first = [earned for step, earned in carried if step <= _FIRST_STEPS] or [carried[0][1]]
        row |= {"first": round(float(np.mean(first)), 3), "keeps_task": keeps_task}
        print(f"{name}, seed {seed}: {row}", flush=True)
        with args.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(conditions | row | {"fresh": fresh, "carried": carried}) + "\n")
        rows.append(row)
        earlier = carried
    return rows


def report(name: str, rows: list[dict[str, Any]]) -> bool:
    def total(field: str, of: list[dict[str, Any]]) -> float:
        return float(sum(row[field] for row in of))

    additions = [row for row in rows if row["keeps_task"]]
    kept = total("first", additions) / total("before", additions)
    share = total("carried_steps", rows) / total("fresh_steps", rows)
    by_change = [[row for row in rows if row["change"] == change] for change in CHANGES]
    worst = max(total("carried_steps", each) / total("fresh_steps", each) for each in by_change)
    print(f"{name}: after an addition, the first {_FIRST_STEPS} steps earn {kept:.0%}: {verdict(kept >= 0.95)}")
    print(f"{name}: carrying on takes {share:.2f} of the fresh runs' steps: {verdict(share <= 0.2)}")
    print(f"{name}: the worst change takes {worst:.2f}: {verdict(worst <= 1.2)}")
    return kept >= 0.95 and share <= 0.2 and worst <= 1.2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", nargs="+", choices=list(_LEVELS), default=["lava", "vault"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--share-fresh", action="store_true", help="one fresh run of each change serves all seeds")
    parser.add_argument("--least-steps", type=int, default=4000, help="of a run that carries on")
    parser.add_argument("--updates-per-step", type=float, default=0.25)
    parser.add_argument("--results", type=Path, default=ROOT / "build/afternoon.jsonl")
    args = parser.parse_args()
    args.results.parent.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(format="    %(message)s")
    logging.getLogger("trainers.growth").setLevel(logging.INFO)
    are_met = []
    for name in args.games:
        rows = []
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                rows += afternoon(Path(folder), name, seed, args)
        are_met.append(report(name, rows))
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
