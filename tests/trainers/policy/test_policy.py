import pickle

import numpy as np
import pytest
import torch

from envs.brain import BatchedStepResult
from tests.support.brains import KINDS, LSTM, behavior, network, stirred
from trainers.errors import SettingsError
from trainers.export.unity_model import UnityModel
from trainers.networks.distributions import evaluate_actions
from trainers.networks.sampling import sample_actions
from trainers.networks.spec import Heads, NetworkSpec
from trainers.policy import Policy, export_onnx
from trainers.testing import create_batchedstep_from_brainparams

HYBRID = NetworkSpec(((1,),), (), 2, (3, 2), 4, 1, "simple", 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("often_updated", [False, True])
def test_onnxruntime_and_torch_give_the_same_answer(kind, often_updated):
    policy, rng = stirred(Policy(*KINDS[kind], seed=0)), np.random.default_rng(0)
    spec = policy.network.spec
    sensors = [
        rng.integers(256, size=(5, *s), dtype=np.uint8) if len(s) == 3 else rng.normal(size=(5, *s)).astype("f")
        for s in spec.sensors
    ]
    for index in spec.of_rank(2):
        sensors[index][0], sensors[index][1, 1:] = 0, 0
    memory = rng.normal(size=(5, spec.state_size)).astype("f") if spec.state_size else None
    other = Policy(*KINDS[kind], seed=1)
    other.often_updated = often_updated
    fast = pickle.loads(pickle.dumps(other.acting_copy())).network
    fast.infer(sensors, memory)
    fast.set_weights(policy.get_weights())
    for found, expected in zip(fast.infer(sensors, memory), policy.network.infer(sensors, memory), strict=True):
        assert (found is None) == (expected is None)
        if expected is not None:
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())


def test_a_worker_passes_over_a_history_that_is_not_in_use_and_acts_the_same():
    policy, rng = stirred(Policy(*KINDS["history"], seed=0)), np.random.default_rng(0)
    policy.network.body.history.gain.zero_()
    policy.network.body.history.project.bias.data.zero_()  # It is not trained until then.
    spec = policy.network.spec
    sensors, memory = [rng.normal(size=(5, *s)).astype("f") for s in spec.sensors], np.ones((5, spec.state_size), "f")
    found, expected = (each.network.infer(sensors, memory) for each in (policy.acting_copy(), policy))
    np.testing.assert_allclose(found.mean, expected.mean, atol=1e-4)
    assert (found.memory == 1).all() and not (expected.memory == 1).all()


def test_a_copy_records_observations_only_when_asked_to_and_not_paused():
    brain = behavior([3], continuous=1)
    policy, step = Policy(brain, network(normalize=True)), create_batchedstep_from_brainparams(brain, 4)
    frozen, recording = policy.acting_copy(), policy.acting_copy(record=True)
    with recording.filters_paused():
        recording.act(step)
    for each in (policy, frozen, recording):
        each.act(step)
    filters = [each.filters["obs_0"] for each in (policy, frozen, recording)]
    assert [(held.count, held.buffer.n) for held in filters] == [(4, 4), (0, 0), (0, 4)]


def test_sampling_and_its_torch_counterpart_agree_with_torch_distributions():
    count, rng = 20_000, np.random.default_rng(0)
    mean, log_std, logits = np.float32([[1, -2]]), np.float32([[0, -1]]), np.float32([[0, 9, 1, 0.5, -0.5]])
    forbidden = np.array([[False, True, False, False, False]]).repeat(count, 0)
    heads = Heads(mean.repeat(count, 0), log_std, logits.repeat(count, 0), None)
    sample = sample_actions(heads, HYBRID, forbidden, rng)
    values, dist = torch.tensor(sample.values), torch.distributions
    normal = dist.Normal(torch.tensor(mean), torch.tensor(log_std).exp())
    branches = [dist.Categorical(logits=torch.tensor(each)) for each in ([0, -np.inf, 1], [0.5, -0.5])]
    log_probs = torch.hstack(
        [normal.log_prob(values[:, :2]), *(b.log_prob(values[:, [2 + i]]) for i, b in enumerate(branches))]
    )
    entropy = normal.entropy().mean() + sum(branch.entropy() for branch in branches)
    in_torch = evaluate_actions(Heads(*map(torch.tensor, heads[:3]), None), HYBRID, values, torch.tensor(forbidden))
    for found_log_probs, found_entropy in (sample[1:], in_torch):
        np.testing.assert_allclose(found_log_probs, log_probs, atol=1e-4)
        np.testing.assert_allclose(found_entropy, entropy.item(), atol=1e-5)
    np.testing.assert_allclose([values[:, :2].mean(0), values[:, :2].std(0)], [mean[0], np.exp(log_std[0])], atol=0.02)
    np.testing.assert_allclose(np.bincount(values[:, 2].long()) / count, branches[0].probs, atol=0.01)
    assert sample_actions(heads, HYBRID, forbidden, None).values[0].tolist() == [1, -2, 2, 0]


