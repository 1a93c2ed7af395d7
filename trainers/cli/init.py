"""Write a starter file for a game, with the settings that auto chooses and the reason for each.

Without --env, it waits for Play in the Unity Editor. Given a file, it keeps what that says of the task."""

from __future__ import annotations

import argparse
import logging

from trainers.cli.flags import add_game_flags, overrides_of
from trainers.errors import PlayCoachError
from trainers.settings.loading import Sources, read_sources
from trainers.settings.problems import Report
from trainers.system.files import user_path, write_atomically

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn init [old.yaml] [--env PATH] [-o config.yaml]"
    parser.add_argument("config", nargs="?", metavar="old.yaml", help="A file that describes the task")
    parser.add_argument("-o", "--output", metavar="FILE", default="config.yaml", help="Where to write (config.yaml)")
    parser.add_argument("--force", action="store_true", help="Overwrite that file if it exists")
    add_game_flags(parser, without=["--num-envs"])


def run(args: argparse.Namespace) -> int:
    from trainers.auto.choice import AUTO, choose, explain
    from trainers.auto.starter_file import starter_file
    from trainers.checking.game import meet_behaviors

    path = user_path(args.output)
    if path.exists() and not args.force:
        raise PlayCoachError(f"'{path}' already exists.\nFix: name another file with -o, or overwrite it with --force.")
    report = Report()
    options, written = read_sources(
        Sources(args.config, overrides_of(args), each_behavior={"trainer_type": AUTO}), report
    )
    report.finish()
    behaviors = meet_behaviors(options, written.data)
    if not behaviors:
        raise PlayCoachError(
            "No agent asked for a decision in the game's first steps.\n"
            "Fix: give the agent a Decision Requester, and set its Behavior Type to Default."
        )
    choices = {name: choose(behavior, options.settings_for(name)) for name, behavior in behaviors.items()}
    for name, choice in choices.items():
        logger.info("%s", explain(name, behaviors[name], choice))
    write_atomically(path, starter_file(options, behaviors, choices))
    logger.info("Wrote '%s'. Give that file to learn to train with it.", path)
    return 0
