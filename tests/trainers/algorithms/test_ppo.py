import copy
import itertools

import numpy as np
import pytest
import torch

from envs.games import game_class
from envs.games.archery import Archery
from envs.games.memory import Memory
from envs.spaces import BehaviorSpaces
from tests.support.brains import behavior, network
from tests.support.toys import ECHO, Echo
from tests.support.training import changed, new_trainer, train
from trainers.algorithms import PPOTrainer
from trainers.algorithms.base import merged
from trainers.algorithms.losses.ppo import approx_kl, clipped_policy_loss, gae
from trainers.algorithms.optimizer import FlatAdam
from trainers.errors import PlayCoachError
from trainers.policy.checkpoint import decode_checkpoint, encode_checkpoint
from trainers.settings import TrainerSettings
from trainers.system.devices import choose_device
from trainers.testing import create_mock_3dball_brain, simulate_rollout, simulate_trajectory
from trainers.training.hardware import suits_gpu, use_threads_for
from trainers.workers import RolloutWorker


def test_gae_equals_the_discounted_sum_of_td_errors():
    rng, gamma, lam, lengths = np.random.default_rng(0), 0.9, 0.8, np.array([1, 5, 3, 1, 4])
    reward, value, last = rng.normal(size=14), rng.normal(size=14), rng.normal(size=5)
    expected = []
    for start, length, following in zip(lengths.cumsum() - lengths, lengths, last, strict=True):
        r, v = reward[start : start + length], [*value[start : start + length], following]
        expected += [
            sum((gamma * lam) ** (k - t) * (r[k] + gamma * v[k + 1] - v[k]) for k in range(t, length))
            for t in range(length)
        ]
    np.testing.assert_allclose(gae(reward, value, last, lengths, gamma, lam), expected, rtol=1e-5)


def test_each_dimension_has_its_own_clipped_ratio_and_padding_is_left_out():
    ratios, advantage = (torch.tensor([[2.0, 0.5], [2.0, 0.5], [np.nan, 1]]), torch.tensor([[1.0], [-1.0], [9.0]]))
    loss = clipped_policy_loss(ratios.log(), torch.zeros(3, 2), advantage, 0.2, torch.tensor([True, True, False]))
    assert loss.item() == pytest.approx(-(1.2 + 0.5 - 2.0 - 0.8) / 4)


def test_the_policy_loss_has_the_gradient_of_the_textbook_form():
    generator = torch.Generator().manual_seed(0)
    change, advantage = torch.randn(50, 3, generator=generator) / 3, torch.randn(50, 1, generator=generator)
    change[:5] = 0
    ratio = change.requires_grad_().exp()
    textbook = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
    ours = clipped_policy_loss(change, torch.zeros(50, 3), advantage, 0.2, None)
    torch.testing.assert_close(torch.autograd.grad(ours, change), torch.autograd.grad(textbook, change))


def test_the_policy_is_final_before_the_critic_starts_to_learn():
    brain = create_mock_3dball_brain()
    trainer = PPOTrainer(brain)
    trainer.process_trajectory(simulate_trajectory(30, brain))
    vectors = [[optimizer.vector.clone() for optimizer in trainer.optimizers.values()]]
    stages = trainer.update_in_stages()
    first = next(stages)
    vectors.append([optimizer.vector.clone() for optimizer in trainer.optimizers.values()])
    assert {"Losses/Policy Loss", "Losses/Value Loss"} <= (first | merged(stages)).keys()
    vectors.append([optimizer.vector for optimizer in trainer.optimizers.values()])
    changed = [[not a.equal(b) for a, b in zip(*pair, strict=True)] for pair in itertools.pairwise(vectors)]
    assert changed == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("options", "norm"), [({"weight_decay": 0}, None), ({"betas": (0.5, 0.9), "weight_decay": 1}, 0.2)]
)
def test_flat_adam_equals_torchs(options, norm):
    torch.manual_seed(0)
    ours = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))
    theirs = copy.deepcopy(ours)
    flat = FlatAdam(ours.parameters(), **options, max_grad_norm=norm)
    usual = torch.optim.AdamW(theirs.parameters(), 0.01, **options)
    for x in torch.randn(20, 5, 3):
        flat.step(flat.gradient(ours(x).square().mean()), 0.01)
        usual.zero_grad(), theirs(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), norm or np.inf)
        usual.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def collected(game, config, rows):
    trainer = PPOTrainer(game.SPEC, config)
    worker = RolloutWorker(game)
    worker.add_policy(game.KEY, trainer.policy)
    return trainer, worker, worker.sample(rows).trajectories


