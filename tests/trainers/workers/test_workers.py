from functools import partial

import numpy as np
import pytest

from envs.games.ball import Ball
from envs.games.memory import Memory
from trainers.errors import PlayCoachError
from trainers.workers import RolloutWorker


def test_a_rollout_worker_waits_for_a_policy_and_then_fills_its_quota():
    from trainers.policy import Policy

    worker = RolloutWorker(Ball())
    ((key, spaces),) = worker.sample().new_behaviors.items()
    worker.add_policy(key, Policy(spaces, {"time_horizon": 5, "network_settings": {"normalize": True}}, 0))
    rollout = worker.sample(100)
    assert (rollout.count, rollout.env_steps, rollout.met_quota) == (120, 11, True)
    assert worker.get_filters(flush_after=True)[f"{key}/obs_0"].buffer.n == 132
    assert worker.get_filters()[f"{key}/obs_0"].buffer.n == 0
    worker.reset()
    assert worker.sample(1).env_steps == 6
    with pytest.raises(PlayCoachError, match="make_trainer"):
        worker.compute_gradients(rollout)


def test_a_rollout_worker_learns_from_its_own_gradients():
    from trainers.algorithms import PPOTrainer

    memory = {"memory_size": 32, "sequence_length": 16}
    config = {
        "hyperparameters": {"learning_rate": 0.01},
        "network_settings": {"hidden_units": 32, "num_layers": 1, "memory": memory},
    }
    worker = RolloutWorker(Memory(agents=64), partial(PPOTrainer, config=config))
    for _ in range(40):
        rollout = worker.sample(2000)
        before = worker.get_weights()
        gradients, _ = worker.compute_gradients(rollout)
        np.testing.assert_equal(worker.get_weights(), before)
        worker.apply_gradients(gradients)
    assert np.mean([trajectory.episode.reward for trajectory in rollout.trajectories]) > 0.9


def test_weights_and_filters_that_arrive_before_their_behavior_are_kept_for_it():
    from trainers.algorithms import PPOTrainer

    config = {"network_settings": {"normalize": True}}
    first, late = (RolloutWorker(Ball(), partial(PPOTrainer, config=config, seed=seed)) for seed in (0, 1))
    first.sample(500)
    late.set_weights(first.get_weights()), late.sync_filters(first.get_filters())
    late.sample(1)
    np.testing.assert_equal(late.get_weights(), first.get_weights())
    assert late.filters[f"{Ball.KEY}/obs_0"].count > first.filters[f"{Ball.KEY}/obs_0"].count
