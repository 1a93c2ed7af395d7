"""Loads the `rivals` of a self-play block."""

from __future__ import annotations

import numpy as np

from envs.brain import BatchedStepResult
from envs.spaces import BehaviorSpaces, action_spec_of, leaf_spaces
from trainers.errors import CheckpointError
from trainers.evaluation.baselines import BASELINES
from trainers.evaluation.players import Model
from trainers.settings import TrainerSettings
from trainers.system.files import user_path
from trainers.workers.rivals import Player


def load_rivals(settings: TrainerSettings | None, behavior: str, spaces: BehaviorSpaces) -> dict[str, Player]:
    entries = settings.self_play.rivals if settings and settings.self_play else ()
    return {entry: _load(entry, behavior, spaces) for entry in entries}


def _load(entry: str, behavior: str, spaces: BehaviorSpaces) -> Player:
    """`entry` names a baseline or a model. A model that does not fit is refused now, not hours into the run."""
    if entry in BASELINES:
        return BASELINES[entry](spaces)
    path = user_path(entry)
    if not path.exists():
        raise CheckpointError(
            f"The rival '{entry}' of {behavior} does not exist.\n"
            "Fix: under self_play.rivals, write idle, random, or the path of an .onnx file, a .pt file or a run."
        )
    model = Model(path)
    if behavior not in model.names and len(model.names) > 1:
        raise CheckpointError(
            f"The rival '{entry}' has the behaviors {', '.join(model.names)}, but not {behavior}.\n"
            "Fix: under self_play.rivals, name the .onnx or .pt file of one of them."
        )
    player = model.player(behavior if behavior in model.names else model.names[0], spaces)
    obs = [np.zeros((1, *leaf.shape), leaf.dtype) for leaf in leaf_spaces(spaces.observation)]
    reward, done, interrupted, agent_id = np.zeros((4, 1), int)
    player.act(BatchedStepResult(obs, reward, done, interrupted, agent_id, None), action_spec_of(spaces.action))
    return player
