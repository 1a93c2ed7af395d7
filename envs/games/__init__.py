"""The built-in games. Each is served by a player process that speaks Unity's protocol."""

from __future__ import annotations

import difflib
import importlib
import sys
from pathlib import Path
from typing import Any

from mlagents_envs.exception import UnityEnvironmentException

__all__ = ["GAMES", "game_class"]

BUILTIN_PREFIX = "builtin:"
TUNED_GAMES = ("ball", "walker", "grid", "memory", "archery", "sacrifice", "duel", "maze", "pick", "roller", "car")
GAMES = (*TUNED_GAMES, "vault", "lava", "platformer")  # These three are from the benchmark, and train under auto.


def _require_known(name: str) -> None:
    if name not in GAMES:
        guess = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name.lower(), GAMES, 1))
        raise UnityEnvironmentException(
            f"There is no built-in game {name!r}.{guess}\n"
            f"Fix: give --env one of {', '.join(BUILTIN_PREFIX + game for game in GAMES)}."
        )


def game_class(name: str) -> Any:
    """A Game made by `cls(seed, agents)`, whose `BEST_RETURN` is the best mean return of an episode."""
    _require_known(name)
    return getattr(importlib.import_module(f"{__name__}.{name}"), name.capitalize())


def player_command(name: str) -> list[str]:
    _require_known(name)
    # -P keeps out an `envs` folder in the user's working folder; our own folder is passed instead.
    start = "import sys; sys.path.append(sys.argv.pop(1)); from envs.games.player import main; main()"
    return [sys.executable, "-P", "-c", start, str(Path(__file__).parents[2]), name]
