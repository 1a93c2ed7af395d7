"""A whole sweep, from its settings: what `learn sweep` does."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

from trainers.errors import PlayCoachError, SettingsError
from trainers.results.best_model.shipping import ModelCopy, make_copy_folder
from trainers.results.best_model.stored import best_models
from trainers.settings import RunOptions
from trainers.settings.run import CheckpointSettings
from trainers.settings.sweep import Sweep
from trainers.sweep.folder import BEST, STATE, TABLE, claimed, clear, trial_name
from trainers.sweep.loop import SweepLoop, describe
from trainers.sweep.state import SweepState, read_state
from trainers.sweep.stored_settings import store_settings
from trainers.system.files import behavior_folder_in, user_path
from trainers.workers.backends.cluster import connected
from trainers.workers.launch import check_game

logger = logging.getLogger(__name__)


def run_sweep(sweep: Sweep, options: RunOptions, should_stop: Callable[[], bool]) -> None:
    """`options` is the file's own settings, and its run id names the sweep's folder."""
    _check(sweep, options)
    mode = options.checkpoint_settings
    folder = user_path(mode.results_dir) / mode.run_id
    if mode.resume:
        read_state(folder / STATE)  # Before a folder is made for it.
    make_copy_folder(mode.copy_model_to)
    address = options.env_settings.ray_address
    with claimed(mode), connected(address) if address else contextlib.nullcontext() as cluster:
        state = _resumed_state(sweep, options, folder) if mode.resume else _fresh_state(sweep, options)
        if not mode.resume:
            clear(folder)
        store_settings(folder, sweep.written, options)

        def prepare(trial: RunOptions) -> None:
            """Hands a trial what the whole sweep shares. None of it reaches best.yaml."""
            trial.env_settings.ray_address = cluster
            trial.checkpoint_settings.copy_model_to = None  # Only the best trial's model goes there.

        SweepLoop(sweep, options, state, folder, prepare).run(should_stop)
    _conclude(state, folder, should_stop())
    if best := state.best:
        _ship(folder / trial_name(best.number), mode)


def _check(sweep: Sweep, options: RunOptions) -> None:
    if options.checkpoint_settings.inference:
        raise SettingsError("A sweep compares what runs learn, so it cannot use inference.\nFix: leave that out.")
    needs_game = not options.behaviors or any(each.trainer_type != "bc" for each in options.behaviors.values())
    if needs_game and all(dimension.name != "env_settings.env_path" for dimension in sweep.dimensions):
        if not options.env_settings.env_path:
            raise SettingsError(
                "A sweep starts a game for each trial, so it cannot use the Editor.\nFix: give a build with --env."
            )
        check_game(options)


def _fresh_state(sweep: Sweep, options: RunOptions) -> SweepState:
    env, settings = options.env_settings.model_copy(), sweep.settings
    env.draw_seed_if_unset()
    return SweepState(
        seed=env.seed,
        repeatable=options.env_settings.seed != -1,
        wanted=settings.trials,
        metric=settings.metric,
        minimize=settings.minimize,
    )


def _resumed_state(sweep: Sweep, options: RunOptions, folder: Path) -> SweepState:
    """What this command leaves unsaid stays as it was."""
    state, said = read_state(folder / STATE), sweep.settings.model_dump(exclude_unset=True)
    scoring = state.model_dump(include={"metric", "minimize"})
    changed = {key: said[key] for key in scoring if said.get(key, scoring[key]) != scoring[key]}
    if changed and any(trial.curve for trial in state.trials):
        raise SettingsError(
            f"The trials in '{folder}' were scored with {describe(scoring)}, and cannot be compared with others.\n"
            "Fix: keep those two settings, or start a sweep under another --run-id."
        )
    if options.env_settings.seed != -1:
        changed |= {"seed": options.env_settings.seed, "repeatable": True}
    return state.model_copy(update=changed | {"wanted": said.get("trials", state.wanted)})


def _ship(trial: Path, mode: CheckpointSettings) -> None:
    for name, best in best_models(trial).items():
        ModelCopy(name, behavior_folder_in(trial, name).name, mode).ship(best)


def _conclude(state: SweepState, folder: Path, was_stopped: bool) -> None:
    if best := state.best:
        logger.info("The best is trial %d, with a score of %.5g: %s.", best.number, best.score, describe(best.values))
        logger.info("Its settings are in %s, and every trial is in %s.", folder / BEST, folder / TABLE)
    if was_stopped:
        logger.info("The sweep is saved. Go on with --resume.")
    elif not best:
        raise PlayCoachError(
            f"Every trial failed, so there is no {BEST}.\nFix: see the errors in {folder / TABLE}, then use --resume."
        )