def test_the_whole_loss_equals_a_row_by_row_version():
    config = {
        "time_horizon": 3,
        "hyperparameters": {"beta": 0.1, "lambd": 0.7},
        "reward_signals": {"extrinsic": {"gamma": 0.9, "strength": 2}},
    }
    trainer, _, trajectories = collected(Archery(), config | network(), 60)
    for optimizer in trainer.optimizers.values():
        optimizer.vector.add_(0.1 * torch.randn(len(optimizer.vector), generator=torch.Generator().manual_seed(0)))

    def value(obs):
        return trainer.critic(trainer.critic.body([torch.tensor(o)[None] for o in obs], None)[0]).item()

    steps, advantages = [], []
    for trajectory in trajectories:
        following, advantage = 0 if trajectory.done_reached else value(trajectory.next_obs), 0
        for step in reversed(trajectory.steps):
            advantage = 2 * step.reward + 0.9 * following - value(step.obs) + 0.9 * 0.7 * advantage
            following = value(step.obs)
            steps.append(step), advantages.append(advantage)
    losses = []
    for step, raw in zip(steps, advantages, strict=True):
        heads, action = (trainer.actor([torch.tensor(o)[None] for o in step.obs], None), torch.tensor(step.action_pre))
        aim, arrow = (
            torch.distributions.Normal(heads.mean[0], heads.log_std[0].exp()),
            torch.distributions.Categorical(logits=heads.logits[0]),
        )
        ratios = np.exp(
            np.array([*aim.log_prob(action[:2]).tolist(), arrow.log_prob(action[2]).item()]) - step.action_probs
        )
        standard = (raw - np.mean(advantages)) / np.std(advantages)
        policy_loss = -np.mean([min(r * standard, np.clip(r, 0.8, 1.2) * standard) for r in ratios])
        losses.append(policy_loss + 0.5 * raw**2 - 0.1 * (aim.entropy().mean() + arrow.entropy()).item())
    _, info = trainer.compute_gradients([trajectory.to_agentbuffer() for trajectory in trajectories])
    assert info["loss"] == pytest.approx(np.mean(losses), abs=1e-5)


