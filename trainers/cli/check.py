"""Report every mistake in a settings file, and train nothing.

With --env or --editor, also start the game, describe its behaviors, and name what does not match the file.
Takes the flags of training."""

from __future__ import annotations

import argparse
import contextlib
import json
import logging

from trainers.cli.console import one_line, output_to_stderr
from trainers.cli.options import add_run_arguments, settle_mode, sources_of
from trainers.settings import RunOptions
from trainers.settings.loading import read_sources
from trainers.settings.problems import Report
from trainers.settings.sweep import read_sweep

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn check config.yaml [--json] [--strict] [--env PATH | --editor] [flags]"
    parser.add_argument("--json", action="store_true", help="Print only the resolved settings; the rest goes to stderr")
    parser.add_argument("--editor", action="store_true", help="Compare with the scene that plays in the Unity Editor")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    has_build = hasattr(args, "env_settings.env_path")
    if has_build and args.editor:
        args.usage_error("give --env or --editor, not both")
    if not (args.config or has_build or args.editor or hasattr(args, "checkpoint_settings.resume")):
        args.usage_error("give a settings file, or --env")
    with output_to_stderr() if args.json else contextlib.nullcontext():
        options = _check(args, has_build or args.editor)
    if args.json:
        print(json.dumps(options.to_data(), indent=2))
    return 0


def _check(args: argparse.Namespace, with_game: bool) -> RunOptions:
    from trainers.checking.files import check_named_things

    report = Report(args.strict)
    sources = sources_of(args, may_resume=True)
    options, everything = read_sources(sources, report)
    written = everything.data
    sweep = read_sweep(everything, options, report)
    settle_mode(options, args)
    if args.editor:
        options.env_settings.env_path = None
    check_named_things(options, written, report, with_game)
    warnings = len(report.warnings)
    report.finish()
    if with_game:
        from envs.description import describe_behavior
        from trainers.checking.game import compare_with_game, meet_behaviors

        behaviors = meet_behaviors(options, written)
        for name, behavior in behaviors.items():
            print("\n".join(map(one_line, describe_behavior(name, behavior))), flush=True)
        compare_with_game(options, written, behaviors, report)
        warnings += len(report.warnings)
        report.finish()
    listed = ", ".join(f"{name!r} ({each.trainer_type})" for name, each in options.behaviors.items())
    logger.info(
        "%s: no errors, %s. %s",
        sources.path or "The default settings",
        {0: "no warnings", 1: "1 warning"}.get(warnings, f"{warnings} warnings"),
        f"Behaviors: {listed}." if listed else "No behavior is named, so each one of the game gets the defaults.",
    )
    for dimension in sweep.dimensions:
        logger.info("A sweep varies %s.", dimension)
    return options
