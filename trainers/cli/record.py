"""Record a model's play as a .demo file."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path

from trainers.cli.playing import MODEL_HELP, add_playing_flags, models_and_game, positive_int, typed_parameters
from trainers.cli.signals import StopRequest
from trainers.errors import PlayCoachError
from trainers.system.files import require_unused


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help=MODEL_HELP)
    add("-o", "--output", metavar="FILE.demo", type=Path, required=True)
    add("--episodes", metavar="N", type=positive_int, default=20, help="Episodes to record (20)")
    add("--max-steps", metavar="N", type=positive_int, default=100_000, help="Stop sooner, after N decisions (100000)")
    add("--deterministic", action="store_true", help="Take the most likely action")
    add("--force", action="store_true", help="Replace the file if it exists")
    add_playing_flags(parser, without=["--num-envs"])


def run(args: argparse.Namespace) -> int:
    require_unused(args.output, args.force)
    models, options = models_and_game(args, [args.model], typed_parameters(args), args.deterministic)
    from trainers.evaluation.casting import Choice, cast, scene_finder
    from trainers.evaluation.recording import Recorder, record
    from trainers.evaluation.worker import make_eval_worker

    if len(names := models[0].names) > 1 and args.behavior not in names:
        raise PlayCoachError(f"The model has the behaviors {names}.\nFix: choose one of them with --behavior.")
    find_scene = scene_finder(models, args.behavior, repeatable=options.env_settings.seed != -1)
    options.env_settings.draw_seed_if_unset()
    recorder = Recorder(args.episodes)
    with contextlib.closing(make_eval_worker(options, None, False, 0)) as worker, StopRequest() as stop:
        (players,) = cast(models, find_scene(worker.game), Choice(args.behavior, args.ignore_sensor_names)).values()
        for player in players.values():
            player.begin(options.env_settings.seed)

        def should_stop() -> bool:
            return stop.is_set() or recorder.records >= args.max_steps

        actors = {name: player.act for name, player in players.items()}
        record(worker.game, actors, args.behavior or next(iter(players)), recorder, args.output, should_stop)
    return stop.exit_code
