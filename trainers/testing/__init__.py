"""Mock brains, steps, trajectories and workers. Each is the real type, and real policies and trainers take it."""

from trainers.testing.brains import (
    create_mock_3dball_brain,
    create_mock_banana_brain,
    create_mock_brainparams,
    create_mock_pushblock_brain,
    make_brain_parameters,
    setup_mock_brain,
)
from trainers.testing.experience import (
    create_batchedstep_from_brainparams,
    create_mock_batchedstep,
    make_fake_trajectory,
    simulate_rollout,
    simulate_trajectory,
)
from trainers.testing.workers import MockWorker, MockWorkerSet

__all__ = [
    "MockWorker",
    "MockWorkerSet",
    "create_batchedstep_from_brainparams",
    "create_mock_3dball_brain",
    "create_mock_banana_brain",
    "create_mock_batchedstep",
    "create_mock_brainparams",
    "create_mock_pushblock_brain",
    "make_brain_parameters",
    "make_fake_trajectory",
    "setup_mock_brain",
    "simulate_rollout",
    "simulate_trajectory",
]
