"""What a behavior looks like, and one step of all its agents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import (
    ActionSpec,
    BehaviorSpec,
    DecisionSteps,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    TerminalSteps,
)

__all__ = [
    "BatchedStepResult",
    "BrainParameters",
    "CameraResolution",
    "as_behavior_spec",
    "behavior_name",
    "observation_spec",
]

_SPACE_TYPES = ("discrete", "continuous")
_SPATIAL, _PLAIN = DimensionProperty.TRANSLATIONAL_EQUIVARIANCE, DimensionProperty.NONE
_PROPERTIES_BY_RANK = {1: (_PLAIN,), 2: (DimensionProperty.VARIABLE_SIZE, _PLAIN), 3: (_SPATIAL, _SPATIAL, _PLAIN)}


def behavior_name(key: str) -> str:
    """The name in a behavior key: `Striker?team=1` gives `Striker`."""
    return key.rpartition("?team=")[0] if "?team=" in key else key


def team_of(key: str) -> int:
    """`Striker?team=1` gives 1, and a key that names no team 0."""
    team = key.rpartition("?team=")[2]
    return int(team) if "?team=" in key and team.removeprefix("-").isdecimal() else 0


def observation_spec(shape: Sequence[int], name: str = "", goal: bool = False) -> ObservationSpec:
    """A vector [n], an entity buffer [entities, features] or an image [height, width, channels]."""
    kind = ObservationType.GOAL_SIGNAL if goal else ObservationType.DEFAULT
    properties = _PROPERTIES_BY_RANK.get(len(shape), (_PLAIN,) * len(shape))
    return ObservationSpec(tuple(shape), properties, kind, name)


def as_float_observation(obs: np.ndarray) -> np.ndarray:
    """float32, with the bytes of a PNG image scaled to [0, 1]."""
    return obs / np.float32(255) if obs.dtype == np.uint8 else obs.astype(np.float32, copy=False)


class CameraResolution(NamedTuple):
    height: int
    width: int
    num_channels: int


@dataclass
class BrainParameters:
    """The classic description of a behavior: cameras, one vector, and one kind of action."""

    brain_name: str
    vector_observation_space_size: int
    camera_resolutions: list[CameraResolution]
    vector_action_space_size: list[int]
    vector_action_descriptions: list[str]
    vector_action_space_type: int | str

    def __post_init__(self) -> None:
        kind = self.vector_action_space_type
        if kind not in (0, 1, *_SPACE_TYPES):
            raise ValueError(f"vector_action_space_type is {kind!r}; give 0 or 'discrete', or 1 or 'continuous'.")
        self.vector_action_space_type = kind if isinstance(kind, str) else _SPACE_TYPES[kind]

    @property
    def number_visual_observations(self) -> int:
        return len(self.camera_resolutions)

    def to_behavior_spec(self) -> BehaviorSpec:
        """Cameras come first, then the vector if it is not empty."""
        sensors = [observation_spec(camera, f"camera_{i}") for i, camera in enumerate(self.camera_resolutions)]
        if self.vector_observation_space_size:
            sensors.append(observation_spec([self.vector_observation_space_size], "vector"))
        if self.vector_action_space_type == "discrete":
            return BehaviorSpec(sensors, ActionSpec(0, tuple(self.vector_action_space_size)))
        return BehaviorSpec(sensors, ActionSpec(sum(self.vector_action_space_size), ()))

    @classmethod
    def from_behavior_spec(cls, spec: BehaviorSpec, brain_name: str = "Brain") -> BrainParameters:
        """Vector sensors are joined. Hybrid actions and entity buffers raise ValueError."""
        shapes = [sensor.shape for sensor in spec.observation_specs]
        continuous, branches = spec.action_spec
        if (continuous and branches) or any(len(shape) not in (1, 3) for shape in shapes):
            raise ValueError(
                f"BrainParameters cannot describe {brain_name!r}, which has hybrid actions or an "
                "entity buffer. Pass the BehaviorSpec itself."
            )
        sizes = list(branches) or [continuous]
        return cls(
            brain_name,
            sum(shape[0] for shape in shapes if len(shape) == 1),
            [CameraResolution(*shape) for shape in shapes if len(shape) == 3],
            sizes,
            [""] * (len(branches) or continuous),
            "discrete" if branches else "continuous",
        )


def as_behavior_spec(brain: BrainParameters | BehaviorSpec) -> BehaviorSpec:
    return brain.to_behavior_spec() if isinstance(brain, BrainParameters) else brain


class BatchedStepResult:
    """One step of all agents of a behavior, in wire order. Every array has agents first.

    An interruption has both `done` and `max_step`. An id can appear twice, ending one episode and
    starting the next. `action_mask` is None or one bool array per branch, True meaning forbidden.
    """

    def __init__(
        self,
        obs: Sequence[np.ndarray],
        reward: np.ndarray,
        done: np.ndarray,
        max_step: np.ndarray,
        agent_id: np.ndarray,
        action_mask: Sequence[np.ndarray] | None,
        group_id: np.ndarray | None = None,
        group_reward: np.ndarray | None = None,
    ) -> None:
        self.obs = list(obs)
        self.reward = np.asarray(reward, np.float32)
        self.done = np.asarray(done, bool)
        self.max_step = np.asarray(max_step, bool)
        self.agent_id = np.asarray(agent_id)
        self.action_mask = None if action_mask is None else list(action_mask)
        count = len(self.agent_id)
        self.group_id = np.zeros(count, np.int32) if group_id is None else np.asarray(group_id, np.int32)
        self.group_reward = (
            np.zeros(count, np.float32) if group_reward is None else np.asarray(group_reward, np.float32)
        )

    def __len__(self) -> int:
        return len(self.agent_id)

    def select(self, rows: np.ndarray) -> BatchedStepResult:
        """The records picked by an index array or a bool mask."""
        return BatchedStepResult(
            [sensor[rows] for sensor in self.obs],
            self.reward[rows],
            self.done[rows],
            self.max_step[rows],
            self.agent_id[rows],
            None if self.action_mask is None else [branch[rows] for branch in self.action_mask],
            self.group_id[rows],
            self.group_reward[rows],
        )

    def split(self) -> tuple[BatchedStepResult | None, BatchedStepResult | None]:
        """(records that end an episode, records that need an action); None where there are none."""
        ending = np.count_nonzero(self.done)
        if ending == 0:
            return None, self if len(self) else None
        if ending == len(self):
            return self, None
        return self.select(self.done), self.select(~self.done)

    @classmethod
    def concat(cls, steps: Sequence[BatchedStepResult]) -> BatchedStepResult:
        """Join steps of one behavior. Records without masks get masks that allow everything."""
        masked = next((step.action_mask for step in steps if step.action_mask is not None), None)
        masks = None
        if masked is not None:
            each = [s.action_mask or [np.zeros((len(s), b.shape[1]), bool) for b in masked] for s in steps]
            masks = [np.concatenate(branch) for branch in zip(*each, strict=True)]

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(step, field) for step in steps])

        return cls(
            [np.concatenate(sensor) for sensor in zip(*(step.obs for step in steps), strict=True)],
            joined("reward"),
            joined("done"),
            joined("max_step"),
            joined("agent_id"),
            masks,
            joined("group_id"),
            joined("group_reward"),
        )

    def to_steps(self) -> tuple[DecisionSteps, TerminalSteps]:
        """The mlagents-envs form, in which every observation is float32."""
        live, over = self.select(~self.done), self.select(self.done)
        live_obs, over_obs = ([as_float_observation(o) for o in part.obs] for part in (live, over))
        return (
            DecisionSteps(live_obs, live.reward, live.agent_id, live.action_mask, live.group_id, live.group_reward),
            TerminalSteps(over_obs, over.reward, over.max_step, over.agent_id, over.group_id, over.group_reward),
        )

    @classmethod
    def from_steps(cls, decisions: DecisionSteps, terminals: TerminalSteps) -> BatchedStepResult:
        """Terminal records come first, as an episode ends before the next one starts."""

        def part(steps: DecisionSteps, done: bool, max_step: np.ndarray) -> BatchedStepResult:
            return cls(
                steps.obs,
                steps.reward,
                np.full(len(steps), done),
                max_step,
                steps.agent_id,
                None if done else steps.action_mask,
                steps.group_id,
                steps.group_reward,
            )

        return cls.concat(
            [part(terminals, True, terminals.interrupted), part(decisions, False, np.zeros(len(decisions)))]
        )
