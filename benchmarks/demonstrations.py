"""What ten imperfect demonstrations are worth: the score of the shipped model, with --demo and without.

    python benchmarks/demonstrations.py [--games vault] [--trainers auto ppo] [--seeds 1 2 3] [--alone]

The teacher is the game's script, with lapses in which it holds random keys. Its first ten episodes are recorded, won or
lost. With --alone there is no --demo, and twice the steps. A run ends once training scores 0.9. It counts steps, so
the machine's load does not matter. It exits with 1 unless auto scores 0.8 with them, and only with them.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, parser_for, spread, verdict
from mlagents_envs.base_env import ActionSpec, ActionTuple
from suite import ENTRIES, Entry
from suite.scoring import Actor, game_for_scoring, mean_return, model_return, random_player, scripted_player

from envs.brain import BatchedStepResult, behavior_name
from trainers.evaluation.recording import Recorder, record
from trainers.policy.checkpoint import LATEST, read_checkpoint
from trainers.results.best_model.stored import best_models
from trainers.settings import RunOptions

sys.path.insert(0, str(ROOT))
from tests.support.inline import run_inline

_EPISODES, _STEPS, _SOLVED, _ENOUGH = 10, 100_000, 0.8, 0.9
_LAPSE_STEPS = 4  # On average.


def _with_parameter(name: str, value: float) -> Entry:
    """The game, with its one environment parameter at this value."""

    class Game(ENTRIES[name].game):  # type: ignore[misc]
        def restart(self, agents: np.ndarray) -> None:
            self.parameters.draw = lambda key, default, count: np.full(count, float(value))
            super().restart(agents)

    return ENTRIES[name]._replace(game=Game)


# With the share of its steps that the teacher spends in lapses. The first two are the hard ends of ramp.py.
_GAMES = {
    "vault": (_with_parameter("vault", 30), 0.3),
    "lava": (_with_parameter("lava", 60), 0.1),
    "platformer": (ENTRIES["platformer"], 0.15),
    "parking": (ENTRIES["parking"], 0.4),
}


def teacher(game: Any, lapses: float, seed: int) -> Actor:
    script, at_random, rng = scripted_player(game), random_player(seed), np.random.default_rng(seed)
    keys, is_lapsing = np.zeros(0), np.zeros(0, bool)

    def act(step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        nonlocal keys, is_lapsing
        right, wrong = (np.hstack([a.continuous, a.discrete]) for a in (script(step, spec), at_random(step, spec)))
        if not len(keys):
            keys, is_lapsing = wrong, np.zeros(len(wrong), bool)
        changes = rng.random(len(keys)) < 1 / _LAPSE_STEPS
        keys = np.where(changes[:, None], wrong, keys)
        is_lapsing = np.where(changes, rng.random(len(keys)) < lapses, is_lapsing)
        return ActionTuple(*np.hsplit(np.where(is_lapsing[:, None], keys, right), [spec.continuous_size]))

    return act


def measure(entry: Entry, lapses: float, trainer: str, seed: int, args: argparse.Namespace) -> float:
    name, steps = behavior_name(entry.game.KEY), args.steps or _STEPS * (1 + args.alone)
    settings: dict[str, Any] = {"trainer_type": trainer, "max_steps": steps, "summary_freq": steps // 10}
    settings["stop_at_reward"] = entry.zero + _ENOUGH * (entry.one - entry.zero)
    if trainer == "auto":
        settings["hyperparameters"] = {"updates_per_step": args.updates_per_step}
    elif trainer == "sac":
        settings["hyperparameters"] = {"steps_per_update": 20}
    with tempfile.TemporaryDirectory() as folder:
        demo = Path(folder, "teacher.demo")
        actors = {name: teacher(entry.game, lapses, seed)}
        record(entry.game(1000 + seed), actors, name, Recorder(_EPISODES), demo, lambda: False)
        options = RunOptions.model_validate({"behaviors": {name: settings}, "demos": [] if args.alone else [str(demo)]})
        run, logged = run_inline(Path(folder), entry.game(seed), options, seed=seed)
        model = best_models(run)[name].model
        assert model
        step = read_checkpoint(run / name / LATEST)["step"]
        score = entry.scaled(model_return(entry, model))
    curve = " ".join(f"{entry.scaled(each):.2f}" for each in logged[name, "Environment/Cumulative Reward"])
    print(f"    seed {seed}: {score:.2f} after {step:,} steps; while training: {curve}", flush=True)
    return score


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--games", nargs="+", choices=list(_GAMES), default=["vault"])
    parser.add_argument("--trainers", nargs="+", default=["auto"], help="others than auto have their default settings")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--alone", action="store_true")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--updates-per-step", type=float, default=0.25)
    args, are_met = parser.parse_args(), []
    for name in args.games:
        entry, lapses = _GAMES[name]
        taught = entry.scaled(mean_return(game_for_scoring(entry, 0), teacher(entry.game, lapses, 0)))
        print(f"{name}: the teacher scores {taught:.2f}", flush=True)
        for trainer in args.trainers:
            scores = [measure(entry, lapses, trainer, seed, args) for seed in args.seeds]
            is_met = (np.median(scores) >= _SOLVED) != args.alone
            are_met.append(is_met or trainer != "auto")
            print(f"{name}, {trainer}: {spread(scores, 2)}", verdict(is_met) if trainer == "auto" else "", flush=True)
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
