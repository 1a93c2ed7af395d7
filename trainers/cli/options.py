"""The arguments that training and `learn check` share, and the settings that they give."""

from __future__ import annotations

import argparse
import logging
import re
from typing import Any

from trainers.cli.console import start_logging
from trainers.cli.flags import add_import_flag, add_setting_flags, overrides_of
from trainers.errors import SettingsError
from trainers.settings import RunOptions
from trainers.settings.loading import Sources, mode_of, preset_path
from trainers.settings.resuming import earlier_run
from trainers.settings.stored import CONFIGURATION

logger = logging.getLogger(__name__)

_RETIRED_SWITCHES = {
    "--train": "training is the default",
    "--load": "use --resume to continue a run",
    "--torch": "PyTorch is always used",
    "--tensorflow": "PyTorch is always used",
    "--multi-gpu": "a run uses one device, which --torch-device chooses",
}
_RETIRED_VALUES = {
    "--lesson": "--resume goes on in the same lesson; to start in a later one, remove those before it",
    "--docker-target-name": "give paths as they are inside the container",
    "--num-runs": "start learn once for each run, with its own --run-id",
}


def add_old_file_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("flags of ML-Agents 0.16 and earlier")
    group.add_argument("--curriculum", metavar="PATH", help="A curriculum file, or a folder of one for each behavior")
    group.add_argument("--sampler", metavar="FILE", help="A sampler file")
    group.add_argument("--keep-checkpoints", metavar="N", type=int, help="keep_checkpoints of every behavior")
    group.add_argument("--save-freq", metavar="N", type=int, help="checkpoint_interval of every behavior")


def _ramp(text: str) -> tuple[str, dict[str, Any]]:
    if not (match := re.fullmatch(r"([^=]+)=([^=:]+):([^=:]+)", text)):
        raise argparse.ArgumentTypeError(f"write {text[:80]!r} as NAME=EASY:HARD, such as gap_width=0.5:4")
    name, easy, hard = map(str.strip, match.groups())
    return name, {"ramp": {"easy": easy, "hard": hard}}


def _one_ramp_each(typed: list[tuple[str, dict[str, Any]]]) -> dict[str, Any]:
    ramps: dict[str, Any] = {}
    for name, ramp in typed:
        if ramps.setdefault(name, ramp) != ramp:
            raise SettingsError(f"--ramp gives {name!r} two ramps.\nFix: keep one.")
    return ramps


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", nargs="?", metavar="config.yaml", help="Settings; a built-in game has its own")
    parser.add_argument("--auto", action="store_true", help="Choose the trainer and its settings for every behavior")
    parser.add_argument("--deterministic", action="store_true", help="Take the most likely action, even in training")
    parser.add_argument("--strict", action="store_true", help="Make warnings about the file errors")
    parser.add_argument("--max-steps", metavar="N", help="max_steps of every behavior")
    ramp = "Move an environment parameter from EASY to HARD, as fast as the agent keeps up; may be repeated"
    parser.add_argument("--ramp", metavar="NAME=EASY:HARD", type=_ramp, action="append", help=ramp)
    add_import_flag(parser)
    add_setting_flags(parser)
    add_old_file_flags(parser)
    for flag in (*_RETIRED_SWITCHES, "--cpu", "--slow"):
        parser.add_argument(flag, action="store_const", const=True, help=argparse.SUPPRESS)
    for flag in _RETIRED_VALUES:
        parser.add_argument(flag, help=argparse.SUPPRESS)


def old_behavior_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that old flags give to every behavior."""
    if args.save_freq is not None:
        logger.warning("--save-freq is read as checkpoint_interval, which counts the steps of agents, not of the game.")
    typed = {"keep_checkpoints": args.keep_checkpoints, "checkpoint_interval": args.save_freq}
    return {key: value for key, value in typed.items() if value is not None}


def sources_of(args: argparse.Namespace, may_resume: bool = False) -> Sources:
    from envs.games import BUILTIN_PREFIX, GAMES

    overrides, each_behavior = overrides_of(args), old_behavior_flags(args)
    if args.cpu:
        overrides.setdefault("torch_settings", {}).setdefault("device", "cpu")
    if args.slow:  # In old releases, this made the game slow and large enough to watch.
        watching = {"width": 1280, "height": 720, "time_scale": 1, "target_frame_rate": 60}
        overrides["engine_settings"] = watching | overrides.get("engine_settings", {})
    if args.ramp:
        overrides["environment_parameters"] = _one_ramp_each(args.ramp)
    if args.max_steps is not None:
        each_behavior["max_steps"] = args.max_steps
    if args.auto:
        each_behavior["trainer_type"] = "auto"
    if args.deterministic:
        each_behavior["network_settings"] = {"deterministic": True}
    presets = {BUILTIN_PREFIX + game: preset_path(game) for game in GAMES}
    if may_resume and (run := earlier_run(mode_of(overrides, overrides))) and (run / CONFIGURATION).is_file():
        presets = {}
    path = args.config or presets.get(overrides.get("env_settings", {}).get("env_path"))
    return Sources(path, overrides, args.curriculum, args.sampler, each_behavior, args.modules, may_resume)


def settle_mode(options: RunOptions, args: argparse.Namespace) -> None:
    """Decide between flags and keys that contradict each other, explain those that do nothing, and obey `debug`."""
    mode = options.checkpoint_settings
    in_file = {"--train": mode.train_model, "--load": mode.load_model}
    for flag, advice in (_RETIRED_SWITCHES | _RETIRED_VALUES).items():
        if getattr(args, flag[2:].replace("-", "_")) is not None or in_file.get(flag):
            logger.warning("%s has no effect: %s.", flag, advice)
    if mode.resume and mode.initialize_from:
        mode.resume = mode_of({"checkpoint_settings": dict(mode)}, overrides_of(args)).resume
        logger.warning(
            "Both resume and initialize_from are set; %s counts.", "resume" if mode.resume else "initialize_from"
        )
    if options.debug:
        start_logging(logging.DEBUG)
        logger.debug("Resolved settings:\n%s", options.to_yaml())
