import json
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from envs.unity.demos import DemonstrationError
from tests.support.brains import behavior
from tests.support.wire import brain, demo_file, floats, info
from trainers.algorithms.bc import BCEvaluator, ExperienceDataset
from trainers.policy import export_onnx, local_policy_inference
from trainers.workers import WorkerSet

SMALL = {"hidden_units": 32, "num_layers": 1}


def teacher_file(path, scale=0.8, delay=0, width=1, rows=400):
    """The teacher's continuous action is `scale` times what it saw `delay` steps ago, and its choice is the sign."""
    seen = np.random.default_rng(0).uniform(-1, 1, rows)
    recalled = [seen[t - delay] if t % 8 >= delay else 0 for t in range(rows)]
    pairs = [
        (
            info(0, floats([seen[t]] * width), done=t % 8 == 7),
            {"continuous": [scale * recalled[t - 1]], "discrete": [int(recalled[t - 1] > 0)]},
        )
        for t in range(rows)
    ]
    return demo_file(path, pairs, spec=brain("", 1, [2]))


def cloned(path, creator=None, rounds=400, **config):
    evaluator = BCEvaluator(
        creator,
        {"dataset_path": path, "batch_size": 64, "learning_rate": 0.01, "network_settings": SMALL, "seed": 0} | config,
    )
    for _ in range(rounds):
        evaluator.apply_gradients(evaluator.compute_gradients(evaluator.sample())[0])
    evaluator.fit_noise()
    return evaluator


def test_a_dataset_samples_true_pairs_from_a_folder(tmp_path):
    teacher_file(tmp_path / "a.demo"), teacher_file(tmp_path / "B.DEMO")
    (tmp_path / "a.demo.meta").touch(), (tmp_path / "._a.demo").touch()
    dataset = ExperienceDataset(tmp_path)
    batch = dataset.sample(50)
    assert (len(dataset), len(batch)) == (700, 50)
    np.testing.assert_allclose(batch["actions"][:, 0], 0.8 * batch["obs"][:, 0], rtol=1e-6)


@pytest.mark.parametrize(("scale", "bounds"), [(0.8, None), (5, None), (1.5, (-2, 6))])
@pytest.mark.slow
def test_cloned_actions_are_on_the_games_scale_and_no_noisier_than_the_teachers(tmp_path, scale, bounds):
    def creator(env_config):
        action_space = spaces.Tuple([spaces.Box(*env_config["bounds"], (1,)), spaces.Discrete(2)])
        return SimpleNamespace(observation_space=spaces.Box(-1, 1, (1,)), action_space=action_space)

    evaluator = cloned(teacher_file(tmp_path / "a.demo", scale), bounds and creator, env_config={"bounds": bounds})
    for obs in (-0.7, 0.5):
        aims, signs = zip(
            *(local_policy_inference(evaluator.policy, 0, 0, np.float32([obs]))[0][0] for _ in range(50)), strict=True
        )
        assert np.mean(aims) == pytest.approx(scale * obs, rel=0.1) and np.std(aims) < 0.05 * scale
        assert set(signs) == {obs > 0}
    export_onnx(evaluator.policy, tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("config", "learns"),
    [
        ({}, False),
        ({"connectors": [{"FrameStackAgentConnector": {"frames": 2}}]}, True),
        ({"network_settings": SMALL | {"memory": {"memory_size": 32, "sequence_length": 8}}}, True),
    ],
)
@pytest.mark.slow
def test_a_teacher_that_remembers_needs_frames_or_memory(tmp_path, config, learns):
    held_out = cloned(
        teacher_file(tmp_path / "a.demo", delay=1, rows=1600), rounds=800, held_out_fraction=0.2, **config
    ).evaluate()
    assert held_out["accuracy"] > 0.9 if learns else held_out["accuracy"] < 0.6


