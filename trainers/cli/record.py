"""`learn record MODEL --env=PATH -o FILE.demo`"""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path

from trainers.cli.flags import add_game_flags, add_import_flag, import_named_modules, overrides_of
from trainers.cli.signals import StopRequest
from trainers.files import require_unused


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("learn record", description="Record a model's play as a .demo file.")
    parser.add_argument("model", metavar="MODEL", type=Path, help="a run folder, a checkpoint or an .onnx file")
    parser.add_argument("-o", "--output", metavar="FILE.demo", type=Path, required=True)
    parser.add_argument("--episodes", metavar="N", type=int, default=20, help="episodes to record (20)")
    parser.add_argument(
        "--max-steps", metavar="N", type=int, default=100_000, help="stop sooner, after N decisions (100000)"
    )
    parser.add_argument("--behavior", metavar="NAME", help="the behavior to record, if there are several")
    parser.add_argument("--deterministic", action="store_true", help="take the most likely action")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    add_import_flag(parser)
    add_game_flags(parser, without=["--num-envs"])
    return parser


def record_command(arguments: Sequence[str]) -> int:
    parser = _parser()
    args = parser.parse_args(arguments)
    if min(args.episodes, args.max_steps) < 1:
        parser.error("--episodes and --max-steps must be at least 1")
    require_unused(args.output, args.force)
    from trainers.recording import Recorder, load_actors, record
    from trainers.settings import load_options
    from trainers.workers.launch import check_game, open_game

    options = load_options(None, overrides_of(args))
    options.env_settings.draw_seed_if_unset()
    check_game(options)
    import_named_modules(args)
    actors, recorder = (load_actors(args.model, args.deterministic, options.env_settings.seed), Recorder(args.episodes))
    with contextlib.closing(open_game(options, 0, None)) as game, StopRequest() as stop:
        record(
            game,
            actors,
            args.behavior,
            recorder,
            args.output,
            lambda: stop.is_set() or recorder.records >= args.max_steps,
        )
    return stop.exit_code
