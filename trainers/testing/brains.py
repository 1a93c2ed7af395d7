"""Descriptions of behaviors, with no game behind them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from envs.brain import BrainParameters, CameraResolution

CAMERA = CameraResolution(84, 84, 3)


def create_mock_brainparams(
    number_visual_observations: int = 0,
    vector_action_space_type: str | int = "continuous",
    vector_observation_space_size: int = 3,
    vector_action_space_size: Sequence[int] | None = None,
) -> BrainParameters:
    sizes = list(vector_action_space_size or [2])
    actions = len(sizes) if vector_action_space_type in (0, "discrete") else sum(sizes)
    cameras = [CAMERA] * number_visual_observations
    return BrainParameters(
        "MockBrain", vector_observation_space_size, cameras, sizes, [""] * actions, vector_action_space_type
    )


def setup_mock_brain(
    use_discrete: bool,
    use_visual: bool,
    discrete_action_space: Sequence[int] | None = None,
    vector_action_space: Sequence[int] | None = None,
    vector_obs_space: int = 8,
) -> BrainParameters:
    """Visual means one camera and no vector."""
    return create_mock_brainparams(
        int(use_visual),
        "discrete" if use_discrete else "continuous",
        0 if use_visual else vector_obs_space,
        (discrete_action_space or [3, 3, 3, 2]) if use_discrete else vector_action_space,
    )


def create_mock_3dball_brain() -> BrainParameters:
    return replace(create_mock_brainparams(0, "continuous", 8, [2]), brain_name="Ball3DBrain")


def create_mock_pushblock_brain() -> BrainParameters:
    return replace(create_mock_brainparams(0, "discrete", 70, [7]), brain_name="PushblockLearning")


def create_mock_banana_brain() -> BrainParameters:
    return setup_mock_brain(use_discrete=True, use_visual=True)


def make_brain_parameters(
    discrete_action: bool = False, visual_inputs: int = 0, brain_name: str = "RealFakeBrain", vec_obs_size: int = 6
) -> BrainParameters:
    brain = create_mock_brainparams(0, "discrete" if discrete_action else "continuous", vec_obs_size)
    return replace(brain, brain_name=brain_name, camera_resolutions=[CameraResolution(40, 30, 3)] * visual_inputs)
