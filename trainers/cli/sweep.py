"""Search for the best settings.

Trains many times, with settings from the ranges and choices under the file's 'sweep:' key, and writes the best to
best.yaml. Takes the flags of training; the run id is 'sweep' unless one is given."""

from __future__ import annotations

import argparse
import importlib.util
import logging

from trainers import __version__
from trainers.cli.flags import add_setting_flags, overrides_of
from trainers.cli.options import add_run_arguments, settle_mode, sources_of
from trainers.cli.signals import StopRequest
from trainers.errors import PlayCoachError, SettingsError
from trainers.settings.loading import mode_of, read_sources
from trainers.settings.problems import Report
from trainers.settings.resuming import earlier_run
from trainers.settings.sweep import EXAMPLE, SweepSettings, read_sweep
from trainers.settings.yaml.blocks import overlay
from trainers.sweep.stored_settings import SETTINGS

logger = logging.getLogger(__name__)

_RUN_ID = "sweep"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn sweep config.yaml --env PATH [--trials N] [--parallel N] [flags]"
    add_setting_flags(parser, SweepSettings, "sweep")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not importlib.util.find_spec("optuna"):
        raise PlayCoachError(
            "learn sweep needs Optuna, which is not installed.\n"
            'Fix: run pip install ".[sweep]" in your clone of PlayCoach.'
        )

    args.config = args.config or _stored_file(args)
    report = Report(args.strict)
    options, written = read_sources(sources_of(args), report)
    sweep = read_sweep(written, options, report)
    report.finish()
    if not sweep.dimensions:
        raise SettingsError(
            f"There is nothing to vary in {args.config or 'the default settings'}.\n"
            f"Fix: give a file with ranges or choices, such as\nsweep:\n  {EXAMPLE}"
        )
    settle_mode(options, args)
    if "run_id" not in options.checkpoint_settings.model_fields_set:
        options.checkpoint_settings.run_id = _RUN_ID
    from trainers.auto.sweeps import refuse_ignored_dimensions
    from trainers.sweep.run import run_sweep

    refuse_ignored_dimensions(sweep, options)
    logger.info("PlayCoach %s, sweep %s.", __version__, options.checkpoint_settings.run_id)
    for dimension in sweep.dimensions:
        logger.info("It varies %s.", dimension)
    with StopRequest() as stop:
        run_sweep(sweep, options, stop.is_set)
    return stop.exit_code


def _stored_file(args: argparse.Namespace) -> str | None:
    """The settings of the sweep that --resume names."""
    typed = overlay({"checkpoint_settings": {"run_id": _RUN_ID}}, overrides_of(args))
    folder = earlier_run(mode_of(typed, typed))
    return str(folder / SETTINGS) if folder and (folder / SETTINGS).is_file() else None
