"""Whether `learn playtest` finds planted faults and spares sound games, and how near `learn export --skill` lands.

    python benchmarks/playtest.py [--games roller car duel] [--seeds 1 2 3]

Each game is trained on each seed, with its file of config/. The faults are planted in the roller after its training.
A weaker model is scored apart from the calibration, in a game of another seed. The games run in this process, which
needs the tests' packages. The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import ROOT, actor_of, mean_return, shipped_file, verdict

from envs.games import game_class
from trainers.cli import main as learn_here
from trainers.evaluation.baselines import RandomPlayer
from trainers.evaluation.recording import Actor
from trainers.results.best_model.stored import best_models

sys.path.insert(0, str(ROOT))
from tests.support.inline import run_inline
from tests.support.playing_here import play_here

_GAMES = ("roller", "car", "duel", "ball", "archery", "grid", "maze", "memory", "pick", "sacrifice", "walker")
_FAULTS = {"reach=0,1.42": "nobody wins", "farm=1": "return", "trap=1": "stuck", "update_push=4": "differs"}
_SKILLS, _TOLERANCE = (0.25, 0.5, 0.75), 0.1
_AGENTS_IN_A_SCORE = {"roller": 3000, "car": 1000, "duel": 8000}  # The games in which --skill is measured.


def learn(game: str, agents: int, *arguments: object) -> str:
    with (
        pytest.MonkeyPatch.context() as patches,
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        play_here(patches, lambda seed: game_class(game)(seed, agents))
        if learn_here(list(map(str, arguments))):
            sys.exit(out.getvalue() + err.getvalue())
    return out.getvalue()


def playtests(game: str, model: Path, seed: int) -> Iterator[tuple[str, bool]]:
    def findings(*flags: str) -> set[str]:
        """All that a playtest holds against the game."""
        page = model.with_name("playtest.html")
        printed = learn(game, 50, "playtest", model, "--json", "-o", page, f"--seed={seed}", *flags)
        (found,) = json.loads(printed)["behaviors"].values()
        named = {flag["kind"] for flag in found["flags"]} | {level["verdict"] for level in found["levels"]}
        return (named | ({"differs"} if found["normal_speed"]["differs"] else set())) - {"fine", "fails"}

    found = findings()
    yield f"sound, finds {sorted(found)}", not found
    for fault, expected in _FAULTS.items() if game == "roller" else ():
        found = findings(f"--parameter={fault}")
        yield f"{fault}, finds {sorted(found)}", found == {expected}


def skills(game: str, run: Path, model: Path, seed: int) -> Iterator[tuple[str, bool]]:
    def earned(actor: Actor) -> float:
        playing, rival = game_class(game)(1000 + seed, _AGENTS_IN_A_SCORE[game]), actor_of(model, 1)
        if game == "roller":  # Its ball goes on from where it was, so its first episodes are easier.
            mean_return(playing, actor, rival)
        return mean_return(playing, actor, rival)

    random, best = earned(RandomPlayer().act), earned(actor_of(model, 2))
    for skill in _SKILLS:
        easy = model.with_name(f"skill-{skill}.onnx")
        learn(game, 250, "export", run, f"--skill={skill}", "-o", easy, f"--seed={seed}")
        reached = (earned(actor_of(easy, 3)) - random) / (best - random)
        yield f"--skill={skill} earns {reached:.3f} of {random:.2f} to {best:.2f}", abs(reached - skill) <= _TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", nargs="+", choices=_GAMES, default=_GAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args, met = parser.parse_args(), True
    for game in args.games:
        settings = shipped_file(f"{'poca' if game == 'sacrifice' else 'ppo'}/{game}.yaml")["behaviors"]
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
                playing = game_class(game)(seed, max(game_class(game).AGENTS, 16))
                run, _ = run_inline(Path(folder), playing, settings, seed=seed)
                (model,) = (best.model for best in best_models(run).values() if best.model)
                results = [*playtests(game, model, seed)]
                results += skills(game, run, model, seed) if game in _AGENTS_IN_A_SCORE else ()
            for line, is_met in results:
                met &= is_met
                print(f"{game}, seed {seed}: {line}: {verdict(is_met)}", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
