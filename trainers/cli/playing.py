"""What the commands share that let a model play: their flags, and the game that those describe."""

from __future__ import annotations

import argparse
import contextlib
import logging
import math
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from trainers.cli.console import one_line, start_logging
from trainers.cli.flags import add_game_flags, add_import_flag, import_named_modules, overrides_of
from trainers.errors import PlayCoachError
from trainers.settings import RunOptions
from trainers.settings.loading import Sources, load_sources

if TYPE_CHECKING:
    from trainers.evaluation.players import Model
    from trainers.evaluation.session import Rules
    from trainers.results.best_model.score import Score

MODEL_HELP = "A run folder, a checkpoint or an .onnx file"


def positive_int(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"it must be a whole number of at least 1, and not {text!r}")
    return int(text)


def _finite(text: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    raise argparse.ArgumentTypeError(f"it must be a number, and not {text!r}")


def _parameter(text: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not (name.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.strip(), value


def add_playing_flags(
    parser: argparse.ArgumentParser, parameter_help: str = "An environment parameter", without: Collection[str] = ()
) -> None:
    add = parser.add_argument
    add("--parameter", metavar="NAME=VALUE", type=_parameter, action="append", default=[], help=parameter_help)
    add("--config", metavar="FILE", help="Take the game's settings, and the last lessons, from a settings file")
    add("--game-defaults", action="store_true", help="Leave out the parameters that the model was trained with")
    add("--behavior", metavar="NAME", help="The behavior, if there are several or the model's name does not tell")
    add("--ignore-sensor-names", action="store_true", help="Play although the sensors have been renamed")
    add("--debug", action="store_true", help="Log more")
    add_import_flag(parser)
    add_game_flags(parser, without)


def add_episode_flags(parser: argparse.ArgumentParser, episodes: int, episodes_help: str) -> None:
    add = parser.add_argument
    add("--episodes", metavar="N", type=positive_int, default=episodes, help=f"{episodes_help} ({episodes})")
    add("--max-episode-steps", metavar="N", type=positive_int, default=10_000, help="Cut an episode here (10000)")


def add_scoring_flags(parser: argparse.ArgumentParser, episodes_help: str) -> None:
    add = parser.add_argument
    add("models", metavar="MODEL", type=Path, nargs="+", help=MODEL_HELP)
    add_episode_flags(parser, 100, episodes_help)
    add("--require", metavar="RETURN", type=_finite, help="Fail, with exit code 1, if a mean return is below this")
    add("--deterministic", action="store_true", help="Take the most likely action")
    add("--json", action="store_true", help="Print only the results, as JSON; the rest goes to stderr")


def typed_parameters(args: argparse.Namespace) -> dict[str, str]:
    typed: dict[str, str] = {}
    for name, value in args.parameter:
        if typed.setdefault(name, value) != value:
            raise PlayCoachError(
                f"--parameter gives {name!r} two values, {typed[name]} and {value}.\n"
                f"Fix: keep one. To play both, use learn playtest --parameter {name}={typed[name]},{value}."
            )
    return typed


def models_and_game(
    args: argparse.Namespace, paths: Sequence[Path], parameters: Mapping[str, object], deterministic: bool
) -> tuple[list[Model], RunOptions]:
    """The flags win over --config, and that over what the models were trained with."""
    if args.debug:
        start_logging(logging.DEBUG)
    options = load_sources(Sources(args.config, overrides_of(args)))
    typed = load_sources(Sources(None, {"environment_parameters": dict(parameters)}))
    options.environment_parameters |= typed.environment_parameters
    options.env_settings.ray_address = None
    from trainers.evaluation.as_trained import as_trained
    from trainers.evaluation.players import Model
    from trainers.workers.launch import check_game

    check_game(options)
    import_named_modules(args)
    models = [Model(path, deterministic) for path in dict.fromkeys(paths)]
    return models, options if args.game_defaults else as_trained(options, models)


def rules_of(args: argparse.Namespace, deterministic: bool) -> Rules:
    from trainers.evaluation.session import Rules

    return Rules(args.episodes, deterministic, args.behavior, args.max_episode_steps, args.ignore_sensor_names)


def below(scores: Mapping[str, Score], least: float) -> list[str]:
    """A line for each of the scores, which are by whose they are, that misses --require."""
    return [
        f"{whose} is below --require={least:g}: {score}."
        + (" That may be chance; more --episodes would tell." if score.high >= least else "")
        for whose, score in scores.items()
        if score.mean_return < least
    ]


def fail_on(misses: Sequence[str]) -> None:
    if misses:
        sys.stdout.flush()
        raise PlayCoachError("\n".join(map(one_line, misses)))
