"""Runs of mlagents-learn. tests/data/mlagents-learn has what it saved for the cases of tests/support/peer_cases.py."""

import json
import logging
import os
import shutil

import numpy as np
import pytest
import torch
import yaml
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.peer_cases import CASES, save_with_peer, spec_of
from tests.support.playing import onnx_player
from tests.support.running import ROOT
from tests.support.training import changed, new_trainer
from trainers.compat.trainer_state import state_for
from trainers.errors import CheckpointError
from trainers.export.unity_model import UnityModel
from trainers.networks.weights import get_weights
from trainers.policy import load_policies_from_checkpoint
from trainers.policy.checkpoint import read_checkpoint

STORED, PEER = ROOT / "tests/data/mlagents-learn", os.environ.get("PLAYCOACH_PEER")
WHOLE = ["vector", "lstm", "goal", "fully_connected", "shared_critic", "signals", "sac", "poca"]


def assert_acts_like_its_model(run, spec, behavior="B"):
    policy = load_policies_from_checkpoint(run)[behavior]
    model, game = onnx_player(next((run / behavior).glob("*.onnx")), "deterministic_"), Noise({"B": spec})
    policy.deterministic, step = True, game.reset()["B"]
    for _ in range(12):
        for sensor in step.obs:
            sensor[0, -1] *= sensor.ndim != 3  # An unused row of an entity buffer.
        found, expected = policy.act(step).actions, model(step)
        squash = np.tanh if policy.network.spec.tanh else np.asarray  # Its deterministic SAC action lacks this.
        np.testing.assert_allclose(found.continuous, squash(expected.continuous), atol=1e-4)
        np.testing.assert_array_equal(found.discrete, expected.discrete)
        step = game.step({})["B"]


@pytest.mark.parametrize("name", [*WHOLE, "simple", "attention"])
def test_a_checkpoint_acts_like_the_model_beside_it(name):
    assert_acts_like_its_model(STORED / name, spec_of(CASES[name]))


@pytest.mark.skipif(not PEER, reason="PLAYCOACH_PEER does not name an mlagents-learn command")
@pytest.mark.slow
def test_so_does_every_kind_that_it_saves_now(tmp_path, caplog):
    save_with_peer(PEER, tmp_path)
    for name, case in CASES.items():
        assert_acts_like_its_model(tmp_path / name, spec_of(case))
        trainer = new_trainer(spec_of(case), case["settings"])
        trainer.load_state_dict(state_for(trainer, read_checkpoint(tmp_path / name / "B/checkpoint.pt")))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.slow
def test_so_do_the_runs_of_users(shared_data, tmp_path):
    ball = BehaviorSpec([observation_spec([8])], ActionSpec(2, ()))
    assert_acts_like_its_model(shared_data / "checkpoints/3DBall-normalized", ball, "3DBall")
    # That model has only sampled actions, so their mean is compared.
    run, seeker = shared_data / "checkpoints/Seeker", BehaviorSpec([observation_spec([21])], ActionSpec(2, ()))
    step = Noise({"B": seeker}).reset()["B"].select(np.zeros(20_000, int))
    step.agent_id = np.arange(len(step))
    theirs = UnityModel.read(next(run.glob("*/*.onnx"))).act(step, seeker.action_spec).continuous
    ours = load_policies_from_checkpoint(run, seed=0)["Seeker"].act(step).actions.continuous
    np.testing.assert_allclose([ours.mean(0), ours.std(0)], [theirs.mean(0), theirs.std(0)], atol=0.015)
    shutil.copytree(run, tmp_path / "results/5")
    stops = iter([False] * 9)
    run_inline(tmp_path, Noise({"Seeker": seeker}), run / "configuration.yaml", lambda: next(stops, True), resume=True)
    assert read_checkpoint(tmp_path / "results/5/Seeker/checkpoint.pt")["step"] > 393_749


@pytest.mark.parametrize("name", WHOLE)
def test_every_weight_and_every_moment_of_adam_finds_its_place(name, caplog):
    case, path = CASES[name], STORED / name / "B/checkpoint.pt"
    trainer, theirs = new_trainer(spec_of(case), case["settings"]), torch.load(path, weights_only=True)
    trainer.load_state_dict(state_for(trainer, read_checkpoint(path)))
    assert trainer.step == 16 and not [record for record in caplog.records if record.levelno >= logging.WARNING]
    saved = np.concatenate([w.ravel() for part in theirs.values() if "state" not in part for w in part.values()])
    for network in (trainer.actor, trainer.critic, *trainer.signals.models.values()):
        for key, weights in get_weights(network).items():
            assert key in ("log_alpha", "has_learned") or np.isin(weights, saved).all(), key
    optimizers = [part for key, part in theirs.items() if "state" in part and "entropy" not in key]
    moments = np.concatenate([entry["exp_avg"].ravel() for part in optimizers for entry in part["state"].values()])
    ours = np.concatenate([optimizer.state_dict()["mean"] for optimizer in trainer.optimizers.values()])
    np.testing.assert_array_equal(np.sort(ours[ours != 0]), np.sort(moments[moments != 0]))
    first = next(entry for entry in optimizers[0]["state"].values())["exp_avg"].ravel()
    assert first.numpy().tobytes() in ours.tobytes()


def files_of(run):
    return {path.relative_to(run).as_posix(): path.read_bytes() for path in run.rglob("*") if path.is_file()}