@pytest.mark.parametrize(("interrupted", "expected"), [(False, 1), (True, 2)])
def test_an_interruption_is_bootstrapped_and_a_termination_is_not(interrupted, expected):
    brain = behavior([1], continuous=1)
    trainer = PPOTrainer(
        brain, {"hyperparameters": {"learning_rate": 0.01}, "reward_signals": {"extrinsic": {"gamma": 0.5}}} | network()
    )
    for _ in range(120):
        stats = trainer.update(simulate_trajectory(1, brain, max_step_complete=interrupted).to_agentbuffer())
    assert stats["Policy/Extrinsic Value Estimate"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("shared", [False, True])
def test_memory_follows_each_agent_across_trajectories_sequences_and_updates(shared):
    settings = {"time_horizon": 3, "hyperparameters": {"learning_rate": 0, "shared_critic": shared}}
    trainer, worker, first = collected(
        Memory(agents=5), settings | network(memory={"memory_size": 8, "sequence_length": 2}), 70
    )
    body, memories = trainer.critic.body or trainer.actor.body, {}
    for trajectories in (first, worker.sample(70).trajectories):
        values = []
        for trajectory in trajectories:
            memory = memories.pop(trajectory.agent_id, torch.zeros(1, 8))
            for step in trajectory.steps:
                features, memory = body([torch.tensor(step.obs[0])[None]], memory)
                values.append(trainer.critic(features).item())
            if not trajectory.episode:
                memories[trajectory.agent_id] = memory
        stats = trainer.update(*(trajectory.to_agentbuffer() for trajectory in trajectories))
        pieces = np.split(np.array(values), np.cumsum([len(t) for t in trajectories])[:-1])
        assert stats["Policy/Extrinsic Value Estimate"] == pytest.approx(np.mean([p.mean() for p in pieces]), abs=1e-6)
        # With unchanged weights every ratio is 1 only if sequences start from the memory that they were played with.
        assert stats["Losses/Policy Loss"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("lengths", [(1, 1, 1), (3, 5, 2), (10, 1, 9), (10, 10, 10)])
def test_passing_over_padding_changes_no_real_feature_and_no_gradient(lengths):
    settings = network(memory={"memory_size": 6, "sequence_length": 10}, vis_encode_type="fully_connected")
    body = PPOTrainer(behavior([4, 4, 1], [3], [2, 5], continuous=1), settings).actor.body
    torch.manual_seed(0)
    sensors, memory = [torch.rand(30, *shape) for shape in body.spec.sensors], torch.randn(3, 6)
    is_real = (torch.arange(10) < torch.tensor(lengths)[:, None]).flatten()
    found, expected = (
        [features[is_real], *torch.autograd.grad(features[is_real].square().sum(), list(body.parameters()))]
        for features in (body.features(sensors, memory, is_real), body(sensors, memory)[0])
    )
    torch.testing.assert_close(found, expected)


def test_an_update_is_due_beyond_buffer_size_and_padding_counts():
    brain = create_mock_3dball_brain()
    for memory, wanted in [(None, [11, 6, 1, 0]), ({"sequence_length": 4, "memory_size": 10}, [11, 3, 0, 0])]:
        trainer, seen = (PPOTrainer(brain, {"hyperparameters": {"buffer_size": 10}} | network(memory=memory)), [])
        for _ in range(4):
            seen.append(trainer.rows_until_update())
            trainer.process_trajectory(simulate_trajectory(5, brain))
        trainer.update()
        assert (seen, trainer.step, trainer.rows_until_update(), len(trainer.buffer)) == (wanted, 20, 11, 0)


@pytest.mark.parametrize(
    ("schedule", "expected"), [("linear", [7.5e-5, 0.125, 0.0012575]), ("constant", [3e-4, 0.2, 0.005])]
)
def test_schedules(schedule, expected):
    brain = create_mock_3dball_brain()
    trainer = PPOTrainer(brain, {"max_steps": 40, "hyperparameters": {"learning_rate_schedule": schedule}})
    trainer.process_trajectory(simulate_trajectory(30, brain))
    stats = trainer.update()
    assert [stats[f"Policy/{tag}"] for tag in ("Learning Rate", "Epsilon", "Beta")] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def test_a_restored_trainer_learns_on_exactly_as_the_original(device):
    config = {"hyperparameters": {"batch_size": 8}} | network(memory={"memory_size": 10, "sequence_length": 4})
    brain = behavior([3], continuous=1, branches=[2])
    original, restored = (PPOTrainer(brain, config, seed, device) for seed in (0, 1))
    original.update(simulate_rollout(30, brain))
    restored.load_state_dict(decode_checkpoint(encode_checkpoint(original.state_dict()), "test"))
    for trainer, _ in itertools.product([original, restored], range(2)):
        trainer.update(simulate_rollout(30, brain))
    np.testing.assert_equal(restored.state_dict(), original.state_dict())


@pytest.mark.parametrize(
    ("kind", "batch_size", "busy_cores", "threads"),
    [("ppo", 64, 0, 1), ("ppo", 4096, 1, 3), ("ppo", 4096, 3, 1), ("fast_sac", 128, 0, 1)],
)
def test_an_update_takes_the_threads_that_pay_and_that_the_games_leave(
    monkeypatch, kind, batch_size, busy_cores, threads
):
    given = []
    monkeypatch.setattr("trainers.training.hardware._AVAILABLE_THREADS", 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 0)
    monkeypatch.setattr(torch, "set_num_threads", given.append)
    settings = {"trainer_type": kind, "hyperparameters": {"batch_size": batch_size}}
    use_threads_for(new_trainer(create_mock_3dball_brain(), settings), busy_cores)
    assert given == [threads]


def test_an_update_that_gives_nan_is_undone():
    brain = create_mock_3dball_brain()
    trainer, buffer = PPOTrainer(brain), simulate_rollout(8, brain)
    before = trainer.policy.get_weights()
    buffer["rewards"][3] = np.nan
    with pytest.raises(PlayCoachError, match="NaN"):
        trainer.update(buffer)
    np.testing.assert_equal(trainer.policy.get_weights(), before)
    assert np.isfinite(list(trainer.update(simulate_rollout(8, brain)).values())).all()


def test_the_drift_of_a_policy_estimates_the_divergence_and_counts_clipped_ratios():
    old, new = torch.distributions.Normal(0.0, 1.0), torch.distributions.Normal(0.2, 0.9)
    actions = torch.from_numpy(np.random.default_rng(0).standard_normal((100_000, 2)))
    change, real = new.log_prob(actions) - old.log_prob(actions), torch.arange(100_000) % 2 == 0
    change[~real] = torch.nan
    divergence, clipped = map(float, approx_kl(change, 0.2, real))
    assert divergence == pytest.approx(2 * float(torch.distributions.kl_divergence(old, new)), rel=0.03)
    assert clipped == pytest.approx(((change[real].exp() > 1.2) | (change[real].exp() < 0.8)).double().mean().item())


@pytest.mark.slow
def test_the_critic_comes_to_explain_the_returns_and_a_still_policy_does_not_drift():
    _, _, learned = train(Echo(), changed(ECHO, max_steps=1500, hyperparameters__epsilon=0.05))
    assert learned["Policy/Approx KL"] > 1e-4 and 0 < learned["Policy/Clip Fraction"] <= 1
    game = Echo()
    game.pay = lambda right: game.shown[:, 1]
    assert train(game, changed(ECHO, max_steps=1500))[2]["Policy/Explained Variance"] > 0.9
    _, _, still = train(game, changed(ECHO, max_steps=300, hyperparameters__learning_rate=0))
    assert (
        still["Policy/Approx KL"] < 1e-8
        and still["Policy/Clip Fraction"] == 0
        and still["Policy/Explained Variance"] < 0.9
    )


@pytest.mark.parametrize(
    ("game", "settings", "device"),
    [
        ("ball", {}, "cpu"),
        ("walker", {"network_settings": {"hidden_units": 256, "num_layers": 3}}, "cuda"),
        ("grid", {}, "cuda"),
    ],
)
def test_only_a_large_network_goes_to_a_gpu_unasked(monkeypatch, game, settings, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("trainers.system.devices.failure_of", lambda device: None)
    suits = suits_gpu(BehaviorSpaces.of(game_class(game).SPEC), TrainerSettings.of(settings))
    assert choose_device(None, suits).type == device
