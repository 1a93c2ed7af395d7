"""The argument parser of `learn`."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Sequence

# Each is a module of this package, with `add_arguments(parser)` and `run(args)`. Its docstring is its help.
# All are imported at every start, so they import what is heavy inside `run`.
COMMANDS = (
    "train",
    "live",
    "init",
    "check",
    "eval",
    "playtest",
    "report",
    "export",
    "inspect",
    "sweep",
    "upgrade",
    "schema",
    "record",
    "push",
    "pull",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "learn",
        usage="learn [COMMAND] [arguments]",
        description="Train the agents of a Unity ML-Agents game. To try it out: learn --env=builtin:ball",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(title="commands, each with its own --help", metavar="COMMAND", prog="learn")
    for name in COMMANDS:
        module = importlib.import_module(f"trainers.cli.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(name, help=text.partition("\n")[0], description=text)
        command.set_defaults(run=module.run, usage_error=command.error)
        module.add_arguments(command)
    parser.epilog = commands.choices["train"].format_help()
    return parser


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    if not arguments or arguments[0] not in (*COMMANDS, "-h", "--help"):
        arguments = ["train", *arguments]
    # argparse would look for our own flags among the game's arguments, so it does not get to see them.
    for end, argument in enumerate(arguments, 1):
        if argument.startswith("--env-") and "--env-args".startswith(argument):
            args = build_parser().parse_args(arguments[:end])
            setattr(args, "env_settings.env_args", list(arguments[end:]))
            return args
    return build_parser().parse_args(arguments)
