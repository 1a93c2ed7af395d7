"""The builds, demonstrations, runs and connectors that settings name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from envs.adapters import is_adapter_path
from envs.unity.launcher import game_command
from trainers.errors import USER_ERRORS
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.behavior import BASELINE_NAMES
from trainers.settings.key_paths import KeyPath
from trainers.settings.problems import Report
from trainers.settings.yaml.blocks import Block, Line, line_of
from trainers.system.files import behavior_folder_in, user_path


def check_named_things(options: RunOptions, written: Block, report: Report, starts_game: bool) -> None:
    """What is missing is never an error: a file is often checked on another machine than it trains on."""
    if not starts_game:
        _check_build(options, written, report)
    _check_device(options.torch_settings.device, line_of(written, "torch_settings", "device"), report)
    mode = options.checkpoint_settings
    results = user_path(mode.results_dir)
    source = results / user_path(mode.initialize_from) if mode.initialize_from and not mode.resume else None
    if source and not os.path.isdir(source):
        line = line_of(written, "checkpoint_settings", "initialize_from")
        report.note(line, f"there is no run '{source}' to initialize from.")
    if mode.resume and not os.path.isdir(run := results / mode.run_id):
        report.note(line_of(written, "checkpoint_settings", "resume"), f"there is no run '{run}' to resume.")
    for demo in () if starts_game else options.demos:
        if not os.path.exists(user_path(demo)):
            report.note(line_of(written, "demos"), f"there is no demonstration at '{demo}'.")
    everyone: dict[KeyPath, TrainerSettings] = {("behaviors", name): each for name, each in options.behaviors.items()}
    if options.default_settings:
        everyone["default_settings",] = options.default_settings
    cloned = [name for name, each in options.behaviors.items() if each.trainer_type == "bc"]
    if 0 < len(cloned) < len(options.behaviors):
        report.error(
            line_in(written, ("behaviors", cloned[0]), "trainer_type"),
            "trainer_type bc learns with no game, so it cannot share a file with trainers that need one.",
        )
    for key_path, settings in everyone.items():
        for keys, demo_path in demonstrations_of(settings):
            if not os.path.exists(user_path(demo_path)):
                report.note(line_in(written, key_path, *keys), f"there is no demonstration at '{demo_path}'.")
        for rival in settings.self_play.rivals if settings.self_play else ():
            if rival not in BASELINE_NAMES and not os.path.exists(user_path(rival)):
                report.note(line_in(written, key_path, "self_play", "rivals"), f"there is no model at '{rival}'.")
        if settings.init_path:
            path = user_path(settings.init_path)
            in_source = bool(source and len(path.parts) == 1)
            if source and in_source and key_path[0] == "behaviors":
                path, in_source = behavior_folder_in(source, str(key_path[1])) / path, False
            if not in_source and not os.path.isfile(path):
                report.note(line_in(written, key_path, "init_path"), f"there is no checkpoint at '{path}'.")
        if settings.connectors:
            _check_connectors(settings, line_in(written, key_path, "connectors"), report)


def demonstrations_of(settings: TrainerSettings) -> Iterator[tuple[KeyPath, str]]:
    """(keys below the behavior, demo_path)"""
    if settings.behavioral_cloning:
        yield ("behavioral_cloning", "demo_path"), settings.behavioral_cloning.demo_path
    for name, signal in settings.reward_signals.items():
        if isinstance(path := getattr(signal, "demo_path", None), str):
            yield ("reward_signals", name, "demo_path"), path


def line_in(written: Block, key_path: KeyPath, *keys: str) -> Line | None:
    """The line of a behavior's key, which may be inherited; or failing that, of a block around it."""
    for start in (key_path, ("default_settings",)):
        if (line := line_of(written, *start, *keys)) != line_of(written, *start, *keys[:-1]):
            return line
    return line_of(written, *key_path, *keys)


def _check_build(options: RunOptions, written: Block, report: Report) -> None:
    if (path := options.env_settings.env_path) and not is_adapter_path(path):
        line = line_of(written, "env_settings", "env_path")
        try:
            game_command(path)
        except USER_ERRORS as error:
            report.note(line, str(error).partition("\n")[0])
        except (OSError, ValueError) as error:
            report.note(line, f"No game was found at {path[:200]!r} ({type(error).__name__}).")


def _check_device(name: str | None, line: Line | None, report: Report) -> None:
    if name in (None, "cpu"):  # Torch is too slow to load for every file.
        return
    from trainers.system.devices import choose_device

    try:
        choose_device(name)
    except USER_ERRORS as error:
        may_exist_elsewhere = re.fullmatch(r"cuda(:\d+)?|mps", str(name))
        (report.note if may_exist_elsewhere else report.error)(line, str(error))


def _check_connectors(settings: TrainerSettings, line: Line | None, report: Report) -> None:
    from trainers.connectors.from_settings import check_connectors  # NumPy is too slow to load for every file.

    for entry in settings.connectors:
        try:
            check_connectors(settings.model_copy(update={"connectors": [entry]}))
        except USER_ERRORS as error:
            report.error(line, str(error))
