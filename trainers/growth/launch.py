"""Growth at the start of a launch. Between the two functions here, the caller loads the checkpoint into `earlier`."""

from __future__ import annotations

import contextlib
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainers.algorithms.base import Learner
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.buffers import AgentBuffer, store_file
from trainers.compat.policy import Sensors, stored_policy
from trainers.growth.earlier import as_it_was, network_inputs, stored_inputs
from trainers.growth.experience import StoredExperience, stored_parts
from trainers.growth.feel import Feel, match_inputs
from trainers.growth.inheritance import Inheritance
from trainers.growth.recent_steps import OBS, RETURN, by_sensor, read_steps, steps_in_store
from trainers.growth.review import FIRST_LOOK
from trainers.networks.spec import NetworkSpec

logger = logging.getLogger(__name__)


class Source(NamedTuple):
    """A checkpoint, and what else its run has left."""

    checkpoint: Mapping[str, Any]
    folder: Path | None = None  # With the steps that belong to it.
    sensors: Sequence[tuple[str, list[int]]] = ()  # The journal's names and shapes, and its latest returns.
    returns: Sequence[float] = ()


def inheritance_of(trainer: Learner, source: Source, first_obs: Sequence[np.ndarray] = ()) -> Inheritance:
    """`first_obs` is what the game has shown so far."""
    spec, (checkpoint, folder, *_) = trainer.actor.spec, source
    policy = stored_policy(
        checkpoint, Sensors(spec.sensors[: trainer.policy.observed_sensors], trainer.policy.spaces.goals)
    )
    old, old_spec = stored_inputs(policy, source.sensors), NetworkSpec.from_config(policy["network"])
    steps, buffer = _stored_steps(trainer, old_spec, folder) if folder else (AgentBuffer(), None)
    # An element that is unknown in them says nothing of its sensor's layout.
    old_obs = by_sensor(np.nan_to_num(steps[OBS]), old_spec) if len(steps) else None
    sent = [*first_obs, *[None] * len(spec.sensors)]  # Connectors may have changed them.
    new_obs = [
        o if o is not None and o.shape[1:] == shape else None for o, shape in zip(sent, spec.sensors, strict=False)
    ]
    old_feel, feel = Feel.of(policy["settings"]), Feel.of(dict(trainer.settings))
    mapping = match_inputs(old, network_inputs(spec, trainer.policy.spaces, feel), old_obs, new_obs)
    other_changes = old_feel.changes_to(feel) + ["it can now remember"] * bool(spec.history and not old_spec.history)
    is_same = mapping.is_identity and not (mapping.guesses() or other_changes)
    earlier = trainer if is_same or not mapping.kept() else as_it_was(trainer, old, policy)
    inheritance = Inheritance(trainer, earlier, mapping)
    if not mapping.kept():  # It is another game.
        return inheritance
    # A step whose choice is gone would seem to show that another one now does something else.
    inheritance.steps = steps[mapping.actions(steps[AgentBuffer.ACTIONS])[1]] if len(steps) else steps
    inheritance.other_changes = other_changes
    inheritance.steps_hold = old_feel.steps_hold_for(feel, spec.continuous)
    if len(steps):
        inheritance.returns = steps[RETURN][~np.isnan(steps[RETURN])]
    elif folder and not is_same:
        inheritance.returns = np.array(source.returns)
    if isinstance(trainer, OffPolicyTrainer):
        trainer.earlier_steps = checkpoint.get("buffer", {}).get("rows", 0) if buffer else 0
        inheritance.experience = StoredExperience(trainer, buffer, old_spec, inheritance.steps_hold)
    return inheritance


def finish(inheritance: Inheritance, name: str, resumed_in: Path | None = None) -> None:
    """Grow the trainer if the game calls for it, and give it the stored steps."""
    mapping, experience = inheritance.mapping, inheritance.experience
    if inheritance.grows:
        afresh, changes = inheritance.grow(), mapping.changes() + inheritance.other_changes
        lines = {"Kept": mapping.kept(), "Changed": changes, "Guessed": mapping.guesses(), "Afresh": afresh}
        found = "".join(f"\n    {title}: {'; '.join(each)}." for title, each in lines.items() if each)
        what = "settings" if mapping.is_identity and inheritance.other_changes else "sensors or actions"
        logger.info("%s has other %s than it had, and grows to fit them.%s", name, what, found)
    if resumed_in and not inheritance.grows:
        if experience:
            experience.resume(resumed_in)
        else:
            inheritance.trainer.load_beside(resumed_in)
    elif experience and (count := experience.load(mapping, FIRST_LOOK if inheritance.grows else 0)):
        logger.info("%s keeps %s steps of experience.", name, f"{count:,}")
    elif experience and not inheritance.steps_hold:
        logger.info("%s keeps its skill, but not its stored steps, which were played with the earlier settings.", name)


def _stored_steps(trainer: Learner, spec: NetworkSpec, folder: Path) -> tuple[AgentBuffer, Path | None]:
    """(the recent steps, the replay buffer if the trainer is to use it)"""
    steps, buffer = read_steps(folder, spec), folder / store_file.FILE_NAME
    if not (isinstance(trainer, OffPolicyTrainer) and trainer.hyperparameters.save_replay_buffer and buffer.exists()):
        return steps, None
    if not len(steps):
        with contextlib.suppress(IndexError, *store_file.UNREADABLE):  # Loading it reports that.
            last_parts = deque(stored_parts(buffer, trainer.sequence_length, spec), maxlen=2)
            rows = {name: np.concatenate([part[name] for part in last_parts]) for name in last_parts[0]}
            steps = steps_in_store(AgentBuffer(rows), spec)
    return steps, buffer
