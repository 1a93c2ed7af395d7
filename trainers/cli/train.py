"""`learn [config.yaml] [flags]`"""

from __future__ import annotations

import argparse
import contextlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trainers import __version__
from trainers.cli.console import start_logging
from trainers.cli.options import add_run_arguments, settle_mode, sources_of
from trainers.cli.signals import StopRequest

if TYPE_CHECKING:
    from trainers.settings import RunOptions

logger = logging.getLogger(__name__)

_USAGE = """learn [config.yaml] [--env PATH] [flags]         train
       learn check config.yaml [--env PATH]             find the mistakes in a file, and compare it with the game
       learn eval MODEL... --env PATH --episodes N      score models, and rank them
       learn report RUN...                              write a page about runs
       learn export CHECKPOINT -o FILE.onnx             write a model for Unity, with no game
       learn inspect FILE                               describe a checkpoint, a model or a demonstration
       learn sweep config.yaml --env PATH --trials N    search for the best settings
       learn upgrade OLD.yaml                           print an old file in today's format
       learn schema                                     print the JSON Schema of a file, for editors
       learn record MODEL --env PATH -o FILE.demo       record a model's play"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "learn",
        usage=_USAGE,
        description="Train the agents of a Unity ML-Agents game. A flag wins over the file. "
        "Each subcommand has its own --help.",
        epilog="To try it out: learn --env=builtin:ball --run-id=first",
    )
    parser.add_argument("--version", action="version", version=f"PlayCoach {__version__}")
    add_run_arguments(parser)
    return parser


def options_from(arguments: Sequence[str]) -> RunOptions:
    args = _parser().parse_args(arguments)
    from trainers.settings.loading import load_sources

    options = load_sources(sources_of(args), args.strict)
    settle_mode(options, args)
    return options


def train_command(arguments: Sequence[str]) -> int:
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
