"""`learn export --skill`."""

import json

import numpy as np
import onnx
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import BatchedStepResult, observation_spec
from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.playing_here import play_here
from tests.support.toys import ECHO, Echo
from trainers.errors import UnsupportedPartError
from trainers.export.mistakes import Mistakes
from trainers.export.model import _OFFICIAL_OPERATORS, checked_model
from trainers.export.unity_model import UnityModel
from trainers.policy import Policy

HYBRID = BehaviorSpec([observation_spec([3])], ActionSpec(2, (3, 2)))


@pytest.mark.slow
def test_a_model_earns_the_share_that_was_asked_for(learn_here, monkeypatch, tmp_path):
    echo, skill = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 2000}})[0], 0.25
    play_here(monkeypatch, lambda seed: Echo(seed, 500))
    learn_here("export", echo, f"--skill={skill}", "--seed=0", "-o", "easy.onnx")
    easy, best = (
        mean_return(Echo(9, 4000), onnx_player(m), 4000) for m in (tmp_path / "easy.onnx", echo / "Echo.onnx")
    )
    assert (easy - 0.5) / (best - 0.5) == pytest.approx(skill, abs=0.1)
    assert json.loads(onnx.load(tmp_path / "easy.onnx").metadata_props[-1].value)["skill"] == skill


@pytest.mark.slow
def test_a_model_with_no_skill_is_refused(learn_here, monkeypatch, tmp_path):
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 32}})
    play_here(monkeypatch, Echo)
    said = learn_here("export", run, "--skill=0.5", "--parameter=prize=0", "-o", "easy.onnx", code=1).err
    assert "not play clearly better than random" in said and not (tmp_path / "easy.onnx").exists()


def played(model, steps=40, agents=200):
    """The actions [steps, agents, 4] for an observation that never changes, with the first choice forbidden."""
    no, masks = np.zeros(agents, bool), [np.tile([True, False, False], (agents, 1)), np.zeros((agents, 2), bool)]
    step = BatchedStepResult([np.ones((agents, 3), np.float32)], no, no, no, np.arange(agents), masks)
    player = UnityModel(model, "The model", deterministic=True)
    return np.array(
        [np.hstack([a.continuous, a.discrete]) for a in (player.act(step, HYBRID[1]) for _ in range(steps))]
    )


@pytest.mark.parametrize("memory", [{}, {"memory": {"memory_size": 4, "sequence_length": 2}}, {"history": 2}])
def test_mistakes_last_obey_masks_and_need_nothing_that_unity_lacks(memory):
    policy = Policy(
        HYBRID,
        {
            "trainer_type": "fast_sac" if "history" in memory else "ppo",
            "network_settings": {"hidden_units": 8, **memory},
        },
        0,
    )
    rng = np.random.default_rng(0)  # A history's weights start at zero, and would be left out.
    policy.set_weights(
        {name: w + rng.normal(0, 0.1, w.shape).astype(w.dtype) for name, w in policy.get_weights().items()}
    )
    assert bool(memory) == ("recurrent_in" in UnityModel(checked_model(policy), "The model").inputs)
    unchanged, aimless = (checked_model(policy, "2.0.1", mistakes=Mistakes(amount, 0)) for amount in (0, 0.5))
    np.testing.assert_allclose(played(unchanged, 5), played(checked_model(policy), 5), atol=1e-5)
    actions = played(aimless)
    assert actions[..., 2].min() == 1 and actions[0, :, 0].std() == pytest.approx(actions[-1, :, 0].std(), rel=0.25)
    assert 0.4 < actions[..., 3].mean() < 0.6 and 0.05 < np.abs(np.diff(actions[..., 3], axis=0)).mean() < 0.15
    assert np.corrcoef(actions[1:, :, 0].ravel(), actions[:-1, :, 0].ravel())[0, 1] > 0.9
    onnx.checker.check_model(onnx.load_from_string(aimless), full_check=True)
    assert UnityModel(aimless, "The model").operators <= set(_OFFICIAL_OPERATORS.split())


def test_the_packages_1_are_refused():
    with pytest.raises(UnsupportedPartError, match="--skill"):
        checked_model(Policy(Echo.SPEC), "1.9", mistakes=Mistakes(0.2, 0.5))
