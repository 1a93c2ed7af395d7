"""Playing with an .onnx file the way Unity does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult, as_float_observation
from envs.git_lfs import LFS_POINTER, is_lfs_pointer
from trainers.errors import CheckpointError
from trainers.export.metadata import METADATA_KEY, ModelMetadata
from trainers.export.packages import BARRACUDA, PACKAGE_KEY, scrambled
from trainers.networks.onnx_messages import ModelProto
from trainers.policy.runtime import open_session

_ACTION_OUTPUTS = ("continuous_actions", "discrete_actions")  # Packages up to 1.6 have one output, "action".
_CONSTANTS = ("version_number", "memory_size", "_output_shape")  # How their names end.


class UnityModel:
    """An .onnx model, ours or mlagents-learn's, fed as the Unity package that it is for would feed it.

    `source` names it in messages. `package` is the version that the file names, or empty.
    """

    def __init__(self, model: bytes, source: str, deterministic: bool = False, seed: int = 0) -> None:
        if is_lfs_pointer(model):
            raise CheckpointError(f"{source} {LFS_POINTER}")
        self._model, self._source, self._deterministic = model, source, deterministic
        self.begin(seed)
        self.stored = ModelProto.FromString(model)
        self._properties = {entry.key: entry.value for entry in self.stored.metadata_props}
        self.package = self._properties.get(PACKAGE_KEY, "")
        self.operators = {node.op_type for node in self.stored.graph.node}
        self.buffer_inputs = [n for n, shape in self.inputs.items() if n.startswith("obs_") and len(shape) == 2]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model, self._source, self._deterministic)

    @classmethod
    def read(cls, path: Path, deterministic: bool = False) -> UnityModel:
        try:
            return cls(path.read_bytes(), f"The model '{path}'", deterministic)
        except OSError as error:
            raise CheckpointError(
                f"The model '{path}' cannot be read: {error.strerror}.\nFix: check the path."
            ) from error

    @cached_property
    def metadata(self) -> ModelMetadata:
        return ModelMetadata.read(self._properties.get(METADATA_KEY), self._source)

    @cached_property
    def takes_scrambled_buffers(self) -> bool:
        """mlagents-learn names no package, but up to 0.30 its models begin by putting the rows back in order."""
        if self.stored.producer_name == "playcoach":
            return BARRACUDA.include(self.package)
        nodes = self.stored.graph.node
        swapped = {n.output[0] for n in nodes if n.op_type == "Transpose" and n.input[0] in self.buffer_inputs}
        return any(node.op_type == "Reshape" and node.input[0] in swapped for node in nodes)

    @cached_property
    def constants(self) -> dict[str, list[int]]:
        """The outputs that describe the model, by name. Empty if it does not run."""
        try:
            feed = {name: np.zeros((1, *shape), np.float32) for name, shape in self.inputs.items()}
            found = open_session(self._model).run(self.outputs, feed)  # The session that plays keeps its draws.
        except Exception:  # onnxruntime's errors have no common base.
            return {}
        named = zip(self.outputs, found, strict=True)
        return {name: value.astype(int).ravel().tolist() for name, value in named if name.endswith(_CONSTANTS)}

    @property
    def format_version(self) -> int | None:
        return next(iter(self.constants.get("version_number", ())), None)

    def begin(self, seed: int) -> None:
        """Forget every agent's memory, and draw from this seed."""
        onnxruntime.set_seed(seed)
        try:
            self._session = open_session(self._model)
        except Exception as error:  # onnxruntime's errors have no common base.
            raise CheckpointError(
                f"{self._source} cannot be loaded: {error}\nFix: export it again, or give a checkpoint."
            ) from error
        self.inputs = {each.name: tuple(each.shape[1:]) for each in self._session.get_inputs()}
        self.outputs = [output.name for output in self._session.get_outputs()]
        if not {*_ACTION_OUTPUTS, "action"}.intersection(self.outputs):
            raise CheckpointError(f"{self._source} gives no actions.\nFix: use a model that was made for ML-Agents.")
        self.memories: dict[int, np.ndarray] = {}
        self._rng = np.random.default_rng(seed)

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        ended, deciding = step.split()
        if ended is not None and "recurrent_in" in self.inputs:
            for agent in ended.agent_id.tolist():
                self.memories.pop(agent, None)
            # Unity also runs the model on an episode's last record, and keeps the memory that comes out. So only an
            # agent that starts again in the same step starts from zeros.
            waiting = ~np.isin(ended.agent_id, step.agent_id[~step.done])
            if waiting.any():
                self._decide(ended.select(waiting), spec)
        return spec.empty_action(0) if deciding is None else self._decide(deciding, spec)

    def _decide(self, records: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        ids = records.agent_id.tolist()
        feed = self._observations(records.obs)
        if spec.discrete_branches:
            forbidden = records.action_mask or [np.zeros((len(ids), sum(spec.discrete_branches)), bool)]
            feed["action_masks"] = (~np.hstack(forbidden)).astype(np.float32)
        if "recurrent_in" in self.inputs:
            blank = np.zeros(self.inputs["recurrent_in"], np.float32)
            feed["recurrent_in"] = np.array([self.memories.get(agent, blank) for agent in ids])
        if (shapes := {name: value.shape[1:] for name, value in feed.items()}) != self.inputs:
            raise self._misfit(f"it takes {self.inputs}, and the game gives {shapes}")
        if len(branches := list(spec.discrete_branches)) > 1:
            own = self.constants.get("discrete_action_output_shape", [])  # Older models give only their sum.
            if len(own) > 1 and own != branches:
                raise self._misfit(f"its discrete branches have the sizes {own}, and the game's {branches}")
        found = self.run(feed)
        self.memories.update(zip(ids, found.get("recurrent_out", ()), strict=False))
        actions = self._actions(found, spec)
        continuous, discrete = actions.continuous.shape[1], actions.discrete.shape[1]
        if (continuous, discrete) != (spec.continuous_size, spec.discrete_size):
            raise self._misfit(
                f"it gives {continuous} continuous and {discrete} discrete actions, and the game takes {spec}"
            )
        return actions

    def run(self, feed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self.outputs, self._session.run(self.outputs, feed), strict=True))

    def _observations(self, obs: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        sensors = [s.transpose(0, 3, 1, 2) if s.ndim == 4 else s for s in map(as_float_observation, obs)]
        if self.takes_scrambled_buffers:
            sensors = [scrambled(sensor) if sensor.ndim == 3 else sensor for sensor in sensors]
        feed = {f"obs_{index}": sensor for index, sensor in enumerate(sensors)}
        if "vector_observation" in self.inputs or "visual_observation_0" in self.inputs:
            feed = {name: sensor for name, sensor in feed.items() if sensor.ndim == 3}
            feed |= {f"visual_observation_{k}": s for k, s in enumerate(s for s in sensors if s.ndim == 4)}
            if vectors := [sensor for sensor in sensors if sensor.ndim == 2]:
                feed["vector_observation"] = np.hstack(vectors)
        return {name: np.ascontiguousarray(s) for name, s in feed.items() if s.size or name in self.inputs}

    def _actions(self, found: dict[str, np.ndarray], spec: ActionSpec) -> ActionTuple:
        if not found.keys() & _ACTION_OUTPUTS:
            kind = "continuous" if np.any(found.get("is_continuous_control", 0)) else "discrete"
            found[f"{kind}_actions"] = found["action"]
        if "discrete_actions" in found and np.all(found.get("version_number") == 2):
            branches = np.split(found["discrete_actions"], list(accumulate(spec.discrete_branches))[:-1], axis=1)
            drawn = [log_p + self._rng.gumbel(size=log_p.shape) for log_p in branches]
            for prefix, scores in (("deterministic_", branches), ("", drawn)):
                found[f"{prefix}discrete_actions"] = np.stack([each.argmax(axis=1) for each in scores], axis=1)
        prefix = "deterministic_" if self._deterministic else ""
        if any(name in found and prefix + name not in found for name in _ACTION_OUTPUTS):
            raise CheckpointError(
                f"{self._source} is too old to have deterministic actions.\n"
                "Fix: leave out --deterministic, or give the checkpoint instead."
            )
        return ActionTuple(*(found.get(prefix + name) for name in _ACTION_OUTPUTS))

    def _misfit(self, cause: str) -> CheckpointError:
        return CheckpointError(f"{self._source} does not fit the game: {cause}.\nFix: use a model of this behavior.")
