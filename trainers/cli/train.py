"""`learn [config.yaml] [flags]`"""

from __future__ import annotations

import argparse
import contextlib
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trainers import __version__
from trainers.cli.console import start_logging
from trainers.cli.flags import add_setting_flags, overrides_of
from trainers.cli.signals import StopRequest

if TYPE_CHECKING:
    from trainers.settings import RunOptions

logger = logging.getLogger(__name__)

_RETIRED_FLAGS = {
    "train": "training is the default",
    "load": "use --resume to continue a run",
    "torch": "PyTorch is always used",
    "tensorflow": "PyTorch is always used",
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "learn",
        usage="learn [config.yaml] [--env PATH] [flags]\n       learn record MODEL --env PATH -o FILE.demo",
        description="Train the agents of a Unity ML-Agents game. A flag wins over the file.",
        epilog="To try it out: learn --env=builtin:ball --run-id=first",
    )
    parser.add_argument("config", nargs="?", metavar="config.yaml", help="settings; a built-in game has its own")
    parser.add_argument("--version", action="version", version=f"PlayCoach {__version__}")
    parser.add_argument("--deterministic", action="store_true", help="take the most likely action, even in training")
    parser.add_argument("--strict", action="store_true", help="make warnings about the file errors")
    parser.add_argument("--debug", action="store_true", help="log more, with every resolved setting")
    for flag in _RETIRED_FLAGS:
        parser.add_argument(f"--{flag}", action="store_true", help=argparse.SUPPRESS)
    add_setting_flags(parser)
    return parser


def options_from(arguments: Sequence[str]) -> RunOptions:
    args = _parser().parse_args(arguments)
    from envs.games import BUILTIN_PREFIX, GAMES
    from trainers.settings import TrainerSettings, load_options
    from trainers.settings.loading import preset_path

    overrides = overrides_of(args)
    presets = {BUILTIN_PREFIX + game: preset_path(game) for game in GAMES}
    path = args.config or presets.get(overrides.get("env_settings", {}).get("env_path"))
    options = load_options(path, overrides, args.strict)
    options.debug |= args.debug
    mode, typed = options.checkpoint_settings, overrides.get("checkpoint_settings", {})
    in_file = {"train": mode.train_model, "load": mode.load_model}
    for flag, advice in _RETIRED_FLAGS.items():
        if getattr(args, flag) or in_file.get(flag):
            logger.warning("--%s has no effect: %s.", flag, advice)
    if mode.resume and mode.initialize_from:
        mode.resume = "resume" in typed or "initialize_from" not in typed
        logger.warning(
            "Both resume and initialize_from are set; %s counts.", "resume" if mode.resume else "initialize_from"
        )
    if args.deterministic:
        if not options.behaviors:
            options.default_settings = options.default_settings or TrainerSettings()
        for settings in filter(None, [options.default_settings, *options.behaviors.values()]):
            settings.network_settings.deterministic = True
    return options


def train_command(arguments: Sequence[str]) -> int:
    # Games and workers inherit this. Their arrays are small, and idle BLAS threads only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    options = options_from(arguments)
    if options.debug:
        start_logging(logging.DEBUG)
        logger.debug("Resolved settings:\n%s", options.to_yaml())
    from trainers.cli.progress import console_writer
    from trainers.run import train

    logger.info("PlayCoach %s, run %s.", __version__, options.checkpoint_settings.run_id)
    with StopRequest() as stop, contextlib.closing(console_writer()) as writer:
        train(options, [writer], stop.is_set)
    return stop.exit_code
