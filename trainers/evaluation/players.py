"""A run folder, a checkpoint or an .onnx file, as something that plays."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult
from envs.spaces import BehaviorSpaces, action_spec_of, leaf_spaces
from trainers.compat.policy import Sensors, stored_policy
from trainers.errors import CheckpointError, ConnectorError
from trainers.export.importers import faults_in
from trainers.export.metadata import ModelMetadata
from trainers.export.unity_model import UnityModel
from trainers.policy.checkpoint import policy_from_state
from trainers.policy.policy import Policy
from trainers.results.best_model.stored import best_checkpoints
from trainers.workers.rivals import Player

logger = logging.getLogger(__name__)


class PolicyPlayer:
    """A frozen copy of a policy. `source` names it in messages."""

    def __init__(self, policy: Policy, source: str, deterministic: bool = False) -> None:
        self.policy = policy.acting_copy()
        self.policy.deterministic |= deterministic
        self._source, self._has_fitted = source, False

    def begin(self, seed: int) -> None:
        self.policy.rng = np.random.default_rng(seed)
        self.policy.reset(0)

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        if self._has_fitted:
            return self.policy.act(step).actions
        own = (
            [leaf.shape for leaf in leaf_spaces(self.policy.observation_space)],
            action_spec_of(self.policy.action_space),
        )
        if (in_game := ([sensor.shape[1:] for sensor in step.obs], spec)) != own:
            raise CheckpointError(
                f"{self._source} does not fit the game: it has the sensors {own[0]} and the actions ({own[1]}), and "
                f"the game has {in_game[0]} and ({spec}).\nFix: use a model of this behavior."
            )
        self._has_fitted = True
        return self.act(step, spec)


class Model:
    """`names` are its behaviors. An .onnx file has one, which only its name tells. A run stands for its best."""

    def __init__(self, path: Path, deterministic: bool = False) -> None:
        if not path.exists():
            raise CheckpointError(f"There is no model '{path}'.\nFix: give a run folder, a .pt file or an .onnx file.")
        self.path, self._deterministic = path, deterministic
        self._onnx = UnityModel.read(path, deterministic) if path.suffix.lower() == ".onnx" else None
        self.checkpoints = {} if self._onnx else best_checkpoints(path)
        self.names = list(self.checkpoints) or [path.stem]

    def metadata(self, name: str) -> ModelMetadata:
        if self._onnx:
            return self._onnx.metadata
        state = self.checkpoints[name]
        if "policy" not in state:  # It is mlagents-learn's.
            return ModelMetadata(behavior=name, step=state["step"])
        return ModelMetadata.of(BehaviorSpaces.from_config(state["policy"]["spaces"]), state)

    def warn_of_faults(self, package: str) -> None:
        """A model plays as in the package that it is for, so its score would not hold in a game with this one."""
        for fault in faults_in(self._onnx, package) if self._onnx else ():
            logger.warning(
                "The model '%s' would not play like this inside the game, whose Unity package is %s: %s.\nFix: %s.",
                *(self.path, package, fault, fault.remedy),
            )

    def player(self, name: str, in_game: BehaviorSpaces | None = None) -> Player:
        return self._onnx or PolicyPlayer(self.policy(name, in_game), f"The model '{self.path}'", self._deterministic)

    def policy(self, name: str, in_game: BehaviorSpaces | None = None) -> Policy:
        """Of a checkpoint. `in_game` helps where one of mlagents-learn does not tell its sensors."""
        sensors = in_game and Sensors(tuple(leaf.shape for leaf in leaf_spaces(in_game.observation)), in_game.goals)
        try:
            return policy_from_state(stored_policy(self.checkpoints[name], sensors))
        except ConnectorError as error:
            raise ConnectorError(f"The policy in '{self.path}' cannot be loaded. {error}") from error
        except RuntimeError as error:  # How torch refuses weights of other shapes.
            raise CheckpointError(
                f"The model '{self.path}' does not fit the game: its weights are for other sensors.\n"
                "Fix: use a model of this behavior."
            ) from error
