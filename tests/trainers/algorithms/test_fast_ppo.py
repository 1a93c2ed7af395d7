import numpy as np
import pytest

from envs.games import game_class
from tests.support.brains import behavior
from tests.support.training import recent, train
from trainers.algorithms import FastPPOTrainer
from trainers.testing import simulate_trajectory
from trainers.trajectory import TrajectoryBatch

SPEC = behavior([3], continuous=2, branches=[3])


def filled(**hyperparameters):
    """A trainer that has played some steps with noisy rewards."""
    settings = {"batch_size": 16, "buffer_size": 60} | hyperparameters
    trainer = FastPPOTrainer(SPEC, {"hyperparameters": settings, "network_settings": {"hidden_units": 8}})
    refill(trainer, 1.0)
    return trainer


def refill(trainer, noise):
    rng = np.random.default_rng(trainer.step)
    for _ in range(64):
        trajectory = simulate_trajectory(1, SPEC)
        trajectory.columns["rewards"] = np.float32(noise * rng.normal(size=1))
        trajectory.columns["actions_pre"] = np.float32([[*rng.normal(size=2), rng.integers(3)]])
        trainer.process_trajectory(trajectory)


@pytest.mark.parametrize(("played", "epochs"), [(0, 10), (1000, 2)])
def test_it_passes_over_a_buffer_until_the_next_one_is_full(played, epochs):
    trainer = filled()
    trainer.rows_played = lambda: played
    assert trainer.update()["Policy/Epochs"] == epochs


def test_steps_of_an_older_policy_are_weighed_by_how_much_likelier_they_are_now():
    trainer = filled()
    trajectories = TrajectoryBatch.of([simulate_trajectory(3, SPEC)])
    trajectories.columns["signal_rewards"] = np.ones((3, 1), np.float32)
    batch, _ = trainer.prepare(trajectories)
    trainer._start_from_current_policy(batch)
    now = batch["action_probs"].copy()
    batch["advantages"] = np.ones((3, 1), np.float32)
    batch["action_probs"] = now - np.float32(np.log([[1], [0.5], [10]]) / 3)
    trainer._start_from_current_policy(batch)
    np.testing.assert_allclose(batch["advantages"][:, 0], [1, 0.5, 2], rtol=1e-5)
    np.testing.assert_array_equal(batch["action_probs"], now)


def test_a_leap_is_taken_back_and_the_next_step_is_smaller():
    trainer = filled(learning_rate=1.0)
    before, first = trainer.policy.get_weights(), trainer.update()
    assert first["Policy/Approx KL"] > 1
    np.testing.assert_equal(trainer.policy.get_weights(), before)
    refill(trainer, 1.0)
    assert trainer.update()["Policy/Learning Rate"] == pytest.approx(first["Policy/Learning Rate"] / 1.5)


def test_with_nothing_left_to_learn_it_stops_moving():
    trainer = filled()
    assert trainer.update()["Policy/Learning Rate"] == 1e-3
    refill(trainer, 1e-4)
    assert trainer.update()["Policy/Learning Rate"] < 1e-5


@pytest.mark.parametrize(("interrupted", "horizon"), [(True, 10), (False, 40)])
def test_it_looks_beyond_the_longest_episode_only_if_the_game_ends_episodes_early(interrupted, horizon):
    trainer = FastPPOTrainer(SPEC, {"hyperparameters": {"batch_size": 8, "buffer_size": 16, "num_epoch": 1}})
    for length in (20, 10):
        trajectory = simulate_trajectory(length, SPEC)
        trajectory.columns["dones"][-1], trajectory.columns["max_step"][-1] = not interrupted, interrupted
        trainer.process_trajectory(trajectory)
    assert trainer.update()["Policy/Gamma"] == pytest.approx(1 - 1 / horizon)


@pytest.mark.slow
def test_auto_learns_what_only_a_group_is_paid_for():
    settings = {"trainer_type": "auto", "hyperparameters": {"updates_per_step": 0.03}, "max_steps": 20_000}
    trainer, episodes, _ = train(
        game_class("sacrifice")(0), settings, lambda done: recent(done, field="group_reward") > 0.95
    )
    assert trainer.settings.trainer_type == "fast_poca" and recent(episodes, field="group_reward") > 0.95
