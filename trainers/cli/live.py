"""Train in the Unity Editor, with a new run for each Play and a page that compares them.

It stays up until Ctrl+C, and reads the settings afresh at each Play. With no file, it chooses them itself.
Takes the flags of training."""

from __future__ import annotations

import argparse
import contextlib
import logging

from trainers import __version__
from trainers.cli.options import add_run_arguments
from trainers.cli.page import add_page_flags
from trainers.cli.signals import StopRequest
from trainers.cli.train import options_from
from trainers.errors import SettingsError
from trainers.settings import RunOptions

logger = logging.getLogger(__name__)

_NOT_FOR_PLAYS = {
    "env_settings.env_path": "--env: it trains in the Editor. For a build, use learn --env PATH --page",
    "env_settings.num_envs": "--num-envs: the Editor is one game",
    "env_settings.ray_address": "--ray-address: the Editor cannot run on a cluster",
    "checkpoint_settings.resume": "--resume: each Play is a new run. --carry-on starts it from the last one's weights",
    "checkpoint_settings.force": "--force: each Play is a new run, and none is overwritten",
    "checkpoint_settings.inference": "--inference: to watch a run, use learn --run-id ID --resume --inference",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn live [config.yaml] [--run-id ID] [--carry-on] [flags]"
    parser.add_argument(
        "--carry-on",
        dest="checkpoint_settings.carry_on",
        action="store_true",
        default=argparse.SUPPRESS,
        help="Start each Play from the last one, also in a changed game",
    )
    add_page_flags(parser, optional=False)
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    for name, reason in _NOT_FOR_PLAYS.items():
        if hasattr(args, name):
            args.usage_error(f"learn live does not take {reason}")
    args.auto = args.auto or not args.config
    options = _read_options(args)
    from trainers.cli.progress import console_writer
    from trainers.live.editor import Editor
    from trainers.run import let_idle_threads_sleep

    logger.info("PlayCoach %s.", __version__)
    with StopRequest() as stop, contextlib.closing(Editor(options.env_settings)) as editor:
        let_idle_threads_sleep()
        from trainers.live.plays import Plays, preload
        from trainers.report.server import serving

        preload()
        editor.port()  # A port that is taken is reported before a browser opens.
        plays = Plays(options, lambda: _read_options(args), console_writer)
        with contextlib.closing(plays), serving(plays.view, args.page_port, not args.no_browser):
            plays.run(editor, stop.is_set)
    return stop.exit_code


def _read_options(args: argparse.Namespace) -> RunOptions:
    """A file that is also used for builds may name one, and a mode. Neither applies to a Play."""
    options = options_from(args, may_resume=False)
    if any(each.trainer_type == "bc" for each in options.all_settings()):
        raise SettingsError("trainer_type bc learns with no game.\nFix: give this file to learn, without 'live'.")
    env, mode = options.env_settings, options.checkpoint_settings
    env.env_path, env.num_envs, env.ray_address = None, 1, None
    mode.resume = mode.force = mode.inference = False
    return options
