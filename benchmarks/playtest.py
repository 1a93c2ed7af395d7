"""Whether `learn playtest` finds planted faults and spares sound games, and how near `learn export --skill` lands.

    python benchmarks/playtest.py [--games roller car ball duel] [--seeds 1 2 3]

Each game is trained on each seed, with its file of config/. The faults are planted in the roller after its training.
A weaker model is scored apart from the calibration, in another game of another seed. The exit code is 1 if a target
is missed.
"""

from __future__ import annotations

import contextlib
import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import OURS, ROOT, actor_of, mean_return, parser_for, script, shipped, training, verdict

from envs.games import GAMES, game_class
from trainers.cli import main as learn_here
from trainers.evaluation.baselines import RandomPlayer

_FAULTS = {"reach=0": "nobody wins", "farm=1": "return", "trap=1": "stuck", "update_push=4": "differs"}
_SKILLS, _TOLERANCE = (0.25, 0.5, 0.75), 0.1
_AGENTS_IN_A_SCORE = {"car": 1000, "ball": 1000, "duel": 8000}  # The games in which --skill is measured.


def learn(*arguments: object) -> str:
    """In this process, which saves importing torch each time. The games are processes of their own."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        if learn_here(list(map(str, arguments))):
            sys.exit(out.getvalue() + err.getvalue())
    return out.getvalue()


def findings(model: Path, *flags: str) -> set[str]:
    """All that a playtest holds against the game."""
    printed = learn("playtest", model, "--json", "-o", model.with_name("playtest.html"), *flags)
    (found,) = json.loads(printed)["behaviors"].values()
    named = {flag["kind"] for flag in found["flags"]} | {level["verdict"] for level in found["levels"]}
    return (named | ({"differs"} if found["normal_speed"]["differs"] else set())) - {"fine", "fails"}


def playtests(name: str, model: Path, flags: list[str]) -> Iterator[tuple[str, bool]]:
    found = findings(model, *flags)
    yield f"sound, finds {sorted(found)}", not found
    for fault, expected in _FAULTS.items() if name == "roller" else ():
        levels = fault + ",1.42" * fault.startswith("reach")  # Beside the usual level.
        found = findings(model, f"--parameter={levels}", *flags)
        yield f"{fault}, finds {sorted(found)}", found == {expected}


def skills(name: str, model: Path, flags: list[str], seed: int) -> Iterator[tuple[str, bool]]:
    def earned(actor: Any) -> float:
        return mean_return(game_class(name)(1000 + seed, _AGENTS_IN_A_SCORE[name]), actor, actor_of(model, 1))

    random, best = earned(RandomPlayer().act), earned(actor_of(model, 2))
    for skill in _SKILLS:
        easy = model.with_name(f"skill-{skill}.onnx")
        learn("export", model.with_suffix(".pt"), f"--skill={skill}", "-o", easy, *flags, "--env-args", "--agents=200")
        reached = (earned(actor_of(easy, 3)) - random) / (best - random)
        yield f"--skill={skill} earns {reached:.3f} of {random:.2f} to {best:.2f}", abs(reached - skill) <= _TOLERANCE


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args, met = parser.parse_args(), True
    for name in args.games:
        (config,) = (ROOT / "config").glob(f"p[po]*/{name}.yaml")
        settings = shipped(f"{config.parent.name}/{config.name}")
        agents = [f"--agents={max(game_class(name).AGENTS, 10)}"]
        for seed in args.seeds:
            with training(script(OURS), name, settings, seed, args.base_port, agents) as run:
                model = run.folder / f"{run.behavior}-best.onnx"
                flags = [f"--env=builtin:{name}", f"--seed={seed}", f"--base-port={args.base_port}"]
                results = [*playtests(name, model, [*flags, "--env-args", *agents])]
                results += skills(name, model, flags, seed) if name in _AGENTS_IN_A_SCORE else ()
            for line, is_met in results:
                met &= is_met
                print(f"{name}, seed {seed}: {line}: {verdict(is_met)}", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
