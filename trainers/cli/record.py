"""Record a model's play as a .demo file."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from trainers.cli.flags import add_game_flags, add_import_flag, import_named_modules, overrides_of
from trainers.cli.signals import StopRequest
from trainers.settings import load_options
from trainers.system.files import require_unused


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="A run folder, a checkpoint or an .onnx file")
    parser.add_argument("-o", "--output", metavar="FILE.demo", type=Path, required=True)
    parser.add_argument("--episodes", metavar="N", type=int, default=20, help="Episodes to record (20)")
    parser.add_argument(
        "--max-steps", metavar="N", type=int, default=100_000, help="Stop sooner, after N decisions (100000)"
    )
    parser.add_argument("--behavior", metavar="NAME", help="The behavior to record, if there are several")
    parser.add_argument("--deterministic", action="store_true", help="Take the most likely action")
    parser.add_argument("--force", action="store_true", help="Replace the file if it exists")
    add_import_flag(parser)
    add_game_flags(parser, without=["--num-envs"])


def run(args: argparse.Namespace) -> int:
    if min(args.episodes, args.max_steps) < 1:
        args.usage_error("--episodes and --max-steps must be at least 1")
    require_unused(args.output, args.force)
    from trainers.evaluation.recording import Recorder, load_actors, record
    from trainers.workers.launch import check_game, open_game

    options = load_options(None, overrides_of(args))
    options.env_settings.draw_seed_if_unset()
    check_game(options)
    import_named_modules(args)
    actors = load_actors(args.model, args.deterministic, options.env_settings.seed)
    recorder = Recorder(args.episodes)
    with contextlib.closing(open_game(options, 0, None)) as game, StopRequest() as stop:

        def should_stop() -> bool:
            return stop.is_set() or recorder.records >= args.max_steps

        record(game, actors, args.behavior, recorder, args.output, should_stop)
    return stop.exit_code