def test_the_game_gets_a_clipped_third_of_the_sample():
    brain = behavior([3], continuous=2)
    answer = Policy(brain, seed=0).act(create_batchedstep_from_brainparams(brain, 2000))
    raw = answer.decision.sample.values
    assert np.abs(raw).max() > 3 and answer.decision.sample.entropy[0] == pytest.approx(1.419, abs=1e-3)
    np.testing.assert_allclose(answer.actions.continuous, raw.clip(-3, 3) / 3, atol=1e-7)


def test_initial_weights_have_the_scales_that_settings_are_tuned_for():
    weights = Policy(
        behavior([100], continuous=40, branches=[40]), network(hidden_units=400, memory={"memory_size": 200}), 0
    ).get_weights()
    scales = {"body.dense.0": 1 / 10, "body.dense.1": 1 / 20, "mean": 0.2 / 10, "logits": 0.1 / 10}
    for name, std in scales.items():
        assert weights[f"{name}.weight"].std() == pytest.approx(std, rel=0.05) and not weights[f"{name}.bias"].any()
    assert weights["body.memory.lstm.bias_hh_l0"].reshape(4, 100).mean(1).tolist() == [0, 1, 0, 0]


def test_each_agent_has_its_own_memory_until_its_episode_ends():
    brain = behavior([3], continuous=1)
    policy = Policy(brain, network(deterministic=True, **LSTM), 0)
    step = create_batchedstep_from_brainparams(brain, 3)
    first = policy.act(step.select(np.array([0]))).actions.continuous[0]
    second = policy.act(step.select(np.array([1, 0]))).actions.continuous
    assert second[0] == pytest.approx(first) != second[1]
    restarted = step.select(np.array([0, 0, 1]))
    restarted.done[0] = True
    np.testing.assert_allclose(policy.act(restarted).actions.continuous, second, atol=1e-6)
    assert policy.act(step, env_id=1).actions.continuous[1] == pytest.approx(first)


def test_entity_order_and_padding_do_not_matter():
    policy = stirred(Policy(behavior([4, 3], continuous=2), seed=0))
    rows = np.float32([[1, 2, 3], [-1, 0, 1], [0, 0, 0], [0, 0, 0.05]])
    means = policy.network.infer([np.stack([rows, rows[[2, 1, 2, 0]], rows[[0, 2, 2, 2]]])], None).mean
    np.testing.assert_allclose(means[0], means[1], atol=1e-5)
    assert not np.allclose(means[0], means[2], atol=1e-3)


@pytest.mark.parametrize(
    ("brain", "words"),
    [
        (behavior([8, 8, 3], continuous=1), r"8x8(.|\n)*match3"),
        (behavior([0], continuous=1), "no observations"),
        (behavior([1]), "no actions"),
    ],
)
def test_a_behavior_that_cannot_be_learned_is_explained(brain, words):
    with pytest.raises(SettingsError, match=words):
        Policy(brain)


def first_actions_of_next_episodes(policy, is_at_once, act=None):
    """Of 200 agents that see the same, and start again in the step that ends their episode or in the next."""
    spec, rng = KINDS["history"][0], np.random.default_rng(0)

    def step(*done):
        obs = [rng.normal(size=(len(done), *each.shape)).astype("f").repeat(200, 0) for each in spec.observation_specs]
        ids, done = np.tile(np.arange(200), len(done)), np.repeat(done, 200)
        return BatchedStepResult(obs, np.zeros(len(ids), "f"), done, np.zeros_like(done), ids, None)

    act = act or (lambda each, _: policy.act(each).actions)
    steps = [step(False), step(True, False)] if is_at_once else [step(False), step(True), step(False)]
    return [act(each, spec.action_spec) for each in steps][-1].continuous


@pytest.mark.parametrize("is_at_once", [False, True])
def test_a_history_starts_an_episode_as_in_unity_and_in_training_both_ways(is_at_once, tmp_path):
    policy = stirred(Policy(*KINDS["history"], seed=0))
    policy.deterministic = True
    policy.freeze_filters()
    export_onnx(policy, path := tmp_path / "model.onnx")
    model = UnityModel(path.read_bytes(), "The model", deterministic=True)
    in_unity = first_actions_of_next_episodes(None, is_at_once, model.act)
    np.testing.assert_allclose(first_actions_of_next_episodes(policy.acting_copy(), is_at_once), in_unity, atol=1e-4)
    in_training = first_actions_of_next_episodes(policy.acting_copy(seed=0, record=True), is_at_once)
    assert 0.35 < np.isclose(in_training, in_unity, atol=1e-4).all(axis=1).mean() < 0.65