@pytest.fixture
def their_run(tmp_path):
    run = shutil.copytree(STORED / "vector", tmp_path / "results/ppo")
    shutil.copy(run / "B/checkpoint.pt", run / "B/B-16.pt")
    shutil.copy(run / "B/B-16.onnx", run / "B.onnx")
    status = {"B": {"checkpoints": [{"steps": 16}], "elo": 1300.0}, "metadata": {"mlagents_version": "1.1.0"}}
    texts = {
        "configuration.yaml": yaml.safe_dump({"behaviors": {}}),
        "run_logs/training_status.json": json.dumps(status),
    }
    (run / "run_logs").mkdir()
    for name, text in (texts | {"run_logs/timers.json": "{}", "run_logs/Player-0.log": "theirs"}).items():
        (run / name).write_text(text, encoding="utf-8")
    return run


def run_vector(tmp_path, sensors=None, mode=None, **changes):
    case = CASES["vector"] | ({"sensors": sensors} if sensors else {})
    settings = changed(
        case["settings"], **{"max_steps": 100, "checkpoint_interval": 20, "keep_checkpoints": 1} | changes
    )
    return run_inline(tmp_path, Noise({"B": spec_of(case)}), {"B": settings}, **mode or {"resume": True})[0]


@pytest.mark.parametrize("max_steps", [16, 100])
@pytest.mark.slow
def test_a_resume_keeps_its_numbered_files_and_backs_up_the_others_once(their_run, tmp_path, max_steps):
    before = files_of(their_run)
    for launch in (1, 2):
        run_vector(tmp_path, max_steps=max_steps * launch, self_play={"team_change": 10})
        after = files_of(their_run)
        numbered = {name: data for name, data in before.items() if "-16." in name}
        assert numbered.items() <= after.items() and after["B.onnx"] != before["B.onnx"]
        assert files_of(their_run / "run_logs/mlagents-learn") == {n: before[n] for n in before.keys() - numbered}
    state = read_checkpoint(their_run / "B/checkpoint.pt")
    assert state["step"] >= 2 * max_steps and state["self_play"]["elo"] == 1300
    assert len(list(their_run.glob("B/B-[0-9]*.pt"))) == 2


@pytest.mark.slow
def test_other_runs_start_from_it_and_leave_it_as_it_is(their_run, tmp_path):
    before, weights = files_of(their_run), load_policies_from_checkpoint(their_run)["B"].get_weights()
    still = {"hyperparameters__learning_rate": 0}
    runs = [
        run_vector(tmp_path, mode={"run_id": "a", "initialize_from": "ppo"}, **still),
        run_vector(tmp_path, mode={"run_id": "b"}, init_path=str(their_run / "B/B-16.pt"), **still),
    ]
    for run in runs:
        for name, found in load_policies_from_checkpoint(run)["B"].get_weights().items():
            np.testing.assert_allclose(found, weights[name], atol=1e-6)
    assert files_of(their_run) == before


@pytest.mark.slow
def test_what_has_changed_is_named_with_or_without_a_model_beside_it(their_run, tmp_path, caplog):
    with pytest.raises(CheckpointError, match="hidden_units: was 8, is now 16"):
        run_vector(tmp_path, network_settings__hidden_units=16)
    caplog.set_level(logging.INFO)
    for number, model in enumerate(list(their_run.rglob("*.onnx"))):
        run_vector(tmp_path, sensors=[[6], [3]], mode={"run_id": str(number), "initialize_from": "ppo"})
        assert caplog.text.count("sensor 0 has 6 numbers, not 5") == number + 1
        model.unlink()
    assert load_policies_from_checkpoint(their_run)["B"].network.spec.sensors == ((5,), (3,))


@pytest.mark.slow
def test_a_camera_needs_a_model_beside_it_or_the_game(tmp_path):
    run = shutil.copytree(STORED / "poca", tmp_path / "results/ppo", ignore=shutil.ignore_patterns("*.onnx"))
    with pytest.raises(CheckpointError, match=r"put one of that run's \.onnx files beside it"):
        load_policies_from_checkpoint(run)
    case = CASES["poca"]
    with pytest.raises(CheckpointError, match=r"the weights body\.images\.1\.convs\.0\.weight were for others"):
        other = spec_of(case | {"sensors": [[3], [20, 20, 3]]})
        run_inline(tmp_path, Noise({"B": other}), {"B": case["settings"]}, resume=True)
    run_inline(tmp_path, Noise({"B": spec_of(case)}), {"B": case["settings"] | {"max_steps": 40}}, resume=True)
    assert read_checkpoint(run / "B/checkpoint.pt")["step"] >= 40


def test_sac_takes_its_entropy_coefficients_from_the_timers(tmp_path):
    run, case = shutil.copytree(STORED / "sac", tmp_path / "run"), CASES["sac"]
    gauges = {
        f"B.Policy.{kind}EntropyCoeff.mean": {"value": v} for kind, v in (("Continuous", 0.02), ("Discrete", 0.3))
    }
    (run / "run_logs").mkdir()
    (run / "run_logs/timers.json").write_text(json.dumps({"gauges": gauges}), encoding="utf-8")
    trainer = new_trainer(spec_of(case), case["settings"])
    trainer.load_state_dict(state_for(trainer, read_checkpoint(run / "B/checkpoint.pt")))
    assert trainer.critic.log_alpha.exp().tolist() == pytest.approx([0.02, 0.3])


@pytest.mark.slow
def test_force_backs_up_its_curves_too(their_run, tmp_path):
    (their_run / "B/events.out.tfevents.1.host").write_bytes(b"curves")
    before = files_of(their_run)
    run_vector(tmp_path, mode={"force": True}, checkpoint_interval=16)
    assert before.items() <= (files_of(their_run) | files_of(their_run / "run_logs/mlagents-learn")).items()
