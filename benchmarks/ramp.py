"""What a ramp is worth: the score of the shipped model at the hard end, with the ramp and without.

    python benchmarks/ramp.py [--games vault lava] [--seeds 1 2 3] [--jobs ramp alone]

`ramp` has up to 100,000 steps, and `alone` 200,000 at the hard end. Either ends once training earns 0.9 there. It
counts steps, so the machine's load does not matter. It exits with 1 unless only the ramp scores 0.8 or more.
"""

from __future__ import annotations

import argparse
import sys

from harness import OURS, parser_for, script, spread, training, verdict
from suite import ENTRIES, Entry
from suite.scoring import model_return

from envs.unity.channels import EnvironmentParametersChannel
from envs.unity.side_channel import SideChannelRouter
from trainers.results.diagnostics.journal import read_journal

_RAMPS = {"vault": ("room_size", 4, 30), "lava": ("path_length", 2, 60)}
_STEPS, _SOLVED, _ENOUGH, _UPDATES_PER_STEP = {"ramp": 100_000, "alone": 200_000}, 0.8, 0.9, 0.25


def at_hard_end(name: str) -> Entry:
    parameter, _, hard = _RAMPS[name]

    class Hard(ENTRIES[name].game):  # type: ignore[misc]
        def allocate(self) -> None:
            super().allocate()
            (channel := EnvironmentParametersChannel()).set_float_parameter(parameter, hard)
            SideChannelRouter([self.parameters]).deliver(SideChannelRouter([channel]).outgoing())

    return ENTRIES[name]._replace(game=Hard)


def measure(name: str, job: str, seed: int, args: argparse.Namespace) -> float:
    """The mean return at the hard end, where a win brings 1."""
    parameter, easy, hard = _RAMPS[name]
    settings = {"trainer_type": "auto", "max_steps": args.steps or _STEPS[job], "stop_at_reward": _ENOUGH}
    settings["hyperparameters"] = {"updates_per_step": _UPDATES_PER_STEP}
    parameters = {
        "environment_parameters": {parameter: {"ramp": {"easy": easy, "hard": hard}} if job == "ramp" else hard}
    }
    with training(script(OURS), name, settings, seed, args.base_port, top_level=parameters) as run:
        data = read_journal(run.folder / "run_logs/journal.json").behaviors[run.behavior]
        earned = model_return(at_hard_end(name), run.shipped_model)
    print(f"    seed {seed}: {earned:.2f} after {data.step:,} steps", flush=True)
    if path := data.ramps.get(parameter):
        print("        ramp:", ", ".join(f"{point.value:g} at {point.step:,}" for point in path))
    return earned


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--games", nargs="+", choices=list(_RAMPS), default=["vault"])
    parser.add_argument("--jobs", nargs="+", choices=list(_STEPS), default=list(_STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int)
    args, are_met = parser.parse_args(), []
    for name in args.games:
        for job in args.jobs:
            scores = [measure(name, job, seed, args) for seed in args.seeds]
            are_met.append(all((score >= _SOLVED) == (job == "ramp") for score in scores))
            print(f"{name}, {job}: {spread(scores, 2)}", verdict(are_met[-1]), flush=True)
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
