"""A game's behaviors, and where they do not match the settings."""

from __future__ import annotations

import contextlib
import logging
import os
import tempfile
from pathlib import Path

from envs.game import Behavior, survey
from envs.mapping.demos import DemoTarget
from envs.unity.channels import EnvironmentParametersChannel, StatsSideChannel
from trainers.auto.choice import AUTO, choose
from trainers.checking.files import demonstrations_of, line_in
from trainers.checking.names import check_names
from trainers.demos.assignment import DemoAssigner
from trainers.errors import USER_ERRORS
from trainers.policy import Policy
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.key_paths import KeyPath
from trainers.settings.loading import lesson_behaviors
from trainers.settings.problems import Report
from trainers.settings.yaml.blocks import Block, line_of
from trainers.system.files import user_path
from trainers.workers.launch import check_game, open_game
from trainers.workers.rollout_worker import send_parameters


def meet_behaviors(options: RunOptions, written: Block) -> dict[str, Behavior]:
    """Play the game briefly, in the first lessons of its curricula, to see which behaviors it has."""
    from trainers.training.curriculum import Curriculum

    options = options.model_copy(deep=True)
    options.env_settings.draw_seed_if_unset()
    check_game(options)
    lessons = Curriculum(options.environment_parameters, options.env_settings.seed, {})
    parameters = EnvironmentParametersChannel()
    send_parameters(parameters, lessons.values)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs,
        contextlib.closing(open_game(options, 0, Path(logs), [StatsSideChannel(), parameters])) as game,
    ):
        return survey(game, {*options.behaviors, *lesson_behaviors(options, written)}.issubset)


def compare_with_game(options: RunOptions, written: Block, behaviors: dict[str, Behavior], report: Report) -> None:
    """What would stop training is an error, and the rest a warning."""
    present = ", ".join(map(repr, behaviors)) or "none"
    for name in options.behaviors.keys() - behaviors.keys():
        report.warn(
            line_of(written, "behaviors", name),
            f"the behavior {name!r} did not appear in the game's first steps; these did: {present}.",
        )
    for name, line in lesson_behaviors(options, written).items():
        if name not in behaviors:
            report.warn(line, f"a lesson waits on {name!r}, which did not appear in the game; these did: {present}.")
    try:
        check_names(options, behaviors, behaviors)
    except USER_ERRORS as error:
        report.error(None, str(error))
    settings = {}
    for name in behaviors:
        try:
            settings[name] = options.settings_for(name)
        except USER_ERRORS as error:
            report.error(None, str(error))
    try:
        DemoAssigner(options).assign(behaviors)
    except USER_ERRORS as error:
        report.error(line_of(written, "demos"), str(error))
    rivals = [key for name, each in settings.items() if each.self_play for key in behaviors[name].keys]
    for name, own in settings.items():
        key_path = ("behaviors", name) if name in options.behaviors else ("default_settings",)
        _check_fit(name, behaviors[name], own, options, written, key_path, report)
        if own.self_play and len({key.partition("?team=")[2] for key in rivals}) < 2:
            report.warn(
                line_in(written, key_path, "self_play"),
                f"{name!r} has self_play, but only one team with self_play appeared in the game. "
                "Give the opponents another Team Id in their Behavior Parameters.",
            )


def _check_fit(
    name: str,
    behavior: Behavior,
    settings: TrainerSettings,
    options: RunOptions,
    written: Block,
    key_path: KeyPath,
    report: Report,
) -> None:
    from trainers.algorithms import trainer_class
    from trainers.algorithms.bc import ExperienceDataset

    logging.disable(logging.INFO)  # A new policy lists its connectors.
    try:
        chosen = choose(behavior, settings).settings if settings.trainer_type == AUTO else settings
        make_actor = None if chosen.trainer_type == "bc" else trainer_class(chosen.trainer_type).make_actor
        Policy(behavior.spaces, chosen, make_actor=make_actor)
    except USER_ERRORS as error:
        report.error(line_in(written, key_path, "network_settings", "vis_encode_type"), f"Behavior {name!r}: {error}")
    finally:
        logging.disable(logging.NOTSET)
    for keys, path in demonstrations_of(settings):
        if os.path.exists(user_path(path)):
            try:
                order = options.env_settings.image_order
                dataset = ExperienceDataset(path, image_order=order, target=DemoTarget.of([name], behavior))
                dataset.steps_for(behavior.spaces, f"the behavior {name!r}")
            except USER_ERRORS as error:
                report.error(line_in(written, key_path, *keys), str(error))
