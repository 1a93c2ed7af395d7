"""`learn sweep config.yaml --env PATH --trials N`"""

from __future__ import annotations

import argparse
import importlib.util
import logging
from collections.abc import Sequence
from functools import partial

from trainers import __version__
from trainers.cli.console import start_logging
from trainers.cli.options import add_run_arguments, settle_mode, sources_of
from trainers.cli.signals import StopRequest
from trainers.errors import PlayCoachError, SettingsError

logger = logging.getLogger(__name__)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "learn sweep",
        usage="learn sweep config.yaml --env PATH [--trials N] [--parallel N] [flags]",
        description="Train many times, with settings from the ranges and choices under the file's 'sweep:' key, and "
        "write the best to best.yaml. Takes the flags of training; the run id is 'sweep' unless one is given.",
    )
    add = partial(parser.add_argument_group("sweep").add_argument, default=argparse.SUPPRESS)
    add("--trials", dest="sweep.trials", metavar="N", help="trials in all, with those before a --resume (20)")
    add("--parallel", dest="sweep.parallel", metavar="N", help="trials to run side by side (2)")
    add("--metric", dest="sweep.metric", metavar="TAG", help="score by this TensorBoard tag instead of the return")
    add("--minimize", dest="sweep.minimize", action="store_true", help="the lowest score is the best")
    add("--no-prune", dest="sweep.prune", action="store_false", help="train every trial to its end")
    add_run_arguments(parser)
    return parser


def sweep_command(arguments: Sequence[str]) -> int:
    args = _parser().parse_args(arguments)
    if not importlib.util.find_spec("optuna"):
        raise PlayCoachError(
            "learn sweep needs Optuna, which is not installed.\n"
            'Fix: run pip install ".[sweep]" in your clone of PlayCoach.'
        )
    from trainers.settings.loading import read_sources
    from trainers.settings.problems import Report
    from trainers.settings.sweep import EXAMPLE, read_sweep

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
        options.checkpoint_settings.run_id = "sweep"
    if options.debug:
        start_logging(logging.DEBUG)
    from trainers.sweep.run import run_sweep

    logger.info("PlayCoach %s, sweep %s.", __version__, options.checkpoint_settings.run_id)
    for dimension in sweep.dimensions:
        logger.info("It varies %s.", dimension)
    with StopRequest() as stop:
        run_sweep(sweep, options, stop.is_set)
    return stop.exit_code
