import numpy as np
import pytest

from envs.brain import BatchedStepResult, BrainParameters
from tests.support.brains import KINDS
from trainers import testing as t
from trainers.algorithms import PPOTrainer
from trainers.buffers import AgentBuffer

CAMERA = [(84, 84, 3)]
BRAINS = {
    "default": (t.create_mock_brainparams(), ("MockBrain", 3, [], [2], "continuous")),
    "cameras": (t.create_mock_brainparams(2, "discrete", 5, [4]), ("MockBrain", 5, CAMERA * 2, [4], "discrete")),
    "vector": (t.setup_mock_brain(False, False), ("MockBrain", 8, [], [2], "continuous")),
    "visual": (t.setup_mock_brain(False, True), ("MockBrain", 0, CAMERA, [2], "continuous")),
    "branches": (t.setup_mock_brain(True, False), ("MockBrain", 8, [], [3, 3, 3, 2], "discrete")),
    "3dball": (t.create_mock_3dball_brain(), ("Ball3DBrain", 8, [], [2], "continuous")),
    "pushblock": (t.create_mock_pushblock_brain(), ("PushblockLearning", 70, [], [7], "discrete")),
    "banana": (t.create_mock_banana_brain(), ("MockBrain", 0, CAMERA, [3, 3, 3, 2], "discrete")),
    "real-fake": (t.make_brain_parameters(), ("RealFakeBrain", 6, [], [2], "continuous")),
    "real-fake-visual": (t.make_brain_parameters(True, 1, "N", 2), ("N", 2, [(40, 30, 3)], [2], "discrete")),
}


@pytest.mark.parametrize(("brain", "expected"), BRAINS.values(), ids=BRAINS)
def test_brains(brain, expected):
    assert type(brain) is BrainParameters
    assert tuple(value for name, value in vars(brain).items() if "descriptions" not in name) == expected


@pytest.mark.parametrize(
    "memory", [None, {"memory_size": 10, "sequence_length": 4}, {"memory_size": 16, "sequence_length": 4}]
)
@pytest.mark.parametrize(
    "brain", [*(brain for brain, _ in BRAINS.values()), *(KINDS[k][0] for k in ("hybrid-lstm", "goal", "entities"))]
)
def test_a_real_policy_acts_on_every_mock_brain_and_ppo_updates_on_its_rollout(brain, memory):
    trainer = PPOTrainer(
        brain, {"hyperparameters": {"batch_size": 8}, "network_settings": {"hidden_units": 8, "memory": memory}}
    )
    spec, before = trainer.actor.spec, trainer.policy.get_weights()
    actions = trainer.policy.act(t.create_batchedstep_from_brainparams(brain, 3)).actions
    assert actions.continuous.shape == (3, spec.continuous) and (actions.discrete < spec.branches).all()
    stats = trainer.update(t.simulate_rollout(18, brain))
    assert np.isfinite(list(stats.values())).all()
    assert all(
        (weights != before[name]).any()
        for name, weights in trainer.policy.get_weights().items()
        if name.startswith(("mean", "logits"))
    )


def test_mock_steps():
    step = t.create_mock_batchedstep(3, 5, 2, [3, 2], discrete=True, done=True)
    assert type(step) is BatchedStepResult and [o.shape for o in step.obs] == [(3, 84, 84, 3), (3, 84, 84, 3), (3, 5)]
    assert all((values == 1).all() for values in [*step.obs, step.reward, step.done]) and step.agent_id.tolist() == [
        0,
        1,
        2,
    ]
    assert [(mask.shape, mask.any()) for mask in step.action_mask] == [((3, 3), False), ((3, 2), False)]
    plain = t.create_mock_batchedstep()
    assert (plain.obs, plain.action_mask, plain.done.tolist()) == ([], None, [False])
    assert t.create_batchedstep_from_brainparams(t.create_mock_3dball_brain(), 4, group_size=2).group_id.tolist() == [
        1,
        1,
        2,
        2,
    ]


@pytest.mark.parametrize("interrupted", [False, True])
def test_fake_trajectory(interrupted):
    trajectory = t.make_fake_trajectory(3, interrupted)
    assert (trajectory.agent_id, trajectory.behavior_id) == ("test_agent", "test_brain")
    assert [(s.reward, s.done, s.max_step) for s in trajectory.steps] == [(1, False, False)] * 2 + [
        (1, not interrupted, interrupted)
    ]
    assert [o.shape for o in trajectory.next_obs] == [(84, 84, 3), (1,)] and trajectory.steps[0].memory.shape == (10,)


def test_simulated_rollout():
    buffer = t.simulate_rollout(7, t.create_mock_pushblock_brain(), exclude_key_list=["memory"], group_size=2)
    assert type(buffer) is AgentBuffer and buffer["obs_0"].shape == (7, 70) and "memory" not in buffer
    assert buffer["group_rewards"].sum() == 7


def test_mock_worker():
    worker = t.MockWorker(6)
    batch = worker.sample()
    gradients, info = worker.compute_gradients(batch)
    assert (list(batch.keys()), gradients.tolist(), info) == (["observations", "rewards"], [6] * 4, {"batch_count": 6})
    assert worker.get_weights().tolist() == [-10] * 4
    worker.apply_gradients(gradients)
    assert worker.apply(lambda same: same.get_weights().tolist()) == [-9] * 4
    copies = worker.get_filters(flush_after=True)
    assert [(name, held.buffer.n) for name, held in copies.items()] == [("obs_filter", 6), ("rew_filter", 6)]
    assert (worker.obs_filter.count, worker.obs_filter.buffer.n) == (6, 0)
