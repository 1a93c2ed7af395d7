import copy
import logging

import numpy as np
import pytest
import torch
from torch import distributions

from envs.games.archery import Archery
from envs.games.grid import Grid
from envs.games.memory import Memory
from tests.support.brains import LSTM, behavior, network
from tests.support.training import changed, recent, train
from trainers.algorithms import SACTrainer
from trainers.errors import PlayCoachError, SettingsError
from trainers.policy.checkpoint import decode_checkpoint, encode_checkpoint
from trainers.testing import simulate_trajectory

QUICK = {
    "trainer_type": "sac",
    "hyperparameters": {
        "batch_size": 64,
        "learning_rate": 0.005,
        "init_entcoef": 0.02,
        "steps_per_update": 8,
        "tau": 0.05,
    },
    "network_settings": {"hidden_units": 32, "num_layers": 2},
    "reward_signals": {"extrinsic": {"gamma": 0.3}},
    "max_steps": 12_000,
}


def stir(trainer):
    for optimizer in trainer.optimizers.values():
        optimizer.vector.add_(0.1 * torch.randn(len(optimizer.vector), generator=torch.Generator().manual_seed(0)))


def slow_losses(trainer, row, noise):
    """One row, from the definitions."""
    spec, critic, alpha = trainer.actor.spec, trainer.critic, trainer.critic.log_alpha.exp()
    obs, next_obs = ([torch.tensor(sensor) for sensor in sensors] for sensors in (row.obs, row.next_obs))
    heads, taken = trainer.actor(obs, None), torch.tensor(row["actions_pre"])
    log_pi, sample, pressed = torch.zeros(()), None, None
    if spec.continuous:
        normal = distributions.Normal(heads.mean, heads.log_std.exp())
        raw = normal.mean + normal.stddev * noise
        sample, pressed = raw.tanh(), taken[:, : spec.continuous].tanh()
        log_pi = (normal.log_prob(raw) - (1 - sample**2).log()).sum()
    forbidden = torch.tensor(row["action_mask"][0]) if spec.branches else None
    branches = [distributions.Categorical(logits=heads.logits[0, b] - 1e8 * forbidden[b]) for b in spec.branch_slices]

    def q_of(network, action):
        outputs = network(network.body.perceive(obs), action, None)[0, 0]
        return [outputs[b] for b in spec.branch_slices] or outputs[0]

    def expectation(q):
        return sum(branch.probs @ values for branch, values in zip(branches, q, strict=True)) if branches else q

    def chosen(q):
        return sum(v[int(a)] for v, a in zip(q, taken[0, spec.continuous :], strict=True)) / len(q) if branches else q

    target = 2 * row["rewards"][0] + 0.9 * (not row["dones"][0]) * critic.target(critic.target.body(next_obs, None)[0])
    q_loss = sum(0.5 * (chosen(q_of(q, pressed)) - target) ** 2 for q in (critic.q1, critic.q2))
    bonus = sum(a * branch.entropy() for a, branch in zip(alpha[1:], branches, strict=True))
    worth = min(expectation(q_of(q, sample)) for q in (critic.q1, critic.q2))
    value_target = (worth + bonus) / max(len(branches), 1) - alpha[0] * log_pi
    value_loss = 0.5 * (critic.value(critic.value.body(obs, None)[0]) - value_target) ** 2
    q1 = expectation(q_of(critic.q1, sample))
    policy_loss = (alpha[0] * log_pi - q1 if spec.continuous else 0) + (-bonus - q1 if branches else 0)
    alpha_loss = -critic.log_alpha[0] * (log_pi - spec.continuous)
    for log_alpha, branch, size in zip(critic.log_alpha[1:], branches, spec.branches, strict=True):
        alpha_loss = alpha_loss - log_alpha * (0.2 * np.log(size) - branch.entropy()) / len(branches)
    return (policy_loss + alpha_loss).item(), (q_loss + value_loss).item()


@pytest.mark.parametrize(("continuous", "branches"), [(2, []), (0, [3, 2]), (2, [3, 2])])
def test_the_losses_equal_a_row_by_row_version(continuous, branches):
    brain, rng = behavior([3], continuous=continuous, branches=branches), np.random.default_rng(0)
    signals = {"reward_signals": {"extrinsic": {"gamma": 0.9, "strength": 2}}, "hyperparameters": {"init_entcoef": 0.5}}
    trainer = SACTrainer(brain, signals | network())
    stir(trainer)
    for interrupted in (False, True):
        trajectory = simulate_trajectory(3, brain, 0, interrupted)
        trajectory.frames[0][:], trajectory.columns["rewards"][:] = rng.normal(size=(4, 3)), rng.normal(size=3)
        choices = rng.integers(2, size=(3, len(branches)))
        trajectory.columns["actions_pre"][:] = np.hstack([rng.normal(size=(3, continuous)), choices])
        if branches:
            trajectory.columns["action_mask"][0, 2] = True
        trainer.process_trajectory(trajectory)
    batch = trainer.buffer.sample(30)
    noise = torch.tensor(copy.deepcopy(trainer.rng).standard_normal((30, continuous), np.float32))
    totals = trainer.compute_losses(batch)[0]
    expected = np.mean([slow_losses(trainer, batch[row], noise[row]) for row in range(30)], axis=0)
    assert [totals["actor"].item(), totals["critic"].item()] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("start", "period"), [(0, 1), (50, 7), (0, 0.25)])
