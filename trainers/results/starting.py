"""Where a behavior's weights come from: --resume, init_path, --initialize-from, or nowhere."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from trainers.algorithms.base import Learner
from trainers.compat.trainer_state import state_for
from trainers.errors import CheckpointError
from trainers.export.metadata import ORIGIN
from trainers.growth.inheritance import Inheritance
from trainers.growth.launch import Source, finish, inheritance_of
from trainers.networks.weights import set_weights_that_fit
from trainers.policy.checkpoint import LATEST, differences, read_checkpoint
from trainers.results.best_model.stored import best_model
from trainers.results.checkpoints import FIRST_VERSION, SELF_PLAY, STATE, newest_sound
from trainers.results.diagnostics import journal
from trainers.results.run_folder import RunFolder
from trainers.settings import TrainerSettings
from trainers.system.files import behavior_folder_in, user_path, write_atomically

logger = logging.getLogger(__name__)

# Auto's. Without the steps that would show a change of the game, a new run measures and explores afresh.
_ONLY_FOR_THE_SAME_GAME = ("returns", "gradient_steps", "steps_before", "exploration", "rate_share")

FirstObs = Sequence[np.ndarray]


class Place(NamedTuple):
    checkpoint: Path
    folder: Path | None  # With the steps that belong to it.


class Start(NamedTuple):
    resumed: dict[str, Any]  # The checkpoint that the run goes on from. It is empty unless the run is resumed.
    inherited: dict[str, Any]  # The same, or that of --carry-on, with grown opponents. Lessons go on from it.
    inheritance: Inheritance | None = None
    before_growth: tuple[Path, int] | None = None  # A resumed checkpoint of other sensors or actions, and its step.


def load_start(trainer: Learner, name: str, run: RunFolder, first_obs: FirstObs = ()) -> Start:
    own, source = run.behavior_folder(name), run.source_folder(name)
    mode = run.options.checkpoint_settings
    if (mode.resume or (mode.inference and not source)) and (found := newest_sound(run, own)):
        start = _resume(trainer, name, found[0], without_acted_steps(found[1]), first_obs)
        if 0 < (limit := trainer.settings.max_steps) <= trainer.step and not mode.inference:
            logger.info(
                "%s has had its max_steps of %d, so it learns no more.\nFix: to go on, give --max-steps=%d or so, "
                "or raise max_steps in the file.",
                *(name, limit, 2 * max(limit, trainer.step // 1000 * 1000)),
            )
        return start
    if place := place_to_start_from(name, trainer.settings, run):
        return _initialize(trainer, name, place, first_obs, keeps_progress=mode.carry_on)
    if source and mode.carry_on:
        logger.info("%s is new since %s, so it starts untrained.", name, mode.initialize_from)
    elif source:
        logger.warning(
            "%s has no behavior %r, only %s, so that one starts untrained.\n"
            "Fix: if it was renamed, give its old checkpoint.pt as init_path.",
            *(source.parent, name, ", ".join(map(repr, _behaviors_in(source.parent)))),
        )
    elif mode.inference:
        raise CheckpointError(f"'{own}' has no checkpoint to run {name!r} from.\nFix: check --run-id.")
    elif mode.resume:
        logger.warning("%s has no checkpoint, so %r starts untrained.", own, name)
    return Start({}, {})


def place_to_start_from(name: str, settings: TrainerSettings, run: RunFolder) -> Place | None:
    """That of --carry-on, init_path or --initialize-from."""
    source, carries_on = run.source_folder(name), run.options.checkpoint_settings.carry_on
    if source and carries_on and (last := _last_play_with(name, source.parent)):
        return Place(best_model(last).checkpoint, last)
    if settings.init_path:
        path = user_path(settings.init_path)
        path = source / path if source and len(path.parts) == 1 else path
        return Place(path, path.parent if path.name == LATEST else None)
    if source and not carries_on and (source.exists() or not _behaviors_in(source.parent)):
        return Place(best_model(source).checkpoint, source)
    return None


def keep_copy(checkpoint: Path, step: int) -> None:
    """Under a name that is never pruned: the change of the game may have been a mistake."""
    copy = checkpoint.with_name(f"{checkpoint.parent.name}-{step}-earlier.pt")
    write_atomically(copy, checkpoint.read_bytes())
    logger.info("The checkpoint from before the change is kept as %s.", copy)


def without_acted_steps(saved: dict[str, Any]) -> dict[str, Any]:
    """In a checkpoint that has no state, the step went on counting after `max_steps`, while the behavior only acted."""
    if STATE in saved or "policy" not in saved:
        return saved
    settings = saved["policy"]["settings"]
    step = settings["max_steps"]
    acted = saved["step"] - step
    if acted < settings["time_horizon"] or settings["trainer_type"] == "bc":  # The last trajectory may pass the end.
        return saved
    saved = saved | {"step": step}
    if "paces" in saved:
        saved["paces"] = {name: pace - acted for name, pace in saved["paces"].items()}
    if SELF_PLAY in saved:
        opponent_steps, *steps = saved[SELF_PLAY]["counters"]
        saved[SELF_PLAY] = saved[SELF_PLAY] | {"counters": [opponent_steps, *(min(each, step) for each in steps)]}
    return saved


def _behaviors_in(run: Path) -> list[str]:
    return sorted(unquote(checkpoint.parent.name) for checkpoint in run.glob(f"*/{LATEST}"))


def _last_play_with(name: str, play: Path) -> Path | None:
    """The behavior's folder in this Play of `learn live`, or else in the latest before it that has one."""
    series, _, number = play.name.rpartition("-")
    last = int(number) if number.isdecimal() else 0
    numbers = [int(n) for each in play.parent.iterdir() if (n := each.name.removeprefix(f"{series}-")).isdecimal()]
    earlier = [play.with_name(f"{series}-{n}") for n in sorted(numbers, reverse=True) if n < last]
    folders = (behavior_folder_in(each, name) for each in [play, *earlier])
    return next((folder for folder in folders if (folder / LATEST).exists()), None)


