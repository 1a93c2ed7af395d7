"""Where a behavior's weights come from: --resume, init_path, --initialize-from, or nowhere."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from trainers.algorithms.base import Learner
from trainers.compat.trainer_state import state_for
from trainers.errors import CheckpointError
from trainers.networks.weights import set_weights_that_fit
from trainers.policy.checkpoint import LATEST, differences, read_checkpoint
from trainers.results.best_model.stored import best_model
from trainers.results.checkpoints import FIRST_VERSION, SELF_PLAY, STATE, newest_sound
from trainers.results.run_folder import RunFolder
from trainers.system.files import user_path

logger = logging.getLogger(__name__)

# A new run measures its own rewards and episodes, and starts at the full learning rate.
_ONLY_FOR_RESUMING = ("returns", "gradient_steps", "rate_share")


def load_start(trainer: Learner, name: str, run: RunFolder) -> Mapping[str, Any]:
    """Gives the checkpoint that the run goes on from, which is empty unless it is resumed."""
    own, source = run.behavior_folder(name), run.source_folder(name)
    mode = run.options.checkpoint_settings
    if (mode.resume or (mode.inference and not source)) and (found := newest_sound(run, own)):
        state = state_for(trainer, without_acted_steps(found[1]))
        if "parts" in found[1]:  # mlagents-learn does not count its updates.
            state = {**state, FIRST_VERSION: None}
        _resume(trainer, name, found[0], state)
        trainer.load_beside(own)
        if 0 < (limit := trainer.settings.max_steps) <= trainer.step and not mode.inference:
            logger.info(
                "%s has had its max_steps of %d, so it learns no more.\nFix: to go on, give --max-steps=%d or so, "
                "or raise max_steps in the file.",
                *(name, limit, 2 * max(limit, trainer.step // 1000 * 1000)),
            )
        return state
    if init_path := trainer.settings.init_path:
        path = user_path(init_path)
        _initialize(trainer, name, source / path if source and len(path.parts) == 1 else path)
    elif source and mode.carry_on and not (source / LATEST).exists():
        logger.info("%s is new since %s, so it starts untrained.", name, mode.initialize_from)
    elif source and not source.exists() and (others := _behaviors_in(source.parent)):
        logger.warning(
            "%s has no behavior %r, only %s, so that one starts untrained.\n"
            "Fix: if it was renamed, give its old checkpoint.pt as init_path.",
            *(source.parent, name, ", ".join(map(repr, others))),
        )
    elif source:
        _initialize(trainer, name, best_model(source).checkpoint)
    elif mode.inference and mode.resume:
        raise CheckpointError(f"'{own}' has no checkpoint to run {name!r} from.\nFix: check --run-id.")
    elif mode.resume or mode.inference:
        logger.warning("%s has no checkpoint, so %r starts untrained.", own, name)
    return {}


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


def _resume(trainer: Learner, name: str, path: Path, state: Mapping[str, Any]) -> None:
    if changes := differences(trainer.policy, state["policy"]):
        raise CheckpointError(
            f"{name!r} cannot continue from '{path}', because it has changed:\n"
            + "".join(f"    {change}\n" for change in changes)
            + "Fix: undo the change, or use --initialize-from under a new --run-id to keep what still fits."
        )
    trainer.load_state_dict(state)
    logger.info("Resuming %s from step %d.", name, trainer.step)


def _initialize(trainer: Learner, name: str, path: Path) -> None:
    state = state_for(trainer, read_checkpoint(path))
    if changes := differences(trainer.policy, state["policy"]):
        fresh = _load_what_fits(trainer, state["policy"])
        logger.warning(
            "%s differs from %s (%s). The critic and these parts start afresh: %s.",
            *(name, path, "; ".join(changes), ", ".join(fresh) or "none"),
        )
    else:
        kept = {key: value for key, value in state.items() if key not in _ONLY_FOR_RESUMING}
        trainer.load_state_dict({**kept, "step": 0, "rng": trainer.rng.bit_generator.state})
    logger.info("Initializing %s from %s.", name, path)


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
