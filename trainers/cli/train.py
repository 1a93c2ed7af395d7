"""Train. This is the default, so the word may be left out.

A flag wins over the file, and the file over a resumed run's stored settings. With no game named, it waits for the
Unity Editor."""

from __future__ import annotations

import argparse
import contextlib
import logging

from trainers import __version__
from trainers.cli.options import add_run_arguments, settle_mode, sources_of
from trainers.cli.page import add_page_flags, page_writers
from trainers.cli.signals import StopRequest
from trainers.settings import RunOptions
from trainers.settings.loading import load_sources

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn [train] [config.yaml] [--env PATH] [flags]"
    parser.add_argument("--version", action="version", version=f"PlayCoach {__version__}")
    parser.add_argument(
        "--editor",
        dest="env_settings.env_path",
        action="store_const",
        default=argparse.SUPPRESS,
        help="Train in the Unity Editor, although the file or the resumed run names a build",
    )
    add_run_arguments(parser)
    add_page_flags(parser, optional=True)


def options_from(args: argparse.Namespace, may_resume: bool = True) -> RunOptions:
    options = load_sources(sources_of(args, may_resume), args.strict)
    settle_mode(options, args)
    return options


def run(args: argparse.Namespace) -> int:
    options = options_from(args)
    from trainers.cli.progress import console_writer
    from trainers.run import train

    logger.info("PlayCoach %s, run %s.", __version__, options.checkpoint_settings.run_id)
    with StopRequest() as stop, page_writers(args, options) as page, contextlib.closing(console_writer()) as writer:
        train(options, [writer, *page], stop.is_set)
    return stop.exit_code
