"""What `action_change_cost` and `reaction_time` do to the model that auto ships.

    python benchmarks/feel.py [--games car ball] [--seeds 1 2 3] [--jobs cost reaction]

A cost of 1 must cut the changes of action by three quarters, for at most a tenth of the return. With a reaction time of
2, the model must earn what its policy does in training, also if fed as with a Decision Period over 1. It counts steps,
so the machine's load does not matter. It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import itertools
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import ROOT, verdict

from envs.brain import behavior_name
from envs.games import game_class
from trainers.evaluation.players import Model

sys.path.insert(0, str(ROOT))
from tests.support.inline import run_inline

_STEPS, _EPISODES = {"car": 60_000, "ball": 24_000}, {"car": 300, "ball": 50}
_UPDATES_PER_STEP = 0.1
_A_CHANGE = 0.2  # As in a playtest.


class Play(NamedTuple):
    mean_return: float
    error: float  # The standard error of that.
    changes: float  # A share of the decisions.

    def __str__(self) -> str:
        return f"return {self.mean_return:.3f} ± {1.96 * self.error:.3f}, changes at {self.changes:.1%}"


def train(folder: Path, name: str, seed: int, **feel: Any) -> Path:
    """Gives the best model's checkpoint."""
    game = game_class(name)(seed)
    behavior, pace = behavior_name(game.KEY), {"updates_per_step": _UPDATES_PER_STEP}
    settings = {"trainer_type": "auto", "max_steps": _STEPS[name], "hyperparameters": pace, **feel}
    run, _ = run_inline(folder, game, {behavior: settings}, seed=seed, run_id="-".join(feel) or "plain")
    return next(run.rglob(f"{behavior}-best.pt"))


def play(path: Path, name: str, seed: int, ends_apart: bool = False) -> Play:
    """One episode of each agent. With `ends_apart`, it follows an episode's end that came in a step of its own."""
    game, model = game_class(name)(1000 + seed, _EPISODES[name]), Model(path)
    player, spec = model.player(model.names[0]), game.SPEC.action_spec
    player.begin(seed)
    if ends_apart:
        end = game.reset()[game.KEY]
        end.done = np.ones_like(end.done)
        player.act(end, spec)
    step, returns, playing = game.reset()[game.KEY], np.zeros(game.count), np.ones(game.count, bool)
    last, changed = None, []
    while playing.any():
        actions = player.act(step, spec)
        taken = np.hstack([actions.continuous, actions.discrete])
        if last is not None:
            changed.append((np.abs(taken - last) > _A_CHANGE).any(axis=1)[playing])
        last, step = taken, game.step({game.KEY: actions})[game.KEY]
        np.add.at(returns, step.agent_id, step.reward * playing[step.agent_id])
        playing[step.agent_id[step.done]] = False
    return Play(returns.mean(), returns.std(ddof=1) / len(returns) ** 0.5, np.concatenate(changed).mean())


def shipped(checkpoint: Path) -> Path:
    return next(checkpoint.parents[1].rglob(f"{checkpoint.stem}.onnx"))


def cost(folder: Path, name: str, seed: int) -> bool:
    plain, calm = (
        play(shipped(train(folder, name, seed, **feel)), name, seed) for feel in ({}, {"action_change_cost": 1})
    )
    cut, lost = 1 - calm.changes / plain.changes, 1 - calm.mean_return / plain.mean_return
    is_met = cut >= 0.75 and lost <= 0.1
    print(f"{name}, seed {seed}: {plain}; with the cost {calm}. Cut {cut:.0%}, lost {lost:.1%}: {verdict(is_met)}")
    return is_met


def reaction(folder: Path, name: str, seed: int) -> bool:
    checkpoint = train(folder, name, seed, reaction_time=2)
    policy = play(checkpoint, name, seed)
    at_once, apart = (play(shipped(checkpoint), name, seed, ends_apart) for ends_apart in (False, True))
    gaps = [(abs(m.mean_return - policy.mean_return), np.hypot(m.error, policy.error)) for m in (at_once, apart)]
    is_met = all(gap <= 3 * error + 1e-6 for gap, error in gaps)
    print(f"{name}, seed {seed}: policy {policy}; model {at_once}; with ends apart {apart}: {verdict(is_met)}")
    return is_met


def main() -> int:
    jobs = {"cost": cost, "reaction": reaction}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", nargs="+", choices=_STEPS, default=list(_STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    args, met = parser.parse_args(), True
    logging.disable(logging.WARNING)
    for job, name, seed in itertools.product(args.jobs, args.games, args.seeds):
        with tempfile.TemporaryDirectory() as folder:
            met &= jobs[job](Path(folder), name, seed)
        sys.stdout.flush()
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
