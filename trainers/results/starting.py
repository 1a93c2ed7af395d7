"""Where a behavior's weights come from: --resume, init_path, --initialize-from, or nowhere."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainers.algorithms.trainer import Learner
from trainers.errors import CheckpointError
from trainers.files import user_path
from trainers.policy import Policy
from trainers.policy.checkpoint import LATEST, DamagedCheckpointError, differences, read_checkpoint
from trainers.results.run_folder import RunFolder
from trainers.settings.run import CheckpointSettings

logger = logging.getLogger(__name__)


def load_start(trainer: Learner, name: str, run: RunFolder, mode: CheckpointSettings) -> None:
    own, source = run.behavior_folder(name), run.source_folder(name)
    init_path = trainer.settings.init_path
    if (mode.resume or (mode.inference and not source)) and (found := _newest_sound(own)):
        _resume(trainer, name, *found)
    elif init_path:
        path = user_path(init_path)
        _initialize(trainer, name, source / path if source and len(path.parts) == 1 else path)
    elif source:
        _initialize(trainer, name, source / LATEST)
    elif mode.inference and mode.resume:
        raise CheckpointError(f"'{own}' has no checkpoint to run {name!r} from.\nFix: check --run-id.")
    elif mode.resume or mode.inference:
        logger.warning("%s has no checkpoint, so %r starts untrained.", own, name)


def _newest_sound(folder: Path) -> tuple[Path, dict[str, Any]] | None:
    numbered = [path for path in folder.glob("*.pt") if re.search(r"-\d+$", path.stem)]
    # By time, not by step: --force leaves the numbered checkpoints of an earlier, perhaps longer, run.
    numbered.sort(key=lambda path: (path.stat().st_mtime, int(path.stem.rpartition("-")[2])))
    paths = [*folder.glob(LATEST), *reversed(numbered)]
    for path in paths:
        try:
            return path, read_checkpoint(path)
        except DamagedCheckpointError:
            if path is paths[-1]:
                raise
            logger.warning("%s is damaged. Trying the checkpoint before it.", path)
    return None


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
    state = read_checkpoint(path)
    if changes := differences(trainer.policy, state["policy"]):
        fresh = _load_what_fits(trainer.policy, state["policy"])
        logger.warning(
            "%s differs from %s (%s). The critic and these parts start afresh: %s.",
            *(name, path, "; ".join(changes), ", ".join(fresh) or "none"),
        )
    else:
        trainer.load_state_dict({**state, "step": 0, "rng": trainer.rng.bit_generator.state})
    logger.info("Initializing %s from %s.", name, path)


def _load_what_fits(policy: Policy, state: Mapping[str, Any]) -> list[str]:
    """Gives the names of the parts that did not fit."""
    weights, fresh = policy.get_weights(), []
    for name, array in weights.items():
        if name in state["weights"] and state["weights"][name].shape == array.shape:
            weights[name] = state["weights"][name]
        else:
            fresh.append(name)
    policy.set_weights(weights)
    for name, held in policy.filters.items():
        if name in state["filters"] and (len(state["filters"][name]["mean"]),) == held.shape:
            held.load_state_dict(state["filters"][name])
        else:
            fresh.append(f"the normalizer of {name}")
    return fresh
