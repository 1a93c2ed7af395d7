"""What a ramp is worth: the score of the shipped model at the hard end, with the ramp and without.

    python benchmarks/ramp.py [--games vault lava] [--seeds 1 2 3] [--jobs ramp alone]

`ramp` has up to 100,000 steps, and `alone` 200,000 at the hard end. Either ends once training earns 0.95 there. It
counts steps, so the machine's load does not matter. It exits with 1 unless only the ramp scores 0.8 or more.
"""

from __future__ import annotations

import re
import sys
from typing import Any

from harness import OURS, parser_for, script, spread, training, verdict
from suite import ENTRIES
from suite.scoring import model_return

from envs.unity.channels import EnvironmentParametersChannel
from envs.unity.side_channel import SideChannelRouter
from trainers.results.diagnostics.journal import read_journal

_RAMPS = {"vault": ("room_size", 4, 30), "lava": ("path_length", 2, 60)}
_STEPS, _SOLVED, _ENOUGH, _UPDATES_PER_STEP = {"ramp": 100_000, "alone": 200_000}, 0.8, 0.95, 0.25


def measure(name: str, job: str, seed: int, port: int) -> float:
    """The share of episodes won, less that of those lost."""
    entry, (parameter, easy, hard) = ENTRIES[name], _RAMPS[name]

    def at_hard_end(seed: int, agents: int) -> Any:
        game, channel = entry.game(seed, agents), EnvironmentParametersChannel()
        channel.set_float_parameter(parameter, hard)
        SideChannelRouter([game.parameters]).deliver(SideChannelRouter([channel]).outgoing())
        return game

    settings = {"trainer_type": "auto", "max_steps": _STEPS[job], "stop_at_reward": _ENOUGH}
    settings["hyperparameters"] = {"updates_per_step": _UPDATES_PER_STEP}
    parameters = {parameter: {"ramp": {"easy": easy, "hard": hard}} if job == "ramp" else hard}
    with training(script(OURS), name, settings, seed, port, top_level={"environment_parameters": parameters}) as run:
        earned = model_return(entry._replace(game=at_hard_end), run.shipped_model)
        data = read_journal(run.folder / "run_logs/journal.json").behaviors[run.behavior]
        output = (run.folder.parents[1] / "output").read_text(encoding="utf-8", errors="replace")
    print(f"    seed {seed}: {earned:.2f} after {data.step:,} steps", flush=True)
    if path := data.ramps.get(parameter):
        print("        ramp:", ", ".join(f"{point.value:g} at {point.step:,}" for point in path))
    for advice in re.findall(r"Advice: (.*)", output)[:1]:
        print("        advice:", advice)
    return earned


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--games", nargs="+", choices=list(_RAMPS), default=["vault"])
    parser.add_argument("--jobs", nargs="+", choices=list(_STEPS), default=list(_STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args, are_met = parser.parse_args(), []
    for name in args.games:
        for job in args.jobs:
            scores = [measure(name, job, seed, args.base_port) for seed in args.seeds]
            are_met.append(all((score >= _SOLVED) == (job == "ramp") for score in scores))
            print(f"{name}, {job}: {spread(scores, 2)}", verdict(are_met[-1]), flush=True)
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
