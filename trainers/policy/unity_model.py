"""Playing with an .onnx file the way Unity does."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult, as_float_observation
from trainers.errors import CheckpointError
from trainers.policy.runtime import open_session


class UnityModel:
    """A model in the format of package 2.0 and later, ours or mlagents-learn's."""

    def __init__(self, path: Path, deterministic: bool = False) -> None:
        self._path = path
        try:
            self._session = open_session(path.read_bytes())
        except Exception as error:  # onnxruntime's errors have no common base.
            raise CheckpointError(f"The model '{path}' cannot be loaded: {error}\nFix: check the path.") from error
        self._shapes = {given.name: tuple(given.shape[1:]) for given in self._session.get_inputs()}
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._prefix = "deterministic_" if deterministic else ""
        if not {f"{self._prefix}continuous_actions", f"{self._prefix}discrete_actions"} & set(self._outputs):
            raise CheckpointError(
                f"The model '{path}' has no output {self._prefix}continuous_actions or its discrete twin.\n"
                "Fix: use a model exported for ML-Agents package 2.2 or later."
            )
        self._memories: dict[int, np.ndarray] = {}

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        for agent in step.agent_id[step.done].tolist():
            self._memories.pop(agent, None)
        _, deciding = step.split()
        if deciding is None:
            return spec.empty_action(0)
        ids, feed = deciding.agent_id.tolist(), {}
        for index, sensor in enumerate(map(as_float_observation, deciding.obs)):
            feed[f"obs_{index}"] = np.ascontiguousarray(sensor.transpose(0, 3, 1, 2) if sensor.ndim == 4 else sensor)
        if spec.discrete_branches:
            forbidden = deciding.action_mask or [np.zeros((len(ids), sum(spec.discrete_branches)), bool)]
            feed["action_masks"] = (~np.hstack(forbidden)).astype(np.float32)
        if "recurrent_in" in self._shapes:
            blank = np.zeros(self._shapes["recurrent_in"], np.float32)
            feed["recurrent_in"] = np.array([self._memories.get(agent, blank) for agent in ids])
        if (given := {name: value.shape[1:] for name, value in feed.items()}) != self._shapes:
            raise self._misfit(f"it takes {self._shapes}, and the game gives {given}")
        found = dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        self._memories.update(zip(ids, found.get("recurrent_out", ()), strict=False))
        actions = ActionTuple(
            found.get(f"{self._prefix}continuous_actions"), found.get(f"{self._prefix}discrete_actions")
        )
        if (sizes := (actions.continuous.shape[1], actions.discrete.shape[1])) != (
            spec.continuous_size,
            spec.discrete_size,
        ):
            raise self._misfit(
                f"it gives {sizes[0]} continuous and {sizes[1]} discrete actions, and the game takes {spec}"
            )
        return actions

    def _misfit(self, cause: str) -> CheckpointError:
        return CheckpointError(
            f"The model '{self._path}' does not fit the game: {cause}.\nFix: use a model of this behavior."
        )