def _source(path: Path, checkpoint: Mapping[str, Any], folder: Path | None) -> Source:
    for run in path.absolute().parents[:2]:
        with contextlib.suppress(OSError, ValueError, KeyError):
            known = journal.read_journal(run / "run_logs" / journal.FILE_NAME).behaviors[checkpoint["behavior"]]
            sensors = [(each.name, each.shape) for each in known.game_sensors]
            return Source(checkpoint, folder, sensors, [each.total_reward for each in known.latest_outcomes])
    return Source(checkpoint, folder)


def _resume(trainer: Learner, name: str, path: Path, checkpoint: Mapping[str, Any], first_obs: FirstObs) -> Start:
    inheritance = inheritance_of(trainer, _source(path, checkpoint, path.parent), first_obs)
    earlier = inheritance.earlier
    state = dict(state_for(earlier, checkpoint))
    if changes := differences(earlier.policy, state["policy"]):
        raise CheckpointError(
            f"{name!r} cannot continue from '{path}', because it has changed:\n"
            + "".join(f"    {change}\n" for change in changes)
            + "Fix: undo the change, or use --initialize-from under a new --run-id to keep what still fits."
        )
    earlier.load_state_dict(state)
    logger.info("Resuming %s from step %d.", name, earlier.step)
    inheritance.pool = state.pop(SELF_PLAY, None)
    finish(inheritance, name, resumed_in=path.parent)
    if "parts" in checkpoint:  # mlagents-learn does not count its updates.
        state[FIRST_VERSION] = None
    if inheritance.grows:
        state.pop(ORIGIN, None)
    inherited = state | {SELF_PLAY: inheritance.grown_pool()}
    return Start(state, inherited, inheritance, (path, trainer.step) if inheritance.grows else None)


def _initialize(trainer: Learner, name: str, place: Place, first_obs: FirstObs, keeps_progress: bool) -> Start:
    """With `keeps_progress`, the lessons and the rating go on too."""
    path, checkpoint = place.checkpoint, read_checkpoint(place.checkpoint)
    inheritance = inheritance_of(trainer, _source(path, checkpoint, place.folder), first_obs)
    earlier = inheritance.earlier
    state = state_for(earlier, checkpoint)
    if changes := differences(earlier.policy, state["policy"]):
        fresh = _load_what_fits(earlier, state["policy"])
        logger.warning(
            "%s differs from %s (%s). The critic and these parts start afresh: %s.",
            *(name, path, "; ".join(changes), ", ".join(fresh) or "none"),
        )
        inheritance.returns = np.empty(0)  # They are of another player.
    else:
        state = {**state, "steps_before": state.get("steps_before", 0) + state["step"]}
        kept = {key: state[key] for key in state if len(inheritance.steps) or key not in _ONLY_FOR_THE_SAME_GAME}
        earlier.load_state_dict({**kept, "step": 0, "rng": earlier.rng.bit_generator.state})
        if SELF_PLAY in state and (settings := trainer.settings.self_play):
            inheritance.pool = _pool_at_step_0(state[SELF_PLAY], None if keeps_progress else settings.initial_elo)
    logger.info("Initializing %s from %s.", name, path)
    finish(inheritance, name)
    return Start({}, (dict(state) if keeps_progress else {}) | {SELF_PLAY: inheritance.grown_pool()}, inheritance)


def _pool_at_step_0(pool: Mapping[str, Any], elo: float | None) -> dict[str, Any]:
    """All ratings move alike, so that the learner's is `elo`."""
    shift = 0 if elo is None else elo - pool["elo"]
    players = [each | {"elo": each["elo"] and each["elo"] + shift} for each in pool["players"]]
    rivals = {key: rating + shift for key, rating in pool.get("rivals", {}).items()}
    turns: dict[str, Any] = {"opponents": {}, "rivals_in_play": {}, "learning_team": None}
    turns |= {"counters": [0, 0, 0], "changes": 0}
    return {**pool, **turns, "elo": pool["elo"] + shift, "players": players, "rivals": rivals}


def _load_what_fits(trainer: Learner, state: Mapping[str, Any]) -> list[str]:
    """Gives the names of the parts that did not fit."""
    policy, fresh = trainer.policy, set_weights_that_fit(trainer.actor, state["weights"])
    for name, normalizer in policy.filters.items():
        if name in state["filters"] and (len(state["filters"][name]["mean"]),) == normalizer.shape:
            normalizer.load_state_dict(state["filters"][name])
        else:
            fresh.append(f"the normalizer of {name}")
    if fresh and not trainer.settings.max_steps:
        raise CheckpointError(
            f"A behavior with max_steps: 0 would play with untrained parts, as these do not fit its checkpoint: "
            f"{', '.join(fresh)}.\nFix: give it the trainer_type and network_settings that it was trained with."
        )
    return fresh