def test_there_is_a_gradient_step_for_every_steps_per_update(start, period):
    brain = behavior([1], continuous=1)
    given = {"batch_size": 20, "buffer_init_steps": start, "steps_per_update": period}
    trainer, updates = SACTrainer(brain, {"hyperparameters": given} | network()), 1
    for length in (19, 1, 30, 1, 7, 70):
        trainer.process_trajectory(simulate_trajectory(length, brain, 0))
        while not trainer.rows_until_update():
            trainer.update()
        while trainer.step >= 20 and (trainer.step - start) / updates > period:
            updates += 1
        assert trainer.policy.version == updates - 1
    assert updates > 10


@pytest.mark.parametrize(("interrupted", "expected"), [(False, 1), (True, 2)])
def test_an_interruption_is_bootstrapped_and_a_termination_is_not(interrupted, expected):
    brain = behavior([1], branches=[1])
    config = changed(QUICK, reward_signals__extrinsic__gamma=0.5, hyperparameters__steps_per_update=0.5)
    trainer = SACTrainer(brain, changed(config, hyperparameters__batch_size=1, hyperparameters__tau=0.2))
    for _ in range(120):
        trainer.process_trajectory(simulate_trajectory(1, brain, 0, interrupted))
        stats = trainer.update()
    assert stats["Policy/Extrinsic Value"] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.slow
def test_hybrid_actions_are_learned(prioritized):
    config = changed(QUICK, hyperparameters__prioritized_replay=prioritized)
    trainer, episodes, _ = train(Archery(), config, until=lambda episodes: recent(episodes, 100) > 0.88)
    assert recent(episodes, 100) > 0.88
    assert (trainer.buffer.sample(200)["weights"].min() < 0.9) == prioritized


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.slow
def test_an_lstm_learns_to_remember(prioritized):
    config = changed(
        QUICK,
        network_settings={"hidden_units": 32, "num_layers": 1, "memory": {"memory_size": 32, "sequence_length": 12}},
        hyperparameters__batch_size=240,
        hyperparameters__steps_per_update=16,
        hyperparameters__init_entcoef=0.1,
        hyperparameters__prioritized_replay=prioritized,
    )
    assert recent(train(Memory(), config, until=lambda episodes: recent(episodes, 100) > 0.9)[1], 100) > 0.9


def played(trainer, brain, steps):
    trainer.process_trajectory(simulate_trajectory(steps, brain))
    return trainer.update()


def restored_from(trainer, brain, config):
    restored = SACTrainer(brain, config, seed=5)
    restored.load_state_dict(decode_checkpoint(encode_checkpoint(trainer.state_dict()), "test"))
    return restored


def test_with_its_saved_buffer_a_restored_trainer_learns_on_exactly_as_the_original(tmp_path):
    brain = behavior([3], continuous=1, branches=[2])
    config = {"hyperparameters": {"batch_size": 8, "steps_per_update": 10, "save_replay_buffer": True}} | network(
        **LSTM
    )
    config["reward_signals"] = {"extrinsic": {}, "curiosity": network(), "rnd": network(normalize=True)}
    original = SACTrainer(brain, config)
    played(original, brain, 33)
    original.save_beside(tmp_path)
    restored = restored_from(original, brain, config)
    restored.load_beside(tmp_path)
    for trainer in (original, restored):
        assert "Losses/RND Loss" in played(trainer, brain, 25)
    np.testing.assert_equal(restored.state_dict(), original.state_dict())


def test_without_its_buffer_it_keeps_what_it_knew_until_the_buffer_has_filled_again(tmp_path, caplog):
    brain = behavior([3], continuous=1)
    config = {"hyperparameters": {"batch_size": 8, "steps_per_update": 50, "save_replay_buffer": True}} | network()
    original = SACTrainer(brain, config)
    coefficient = played(original, brain, 400)["Policy/Continuous Entropy Coeff"]
    restored = restored_from(restored_from(original, brain, config), brain, config)
    (tmp_path / "last_replay_buffer.npz").write_bytes(b"PK\3\4 and no more")
    with caplog.at_level(logging.WARNING):
        restored.load_beside(tmp_path)
    assert "cannot be used" in caplog.text and restored.critic.log_alpha.exp().item() == coefficient != 1
    assert played(restored, brain, 450) == {}
    np.testing.assert_equal(restored.policy.get_weights(), original.policy.get_weights())
    assert played(restored, brain, 1) and restored.policy.version == original.policy.version + 1


def test_an_update_that_gives_nan_is_undone():
    brain = behavior([3], continuous=1)
    trainer, trajectory = SACTrainer(brain, {"hyperparameters": {"batch_size": 4}}), simulate_trajectory(8, brain)
    trajectory.columns["rewards"][:] = np.nan
    trainer.process_trajectory(trajectory)
    before = trainer.state_dict()
    with pytest.raises(PlayCoachError, match="NaN"):
        trainer.update()
    for part in ("policy", "critic", "optimizers"):
        np.testing.assert_equal(trainer.state_dict()[part], before[part])


@pytest.mark.parametrize("trainer_type", ["sac", "ppo"])
@pytest.mark.slow
def test_a_buffer_that_cannot_fit_is_refused_with_the_first_trajectory(trainer_type):
    config = {"trainer_type": trainer_type, "hyperparameters": {"buffer_size": 10**9 // 4}, "max_steps": 10**9}
    with pytest.raises(SettingsError, match=r"buffer_size of 250,000,000 needs about [\d,]{5,}\.\d GiB"):
        train(Grid(), config)