def test_metrics_drain_and_saved_bytes_restore(tmp_path):
    path = teacher_file(tmp_path / "a.demo")
    config = {"dataset_path": path, "batch_size": 10, "network_settings": {"normalize": True}}
    first, second = BCEvaluator(None, config, tmp_path / "logs"), BCEvaluator(None, config | {"seed": 5})
    batch = first.sample()
    losses = []
    for _ in range(3):
        gradients, details = first.compute_gradients(batch)
        first.apply_gradients(gradients), losses.append(details["loss"])
    assert first.get_metrics() == [{"num_samples": 10, "loss": loss} for loss in losses] and first.get_metrics() == []
    assert (
        json.loads((tmp_path / "logs/metrics.jsonl").read_text(encoding="utf-8").splitlines()[2])["loss"]
        == losses[2]
        < losses[0]
    )
    second.restore(first.save())
    for evaluator in (first, second):
        evaluator.apply_gradients(evaluator.compute_gradients(batch)[0])
    np.testing.assert_equal(second.get_weights(), first.get_weights())
    assert [(held.count, held.buffer.n) for held in second.get_filters().values()] == [(350, 0)]


@pytest.mark.slow
def test_gradients_averaged_over_workers_equal_one_workers_on_the_joined_batch(tmp_path):
    config = {"dataset_path": teacher_file(tmp_path / "a.demo"), "batch_size": 16}
    local = BCEvaluator(None, config | {"seed": 3})
    with WorkerSet(lambda: BCEvaluator(None, config), 2) as workers:
        workers.sync_weights(local.get_weights())
        batches, gradients = zip(
            *workers.foreach_worker(lambda w: ((b := w.sample()), w.compute_gradients(b)[0])), strict=True
        )
    assert not np.array_equal(batches[0]["actions"], batches[1]["actions"])
    np.testing.assert_allclose(
        np.mean(gradients, 0), local.compute_gradients(batches[0].concat(batches[1]))[0], atol=1e-6
    )


def test_a_file_that_does_not_fit_is_named_with_the_mismatch(tmp_path):
    with pytest.raises(DemonstrationError, match=r"no \.demo file"):
        ExperienceDataset(tmp_path)
    teacher_file(tmp_path / "a.demo"), teacher_file(tmp_path / "b.demo", width=2)
    with pytest.raises(DemonstrationError, match=r"b\.demo' does not fit .*a\.demo.*\(2,\).*\(1,\)"):
        ExperienceDataset(tmp_path)
    env = SimpleNamespace(observation_space=spaces.Box(-1, 1, (1,)), action_space=spaces.Discrete(3))
    with pytest.raises(DemonstrationError, match=r"a\.demo' does not fit .*actions are 1 continuous.*\[3\]"):
        BCEvaluator(lambda _: env, {"dataset_path": tmp_path / "a.demo"})


@pytest.mark.parametrize(
    "name",
    [
        "continuous-3DBall",
        "discrete-Basic",
        "multi-sensor-Pyramids",
        "user-continuous-Balance",
        "visual-chw-hybrid",
        "visual-hwc-branches",
    ],
)
@pytest.mark.slow
def test_files_that_unity_wrote_can_be_cloned(shared_data, tmp_path, name):
    evaluator = cloned(
        shared_data / "demos" / f"{name}.demo", rounds=400, learning_rate=0.003, network_settings={"normalize": True}
    )
    losses = [record["loss"] for record in evaluator.get_metrics()]
    # The best that can be done without looking at the observation. One teacher is very noisy, and one constant.
    continuous, discrete = np.hsplit(evaluator.dataset.pairs["actions"], [evaluator.trainer.actor.spec.continuous])
    shares = [np.unique(branch, return_counts=True)[1] / len(branch) for branch in discrete.T]
    blind = np.mean([-(p * np.log(p)).sum() for p in shares] or 0) + np.mean(continuous.var(0).tolist() or 0)
    assert np.mean(losses[-50:]) < max(0.8 * blind, 1e-4)
    export_onnx(evaluator.policy, tmp_path / "m.onnx")


def test_bounds_are_widened_for_a_unity_behavior_too(tmp_path):
    evaluator = cloned(
        teacher_file(tmp_path / "a.demo", 5), lambda _: behavior([1], continuous=1, branches=[2]), rounds=0
    )
    assert evaluator.policy.action_space[0].high == pytest.approx(5, abs=0.05)
