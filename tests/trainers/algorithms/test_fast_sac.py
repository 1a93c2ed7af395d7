"""The gradients are written by hand, so each is held against autograd on the loss as a paper would write it."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.support.brains import behavior, stirred
from trainers.algorithms import FastSACTrainer, fast_sac
from trainers.errors import SettingsError
from trainers.settings import TrainerSettings
from trainers.testing import simulate_trajectory

ACTIONS = {"continuous": (3, ()), "discrete": (0, (3, 2)), "hybrid": (2, (4,))}
SMALL = {"batch_size": 16, "critic_hidden_units": 12, "buffer_init_steps": 0}
each_kind = pytest.mark.parametrize("kind", ACTIONS)


def new_trainer(kind, threaded=False, **hyperparameters):
    continuous, branches = ACTIONS[kind]
    spec = behavior([4], [2], continuous=continuous, branches=branches)
    settings = {"hyperparameters": SMALL | hyperparameters, "network_settings": {"hidden_units": 8}}
    return FastSACTrainer(spec, settings | {"threaded": threaded}), spec


def trainer_and_batch(kind):
    trainer, _ = new_trainer(kind)
    stirred(trainer.policy)
    generator, (size, branches) = torch.Generator().manual_seed(0), ACTIONS[kind]

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    for parameter in trainer.critic.parameters():
        parameter.data += 0.3 * normal(*parameter.shape)
    trainer.gradient_steps = 10**6  # Past the early exploration.
    trainer.critic.log_alpha[:] = torch.tensor([-1.0, -2.0])
    obs, forbidden = normal(16, 6), normal(2, 16, sum(branches)) > 0.7
    forbidden[:, :, [branch.start for branch in trainer.actor.spec.branch_slices]] = False
    choices = [F.one_hot(torch.randint(n, [16], generator=generator), n) for n in branches]
    taken = torch.cat([torch.ones(16, 1), *choices], 1)
    both = torch.cat([obs, normal(16, size).tanh()], 1)
    rest = normal(16), normal(16).abs(), normal(16, 6), forbidden[1], normal(16, 2, size)
    return trainer, fast_sac.Minibatch(obs, both, taken, forbidden[0], *rest)


def plain_q(ensemble, inputs):
    """[critics, N, outputs], one critic and one layer at a time."""
    found = []
    for member in range(2):
        x = inputs
        for weight, bias in zip(ensemble.weights, ensemble.biases, strict=True):
            x = F.layer_norm(x @ weight[member] + bias[member], [weight.shape[2]]).relu()
        found.append(x @ ensemble.head_weight[member].T + ensemble.head_bias[member].T)
    return torch.stack(found)


def plain_policy(trainer, ensemble, obs, forbidden, noise):
    """(each critic's Q of a sample, all outputs, the sample's log-probability, the log-probabilities of each branch)"""
    heads, branches = trainer.actor([obs[:, :4], obs[:, 4:]], None), trainer.actor.spec.branches
    inputs, log_prob, log_ps = obs, 0, []
    if heads.mean is not None:
        gaussian = torch.distributions.Normal(heads.mean, heads.log_std.clamp(-5, 1).exp())
        raw = heads.mean + gaussian.scale * noise
        inputs = torch.cat([obs, raw.tanh()], 1)
        log_prob = (gaussian.log_prob(raw) + 2 * raw.double().cosh().log().float()).sum(1)
    outputs = plain_q(ensemble, inputs)
    q = outputs[:, :, 0]
    if branches:
        log_ps = [each.log_softmax(1) for each in heads.logits.masked_fill(forbidden, -1e8).split(branches, 1)]
        q = q + (outputs[:, :, 1:] * torch.cat(log_ps, 1).exp().detach()).sum(2)
    return q, outputs, log_prob, log_ps


@each_kind
def test_the_critics_gradient_is_that_of_the_squared_error(kind):
    trainer, batch = trainer_and_batch(kind)
    next_q = plain_policy(trainer, trainer.critic.target, batch.next_obs, batch.next_forbidden, batch.noise[:, 0])[0]
    q = (plain_q(trainer.critic.q, batch.obs_and_action) * batch.taken).sum(2)
    loss = 0.5 * (q - (batch.rewards + batch.discounts * next_q.amin(0)).detach()).square().mean(1).sum()
    with torch.no_grad():
        found, _ = trainer.critic_gradient(batch)
    torch.testing.assert_close(found, trainer.optimizers["critic"].gradient(loss), rtol=1e-3, atol=1e-5)


@each_kind
def test_the_actors_gradient_is_that_of_its_loss(kind):
    trainer, batch = trainer_and_batch(kind)
    if trainer.actor.log_std_head:
        trainer.actor.log_std_head.weight.data *= 0.2  # Within its range, where the clamp does nothing.
        trainer.actor.log_std_head.bias.data[:] = -1
    q, outputs, log_prob, log_ps = plain_policy(
        trainer, trainer.critic.q, batch.obs, batch.forbidden, batch.noise[:, 1]
    )
    loss = math.exp(-1) * log_prob - q.mean(0)
    advantages = outputs[:, :, 1:].mean(0).detach()
    for log_p, branch in zip(log_ps, trainer.actor.spec.branch_slices, strict=True):
        best = (advantages / math.exp(-2)).masked_fill(batch.forbidden, -1e8)[:, branch].softmax(1)
        loss = loss + (log_p.exp() * (math.exp(-2) * log_p - advantages[:, branch])).sum(1)
        loss = loss - fast_sac._CROSS_ENTROPY_WEIGHT * (best * log_p).sum(1)
    with torch.no_grad():
        found, _ = trainer.actor_gradient(batch)
    torch.testing.assert_close(found, trainer.optimizers["actor"].gradient(loss.mean()), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("shared", "steps", "expected"), [(3, 0, 0), (0, 0, 1.6 * 2**0.5), (0, 30_000, 1.6 * 2**0.5 / math.e)]
)
def test_large_actions_cost_only_while_the_critics_disagree_and_the_run_is_young(shared, steps, expected):
    noise = torch.randn(3, 5000, 2, generator=torch.Generator().manual_seed(0))
    by_critic = noise[:2] + shared * noise[2]
    assert fast_sac.action_penalty(by_critic, steps).item() == pytest.approx(expected, rel=0.03)
    assert fast_sac.action_penalty(0 * by_critic, steps) == 0


def test_the_penalty_adds_the_gradient_of_half_the_squared_action(monkeypatch):
    trainer, batch = trainer_and_batch("continuous")
    trainer.actor.log_std_head.weight.data.zero_()
    found = []
    for penalty in (0, 3):
        monkeypatch.setattr(fast_sac, "action_penalty", lambda *_, penalty=penalty: penalty)
        with torch.no_grad():
            found.append(trainer.actor_gradient(batch)[0].clone())
    outputs, _ = trainer._dense_actor.run(batch.obs)
    action = (outputs[:, :3] + outputs[:, 3:].exp() * batch.noise[:, 1]).tanh()
    expected = trainer.optimizers["actor"].gradient(3 * action.square().sum(1).mean() / 2)
    torch.testing.assert_close(found[1] - found[0], expected, rtol=1e-3, atol=1e-5)


def test_a_deviation_beyond_its_range_is_led_back_and_never_further_out():
    trainer, batch = trainer_and_batch("continuous")
    trainer.actor.log_std_head.weight.data.zero_()
    trainer.actor.log_std_head.bias.data[:] = torch.tensor([-9.0, 4.0, 4.0])
    with torch.no_grad():
        trainer.actor_gradient(batch)
    low, *high = trainer._gradients["actor"][1][trainer.actor.log_std_head.bias].tolist()
    assert low < 0 < min(high)


def test_while_the_critic_is_untrained_alpha_stays_high_though_the_noise_is_above_its_target():
    trainer, spec = new_trainer("continuous", steps_per_update=1)
    trajectory, rng = simulate_trajectory(300, spec), np.random.default_rng(0)
    trajectory.columns["actions_pre"] = rng.normal(size=(300, 3)).astype(np.float32)
    trajectory.columns["rewards"] = trajectory.columns["actions_pre"][:, 0].copy()
    trainer.process_trajectory(trajectory)
    while not trainer.rows_until_update():
        trainer.update()
    assert trainer.statistics()["Policy/Continuous Entropy Coeff"] == pytest.approx(0.3 * math.exp(-0.3), rel=0.02)


@pytest.mark.parametrize(("steps", "rises"), [(0, True), (10**6, False)])
def test_choices_are_kept_nearly_random_only_at_first(steps, rises):
    trainer, batch = trainer_and_batch("discrete")
    trainer.actor.logits.weight.data.zero_()
    trainer.actor.logits.bias.data[:] = torch.tensor([2.0, 0, 0, 2, 0])  # Under 60% of a random policy's entropy.
    trainer.gradient_steps = steps
    with torch.no_grad():
        _, (_, excess) = trainer.actor_gradient(batch)
    assert (excess < 0) == rises


def test_a_fast_game_with_few_gradient_steps_also_gets_less_noise():
    trainer, spec = new_trainer("continuous", steps_per_update=2000)
    trainer.process_trajectory(simulate_trajectory(8000, spec))
    trainer.update()
    assert trainer.gradient_steps == 3
    assert trainer.statistics()["Policy/Continuous Entropy Coeff"] == pytest.approx(0.3 / math.e, rel=0.02)


def test_late_in_a_run_no_alpha_stays_high():
    trainer, spec = new_trainer("hybrid")
    trainer.critic.log_alpha.zero_()
    trainer.gradient_steps = 10**6
    trainer.process_trajectory(simulate_trajectory(30, spec))
    trainer.update()
    assert trainer.critic.log_alpha.exp().max() < 0.00201


def test_threaded_it_lets_a_fast_game_play_on_until_the_least_ratio_is_reached():
    trainer, spec = new_trainer("discrete", threaded=True, steps_per_update=0.5, max_steps_per_update=10)
    trainer.process_trajectory(simulate_trajectory(1000, spec))
    assert trainer.rows_while_updating() > 0
    trainer.process_trajectory(simulate_trajectory(3000, spec))
    while not trainer.rows_while_updating():
        trainer.update()
    assert 200 <= trainer.gradient_steps < 400 and trainer.rows_until_update() == 0


def test_threaded_it_gives_a_slow_game_all_the_steps_that_are_due_and_no_more():
    trainer, spec = new_trainer("discrete", threaded=True, steps_per_update=0.5, max_steps_per_update=10)
    trainer.process_trajectory(simulate_trajectory(60, spec))
    while not trainer.rows_until_update():
        trainer.update()
    assert trainer.gradient_steps == pytest.approx(120, abs=1)


@each_kind
def test_a_restored_trainer_takes_the_very_same_steps(kind, tmp_path):
    (first, spec), (second, _) = (new_trainer(kind, save_replay_buffer=True) for _ in range(2))
    first.process_trajectory(simulate_trajectory(31, spec))
    first.update()
    first.save_beside(tmp_path)
    second.load_state_dict(first.state_dict())
    second.load_beside(tmp_path)
    for trainer in (first, second):
        trainer.process_trajectory(simulate_trajectory(20, spec))
        trainer.update()
    np.testing.assert_equal(first.state_dict(), second.state_dict())


@pytest.mark.parametrize(("interrupted", "steps"), [(True, 2), (False, 3)])
def test_returns_are_longer_once_the_game_has_ended_an_episode_early(interrupted, steps):
    trainer, spec = new_trainer("continuous", adaptive_gamma=False)
    for length in (200, 100):
        trajectory = simulate_trajectory(length, spec)
        trajectory.columns["dones"][-1], trajectory.columns["max_step"][-1] = not interrupted, interrupted
        trainer.process_trajectory(trajectory)
    assert trainer.minibatches(1)[0].discounts.median() == pytest.approx(0.99**steps)


def test_what_it_cannot_learn_is_refused_with_a_remedy():
    with pytest.raises(SettingsError, match=r"only vectors[\s\S]*fast_ppo"):
        FastSACTrainer(behavior([40, 40, 3], continuous=1))
    with pytest.raises(SettingsError, match="no memory and no reward signal but extrinsic; use trainer_type auto"):
        TrainerSettings.of(
            {"trainer_type": "fast_sac", "network_settings": {"memory": {}}, "reward_signals": {"rnd": {}}}
        )
