"""Each gradient is compared with that of the loss as a paper would write it, and tasks with a future are learned."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from envs.games.maze import Maze
from tests.support.brains import behavior, stirred
from tests.support.demos import maze_demo
from trainers.algorithms import FastSACTrainer, fast_sac
from trainers.algorithms.losses import fast_sac as losses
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
    forbidden = normal(16, sum(branches)) > 0.7
    forbidden[:, [branch.start for branch in trainer.actor.spec.branch_slices]] = False
    choices = [F.one_hot(torch.randint(n, [16], generator=generator), n).float() for n in branches]
    actions = normal(16, size).tanh() if size else None, torch.cat(choices, 1) if branches else None
    return trainer, fast_sac.Minibatch([normal(16, 4), normal(16, 2)], None, forbidden, *actions, normal(16))


def actor_loss(trainer, batch):
    perception = trainer.actor.body.perceive(batch.obs)
    return trainer.actor_loss(batch, perception, trainer.critic.q(perception.parts, batch.continuous))


def next_noise(trainer, rows):
    return torch.tensor(copy.deepcopy(trainer.rng).standard_normal((rows, trainer.actor.spec.continuous), np.float32))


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
        gaussian = torch.distributions.Normal(heads.mean, heads.log_std.exp())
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
@pytest.mark.parametrize("exploring", [0, 1])
def test_the_target_is_the_lower_critics_value_after_the_rewards_or_their_mean_while_exploring(kind, exploring):
    trainer, batch = trainer_and_batch(kind)
    noise, obs = next_noise(trainer, 16), torch.cat(batch.obs, 1)
    next_q = plain_policy(trainer, trainer.critic.target, obs, batch.forbidden, noise)[0]
    policy, _ = trainer._policy(trainer.actor.body.perceive(batch.obs), batch.forbidden)
    rewards, discounts = torch.arange(16.0), torch.linspace(0, 1, 16)
    found = losses.td_target(rewards, discounts, trainer.critic.target(batch.obs, policy.continuous), policy, exploring)
    later = next_q.mean(0) if exploring and kind == "discrete" else torch.minimum(*next_q)
    torch.testing.assert_close(found, rewards + discounts * later, rtol=1e-3, atol=1e-4)


@each_kind
def test_the_actors_gradient_is_that_of_its_loss(kind):
    trainer, batch = trainer_and_batch(kind)
    noise, obs = next_noise(trainer, 16), torch.cat(batch.obs, 1)
    if trainer.actor.log_std_head:
        trainer.actor.log_std_head.weight.data *= 0.2
    q, outputs, log_prob, log_ps = plain_policy(trainer, trainer.critic.q, obs, batch.forbidden, noise)
    loss = math.exp(-1) * log_prob - q.mean(0)
    advantages = outputs[:, :, 1:].mean(0).detach()
    for log_p, branch in zip(log_ps, trainer.actor.spec.branch_slices, strict=True):
        best = (advantages / math.exp(-2)).masked_fill(batch.forbidden, -1e8)[:, branch].softmax(1)
        loss = loss + (log_p.exp() * (math.exp(-2) * log_p - advantages[:, branch])).sum(1)
        loss = loss - losses._CROSS_ENTROPY_WEIGHT * (best * log_p).sum(1)
    found = trainer.optimizers["actor"].gradient(actor_loss(trainer, batch)[0])
    torch.testing.assert_close(found, trainer.optimizers["actor"].gradient(loss.mean()), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("shared", "steps", "expected"), [(3, 0, 0), (0, 0, 1.6 * 2**0.5), (0, 30_000, 1.6 * 2**0.5 / math.e)]
)
def test_large_actions_cost_only_while_the_critics_disagree_and_the_run_is_young(shared, steps, expected):
    noise = torch.randn(3, 5000, 2, generator=torch.Generator().manual_seed(0))
    by_critic = 2 * (noise[:2] + shared * noise[2])
    assert losses.action_penalty(by_critic, steps).item() == pytest.approx(expected, rel=0.03)
    assert losses.action_penalty(0 * by_critic, steps) == 0


@pytest.mark.parametrize(
    ("actions", "first_horizon", "later_horizon", "times_the_penalty"),
    [(3, 100, 200, 1), (6, 50, 100, 2), (9, 50, 50, 3), (40, 50, 50, 3)],
)
def test_among_many_actions_it_looks_less_far_and_pulls_them_harder(
    actions, first_horizon, later_horizon, times_the_penalty
):
    settings = {"reward_signals": {"extrinsic": {"gamma": 0.995}}}
    returns, horizons = FastSACTrainer(behavior([4], continuous=actions), settings).returns, []
    for steps in (10_000, 90_000):
        returns.add("a", np.ones(steps), True, True)
        horizons.append(1 / (1 - returns.gamma))
    assert horizons == pytest.approx([first_horizon, later_horizon])
    opposed = torch.tensor([1.0, -1])[:, None, None].expand(2, 5, actions)
    assert losses.action_penalty(opposed, 0).item() == pytest.approx(1.6 * times_the_penalty)


@pytest.mark.parametrize(("has_teacher", "horizon"), [(False, 20.3), (True, 100)])
def test_a_beginner_looks_near_until_it_gets_a_teacher(tmp_path, has_teacher, horizon):
    first = FastSACTrainer(Maze.SPEC)
    first.returns.add("a", np.zeros(1000), True, True)
    settings = {"behavioral_cloning": {"demo_path": str(maze_demo(tmp_path))}} if has_teacher else {}
    resumed = FastSACTrainer(Maze.SPEC, settings)
    resumed.returns.load_state_dict(first.returns.state_dict())
    assert 1 / (1 - resumed.returns.gamma) == pytest.approx(horizon, abs=0.1)


def test_the_penalty_adds_the_gradient_of_half_the_squared_action(monkeypatch):
    monkeypatch.setattr(losses, "action_penalty", lambda *_: 3)
    actions, slopes = torch.tensor([[0.5, -1.0]], requires_grad=True), torch.tensor([[[1.0, 0]], [[3.0, 0]]])
    losses.continuous_loss(actions, slopes, 0).backward()
    assert actions.grad.tolist() == [[3 * 0.5 - 2, 3 * -1]]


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
    _, (_, excess) = actor_loss(trainer, batch)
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
    trainer.critic.target.head_weight.data.zero_()
    expected = sum(0.99**step for step in range(steps)) / trainer.returns.scale
    assert trainer.minibatches(1)[0].targets.median() == pytest.approx(expected)


def test_what_it_cannot_learn_is_refused_with_a_remedy():
    with pytest.raises(SettingsError, match="no memory and no reward_signals without extrinsic; use trainer_type auto"):
        TrainerSettings.of(
            {"trainer_type": "fast_sac", "network_settings": {"memory": {}}, "reward_signals": {"rnd": {}}}
        )


def learned_values(episodes, **hyperparameters):
    """Q of each step of the first of these episodes, which are (states, choices, rewards, forbidden, terminated).

    A state is a number below 6, which the agent sees as a one-hot code. The last one follows the last step.
    """
    spec = behavior([6], branches=[2])
    quick = {"batch_size": 32, "critic_hidden_units": 32, "steps_per_update": 1, "tau": 0.3, "learning_rate": 0.005}
    settings = SMALL | quick | {"adaptive_gamma": False, "n_step": 1, "n_step_without_ends": 1} | hyperparameters
    trainer = FastSACTrainer(spec, {"hyperparameters": settings, "reward_signals": {"extrinsic": {"gamma": 0.5}}})
    trainer.gradient_steps, trajectories = 20_000, []  # Past the early exploration.
    for states, choices, rewards, forbidden, terminated in episodes:
        trajectories.append(trajectory := simulate_trajectory(len(choices), spec, 0, not terminated))
        trajectory.frames[0][:] = np.eye(6)[states]
        trajectory.columns["actions_pre"][:, 0], trajectory.columns["rewards"][:] = choices, rewards
        trajectory.columns["action_mask"][:, 1] = forbidden
    while trainer.step < 300:
        for trajectory in trajectories:
            trainer.process_trajectory(trajectory)
    while not trainer.rows_until_update():
        trainer.update()
    return trainer.estimate_values(trajectories[0])


@pytest.mark.parametrize("n_step", [1, 3])
def test_a_reward_at_the_end_reaches_the_steps_before_it(n_step):
    """With 3, the first step's value still takes the target network, and the second's only the sum."""
    episode = [0, 1, 2, 3, 4], [0] * 4, [0, 0, 1, 8], True, True
    found = learned_values([episode], n_step=n_step, n_step_without_ends=n_step)
    assert found == pytest.approx([1.25, 2.5, 5, 8], abs=0.15)


@pytest.mark.parametrize(("terminated", "value"), [(True, 1), (False, 2)])
def test_an_interruption_has_a_future_and_a_termination_has_none(terminated, value):
    episodes = [([0, 0], [choice], [1], False, terminated) for choice in (0, 1)]
    assert learned_values(episodes) == pytest.approx([value], abs=0.1)


def test_a_choice_that_the_next_step_forbids_adds_nothing_to_this_one():
    """State 1 looks the same whether or not its better choice is allowed. After state 0, it never is."""
    barred, free = ([0, 1, 2], [0, 0], [0, 1], True, True), ([3, 1, 2], [0, 1], [0, 5], [True, False], True)
    assert learned_values([barred, free]) == pytest.approx([0.5, 1], abs=0.15)
