"""What earlier releases stored still opens. Never regenerate tests/data: add a folder for each new format."""

import shutil

import numpy as np
import pytest

from envs.games.archery import Archery
from envs.unity.demos import read_demonstration
from tests.support.playing import onnx_player
from tests.support.running import ROOT, learn
from trainers.policy import load_policies_from_checkpoint
from trainers.policy.checkpoint import read_checkpoint

pytestmark = pytest.mark.parametrize(
    "stored", sorted((ROOT / "tests/data").glob("format-*")), ids=lambda path: path.name
)


def test_a_stored_policy_still_acts_like_the_model_that_was_exported_with_it(stored):
    policy, model = (
        load_policies_from_checkpoint(stored)["Archery"],
        onnx_player(stored / "Archery.onnx", "deterministic_"),
    )
    policy.deterministic, game = True, Archery()
    step = game.reset()[game.KEY]
    for _ in range(10):
        found, expected = policy.act(step).actions, model(step)
        np.testing.assert_allclose(found.continuous, expected.continuous, atol=1e-5)
        np.testing.assert_array_equal(found.discrete, expected.discrete)
        step = game.step({game.KEY: found})[game.KEY]
    assert read_demonstration(stored / "archery.demo").acted.sum() == 10


def test_a_stored_run_resumes_whole(stored, tmp_path):
    shutil.copytree(stored, tmp_path / "results/ppo")
    output = learn(tmp_path, "results/ppo/configuration.yaml", "--resume", "--strict")
    before, after = (read_checkpoint(run / "Archery/checkpoint.pt") for run in (stored, tmp_path / "results/ppo"))
    assert "WARNING" not in output and after["step"] == before["step"]
    np.testing.assert_equal(
        [after[part] for part in ("critic", "optimizers")], [before[part] for part in ("critic", "optimizers")]
    )
