import numpy as np
import pytest
import torch

from envs.games.archery import Archery
from envs.games.sacrifice import Sacrifice
from tests.support.brains import KINDS, behavior, network
from tests.support.training import recent, shipped, train
from trainers.algorithms import POCATrainer
from trainers.algorithms.losses.ppo import clipped_value_loss
from trainers.policy.checkpoint import decode_checkpoint, encode_checkpoint
from trainers.testing import simulate_rollout
from trainers.workers import RolloutWorker


@pytest.mark.parametrize("trainer_type", ["poca", "ppo"])
@pytest.mark.slow
def test_poca_solves_the_sacrifice_game_and_ppo_does_not(trainer_type):
    config = shipped("poca/sacrifice.yaml", trainer_type=trainer_type, max_steps=12_000)
    earned = recent(train(Sacrifice(), config)[1], 100, "group_reward")
    assert earned > 0.95 if trainer_type == "poca" else earned < 0.2


def test_the_whole_loss_equals_a_row_by_row_version():
    config = {
        "time_horizon": 4,
        "hyperparameters": {"lambd": 0.7, "beta": 0},
        "reward_signals": {"extrinsic": {"gamma": 0.9}},
    }
    trainer, worker = POCATrainer(Sacrifice.SPEC, config | network()), RolloutWorker(Sacrifice(agents=6))
    worker.add_policy(Sacrifice.KEY, trainer.policy)
    trajectories, critic = worker.sample(150).trajectories, trainer.critic
    vector = trainer.optimizers["critic"].vector
    vector.add_(0.3 * torch.randn(len(vector), generator=torch.Generator().manual_seed(0)))
    _, info = trainer.compute_gradients([trajectory.to_agentbuffer() for trajectory in trajectories])

    def estimate(watched, acting=()):
        """With only the members that are there, and so with no padding."""
        rows = [critic.watching(torch.tensor(obs)) for obs in watched]
        rows += [critic.acting(torch.cat([torch.tensor(obs), torch.eye(3)[int(action[0])]])) for obs, action in acting]
        x = critic.attention(torch.nn.functional.silu(torch.stack(rows))[None], torch.zeros(1, len(rows), dtype=bool))
        for layer in critic.dense:
            x = torch.nn.functional.silu(layer(x))
        return critic.values(torch.cat([x, torch.tensor([[2 * len(rows) / 3 - 1]])], 1)).item()

    errors, endings = [], set()
    for trajectory in trajectories:
        columns, own, present = trajectory.columns, trajectory.frames[0], trajectory.group_frames["mates_present"]
        mates = [obs[there] for obs, there in zip(trajectory.group_frames["mates_obs_0"], present, strict=True)]
        endings.add(ending := (trajectory.done_reached, bool(columns["group_goes_on"][-1])))
        following = estimate([own[-1], *mates[-1]])
        if trajectory.done_reached:
            following = estimate(mates[-1]) if ending[1] else 0
        target = following
        for t in reversed(range(len(trajectory))):
            reward = columns["rewards"][t] + columns["mates_rewards"][t] + columns["group_rewards"][t]
            target, following = reward + 0.9 * (0.3 * following + 0.7 * target), estimate([own[t], *mates[t]])
            baseline = estimate([own[t]], zip(mates[t], columns["mates_actions"][t], strict=False))
            errors.append([target - following, target - baseline])
    assert endings == {(False, False), (True, False), (True, True)}
    # Every ratio is 1 and the advantages have a mean of 0, so the policy adds nothing.
    assert info["loss"] == pytest.approx(np.square(errors).mean(axis=0) @ [0.5, 0.25], rel=1e-4)


def test_the_baseline_gains_nothing_by_moving_further_than_epsilon():
    values = torch.tensor([[0.1], [0.5], [-0.5]], requires_grad=True)
    loss = clipped_value_loss(values, torch.zeros(3, 1), torch.ones(3, 1), 0.2, None)
    assert loss.item() == pytest.approx((0.9**2 + 0.8**2 + 1.5**2) / 3)
    assert torch.autograd.grad(loss, values)[0].ravel().sign().tolist() == [-1, 0, -1]


@pytest.mark.slow
def test_agents_outside_any_group_are_groups_of_one():
    config = shipped("poca/sacrifice.yaml", reward_signals__extrinsic__gamma=0.3, hyperparameters__learning_rate=0.01)
    assert recent(train(Archery(), config, until=lambda episodes: recent(episodes) > 0.75)[1]) > 0.75


@pytest.mark.parametrize("kind", ["hybrid-lstm", "goal", "entities"])
def test_every_network_learns_in_groups_of_any_size_and_is_restored_exactly(kind):
    brain, config = KINDS[kind]
    original, restored = POCATrainer(brain, config), POCATrainer(brain, config, seed=1)
    original.update(simulate_rollout(9, brain, group_size=4))
    restored.load_state_dict(decode_checkpoint(encode_checkpoint(original.state_dict()), "test"))
    for trainer in (original, restored):
        stats = trainer.update(*(simulate_rollout(6, brain, group_size=size) for size in (2, 1, 3)))
        assert np.isfinite([stats["Losses/Baseline Loss"], stats["Policy/Extrinsic Baseline Estimate"]]).all()
    np.testing.assert_equal(restored.state_dict(), original.state_dict())
    assert restored.critic.largest_group == 4


def test_experience_that_knows_nothing_of_groups_is_accepted():
    brain = behavior([2], continuous=1)
    assert POCATrainer(brain).update(simulate_rollout(5, brain))["Losses/Baseline Loss"] > 0
